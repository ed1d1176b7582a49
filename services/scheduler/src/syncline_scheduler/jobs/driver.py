"""Starts and advances jobs: at once when an event comes, and by sweep when it does not."""

from datetime import datetime

from syncline_common.bus.events import RunFinished
from syncline_common.service.runtime import Runtime
from syncline_common.specs.job import Job
from syncline_common.stores.admission import holds, reject_if_unwanted
from syncline_common.stores.run_models import JobState, TablesState
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Tasks
from syncline_common.stores.workspaces import Workspaces
from syncline_scheduler.jobs.advancing import advance
from syncline_scheduler.periodic import isolated
from syncline_scheduler.runs.queue import announce


async def react(runtime: Runtime, run_id: str, now: datetime) -> None:
    """To a run that was queued, told to stop, or has ended."""
    if (run := await Runs(runtime.db).job_or_subtask(run_id)) is None:
        return
    if run.kind == "job":
        await advance(runtime, run_id, now)
        await start_next(runtime, run.task_uid, now)
    if run.parent and run.status.ended:
        await advance(runtime, run.parent.run_id, now)


async def sweep_jobs(runtime: Runtime, now: datetime) -> None:
    runs = Runs(runtime.db)
    # Advancing a job that has ended or is deleted cancels what it has left behind.
    for run_id in await runs.jobs_to_advance():
        with isolated("advance job run", run_id):
            await advance(runtime, run_id, now)
    for task_uid in await runs.tasks_with_queued_jobs():
        with isolated("start a run of job", task_uid):
            await start_next(runtime, task_uid, now)


async def start_next(runtime: Runtime, task_uid: str, now: datetime) -> None:
    """The job's earliest queued run, unless another is running."""
    db = runtime.db
    while (run := await Runs(db).next_job(task_uid)) and not (await holds(db, now, runtime.on_demand_since)).keep(run):
        saved = await Tasks(db).get(task_uid)
        if await reject_if_unwanted(db, run, now) or saved is None:
            await announce(runtime, RunFinished, run)
            continue
        task = saved.in_mode(run.mode)
        job: JobState | TablesState = TablesState(timeout_ms=task.timeout_ms)
        if isinstance(task.spec, Job):
            job = run.job or JobState(spec=task.spec, zone=(await Workspaces(db).load(run.workspace)).spec.timezone)
        if not await Runs(db).start_job(run, task.version, None if run.undo else job, now):
            return
        await advance(runtime, run.id, now)
