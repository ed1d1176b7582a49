"""What a task of many tables writes."""

import pytest

from syncline_connectors import registry
from tests.aging import write_aged
from tests.scheduler.shop import get
from tests.servers.rest_shop import running_shop
from tests.servers.warehouses import WAREHOUSES
from tests.servers.woocommerce import Store

SHOP = """
    create table customers (id integer primary key, name text, password_hash text);
    create table orders (id integer primary key, customer integer not null,
        foreign key (customer) references customers (id));
    insert into customers values (1, 'Ada', 'secret-1'), (2, 'Bob', 'secret-2'), (3, 'Cy', 'secret-3');
    insert into orders values (10, 1), (11, 2), (12, 3)
"""
LOG = "create table log (at integer, what text); insert into log values (1, 'a'), (1, 'a'), (1, 'a'), (2, null)"
DATABASES = pytest.mark.parametrize("kind", ["sqlite", "postgres", "mysql"])


def with_tables(copy, script):
    """The destination has the tables and their foreign keys from the start, and Syncline has not made them."""
    copy.shop.run(script)
    copy.warehouse.run(";".join(part for part in script.split(";") if not part.strip().startswith("insert")))


@DATABASES
async def test_only_tables_that_have_changed_on_either_side_are_run(copying, kind):
    copy = copying(kind)
    copy.shop.run(SHOP)
    await copy.task()
    assert await copy.did() == {"created": 6}
    assert copy.passes == ["1+customers", "1+orders"]

    idle = await copy.run()
    assert (copy.passes, idle["counts"]["neutral"], idle["tables"]["unchanged"]) == ([], 6, 2)

    copy.shop.run("update customers set name = 'ada' where id = 1")
    assert (await copy.did(), copy.passes) == ({"modified": 1}, ["1+customers"])

    copy.warehouse.run("delete from orders where id = 11")
    assert (await copy.did(), copy.passes) == ({"created": 1}, ["1+orders"])
    copy.assert_equal("customers", "orders")


async def test_a_change_that_is_undone_after_the_read_is_not_taken_for_no_change(copying):
    copy = copying()
    copy.shop.run(SHOP)
    await copy.task()
    copy.after["1+customers"] = lambda: copy.shop.run("update orders set customer = 3")
    copy.after["1+orders"] = lambda: copy.shop.run("update orders set customer = id - 9")
    await copy.did()
    assert await copy.did() == {"modified": 2}
    copy.assert_equal("orders")


@DATABASES
async def test_parents_are_removed_last_and_a_parent_that_is_born_late_is_no_failure(copying, kind):
    copy = copying(kind)
    with_tables(copy, SHOP)
    await copy.task()
    await copy.did()

    copy.shop.run("delete from orders where id = 10; delete from customers where id = 1")
    late = "insert into customers values (4, 'Di', ''); insert into orders values (13, 4)"
    copy.after["1+customers"] = lambda: copy.shop.run(late)
    assert await copy.did() == {"created": 2, "removed": 2}
    assert copy.passes == ["1+customers", "1+orders", "1-customers", "2+customers", "2+orders"]
    copy.assert_equal("customers", "orders")


async def test_a_child_that_is_still_too_early_waits_for_the_next_run(copying):
    copy = copying()
    with_tables(copy, SHOP)
    await copy.task()
    for place, key in (("1+customers", 4), ("2+customers", 5)):
        late = f"insert into customers values ({key}, '', ''); insert into orders values ({key}, {key})"
        copy.after[place] = lambda late=late: copy.shop.run(late)
    run = await copy.run()
    assert (run["status"], (await copy.tables(run))["orders"]["waiting"]) == ("success", 1)
    assert await copy.did() == {"created": 2}
    copy.assert_equal("customers", "orders")


async def test_a_parent_that_goes_after_its_children_were_read_is_removed_by_the_next_run(copying):
    copy = copying()
    with_tables(copy, SHOP.replace("references customers (id)", "references customers (id) on delete cascade"))
    await copy.task()
    await copy.did()
    copy.shop.run("delete from orders where id = 10; delete from customers where id = 1")
    copy.after["1+orders"] = lambda: copy.shop.run("update orders set customer = 3; delete from customers where id = 2")
    assert await copy.did() == {"removed": 2}
    assert copy.warehouse.rows("select * from orders") == [(11, 2), (12, 3)]
    assert await copy.did() == {"modified": 1, "removed": 1}


@DATABASES
async def test_rows_that_refer_to_each_other_come_and_go_together_and_the_foreign_keys_stay(copying, kind):
    copy = copying(kind)
    to_staff = ", foreign key (boss) references staff (id)"
    copy.shop.run(f"""
        create table stores (id integer primary key, boss integer not null {to_staff * (kind == "sqlite")});
        create table staff (id integer primary key, store integer not null, boss integer {to_staff},
            foreign key (store) references stores (id));
        insert into stores values (1, 1); insert into staff values (1, 1, null)
        {f"; alter table stores add {to_staff[1:]}" * (kind != "sqlite")}
    """)
    await copy.task()
    await copy.did()

    unchecked = {"postgres": "set session_replication_role = replica;", "mysql": "set foreign_key_checks = 0;"}.get(
        kind, ""
    )
    copy.shop.run(f"{unchecked} insert into stores values (2, 3); insert into staff values (2, 1, 3), (3, 2, 2)")
    assert await copy.did() == {"created": 3}
    copy.assert_equal("stores", "staff")
    copy.shop.run(f"{unchecked} delete from stores where id = 2; delete from staff where id > 1")
    assert await copy.did() == {"removed": 3}
    copy.assert_equal("stores", "staff")
    with copy.warehouse.connect() as warehouse:
        assert [key.valid for table in warehouse.definitions() for key in table.foreign_keys] == [True] * 3


async def test_a_parent_can_be_replaced_by_one_with_its_unique_value_and_a_dropped_child_blocks_no_removal(copying):
    copy = copying()
    copy.shop.run(SHOP.replace("name text", "name text unique"))
    await copy.task()
    made = await copy.run()
    assert any(
        "FOREIGN KEY" in line
        for change in copy.db.runs.find_one(made["id"])["schema_changes"]
        for line in change["statements"]
    )
    copy.shop.run("update customers set id = 9 where id = 1; update orders set customer = 9 where customer = 1")
    assert await copy.did() == {"created": 1, "modified": 1, "removed": 1}
    copy.assert_equal("customers", "orders")

    copy.shop.run("drop table orders; delete from customers where id = 2")
    assert await copy.did() == {"removed": 1}
    assert len(copy.warehouse.rows("select * from orders")) == 3


async def test_a_record_that_waits_in_vain_fails_where_the_tables_are_not_synclines(copying):
    copy = copying()
    with_tables(copy, SHOP + "; insert into orders values (13, 99)")
    await copy.task()
    assert await copy.did() == {"created": 6, "failed": ["FOREIGN KEY constraint failed"]}
    assert (await copy.did(), copy.passes) == ({"failed": ["FOREIGN KEY constraint failed"]}, ["1+orders"])


@DATABASES
async def test_equal_rows_of_a_table_without_a_key_keep_their_number(copying, kind):
    copy = copying(kind)
    copy.shop.run(LOG)
    await copy.task()
    assert await copy.did() == {"created": 4}
    copy.shop.run("delete from log; insert into log values (1, 'a'), (1, 'a'), (2, null), (2, null), (2, '')")
    assert await copy.did() == {"created": 2, "removed": 1}
    copy.assert_equal("log")


async def test_a_table_without_a_key_is_put_right_after_edits_restarts_and_new_columns(copying):
    copy = copying()
    copy.shop.run(LOG)
    await copy.task()
    await copy.did()
    for side, change in (
        (copy.warehouse, "insert into log values (9, 'stranger')"),
        (copy.warehouse, "delete from log"),
        (copy.warehouse, "drop table log"),
        (copy.shop, "alter table log add level integer default 3"),
    ):
        side.run(change)
        await copy.did()
        copy.assert_equal("log")
    copy.warehouse.run("delete from log")
    copy.shop.run(
        "update log set at = 5 where at = 2; insert into log values (2, 'b', 1); delete from log where at = 5"
    )
    assert await copy.did() == {"created": 4}
    assert (await copy.client.post("/v1/tasks/copy/restart", json={"all": True})).status_code == 202
    assert (await copy.did(), copy.passes) == ({}, ["1+log"])
    copy.assert_equal("log")

    copy.shop.run("delete from log")
    assert (await copy.run())["error"]["code"] == "removal_guard"
    await copy.task(objects={"log": {"removal_guard": {"percent": 100}}})
    assert await copy.did() == {"removed": 4}


async def test_without_on_missing_a_table_without_a_key_keeps_rows_and_never_doubles_them(copying):
    copy = copying()
    copy.shop.run(LOG)
    await copy.task(on_missing="keep")
    await copy.did()
    copy.shop.run("delete from log where at = 2")
    assert await copy.did() == {}
    copy.shop.run("insert into log values (2, null)")
    assert await copy.did() == {}
    copy.assert_equal("log")
    copy.shop.run("delete from log where at = 2; alter table log add level integer default 3")
    assert "would lose the rows that have left" in (await copy.run())["error"]["message"]
    assert len(copy.warehouse.rows("select * from log")) == 4


async def test_rows_that_a_table_without_a_key_has_already_are_neither_doubled_nor_removed(copying):
    copy = copying()
    copy.shop.run(LOG)
    copy.warehouse.run(LOG)
    await copy.task()
    assert "has rows already" in (await copy.run())["error"]["message"]
    await copy.did(allow_removals=True)
    copy.assert_equal("log")


async def test_partitions_and_inherited_rows_arrive_once_and_views_only_by_name(copying):
    copy = copying("postgres")
    copy.shop.run("""
        create table sales (id integer primary key) partition by range (id);
        create table sales_low partition of sales for values from (0) to (10);
        create table sales_high partition of sales default;
        create table cities (name text not null unique, motto text unique);
        create table capitals (country text) inherits (cities);
        create view named as select 1 as one; create view unnamed as select 2 as two;
        create schema hr; create table hr."Pay Roll" (id integer primary key); create table hr.audit_log (id integer);
        insert into sales values (1), (20); insert into cities values ('Bonn'); insert into hr."Pay Roll" values (1);
        insert into capitals values ('Berlin', null, 'DE')
    """)
    await copy.task({"objects": ["*", "named", "sales_low"], "exclude": ["audit_*"]})
    run = await copy.run()
    assert await copy.statuses(run) == dict.fromkeys(["capitals", "cities", "hr.Pay Roll", "named", "sales"], "success")
    copy.assert_equal("sales", "only cities", "capitals", "named", 'hr."Pay Roll"')
    assert (await get(copy.client, "/v1/tasks/copy.cities"))["spec"]["key"] == ["name"]


async def test_tables_go_into_a_schema_of_their_own_database_and_are_not_copied_again(copying):
    copy = copying("postgres")
    copy.shop.run(SHOP)
    await copy.task(destination={"channel": "shop", "schema": "raw"})
    assert (await copy.did(), await copy.did(), copy.passes) == ({"created": 6}, {}, [])
    assert len(copy.shop.rows("select from pg_constraint where confrelid = 'raw.customers'::regclass")) == 1
    assert "schema: raw" in (await copy.client.post("/v1/export", json={})).text.replace('":"', ": ")


async def test_excluded_fields_reach_neither_the_destination_nor_a_trace(copying):
    copy = copying()
    copy.shop.run(SHOP)
    await copy.task(destination={"prefix": "shop_"}, objects={"customers": {"exclude_fields": ["password_hash"]}})
    await copy.did()
    assert copy.warehouse.rows("select * from shop_customers") == [(1, "Ada"), (2, "Bob"), (3, "Cy")]
    await copy.fold()
    traced = str(list(copy.db.traces.find()))
    assert "Ada" in traced and "secret" not in traced

    copy.shop.run("alter table customers rename password_hash to hash")
    assert 'exclude_fields uses "password_hash"' in (await copy.run())["error"]["message"]
    copy.shop.run("alter table customers rename to clients")
    assert (await copy.statuses(await copy.run()))["clients"] == "failed"
    assert not copy.warehouse.rows("select * from sqlite_master where name = 'shop_clients'")


async def test_a_folder_gives_a_table_for_each_file(copying, tmp_path):
    copy = copying()
    (folder := tmp_path / "inbox").mkdir()
    copy.channels["shop"] = {"id": "shop", "type": "files", "url": str(folder)}
    write_aged(folder / "prices.csv", "sku,price\nA,1\nB,2\n")
    write_aged(folder / "log.jsonl", '{"what": "a"}\n{"what": "a"}\n')
    write_aged(folder / "notes.pdf", "no table")
    await copy.task(objects={"prices": {"key": "sku"}})
    assert await copy.did() == {"created": 4}
    write_aged(folder / "prices.csv", "sku,price\nA,1\nB,3\n")
    assert (await copy.did(), copy.passes) == ({"modified": 1}, ["1+prices.csv"])
    assert copy.warehouse.rows("select * from prices, log where sku = 'B'") == [("B", "3", "a")] * 2
    assert (await get(copy.client, "/v1/tasks/copy.prices"))["part_of"] == "copy"


async def test_collections_go_to_tables_and_tables_to_collections(copying):
    copy = copying("mongo", "sqlite")
    copy.shop.db.people.insert_many([{"_id": 1, "name": "Ada", "token": "x"}, {"_id": 2, "name": "Bob"}])
    await copy.task(objects={"people": {"exclude_fields": "token"}})
    assert await copy.did() == {"created": 2}
    assert copy.warehouse.rows("select * from people") == [(1, "Ada"), (2, "Bob")]

    copy.warehouse.run(LOG)
    await copy.task({"channel": "warehouse", "objects": "log"}, {"channel": "shop"}, id="back")
    assert await copy.did(task="back") == {"created": 4}
    copy.warehouse.run("delete from log where rowid = 1")
    assert await copy.did(task="back") == {"removed": 1}
    assert sorted(row["at"] for row in copy.shop.documents("log")) == [1, 1, 2]


@pytest.mark.parametrize("kind", WAREHOUSES)
async def test_the_objects_of_an_api_and_a_table_without_a_key_go_to_a_warehouse(copying, kind):
    copy, connector = copying(), registry.connector_for(kind)
    with WAREHOUSES[kind]() as warehouse, running_shop(Store()) as store:
        copy.channels["warehouse"] = {"id": "warehouse", "type": kind, **warehouse.channel()}
        copy.channels["store"] = {"id": "store", "type": "woocommerce", **store.channel()}
        store.add(sku="A", regular_price="1")
        await copy.task({"channel": "store", "objects": "prod*"}, id="store")
        assert await copy.did(task="store") == {"created": 1}

        copy.shop.run(LOG)
        await copy.task()
        await copy.did()
        copy.shop.run("delete from log where rowid = 1")
        assert await copy.did() == {"removed": 1}
        with connector.connect(connector.settings(**warehouse.channel())) as there:
            assert int(*there.first_row("SELECT count(*) AS n FROM log").values()) == 3
