import pytest

from syncline_scheduler.catalog.checks import check_project
from syncline_scheduler.catalog.models import Project
from tests.scheduler.shop import SHOP

STAMPED = {"mapping": {"sku": "sku", "at": "updated_at"}}


def task(name, edit):
    ends = {"source": {"channel": "shop", "object": "items"}, "destination": {"channel": "shop", "object": name}}
    return {"id": name, "key": "sku", "write_back": {f"{name}_at": "synced_at"}} | ends | edit


@pytest.mark.parametrize(
    ("one", "other", "field"),
    [
        ({}, {}, "other_at"),
        (STAMPED, STAMPED, "updated_at"),
        (STAMPED | {"where": "price > 0"}, {}, "updated_at"),
        (STAMPED, {"mapping": {"sku": "sku"}}, None),
        ({}, {"exclude_fields": ["one_at"]}, None),
        (STAMPED, STAMPED | {"write_back": {"other_id": "link"}}, None),
        ({"where": "price > 0"}, {"where": "price < 0"}, None),
        ({}, {"source": {"channel": "shop", "object": "kits"}}, None),
    ],
)
def test_two_tasks_that_would_set_each_other_off_for_ever_are_refused(one, other, field):
    saved = check_project(Project(channels=[SHOP], tasks=[task("other", other)])).tasks
    faults = check_project(Project(channels=[SHOP], tasks=[task("one", one)]), saved_tasks=saved).faults
    assert [fault.message.split('"')[1] for fault in faults] == ([field] if field else [])
