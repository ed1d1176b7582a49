"""A task whose dates are relative leaves no period out."""

import pytest

from syncline_common.stores.run_models import Error, Status
from syncline_executor.host.messages import Ending
from syncline_scheduler.runs.settler import settle_ended
from tests.scheduler.schedules.world import DAY, HOUR, MINUTE, MONDAY

YESTERDAY = {"schedule": {"daily": "08:00"}, "start_date": "yesterday", "end_date": "yesterday"}


async def drain(world):
    await world.tick()
    while await world.work():
        await world.tick()


async def days(world, task="a"):
    return [(moment - MONDAY).days for moment in await world.times(task, "trigger_date")]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({}, [0, 1, 2, 3, 4, 5]),
        ({"start_date": "yesterday -2 days"}, [0, 3, 5]),
        ({"start_date": "2020-01-01"}, [0, 5]),
        ({"schedule": {"every": "1h"}}, [0, 1, 2, 3, 4, 5]),
    ],
    ids=["a day", "three days", "a fixed start", "hourly"],
)
async def test_after_an_outage_the_fewest_runs_are_made_that_leave_no_day_out(world, edit, expected):
    await world.save(a=YESTERDAY | edit)
    for wait in (9 * HOUR, 5 * DAY):
        world.now += wait
        await drain(world)
    assert await days(world) == expected


async def test_days_that_pass_while_a_run_waits_get_their_runs(world):
    await world.save(a=YESTERDAY)
    for wait in (9 * HOUR, DAY, DAY):
        await world.tick(wait)
    await drain(world)
    assert await days(world) == [0, 1, 2]


@pytest.mark.parametrize(("code", "expected"), [("connection_failed", [0, 0, 1, 2]), ("object_not_found", [0, 1, 2])])
async def test_a_day_that_failed_in_an_outage_is_tried_until_it_is_through(world, code, expected):
    await world.save(a=YESTERDAY)
    await world.tick(9 * HOUR)
    await (await world.claim()).end(Ending(Status.FAILED, Error(code=code, message="No.")))
    await settle_ended(world.db, world.now, world.settings)
    world.now += 2 * DAY
    await drain(world)
    assert await days(world) == expected


async def test_a_task_that_depends_on_another_catches_up_too(world):
    await world.save(a={"schedule": {"daily": "07:00"}}, b=YESTERDAY | {"depends_on": "a"})
    world.now += 2 * DAY + 9 * HOUR + MINUTE
    await drain(world)
    assert await days(world, "b") == [0, 1, 2]
    assert {run["status"] for run in await world.runs("b")} == {"success"}
