"""A run as it is stored: the scheduler's while it is queued, then its executor's."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from syncline_common.service.spans import TraceParent
from syncline_common.specs.job import Job, LoopFiles, Step
from syncline_common.specs.values import Scalar
from syncline_common.stores.documents import Document, FromJsonText, Mode, ToJsonText, scope_of
from syncline_common.stores.schema_changes import SchemaChange
from syncline_common.tables.parts import Pass
from syncline_common.time.lag import Following

Trigger = Literal["scheduled", "manual", "webhook", "invoked", "nightly"]
Purpose = Literal["transfer", "verify", "undo"]
PhaseName = Literal["start", "connect_source", "connect_destination", "stage", "compare", "plan", "apply", "finish"]
LISTED_KINDS = ("transfer", "job")
"""The runs that people see. The others serve one of them, or a request."""


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCESS = "success"
    PARTIAL_SUCCESS = "partial_success"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"

    @property
    def ended(self) -> bool:
        return self not in (Status.QUEUED, Status.RUNNING)


class Error(BaseModel):
    code: str
    message: str


Verified = Annotated[int | None, Field(exclude_if=lambda count: count is None)]
"""Only a run that has verified its destination has it."""
VERIFIED = ("matching", "missing", "different", "extra", "excused", "unowned")


class Counts(BaseModel):
    read: int = 0
    created: int = 0
    modified: int = 0
    removed: int = 0
    neutral: int = 0
    skipped: int = 0
    """Counted within neutral."""
    failed: int = 0
    matching: Verified = None
    missing: Verified = None
    different: Verified = None
    extra: Verified = None
    excused: Verified = None
    """Records that are due, failed or ignored, and so may well differ."""
    unowned: Verified = None
    """The destination's rows that are no record's. Unset if it was not read in full."""

    @property
    def differing(self) -> int:
        return (self.missing or 0) + (self.different or 0) + (self.extra or 0)

    @property
    def written(self) -> int:
        return self.created + self.modified + self.removed

    def __add__(self, other: "Counts") -> "Counts":
        both = {name: [it for it in (count, getattr(other, name)) if it is not None] for name, count in self}
        return Counts(**{name: sum(counts) for name, counts in both.items() if counts})


class Chunks(BaseModel):
    total: int = 0
    completed: int = 0
    failed: int = 0

    def __add__(self, other: "Chunks") -> "Chunks":
        return Chunks(**{name: count + getattr(other, name) for name, count in self})


class Phase(BaseModel):
    name: PhaseName
    status: Literal["running", "success", "failed"] = "running"
    started_at: datetime
    duration_ms: int | None = None
    counts: dict[str, int] = {}


class RunFlags(BaseModel):
    """What a person may choose for an ordinary run."""

    dry_run: bool = False
    limit: int | None = Field(None, ge=1)
    full: bool = False
    allow_removals: bool = False
    allow_changes: bool = False


class RunOptions(RunFlags):
    """A job hands them down to its subtasks, and a run of many tables to its tables."""

    purpose: Purpose = "transfer"
    """Whatever it is, a run with `dry_run` writes nothing. So a verification is a dry run, and its repair is none."""
    sample: int | None = None
    """A verification looks at only so many records."""
    undoes: str | None = None
    """The id of the run that an undo takes back."""


Values = Annotated[dict[str, Scalar], FromJsonText, ToJsonText]


class Given(BaseModel):
    """The parameters that a run starts with. Those of a person or a webhook count as assigned by a parent."""

    static: Values = {}
    assigned: Values = {}


class Round(BaseModel):
    """One way through all the slices of a loop. It takes several runs if a quota cuts it."""

    id: str
    whole: bool = True
    """Whether each slice so far was read in full, so that a record which none had has left the source."""
    given: int = 0
    """How many records they had."""
    labels: dict[str, str] = {}
    """The `loop_value` of those that lack many records, by the ledger's name for them."""


class Loop(BaseModel):
    """How far a looped run has come, so that it can go on from there."""

    total: int = 0
    done: int = 0
    value: str | None = None
    """The `loop_value` of the slice that began last."""
    counts: Counts = Counts()
    chunks: Chunks = Chunks()
    pages: dict[str, int] = {}
    """Like the counts and the chunks, of the slices that are done: how many pages each of the run's lists has."""
    round: Round | None = None


class Parent(BaseModel):
    """The step of a job's run that made a run."""

    run_id: str
    slice: int
    place: str
    runs: list[str]
    tasks: list[str]
    """The ids of the runs above, and the uids of their tasks, from the top down."""


class Work(BaseModel):
    """What an executor does for a job: one step, or listing the files of its loop. Or for many tables."""

    step: Step | None = None
    files: LoopFiles | None = None
    tables: Literal["list", "link"] | None = None
    params: dict[str, Scalar]


class StepResult(BaseModel):
    assigned: Values = {}
    stops: bool = False
    rows: int | None = None
    files: list[str] = []


class StepRun(BaseModel):
    """A step that has begun, as its job last saw it."""

    place: str
    status: Status
    run_id: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    error: Error | None = None
    counts: Counts = Counts()
    result: StepResult = StepResult()


Lift = Literal["allow_removals", "allow_changes"]


class Stopped(BaseModel):
    """A run that has a preview, somewhere below a job's run or one of many tables."""

    run_id: str
    task_uid: str
    lifts: list[Lift]
    step: str | None = None
    """The run directly below, which is this one or leads to it."""


class ApprovalState(BaseModel):
    state: Literal["pending", "approved", "expired"] = "pending"
    """`expired`: later runs have overtaken the preview, and it is deleted."""
    counts: Counts
    """What the preview would do."""
    by: str | None = None
    at: datetime | None = None
    run: str | None = None
    """The one that carries it out."""


class Approval(ApprovalState):
    """Of a run that a guard has stopped, and that has kept a preview."""

    lifts: list[Lift] = []
    parts: list[Stopped] = []


class JobState(BaseModel):
    spec: Annotated[Job, FromJsonText, ToJsonText]
    """As it was when the run began. An edit changes only later runs."""
    zone: str
    revision: int = 0
    """Rises with each change, so that of two schedulers only one makes it."""
    files: list[str] | None = None
    steps: list[StepRun] = []
    """Of the present slice."""
    approved: list[StepRun] = []
    """The stopped steps of an earlier run, which this one carries out in its first slice."""


class TablesProgress(BaseModel):
    stage: Literal["listing", "writing", "linking"] = "listing"
    total: int = 0
    done: int = 0
    unchanged: int = 0
    failed: int = 0
    skipped: int = 0
    """Like the two before, among those that are done."""


class TablesState(TablesProgress):
    timeout_ms: int
    revision: int = 0
    looked_at: datetime | None = None


class UndoState(BaseModel):
    paused: list[str] = []
    """The ids of the tasks that it has paused."""
    runs: list[tuple[str, str]] = []
    """Of a job or of many tables: the runs to undo, in this order, each with its task's uid."""
    done: int = 0
    revision: int = 0


class Run(Document):
    """While it runs, its executor stores counts, chunks and phases after each step, for progress bars."""

    id: str = Field(alias="_id")
    task_uid: str
    kind: Literal["transfer", "upkeep", "job", "step"] = "transfer"
    """Upkeep only applies the task's stored requests, and goes ahead of the queue. A job is advanced by the
    schedulers, with no lease, and a step is work that it has handed to an executor.
    """
    number: int
    """From the task's counter. A task's runs start in this order."""
    trigger: Trigger
    slot: datetime | None = None
    """The slot or the retry that made this run. If several slots were missed, the first."""
    follows: int | None = None
    """Of a scheduled run: the number of the last run whose end the timer knew."""
    trigger_date: datetime | None = None
    """What relative dates count from, and a subtask's is its top run's. Unset: `queued_at`."""
    mode: Mode = "production"
    options: RunOptions = RunOptions()
    continuous: bool = False
    """It follows its source batch by batch, and takes none of the slots that other runs have."""
    following: Following | None = None
    previewed: str | None = None
    """The dry run that this one carries out, or that its job does. It removes nothing that was not shown there."""
    exact: bool = False
    """It carries an approval out, and sends nothing that `previewed` did not show. A dry run notes all for that."""
    approval: Approval | None = None
    given: Given = Given()
    parent: Parent | None = None
    work: Annotated[Work, FromJsonText, ToJsonText] | None = None
    status: Status = Status.QUEUED
    queued_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None
    traceparent: TraceParent

    token: int | None = None
    """The fencing token of the executor that holds the run. A rescue clears it."""
    lease_until: datetime | None = None
    """By the database's clock."""
    rescues: int = 0
    cancel_requested: bool = False
    """Set on a running run; its executor then stops it."""
    settled: bool = False
    """Whether the scheduler has acted on the run's end."""
    noticed: bool = False
    """Whether the notifier has."""

    task_version: int | None = None
    counts: Counts = Counts()
    chunks: Chunks = Chunks()
    loop: Loop | None = None
    job: JobState | None = None
    tables: TablesState | None = None
    """A run of many tables is of the kind `job`, and has this in place of `job`."""
    undo: UndoState | None = None
    """An undo of the kind `job` has this in place of both."""
    part: Pass | None = None
    """Of one table, within such a run."""
    result: StepResult | None = None
    phases: list[Phase] = []
    error: Error | None = None
    warnings: list[str] = []
    schema_changes: list[SchemaChange] = []
    idle: bool = False
    """It had nothing to do, or was skipped for a dependency."""

    @property
    def listed(self) -> bool:
        return self.kind in LISTED_KINDS

    @property
    def counts_for_task(self) -> bool:
        """Whether it says how its task fares."""
        is_real = self.mode == "production" and not self.options.dry_run
        return self.listed and is_real and self.options.purpose == "transfer"

    @property
    def backs_off(self) -> bool:
        """Whether its task rests after it. A few tables that fail must not hold up the others."""
        tables = self.tables
        return self.status == Status.FAILED and not (tables and 0 < tables.failed < tables.done - tables.skipped)

    @property
    def triggered_at(self) -> datetime:
        return self.trigger_date or self.queued_at

    @property
    def scope(self) -> str:
        return scope_of(self.task_uid, self.mode)
