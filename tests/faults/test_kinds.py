"""The fault suite's other kinds of task, and proof that the check of each can fail."""

from tests.faults.plan import TARGETS, Episode, Fault
from tests.faults.suite import running_suite

HARM = {
    "lefts": "update lefts set stock = 9",
    "rights": "delete from rights where sku = 'old-1'",
    "copied_parts": "delete from of_copied_parts",
    "copied_notes": "insert into of_copied_notes values (1)",
    "orders": "update orders_source set shop_id = null",
    "sliced": "insert into sliced (sku, price) select sku, price from sliced limit 1",
    "queued": "update queued set price = 9",
    "dropped": "update dropped set price = 9",
    "mended": "update mended set id = -id, price = 9",
}


def test_every_kind_of_task_gets_over_a_fault_and_its_check_notices_harm(tmp_path):
    with running_suite(tmp_path, seed=2) as suite:
        suite.load.add_other_kinds()
        suite.checkpoint()
        kinds = ("kill executor", "cut destination", "freeze executor")
        suite.round([Episode([Fault(kind, TARGETS[kind], 0.9)], "committed") for kind in kinds])
        suite.load.stop()
        for executor in suite.rig.replicas["executor"]:
            executor.kill()
        suite.load.sql("; ".join(HARM.values()))
        suite.load.api.tables["products"].popitem()
        (suite.load.inbox / "feed.csv").write_text("sku,price\nsku-0,0\n")

        def named(violations):
            return {violation.partition(":")[0] for violation in violations}

        assert named(suite.checks.differences()) == {*HARM, "uploaded", "feed"}
        assert named(suite.checks.lasting()) >= {"sliced", "feed"}
        assert named(suite.checks.links()) >= {"mended"}
