"""A table or collection as a work list."""

import pytest

from syncline_common.specs.source import Source
from syncline_connectors.capabilities import Settled
from syncline_connectors.errors import InvalidTask
from syncline_connectors.protocol import ReadRequest
from tests.connectors.databases import Mongo
from tests.executor.systems.test_database_cases import products, stored

CONSUME = {"archive": "done", "errors": "failed"}


def outbox(bench, **prices):
    if not isinstance(bench.shop, Mongo):
        bench.shop.run(f"create table outbox (id {bench.shop.serial}, sku text, price text, at timestamptz)")
    return [answer.link for answer in bench.shop.create("outbox", sku=list(prices), price=list(prices.values()))]


def test_rows_move_to_the_archive_or_with_their_message_to_the_error_table(any_bench):
    bench = any_bench
    products(bench, "sku text not null unique, price integer")
    outbox(bench, a="1", b="much", c="3", later="4")
    source = {"channel": "shop", "object": "outbox", "consume": CONSUME, "types": {"price": "integer"}}
    bench.task(source=source, mapping={"sku": "sku", "price": "price"}, where="sku <> 'later'")
    bench.run(dry_run=True)
    assert len(stored(bench, "sku", table="outbox")) == 4
    assert bench.did()["created"] == 2
    assert stored(bench, "sku", table="outbox") == [("later",)]
    assert stored(bench, "sku", "price", table="done") == [("a", "1"), ("c", "3")]
    ((sku, message),) = stored(bench, "sku", "syncline_error", table="failed")
    assert sku == "b" and 'price is "much"' in message


def test_the_last_row_of_a_key_is_that_with_the_highest_number_wherever_it_is_stored(each_bench):
    bench = each_bench
    bench.products()
    bench.shop.run("create table outbox (id bigint primary key, sku text, price integer)")
    bench.shop.run("insert into outbox values (10, 'A', 10), (9, 'A', 9)")
    source = {"channel": "shop", "object": "outbox", "consume": True}
    bench.task(source=source, mapping={"sku": "sku", "price": "price"}, duplicates="last")
    assert (bench.did()["created"], bench.shop_prices()) == (1, [("A", 10)])


def test_row_that_changed_since_it_was_read_stays(any_bench, tmp_path):
    shop, links = any_bench.shop, outbox(any_bench, a="1", b="2", c="3")
    source = Source(channel="shop", object="outbox", consume={})
    with shop.connect() as connection:
        with connection.read(ReadRequest(source, tmp_path)) as reading:
            a, b, c = (item for batch in reading.batches for item in batch.items.to_pylist())
        shop.update("outbox", links[1:2], price=["9"])
        connection.consume(source, [Settled(a), Settled(b), Settled(c, ["no error table, so it stays"])])
    assert stored(any_bench, "sku", "price", table="outbox") == [("b", "9"), ("c", "3")]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"object": "keyless"}, "needs a table with a primary key"),
        ({"query": "select * from outbox"}, "needs a table with a primary key"),
        ({"object": "outbox", "consume": {"archive": "keyless"}}, "cannot take their id, price, at"),
        ({"object": "outbox", "consume": {"errors": "outbox"}}, "names outbox itself"),
    ],
)
def test_what_could_not_be_moved_whole_is_refused_before_it_is_read(bench, source, message):
    outbox(bench, a="1")
    bench.shop.run("create table keyless (sku text)")
    with pytest.raises(InvalidTask, match=message):
        bench.shop.batches(**{"consume": {}} | source)


def test_row_that_the_database_holds_back_stays_alone_and_fails_the_run(bench):
    bench.products()
    outbox(bench, a="1", b="2")
    bench.shop.run("create table notes (row integer references outbox); insert into notes values (1)")
    bench.task(source={"channel": "shop", "object": "outbox", "consume": CONSUME}, mapping={"sku": "sku"})
    assert "1 processed rows could not be taken out of outbox" in bench.run().error.message
    assert (stored(bench, "sku", table="outbox"), stored(bench, "sku", table="done")) == ([("a",)], [("b",)])
