"""Restart, ignore, resolve, erase, and the cursor. Each answers at once, and an executor applies it."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from syncline_common import ids
from syncline_common.security.auth import Admin, Operator, Viewer
from syncline_common.service.problems import Problem
from syncline_common.service.runtime import CurrentRuntime, Runtime
from syncline_common.specs.job import Job
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.documents import Mode, scope_of
from syncline_common.stores.ledger_heads import Heads
from syncline_common.stores.requests import RequestKind, Requests
from syncline_common.stores.tasks import Task, Tasks
from syncline_common.stores.unkeyed_rows import UnkeyedRows
from syncline_common.time import clock
from syncline_scheduler.catalog.loading import find_task
from syncline_scheduler.catalog.wording import suggestion
from syncline_scheduler.requests import failures
from syncline_scheduler.requests.models import (
    CursorView,
    Erase,
    Erasure,
    RequestView,
    Resolve,
    Restart,
    Selection,
    SetCursor,
)
from syncline_scheduler.requests.submitting import is_applied, submit
from syncline_scheduler.routing import control_router
from syncline_scheduler.runs import queue
from syncline_scheduler.stores.receipts import Receipt, Receipts

router = control_router("requests")


@router.post("/tasks/{task_id}/restart", status_code=202)
async def restart(
    task_id: str, body: Restart, caller: Operator, runtime: CurrentRuntime, mode: Mode = "production"
) -> RequestView:
    """Opens records, so that the next run sends them."""
    task = await find_task(runtime.db, caller.workspace, task_id)
    details = _selected(body) | {"state": body.state, "keep_link": body.keep_link, "drop_link": body.drops_link}
    tasks = await _meant(runtime, task, mode, body, failing=body.state == "failed")
    return await _submit(runtime, tasks, RequestKind.RESTART, mode, **details)


@router.post("/tasks/{task_id}/failures/retry", status_code=202)
async def retry_failures(
    task_id: str, body: Selection, caller: Operator, runtime: CurrentRuntime, mode: Mode = "production"
) -> RequestView:
    """Restarts failed records, and runs the task with the parameters of each run in which they failed."""
    db, now, selected = runtime.db, clock.now(), _selected(body)
    task = await find_task(db, caller.workspace, task_id)
    tasks = await _meant(runtime, task, mode, body)
    queue.require_runnable(task, mode)
    await queue.require_current(db, task, mode)
    await queue.require_room(runtime, task.workspace)
    wanted = [{"mode": mode}] if task.has_tables else await failures.retry_parameters(db, task, mode, **selected)
    for each in tasks:
        await failures.settle_unkeyed(db, each, mode, body, "pending")
    receipt = await submit(runtime, tasks, RequestKind.RESTART, now, mode, state="failed", **selected)
    await Receipts(db).set_runs(receipt, await failures.queue_retries(runtime, task, wanted, now))
    return _show(receipt, applied=False)


@router.post("/tasks/{task_id}/failures/ignore", status_code=202)
async def ignore_failures(
    task_id: str, body: Selection, caller: Operator, runtime: CurrentRuntime, mode: Mode = "production"
) -> RequestView:
    """Leaves failed records alone until their content changes."""
    task = await find_task(runtime.db, caller.workspace, task_id)
    for each in (tasks := await _meant(runtime, task, mode, body)):
        await failures.settle_unkeyed(runtime.db, each, mode, body, "ignored")
    return await _submit(runtime, tasks, RequestKind.IGNORE, mode, **_selected(body))


@router.post("/tasks/{task_id}/failures/resolve", status_code=202)
async def resolve_failures(
    task_id: str, body: Resolve, caller: Operator, runtime: CurrentRuntime, mode: Mode = "production"
) -> RequestView:
    """Says that failures were put right. A sync's conflict stays listed until a run has ended it."""
    task = await find_task(runtime.db, caller.workspace, task_id)
    tasks = await _meant(runtime, task, mode, body)
    if body.keep is None:
        for each in tasks:
            await failures.settle_unkeyed(runtime.db, each, mode, body, None)
    elif tasks[0].transfer.destination.action != "sync":
        raise Problem(409, f'"{task.id}" is not a two-way sync, so it has no conflicts in which to keep a side.')
    return await _submit(runtime, tasks, RequestKind.RESOLVE, mode, keep=body.keep, **_selected(body))


@router.post("/tasks/{task_id}/erase", status_code=202)
async def erase(task_id: str, body: Erase, caller: Admin, runtime: CurrentRuntime) -> RequestView:
    """Forgets records' traces, links and ledger entries. The destination is not touched."""
    task = await find_task(runtime.db, caller.workspace, task_id)
    return await _submit(runtime, [task], RequestKind.ERASE, keys=_spellings(body.keys))


@router.post("/erasures", status_code=202)
async def erase_everywhere(body: Erasure, caller: Admin, runtime: CurrentRuntime) -> RequestView:
    """Forgets one record in every task of its type, archived ones too."""
    if not (tasks := await Tasks(runtime.db).of_record(caller.workspace, body.record)):
        advice = suggestion(body.record, await Tasks(runtime.db).record_types(caller.workspace), "record types")
        raise Problem(404, f'No task has the record type "{body.record}". {advice}')
    return await _submit(runtime, tasks, RequestKind.ERASE, keys=_spellings([body.key]))


@router.get("/tasks/{task_id}/cursor")
async def get_cursor(task_id: str, caller: Viewer, runtime: CurrentRuntime, mode: Mode = "production") -> CursorView:
    db = runtime.db
    task = await find_task(db, caller.workspace, task_id)
    field, scope = _cursor_field(task.in_mode(mode)), scope_of(task.uid, mode)
    pending = await Requests(db).sets_cursor(task.uid, scope)
    return CursorView(task=task.id, field=field, value=await Heads(db).cursor(scope), pending=pending)


@router.put("/tasks/{task_id}/cursor", status_code=202)
async def set_cursor(
    task_id: str, body: SetCursor, caller: Operator, runtime: CurrentRuntime, mode: Mode = "production"
) -> RequestView:
    task = await find_task(runtime.db, caller.workspace, task_id)
    field, value = _cursor_field(task.in_mode(mode)), None if body.value is None else str(body.value)
    if value is not None and field is None:
        raise Problem(422, f'"{task.id}" reads by its connector\'s own bookmark, which can be cleared but not set.')
    if value is not None and not _is_position(value):
        raise Problem(422, f'Give a value of "{field}": a number, or a date or time such as 2026-06-01T12:00:00Z.')
    return await _submit(runtime, [task], RequestKind.SET_CURSOR, mode, cursor=value)


@router.get("/requests/{request_id}")
async def get_request(request_id: str, caller: Viewer, runtime: CurrentRuntime) -> RequestView:
    if (receipt := await Receipts(runtime.db).get(request_id, caller.workspace)) is None:
        raise Problem(404, f'There is no request "{request_id}".')
    return _show(receipt, applied=await is_applied(runtime.db, receipt))


async def _submit(
    runtime: Runtime, tasks: Sequence[Task], kind: RequestKind, mode: Mode = "production", **details: Any
) -> RequestView:
    for task in tasks:
        _require_records(task)
    return _show(await submit(runtime, tasks, kind, clock.now(), mode, **details), applied=False)


async def _meant(runtime: Runtime, task: Task, mode: Mode, selection: Selection, failing: bool = True) -> list[Task]:
    """The task itself, or those of its tables that may have such records. A key belongs to one table."""
    if not task.has_tables or selection.keys:
        _require_records(task)
        return [task]
    db = runtime.db
    uids = {table.uid for table in await Tasks(db).table_outlines([task.uid])}
    if failing:
        unsettled = await Heads(db).unsettled([scope_of(uid, mode) for uid in uids])
        uids = unsettled | await UnkeyedRows(db).tasks_among(uids) or set(sorted(uids)[:1])
    if not uids:
        raise Problem(409, f'"{task.id}" has not listed its tables yet, so it has no records. Run it first.')
    return await Tasks(db).with_uids(uids)


def _require_records(task: Task) -> None:
    if task.has_tables:
        raise Problem(409, f'Each table of "{task.id}" has records of its own. Name one, as in "{task.id}.customers".')
    if isinstance(task.spec, Job):
        raise Problem(409, f'"{task.id}" is a job, which has no records of its own. Name a task that it invokes.')


def _show(receipt: Receipt, *, applied: bool) -> RequestView:
    return RequestView(
        id=receipt.id,
        kind=receipt.kind,
        tasks=sorted({part.task for part in receipt.parts}),
        runs=receipt.runs,
        status="applied" if applied else "pending",
        created_at=receipt.created_at,
    )


def _selected(body: Selection) -> dict[str, Any]:
    return {"keys": _spellings(body.keys) if body.keys else None, "code": body.code, "status": body.status}


def _spellings(keys: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(spelling for key in keys for spelling in ids.key_spellings(key)))


def _cursor_field(task: Task) -> str | None:
    """None for a bookmark."""
    if not isinstance(task.spec, Transfer) or not task.spec.source.incremental:
        raise Problem(409, f'The task "{task.id}" has no cursor. Set "source.cursor" to read it incrementally.')
    return task.spec.source.cursor.field if task.spec.source.cursor else None


def _is_position(value: str) -> bool:
    try:
        return bool(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value) or datetime.fromisoformat(value))
    except ValueError:
        return False
