from datetime import UTC, datetime, timedelta

import pytest

from syncline_common.specs.transfer import Transfer
from syncline_common.stores.run_models import Run
from syncline_scheduler.catalog import rules
from syncline_scheduler.catalog.deletion import next_visit
from syncline_scheduler.requests.submitting import needs_upkeep
from tests.scheduler.shop import PRICES

NOON = datetime(2027, 3, 1, 12, tzinfo=UTC)
SECOND = timedelta(seconds=1)


def spec(**edit):
    return Transfer(**PRICES | edit)


@pytest.mark.parametrize(
    ("edit", "admin"),
    [
        ({"schedule": {"every": "1h"}, "renew": "7d", "mapping": {"sku": "sku", "a": "b"}}, False),
        ({"field_groups": {"media": {"fields": ["a"], "renew": "3d"}}}, False),
        ({"field_groups": {"media": {"fields": ["b"]}}}, True),
        ({"on_missing": "delete"}, True),
        ({"mask": ["a"]}, True),
        ({"source": {"channel": "supplier", "object": "salaries.csv"}}, True),
    ],
)
def test_an_operator_edits_only_cadence_renewal_and_mapping(edit, admin):
    grouped = {"field_groups": {"media": {"fields": ["a"]}}}
    assert rules.needs_admin(spec(**grouped), spec(**grouped | edit)) == admin


@pytest.mark.parametrize(
    ("edit", "fixed"),
    [
        ({"key": "ean"}, [["key"]]),
        ({"key": ["sku"], "source": {"channel": "supplier", "object": "other.csv"}}, []),
        ({"source": {"channel": "other", "object": "prices.csv"}}, [["source", "channel"]]),
        (
            {"destination": {"channel": "b", "object": "c", "action": "update"}},
            [["destination", "channel"], ["destination", "object"], ["destination", "action"]],
        ),
    ],
)
def test_the_target_is_the_source_channel_the_destination_and_the_key(edit, fixed):
    assert [fault.path[2:] for fault in rules.target_faults(spec(), spec(**edit))] == fixed


def test_a_constant_that_changes_its_type_is_an_edit():
    one, true = (spec(mapping={"sku": "sku", "on": {"value": value}}) for value in (1, True))
    assert rules.resends_everything(one, true)


@pytest.mark.parametrize(
    ("edit", "read", "warns"),
    [
        ({}, 100_000, True),
        ({}, 99_999, False),
        ({"schedule": {"every": "1h"}}, 10**6, False),
        ({"schedule": "manual"}, 10**6, False),
        ({"source": {"channel": "shop", "object": "t", "cursor": {"field": "at"}}}, 10**6, False),
    ],
)
def test_only_a_large_frequent_full_read_draws_a_warning(edit, read, warns):
    assert bool(rules.heavy_read(spec(**{"schedule": {"every": "5m"}} | edit), read)) == warns


@pytest.mark.parametrize(
    ("started", "ended", "now", "needed"),
    [(None, None, 999, False), (1, None, 999, False), (-1, 2, 3, True), (1, 2, 61, False), (1, 2, 62, True)],
)
def test_upkeep_that_left_a_request_behind_is_repeated_after_a_minute(started, ended, now, needed):
    times = {"started_at": started and NOON + started * SECOND, "ended_at": ended and NOON + ended * SECOND}
    last = Run(workspace="w", id="r", task_uid="t", number=1, trigger="manual", queued_at=NOON, **times)
    assert needs_upkeep(NOON, last, NOON + now * SECOND) == needed


def test_a_tombstone_is_visited_a_few_times_over_a_week():
    visits = [NOON]
    while visit := next_visit(NOON, visits[-1]):
        visits.append(visit)
    assert len(visits) < 25
    assert visits[-1] - NOON >= timedelta(days=7)
