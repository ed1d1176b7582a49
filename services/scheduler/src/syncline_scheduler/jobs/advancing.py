"""Moves a running job on. It holds no slot and no lease: its run's document is all that there is of it.

Any scheduler may advance a job at any time. A step's run is made first, and a unique index lets only one be made;
then the job takes note, on condition that nobody else has meanwhile. So a pass that is doubled, or dies halfway,
gives the same end.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from syncline_common.bus.events import RunFinished
from syncline_common.codes import RunCode
from syncline_common.service import telemetry
from syncline_common.service.runtime import Runtime
from syncline_common.specs.job import placed
from syncline_common.specs.params import ParamError
from syncline_common.specs.run_params import RunParams
from syncline_common.specs.values import format_duration
from syncline_common.stores.run_models import Counts, Error, JobState, Loop, Run, Status, StepRun, Work
from syncline_common.stores.runs import Runs
from syncline_common.time.loops import Slice, slices_of
from syncline_scheduler.jobs import subtasks
from syncline_scheduler.jobs.progress import JobProgress, follow, numbered
from syncline_scheduler.runs.approvals import of_job
from syncline_scheduler.runs.queue import CANCELLED, announce
from syncline_scheduler.tables.advancing import advance_tables
from syncline_scheduler.undo.advancing import advance_undo

LISTING = "files"
"""The place of the step that lists a loop's files, before the first slice."""
MOST_WARNINGS = 50


async def advance(runtime: Runtime, run_id: str, now: datetime) -> None:
    while run := await Runs(runtime.db).running_job(run_id):
        if run.tables or run.undo:
            if await (advance_undo(runtime, run, run.undo, now) if run.undo else advance_tables(runtime, run, now)):
                continue
            return
        assert run.job is not None and run.started_at is not None
        before, revision = run.dump(), run.job.revision
        await _Advance(runtime, run, run.job, now).move_on()
        if run.dump() == before:
            return
        run.job.revision += 1
        if await Runs(runtime.db).save_job(run, revision) and run.status.ended:
            telemetry.JOBS_ENDED.labels(run.status.value).inc()
            telemetry.JOB_SECONDS.observe(max(0, (now - run.started_at).total_seconds()))
            await announce(runtime, RunFinished, run)
    await subtasks.cancel_all(runtime, run_id, now)


@dataclass(frozen=True)
class _Advance:
    """Changes the run in memory, as far as one slice goes without waiting."""

    runtime: Runtime
    run: Run
    job: JobState
    now: datetime

    async def move_on(self) -> None:
        run, job = self.run, self.job
        stop = self._reason_to_stop()
        quiet = stop is not None and await subtasks.cancel_all(self.runtime, run.id, self.now)
        job.steps = [await subtasks.refreshed(self.runtime, run, step, self.now) for step in job.steps]
        run.counts = sum((step.counts for step in job.steps), run.loop.counts if run.loop else Counts())
        if stop is None:
            try:
                await self._work()
            except ParamError as error:
                self._end(Status.FAILED, Error(code=RunCode.INVALID_TASK, message=str(error)))
        elif quiet:
            self._end(*stop)

    def _reason_to_stop(self) -> tuple[Status, Error] | None:
        timeout = self.job.spec.timeout
        if self.run.cancel_requested:
            return Status.CANCELLED, CANCELLED
        if self.run.started_at and self.now - self.run.started_at >= timeout:
            message = f"The job did not end within its timeout of {format_duration(timeout)}, so it was stopped."
            return Status.FAILED, Error(code=RunCode.TIMEOUT, message=message)
        return None

    async def _work(self) -> None:
        run, job = self.run, self.job
        values = RunParams.of(job.spec, run, job.zone)
        slices: Sequence[Slice] = ()
        if job.spec.loop_by:
            if job.spec.loop_files and job.files is None:
                return await self._list_files(Work(files=job.spec.loop_files, params=values.values()))
            slices = slices_of(job.spec, values, job.files or ())
            run.loop = run.loop or Loop(total=len(slices))
            if not slices:
                return self._succeed()
            run.loop.value = str(slices[run.loop.done].value)
            values = slices[run.loop.done].enter(values, run.loop.done)
        begun = len(job.steps)
        while (progress := follow(job.spec.steps, values, {step.place: step for step in job.steps})).ready:
            job.steps += [await subtasks.begin(self.runtime, run, *ready, self.now) for ready in progress.ready]
        # What has just begun is counted by the next pass, which follows at once.
        if not progress.waiting and len(job.steps) == begun:
            run.approval = await of_job(self.runtime.db, job) if progress.failed else None
            self._end_slice(progress)
        return None

    async def _list_files(self, work: Work) -> None:
        job = self.job
        if not job.steps:
            job.steps = [await subtasks.hand_over(self.runtime, self.run, LISTING, work, self.now)]
        elif job.steps[0].error:
            self._end(Status.FAILED, job.steps[0].error)
        elif job.steps[0].status.ended:
            job.files, job.steps = job.steps[0].result.files, []

    def _end_slice(self, progress: JobProgress) -> None:
        run, loop = self.run, self.run.loop
        passed_over = [self._told(step) for step in self.job.steps if step.error and step is not progress.failed]
        run.warnings = [*run.warnings, *passed_over][:MOST_WARNINGS]
        if progress.failed:
            self._end(Status.FAILED, Error(code=RunCode.STEP_FAILED, message=self._told(progress.failed)))
            return
        if loop:
            loop.done += 1
        if progress.stopped or not loop or loop.done == loop.total:
            self._succeed()
        else:
            loop.counts, self.job.steps, self.job.approved = run.counts, [], []

    def _told(self, failed: StepRun) -> str:
        step, loop = dict(numbered(self.job.spec.steps))[failed.place], self.run.loop
        where = f" in the slice {loop.value}" if loop else ""
        run = f" (run {failed.run_id})" if step.invoke and failed.run_id else ""
        return f"Step {failed.place}, {step.label}, failed{where}{run}: {failed.error and failed.error.message}"

    def _succeed(self) -> None:
        run, counts = self.run, self.run.counts
        self._end(Status.PARTIAL_SUCCESS if counts.failed else Status.SUCCESS, None)
        wrote = any(step.sql for _, step in placed(self.job.spec.steps))
        run.idle = not (wrote or run.warnings or counts.created or counts.modified or counts.removed or counts.failed)

    def _end(self, status: Status, error: Error | None) -> None:
        self.run.status, self.run.error, self.run.ended_at = status, error, self.now
