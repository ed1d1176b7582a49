"""An executor that has lost its run can change neither the run nor the ledger."""

import pytest

from syncline_common.stores.run_models import Status
from syncline_executor.host.execution import execute
from tests.executor.faults import watching


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_run_that_was_taken_over_during_a_write_commits_nothing(bench, tmp_path_factory, moment):
    bench.products()
    bench.task()
    bench.prices(A=1)
    bench.run()
    bench.prices(A=2)
    frozen, heads = bench.claim(tmp_path_factory.mktemp("frozen")), []

    def take_over(_method, now):
        if now == moment and not heads:
            heads.append(None)
            bench.db.runs.update_one({"_id": frozen.run.id}, {"$set": {"status": "failed", "token": None}})
            bench.prices(A=3)
            bench.run()
            heads.append(bench.head())

    with watching(take_over, ["update"]):
        assert execute(frozen).status == Status.QUEUED
    assert bench.head() == heads[1]
    # The frozen executor's write may have landed last. The next run looks again, and repairs it.
    assert bench.shop_prices() == [("A", 2 if moment == "before" else 3)]
    bench.run()
    assert bench.shop_prices() == [("A", 3)]
