"""Missing records, and what protects the destination from them."""

import pytest

from syncline_common.specs.policies import Guard
from syncline_executor.plan.guards import too_many_removals

TWENTY = {f"K{number:02}": 1 for number in range(20)}


def test_only_linked_records_are_removed(each_bench):
    bench = each_bench
    bench.products("insert into products (sku, price) values ('X', 9)")
    bench.task(on_missing="delete")
    bench.prices(A=1, B=2)
    bench.run()
    bench.prices(A=1)
    assert bench.did() == {"removed": 1, "neutral": 1}
    assert bench.shop_prices() == [("A", 1), ("X", 9)]
    assert bench.did() == {"neutral": 1}
    assert bench.traces()["B"].state == "removed"
    bench.prices(A=1, B=2)
    assert bench.did() == {"created": 1, "neutral": 1}


def test_disable_writes_its_values_once(each_bench):
    bench = each_bench
    bench.products()
    bench.task(on_missing={"disable": {"active": False}}, mapping={"sku": "sku", "active": {"value": True}})
    bench.prices(A=1, B=2)
    bench.run()
    bench.prices(A=1)
    assert bench.did() == {"removed": 1, "neutral": 1}
    assert bench.did() == {"neutral": 1}
    assert bench.shop.rows("select sku from products where not active") == [("B",)]
    assert (bench.traces()["B"].state, bench.traces()["B"].detail) == ("removed", "disabled")
    bench.prices(A=1, B=2)
    assert bench.did() == {"modified": 1, "neutral": 1}


def test_record_that_is_no_longer_selected_is_missing(bench):
    bench.products()
    bench.task(on_missing="delete", where="price <> '0'")
    bench.prices(A=1, B=2)
    bench.run()
    bench.prices(A=1, B=0)
    assert bench.did() == {"removed": 1, "neutral": 1}
    assert bench.run().idle
    bench.prices(A=1, B=2)
    assert bench.did() == {"created": 1, "neutral": 1}


def test_flag_in_the_source_removes(bench):
    bench.products("insert into products (sku, price) values ('X', 9)")
    bench.task(delete_when="deleted", mapping={"sku": "sku", "price": "price"})
    bench.file("sku,price,deleted", "A,1,no", "B,2,")
    bench.run()
    bench.file("sku,price,deleted", "A,junk,YES", "B,2,", "X,,1", "Y,,1", "Z,1,perhaps")
    assert bench.did() == {"removed": 2, "neutral": 2, "skipped": 1, "failed": 1}
    assert bench.shop_prices() == [("B", 2)]
    assert bench.did() == {"neutral": 4, "failed": 1}


@pytest.mark.parametrize("left", [0, 2])
def test_guard_stops_a_cut_off_source_before_any_write(each_bench, left):
    bench = each_bench
    bench.products()
    bench.task(on_missing="delete")
    bench.prices(**TWENTY)
    bench.run()
    bench.prices(**dict.fromkeys(list(TWENTY)[:left], 5))
    run = bench.run()
    assert run.error.code == "removal_guard"
    assert f"{20 - left} of the task's 20 records" in run.error.message
    assert bench.shop_prices() == list(TWENTY.items())
    assert bench.did(allow_removals=True)["removed"] == 20 - left


@pytest.mark.parametrize(
    ("removals", "linked", "stopped"),
    [(0, 0, False), (1, 1, True), (5, 6, False), (6, 23, True), (6, 24, False), (251, 1000, True), (250, 1000, False)],
)
def test_guard_rule(removals, linked, stopped):
    assert too_many_removals(removals, linked, Guard()) == stopped


@pytest.mark.parametrize(
    ("lines", "options"),
    [(["1,1", "2,2,stray"], {}), (["1,1", "two,2"], {}), (["1,1", "2,2"], {"limit": 1})],
    ids=["ragged row", "unreadable key", "limit"],
)
def test_read_that_is_not_complete_removes_nothing(bench, lines, options):
    bench.products()
    bench.task(on_missing="delete", source={"types": {"sku": "integer"}})
    bench.file("sku,price", "1,1", "2,2")
    bench.run()
    bench.file("sku,price", *lines)
    run = bench.run(**options)
    assert len(bench.shop_prices()) == 2
    assert options or "none is removed" in run.warnings[0]


def test_source_that_breaks_halfway_changes_nothing(bench):
    bench.products()
    bench.task(on_missing="delete")
    bench.prices(**TWENTY)
    bench.run()
    bench.file("sku,price", "K00,5", 'K01,"5', "K02,5")
    assert bench.run().error.code == "unreadable_source"
    assert bench.shop_prices() == list(TWENTY.items())


def test_renamed_key_keeps_its_row(each_bench):
    bench = each_bench
    bench.products()
    bench.task(on_missing="delete", destination={"match": "name"})
    bench.file("sku,name", "A,anvil", "B,bolt")
    bench.run()
    bench.file("sku,name", "A2,anvil", "B,bolt")
    assert bench.did() == {"modified": 1, "neutral": 1}
    assert bench.shop.rows("select id, sku from products order by id") == [(1, "A2"), (2, "B")]
    assert bench.did() == {"neutral": 2}


def test_key_renamed_in_letter_case_keeps_its_row(bench):
    bench.shop.run("create table products (sku text collate nocase primary key, price numeric)")
    bench.task(on_missing="delete")
    bench.file("sku,price", "ab-1,1", "B,2")
    bench.run()
    bench.file("sku,price", "AB-1,1", "B,2")
    bench.run()
    assert bench.shop_prices() == [("AB-1", 1), ("B", 2)]


def test_counterpart_of_a_present_key_is_never_removed(bench):
    """Both keys come to have one link: the first's row is deleted by hand, and the second's gets its id."""
    bench.products()
    bench.task(on_missing="delete")
    bench.prices(K=1, A=2)
    bench.run()
    bench.shop.run("delete from products where sku = 'A'")
    bench.prices(K=1, B=3)
    bench.run()
    assert bench.shop_prices() == [("B", 3), ("K", 1)]


def test_refused_removal_fails_alone_and_is_tried_again(bench):
    bench.products()
    bench.task(on_missing="delete")
    bench.prices(A=1, B=2, C=3)
    bench.run()
    bench.refuse("old.sku = 'B'", events=["delete"])
    bench.prices(A=1)
    assert bench.did() == {"removed": 1, "failed": 1, "neutral": 1}
    bench.accept()
    assert bench.did(trigger="scheduled") == {"removed": 1, "neutral": 1}
    assert bench.failures()["B"].status == "resolved"
