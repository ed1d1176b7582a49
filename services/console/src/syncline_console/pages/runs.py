"""The list of runs, and one run as it goes."""

import asyncio
from datetime import date, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from syncline_common.specs.values import parse_duration
from syncline_console import drawing, wording
from syncline_console.apis import Refused, route
from syncline_console.pages.overview import wide_pauses
from syncline_console.pages.tasks import task_of_the_path
from syncline_console.rendering import reader_clock, url
from syncline_console.times import Clock
from syncline_console.visit import Form, Visit

router = APIRouter()
TABLES = 200
PERIODS = {"": "Any time", "1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days"}


def bounds(clock: Clock, period: str, first: str, last: str) -> dict[str, str]:
    """Days are the reader's, and the last one is included."""
    if period != "days":
        return {"since": (clock.now - parse_duration(period)).isoformat()} if period and period in PERIODS else {}
    try:
        days = {"since": first and date.fromisoformat(first), "until": last and date.fromisoformat(last) + timedelta(1)}
        return {name: clock.start_of(day).isoformat() for name, day in days.items() if isinstance(day, date)}
    except (ValueError, OverflowError):
        raise Refused(400, "Write a day as year-month-day, such as 2027-03-01.") from None


@router.get("/runs")
@router.get("/tasks/{task_id}/runs")
async def list_runs(
    visit: Visit,
    status: Annotated[list[str] | None, Query()] = None,
    task: str = "",
    period: str = "",
    first: str = "",
    last: str = "",
    cursor: str = "",
) -> Response:
    own, within = await task_of_the_path(visit), bounds(reader_clock(visit.request), period, first, last)
    return visit.page(
        "runs.html",
        task=own,
        runs=await visit.api.get("/v1/runs", task=own["id"] if own else task, status=status, cursor=cursor, **within),
        tasks=[] if own else await visit.api.every("/v1/tasks"),
        pauses=await wide_pauses(visit),
        periods=PERIODS | {"days": "Between days…"},
        filtered=bool(status or task or within),
    )


@router.get("/runs/{run_id}")
async def show_run(
    visit: Visit,
    run_id: str,
    show: Literal["failures", "preview", "samples", "differences"] | None = None,
    cursor: str = "",
    tables: str = "",
    of_task: Annotated[str, Query(alias="task")] = "",
) -> Response:
    """A link that outlives its run names the task, whose runs it then leads to."""
    run = await (visit.api.find if of_task else visit.api.get)(route("runs", run_id))
    if run is None:
        return visit.go(url("tasks", of_task, "runs"), "That run is no longer kept. These are its task's runs.")
    task = await visit.api.get(route("tasks", run["task"]))
    undoes_others = run["options"]["purpose"] == "undo" and (not task["channel"] or task["has_tables"])
    has = {
        "differences": wording.differing(run["counts"]) and task["channel"],
        "preview": (run["options"]["dry_run"] and run["options"]["purpose"] != "verify" and task["channel"])
        or (run["approval"] and run["approval"]["state"] != "expired"),
        "failures": run["counts"]["failed"] and task["channel"],
        "samples": task["spec"].get("debug"),
    }
    if undoes_others:
        has |= {"preview": run["options"]["dry_run"], "failures": run["counts"]["failed"]}
    listings = [name for name, held in has.items() if held]
    if (
        has["failures"]
        and not run["approval"]
        and not any(run["counts"][name] for name in ("created", "modified", "removed"))
    ):
        listings.sort(key=lambda name: name != "failures")
    shown = show or (listings[0] if listings else None)
    listed, subtasks = await asyncio.gather(
        visit.api.get(route("runs", run_id, shown), limit=50, cursor=cursor) if shown else asyncio.sleep(0),
        visit.api.get("/v1/runs", parent=run["id"])
        if undoes_others or (run["steps"] and run["loop"])
        else asyncio.sleep(0),
    )
    return visit.page(
        "run.html",
        run=run,
        task=task,
        timeline=drawing.timeline(run["phases"], reader_clock(visit.request)),
        pauses=await wide_pauses(visit) if run["status"] == "queued" else [],
        listings=listings,
        shown=shown,
        listed=listed,
        subtasks=subtasks,
        undoes_others=undoes_others,
        tables=await visit.api.get(route("runs", run_id, "tables"), limit=TABLES, cursor=tables)
        if run["tables"]
        else None,
    )


@router.post("/runs/{run_id}/cancel")
async def cancel_run(visit: Visit, run_id: str) -> Response:
    run = await visit.api.post(route("runs", run_id, "cancel"))
    return visit.back("The run is cancelled." if run["status"] == "cancelled" else "The run is being stopped.")


@router.post("/runs/{run_id}/approve")
async def approve_run(visit: Visit, run_id: str) -> Response:
    return visit.go(url("runs", (await visit.api.post(route("runs", run_id, "approve")))["id"]))


@router.post("/runs/{run_id}/undo")
async def undo_run(visit: Visit, run_id: str, form: Form) -> Response:
    undo = await visit.api.post(route("runs", run_id, "undo"), {"dry_run": "dry_run" in form})
    return visit.go(url("runs", undo["id"]))


@router.post("/runs/{run_id}/repeat")
async def repeat_run(visit: Visit, run_id: str, form: Form) -> Response:
    before = await visit.api.get(route("runs", run_id))
    asked = {name: name in form for name in ("dry_run", "allow_removals", "allow_changes")} | {"repeat": before["id"]}
    return visit.go(url("runs", (await visit.api.post(route("tasks", before["task"], "runs"), asked))["id"]))
