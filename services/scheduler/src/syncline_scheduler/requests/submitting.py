"""Stores requests, sees that a run comes to apply them, and tells when that has happened."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from syncline_common import ids
from syncline_common.service.runtime import Runtime
from syncline_common.stores.counters import Counters
from syncline_common.stores.documents import Mode, scope_of
from syncline_common.stores.ledger_heads import Heads
from syncline_common.stores.mongo import Database
from syncline_common.stores.requests import Request, RequestKind, Requests
from syncline_common.stores.run_models import Run
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Task, Tasks
from syncline_scheduler.periodic import isolated
from syncline_scheduler.runs.queue import queue_upkeep
from syncline_scheduler.stores.receipts import Receipt, ReceiptPart, Receipts

RETRY_AFTER = timedelta(minutes=1)


async def draft_requests(
    db: Database, task: Task, kind: RequestKind, now: datetime, mode: Mode = "production", **details: Any
) -> list[Request]:
    """One for each ledger that is meant. Erasing reaches every ledger that the task has."""
    scopes = {scope_of(task.uid, mode)}
    if kind == RequestKind.ERASE:
        scopes.update(await Heads(db).scopes(task.uid))
    return [
        Request(
            workspace=task.workspace,
            id=ids.new_uid(),
            task_uid=task.uid,
            scope=scope,
            number=await Counters(db).next(task.workspace, task.uid, "request"),
            kind=kind,
            created_at=now,
            **details,
        )
        for scope in sorted(scopes)
    ]


async def submit(
    runtime: Runtime, tasks: Sequence[Task], kind: RequestKind, now: datetime, mode: Mode, **details: Any
) -> Receipt:
    db, parts = runtime.db, []
    for task in tasks:
        for request in await draft_requests(db, task, kind, now, mode, **details):
            await Requests(db).add(request)
            await queue_upkeep(runtime, task.workspace, task.uid, request.mode, now)
            parts.append(ReceiptPart(task=task.id, scope=request.scope, request_id=request.id))
    receipt = Receipt(workspace=tasks[0].workspace, id=ids.new_uid(), kind=kind, parts=parts, created_at=now)
    await Receipts(db).add(receipt)
    return receipt


async def is_applied(db: Database, receipt: Receipt) -> bool:
    """Batches of later runs are not waited for, because a busy task's outbox may never be empty."""
    if await Requests(db).existing([part.request_id for part in receipt.parts]) or await Runs(db).any_open(
        receipt.runs
    ):
        return False
    unfolded = await Heads(db).unfolded_batches([part.scope for part in receipt.parts])
    if receipt.awaited is None:
        await Receipts(db).await_batches(receipt, unfolded)
        return not unfolded
    return set(receipt.awaited).isdisjoint(unfolded)


def needs_upkeep(requested_at: datetime, last: Run | None, now: datetime) -> bool:
    """An upkeep run that saw the request and left it behind is not repeated at once."""
    if last is None:
        return True
    if last.ended_at is None:
        return False
    return (last.started_at or last.ended_at) < requested_at or now - last.ended_at >= RETRY_AFTER


async def sweep_requests(runtime: Runtime, now: datetime) -> None:
    db = runtime.db
    for request in await Requests(db).oldest_of_each_ledger():
        with isolated("queue the upkeep of", request.scope):
            if not await Tasks(db).exists(request.task_uid, request.workspace):
                await Requests(db).delete_owned(request.workspace, task_uid=request.task_uid)
            elif needs_upkeep(request.created_at, await Runs(db).last_upkeep(request.task_uid, request.mode), now):
                await queue_upkeep(runtime, request.workspace, request.task_uid, request.mode, now)
