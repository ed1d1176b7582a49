"""Whatever stays in a work list, reading it again gives no key an older value."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from syncline_connectors.capabilities import Settled
from syncline_executor.source.overtaking import Standing, put_away
from syncline_executor.write.upsert.delivery import Delivery
from tests.connectors.users import transaction
from tests.executor.source.test_files import files

ITEMS = st.lists(st.tuples(st.sets(st.sampled_from("abcde")), st.sampled_from(["goes", "unsettled", "locked"])))


@given(ITEMS)
def test_at_any_moment_what_is_left_has_the_last_value_of_each_of_its_keys(items):
    left = {str(place): keys for place, (keys, _) in enumerate(items)}
    fate = {str(place): fate for place, (_, fate) in enumerate(items)}
    last = {key: item for item, keys in left.items() for key in keys}
    standings = [
        Standing(Settled(item), fate[item] != "unsettled", {last[key] for key in keys} - {item})
        for item, keys in left.items()
    ]

    def consume(results):
        listed = [result.item for result in results]
        for item in reversed(listed):
            if fate[item] == "goes":
                del left[item]
            assert all(last[key] in left for keys in left.values() for key in keys)
        return [item for item in listed if fate[item] == "locked"]

    assert put_away(standings, consume) == set(left)
    needed = {last[key] for item, keys in left.items() for key in keys if last[key] != item}
    assert set(left) == {item for item in fate if fate[item] != "goes"} | needed


@pytest.fixture
def bench(pg_bench):
    pg_bench.products()
    pg_bench.task(source={"object": "*.csv", "consume": {"archive": "done"}})
    pg_bench.file("sku,price", "A,1", name="1.csv")
    return pg_bench


@pytest.fixture
def locked(bench):
    """While it holds, A is unavailable."""
    bench.shop.run(f"alter database {bench.shop.name} set lock_timeout = '50ms'")
    bench.run()
    bench.file("sku,price", "A,2", "B,2", name="2.csv")
    bench.file("sku,price", "B,3", "C,3", name="3.csv")
    bench.file("sku,price", "C,4", name="4.csv")
    bench.file("sku,price", "D,5", name="5.csv")
    return transaction(bench.shop, "update products set price = price where sku = 'A'")


def test_a_file_that_stays_keeps_those_with_newer_values_of_its_records(bench, locked):
    bench.task(source={"object": "*.csv", "consume": True}, duplicates="last", retries=0)
    with locked:
        assert bench.did() == {"created": 3, "failed": 1}
    assert files(bench) == ["2.csv", "3.csv", "4.csv", "done/1.csv"]
    assert bench.did()["modified"] == 1
    assert (bench.shop_prices(), files(bench)) == ([("A", 2), ("B", 3), ("C", 4), ("D", 5)], ["done/1.csv"])


def test_a_file_that_grows_meanwhile_keeps_them_too(bench, monkeypatch):
    bench.task(source={"object": "*.csv", "consume": True}, duplicates="last")
    bench.file("sku,price", "A,2", name="2.csv")
    deliver = Delivery._round

    def grow(*arguments):
        bench.file("sku,price", "A,1", "B,1", name="1.csv")
        return deliver(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Delivery, "_round", grow)
        bench.run()
    bench.run()
    assert (bench.shop_prices(), files(bench)) == ([("A", 2), ("B", 1)], [])


def test_a_loop_waits_behind_a_file_that_stays(bench, locked):
    bench.task(source={"object": "*.csv", "consume": True}, loop_by="file", retries=0)
    with locked:
        assert any(warning.startswith("2.csv stays for the next run") for warning in bench.run().warnings)
    bench.run()
    assert (bench.shop_prices(), files(bench)) == ([("A", 2), ("B", 3), ("C", 4), ("D", 5)], ["done/1.csv"])


def test_one_unavailable_record_does_not_hold_up_a_loop_for_ever(bench, locked):
    bench.task(source={"object": "*.csv", "consume": True}, loop_by="file", retries=0)
    with locked:
        for _ in range(2):
            bench.run()
            assert bench.shop_prices() == [("A", 1), ("B", 2)]
        bench.run()
        assert files(bench) == ["done/1.csv", "errors/2.csv", "errors/2.csv.errors.txt"]
    assert bench.did() == {"modified": 1}
    assert bench.shop_prices() == [("A", 2), ("B", 3), ("C", 4), ("D", 5)]
