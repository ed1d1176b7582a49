"""Starting a verification, and reading what it has found."""

import csv
import io
from collections.abc import AsyncIterator, Iterator
from typing import Any, Self

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import to_json

from syncline_common.security.auth import Operator, Viewer
from syncline_common.service.paging import Page
from syncline_common.service.problems import Problem
from syncline_common.service.runtime import CurrentRuntime
from syncline_common.specs.parameters import ParamValues
from syncline_common.stores.documents import Mode
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_items import Difference
from syncline_common.stores.run_models import Run
from syncline_common.time import clock
from syncline_scheduler.catalog.loading import find_task
from syncline_scheduler.jobs.starting import accept_params
from syncline_scheduler.routing import Limit, control_router
from syncline_scheduler.runs import queue, views
from syncline_scheduler.runs.api import find_run, show_run
from syncline_scheduler.runs.models import RunView
from syncline_scheduler.verifying.rules import options_for, refusal

router = control_router("runs")
_COLUMNS = ("table", "key", "link", "kind", "field", "expected", "found", "reason")
_FORMULA = ("=", "+", "-", "@")


class StartVerification(BaseModel):
    """`POST /v1/tasks/{id}/verify`."""

    model_config = ConfigDict(extra="forbid")

    repair: bool = False
    sample: int | None = Field(None, ge=1, le=2**53)
    allow_removals: bool = False
    allow_changes: bool = False
    params: ParamValues = {}
    mode: Mode = "production"

    @model_validator(mode="after")
    def _only_a_repair_has_guards(self) -> Self:
        if (self.allow_removals or self.allow_changes) and not self.repair:
            raise ValueError("only a repair writes, so only a repair has guards to lift")
        return self


@router.post("/tasks/{task_id}/verify", status_code=202)
async def start_verification(
    task_id: str, caller: Operator, runtime: CurrentRuntime, response: Response, body: StartVerification | None = None
) -> RunView:
    """Compares the destination with the source. It writes nothing, unless it is to `repair`."""
    task, asked = await find_task(runtime.db, caller.workspace, task_id), body or StartVerification(sample=None)
    queue.require_runnable(task, asked.mode)
    await queue.require_current(runtime.db, task, asked.mode)
    if why := await refusal(runtime.db, task.in_mode(asked.mode)):
        raise Problem(422, f'"{task.id}" cannot be verified. {why}')
    given = await accept_params(runtime.db, task, asked.params, asked.mode)
    options = options_for(**asked.model_dump(exclude={"params", "mode"}))
    run = await queue.queue_manual(runtime, task, options, clock.now(), given=given, mode=asked.mode)
    response.headers["Location"] = f"/v1/runs/{run.id}"
    return await show_run(runtime, run, task.id)


@router.get("/runs/{run_id}/differences", response_model=Page[Difference])
async def list_differences(
    run_id: str, caller: Viewer, runtime: CurrentRuntime, limit: Limit = 100, cursor: str | None = None
) -> Page[Any]:
    """What a verification has found."""
    run, _ = await find_run(runtime, caller.workspace, run_id)
    return await views.list_items(runtime.db, run, "differences", limit, cursor)


@router.get("/runs/{run_id}/differences.csv", response_class=StreamingResponse)
async def download_differences(run_id: str, caller: Viewer, runtime: CurrentRuntime) -> StreamingResponse:
    """All of them, with a row for each field that differs."""
    run, _ = await find_run(runtime, caller.workspace, run_id)
    headers = {"Content-Disposition": f'attachment; filename="differences-{run.id}.csv"'}
    return StreamingResponse(_as_csv(runtime.db, run), media_type="text/csv; charset=utf-8", headers=headers)


async def _as_csv(db: Database, run: Run) -> AsyncIterator[str]:
    yield ",".join(_COLUMNS) + "\r\n"
    cursor = None
    while True:
        page, text = await views.list_items(db, run, "differences", 10_000, cursor), io.StringIO()
        csv.writer(text).writerows(row for item in page.items for row in _rows(item))
        yield text.getvalue()
        if (cursor := page.next) is None:
            return


def _rows(difference: dict[str, Any]) -> Iterator[list[str]]:
    for field in difference["fields"] or [{}]:
        yield [_cell((difference | field).get(name)) for name in _COLUMNS]


def _cell(value: object) -> str:
    """Text that a spreadsheet would compute gets an apostrophe before it."""
    if not isinstance(value, str):
        return "" if value is None else to_json(value).decode()
    is_number = value.removeprefix("-").replace(".", "", 1).isdecimal()
    return f"'{value}" if value.lstrip().startswith(_FORMULA) and not is_number else value
