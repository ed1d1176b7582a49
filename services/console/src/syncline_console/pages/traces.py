"""Traces, one trace with its history, and a record across all tasks. Lists go by cursor, and are never counted."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Response

from syncline_console.apis import Json, Refused, route
from syncline_console.pages.tasks import task_of_the_path
from syncline_console.rendering import url
from syncline_console.visit import Visit

router = APIRouter()
_FILTERS = ("q", "task", "channel", "record", "key", "state", "mode")


@router.get("/traces")
@router.get("/tasks/{task_id}/traces")
async def list_traces(visit: Visit, cursor: str = "") -> Response:
    api, own = visit.api, await task_of_the_path(visit)
    filters = {name: visit.request.query_params.get(name, "") for name in _FILTERS}
    if not filters["q"].strip():
        filters["q"] = ""
    traces, tasks = await asyncio.gather(
        api.get("/v1/traces", **filters | ({"task": own["id"]} if own else {}), cursor=cursor),
        api.every("/v1/tasks") if own is None else asyncio.sleep(0, [own]),
    )
    transfers = [task for task in tasks if task["channel"]]
    return visit.page(
        "traces.html",
        task=own,
        selected=own or next((task for task in transfers if task["id"] == filters["task"]), None),
        traces=traces,
        tasks=transfers,
        channels=sorted({task[end] for task in transfers for end in ("source_channel", "channel")}),
        records=sorted({task["record"] for task in transfers if task["record"]}),
        filtered=any(filters.values()),
    )


@router.get("/tasks/{task_id}/trace")
async def find_trace(visit: Visit, task_id: str, key: str, mode: str = "") -> Response:
    found = await visit.api.get("/v1/traces", task=task_id, key=key, mode=mode)
    if not found["items"]:
        raise Refused(404, f'The task "{task_id}" has no trace of "{key}". A dry run leaves none.')
    return visit.go(url("traces", found["items"][0]["id"]))


@router.get("/traces/{trace_id}")
async def show_trace(
    visit: Visit, trace_id: str, earlier: Annotated[str, Query(alias="from")] = "", to: str = ""
) -> Response:
    trace, diff = await asyncio.gather(
        visit.api.get(route("traces", trace_id)),
        visit.api.get(route("traces", trace_id, "diff"), **{"from": earlier, "to": to}),
    )
    newer = next((content for content in trace["history"] if content["number"] == diff["to"]), None)
    return visit.page(
        "trace.html",
        trace=trace,
        task=await visit.api.get(route("tasks", trace["task"])),
        diff=diff,
        sides={side: _compared(newer[side] or {}, diff[side]) for side in ("read", "written")} if newer else {},
        failure=newer and newer["error"],
    )


def _compared(fields: Json, changes: list[Json]) -> list[Json]:
    """Every field in its own order, so that a change is seen among those that stayed."""
    same = {name: {"field": name, "change": None, "new": value} for name, value in fields.items()}
    return list((same | {change["field"]: change for change in changes}).values())


@router.get("/record")
async def show_record(visit: Visit, type: str, key: str, mode: str = "", task: str = "", field: str = "") -> Response:
    """With `task` and `field`, it follows that value back."""
    record = await visit.api.get(route("records", type), key=key, mode=mode, task=task, field=field)
    names = [*(hop["trace"]["task"] for hop in record["tasks"]), *(step["task"] for step in record["way"])]
    names += [step["overwritten"]["task"] for step in record["way"] if step["overwritten"]]
    found = await asyncio.gather(*(visit.api.get(route("tasks", name)) for name in dict.fromkeys(names)))
    tasks = {each["id"]: each for each in found}
    return visit.page(
        "record.html",
        record=record,
        hops=[(hop, tasks[hop["trace"]["task"]], _stories(hop)) for hop in record["tasks"]],
        tasks=tasks,
        on_the_way={(step["task"], step["story"]["field"]) for step in record["way"] if step["key"] == record["key"]},
    )


def _stories(hop: Json) -> list[Json]:
    """In the order in which the fields were written."""
    told = {story["field"]: story for story in hop["fields"] + hop["other_fields"]}
    return [told[field] for field in hop["written"] or () if field in told]
