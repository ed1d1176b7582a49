"""The runs that a job's steps make: queueing them, reading their ends, and stopping them."""

from datetime import datetime
from typing import Any

from syncline_common.bus.events import RunFinished
from syncline_common.codes import RunCode
from syncline_common.service.runtime import Runtime
from syncline_common.specs import params
from syncline_common.specs.job import Step
from syncline_common.specs.params import ParamError
from syncline_common.specs.run_params import RunParams
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_models import Error, Given, Parent, Run, Status, StepResult, StepRun, Work
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Task, Tasks
from syncline_scheduler.jobs.family import MAX_LEVELS
from syncline_scheduler.runs import queue
from syncline_scheduler.runs.approvals import carrying_out


class Refused(Exception):
    """A step cannot start. The message is for the user."""


async def begin(runtime: Runtime, job: Run, place: str, step: Step, values: RunParams, now: datetime) -> StepRun:
    """Starts a step. One that needs no executor has ended when this returns."""
    done = StepRun(place=place, status=Status.SUCCESS, started_at=now, ended_at=now)
    try:
        if step.invoke:
            task = await _invoked(runtime.db, job, step.invoke)
            if approved := next((each for each in job.job.approved if each.place == place), None) if job.job else None:
                return await queue_step(
                    runtime, job, place, task.uid, now, **await _approved(runtime.db, approved, task)
                )
            given = values.passed() if step.pass_params else Given()
            return await queue_step(runtime, job, place, task.uid, now, given=given)
        if isinstance(step.assign, dict):
            known = values.values()
            done.result = StepResult(assigned={name: params.value(one, known) for name, one in step.assign.items()})
            values.assigning(done.result.assigned).period()
        elif step.sql and job.options.dry_run:
            done.status = Status.SKIPPED
        elif not step.noop:
            return await hand_over(runtime, job, place, Work(step=step, params=values.values()), now)
    except (Refused, ParamError) as refusal:
        error = Error(code=RunCode.INVALID_TASK, message=str(refusal))
        return StepRun(place=place, status=Status.FAILED, started_at=now, ended_at=now, error=error)
    return done


async def hand_over(runtime: Runtime, job: Run, place: str, work: Work, now: datetime) -> StepRun:
    """To an executor, since only executors reach channels."""
    return await queue_step(runtime, job, place, job.task_uid, now, kind="step", work=work)


async def _invoked(db: Database, job: Run, name: str) -> Task:
    """Saving has checked all this, but tasks may have been edited since the top run began."""
    task = await Tasks(db).named(job.workspace, name)
    if task is None or task.archived:
        # A running job keeps the steps that it began with, and so a task's former id.
        task = next((each for each in await Tasks(db).active(job.workspace) if each.spec.renamed_from == name), None)
    if task is None:
        raise Refused(f'There is no task "{name}" any more. Apply it again, or remove the step.')
    above = [*(job.parent.tasks if job.parent else []), job.task_uid]
    if not task.published and job.mode == "production":
        raise Refused(f'The task "{name}" is only a draft. Publish it first.')
    if task.uid in above or len(above) >= MAX_LEVELS:
        fault = "closes a cycle" if task.uid in above else f"is more than {MAX_LEVELS} levels deep"
        raise Refused(f"This invocation {fault}: {await _chain(db, [*above, task.uid])}.")
    return task


async def _approved(db: Database, step: StepRun, task: Task) -> dict[str, Any]:
    stopped = await Runs(db).get(step.run_id, task.workspace)
    edited = stopped and stopped.mode == "production" and stopped.task_version != task.version
    if stopped is None or stopped.task_uid != task.uid or edited:
        raise Refused(f'"{task.id}" has been edited since the approved preview, or that is no longer kept.')
    return carrying_out(stopped)


async def _chain(db: Database, uids: list[str]) -> str:
    names = await Tasks(db).ids(uids=uids)
    return " → ".join(names.get(uid, "a deleted task") for uid in uids)


def parent_of(job: Run, place: str) -> Parent:
    return Parent(
        run_id=job.id,
        slice=job.loop.done if job.loop else 0,
        place=place,
        runs=[*(job.parent.runs if job.parent else []), job.id],
        tasks=[*(job.parent.tasks if job.parent else []), job.task_uid],
    )


async def queue_step(runtime: Runtime, job: Run, place: str, task_uid: str, now: datetime, /, **fields: Any) -> StepRun:
    parent = parent_of(job, place)
    inherited = {"mode": job.mode, "options": job.options, "trigger_date": job.trigger_date, "parent": parent}
    fields = inherited | {"previewed": None if job.exact else job.previewed} | fields
    run = await queue.queue_run(runtime, job.workspace, task_uid, trigger="invoked", queued_at=now, **fields)
    return _as_step(place, run)


def _as_step(place: str, run: Run) -> StepRun:
    return StepRun(
        place=place,
        run_id=run.id,
        status=run.status,
        started_at=run.started_at,
        ended_at=run.ended_at,
        error=run.error,
        counts=run.counts,
        result=run.result or StepResult(),
    )


async def refreshed(runtime: Runtime, job: Run, step: StepRun, now: datetime) -> StepRun:
    """The step as its run has it by now."""
    if step.status.ended:
        return step
    if (run := await Runs(runtime.db).get(step.run_id, job.workspace)) is None:
        error = Error(code=RunCode.CANCELLED, message="Its task was deleted.")
        return step.model_copy(update={"status": Status.CANCELLED, "ended_at": now, "error": error})
    if run.kind == "job" and run.status == Status.QUEUED and (cycle := await _cycle(runtime.db, job.task_uid, run)):
        message = f"Jobs that were edited while they ran now wait for each other: {await _chain(runtime.db, cycle)}."
        error = Error(code=RunCode.INVALID_TASK, message=f"{message} Run the job again.")
        await Runs(runtime.db).end_queued(run, Status.FAILED, error, now)
        await queue.announce(runtime, RunFinished, run)
    return _as_step(step.place, run)


async def _cycle(db: Database, waiter: str, awaited: Run) -> list[str] | None:
    """The tasks by which a queued run waits for the very job that invoked it.

    It waits for its task's running run, and that for the jobs which it has invoked. Each wait is stored before it
    is looked at, so of those that close a cycle at least the last sees all the others.
    """
    ways, seen = [[waiter, awaited.task_uid]], {awaited.task_uid}
    while ways:
        way = ways.pop()
        for uid in await Runs(db).jobs_awaited_by(way[-1]):
            if uid == waiter:
                return [*way, uid]
            if uid not in seen:
                seen.add(uid)
                ways.append([*way, uid])
    return None


async def cancel_all(runtime: Runtime, job_id: str, now: datetime) -> bool:
    """Cancels what a job has started. Says whether all of it has ended."""
    for run in await Runs(runtime.db).open_subtasks(job_id):
        if run.status == Status.QUEUED or not run.cancel_requested:
            await queue.cancel(runtime, run, now)
    return not await Runs(runtime.db).open_subtasks(job_id)
