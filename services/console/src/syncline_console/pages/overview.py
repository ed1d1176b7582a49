"""What needs a person, what is running, and what has moved. Also the search over everything."""

import asyncio
import re
from collections import Counter
from typing import Literal

from fastapi import APIRouter, Response

from syncline_console import drawing
from syncline_console.apis import Json, route
from syncline_console.rendering import reader_clock, url
from syncline_console.visit import Visit, Visiting

router = APIRouter()
Span = Literal["24h", "7d", "30d"]
SHOWN = 8


async def activity(visit: Visiting, span: Span, task: str | None = None) -> Json:
    unit, count = ("hour", 24) if span == "24h" else ("day", int(span.removesuffix("d")))
    zone = reader_clock(visit.request).zone.key
    periods = (await visit.api.get("/v1/activity", unit=unit, count=count, timezone=zone, task=task))["items"]
    top, stacks = drawing.bars(periods)
    totals = {name: sum(period[name] for period in periods) for name in (*drawing.SERIES, "runs")}
    return {"span": span, "unit": unit, "top": top, "bars": list(zip(periods, stacks, strict=True)), "totals": totals}


async def wide_pauses(visit: Visiting) -> list[Json]:
    """Those that hold up every task."""
    return [pause for pause in (await visit.api.get("/v1/pauses"))["items"] if pause["level"] != "task"]


@router.get("/")
async def overview(visit: Visit, span: Span = "24h") -> Response:
    api = visit.api
    tasks, active, ended, pauses, moved = await asyncio.gather(
        api.every("/v1/tasks"),
        api.get("/v1/runs", status=["running", "queued"], limit=SHOWN),
        api.get("/v1/runs", since=reader_clock(visit.request).day_ago(), limit=SHOWN),
        wide_pauses(visit),
        activity(visit, span),
    )
    troubled = sorted(
        (task for task in tasks if task["status"] in ("failed", "partial_success")),
        key=lambda task: (task["status"] != "failed", task["id"]),
    )
    last_runs = await asyncio.gather(*(api.find(route("runs", task["last_run"])) for task in troubled[:SHOWN]))
    due = sorted(
        (task for task in tasks if task["next_due_at"] and not task["paused"]), key=lambda task: task["next_due_at"]
    )
    return visit.page(
        "overview.html",
        tasks=tasks,
        statuses=Counter(task["status"] for task in tasks),
        troubled=list(zip(troubled, last_runs, strict=False)),
        more_troubled=max(0, len(troubled) - SHOWN),
        active=active,
        recent=ended,
        due=due[: max(0, 5 - len(active["items"]))],
        pauses=pauses,
        moved=moved,
        parked=(await api.get("/v1/parked", limit=1))["items"] if visit.me.runs_the_installation else [],
    )


@router.post("/workspace/{change}")
async def pause_workspace(visit: Visit, change: Literal["pause", "resume"]) -> Response:
    await visit.api.post(route("workspace", change))
    return visit.back("Paused. Running runs finish, and the rest wait." if change == "pause" else "Resumed.")


@router.post("/executors/resume")
async def resume_executors(visit: Visit) -> Response:
    await visit.api.post("/v1/executors/resume")
    return visit.back("The executors are resumed.")


@router.get("/search")
async def search(visit: Visit, q: str = "") -> Response:
    """If all that is found is one record, its page opens."""
    api, wanted = visit.api, q.strip()
    if not wanted:
        return visit.go("/traces")
    tasks, channels, traces = await asyncio.gather(
        api.every("/v1/tasks"), api.every("/v1/channels"), api.get("/v1/traces", q=q)
    )
    run = await api.find(route("runs", wanted)) if re.fullmatch("[a-z0-9]{8}", wanted) else None
    tasks, channels = ([each for each in listed if wanted and is_named(each, wanted)] for listed in (tasks, channels))
    records = {(trace["record"], trace["key"]) for trace in traces["items"]}
    if len(records) == 1 and not (tasks or channels or run or traces["next"] or traces["indexing"]):
        record, key = records.pop()
        return visit.go(url("record", type=record, key=key))
    return await visit.page_with_tasks(
        "search.html", q=q, tasks=tasks[:50], channels=channels[:50], run=run, traces=traces
    )


def is_named(thing: Json, wanted: str) -> bool:
    return wanted.casefold() in f"{thing['id']} {thing['name'] or ''}".casefold()
