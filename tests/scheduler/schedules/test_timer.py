import asyncio
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

from syncline_common import ids
from tests.scheduler.schedules.world import DAY, HOUR, MINUTE, MONDAY, SECOND
from tests.scheduler.shop import PRICES, apply, start

WINDOW = {"maintenance_window": {"start": "00:55", "end": "02:00"}}


def every(interval, **more):
    return {"schedule": {"every": interval}} | more


async def test_a_task_that_was_off_for_six_hours_catches_up_with_one_run(world):
    await world.save(a=every("1m"), b=every("1m"))
    await world.save(b=every("1m", enabled=False))
    await world.tick(6 * HOUR + SECOND)
    assert await world.work() == ["a"]
    await world.save(b=every("1m"))
    await world.tick()
    assert await world.work() == ["b"]
    await world.tick(58 * SECOND)
    for task in "ab":
        assert await world.times(task, "trigger_date") == [MONDAY + 6 * HOUR]


async def test_a_run_longer_than_its_interval_has_one_waiting_even_if_the_task_is_saved_again(world):
    await world.save(a=every("30s"))
    await world.tick(30 * SECOND)
    lease = await world.claim()
    for second in range(10, 80, 10):
        await world.save(a=every("30s", retries=second // 10))
        await world.tick(10 * SECOND)
        assert await world.claim() is None
    assert [run["status"] for run in await world.runs("a")] == ["running", "queued"]
    assert (await world.db.tasks.find_one())["next_due_at"] == MONDAY + 120 * SECOND
    await world.end(lease)
    assert await world.work() == ["a"]


async def test_disabled_and_not_before_stop_the_schedule_but_no_manual_run(world):
    tokyo = {"timezone": "Asia/Tokyo"}
    await world.save(tokyo, off=every("1m", enabled=False), later={"schedule": "daily", "not_before": "2027-03-25"})
    await world.tick(2 * DAY)
    for task in ("off", "later"):
        await start(world.client, task)
    assert sorted(await world.work()) == ["later", "off"]
    await world.tick(15 * HOUR - SECOND)
    assert await world.work() == []
    await world.tick(SECOND)
    assert await world.work() == ["later"]


async def test_a_waiting_run_is_skipped_if_its_task_is_disabled(world):
    await world.save(a=every("1m"))
    await world.tick(MINUTE)
    await world.save(a=every("1m", enabled=False))
    assert await world.work() == []
    assert [(run["status"], run["error"]["code"]) for run in await world.runs("a")] == [("skipped", "disabled")]


async def test_no_scheduled_run_starts_in_the_maintenance_window(world):
    await world.save(WINDOW, early={"schedule": {"daily": "00:54"}}, often={"schedule": {"cron": "*/5 1 * * *"}}, m={})
    await world.tick(54 * MINUTE)
    await world.tick(MINUTE)
    await start(world.client, "m")
    assert await world.work() == ["m"]
    await world.tick(65 * MINUTE - SECOND)
    assert await world.work() == []
    await world.tick(SECOND)
    assert await world.work() == ["early", "often"]
    assert await world.times("often", "trigger_date") == [MONDAY + HOUR + 55 * MINUTE]


async def test_a_failed_task_is_tried_after_five_minutes_whatever_its_cadence_and_keeps_its_date(world):
    await world.save(fast=every("30s"), slow={"schedule": {"daily": "23:58"}}, by_hand={})
    await start(world.client, "by_hand")
    await world.tick(DAY - 2 * MINUTE)
    assert len(await world.work("failed")) == 3
    await world.tick(5 * MINUTE - SECOND)
    assert await world.work() == []
    await world.tick(SECOND)
    assert sorted(await world.work("partial_success")) == ["fast", "slow"]
    assert await world.times("slow", "trigger_date") == [MONDAY + DAY - 2 * MINUTE] * 2
    await world.tick(5 * MINUTE)
    assert await world.work() == ["fast"]


async def test_after_a_day_of_failing_a_task_is_tried_hourly(world):
    await world.save(a=every("30s"))
    for wait, runs in ((MINUTE, 1), (DAY - 5 * MINUTE, 1), (5 * MINUTE, 1), (59 * MINUTE, 0), (MINUTE, 1)):
        await world.tick(wait)
        assert len(await world.work("failed")) == runs


async def test_a_run_that_waited_behind_a_failure_does_not_defeat_the_back_off(world):
    await world.save(a=every("30s"))
    await world.tick(30 * SECOND)
    lease = await world.claim()
    await world.tick(70 * SECOND)
    await world.end(lease, "failed")
    # The waiting run is still there when the retry falls due, as when all slots are taken.
    await world.tick(5 * MINUTE)
    assert await world.work() == []
    await world.tick()
    assert await world.work() == ["a"]
    outcomes = [(run["status"], run["error"] and run["error"]["code"]) for run in await world.runs("a")]
    assert outcomes == [("failed", None), ("skipped", "backing_off"), ("success", None)]


async def test_a_webhook_task_is_tried_again_with_the_parameters_that_failed(world):
    await world.save(a={"schedule": "webhook", "params": {"order": 0}})
    await start(world.client, "a", params={"order": 7})
    for status in ("failed", "failed", "success"):
        assert await world.work(status) == ["a"]
        await world.tick(5 * MINUTE)
    assert [run["params"] for run in await world.runs("a")] == [{"order": 7}] * 3


async def test_a_manual_success_ends_the_back_off(world):
    await world.save(a={"schedule": "daily"})
    for status in ("failed", "success"):
        await start(world.client, "a")
        await world.work(status)
    await world.tick(HOUR)
    assert await world.work() == []


async def test_a_dependent_task_waits_for_the_other_and_is_skipped_without_it(world):
    await world.save(b={"schedule": "hourly", "depends_on": "a"}, a={"schedule": {"cron": "0 1,3 * * *"}})
    await world.tick(HOUR)
    lease = await world.claim()
    await world.tick(MINUTE)
    assert await world.runs("b") == []
    assert (await world.preview("b"))["notes"] == ['It waits for "a", which is due or running.']
    await world.end(lease, "partial_success")
    await world.tick()
    assert await world.work("failed") == ["b"]
    await world.tick(5 * MINUTE)
    assert await world.work() == ["b"]

    await world.tick(54 * MINUTE)
    skipped = (await world.runs("b"))[-1]
    assert (skipped["status"], skipped["error"]["code"]) == ("skipped", "dependency_not_met")
    assert '"a", which has not finished since' in skipped["error"]["message"]
    await world.tick(HOUR)
    assert await world.work("failed") == ["a"]
    await world.tick()
    assert [run["status"] for run in await world.runs("b")] == ["failed", "success", "skipped", "skipped"]
    await start(world.client, "b")
    assert await world.work() == ["b"]


async def test_a_task_that_others_depend_on_is_not_renamed_behind_their_backs(world):
    await world.save(a={}, b={"schedule": "hourly", "depends_on": "a"})
    refusal = await apply(world.client, PRICES | {"id": "c", "renamed_from": "a"}, expect=422)
    assert 'tasks.b.depends_on: there is no task "a"' in refusal["detail"]
    assert "a → b → a" in (await apply(world.client, PRICES | {"id": "a", "depends_on": "b"}, expect=422))["detail"]
    assert (await world.client.delete("/v1/tasks/a")).status_code == 409
    await world.db.tasks.delete_one({"id": "a"})  # as an earlier release allowed
    await world.tick(HOUR)
    assert "deleted or archived" in (await world.runs("b"))[0]["error"]["message"]


async def test_a_new_time_zone_moves_the_tasks_that_follow_the_workspace(world):
    own = {"schedule": {"daily": "08:00", "timezone": "UTC"}}
    await world.save(follows={"schedule": {"daily": "08:00"}}, own=own)
    await world.save({"timezone": "Europe/Berlin"})
    await world.tick(7 * HOUR)
    assert await world.work() == ["follows"]
    await world.tick(HOUR)
    assert await world.work() == ["own"]


async def test_a_schedule_is_previewed_without_being_saved(world):
    await world.save(WINDOW)
    reply = await world.client.post("/v1/schedules/preview", json={"schedule": {"cron": "*/30 * * * *"}})
    shown = reply.json()
    assert (shown["cron"], shown["words"], shown["timezone"]) == (
        "*/30 * * * *",
        "Every 30th minute of every hour",
        "UTC",
    )
    assert [stamp[11:16] for stamp in shown["next"]] == ["00:30", "02:00", "02:30", "03:00", "03:30"]
    assert shown["notes"] == ["What falls due in the maintenance window (00:55 to 02:00 UTC) starts at its end."]
    reply = await world.client.post("/v1/schedules/preview", json={"schedule": {"cron": "0 3 30 2 *"}})
    assert (reply.status_code, reply.json()["errors"][0]["path"]) == (422, ["schedule", "cron"])
    saved = await world.save(a={"schedule": {"cron": "0 3 31 * *"}})
    assert [warning["message"] for warning in saved["warnings"]] == (await world.preview("a"))["warnings"] != []
    assert (await world.preview("a"))["words"] == "At 03:00 on the 31st day of every month"


async def test_many_due_tasks_are_queued_once_by_racing_timers_even_if_ids_collide(world, monkeypatch):
    monkeypatch.setattr("syncline_scheduler.schedules.timer.BATCH", 25)
    await world.save(**{f"t{number}": every("1m") for number in range(60)})
    drawn, draw = ["sameonce"] * 5, ids.new_run_id
    monkeypatch.setattr(ids, "new_run_id", lambda: drawn.pop() if drawn else draw())
    world.now += MINUTE
    await asyncio.gather(*(world.tick() for _ in range(3)))
    await world.tick()
    assert await world.db.runs.count_documents({}) == len(await world.db.runs.distinct("task_uid")) == 60
    assert await world.db.tasks.distinct("next_due_at") == [MONDAY + 2 * MINUTE]


async def test_a_week_of_mixed_schedules_with_a_change_of_the_clocks(world):
    berlin = ZoneInfo("Europe/Berlin")
    tasks = {
        "interval": every("7h"),
        "skipped-hour": {"schedule": {"daily": "02:30"}},
        "in-window": {"schedule": {"cron": "0,30 1 * * *"}},
        "weekly": {"schedule": {"weekly": "mon,thu 08:00"}},
        "monthly": {"schedule": {"monthly": "25 09:00", "timezone": "Asia/Tokyo"}},
        "late-start": {"schedule": {"hourly": 15}, "not_before": "2027-03-28T20:00"},
        "flaky": {"schedule": {"daily": "12:00"}},
        "categories": {"schedule": "nightly"},
        "products": {"schedule": "nightly", "depends_on": "categories"},
        "stock": {"schedule": "nightly", "depends_on": ["products"]},
        "off": {"schedule": "hourly", "enabled": False},
    }
    world.now = begin = datetime(2027, 3, 21, 23, 59, tzinfo=berlin).astimezone(MONDAY.tzinfo)
    await world.save(WINDOW | {"timezone": "Europe/Berlin"}, **tasks)
    promised = {name: (await world.preview(name))["next"] for name in ("interval", "in-window", "skipped-hour")}

    def status(task):
        broken = MONDAY + DAY < world.now < MONDAY + DAY + 11 * HOUR + 12 * MINUTE
        return "failed" if task == "flaky" and broken else "success"

    while world.now < begin + 7 * DAY - HOUR:
        await world.tick()
        while await world.work(status):
            await world.tick()
        # The clock jumps to the next moment at which anything can happen.
        timers = [task["retry_at"] or task["next_due_at"] async for task in world.db.tasks.find()]
        two = world.now.astimezone(berlin).replace(hour=2, minute=0).astimezone(MONDAY.tzinfo)
        world.now = min(moment for moment in (*timers, two) if moment > world.now)

    async def local(task):
        return [f"{moment.astimezone(berlin):%a %H:%M}" for moment in await world.times(task)]

    days = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
    assert await local("skipped-hour") == [f"{day} 02:30" for day in days[:6]] + ["Sun 03:00"]
    assert await local("in-window") == [f"{day} 02:00" for day in days[:6]] + ["Sun 03:00"]
    assert await local("weekly") == ["Mon 08:00", "Thu 08:00"]
    assert await local("monthly") == ["Thu 02:00"]
    assert await local("late-start") == [f"Sun {hour}:15" for hour in range(20, 24)]
    retries = ["Tue 12:05", "Tue 12:10", "Tue 12:15"]
    assert sorted(await local("flaky")) == sorted([f"{day} 12:00" for day in days] + retries)
    assert await local("off") == []
    assert await world.times("interval", "trigger_date") == [begin + number * 7 * HOUR for number in range(1, 24)]
    chain = [await world.times(task) for task in ("categories", "products", "stock")]
    for night, day in zip(zip(*chain, strict=True), days, strict=True):
        assert all(earlier <= later for earlier, later in pairwise(night))
        assert all(f"{day} 00" <= f"{moment.astimezone(berlin):%a %H}" <= f"{day} 04" for moment in night)
    for task, times in promised.items():
        assert (await world.times(task))[:5] == list(map(datetime.fromisoformat, times))
