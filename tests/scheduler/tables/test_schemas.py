"""Whole databases arrive with their definitions, and follow changes that concern several tables."""

from datetime import timedelta

import pytest

from tests.executor.schema import awkward
from tests.executor.schema.dumps import dumped

SALES = """
    create table items (id int primary key); insert into items values (1), (2);
    create table sales (id int primary key, item int, foreign key (item) references items (id));
    insert into sales values (1, 1)
"""


def told(run):
    assert run["error"] is None and not run["counts"]["failed"], run
    assert {each["state"] for each in run["schema_changes"]} <= {"done"}, run["schema_changes"]
    return [(each["table"], each["kind"]) for each in run["schema_changes"]]


def definition(database, name):
    with database.connect() as connection:
        return connection.definition(name)


async def test_postgres_copy_has_the_same_dump_with_its_rows_and_sequences(copying):
    copy = copying("postgres")
    copy.shop.run(awkward.POSTGRES)
    await copy.task()
    assert {kind for _, kind in told(await copy.run())} == {"created"}
    assert dumped(copy.warehouse, "--schema-only") == dumped(copy.shop, "--schema-only")

    copy.shop.run("update customers set name = 'Anna' where id = 10; update orders set net = 5")
    assert told(await copy.run()) == []
    assert sorted(dumped(copy.warehouse, "--data-only")) == sorted(dumped(copy.shop, "--data-only"))


@pytest.mark.parametrize(
    ("kind", "types"),
    [
        ("mysql", "bigint,int,varchar(11),json,datetime(3),decimal(10,2),decimal(12,2),decimal(65,30)"),
        ("sqlite", "INTEGER,INTEGER,TEXT,JSON,TIMESTAMPTZ,DECIMAL,DECIMAL,TEXT"),
    ],
    ids=["mysql", "sqlite"],
)
async def test_postgres_goes_to_another_kind_with_its_keys(copying, kind, types):
    copy = copying("postgres", kind)
    copy.shop.run(awkward.POSTGRES)
    await copy.task()
    run = await copy.run()
    assert ("orders", "not_copied") in told(run) and run["counts"]["created"] == run["counts"]["read"]
    assert "the default of state" in str(run["schema_changes"]) and "the check recent" in str(run["schema_changes"])
    orders = definition(copy.warehouse, "orders")
    assert ",".join(each.type for each in orders.columns[:8]) == types
    assert [each.name for each in orders.columns if not each.nullable] == ["id", "customer", "state", "placed", "net"]
    assert [(key.parent, key.on_delete) for key in orders.foreign_keys] == [("customers", "CASCADE")]
    assert definition(copy.warehouse, "customers").unique == [("id",), ("email",)]
    rows = copy.warehouse.rows("select id, state, gross from orders order by 1")
    assert [(id, state, float(gross)) for id, state, gross in rows] == [(1, "it's paid", 12.22), (2, "Sent \\ gone", 0)]
    assert sorted(copy.warehouse.rows("select code from codes")) == [("A",), ("a",)]


async def test_mysql_goes_to_a_new_schema_in_postgres_with_the_narrowest_types(copying):
    copy = copying("mysql", "postgres")
    copy.shop.SPELLINGS = {}
    copy.shop.run(awkward.MYSQL)
    await copy.task(destination={"schema": "raw"})
    told(await copy.run())
    columns = definition(copy.warehouse, "raw.customers").columns
    assert [each.type.replace("character varying", "varchar") for each in columns] == [
        *("bigint", "varchar(60)", "varchar(40)", "boolean", "varchar(11)", "varchar(3)", "smallint", "interval"),
        *("timestamp(3) with time zone", "text", "bytea", "numeric(20,0)", "smallint", "real"),
    ]
    assert copy.warehouse.rows("select email, kind, waited, story, huge, bits from raw.customers order by id") == [
        ("é@x.example", "it's a firm", timedelta(hours=838, minutes=59, seconds=58.5), "🧵", 2**64 - 1, 511),
        ("b@x.example", "person", timedelta(hours=-1), None, 0, 0),
    ]
    assert copy.warehouse.rows("insert into raw.customers (email, vip, kind) values ('d', true, '') returning id") == [
        (4,)
    ]
    assert [key.parent for key in definition(copy.warehouse, "raw.orders").foreign_keys] == ["raw.customers"]


async def test_renamed_table_is_added_beside_the_old_one_which_holds_no_parent_back(copying):
    copy = copying("postgres")
    copy.shop.run(f"{SALES}; alter table sales add n serial; create index by_item on sales (item)")
    await copy.task()
    await copy.run()
    copy.shop.run("alter table sales rename to sold; update sold set item = 2; delete from items where id = 1")
    assert {("sales", "kept"), ("sold", "created")} <= set(told(await copy.run()))
    copy.assert_equal("items", "sold")
    assert copy.warehouse.rows("select * from sales") == [(1, 1, 1)]


async def test_key_is_widened_under_its_foreign_keys_in_mysql(copying):
    copy = copying("postgres", "mysql")
    copy.shop.run(SALES)
    await copy.task()
    await copy.run()
    copy.shop.run("""
        alter table items alter id type bigint; alter table sales alter item type bigint;
        insert into items values (5000000000); insert into sales values (2, 5000000000)
    """)
    assert {("items", "widened"), ("sales", "widened")} <= set(told(await copy.run()))
    copy.assert_equal("items", "sales")
    assert [key.parent for key in definition(copy.warehouse, "sales").foreign_keys] == ["items"]


async def test_new_table_waits_for_a_person_and_a_persons_table_gets_no_column(copying):
    copy = copying("sqlite")
    copy.shop.run("create table items (id int primary key); create table theirs (id int primary key)")
    copy.warehouse.run("create table theirs (id int primary key)")
    await copy.task(on_schema_change="fail")
    told(await copy.run())
    copy.shop.run("create table fresh (id int primary key); alter table theirs add n int")
    for options, fresh in (({}, "failed"), ({"allow_changes": True}, "success")):
        statuses = await copy.statuses(await copy.run(**options))
        assert (statuses["fresh"], statuses["theirs"]) == (fresh, "failed")
    assert [each.name for each in definition(copy.warehouse, "theirs").columns] == ["id"]


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "mysql"])
async def test_table_without_a_key_keeps_the_values_of_a_dropped_column_but_not_of_an_excluded_one(copying, kind):
    copy = copying("sqlite", kind)
    copy.shop.run("create table log (n integer, a text, b text, pin text); insert into log values (1, 'a', 'b', 'p')")
    await copy.task()
    await copy.did()
    await copy.task(objects={"log": {"exclude_fields": ["pin"]}})
    copy.shop.run("alter table log drop a")
    assert "pin is now excluded." in [each["message"] for each in (await copy.run())["schema_changes"]]
    copy.shop.run("alter table log drop b")
    await copy.did()
    assert copy.warehouse.rows("select * from log") == [(1, None, None, None)]
    assert copy.warehouse.rows("select * from log_old") == [(1, "a", "b")]
    assert copy.warehouse.rows("select * from log_old1") == [(1, None, "b")]


async def test_table_with_a_generated_column_gets_a_new_one(copying):
    copy = copying("postgres")
    copy.shop.run("create table t (id int primary key, twice int generated always as (id * 2) stored)")
    copy.shop.run("insert into t values (1)")
    await copy.task()
    await copy.did()
    copy.shop.run("alter table t add level int; update t set level = 3")
    assert await copy.did() == {"modified": 1}
    copy.assert_equal("t")
