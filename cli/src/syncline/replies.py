"""The shapes of the API's replies. They are plain JSON: models would bring pydantic into the start of every command.

A time is ISO 8601 text in UTC. A later release may add keys.
"""

from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar

Item = TypeVar("Item")
Mode = Literal["production", "development"]
Status = Literal["queued", "running", "success", "partial_success", "failed", "cancelled", "skipped"]
State = Literal["neutral", "created", "modified", "removed", "failed"]
FailureStatus = Literal["pending", "ignored", "resolved"]
Fields = dict[str, Any]


class Page(TypedDict, Generic[Item]):
    items: list[Item]
    next: str | None
    """Pass it as `cursor` to go on."""


class Error(TypedDict):
    code: str
    message: str


class Counts(TypedDict):
    read: int
    created: int
    modified: int
    removed: int
    neutral: int
    skipped: int
    """Counted within neutral."""
    failed: int
    matching: NotRequired[int]
    """Like those below, only of a run that has verified its destination."""
    missing: NotRequired[int]
    different: NotRequired[int]
    extra: NotRequired[int]
    excused: NotRequired[int]
    unowned: NotRequired[int]


class Chunks(TypedDict):
    total: int
    completed: int
    failed: int


class RunOptions(TypedDict):
    dry_run: bool
    limit: int | None
    full: bool
    allow_removals: bool
    allow_changes: bool
    purpose: Literal["transfer", "verify", "undo"]
    sample: int | None
    undoes: str | None


class Approval(TypedDict):
    state: Literal["pending", "approved", "expired"]
    counts: Counts
    """What the preview would do."""
    by: str | None
    at: str | None
    run: str | None


class Run(TypedDict):
    id: str
    task: str
    status: Status
    trigger: str
    counts: Counts
    error: Error | None
    chunks: Chunks
    phases: list[Fields]
    steps: list[Fields]
    loop: Fields | None
    tables: Fields | None
    parent_run: str | None
    paused: list[str]
    undone_by: str | None
    warnings: list[str]
    schema_changes: list[Fields]
    mode: Mode
    options: RunOptions
    approval: Approval | None
    """Of a run that a guard has stopped."""
    params: Fields
    task_version: int | None
    trigger_date: str
    queued_at: str
    started_at: str | None
    ended_at: str | None
    duration_ms: int | None
    traced: bool
    """The run has ended, and the traces show all that it did."""


class Totals(TypedDict):
    runs: int
    successful: int
    partial: int
    failed: int
    records_through: int


class Runs(Page[Run]):
    totals: Totals
    """Of the whole filter, not of this page."""


class FailedRecord(Error):
    key: str | None
    link: str | None
    origin: str | None
    field: str | None
    value: str | None


class Failure(FailedRecord):
    task: str
    record: str | None
    status: FailureStatus
    attempts: int
    at: str
    run: str


class FieldChange(TypedDict):
    field: str
    old: Any
    new: Any


class Previewed(TypedDict):
    key: str
    link: str | None
    action: Literal["create", "modify", "remove", "disable", "link", "skip"]
    reason: str | None
    changes: list[FieldChange]


class Content(TypedDict):
    number: int
    at: str
    run: str
    origin: str | None
    read: Fields | None
    written: Fields | None
    error: Error | None


class Trace(TypedDict):
    id: str
    task: str
    record: str | None
    key: str
    link: str | None
    state: State
    reason: str | None
    error: Error | None
    present: bool
    executed_at: str | None
    changed_at: str | None
    history: list[Content]
    """Newest first."""


class Diff(TypedDict):
    trace: str
    to: int | None
    read: list[FieldChange]
    written: list[FieldChange]


class Hop(TypedDict):
    trace: Trace
    read: Fields | None
    written: Fields | None


class Record(TypedDict):
    record: str
    key: str
    tasks: list[Hop]
    way: list[Fields]


class Task(TypedDict):
    id: str
    name: str | None
    version: int
    source_channel: str | None
    channel: str | None
    record: str | None
    has_tables: bool
    part_of: str | None
    spec: Fields
    archived: bool
    paused: bool
    status: Status | None
    last_run: str | None
    running_run: str | None
    next_due_at: str | None
    lag_seconds: float | None
    warnings: list[str]


class Changes(TypedDict):
    created: list[str]
    changed: list[str]
    unchanged: list[str]
    archived: list[str]


class Applied(TypedDict):
    dry_run: bool
    workspace: Literal["changed", "unchanged"]
    channels: Changes
    tasks: Changes
    kept: list[Fields]
    differences: list[Fields]
    warnings: list[Fields]
