import random
from itertools import combinations

import pytest

from syncline_console import flow


def task(name, source, destination, status="success", action="upsert", spec=None, **more):
    own = {"id": name, "source_channel": source, "channel": destination, "status": status}
    return (
        own | {"paused": False, "running_run": None, "spec": {"destination": {"action": action}} | (spec or {})} | more
    )


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"status": "failed", "running_run": "r", "paused": True}, "failed"),
        ({"running_run": "r"}, "running"),
        ({"paused": True}, "paused"),
        ({"spec": {"enabled": False}}, "paused"),
        ({"status": None}, "never_run"),
    ],
)
def test_health_is_what_needs_a_person_most(given, expected):
    assert flow.health(task("t", "a", "b", **given)) == expected


def test_channels_follow_those_that_feed_them_even_in_a_circle():
    feeds = [("supplier", "hub"), ("hub", "shop"), ("shop", "hub"), ("shop", "archive"), ("hub", "hub")]
    assert flow.ranks(feeds) == {"supplier": 0, "hub": 1, "shop": 2, "archive": 3}


def test_lines_point_the_way_that_records_go():
    lookups = {"lookups": {"rate": {"channel": "bank"}, "fixed": {"values": []}}}
    tasks = [
        task("up", "erp", "shop", spec=lookups),
        task("down", "shop", "erp"),
        task("both", "erp", "crm", action="sync"),
    ]
    ways = set()
    for line in flow.picture(tasks).lines:
        left, right = (box.channel or box.tasks[0]["id"] for box in (line.boxes[0], line.boxes[-1]))
        ways |= {(left, right, line.kind)} if line.rightward else set()
        ways |= {(right, left, line.kind)} if line.leftward else set()
    chains = ["erp up", "up shop", "shop down", "down erp", "erp both", "both crm", "crm both", "both erp"]
    assert ways == {("bank", "up", "lookup"), *((*chain.split(), "records") for chain in chains)}


@pytest.mark.parametrize("count", [20, 500])
def test_every_task_is_in_one_box_and_no_boxes_overlap(count):
    chance = random.Random(count)
    tasks = [task(f"t{n}", *chance.choices("abcdefg", k=2), chance.choice(flow.HEALTHS)) for n in range(count)]
    picture = flow.picture(tasks)
    assert sorted(each["id"] for box in picture.boxes for each in box.tasks) == sorted(each["id"] for each in tasks)
    assert len(picture.boxes) <= 7 + min(count, 7 * 7)
    assert all(0 < box.y < box.y + flow.HEIGHT < picture.height for box in picture.boxes)
    assert not any(a.x == b.x and abs(a.y - b.y) < flow.HEIGHT for a, b in combinations(picture.boxes, 2))
