import pytest

from syncline_connectors.definitions import ForeignKey
from syncline_connectors.errors import ObjectNotFound
from syncline_connectors.kit.sql_text import columns_in, qualified_names, with_names

SHOP = """
    create table customers (id integer primary key, email varchar(50) unique, code varchar(5) not null unique);
    create table tags (
        name varchar(9) not null, lang char(2) not null, note varchar(9), unique (note), unique (name, lang));
    create table log (line varchar(9) unique);
    create table orders (
        id integer primary key, customer integer, tag varchar(9), lang char(2), qty smallint default 1 check (qty > 0),
        foreign key (customer) references customers (id) on delete cascade,
        foreign key (tag, lang) references tags (name, lang));
    create view big as select * from orders where qty > 9
"""


def test_catalogue_tells_kinds_keys_and_foreign_keys(db):
    db.run(SHOP)
    with db.connect() as connection:
        tables, one = {each.name: each for each in connection.definitions()}, connection.definition("ORDERS")
        with pytest.raises(ObjectNotFound):
            connection.definition("order")
    assert {name: (each.kind, each.key) for name, each in tables.items()} == {
        "big": ("view", ()),
        "customers": ("table", ("id",)),
        "log": ("table", ()),
        "orders": ("table", ("id",)),
        "tags": ("table", ("name", "lang")),
    }
    assert {names: tables["tags"].allows_null(names) for names in tables["tags"].unique} == {
        ("note",): True,
        ("name", "lang"): False,
    }
    assert one.foreign_keys == tables["orders"].foreign_keys
    assert [(key.columns, key.parent, key.parent_columns, key.on_delete == "CASCADE") for key in one.foreign_keys] == [
        (("customer",), "customers", ("id",), True),
        (("tag", "lang"), "tags", ("name", "lang"), False),
    ]
    qty = one.columns[-1]
    assert (qty.type.lower().removesuffix("(6)"), qty.default.strip("'"), qty.nullable) == ("smallint", "1", True)
    assert "> 0" in qty.options + "".join(each.sql for each in one.constraints if each.kind == "check")


def test_postgres_tells_partitions_children_and_what_no_copy_has(pg):
    pg.run("""
        create table events (id int primary key) partition by range (id);
        create table early partition of events for values from (0) to (9);
        create table city (name text); create table capital (state text) inherits (city);
        create table visit (event int references events); grant select on visit to public;
        create function nothing() returns trigger language plpgsql as 'begin return new; end';
        create trigger audit before insert on visit for each row execute function nothing(); create sequence spare
    """)
    with pg.connect() as connection:
        tables = {each.name: each for each in connection.definitions()}
        assert connection.extras() == ["the function nothing", "the sequence spare"]
    assert {name: (each.kind, each.inherits) for name, each in tables.items()} == {
        "capital": ("inheriting", ("city",)),
        "city": ("table", ()),
        "early": ("partition", ("events",)),
        "events": ("partitioned", ()),
        "visit": ("table", ()),
    }
    assert tables["visit"].foreign_keys == (ForeignKey("visit_event_fkey", ("event",), "events", ("id",)),)
    assert tables["visit"].extras == ("the grants", "the trigger audit")


def test_mongodb_tells_its_id_and_its_unique_indexes(mongo):
    mongo.db.users.create_index("email", unique=True)
    mongo.db.create_collection("active", viewOn="users", pipeline=[])
    with mongo.connect() as connection:
        active, users = connection.definitions()
    assert (active.kind, users.key, users.unique) == ("view", ("_id",), [("_id",), ("email",)])
    assert users.allows_null(("email",))


def test_names_in_a_definition_are_told_from_its_texts_functions_and_types():
    sql = """CHECK (lower("Net") <> 'a.b text'::text AND "my s".f(qty) > nextval('"it''s".n'::regclass))"""
    assert columns_in(sql, "postgres", ["lower", "Net", "text", "qty", "b"]) == {"Net", "qty"}
    assert qualified_names(sql) == ['"my s".f', '"it\'s".n']
    assert with_names(sql, lambda name: name + "2") == sql.replace(".f", ".f2").replace(".n", ".n2")
