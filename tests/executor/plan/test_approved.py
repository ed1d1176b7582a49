"""A run that a guard has stopped keeps a preview, and an approval sends that and nothing else."""

from collections import Counter

import pytest

from tests.executor.plan.test_previewed import SKUS, Stock


def approved(bench, stopped):
    return bench.run(exact=True, previewed=stopped.id, **dict.fromkeys(stopped.approval.lifts, True))


def actions(bench, run):
    return Counter(item["action"] for item in bench.listed(run, "preview"))


@pytest.mark.parametrize("kind", ["upsert", "replace", "sync"])
def test_it_sends_the_preview_and_refuses_any_other_value(bench, kind):
    stock = Stock(bench, kind)
    stock.source(SKUS[:5])
    bench.shop.run("update feed set price = 2 where sku = 'S00'")
    stopped = bench.run(trigger="scheduled")
    assert (stopped.error.code, stopped.counts.removed, stock.held()) == ("removal_guard", 0, SKUS)
    assert (stopped.approval.counts.removed, actions(bench, stopped)) == (7, {"remove": 7, "modify": 1})

    bench.shop.run("update feed set price = 3 where sku = 'S00'")
    refused = approved(bench, stopped)
    assert (refused.error.code, stock.held()) == ("approval_outdated", SKUS)
    assert "3" in str([item["changes"] for item in bench.listed(refused, "preview")])

    done = approved(bench, refused)
    assert (done.error, done.counts.removed, done.counts.modified, stock.held()) == (None, 7, 1, SKUS[:5])


def test_the_preview_passes_each_guard_that_is_in_the_way_and_lists_what_would_fail(bench):
    stock = Stock(bench, "upsert", checks=["sku <> 'bad'"], change_guard={"changed_percent": 25})
    stock.source([*SKUS[:5], "bad"])
    bench.shop.run("update feed set price = 2")
    stopped = bench.run()
    assert stopped.approval.lifts == ["allow_removals", "allow_changes"]
    assert "5 of the task's 12 records would change" in stopped.warnings[0]
    assert (actions(bench, stopped), bench.listed(stopped)) == ({"modify": 5, "remove": 7, "skip": 1}, [])
    counts = approved(bench, stopped).counts
    assert (counts.modified, counts.removed, counts.failed) == (5, 7, 1)


def test_an_edit_of_the_task_ends_the_approval_but_the_clock_does_not(bench):
    spec = {"mapping": {"sku": "sku", "price": "price", "name": "now()::text || {{ run_id }}"}}
    stock = Stock(bench, "upsert", **spec)
    stock.source(SKUS[:5])
    stopped = bench.run()
    bench.task(source={"channel": "shop", "object": "feed"}, on_missing={"disable": {"active": False}}, **spec)
    refused = approved(bench, stopped)
    assert (refused.error.code, refused.error.message.startswith("The task")) == ("approval_outdated", True)
    bench.shop.run("update feed set price = 2")
    refused = approved(bench, refused)
    assert refused.error.message.startswith("5 records have changed")
    assert approved(bench, refused).counts.removed == 7


def test_a_source_that_moves_on_leaves_what_is_new_to_the_next_run(bench):
    bench.products("create table feed (sku text, price int, at int); insert into feed values ('A', 1, 1), ('B', 1, 1)")
    source = {"channel": "shop", "object": "feed", "cursor": {"field": "at", "lookback": 0, "recheck": "0s"}}
    bench.task(source=source, mapping={"sku": "sku", "price": "price"}, change_guard={"changed_percent": 50})
    bench.did()
    bench.shop.run("update feed set price = 2, at = 2")
    stopped = bench.run()
    bench.shop.run("update feed set price = 3, at = 3 where sku = 'B'; insert into feed values ('C', 1, 4)")
    done = approved(bench, stopped)
    assert (done.error, bench.shop_prices()) == (None, [("A", 2), ("B", 1)])
    assert done.warnings[0].endswith("left for the next run: 2.")
    bench.did()
    assert bench.shop_prices() == [("A", 2), ("B", 3), ("C", 1)]


def test_a_table_gets_only_the_columns_that_were_shown(bench):
    bench.shop.run("vacuum")
    bench.task(destination={"create_table": True}, on_schema_change="fail")
    bench.file("sku", "A")
    bench.did()
    bench.file("sku,size", "A,1")
    stopped = bench.run()
    bench.file("sku,size,secret", "A,1,2")
    assert approved(bench, stopped).error.code == "approval_outdated"
    assert bench.shop.rows("select * from products") == [("A",)]
    bench.file("sku,size", "A,1")
    assert approved(bench, stopped).error is None
    assert bench.shop.rows("select * from products") == [("A", "1")]


def test_a_loop_goes_on_with_the_slices_that_were_not_written(bench):
    bench.products()
    bench.task(source={"object": "list-*.csv"}, loop_by="file", change_guard={"changed_percent": 50})
    for price in 1, 2:
        for sku in "ABCD":
            bench.file("sku,price", f"{sku},{price}", name=f"list-{sku}.csv")
        stopped = bench.run()
    assert [item["key"] for item in bench.listed(stopped, "preview")] == ["C", "D"]
    assert approved(bench, stopped).counts.modified == 2
