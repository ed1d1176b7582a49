"""Each kind of change in a source, through whole runs."""

from datetime import date
from decimal import Decimal
from typing import get_args

import pytest

from syncline_connectors.fields import Field, Kind
from syncline_executor.schema.memory import has_the_earlier_shape
from tests.servers.warehouses import WAREHOUSES

ITEMS = """
    create table items (id int primary key, name varchar(5) not null, qty smallint, price decimal(5, 2));
    insert into items values (1, 'tea', 1, 1.5), (2, 'mate', 2, 2.5)
"""
KINDS = ["postgres", "mysql", "sqlite"]


@pytest.fixture
def loaded(pair):
    def load(source="postgres", copy=None, script=ITEMS, **spec):
        both = pair(source, copy)
        both.source.run(script)
        both.task(**spec)
        both.synced()
        return both

    return load


def told(run):
    return [(change.kind, change.state) for change in run.schema_changes]


def statements(run):
    return [sql for change in run.schema_changes for sql in change.statements]


@pytest.mark.parametrize("copy", KINDS)
def test_new_column_is_added_and_filled_and_then_gets_its_not_null_and_index(loaded, copy):
    pair = loaded(copy=copy)
    pair.source.run("""
        alter table items add size int; update items set size = id * 10; alter table items alter size set not null;
        create unique index by_size on items (size)
    """)
    dry = pair.synced(dry_run=True)
    assert "size" not in pair.types()
    run = pair.synced()
    assert told(run) == [("added", "done"), ("changed", "done"), ("changed", "done")]
    assert (statements(dry), dry.counts, {state for _, state in told(dry)}) == (
        statements(run),
        run.counts,
        {"planned"},
    )
    assert pair.copy.rows("select size from items order by id") == [(10,), (20,)]
    assert (pair.definition().column("size").nullable, pair.definition().unique) == (False, [("id",), ("size",)])
    assert told(pair.synced()) == []


def test_new_column_is_filled_in_rows_that_a_cursor_has_passed(loaded):
    pair = loaded()
    pair.task(source={"cursor": {"field": "id", "lookback": 0}}, on_missing="keep")
    pair.synced()
    pair.source.run("alter table items add size int; update items set size = 7")
    pair.synced()
    pair.synced()
    assert pair.copy.rows("select size from items") == [(7,), (7,)]


@pytest.mark.parametrize("copy", ["postgres", "mysql"])
def test_new_enum_value_is_added_in_its_place(loaded, copy):
    script = """
        create type size as enum ('s', 'l'); create table items (id int primary key, size size);
        insert into items values (1, 's')
    """
    pair = loaded(copy=copy, script=script)
    pair.source.run("alter type size add value 'medium' before 'l'; alter type size rename value 's' to 'small'")
    pair.source.run("insert into items values (2, 'medium')")
    assert told(pair.synced()) == [("added" if copy == "postgres" else "widened", "done")]
    assert pair.copy.rows("select size from items order by id") == [("small",), ("medium",)]
    if copy == "postgres":
        assert pair.definition().column("size").labels == ("s", "small", "medium", "l")


def test_mysql_enum_gains_new_values_and_keeps_its_old_ones(loaded):
    script = "create table items (id int primary key, size enum('s', 'l')); insert into items values (1, 's'), (2, 'l')"
    pair = loaded("mysql", script=script, on_missing="keep")
    pair.source.run("delete from items where id = 1; alter table items modify size enum('l', 'it''s xl')")
    pair.source.run("insert into items values (3, 'it''s xl')")
    assert told(pair.synced()) == [("added", "done")]
    assert pair.copy.rows("select size from items order by id") == [("s",), ("l",), ("it's xl",)]


@pytest.mark.parametrize("copy", KINDS)
def test_wider_types_and_a_dropped_not_null_come_before_the_rows_that_need_them(loaded, copy):
    pair = loaded(copy=copy)
    pair.source.run("""
        alter table items alter id type bigint, alter name type varchar(20), alter name drop not null,
            alter qty type numeric(9, 1), alter price type numeric(30, 10);
        insert into items values (5000000000, 'a much longer name', 70000.5, 12345678901234567890.0123456789),
            (3, null, 0, 0)
    """)
    run = pair.synced()
    assert set(told(run)) == {("widened", "done")} and run.counts.created == 2
    rows = pair.copy.rows("select name, qty, price from items order by id")
    assert [(name, Decimal(qty), Decimal(price)) for name, qty, price in rows] == [
        (name, qty, price) for name, qty, price in pair.source.rows("select name, qty, price from items order by id")
    ]
    assert told(pair.synced()) == []


def test_serial_that_is_widened_can_give_larger_numbers(loaded):
    pair = loaded(script="create table items (id serial primary key, n int, m int generated always as (n + 1) stored)")
    pair.source.run("""
        alter table items alter id type bigint, drop m; alter table items alter n type bigint;
        alter sequence items_id_seq as bigint restart 5000000000; insert into items (n) values (5000000000)
    """)
    pair.synced()
    assert pair.copy.rows("insert into items default values returning id") == [(5000000001,)]


@pytest.mark.parametrize("copy", KINDS)
def test_source_types_converts_a_text_column_as_the_source_spells_it(pair, copy):
    pair = pair("sqlite", copy)
    bench, made = pair.bench, {"create_table": True}
    bench.file("sku;price;day;ok", "1;1.234;01/02/2026;yes", "2;0,5;;no")
    bench.task(destination=made)
    bench.did()
    bench.file("sku;price;day;ok", "2;0,5;;no")
    types = {"sku": "integer", "price": "decimal", "day": "date", "ok": "boolean"}
    bench.task(source={"types": types, "decimal": ",", "date_format": "%d/%m/%Y"}, destination=made)
    assert bench.did(dry_run=True).keys() <= {"modified", "neutral"}
    run = bench.run()
    assert (run.error, run.counts.failed, run.counts.created, told(run)) == (None, 0, 0, [("widened", "done")] * 4)
    assert {each.name: each.field.kind for each in pair.definition("products").columns} == types
    day = "2026-02-01" if copy == "sqlite" else date(2026, 2, 1)
    assert pair.copy.rows("select * from products order by 1") == [
        (1, 1234, day, True),
        (2, Decimal("0.5"), None, False),
    ]


@pytest.mark.parametrize("copy", KINDS)
def test_text_that_is_no_such_value_stops_the_conversion_and_stays(pair, copy):
    pair = pair("sqlite", copy)
    bench, made = pair.bench, {"create_table": True}
    bench.prices(a="ask", b=2)
    bench.task(destination=made)
    bench.did()
    bench.prices(b=2)
    bench.task(source={"types": {"price": "integer"}}, destination=made)
    run = bench.run()
    assert (run.error.code, told(run)) == ("schema_changed", [("incompatible", "needed")])
    pair.copy.run(statements(run)[0])
    assert bench.did() == {"modified": 1}
    assert pair.copy.rows("select price_old, price from products order by sku") == [("ask", None), ("2", 2)]


@pytest.mark.parametrize("copy", KINDS)
def test_dropped_or_renamed_column_is_kept_and_blocks_no_insert(loaded, copy):
    pair = loaded(
        copy=copy,
        script=f"{ITEMS}; alter table items alter qty set not null, alter qty set default 0, add unique (qty)",
    )
    pair.source.run("""
        alter table items rename name to title; alter table items drop qty;
        insert into items values (3, 'chai', 1), (4, 'java', 1)
    """)
    run = pair.synced()
    assert [kind for kind, _ in told(run)].count("kept") == 2
    assert pair.copy.rows("select name, qty, title from items order by id") == [
        *[("tea", 1, "tea"), ("mate", 2, "mate")],
        *[(None, None, "chai"), (None, None, "java")],
    ]
    assert told(pair.synced()) == []


@pytest.mark.parametrize("copy", KINDS)
def test_type_that_cannot_hold_the_old_values_stops_with_a_statement_that_mends_it(loaded, copy):
    pair = loaded(copy=copy)
    pair.source.run("alter table items alter name type int using length(name); update items set qty = 9")
    run = pair.run()
    assert (run.error.code, told(run)) == ("schema_changed", [("incompatible", "needed")])
    assert statements(run)[0] in run.error.message and pair.run().error == run.error
    assert pair.copy.rows("select name, qty from items order by id") == [("tea", 1), ("mate", 2)]
    pair.copy.run(statements(run)[0])
    pair.source.run("insert into items values (3, 5)")
    pair.synced()
    assert pair.copy.rows("select name_old, name from items order by id") == [("tea", 3), ("mate", 4), (None, 5)]


def test_renamed_key_column_stops_with_the_statement_that_renames_it(loaded):
    pair = loaded()
    pair.source.run("alter table items rename id to number")
    pair.task(key="number")
    pair.bench.db.ledger_heads.delete_one({"_id": pair.bench.tasks["items"].uid})
    pair.copy.run(*statements(pair.run()))
    assert pair.synced().counts.neutral == 2


def test_checks_defaults_and_comments_follow_the_source_and_a_persons_own_stay(loaded):
    pair = loaded(
        script=f"{ITEMS}; alter table items add constraint few check (qty < 5); create index gone on items (qty)"
    )
    pair.copy.run("create index own on items (price); alter table items alter name type text, add note text")
    pair.source.run("""
        alter table items drop constraint few, add constraint few check (qty < 50), alter price set default 1;
        drop index gone; comment on table items is 'Stock'; comment on column items.qty is 'Boxes';
        update items set qty = 20
    """)
    pair.synced()
    table = pair.definition()
    assert {each.name: each.sql for each in table.constraints if each.kind != "primary key"} == {
        "few": "CHECK ((qty < 50))",
        "own": "USING btree (price)",
    }
    assert (table.comment, table.column("qty").field.description, table.column("price").default) == (
        "Stock",
        "Boxes",
        "1",
    )
    assert (pair.types()["name"], pair.types()["note"], table.made) == ("text", "text", True)


def test_what_the_kept_rows_do_not_meet_is_left_to_a_later_run(loaded):
    pair = loaded(on_missing="keep")
    pair.source.run("delete from items where id = 2; alter table items add constraint single check (qty = 1)")
    run = pair.run()
    assert (run.error, told(run)) == (None, [("changed", "postponed")]) and "single" in run.warnings[0]
    pair.copy.run("delete from items where id = 2")
    assert told(pair.run()) == [("changed", "done")]


def test_on_schema_change_fail_stops_until_a_person_allows_it(loaded):
    pair = loaded(on_schema_change="fail")
    pair.source.run("alter table items add size int default 3, alter qty type int; update items set name = 'x'")
    run = pair.run()
    assert (run.error.code, told(run)) == ("schema_changed", [("widened", "needed"), ("added", "needed")])
    assert (pair.types()["qty"], pair.copy.rows("select min(name) from items")) == ("smallint", [("mate",)])
    pair.copy.run(";".join(statements(run)))
    assert pair.synced().counts.modified == 2

    pair.source.run("alter table items drop price")
    assert told(pair.run()) == [("kept", "needed")]
    assert (told(pair.synced(allow_changes=True)), told(pair.synced())) == ([("kept", "done")], [])


@pytest.mark.parametrize("copy", KINDS)
def test_table_that_a_person_made_is_not_altered(pair, copy):
    pair = pair("postgres", copy)
    pair.source.run(ITEMS)
    pair.copy.run("create table items (id bigint not null primary key, name text not null, qty smallint, price text)")
    before = pair.definition()
    pair.task(source={"types": {"price": "float"}})
    assert told(pair.synced()) == []
    pair.source.run("alter table items alter name drop not null; create index by_qty on items (qty)")
    run = pair.run()
    assert (run.error, told(run), pair.definition()) == (None, [("widened", "needed")], before)


@pytest.mark.parametrize(
    ("copy", "columns"),
    [
        ("postgres", "sku text NOT NULL, price text"),
        ("mysql", "sku varchar(255) COLLATE utf8mb4_0900_bin NOT NULL, price longtext CHARACTER SET utf8mb4"),
        ("sqlite", "sku TEXT NOT NULL, price TEXT"),
    ],
)
@pytest.mark.parametrize("by_syncline", [True, False])
def test_table_of_an_earlier_release_is_known_by_its_shape_and_its_tasks_ledger(pair, copy, columns, by_syncline):
    pair = pair("sqlite", copy)
    bench, made = pair.bench, {"create_table": True}
    pair.copy.run(f"CREATE TABLE products ({columns}, PRIMARY KEY (sku))")
    bench.prices(a=1)
    bench.task(destination=made)
    bench.did()
    if by_syncline:
        bench.db.ledger_heads.update_one({"_id": bench.tasks["import"].uid}, {"$unset": {"design": ""}})
    assert told(bench.run(full=True)) == []
    bench.task(source={"types": {"price": "integer"}}, destination=made)
    bench.did()
    table = pair.definition("products")
    assert (table.made, table.column("price").field.kind) == ((True, "integer") if by_syncline else (False, "text"))


@pytest.mark.parametrize("kind", [*KINDS, "mariadb"])
def test_every_type_that_an_earlier_release_made_is_of_its_shape(pair, kind):
    fields = [Field(name=f"a_{each}", kind=each, description="Its") for each in get_args(Kind)]
    fields.append(Field(name="price", kind="decimal", precision=7, scale=2))
    with pair("sqlite", kind).copy.connect() as connection:
        connection.build("items", fields, ["a_text", "a_integer"])
        assert has_the_earlier_shape(connection.ddl, connection.definition("items"), ("a_text", "a_integer"))


def test_sqlite_table_that_is_made_anew_keeps_its_children_triggers_indexes_and_views(loaded):
    pair = loaded(copy="sqlite")
    pair.copy.run("""
        create table notes (item int references items on delete cascade); insert into notes values (1);
        create view names as select name from items; create index own on items (qty) where qty > 1;
        create trigger noting after insert on items begin insert into notes values (new.id); end
    """)
    pair.source.run("alter table items alter name drop not null; insert into items values (3)")
    pair.synced()
    assert pair.copy.rows("select * from notes") == [(1,), (3,)]
    assert (len(pair.copy.rows("select * from names")), pair.definition().constraints[-1].name) == (3, "own")


def test_whole_numbers_from_mongodb_make_room_for_a_fraction_but_not_for_a_text(pg_bench, mongo):
    pg_bench.channel("source", "mongodb", url=mongo.url)
    pg_bench.task(source={"channel": "source", "object": "items"}, destination={"create_table": True})
    for sku, qty, expected in (("a", 1, "bigint"), ("b", 1.5, "numeric"), ("c", "n/a", "numeric")):
        mongo.db.items.insert_one({"sku": sku, "qty": qty})
        assert pg_bench.run().counts.failed == (sku == "c")
        assert pg_bench.shop.rows("select distinct pg_typeof(qty)::text from products") == [(expected,)]


@pytest.mark.parametrize("kind", WAREHOUSES)
def test_warehouse_table_gets_new_columns_and_wider_numbers(pair, kind):
    pair = pair("postgres", "sqlite")
    pair.source.run(ITEMS)
    with WAREHOUSES[kind]() as warehouse:
        pair.bench.channel("shop", kind, **warehouse.channel())
        pair.task()
        pair.synced()
        pair.source.run(
            "alter table items add size int, alter qty type numeric(9, 1); update items set qty = 1.5, size = 3"
        )
        run = pair.synced()
        assert (told(run), run.counts.modified) == ([("widened", "done"), ("added", "done")], 2)
        assert told(pair.synced(full=True)) == []


def test_field_that_comes_and_goes_in_a_cursors_reads_changes_nothing(bench, mongo):
    bench.shop.run("")
    bench.channel("source", "mongodb", url=mongo.url)
    source = {"channel": "source", "object": "items", "cursor": {"field": "n", "lookback": 0}}
    bench.task(source=source, destination={"create_table": True}, on_schema_change="fail")
    mongo.db.items.insert_many([{"sku": "a", "n": 1, "note": "x"}, {"sku": "b", "n": 2}])
    bench.did()
    for document in ({"sku": "c", "n": 3}, {"sku": "d", "n": 4, "note": "y"}, {"sku": "e", "n": 5}):
        mongo.db.items.insert_one(document)
        run = bench.run()
        assert (run.error, run.schema_changes, run.counts.read) == (None, [], 2)


def test_domain_and_composite_type_follow_their_source(loaded):
    script = """
        create domain code as varchar(3) not null constraint short check (length(value) < 3);
        create domain must as int not null; create type spot as (x int);
        create table items (id int primary key, code code, n must, at spot); insert into items values (1, 'a', 1, '(1)')
    """
    pair = loaded(script=script)
    pair.source.run("""
        alter domain code drop constraint short; alter domain code drop not null; alter type spot add attribute y int;
        alter table items drop n; insert into items values (2, 'abc', '(1,2)'), (3, null, null)
    """)
    assert pair.synced().counts.created == 2
    assert pair.copy.rows("select n, at::text from items order by id") == [(1, "(1,)"), (None, "(1,2)"), (None, None)]


@pytest.mark.parametrize(("source", "copy"), [("mysql", "mysql"), ("mariadb", "mariadb"), ("mysql", "mariadb")])
def test_mysql_columns_keep_all_else_when_they_change(loaded, source, copy):
    script = """
        create table items (
            id int auto_increment primary key, name varchar(5) character set latin1 not null default 'x' comment 'Its',
            old int not null, twice int as (old * 2) stored, doc json, constraint few check (old < 9));
        insert into items (name, old) values ('é', 1)
    """
    pair = loaded(source, copy, script)
    pair.source.run("""
        alter table items drop constraint few, drop twice; alter table items drop old, modify id bigint auto_increment,
            modify name varchar(9) character set utf8mb4 not null default 'x' comment 'Its',
            add size int not null default 4;
        insert into items (id, name, doc) values (5000000000, 'longer 🧵', '[1]')
    """)
    pair.synced()
    assert pair.copy.rows("select id, name, old, size from items") == [
        (1, "é", 1, 4),
        (5000000000, "longer 🧵", None, 4),
    ]
    table = pair.definition()
    assert (table.column("name").field.description, table.column("name").nullable) == ("Its", False)
    assert table.column("id").numbering.last == 5000000000 and told(pair.synced()) == []
