"""Failed records by their cause, and what can be done to many of them at once."""

import asyncio
from collections import defaultdict
from typing import Literal
from urllib.parse import unquote

from fastapi import APIRouter, Response

from syncline_console.apis import Json, Refused, route
from syncline_console.pages.tasks import task_of_the_path
from syncline_console.visit import Form, Visit, text

router = APIRouter()
FailureStatus = Literal["pending", "ignored", "resolved"]
Action = Literal["retry", "resolve", "ignore", "keep-link", "drop-link", "keep-source", "keep-destination"]
_ACTIONS: dict[Action, tuple[str, Json, str]] = {
    "retry": ("failures/retry", {}, "Tried again. Any that failed once more are still listed."),
    "resolve": ("failures/resolve", {}, "Marked as resolved. A conflict stays until a run finds it ended."),
    "ignore": ("failures/ignore", {}, "Ignored until their content changes."),
    "keep-link": ("restart", {"keep_link": True}, "The next run keeps the link, and brings the two in step."),
    "drop-link": ("restart", {"code": "counterpart_changed"}, "The next run takes that row for another record."),
    "keep-source": ("failures/resolve", {"keep": "source"}, "The next run writes the source's values."),
    "keep-destination": ("failures/resolve", {"keep": "destination"}, "The next run writes the destination's values."),
}
"""The route of the task, what is added to the selection, and what the reader is told."""


def by_cause(counts: list[Json], listed: FailureStatus) -> list[Json]:
    return sorted((count for count in counts if count[listed]), key=lambda count: -count[listed])


@router.get("/failures")
@router.get("/tasks/{task_id}/failures")
async def list_failures(
    visit: Visit, status: FailureStatus = "pending", task: str = "", code: str = "", cursor: str = ""
) -> Response:
    api, own = visit.api, await task_of_the_path(visit)
    counts, failures, tasks = await asyncio.gather(
        api.get("/v1/failures/counts", task=own and own["id"]),
        api.get(
            "/v1/failures",
            task=(task if own["has_tables"] else "") or own["id"] if own else task,
            status=status,
            code=code,
            cursor=cursor,
        ),
        api.every("/v1/tasks") if own is None else asyncio.sleep(0, [own]),
    )
    # Those of tables are in no list of tasks.
    unlisted = sorted({count["task"] for count in counts["items"] if count[status]} - {each["id"] for each in tasks})
    owners = [each for each in tasks if each["has_tables"] and any(it.startswith(f"{each['id']}.") for it in unlisted)]
    for tables in await asyncio.gather(*(api.every(route("tasks", each["id"], "tables")) for each in owners)):
        tasks += tables
    return visit.page(
        "failures.html",
        task=own,
        listed=status,
        totals={each: sum(count[each] for count in counts["items"]) for each in ("pending", "ignored", "resolved")},
        causes=by_cause(counts["items"], status),
        failures=failures,
        managed={each["id"]: each for each in tasks if visit.me.manages(each) and status != "resolved"},
    )


@router.get("/failures/causes")
async def list_causes(visit: Visit) -> Response:
    """A part of the overview, which loads by itself so that the rest does not wait for the traces API."""
    try:
        causes, fault = by_cause((await visit.api.get("/v1/failures/counts"))["items"], "pending"), None
    except Refused as refusal:
        causes, fault = [], refusal.detail
    return visit.page("causes.html", causes=causes, fault=fault)


@router.post("/failures/{action}")
async def settle(visit: Visit, action: Action, form: Form) -> Response:
    """Takes whole causes as `cause:TASK=CODE` with their `status`, and single records as `record:TASK=KEY`.

    A key is percent-encoded, because a browser respells line breaks.
    """
    selections: dict[str, list[Json]] = defaultdict(list)
    for name in form:
        kind, _, task = name.partition(":")
        if kind == "cause":
            selections[task] += [{"code": code, "status": text(form, "status")} for code in form.getlist(name)]
        elif kind == "record":
            selections[task].append({"keys": [unquote(str(key)) for key in form.getlist(name)]})
    if not selections:
        raise Refused(422, "Tick the causes or records first.")
    ending, details, done = _ACTIONS[action]
    requests = [
        (await visit.api.post(route("tasks", task, *ending.split("/")), each | details))["id"]
        for task, selected in selections.items()
        for each in selected
    ]
    return visit.back(done, awaiting=requests)
