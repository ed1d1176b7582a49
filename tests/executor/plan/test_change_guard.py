"""A column that arrives blank is stopped before any write."""

import pytest

from syncline_common.specs.policies import Guard
from syncline_common.stores.ledger_heads import Filled
from syncline_executor.plan.change_guard import check_filled, sample_size
from syncline_executor.ports.interruptions import RunFailed

pytestmark = pytest.mark.usefixtures("sifting_few_rows")


def prices(bench, count, blank=0, price=1):
    bench.prices(**{f"K{number:04}": "" if number < blank else price for number in range(count)})


def filled(bench):
    return sum(value is not None for value in bench.shop.column("price", object="products"))


def test_blank_column_fails_the_run_until_it_is_allowed(any_bench):
    bench = any_bench
    if bench.shop.type != "mongodb":
        bench.products()
    bench.task(source={"types": {"price": "decimal"}})
    prices(bench, 500)
    bench.run()
    prices(bench, 500, blank=500)
    for run in (bench.run(dry_run=True), bench.run()):
        assert run.error.code == "change_guard"
        assert '"price" would be emptied in 500 of the task\'s 500 records' in run.error.message
    assert filled(bench) == 500
    assert bench.did(allow_changes=True) == {"modified": 500}
    assert filled(bench) == 0


@pytest.mark.parametrize(
    ("records", "blank", "guard", "stopped"),
    [
        (20, 5, {}, False),
        (20, 6, {}, True),
        (1000, 250, {}, False),
        (1000, 251, {}, True),
        (20, 1, {"percent": 0, "records": 0}, True),
        (20, 20, {"percent": 100}, False),
    ],
)
def test_guard_takes_percent_and_records(bench, records, blank, guard, stopped):
    bench.products("create index by_sku on products (sku)")
    bench.task(change_guard=guard)
    prices(bench, records)
    bench.run()
    prices(bench, records, blank, price=2)
    assert (bench.run().error is not None) == stopped


def test_column_that_was_empty_before_stops_nothing(bench):
    bench.products()
    bench.task()
    for name in ("old", "new"):
        bench.file("sku,name,price", *(f"K{number},{name}," for number in range(20)))
        assert bench.run().error is None


def test_records_that_fail_a_check_empty_nothing(bench):
    bench.products()
    bench.task(checks=["price > 0"])
    prices(bench, 20)
    bench.run()
    prices(bench, 20, blank=20)
    assert bench.did() == {"failed": 20}


def test_first_run_does_not_blank_the_rows_that_it_finds(bench):
    bench.products(*(f"insert into products (sku, price) values ('K{number:04}', 1)" for number in range(20)))
    bench.task()
    prices(bench, 20, blank=20)
    assert bench.run().error.code == "change_guard"
    assert filled(bench) == 20


def test_replaced_file_is_guarded_too(bench):
    bench.task(destination={"channel": "supplier", "object": "feed.csv", "action": "replace"})
    prices(bench, 20, blank=2)
    bench.run()
    before = (bench.folder / "feed.csv").read_text()
    prices(bench, 20, blank=20)
    assert "emptied in 18 of" in bench.run().error.message
    assert (bench.folder / "feed.csv").read_text() == before
    assert bench.did(allow_changes=True) == {"modified": 18, "neutral": 2}
    prices(bench, 21, blank=21)
    assert bench.did() == {"created": 1, "neutral": 20}


def test_values_that_leave_with_their_records_are_not_emptied():
    before, now = Filled(records=100, fields=[("price", 100)]), Filled(records=100, fields=[("price", 50)])
    check_filled(Guard(), before, now, missing=50)
    with pytest.raises(RunFailed, match="emptied in 26 "):
        check_filled(Guard(), before, now, missing=24)


@pytest.mark.parametrize(
    ("percent", "due", "size"), [(25, 1_000_000, 240), (25, 300_000, 72), (1, 1_000_000, 6_000), (0, 20_000, 20_000)]
)
def test_sample_grows_as_the_guard_tightens(percent, due, size):
    assert sample_size(Guard(percent=percent), due, 1_000_000) == size
