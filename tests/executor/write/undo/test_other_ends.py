"""Files, APIs, tables without a key, and both sides of a sync."""

import pytest
from psycopg.errors import LockNotAvailable

from syncline_connectors.systems.postgres.images import PostgresImages
from tests.connectors.databases import Sqlite
from tests.executor.write.undo.shops import content, undid
from tests.servers.rest_shop import running_shop

FEED = {"channel": "supplier", "object": "out/feed.csv", "action": "replace"}


@pytest.fixture
def shop(bench):
    with running_shop() as running:
        bench.channel("storefront", "rest", **running.channel())
        yield running


def test_a_replaced_file_goes_back_byte_for_byte_unless_someone_has_changed_it(bench):
    feed = bench.folder / "out/feed.csv"
    feed.parent.mkdir()
    feed.write_bytes(old := b"made by hand\xff\r\n")
    bench.task(destination=FEED)
    bench.prices(A=1, B=2)
    first, good = bench.run(), feed.read_bytes()
    bench.prices(A=9, C=3)
    second, bad = bench.run(), feed.read_bytes()
    assert (undid(bench, first), feed.read_bytes()) == (dict.fromkeys("AB", "changed_since"), bad)
    all_three = {"created": 1, "modified": 1, "removed": 1}
    assert (undid(bench, second, dry_run=True), feed.read_bytes()) == (all_three, bad)
    assert (undid(bench, second), feed.read_bytes()) == (all_three, good)
    assert (undid(bench, first), feed.read_bytes()) == ({"removed": 2}, old)
    assert (bench.did(), feed.read_bytes()) == ({"created": 2}, bad)


def test_a_file_that_the_run_made_goes_and_an_erasure_deletes_old_files(bench):
    feed = bench.folder / "out/feed.csv"
    bench.task(destination=FEED)
    bench.prices(A=1, B=2)
    assert (undid(bench, bench.run()), feed.exists()) == ({"removed": 2}, False)
    bench.did()
    bench.prices(A=5, B=2)
    run = bench.run()
    bench.request("erase", keys=["B"])
    assert undid(bench, run) == {"A": "not_undoable"}


def test_an_api_goes_back_by_the_traces_and_what_they_lack_is_listed(bench, shop):
    shop.save("products", {"sku": "P", "price": 1})
    bench.task(source={"types": {"price": "integer"}}, destination={"channel": "storefront"}, on_missing="delete")
    bench.prices(A=1, B=2, E=5)
    bench.did()
    bench.prices(A=10, C=30, E=50, P=10)
    run = bench.run(allow_removals=True)
    shop.save("products", {"price": 55}, next(n for n, it in shop.tables["products"].items() if it["sku"] == "E"))
    expected = {"created": 1, "modified": 1, "removed": 1, "E": "changed_since", "P": "not_undoable"}
    assert undid(bench, run, dry_run=True) == undid(bench, run) == expected
    assert {it["sku"]: it["price"] for it in shop.tables["products"].values()} == {"A": 1, "B": 2, "E": 55, "P": 10}
    assert bench.did(allow_removals=True) == {"created": 1, "modified": 1, "removed": 1, "neutral": 2}
    assert {it["sku"]: it["price"] for it in shop.tables["products"].values()} == {"A": 10, "C": 30, "E": 55, "P": 10}


def test_a_masked_value_is_never_sent_as_its_hash(bench, shop):
    bench.task(destination={"channel": "storefront"}, mask=["price"])
    bench.prices(A=1)
    bench.did()
    bench.prices(A=2, B=3)
    assert undid(bench, bench.run()) == {"removed": 1, "A": "not_undoable"}
    assert shop.column("price") == ["2"]


def test_rows_that_were_appended_to_a_table_without_a_key_go(sql_bench):
    bench = sql_bench
    bench.shop.run("create table log (sku text, price numeric(5, 2), seen integer default 0)")
    bench.shop.run("insert into log values ('A', 1, 7)")
    bench.task(destination={"object": "log", "action": "append"}, key=[])
    bench.file("sku,price", "A,1", "A,1", "B,")
    before, run = content(bench, "log"), bench.run()
    assert (undid(bench, run), content(bench, "log")) == ({"removed": 3}, before)
    assert (undid(bench, run), content(bench, "log")) == ({"neutral": 3}, before)
    assert bench.did() == {"created": 3}


def test_nobody_adds_a_row_that_would_be_lost_while_a_table_without_a_key_is_filled_again(pg_bench, monkeypatch):
    bench, real = pg_bench, PostgresImages.delete
    bench.shop.run("create table log (sku text, price integer)")
    bench.task(destination={"object": "log", "action": "append"}, key=[])
    bench.prices(A=1)
    run = bench.run()

    def delete(*args):
        with pytest.raises(LockNotAvailable):
            bench.shop.run("set lock_timeout = 1; insert into log values ('B', 2)")
        real(*args)

    monkeypatch.setattr(PostgresImages, "delete", delete)
    assert undid(bench, run) == {"removed": 1}


def test_both_sides_of_a_sync_go_back_and_the_next_run_sends_the_same_edits(bench):
    (bench.folder / "far").mkdir()
    near, far = bench.shop, Sqlite(bench.folder / "far")
    for side in (near, far):
        side.run("create table products (id integer primary key, sku text, price integer)")
    near.run("insert into products (sku, price) values ('A', 1), ('B', 2), ('C', 3)")
    bench.channel("far", "sqlite", url=far.url)
    ends = {"channel": "shop", "object": "products"}, {"channel": "far", "action": "sync", "match": "sku"}
    bench.task("import", *ends, key="id", mapping={"sku": "sku", "price": "price"}, on_missing="delete")
    bench.did()

    def both():
        return [side.rows("select * from products order by sku") for side in (near, far)]

    near.run("update products set price = 10 where sku = 'A'; insert into products values (7, 'N', 7)")
    near.run("delete from products where sku = 'C'")
    far.run("update products set price = 20 where sku = 'B'; insert into products values (9, 'F', 9)")
    before, run = both(), bench.run(allow_removals=True)
    after = both()
    assert (undid(bench, run), both()) == ({"created": 1, "modified": 2, "removed": 2}, before)
    assert (bench.did(allow_removals=True), both()) == ({"created": 2, "modified": 2, "removed": 1}, after)
