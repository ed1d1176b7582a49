"""What the routes for runs take and give. A run's lists hold `FailedRecord`, `Previewed` and `Sample`."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from syncline_common.specs.parameters import ParamValues
from syncline_common.specs.values import Scalar
from syncline_common.stores.documents import Mode
from syncline_common.stores.run_models import (
    ApprovalState,
    Chunks,
    Counts,
    Error,
    Phase,
    RunFlags,
    RunOptions,
    Status,
    TablesProgress,
    Trigger,
)
from syncline_common.stores.schema_changes import SchemaChange
from syncline_scheduler.jobs.views import LoopView, StepView


class StartRun(RunFlags):
    """`POST /v1/tasks/{id}/runs`. A mistyped `dry_run` must not start a real run, so unknown keys are refused."""

    model_config = ConfigDict(extra="forbid")

    limit: int | None = Field(None, ge=1, le=2**53)
    params: ParamValues = {}
    """They count as assigned by a parent."""
    mode: Mode = "production"
    repeat: str | None = None
    """An earlier run of the task, whose parameters, dates, mode and options this one takes."""


class RunView(BaseModel):
    id: str
    task: str
    status: Status
    trigger: Trigger
    continuous: bool
    """It goes on batch by batch. Its counts are of all of them, and its phases of the last."""
    counts: Counts
    error: Error | None
    chunks: Chunks
    phases: list[Phase]
    steps: list[StepView]
    """Of a job."""
    loop: LoopView | None
    tables: TablesProgress | None
    """Of a task of many tables. `GET /v1/runs/{id}/tables` lists them."""
    parent_run: str | None
    """The job's run that invoked this one."""
    warnings: list[str]
    schema_changes: list[SchemaChange]
    mode: Mode
    options: RunOptions
    previewed: str | None
    """The dry run that this one carries out, or the stopped run whose preview was approved."""
    approval: ApprovalState | None
    """Of a run that a guard has stopped. `GET /v1/runs/{id}/preview` lists what there is to approve."""
    paused: list[str]
    """The tasks that an undo has paused."""
    undone_by: str | None
    """The undo that has taken this run back, but for the records that it lists as left alone."""
    params: dict[str, Scalar]
    """What the run was given, by whoever started it or by its parent."""
    task_version: int | None
    trigger_date: datetime
    """A scheduled run's slot. For others, when they were asked for."""
    queued_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    duration_ms: int | None
    rescues: int
    cancel_requested: bool
    traced: bool
    """The run has ended, and the traces show all that it did."""


class Totals(BaseModel):
    runs: int = 0
    successful: int = 0
    partial: int = 0
    failed: int = 0
    records_through: int = 0
    """Created, modified or removed."""


class RunList(BaseModel):
    """`GET /v1/runs?task=&status=&since=&until=&limit=&cursor=`, newest first."""

    items: list[RunView]
    next: str | None = None
    totals: Totals
    """Of the whole filter, not of this page. Dry runs are left out."""
