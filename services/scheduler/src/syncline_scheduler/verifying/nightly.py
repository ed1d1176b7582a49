"""Queues the verifications of the tasks with `verify: nightly`. A unique index lets each night make one."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from syncline_common import ids
from syncline_common.bus.events import RunDue
from syncline_common.service import spans
from syncline_common.service.runtime import Runtime
from syncline_common.specs.workspace import WorkspaceSpec
from syncline_common.stores.admission import holds
from syncline_common.stores.counters import Counters
from syncline_common.stores.deliveries import Deliveries
from syncline_common.stores.run_models import Run
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Task, Tasks
from syncline_common.stores.workspaces import Workspaces
from syncline_scheduler.periodic import isolated
from syncline_scheduler.runs.queue import announce
from syncline_scheduler.schedules.timetables import time_of_night
from syncline_scheduler.verifying.rules import options_for

LATEST = timedelta(hours=6)
"""After its time. A night that was missed by more is left out, rather than load the systems by day."""
_OFF_THE_MINUTE = time(0, 0, 30, 1_000)
"""So that it is none of the slots of the task's schedule, which have the same index, and comes after a nightly one."""


def slot_of(task_id: str, workspace: WorkspaceSpec, now: datetime) -> datetime | None:
    """Tonight's, if it has come."""
    at, zone = time_of_night(task_id, workspace.maintenance_window), ZoneInfo(workspace.timezone)
    own = _OFF_THE_MINUTE.replace(hour=at.hour, minute=at.minute)
    slot = datetime.combine(now.astimezone(zone).date(), own, zone).astimezone(UTC)
    return slot if slot <= now < slot + LATEST else None


async def queue_nightly(runtime: Runtime, now: datetime) -> None:
    db = runtime.db
    if not (tasks := await Tasks(db).verified_nightly()):
        return
    held, workspaces = await holds(db, now), {task.workspace for task in tasks}
    specs = {workspace: (await Workspaces(db).load(workspace)).spec for workspace in workspaces}
    for task in tasks:
        with isolated("queue the verification of task", task.uid):
            slot = slot_of(task.id, specs[task.workspace], now)
            has_run = task.last_run and task.last_run.finished and slot and task.created_at < slot
            waits = held.everything or task.uid in held.tasks or task.workspace in held.workspaces + held.in_maintenance
            if (
                slot
                and has_run
                and not (waits or task.stopped(now) or await Runs(db).is_verified_since(task.uid, slot))
            ):
                await _queue(runtime, task, slot, now)


async def _queue(runtime: Runtime, task: Task, slot: datetime, now: datetime) -> None:
    run = Run(
        workspace=task.workspace,
        id=ids.new_run_id(),
        task_uid=task.uid,
        number=await Counters(runtime.db).next(task.workspace, task.uid, "run"),
        kind="job" if task.has_tables else "transfer",
        trigger="nightly",
        slot=slot,
        options=options_for(),
        queued_at=now,
        traceparent=spans.current(),
    )
    # A delivery holds its id before its run exists. The next pass draws another.
    if not await Deliveries(runtime.db).exists(run.id) and await Runs(runtime.db).add(run):
        await announce(runtime, RunDue, run)
