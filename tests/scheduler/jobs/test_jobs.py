"""The test plays the executor, and only the sweep advances jobs: every event counts as lost."""

import asyncio
from datetime import timedelta

import pytest
from prometheus_client import REGISTRY

from syncline_common.specs.run_params import RunParams
from syncline_common.stores.run_models import Counts, Run
from syncline_common.time import clock
from syncline_scheduler.jobs.driver import sweep_jobs
from syncline_scheduler.runs.rescuer import rescue_lapsed
from syncline_scheduler.schedules.timer import fire_due
from tests.scheduler.jobs.test_job_checks import job
from tests.scheduler.shop import PRICES, apply, claim, end, get, saved, start

STOCK = PRICES | {"id": "stock"}
INVOKE = {"invoke": "prices"}
BROKE = {"code": "connection_failed", "message": "No shop."}


@pytest.fixture
def sweep(runtime):
    async def sweep(after=timedelta()):
        for _ in range(3):
            await asyncio.gather(*(sweep_jobs(runtime, clock.now() + after) for _scheduler in range(2)))

    return sweep


async def shown(client, run):
    return await get(client, f"/v1/runs/{run}")


async def statuses(client, run):
    view = await shown(client, run)
    return view["status"], [step["status"] for step in view["steps"]]


async def subtask(client, run, step=0):
    return (await shown(client, run))["steps"][step]["run"]


async def test_a_step_makes_one_run_and_the_job_adds_up_its_subtasks(client, db, runtime, sweep):
    await apply(client, PRICES, STOCK, job("a", INVOKE, "noop", {"invoke": "stock"}))
    run = await start(client, "a")
    await sweep()
    await rescue_lapsed(runtime, clock.now(), 3)
    assert await statuses(client, run) == ("running", ["queued", "pending", "pending"])
    await end(db, await subtask(client, run), "partial_success", counts=dict(Counts(created=2, failed=1)))
    await sweep()
    await end(db, await subtask(client, run, 2), counts=dict(Counts(created=3)))
    await sweep()
    ended, listed = await shown(client, run), await get(client, "/v1/runs")
    assert (ended["status"], ended["counts"]["created"], ended["rescues"]) == ("partial_success", 5, 0)
    assert [(one["task"], one["parent_run"]) for one in listed["items"]] == [
        ("stock", run),
        ("prices", run),
        ("a", None),
    ]
    assert listed["totals"]["records_through"] == 5


@pytest.mark.parametrize(
    ("on_failure", "expected"),
    [("fail", ("failed", ["failed", "skipped"])), ("continue", ("success", ["failed", "success"]))],
)
async def test_a_failed_step_fails_the_job_unless_it_may_continue(client, db, sweep, on_failure, expected):
    await apply(client, PRICES, job("a", INVOKE | {"on_failure": on_failure}, "noop"))
    run = await start(client, "a")
    await sweep()
    await end(db, await subtask(client, run), "failed", error=BROKE)
    await sweep()
    ended = await shown(client, run)
    assert await statuses(client, run) == expected
    assert "Step 1, invoke prices, failed" in str(ended["error"] or ended["warnings"])


async def test_a_jobs_run_is_measured_once_however_many_schedulers_end_it(client, db, sweep):
    def measured():
        ended = REGISTRY.get_sample_value("syncline_jobs_ended_total", {"status": "failed"}) or 0
        return ended, *(REGISTRY.get_sample_value(f"syncline_job_seconds_{part}") for part in ("count", "sum"))

    await apply(client, PRICES, job("a", INVOKE))
    run, before = await start(client, "a"), measured()
    await sweep()
    assert measured() == before
    await end(db, await subtask(client, run), "failed", error=BROKE)
    await sweep(timedelta(minutes=10))
    ended, timed, seconds = (now - then for now, then in zip(measured(), before, strict=True))
    assert (ended, timed) == (1, 1) and seconds >= 600


async def test_branches_start_together_and_each_runs_to_its_end(client, db, sweep):
    await apply(client, PRICES, STOCK, job("a", {"parallel": [INVOKE, [{"invoke": "stock"}, "noop"]]}, "noop"))
    run = await start(client, "a")
    await sweep()
    await end(db, await subtask(client, run), "failed", error=BROKE)
    await sweep()
    assert await statuses(client, run) == ("running", ["failed", "queued", "pending", "pending"])
    await end(db, await subtask(client, run, 1))
    await sweep()
    assert await statuses(client, run) == ("failed", ["failed", "success", "success", "skipped"])


@pytest.mark.parametrize(("how", "status"), [("cancelled", "cancelled"), ("timeout", "failed")])
async def test_stopping_a_job_cancels_its_subtasks_at_every_level(client, db, sweep, how, status):
    inner = job("b", {"parallel": [INVOKE, {"invoke": "stock"}]})
    await apply(client, PRICES, STOCK, inner, job("a", {"invoke": "b"}, "noop", timeout="1h"))
    run, late = await start(client, "a"), timedelta(hours=how == "timeout")
    await sweep()
    middle = await subtask(client, run)
    await claim(db, working := await subtask(client, middle))
    if how == "cancelled":
        await client.post(f"/v1/runs/{run}/cancel")
    await sweep(late)
    assert await statuses(client, middle) == ("running", ["running", "cancelled"])
    assert (await shown(client, working))["cancel_requested"]
    await end(db, working, "cancelled", error=BROKE)
    await sweep(late)
    assert await statuses(client, run) == (status, ["cancelled", "skipped"])
    assert (await shown(client, run))["error"]["code"] == how


async def test_deleting_a_job_cancels_its_subtask_and_deleting_a_subtask_fails_its_job(client, sweep):
    await apply(client, PRICES, STOCK, job("a", INVOKE), job("b", {"invoke": "stock"}))
    first, second = await start(client, "a"), await start(client, "b")
    await sweep()
    orphan = await subtask(client, first)
    await apply(client, job("b", "noop"))
    for name in ("a", "stock"):
        await client.delete(f"/v1/tasks/{name}")
    await sweep()
    assert [(await shown(client, run))["status"] for run in (orphan, second)] == ["cancelled", "failed"]


async def test_a_job_runs_once_at_a_time_waits_while_paused_and_keeps_a_schedule(client, db, runtime, sweep):
    await apply(client, PRICES, job("a", INVOKE, schedule={"every": "1m"}))
    await client.post("/v1/tasks/a/pause")
    first = await start(client, "a")
    await fire_due(runtime, clock.now() + timedelta(minutes=1))
    await sweep()
    assert (await shown(client, first))["status"] == "queued"
    await client.post("/v1/tasks/a/resume")
    for expected in (["queued", "running"], ["running", "success"]):
        await sweep()
        assert [run["status"] for run in (await get(client, "/v1/runs", task="a"))["items"]] == expected
        await end(db, await subtask(client, first))


async def test_jobs_that_are_edited_into_waiting_for_each_other_do_not_deadlock(client, db, sweep):
    await apply(client, PRICES, STOCK, job("a", INVOKE, {"invoke": "b"}), job("b", "noop"))
    first = await start(client, "a")
    await sweep()
    await apply(client, job("a", "noop"), job("b", {"invoke": "stock"}, {"invoke": "a"}))
    second = await start(client, "b")
    await sweep()
    for _ in range(3):
        for transfer in await db.runs.distinct("_id", {"kind": "transfer", "status": "queued"}):
            await end(db, transfer)
        await sweep()
    assert await db.runs.find({"status": {"$in": ["queued", "running"]}}).to_list(None) == []
    assert "wait for each other" in str([(await shown(client, run))["error"] for run in (first, second)])


@pytest.mark.parametrize(
    ("edits", "said"),
    [
        ([job("b", {"invoke": "a"})], "closes a cycle: a → b → a"),
        ([*(job(up, {"invoke": down}) for up, down in ("bc", "cd", "de", "ef")), job("f", "noop")], "5 levels deep"),
    ],
)
async def test_cycles_and_depth_are_checked_again_when_running(client, db, sweep, edits, said):
    await apply(client, PRICES, job("a", INVOKE, {"invoke": "b"}), job("b", "noop"))
    run = await start(client, "a")
    await sweep()
    await apply(client, job("a", "noop"), *edits)
    await end(db, await subtask(client, run))
    for _ in range(4):
        await sweep()
    assert said in (await shown(client, run))["error"]["message"]


async def values_in(db, run_id, task="prices"):
    run = Run.load(await db.runs.find_one({"_id": run_id}))
    return RunParams.of((await saved(db, task)).in_mode(run.mode).spec, run, "UTC").values()


async def test_the_four_priorities_and_what_a_branch_keeps_to_itself(client, db, sweep):
    def all_from(names, origin):
        return dict.fromkeys(names, origin)

    passing = {"pass_params": True}
    steps = [
        {"assign": all_from("a", "assigned here")},
        {"parallel": [{"assign": {"e": "in a branch"}}]},
        INVOKE | passing,
    ]
    middle = job("middle", *steps, params=all_from("abcde", "static here"))
    top = job("top", {"assign": all_from("ab", "assigned above")}, {"invoke": "middle"} | passing)
    await apply(client, PRICES, middle, top | {"params": all_from("abc", "static above") | {"n": 1}})
    run = await start(client, "top", params={"n": "7"})
    await sweep()
    values = await values_in(db, await subtask(client, await subtask(client, run, 1), 2))
    assert [values[name] for name in "abcden"] == [
        *("assigned here", "assigned above", "static above", "static here", "static here"),
        7,
    ]


async def test_a_looped_job_passes_each_slice_and_dates_count_from_the_top_run(client, db, sweep):
    period = {"start_date": "yesterday -1 day", "end_date": "yesterday", "loop_by": "day"}
    await apply(client, PRICES, job("a", INVOKE | {"pass_params": True}, **period))
    run, seen = await start(client, "a"), []
    await db.runs.update_one({"_id": run}, {"$set": {"trigger_date": clock.EPOCH.replace(2026, 3, 1)}})
    for _ in range(2):
        await sweep()
        values = await values_in(db, child := await subtask(client, run))
        seen.append(
            [values[name] for name in ("loop_index", "start_date", "end_date", "loop_end_date", "trigger_date")]
        )
        await end(db, child, counts={"created": 1})
    await sweep()
    assert seen == [
        [0, "2026-02-27", "2026-02-28", "2026-03-01", "2026-03-01T00:00:00+00:00"],
        [1, "2026-02-28", "2026-03-01", "2026-03-01", "2026-03-01T00:00:00+00:00"],
    ]
    ended = await shown(client, run)
    assert (ended["status"], ended["loop"]["done"], ended["counts"]["created"]) == ("success", 2, 2)


@pytest.mark.parametrize(
    ("params", "said"),
    [
        ({"limt": 1}, 'Did you mean "limit"?'),
        ({"limit": "many"}, "is a number"),
        ({"run_id": "x"}, "can only be read"),
        ({"start_date": "soon"}, "is not a date"),
        ({"start_date": "1901-01-01"}, "10,000 slices"),
    ],
)
async def test_a_run_is_not_started_with_a_wrong_parameter(client, db, params, said):
    await apply(client, PRICES | {"params": {"limit": 5, "start_date": "today", "end_date": "today"}, "loop_by": "day"})
    reply = await client.post("/v1/tasks/prices/runs", json={"params": params})
    assert (reply.status_code, await db.runs.count_documents({})) == (422, 0)
    assert said in reply.json()["detail"]


async def test_relations_go_both_ways_and_list_what_parents_pass(client):
    parent = job("a", INVOKE | {"pass_params": True}, params={"region": "eu"})
    await apply(client, PRICES | {"debug_params": {"region": "test"}}, STOCK | {"depends_on": "prices"}, parent)
    assert await get(client, "/v1/tasks/prices/relations") == {
        "task": "prices",
        "invokes": [],
        "invoked_by": ["a"],
        "depends_on": [],
        "dependents": ["stock"],
        "passed_params": [{"name": "region", "passed_by": ["a"], "debug_value": "test"}],
    }
    assert (await get(client, "/v1/tasks/a/relations"))["invokes"] == ["prices"]
    assert (await get(client, "/v1/tasks/stock/relations"))["depends_on"] == ["prices"]
