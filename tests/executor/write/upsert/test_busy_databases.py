"""A destination that others use too: locked rows, and a failover."""

from contextlib import ExitStack

import pytest

from syncline_connectors.sql import attempts
from tests.connectors.users import limited_user, transaction
from tests.executor.systems.test_database_cases import stored


@pytest.fixture(params=["pg_bench", "my_bench", "maria_bench"], ids=["postgres", "mysql", "mariadb"])
def shop(request):
    bench = request.getfixturevalue(request.param)
    bench.shop.run("create table products (sku text primary key, price integer)")
    bench.task()
    return bench


class Waits(list):
    """Lets something happen while the run waits to try again."""

    def __init__(self, then):
        super().__init__()
        self.then = then

    def append(self, seconds):
        super().append(seconds)
        self.then()


def test_a_server_that_is_read_only_for_a_while_is_connected_to_anew(shop):
    def read_only(on):
        if shop.shop.type == "postgres":
            # It holds for new connections, so the first one stays read-only, like that to a former primary.
            alter = f"alter database {shop.shop.name} set default_transaction_read_only = {on}"
            shop.shop.run(f"begin read write; {alter}; commit")
        else:
            shop.shop.run(f"set global read_only = {on}")

    shop.prices(A=1)
    with limited_user(shop.shop, "select, insert, update on products") as url:
        shop.channel("shop", shop.shop.type, url=url)
        shop.waits = Waits(lambda: read_only("off"))
        read_only("on")
        try:
            assert (shop.did(), len(shop.waits)) == ({"created": 1}, 1)
        finally:
            read_only("off")


@pytest.fixture
def stocked(shop):
    if shop.shop.type == "postgres":
        shop.shop.run(f"alter database {shop.shop.name} set lock_timeout = '50ms'")
    shop.task(on_missing="delete", retries=1)
    shop.prices(**{f"P{number}": 1 for number in range(60)})
    shop.run()
    return shop


def test_only_the_records_of_locked_rows_wait_for_a_later_run(stocked):
    stocked.task(on_missing="delete", retries=0)
    stocked.prices(**{f"P{number}": 2 for number in range(2, 62)})
    with transaction(stocked.shop, "update products set price = price where sku in ('P0', 'P7', 'P41')"):
        run = stocked.run()
        assert (run.status, run.counts.modified, run.counts.created, run.counts.removed) == (
            "partial_success",
            56,
            2,
            1,
        )
        failures = {key: failure.code for key, failure in stocked.failures().items()}
        assert failures == dict.fromkeys(["P0", "P7", "P41"], "destination_unavailable")
    assert stocked.did(trigger="scheduled") == {"modified": 2, "removed": 1, "neutral": 58}


def test_a_record_is_written_in_the_same_run_if_its_lock_ends_and_the_others_do_not_wait_for_that(stocked):
    stocked.prices(**{f"P{number}": 2 for number in range(61)})
    meanwhile = []
    with ExitStack() as held:
        held.enter_context(transaction(stocked.shop, "update products set price = price where sku = 'P7'"))

        def look_and_commit():
            meanwhile.extend(stocked.shop.rows("select count(*) from products where price = 2"))
            held.close()

        stocked.waits = Waits(look_and_commit)
        assert (stocked.did(), meanwhile) == ({"modified": 60, "created": 1}, [(60,)])


def test_a_new_record_waits_alone_for_an_uncommitted_row_with_its_key(pg_bench):
    bench = pg_bench
    bench.shop.run(f"alter database {bench.shop.name} set lock_timeout = '50ms'")
    bench.shop.run("create table products (sku text primary key, price integer)")
    bench.task(retries=0)
    bench.prices(A=1, B=1)
    with transaction(bench.shop, "insert into products values ('A', 9)"):
        assert bench.did() == {"created": 1, "failed": 1}
    assert (bench.did(), bench.shop_prices()) == ({"modified": 1, "neutral": 1}, [("A", 1), ("B", 1)])


def test_the_search_for_locked_rows_ends_after_a_time(stocked, monkeypatch):
    monkeypatch.setattr(attempts, "MOST_LOCKED_SECONDS", 0.01)
    with transaction(stocked.shop, "update products set price = price where sku = 'P7'"):
        answers = stocked.shop.update("products", ["P6", "P7"], price=[2, 2])
    assert [answer.refusal.code for answer in answers] == ["destination_unavailable"] * 2


def test_a_locked_row_stays_in_its_work_list_and_the_others_go(stocked):
    stocked.task(
        "drain", {"channel": "shop", "object": "products", "consume": True}, {"object": "copies", "create_table": True}
    )
    with transaction(stocked.shop, "update products set price = price where sku = 'P7'"):
        assert stocked.did("drain") == {"created": 60}
    assert stocked.shop_prices() == [("P7", 1)]


def test_a_locked_row_of_a_work_list_keeps_the_newest_with_its_key(stocked):
    stocked.shop.run("create table outbox (id integer primary key, sku text, price integer)")
    stocked.shop.run("insert into outbox values (1, 'A', 1), (2, 'A', 2), (3, 'B', 1), (4, 'A', 3), (5, 'B', 2)")
    source, mapping = {"channel": "shop", "object": "outbox", "consume": True}, {"sku": "sku", "price": "price"}
    stocked.task("drain", source, duplicates="last", mapping=mapping)
    with transaction(stocked.shop, "update outbox set price = price where id = 1"):
        stocked.run("drain")
    assert [int(number) for (number,) in stored(stocked, "id", table="outbox")] == [1, 4]
    stocked.run("drain")
    assert stocked.shop_prices()[:2] == [("A", 3), ("B", 2)]
    assert stored(stocked, "id", table="outbox") == []


def test_in_a_sync_only_the_locked_record_waits(shop):
    shop.shop.run(
        "create table stock (sku text primary key, price integer); insert into stock values ('A', 1), ('B', 1)"
    )
    shop.task("sync", {"channel": "shop", "object": "stock"}, {"action": "sync"}, retries=1)
    shop.run("sync")
    shop.shop.run("update stock set price = 2")
    with transaction(shop.shop, "update products set price = price where sku = 'A'"):
        assert (shop.did("sync"), shop.shop_prices()) == ({"modified": 1, "failed": 1}, [("A", 1), ("B", 2)])
    assert len(shop.waits) == 1
    assert shop.did("sync", trigger="scheduled") == {"modified": 1, "neutral": 1}
