"""`changed_percent` stops a run that would change too many of the records that are there."""

import pytest

from syncline_common.specs.policies import ChangeGuard
from syncline_executor.plan.changed_share import changes_too_many
from tests.executor.plan.test_previewed import Stock

HALF = {"change_guard": {"changed_percent": 50}}


@pytest.mark.parametrize(
    ("guard", "changed", "stops"),
    [
        ({}, 4, False),
        ({"changed_percent": 50}, 2, False),
        ({"changed_percent": 50}, 3, True),
        ({"changed_percent": 50, "records": 3}, 3, False),
        ({"changed_percent": 0}, 1, True),
        ({"changed_percent": 100}, 4, False),
    ],
)
def test_the_rule_for_four_records(guard, changed, stops):
    assert changes_too_many(ChangeGuard(**guard), changed, 4) is stops


@pytest.mark.parametrize("kind", ["upsert", "replace", "sync"])
def test_more_than_the_share_stops_the_run_and_new_records_do_not_dilute_it(bench, kind):
    Stock(bench, kind, **HALF)
    bench.shop.run("update feed set price = 2 where sku < 'S07'; insert into feed select 'N' || sku, 1 from feed")
    error = bench.run().error
    assert (error.code, error.message.startswith("7 of the task's 12 records")) == ("change_guard", True)
    bench.shop.run("update feed set price = 1 where sku = 'S00'")
    assert bench.did() == {"created": 12, "modified": 6, "neutral": 6}


def test_it_counts_what_differs_in_the_destination(bench):
    bench.products("insert into products (sku, price) values ('A', 1), ('B', 1), ('C', 1), ('D', 1)")
    bench.task(**HALF, chunk_size=1)
    bench.prices(A=2, B=2, C=2, D=1)
    assert bench.run().error.code == "change_guard"
    dry = bench.run(dry_run=True, allow_changes=True)
    assert bench.did(allow_changes=True, previewed=dry.id) == {"modified": 3, "neutral": 1}
    bench.request("restart")
    assert bench.did() == {"neutral": 4}


def test_the_slices_of_a_loop_count_together(bench):
    bench.products()
    bench.task(source={"object": "list-*.csv"}, loop_by="file", **HALF)
    for price in 1, 2:
        for sku in "ABCD":
            bench.file("sku,price", f"{sku},{price}", name=f"list-{sku}.csv")
        run = bench.run()
    assert (run.counts.modified, "nothing more was written" in run.error.message) == (2, True)
