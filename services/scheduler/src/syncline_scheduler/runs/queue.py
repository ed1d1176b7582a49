"""Puts runs in the queue, and takes them out again. Executors claim them from MongoDB."""

from datetime import datetime
from typing import Any, Literal, TypeVar

from syncline_common import ids
from syncline_common.bus.events import RunDue, RunFinished
from syncline_common.codes import RunCode
from syncline_common.service.problems import Problem
from syncline_common.service.refusals import queue_is_full
from syncline_common.service.runtime import Runtime
from syncline_common.stores.counters import Counters
from syncline_common.stores.deliveries import Deliveries, Delivery
from syncline_common.stores.documents import Mode
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_models import Error, Given, Run, RunOptions, Status
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Task, Tasks

RunEvent = TypeVar("RunEvent", RunDue, RunFinished)
CANCELLED = Error(code=RunCode.CANCELLED, message="The run was cancelled.")


def require_runnable(task: Task, mode: Mode) -> None:
    if task.archived:
        advice = "Its task no longer copies that table." if task.owner_uid else "Apply it again to run it."
        raise Problem(409, f'The task "{task.id}" is archived. {advice}')
    if not task.published and mode == "production":
        raise Problem(409, f'The task "{task.id}" is only a draft. Publish it, or run it with --mode development.')


async def require_current(db: Database, task: Task, mode: Mode) -> None:
    """A table's transfer takes on its task's edits when that runs. Until then it might copy what they exclude."""
    owner = await Tasks(db).get(task.owner_uid) if task.owner_uid else None
    if owner and (mode == "development" or owner.version != task.version):
        raise Problem(409, f'"{task.id}" may not have the latest edits of "{owner.id}". Run that task instead.')


async def require_room(runtime: Runtime, workspace: str) -> None:
    limits = runtime.settings.limits_of(workspace)
    if await Runs(runtime.db).count_queued(workspace, limits.queued_runs) >= limits.queued_runs:
        raise queue_is_full(workspace, limits)


async def queue_manual(runtime: Runtime, task: Task, options: RunOptions, now: datetime, **fields: Any) -> Run:
    await require_room(runtime, task.workspace)
    return await queue_admitted(runtime, task, options, now, **fields)


async def queue_admitted(runtime: Runtime, task: Task, options: RunOptions, now: datetime, **fields: Any) -> Run:
    """For a route that has called `require_room`, and has changed something since."""
    return await queue_run(
        runtime, task.workspace, task.uid, trigger="manual", options=options, queued_at=now, **fields
    )


async def queue_upkeep(runtime: Runtime, workspace: str, task_uid: str, mode: Mode, now: datetime) -> None:
    """Call it after storing a request: one that still waits will see that request too."""
    if not await Runs(runtime.db).has_queued_upkeep(task_uid, mode):
        await queue_run(runtime, workspace, task_uid, kind="upkeep", trigger="manual", mode=mode, queued_at=now)


async def queue_delivery(runtime: Runtime, delivery: Delivery, number: int) -> bool:
    """Whether this made the run. It has the id that the caller was given, so queueing it twice makes one."""
    run = Run(
        workspace=delivery.workspace,
        id=delivery.run_id,
        task_uid=delivery.task_uid,
        number=number,
        given=Given(assigned=delivery.params),
        kind=await _kind_of(runtime.db, delivery.task_uid),
        trigger="webhook",
        queued_at=delivery.received_at,
        traceparent=delivery.traceparent,
    )
    if not await Runs(runtime.db).add(run):
        return False
    await announce(runtime, RunDue, run)
    return True


async def queue_run(runtime: Runtime, workspace: str, task_uid: str, **fields: Any) -> Run:
    number = await Counters(runtime.db).next(workspace, task_uid, "run")
    fields["kind"] = fields.get("kind") or await _kind_of(runtime.db, task_uid)
    while True:
        run = Run(workspace=workspace, id=ids.new_run_id(), task_uid=task_uid, number=number, **fields)
        # A delivery holds its id before its run exists. Run ids are unique across workspaces.
        if await Deliveries(runtime.db).exists(run.id):
            continue
        if await Runs(runtime.db).add(run):
            await announce(runtime, RunDue, run)
            return run
        # Another scheduler has queued this step of a job, or this one did and died before it could take note.
        if run.parent and (same := await Runs(runtime.db).of_step(run.parent)):
            return same


async def _kind_of(db: Database, task_uid: str) -> Literal["transfer", "job"]:
    return "job" if await Tasks(db).is_job(task_uid) else "transfer"


async def announce(runtime: Runtime, event: type[RunEvent], run: Run) -> None:
    await runtime.bus.publish(event(workspace=run.workspace, task_uid=run.task_uid, run_id=run.id))


async def announce_status(runtime: Runtime, run: Run) -> None:
    await (announce(runtime, RunFinished, run) if run.status.ended else announce(runtime, RunDue, run))


async def cancel(runtime: Runtime, run: Run, now: datetime) -> Run | None:
    """None if the run has ended. The flag is set first, so that a claim or a rescue in between cannot lose it."""
    flagged = await Runs(runtime.db).ask_to_cancel(run)
    if flagged and (cancelled := await Runs(runtime.db).end_queued(run, Status.CANCELLED, CANCELLED, now)):
        await announce(runtime, RunFinished, cancelled)
        return cancelled
    if flagged and flagged.kind == "job":
        await announce(runtime, RunDue, flagged)
    return flagged
