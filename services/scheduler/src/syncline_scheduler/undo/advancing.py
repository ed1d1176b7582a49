"""Moves the undo of a job's run, or of a run of many tables, on: it undoes their transfers' runs one after the other.

Like a job, it holds no slot. A unique index lets each step's run be made once, so any scheduler may advance it.
"""

from datetime import datetime

from syncline_common.bus.events import RunFinished
from syncline_common.codes import RunCode
from syncline_common.service.runtime import Runtime
from syncline_common.stores.run_models import Error, Run, Status, UndoState
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Tasks
from syncline_scheduler.jobs import subtasks
from syncline_scheduler.runs import queue

MOST_WARNINGS = 50


async def advance_undo(runtime: Runtime, run: Run, state: UndoState, now: datetime) -> bool:
    """False if all is done that can be for now."""
    runs, revision = Runs(runtime.db), state.revision
    if run.cancel_requested and not await subtasks.cancel_all(runtime, run.id, now):
        return False
    if state.done < len(state.runs):
        (undone, task_uid), parent = state.runs[state.done], subtasks.parent_of(run, str(state.done + 1))
        step = await runs.of_step(parent)
        name = (await Tasks(runtime.db).ids(uids=[task_uid])).get(task_uid)
        if name and not step and not run.cancel_requested:
            options = run.options.model_copy(update={"undoes": undone})
            fields = {"trigger": "invoked", "kind": "transfer", "mode": run.mode, "options": options, "parent": parent}
            step = await queue.queue_run(runtime, run.workspace, task_uid, queued_at=now, **fields)
        if step and not step.status.ended:
            return False
        _take_note(run, step, name)
        state.done += 1
    if run.cancel_requested:
        run.status, run.error = Status.CANCELLED, queue.CANCELLED
    elif run.error or state.done == len(state.runs):
        run.status = Status.FAILED if run.error else Status.PARTIAL_SUCCESS if run.counts.failed else Status.SUCCESS
    run.ended_at, state.revision = now if run.status.ended else None, revision + 1
    if await runs.save_job(run, revision) and run.status.ended:
        await queue.announce(runtime, RunFinished, run)
    return True


def _take_note(run: Run, step: Run | None, name: str | None) -> None:
    """After a step that has failed, the rows of the next might still be referred to."""
    told = [f"{name}: {warning}" for warning in step.warnings] if step else []
    told += [] if name else ["A task was deleted meanwhile, so its part is not undone."]
    run.warnings = list(dict.fromkeys([*run.warnings, *told]))[:MOST_WARNINGS]
    if step:
        run.counts += step.counts
    if step and step.error:
        message = f"The undo stopped at {name}: {step.error.message} Undo the run again to go on from there."
        run.error = Error(code=RunCode.STEP_FAILED, message=message)
