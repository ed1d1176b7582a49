"""The short form of `make faults`, and proof that its checks can fail."""

from collections import Counter

import pytest

from tests.faults.plan import DECK, TARGETS, Episode, Fault, episodes
from tests.faults.suite import running_suite


def together(moment, *kinds):
    return Episode([Fault(kind, TARGETS[kind], 0.1) for kind in kinds], moment)


SHORT_FORM = [
    together("committed", "kill executor", "kill tracer", "wipe redis", "unreadable message", "renumber tables"),
    together("commit", "freeze executor", "kill webhook-gateway", "wipe kafka"),
    together("committed", "cut destination", "restart mongo", "kill scheduler", "empty tables"),
]


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    with running_suite(tmp_path_factory.mktemp("faults"), seed=1) as running:
        running.round(SHORT_FORM)
        running.load.stop()
        yield running


def test_faults_in_the_middle_of_writes_lose_nothing_and_double_nothing(suite):
    figures = suite.figures()
    assert figures["faults"] == 12 and figures["faults in the middle of a write"] and figures["rescues"]
    assert figures["rows modified"] and figures["rows removed"] and figures["calls accepted"]


def test_the_checks_notice_a_duplicate_a_wrong_value_and_a_call_without_a_run(suite):
    first, second = sorted(suite.load.sources["filed"].prices)[:2]
    suite.load.sql("insert into filed (sku, price) select sku, price from filed where sku = %s", first)
    suite.load.sql("update filed set price = 99 where sku = %s", second)
    suite.load.accepted.insert(suite.checks.calls_checked, ("pushed", "nosuchid"))
    suite.checks.begin()
    assert suite.checks.created_twice() == [f"filed: {first} was created 2 times."]
    suite.load.sql("update filed set price = 0 where sku = 'stranger' and id = 1")
    assert suite.checks.wrong_rows() == ["filed: UPDATE of stranger, for stranger."]
    assert f"filed: the source lacks ('{second}', 99)." in suite.checks.differences()
    assert any(f"the trace of {second} does not fit" in violation for violation in suite.checks.traces())
    assert any("nosuchid" in violation for violation in suite.checks.calls())


def test_a_seed_decides_the_faults_and_every_kind_has_its_turn():
    planned = episodes(7, 3 * len(DECK))
    assert planned == episodes(7, 3 * len(DECK)) != episodes(8, 3 * len(DECK))
    assert Counter(fault.kind for episode in planned for fault in episode.faults) == Counter(DECK * 3)
    assert any(len(episode.faults) > 1 for episode in planned)
    assert all(len({fault.target for fault in each.faults}) == len(each.faults) for each in planned)
