"""Approving the preview of a run that a guard has stopped. The executor holds the new run to that preview."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from syncline_common.service.problems import Problem
from syncline_common.specs.task import TaskSpec
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_models import Approval, Counts, JobState, Lift, Run, RunOptions, Status, Stopped
from syncline_common.stores.run_pages import RunPages
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Task
from syncline_scheduler.jobs.progress import numbered
from syncline_scheduler.runs.repeating import same_parameters

MOST_PENDING = 10
"""Of one task. Each retry of a stopped run keeps another preview."""


def lifted(options: RunOptions, lifts: Sequence[Lift]) -> RunOptions:
    return options.model_copy(update=dict.fromkeys(lifts, True))


def carrying_out(stopped: Run) -> dict[str, Any]:
    """Fields of the approved run. A job goes on at the steps that were stopped, and repeats none before them."""
    assert stopped.approval is not None
    fields = same_parameters(stopped) | {"previewed": stopped.id, "exact": True}
    fields["options"] = lifted(stopped.options, stopped.approval.lifts)
    if job := stopped.job:
        again = {part.step for part in stopped.approval.parts}
        done = [step.model_copy(update={"counts": Counts()}) for step in job.steps if step.run_id not in again]
        approved = [step for step in job.steps if step.run_id in again]
        fields["job"] = JobState(spec=job.spec, zone=job.zone, files=job.files, steps=done, approved=approved)
        fields["loop"] = stopped.loop and stopped.loop.model_copy(update={"counts": Counts()})
    return fields


def of_all(runs: Sequence[Run]) -> Approval | None:
    """For the run that has started these."""
    parts, counts = list[Stopped](), Counts()
    for run in runs:
        if run.approval:
            own = [Stopped(run_id=run.id, task_uid=run.task_uid, lifts=run.approval.lifts)]
            parts += [part.model_copy(update={"step": run.id}) for part in run.approval.parts or own]
            counts += run.approval.counts
    return Approval(counts=counts, parts=parts) if parts else None


async def of_job(db: Database, job: JobState) -> Approval | None:
    """A step that the job passes over when it fails is approved by itself."""
    binding = {place for place, step in numbered(job.spec.steps) if step.on_failure != "continue"}
    failed = [step.run_id for step in job.steps if step.error and step.run_id and step.place in binding]
    return of_all(await Runs(db).with_ids(failed))


async def take_approval(db: Database, run: Run, task: Task, by: str, now: datetime) -> None:
    """Raises a Problem unless this is the one call that approves the run."""
    approval, again = run.approval, "Run the task again for a new preview."
    if approval is None or run.status != Status.FAILED:
        raise Problem(409, f'The run "{run.id}" was not stopped by a guard, so it has no preview to approve.')
    if run.mode == "production" and run.task_version != task.version:
        raise Problem(409, f'"{task.id}" has been edited since the run "{run.id}". {again}')
    parts = await Runs(db).with_ids([part.run_id for part in approval.parts])
    kept = sum(each.approval is not None and each.approval.state != "expired" for each in parts)
    if approval.state == "expired" or kept < len(approval.parts):
        raise Problem(
            409, f'Later runs have overtaken the preview of "{run.id}". Look at the latest run of "{task.id}".'
        )
    if not await Runs(db).close_approvals([run.id], state="approved", by=by, at=now):
        raise Problem(409, f'The run "{run.id}" is approved already. {again}')
    below = {each for part in approval.parts for each in (part.run_id, part.step or part.run_id)}
    await Runs(db).close_approvals(below, state="approved", by=by, at=now)


def overtaken(pending: Sequence[Run], ended: Run, spec: TaskSpec) -> list[Run]:
    """`pending` are newest first. A run that went through has settled those that had read the same."""
    is_through = ended.counts_for_task and ended.status in (Status.SUCCESS, Status.PARTIAL_SUCCESS)
    settles = is_through and ended.options.limit is None and not (spec.start_date or spec.end_date)
    return [
        run
        for place, run in enumerate(pending)
        if place >= MOST_PENDING
        or (settles and run.number < ended.number and (run.given, run.mode) == (ended.given, ended.mode))
    ]


async def expire_previews(db: Database, ended: Run, spec: TaskSpec) -> None:
    for run in overtaken(await Runs(db).awaiting_approval(ended.task_uid), ended, spec):
        if await Runs(db).close_approvals([run.id], state="expired"):
            await RunPages(db).delete_preview(run)
