"""The list of tasks, one task, and what can be done to it."""

import asyncio
from collections import defaultdict
from typing import Annotated, Literal
from urllib.parse import unquote

from fastapi import APIRouter, Query, Response

from syncline_console import drawing, forms, wording
from syncline_console.apis import Json, route
from syncline_console.pages.overview import Span, activity, is_named
from syncline_console.rendering import url
from syncline_console.visit import Form, Visit, Visiting, text

router = APIRouter()
PAGE_SIZE = 200


async def task_of_the_path(visit: Visiting) -> Json | None:
    """Runs, traces and failures are each a page of their own, and a tab of a task."""
    task_id = visit.request.path_params.get("task_id")
    return await visit.api.get(route("tasks", task_id)) if task_id else None


def integration(task: Json) -> tuple[str, ...]:
    """Empty for a job."""
    return tuple(sorted(filter(None, (task["source_channel"], task["channel"]))))


@router.get("/tasks")
async def list_tasks(
    visit: Visit,
    q: str = "",
    status: str = "",
    group: str = "",
    skip: Annotated[int, Query(ge=0)] = 0,
    opened: Annotated[str, Query(alias="open")] = "",
) -> Response:
    everything = await visit.api.every("/v1/tasks", archived=status == "archived")
    found = [
        task
        for task in everything
        if (is_named(task, q.strip()) or q.strip() in integration(task))
        and (status in ("", "archived", wording.task_status(task)) or (status == "paused" and task["paused"]))
    ]
    if group:
        found.sort(key=lambda task: (not integration(task), integration(task)))
    groups = defaultdict(list)
    for task in found[skip : skip + PAGE_SIZE]:
        groups[integration(task) if group else None].append(task)
    following = skip + PAGE_SIZE if len(found) > skip + PAGE_SIZE else None
    return await visit.page_with_tasks(
        "tasks.html",
        groups=groups,
        found=len(found),
        opened=await visit.api.find(route("tasks", opened, "tables"), limit=PAGE_SIZE) if opened else None,
        following=following,
        filtered=bool(q or status),
    )


@router.get("/tasks/{task_id}")
async def show_task(visit: Visit, task_id: str, span: Span = "7d", tables: str = "") -> Response:
    api = visit.api
    task, schedule, relations, runs, moved = await asyncio.gather(
        api.get(route("tasks", task_id)),
        api.get(route("tasks", task_id, "schedule")),
        api.get(route("tasks", task_id, "relations")),
        api.get("/v1/runs", task=task_id, limit=6),
        activity(visit, span, task_id),
    )
    graph, incremental = (
        drawing.graph(relations),
        any(forms.at(task, ("spec", "source", key)) for key in ("cursor", "bookmark")),
    )
    return visit.page(
        "task.html",
        task=task,
        schedule=schedule,
        relations=relations,
        graph=graph,
        related={each["id"]: each for each in await api.every("/v1/tasks")} if graph else {},
        runs=runs,
        last_run=await api.find(route("runs", task["last_run"])) if task["status"] == "failed" else None,
        moved=moved,
        tables=await api.get(route("tasks", task_id, "tables"), limit=PAGE_SIZE, cursor=tables)
        if task["has_tables"]
        else None,
        cursor=await api.get(route("tasks", task_id, "cursor")) if incremental else None,
    )


@router.post("/tasks/{task_id}/run")
async def run_task(visit: Visit, task_id: str, form: Form) -> Response:
    named = zip(forms.posted(form, "param"), forms.posted(form, "value"), strict=False)
    options: Json = {name: name in form for name in ("dry_run", "full", "allow_removals", "allow_changes")}
    options["params"] = {name: forms.scalar(value) for name, value in named if value}
    options |= {name: forms.scalar(given) for name in ("limit", "mode") if (given := text(form, name))}
    run = await visit.api.post(route("tasks", task_id, "runs"), options)
    return visit.go(url("runs", run["id"]))


@router.post("/tasks/{task_id}/restart")
async def restart(visit: Visit, task_id: str, form: Form) -> Response:
    """The key is percent-encoded, because a browser respells line breaks."""
    key, state = unquote(text(form, "key")), text(form, "state")
    selection: Json = {"keys": [key]} if key else {"state": state} if state else {"all": "all" in form}
    request = await visit.api.post(route("tasks", task_id, "restart"), selection)
    return visit.back(f"Restarted. The next run sends {'this record' if key else 'them'}.", awaiting=[request["id"]])


@router.post("/tasks/{task_id}/cursor")
async def set_cursor(visit: Visit, task_id: str, form: Form) -> Response:
    request = await visit.api.call("PUT", route("tasks", task_id, "cursor"), {"value": text(form, "value") or None})
    return visit.back("The cursor is set.", awaiting=[request["id"]])


@router.post("/tasks/{task_id}/delete")
async def delete_task(visit: Visit, task_id: str) -> Response:
    await visit.api.call("DELETE", route("tasks", task_id))
    return visit.go("/tasks", f'The task "{task_id}" is deleted.')


@router.post("/tasks/{task_id}/draft/{decision}")
async def settle_draft(visit: Visit, task_id: str, decision: Literal["publish", "discard"]) -> Response:
    if decision == "discard":
        await visit.api.call("DELETE", route("tasks", task_id, "draft"))
        return visit.back("The draft is discarded.")
    task = await visit.api.post(route("tasks", task_id, "publish"))
    return visit.go(url("tasks", task_id), "The draft is published.", warnings=task["warnings"])


@router.post("/tasks/{task_id}/pause")
async def pause_task(visit: Visit, task_id: str) -> Response:
    await visit.api.post(route("tasks", task_id, "pause"))
    return visit.back(f'"{task_id}" is paused. Its runs wait until it is resumed.')


@router.post("/tasks/{task_id}/resume")
async def resume_task(visit: Visit, task_id: str) -> Response:
    pauses = await visit.api.post(route("tasks", task_id, "resume"))
    if wider := [pause["level"] for pause in pauses["items"] if pause["level"] != "task"]:
        waits = f"Its runs still wait for the pause of the {wider[0]}. Resume that on the overview."
        return visit.go(url("tasks", task_id), f'"{task_id}" is resumed.', warnings=[waits])
    return visit.back(f'"{task_id}" is resumed.')


@router.get("/requests")
async def await_requests(visit: Visit, id: Annotated[list[str], Query(max_length=20)], said: str) -> Response:
    """Loads the page again once the traces show what was asked for."""
    requests = await asyncio.gather(*(visit.api.get(route("requests", each)) for each in id))
    applied = all(request["status"] == "applied" for request in requests)
    return visit.back(said) if applied and "hx-request" in visit.request.headers else Response(status_code=204)
