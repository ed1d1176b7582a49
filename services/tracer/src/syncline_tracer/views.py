"""What the traces API answers. Lists come as a `paging.Page` of these."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from syncline_common.bus.outcomes import Detail, FailureStatus, State
from syncline_common.service.paging import Page
from syncline_common.stores.documents import Mode

Fields = dict[str, Any]
Provenance = Literal["source", "task", "edited", "sync", "transform", "query", "forgotten", "lookup"]


class View(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, validate_by_name=True, serialize_by_alias=True)


class RecordError(View):
    code: str
    message: str
    field: str | None = None
    value: str | None = None


class Content(View):
    """One entry of a trace's history."""

    number: int
    """Rises with each new content. A diff's `from` and `to` take it."""
    at: datetime
    run: str
    task_version: int
    recipe: str | None = Field(None, exclude=True)
    origin: str | None
    read: Fields | None
    written: Fields | None
    """With an error, this is what the task tried to write."""
    found: str | None = Field(None, exclude_if=lambda found: found is None)
    """Of a repair: what a verification found in the destination."""
    error: RecordError | None


class Trace(View):
    id: str
    task: str
    mode: Mode
    source_channel: str | None
    channel: str | None
    record: str | None
    key: str
    link: str | None
    state: State
    detail: Detail | None
    reason: str | None
    error: RecordError | None
    present: bool
    """False once the record has left the source."""
    executed_at: datetime | None
    changed_at: datetime | None
    history: list[Content]
    """Newest first."""
    searchable: Fields | None = None
    """The `searchable` fields that the task does not send, if they were read after the newest content."""


class TracePage(Page[Trace]):
    indexing: list[str] = Field([], description="Of a search: the tasks that are being indexed, and so may have more.")


class FieldChange(View):
    field: str
    change: Literal["added", "removed", "changed"]
    old: Any
    new: Any


class Diff(View):
    """The fields that differ between two contents of a trace."""

    trace: str
    from_: int | None = Field(alias="from")
    """Null when no earlier content is kept, and then every field is `added`."""
    to: int | None
    """Null when the trace has no content."""
    read: list[FieldChange]
    written: list[FieldChange]


class FieldStory(View):
    """How one written field came by its value."""

    field: str
    value: Any
    expression: str | None
    """The mapping that wrote the value. Null for a constant, and for a field that is only passed on."""
    expression_exact: bool = True
    """False if it is today's mapping: the task was edited since, and the one of that time was not kept."""
    inputs: Fields
    """The fields, as read, that the value is made from."""
    altered: bool
    """The task wrote something other than what it read."""
    changed: bool
    """The task's latest change to the record changed this field."""
    previous: Any
    """The value before `since`, if `cause` is set."""
    undone: bool = False
    """An undo has put the value back, so it has no inputs."""
    cause: Literal["source", "task", "undo"] | None
    """Why it last changed: its inputs did, the task made something else of the same inputs, or a run was undone.
    Null if the history holds no other value."""
    since: datetime
    since_run: str
    since_exact: bool
    """False when the value may be older than the history reaches."""


class Hop(View):
    """What one task did to a record."""

    trace: Trace
    read: Fields | None
    """As last read."""
    written: Fields | None
    """As last written without an error."""
    origin: str | None = None
    """Where that was read."""
    fields: list[FieldStory]
    """The written fields that the task altered or last changed."""
    other_fields: list[FieldStory] = []


class LookedUp(View):
    """Where a lookup has read a value."""

    name: str
    channel: str | None
    """Null for `values` in the task."""
    object: str | None
    """Null for a query."""
    row: Fields
    """The fields that the row was matched on. Empty for a list."""


class Input(View):
    """A field that a value was made from."""

    field: str
    value: Any
    provenance: Provenance
    """`source`: no task had written it, so it began there. `task`: a later step tells which did. `edited`: a task
    had written another value. The others say why it cannot be told."""
    lookup: LookedUp | None = None


class Overwrite(View):
    task: str
    field: str
    value: Any
    at: datetime


class Step(View):
    """One task's part in a value's way."""

    task: str
    trace: str
    record: str | None
    key: str
    """Beyond a lookup, the way is that of another record."""
    channel: str | None
    object: str
    source_channel: str | None
    origin: str | None
    at: datetime
    run: str
    story: FieldStory
    inputs: list[Input]
    displaced: bool
    """An edit or another task has replaced what came this way, so the present value did not begin here."""
    overwritten: Overwrite | None
    """The last write to this field, if that came later and has another value."""


class Record(View):
    record: str
    key: str
    tasks: list[Hop]
    """In the order in which data flows between their channels."""
    way: list[Step] = []
    """With `task` and `field`: that value's way back. Each step comes before those that fed it."""


class Failure(View):
    """A record's last failure."""

    trace: str | None
    task: str
    record: str | None
    key: str | None
    """Null, like `trace`, for a row that is malformed or has no key."""
    origin: str | None
    link: str | None
    status: FailureStatus
    code: str
    message: str
    field: str | None
    value: str | None
    attempts: int
    set_aside: bool
    at: datetime
    run: str
    payload: Content | None
    """The content that failed, while the history still holds it."""


class FailureCount(View):
    task: str
    code: str
    pending: int = 0
    ignored: int = 0
    resolved: int = 0
