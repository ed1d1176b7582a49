import itertools
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from syncline_common.ids import new_run_id
from syncline_common.stores.deliveries import Delivery
from syncline_executor.ledger.entry import whole
from tests.executor.bench import VAULT

POSITIONS = itertools.count()


@pytest.fixture
def bench(bench):
    bench.products()
    bench.channel("store", "webhook")
    define(bench)
    return bench


def define(bench, source=None, **spec):
    source = {"channel": "store", "object": "products", "version": "v"} | (source or {})
    bench.task(source=source, mapping={"sku": "sku", "price": "price"}, schedule="webhook", **spec)


def push(bench, *bodies, due_by=0):
    for body in bodies:
        sealed = VAULT.seal(bench.workspace, body if isinstance(body, str) else json.dumps(body))
        about = {"workspace": bench.workspace, "task_uid": bench.tasks["import"].uid, "received_at": bench.now}
        call = Delivery(**about, run_id=new_run_id(), position=next(POSITIONS), body=sealed, due_by=due_by)
        call.records_path = bench.tasks["import"].spec.source.records_path
        bench.db.deliveries.insert_one(call.dump())


def product(sku, price, v=None, **more):
    return {"sku": sku, "price": price} | ({} if v is None else {"v": v}) | more


def bodies_kept(bench):
    return bench.db.deliveries.count_documents({"workspace": bench.workspace, "body": {"$type": "binData"}})


def test_a_burst_goes_through_in_one_run_and_the_last_call_wins(bench):
    define(bench, {"records_path": "data", "version": None}, where="price > 0")
    bodies = [product("A", 1), [product("B", 2), product("A", 3), product("C", 1)], [], product("C", 0)]
    push(bench, *({"data": body} for body in bodies))
    assert bench.did(trigger="webhook") == {"created": 2, "neutral": 1, "skipped": 1}
    assert (bench.shop_prices(), bodies_kept(bench)) == ([("A", 3), ("B", 2)], 0)
    assert bench.traces()["A"].history[0].origin.startswith("call ")


def test_without_a_mapping_a_missing_field_is_emptied_even_if_its_record_comes_alone(bench):
    bench.task(source={"channel": "store", "object": "products"}, schedule="webhook")
    push(bench, product("A", 1, name="Drill"), product("B", 2, name="Lamp"))
    bench.did()
    push(bench, product("A", 3))
    assert bench.did() == {"modified": 1}
    assert bench.shop.rows("select name, price from products order by sku") == [(None, 3), ("Lamp", 2)]


def test_records_that_a_call_lacks_have_not_left_the_source(bench):
    push(bench, product("A", 1, 1))
    bench.did()
    push(bench, product("B", 1, 1))
    assert (bench.did(), bench.run().idle) == ({"created": 1}, True)
    assert (bench.traces()["A"].state, bench.head().complete_runs) == ("created", [])


@pytest.mark.parametrize(
    ("older", "newer"),
    [(9, 10), ("9", "10"), (2**63, 2**63 + 1), ("2026-06-01T12:00:00+02:00", "2026-06-01T10:30:00Z")],
)
def test_the_highest_version_wins_within_a_run_and_across_runs(bench, older, newer):
    push(bench, product("A", 2, newer), product("A", 1, older), product("B", 2, newer))
    assert bench.did() == {"created": 2}
    push(bench, product("B", 1, older))
    assert (bench.did(), bench.shop_prices()) == ({"neutral": 1}, [("A", 2), ("B", 2)])


def test_an_unchanged_record_still_raises_its_version_and_an_equal_one_yields_to_the_later_call(bench):
    for price, version, expected in ((1, 1, 1), (1, 3, 1), (2, 2, 1), (4, 3, 4), (2, 2, 4)):
        push(bench, product("A", price, version))
        bench.did()
        assert bench.shop_prices() == [("A", expected)]


def test_a_deletion_without_a_version_counts_and_an_older_update_does_not_undo_it(bench):
    define(bench, delete_when="price is null")
    for body, counts in ((product("A", 1, 5), "created"), ({"sku": "A"}, "removed"), (product("A", 2, 4), "neutral")):
        push(bench, body)
        assert bench.did() == {counts: 1}
    assert bench.shop_prices() == []


def test_a_version_that_cannot_be_read_fails_its_record_and_one_that_is_never_there_warns(bench):
    push(bench, product("A", 1))
    assert 'No record has a value in "v"' in bench.run().warnings[0]
    push(bench, [product("A", 2, "newest"), product("B", 1, "7"), "text", product("", 1)])
    run = bench.run()
    assert sorted(failure["code"] for failure in bench.listed(run)) == ["empty_key", "invalid_value", "malformed_row"]
    assert bench.shop_prices() == [("A", 1), ("B", 1)]


def test_a_refused_record_is_tried_again_from_the_ledger_and_an_older_call_does_not_replace_it(bench):
    bench.refuse("new.sku = 'B'")
    push(bench, '[{"sku": "A", "price": 1, "v": 1}, {"sku": "B", "price": 2.50, "v": 2}]')
    assert (bench.did(), bodies_kept(bench)) == ({"created": 1, "failed": 1}, 0)
    bench.accept()
    push(bench, product("B", 9, 1))
    bench.did(trigger="webhook")
    assert bench.shop_prices() == [("A", 1), ("B", 2.5)]


def test_only_a_run_that_really_finishes_uses_a_call_up(bench):
    push(bench, [product("A", 1, 1), product("B", 2, 1)])
    bench.did(dry_run=True)
    bench.did(limit=1)
    bench.shop.run("alter table products rename to away")
    assert (bench.run().status, bodies_kept(bench)) == ("failed", 1)
    bench.shop.run("alter table away rename to products")
    bench.did(trigger="webhook")
    assert (bench.shop_prices(), bodies_kept(bench)) == ([("A", 1), ("B", 2)], 0)


def test_a_webhook_run_leaves_the_calls_of_a_later_run(bench):
    push(bench, product("A", 1, 1))
    bench.now += bench.now.resolution * 1000
    push(bench, product("B", 1, 1), due_by=10**6)
    assert (bench.did(trigger="webhook"), bodies_kept(bench)) == ({"created": 1}, 1)


def test_calls_are_still_read_by_the_path_that_they_were_accepted_with(bench):
    push(bench, product("A", 1, 1))
    define(bench, {"records_path": "data"})
    assert bench.did() == {"created": 1}


def test_a_masked_value_is_stored_nowhere_and_erasing_forgets_the_version(bench):
    define(bench, mask=["email"])
    bench.refuse("new.sku = 'A'")
    push(bench, product("A", 1, 5, email="canary@example.com"))
    assert bench.did() == {"failed": 1}
    mine = {"workspace": bench.workspace}
    stored = {name: repr(list(bench.db[name].find(mine))) for name in bench.db.list_collection_names()}
    assert stored["traces"] != "[]" and [name for name, text in stored.items() if "canary" in text] == []
    bench.request("erase", keys=["A"])
    bench.accept()
    push(bench, product("A", 2, 1, email="other@example.com"))
    assert bench.did() == {"created": 1}


def test_a_call_that_lacks_a_masked_or_computed_field_does_not_block_the_task(bench):
    source = {"channel": "store", "object": "products"}
    bench.task(source=source, mapping={"sku": "sku", "price": "price * 2"}, mask=["email"], schedule="webhook")
    push(bench, {"sku": "A"})
    run = bench.run()
    assert (run.error, run.counts.created) == (None, 1) and 'mask names "email"' in run.warnings[0]


def test_failed_records_of_runs_with_different_types_are_tried_again_together(bench):
    bench.refuse("true")
    for body in (product("A", 1, 1), product("B", 2.5, 1)):
        push(bench, body)
        bench.run()
    bench.accept()
    assert (bench.did(), bench.shop_prices()) == ({"created": 2}, [("A", 1), ("B", 2.5)])


def test_a_field_of_a_call_that_the_task_does_not_use_is_stored_nowhere(bench):
    bench.refuse("new.sku = 'B'")
    push(bench, product("A", 1, 1, card="hunter2"), product("B", 2, 1, card="hunter2"))
    assert bench.did() == {"created": 1, "failed": 1}
    assert [list(trace.history[0].read) for trace in bench.traces().values()] == [["sku", "price", "v"]] * 2
    segments = bench.db.ledger_segments.find({"workspace": bench.workspace})
    entries = [whole(pq.read_table(pa.BufferReader(each["parquet"]))) for each in segments]
    stored = [each["payload"].drop_null().to_pylist() for each in entries]
    assert any(stored) and "hunter2" not in repr(stored)
