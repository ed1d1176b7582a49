"""Starts the undo of a run."""

from fastapi import Response
from pydantic import BaseModel, ConfigDict

from syncline_common.security.auth import Operator
from syncline_common.service.runtime import CurrentRuntime
from syncline_common.stores.pauses import Pauses
from syncline_common.stores.run_models import RunOptions
from syncline_common.time import clock
from syncline_scheduler.catalog.loading import find_task
from syncline_scheduler.routing import control_router
from syncline_scheduler.runs import queue
from syncline_scheduler.runs.api import find_run, show_run
from syncline_scheduler.runs.models import RunView
from syncline_scheduler.undo.planning import plan_undo

router = control_router("runs")


class StartUndo(BaseModel):
    """A mistyped `dry_run` must not start a real undo, so unknown keys are refused."""

    model_config = ConfigDict(extra="forbid")

    dry_run: bool = False


@router.post("/runs/{run_id}/undo", status_code=202)
async def undo_run(
    run_id: str, caller: Operator, runtime: CurrentRuntime, response: Response, body: StartUndo | None = None
) -> RunView:
    """Pauses the run's task, and queues a run that puts the destination back as it was."""
    (original, task_id), now, dry_run = (
        await find_run(runtime, caller.workspace, run_id),
        clock.now(),
        bool(body and body.dry_run),
    )
    task = await find_task(runtime.db, caller.workspace, task_id)
    queue.require_runnable(task, original.mode)
    plan = await plan_undo(runtime.db, task, original, now, dry_run=dry_run)
    await queue.require_room(runtime, task.workspace)
    # First, so that no slot gets in between.
    for each in plan.paused:
        await Pauses(runtime.db).pause("task", caller.workspace, each.uid, now)
    options = RunOptions(purpose="undo", undoes=original.id, dry_run=dry_run)
    fields = {"mode": original.mode, "kind": original.kind, "undo": plan.state, "warnings": plan.warnings}
    run = await queue.queue_admitted(runtime, task, options, now, **fields)
    response.headers["Location"] = f"/v1/runs/{run.id}"
    return await show_run(runtime, run, task_id)
