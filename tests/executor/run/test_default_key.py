import pytest

from syncline_common.specs.transfer import Transfer
from syncline_connectors import registry

ITEMS = {"channel": "shop", "object": "items"}


def test_a_task_takes_its_tables_primary_key_and_never_follows_a_change_of_it(each_bench):
    bench, rows = each_bench, "insert into items values ('A', 1, 5), ('B', 2, 6)"
    bench.products("create table items (sku text primary key, n integer, price integer)", rows)
    bench.task(source=ITEMS, key=[], mapping={"sku": "sku", "price": "price", "name": "n"})
    assert bench.did() == {"created": 2}
    assert sorted(bench.traces()) == ["A", "B"]

    bench.shop.run(f"drop table items; create table items (sku text, n integer primary key, price integer); {rows}")
    bench.shop.run("update items set price = 9")
    assert "The key is now n." in bench.run().error.message
    assert bench.shop_prices() == [("A", 5), ("B", 6)]

    bench.task(source=ITEMS, key="sku", mapping={"sku": "sku", "price": "price", "name": "n"})
    assert bench.did() == {"modified": 2}


def test_a_table_without_a_primary_key_asks_for_a_key(bench):
    bench.products("create table items (sku text, price integer)")
    bench.task(source=ITEMS, key=[])
    assert '"key" is missing, and items has none' in bench.run().error.message


@pytest.mark.parametrize(
    ("kind", "source", "refused"),
    [("mysql", {"object": "a"}, False), ("mysql", {"query": "select 1"}, True), ("files", {"object": "a.csv"}, True)],
)
def test_saving_asks_for_a_key_where_the_source_can_have_none(kind, source, refused):
    task = Transfer(id="a", source={"channel": "a", **source}, destination=ITEMS)
    assert (("key",) in registry.unsupported(task, kind, "sqlite")) == refused


@pytest.mark.parametrize(("action", "mentioned"), [("upsert", True), ("delete", False)])
def test_a_missing_table_mentions_create_table_where_that_would_help(bench, action, mentioned):
    bench.shop.run("create table other (a text)")
    bench.prices(A=1)
    bench.task(destination={"action": action})
    error = bench.run().error
    assert (error.code, "create_table: true" in error.message) == ("object_not_found", mentioned)
