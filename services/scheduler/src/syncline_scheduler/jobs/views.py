"""A job's run as the API shows it."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from syncline_common.specs.job import Step, StepKind
from syncline_common.specs.values import Scalar
from syncline_common.stores.ledger_heads import Heads
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_models import Counts, Error, Run, Status, StepResult
from syncline_common.stores.runs import Runs
from syncline_scheduler.jobs.progress import numbered


class StepView(BaseModel):
    place: str
    """`2` is the second step, and `2.1.3` the third in its first branch."""
    kind: StepKind
    label: str
    status: Status | Literal["pending"]
    """A step that an ended job never came to is `skipped`."""
    task: str | None = None
    run: str | None = None
    """Of the invoked task."""
    started_at: datetime | None = None
    ended_at: datetime | None = None
    counts: Counts = Counts()
    error: Error | None = None
    assigned: dict[str, Scalar] = {}
    rows: int | None = None
    """How many rows an `sql` step changed."""
    stopped: bool = False
    """This `continue_if` was false."""


class LoopView(BaseModel):
    total: int
    done: int
    value: str | None
    """The `loop_value` of the slice that is running, or that the run ended in."""


def step_views(run: Run) -> list[StepView]:
    """In a loop, those of the present slice. A `parallel` step shows as the steps of its branches."""
    steps = numbered(run.job.spec.steps) if run.job else ()
    return [_step_view(run, place, step) for place, step in steps if not step.parallel]


def _step_view(run: Run, place: str, step: Step) -> StepView:
    begun = next((one for one in (run.job.steps if run.job else ()) if one.place == place), None)
    result = begun.result if begun else StepResult()
    unreached = {"place": place, "status": Status.SKIPPED if run.status.ended else "pending"}
    return StepView.model_validate(
        (dict(begun) if begun else unreached)
        | {"kind": step.kind, "label": step.label, "task": step.invoke}
        | {"run": begun.run_id if begun and step.invoke else None}
        | {"assigned": result.assigned, "rows": result.rows, "stopped": result.stops}
    )


async def with_unfolded_subtasks(db: Database, workspace: str, runs: Collection[Run]) -> set[str]:
    """The ids of those jobs' runs for whose subtasks the tracer still has outcomes to fold."""
    if not any(run.kind == "job" and run.status.ended for run in runs):
        return set()
    return await Runs(db).jobs_above(await Heads(db).unfolded_runs(workspace))
