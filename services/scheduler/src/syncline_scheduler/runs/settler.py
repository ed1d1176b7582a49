"""Acts on the ends of runs: the one place where a task's last run is noted."""

from datetime import datetime

from syncline_common.stores.mongo import Database
from syncline_common.stores.run_models import Run, Status
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Finished, LastRun, Tasks
from syncline_scheduler.periodic import isolated
from syncline_scheduler.runs.approvals import expire_previews
from syncline_scheduler.schedules.backoff import next_attempt, next_start
from syncline_scheduler.settings import SchedulerSettings


def last_run_after(last_run: LastRun | None, run: Run) -> LastRun | None:
    """A run that never began says nothing about its task, and neither does one older than the last."""
    if not run.counts_for_task or run.started_at is None or run.ended_at is None:
        return last_run
    if last_run and last_run.number >= run.number:
        return last_run
    read_all = run.status in (Status.SUCCESS, Status.PARTIAL_SUCCESS) and run.options.limit is None
    finished = Finished(started_at=run.started_at, ended_at=run.ended_at)
    return LastRun(
        run_id=run.id,
        number=run.number,
        status=run.status,
        since=last_run.since if last_run and last_run.status == run.status else run.ended_at,
        started_at=run.started_at,
        ended_at=run.ended_at,
        read=run.counts.read if read_all else last_run.read if last_run else 0,
        trigger_date=run.triggered_at,
        finished=finished if read_all else last_run.finished if last_run else None,
        listed_tables=bool(run.tables) and (read_all or (run.status == Status.FAILED and not run.backs_off)),
    )


async def settle_task(db: Database, workspace: str, task_uid: str, settings: SchedulerSettings) -> None:
    """All of the task's ended runs, oldest first, because their events may come in any order."""
    while run := await Runs(db).next_to_settle(workspace, task_uid):
        task = await Tasks(db).get(task_uid, workspace)
        if task and (run.approval or (task.last_run and task.last_run.status == Status.FAILED)):
            await expire_previews(db, run, task.spec)
        if task and (after := last_run_after(task.last_run, run)) and after != task.last_run:
            goes_on = task.spec.schedule == "manual" or (run.tables and task.timetable and not run.backs_off)
            retry_at = None if goes_on else next_attempt(after, settings)
            if task.spec.schedule == "continuous":
                retry_at = next_start(after, run, settings, has_tables=task.has_tables)
            if not await Tasks(db).set_last_run(task, after, retry_at):
                continue
        await Runs(db).mark(run, "settled")


async def settle_ended(db: Database, now: datetime, settings: SchedulerSettings) -> None:
    for workspace, task_uid in await Runs(db).tasks_to_settle(now):
        with isolated("settle the runs of task", task_uid):
            await settle_task(db, workspace, task_uid, settings)
