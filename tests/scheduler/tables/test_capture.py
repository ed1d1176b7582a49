"""A task of many tables with `capture: log`."""

from contextlib import ExitStack

import pytest

from syncline_common.service import telemetry
from syncline_common.stores import mongo
from syncline_scheduler.operations.checkup import check_up
from syncline_scheduler.operations.slots import report_slots
from tests.connectors.databases import Postgres
from tests.scheduler.tables.copying import Copying
from tests.servers import databases, logged

TABLES = """
    create table customers (id integer primary key, name text);
    create table orders (id integer primary key, customer integer references customers (id) on delete cascade);
    create table products (id integer primary key, price integer);
    create table notes (note text);
    insert into customers values (1, 'Ada'), (2, 'Bo'); insert into orders values (10, 1), (20, 2);
    insert into products values (5, 1), (6, 2); insert into notes values ('a'), ('b')
"""


@pytest.fixture
async def copy(client, mongo_url):
    with ExitStack() as held:
        server, db = held.enter_context(logged.postgres()), mongo.connect_blocking(mongo_url)
        held.enter_context(db.client)
        made = Copying(client, db, *(Postgres(held.enter_context(databases.in_postgres(server))) for _ in range(2)))
        made.shop.run(TABLES)
        await made.task(source={"capture": "log"})
        yield made


async def test_all_tables_share_one_slot_and_only_those_that_the_log_names_are_run(copy):
    first = await copy.run()
    assert first["error"] is None and "notes is compared on every run" in " ".join(first["warnings"])
    assert copy.shop.rows("select count(*) from pg_replication_slots") == [(1,)]
    assert await copy.did() == {} and copy.passes == []

    copy.shop.run("delete from customers where id = 1; update notes set note = 'c' where note = 'a'")
    assert await copy.did() == {"created": 1, "removed": 3}
    assert "1+products" not in copy.passes and copy.passes.index("1+orders") < copy.passes.index("1-customers")
    assert await copy.did() == {} and copy.passes == []

    copy.shop.run("update products set price = 3 where id = 5; create table tags (id integer primary key)")
    copy.shop.run("insert into tags values (1)")
    run = await copy.run()
    assert (
        sorted(copy.passes) == ["1+products", "1+tags"] and (await copy.tables(run))["products"]["counts"]["read"] == 1
    )

    # A table that is stopped keeps its keys, and holds neither the others nor the slot back.
    copy.shop.run("delete from products; insert into tags values (2)")
    ((written,),) = copy.shop.rows("select pg_current_wal_flush_lsn()")
    assert (await copy.statuses(await copy.run()))["products"] == "failed"
    assert copy.shop.rows(f"select confirmed_flush_lsn >= '{written}' from pg_replication_slots") == [(True,)]
    assert await copy.did(allow_removals=True) == {"removed": 2}
    copy.assert_equal("customers", "orders", "products", "notes", "tags")

    copy.db.log_slots.update_one({}, {"$set": {"held": 6 * 10**9, "limit": 10**10}})
    await report_slots(copy.runtime.db)
    assert (telemetry.LOG_HELD._value.get(), telemetry.LOG_SLOTS.labels("filling")._value.get()) == (6 * 10**9, 1)
    assert any("holds 6,000 MB" in finding.message for finding in (await check_up(copy.runtime)).items)
