"""Moves a run of many tables on. Like a job, it holds no slot, and any scheduler may advance it at any time.

An executor lists the tables first. Each pass over a table is then a run of that table's own transfer, of which a
unique index lets only one be made. What to do next follows from those runs alone. Foreign keys are added last.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Literal

from syncline_common.bus.events import RunFinished
from syncline_common.codes import RunCode
from syncline_common.service import telemetry
from syncline_common.service.runtime import Runtime
from syncline_common.specs.values import format_duration
from syncline_common.stores.run_models import Counts, Error, Run, Status, TablesState, Work
from syncline_common.stores.runs import Runs
from syncline_common.stores.schema_changes import SchemaChange
from syncline_common.stores.table_lists import TableLists, TableRow
from syncline_common.tables import order
from syncline_common.time import clock
from syncline_scheduler.jobs import subtasks
from syncline_scheduler.runs.queue import CANCELLED, announce
from syncline_scheduler.tables.approvals import approved_tables, gather_previews
from syncline_scheduler.tables.views import progress_of, rows_of

MOST_QUEUED = 32
"""Enough to keep the executors busy, and few enough that other tasks' runs get their turn in between."""
LOOK_EVERY = timedelta(seconds=1)
"""For each 200 tables, while enough is queued. A look reads all their runs, so one for each would cost the square."""
MOST_WARNINGS = 50
MOST_CHANGES_LENGTH = 2**20
_NAMED = 5
_NO_LIST = Error(code=RunCode.CANCELLED, message="The list of its tables was lost in a restore. Run the task again.")


async def advance_tables(runtime: Runtime, run: Run, now: datetime) -> bool:
    """False if all is done that can be for now. True if it has ended, or another scheduler has changed it meanwhile."""
    state, runs = run.tables, Runs(runtime.db)
    assert state is not None and run.started_at is not None
    stop, room = _reason_to_stop(run, state, now), MOST_QUEUED - await runs.count_queued_under(run.id)
    rest = LOOK_EVERY * max(1, state.total // 200)
    if not stop and room < MOST_QUEUED // 2 and state.looked_at and now - state.looked_at < rest:
        return False
    if stop and not await subtasks.cancel_all(runtime, run.id, now):
        return False
    revision = state.revision
    await _Advance(runtime, run, state, now, stop).move_on(room)
    state.revision, state.looked_at = revision + 1, now
    if not await runs.save_job(run, revision):
        return True
    if not run.status.ended:
        return False
    await TableLists(runtime.db).forget_plan(run)
    telemetry.JOBS_ENDED.labels(run.status.value).inc()
    telemetry.JOB_SECONDS.observe(max(0, (now - run.started_at).total_seconds()))
    await announce(runtime, RunFinished, run)
    return True


def _reason_to_stop(run: Run, state: TablesState, now: datetime) -> tuple[Status, Error] | None:
    timeout = state.timeout_ms * clock.MILLISECOND
    if run.cancel_requested:
        return Status.CANCELLED, CANCELLED
    if run.started_at and now - run.started_at >= timeout:
        message = f"The run was stopped at its timeout of {format_duration(timeout)}. What it had not sent stays due."
        return Status.FAILED, Error(code=RunCode.TIMEOUT, message=message)
    return None


@dataclass(frozen=True)
class _Advance:
    """Changes the run in memory."""

    runtime: Runtime
    run: Run
    state: TablesState
    now: datetime
    stop: tuple[Status, Error] | None

    async def move_on(self, room: int) -> None:
        db, run, state = self.runtime.db, self.run, self.state
        survey = await self._step("list")
        if survey and not survey.status.ended:
            return
        if not survey or survey.error or not (plan := await TableLists(db).plan(run)):
            await self._end(*self.stop or (Status.FAILED, (survey.error if survey else None) or _NO_LIST), [])
            return
        progress = await progress_of(db, run, plan)
        approved = await approved_tables(db, run)
        for table, part in [] if self.stop else progress.ready[: max(0, room)]:
            fields = {"given": run.given, "part": part, "kind": "transfer", "exact": run.exact}
            fields |= approved.get(table.uid, {})
            await subtasks.queue_step(self.runtime, run, part.place(table.name), table.uid, self.now, **fields)
        rows = rows_of(plan, progress, ended=self.stop is not None)
        finish = await self._step("link") if progress.done and plan.has_foreign_keys else None
        self._sum_up(rows, progress, [survey, *filter(None, [finish])])
        state.stage = "linking" if finish else "writing"
        if self.stop:
            await self._end(*self.stop, rows)
        elif progress.done and (finish is None or finish.status.ended):
            if not await gather_previews(self.runtime, run, rows, room, self.now):
                return
            error = _failure(rows) or (finish.error if finish else None)
            through = Status.PARTIAL_SUCCESS if run.counts.failed else Status.SUCCESS
            await self._end(Status.FAILED if error else through, error, rows)

    async def _step(self, what: Literal["list", "link"]) -> Run | None:
        """It is queued unless the run is to stop."""
        runs = Runs(self.runtime.db)
        if (step := await runs.of_step(subtasks.parent_of(self.run, what))) or self.stop:
            return step
        work = Work(tables=what, params={})
        return await runs.get((await subtasks.hand_over(self.runtime, self.run, what, work, self.now)).run_id)

    def _sum_up(self, rows: list[TableRow], progress: order.Progress, steps: list[Run]) -> None:
        run, state, statuses = self.run, self.state, Counter(row.status for row in rows)
        run.counts = sum((row.counts for row in rows), Counts())
        state.total, state.unchanged, state.failed = len(rows), statuses["unchanged"], statuses[Status.FAILED]
        state.skipped = statuses[Status.SKIPPED] + statuses[Status.CANCELLED]
        state.done = len(rows) - sum(statuses[status] for status in ("pending", Status.QUEUED, Status.RUNNING))
        warnings = [warning for step in steps for warning in step.warnings]
        warnings += [f"{row.name}: {warning}" for row in rows for warning in progress.last(row.name).warnings]
        more = f"There are {len(warnings) - MOST_WARNINGS:,} more warnings. The tables' own runs have theirs."
        run.warnings = warnings[:MOST_WARNINGS] + [more] * (len(warnings) > MOST_WARNINGS)

    async def _end(self, status: Status, error: Error | None, rows: list[TableRow]) -> None:
        """The tables' own runs may be forgotten before this one."""
        run, counts = self.run, self.run.counts
        await TableLists(self.runtime.db).keep_rows(run, rows)
        run.status, run.error, run.ended_at = status, error, self.now
        changes = await Runs(self.runtime.db).schema_changes_under(run.id)
        run.schema_changes = _within_a_document(changes)
        if left_out := len({each.model_dump_json() for each in changes}) - len(run.schema_changes):
            run.warnings.append(f"There are {left_out:,} more schema changes. The tables' own runs have theirs.")
        wrote = counts.created or counts.modified or counts.removed or any(each.is_news for each in changes)
        run.idle = status == Status.SUCCESS and not wrote and counts.matching is None


def _within_a_document(changes: list[SchemaChange]) -> list[SchemaChange]:
    """Each once. If there are too many, those that wait for a person stay, and new tables go first."""
    distinct = {each.model_dump_json(): each for each in changes}
    urgent = sorted(distinct, key=lambda it: (distinct[it].state != "needed", distinct[it].kind == "created"))
    kept = {
        text for text, size in zip(urgent, accumulate(map(len, urgent)), strict=True) if size <= MOST_CHANGES_LENGTH
    }
    return [each for text, each in distinct.items() if text in kept]


def _failure(rows: list[TableRow]) -> Error | None:
    failed = [row for row in rows if row.error and row.status != Status.SKIPPED]
    if not failed:
        return None
    first, names = failed[0].error, ", ".join(row.name for row in failed[:_NAMED]) + ", …" * (len(failed) > _NAMED)
    assert first is not None
    skipped = sum(row.status == Status.SKIPPED for row in rows)
    message = f"{len(failed):,} of {len(rows):,} tables did not go through: {names}. "
    message += f"Skipped, as they refer to those: {skipped:,}. " * bool(skipped)
    # One cause for all is the run's own, so that a rule for lost connections hears of it.
    one_cause = all(row.error and row.error.code == first.code for row in failed)
    code = first.code if one_cause else RunCode.STEP_FAILED
    about = f"{failed[0].name}: "
    return Error(code=code, message=message + about + first.message.removeprefix(about))
