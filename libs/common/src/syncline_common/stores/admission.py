"""What keeps a queued run from starting: for a while (holds), or for good (refusals). Whoever starts runs asks both."""

from collections.abc import Sequence
from datetime import datetime

from syncline_common.codes import RunCode
from syncline_common.stores.mongo import Database
from syncline_common.stores.pauses import Pauses
from syncline_common.stores.run_models import Error, Run, Status
from syncline_common.stores.runs import Holds, Runs
from syncline_common.stores.tasks import Tasks
from syncline_common.stores.workspaces import Workspaces

ARCHIVED = Error(code=RunCode.CANCELLED, message="The task was archived.")


async def holds(db: Database, now: datetime, on_demand_since: datetime | None = None) -> Holds:
    pauses = await Pauses(db).everywhere()
    unasked = not_asked_for(await Runs(db).open_runs(), on_demand_since) if on_demand_since else []
    paused = [pause.task_uid for pause in pauses if pause.task_uid]
    tables = await Tasks(db).table_outlines(paused) if paused else []
    return Holds(
        everything=any(pause.level == "executors" for pause in pauses),
        workspaces=[pause.workspace for pause in pauses if pause.level == "workspace"],
        tasks=[*paused, *(table.uid for table in tables), *unasked],
        in_maintenance=await Workspaces(db).in_maintenance(now),
    )


def not_asked_for(open_runs: Sequence[Run], since: datetime) -> list[str]:
    """The tasks whose runs were all left over at `since`.

    A task that is asked for first finishes its earlier runs, because they start in order. So do those that it invokes.
    """
    wanted = {run.task_uid for run in open_runs if run.parent is None and run.queued_at >= since}
    while more := {run.task_uid for run in open_runs if run.parent and wanted & set(run.parent.tasks)} - wanted:
        wanted |= more
    return sorted({run.task_uid for run in open_runs} - wanted)


async def reject_if_unwanted(db: Database, run: Run, now: datetime) -> bool:
    """Ends a queued run that must not start. If it says so, the caller publishes `RunFinished`."""
    if (refusal := await _refusal(db, run, now)) is None:
        return False
    await Runs(db).end_queued(run, *refusal, now)
    return True


async def _refusal(db: Database, run: Run, now: datetime) -> tuple[Status, Error] | None:
    if run.kind == "upkeep":
        return None
    if (switches := await Tasks(db).switches(run.task_uid)) is None:
        return Status.CANCELLED, Error(code=RunCode.CANCELLED, message="The task was deleted.")
    archived, enabled, not_before = switches
    if archived:
        return Status.CANCELLED, ARCHIVED
    if run.follows is None or run.started_at:
        return None
    if not enabled or (not_before or now) > now:
        return Status.SKIPPED, Error(code=RunCode.DISABLED, message="The task was disabled while this run waited.")
    # Without this, a task that runs for longer than its interval would always have a run waiting, and never back off.
    last = await Runs(db).last_begun_between(run.task_uid, run.follows, run.number)
    if last and last.backs_off:
        message = f"The run {last.id} failed while this one waited, so the task is tried again after a rest."
        return Status.SKIPPED, Error(code=RunCode.BACKING_OFF, message=message)
    return None
