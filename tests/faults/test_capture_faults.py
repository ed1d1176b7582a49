"""The short form of `make faults` for change capture."""

from tests.faults.capture import FAULTS, running_capture_suite
from tests.waiting import eventually


def test_a_captured_table_is_equal_after_each_kind_of_fault_and_its_slot_goes_with_its_task(tmp_path):
    with running_capture_suite(tmp_path, seed=1, names=["postgres"]) as suite:
        (source,), api = suite.sources, suite.stack["scheduler"].http
        suite.round([(kind, source) for kind in FAULTS])
        assert suite.figures["writes to postgres"]
        assert api.post("/v1/channels/postgres/test", params={"timeout": 100}).json()["ok"]
        assert source.db.rows("select count(*) from pg_replication_slots") == [(1,)]
        api.delete("/v1/tasks/postgres").raise_for_status()
        left = "select 1 from pg_replication_slots union all select 1 from pg_publication"
        eventually(lambda: not source.db.rows(left), "the slot to be dropped", timeout=120)
        source.db.run("update items set n = -1")
        assert suite.differences(), "the check can fail"
