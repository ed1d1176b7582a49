"""What is stored in MongoDB and read by more than one service.

Every document carries its workspace and its format version. A release reads every earlier format.
"""

import json
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, TypeAdapter

from syncline_common.specs.task import TaskSpec
from syncline_common.specs.transfer import Transfer
from syncline_common.specs.workspace import WorkspaceSpec
from syncline_common.timetable import Timetable

DEFAULT_WORKSPACE = "default"
Mode = Literal["production", "development"]
MODES: tuple[Mode, ...] = ("production", "development")
Role = Literal["viewer", "operator", "admin"]

_ANY: TypeAdapter[Any] = TypeAdapter(Any)
# Users' names may hold dots and dollars, and their numbers may not fit BSON, so these are stored as JSON text.
FromJsonText = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)
ToJsonText = PlainSerializer(lambda value: _ANY.dump_json(value, exclude_unset=True).decode())


class Document(BaseModel):
    model_config = ConfigDict(validate_by_name=True, use_attribute_docstrings=True, hide_input_in_errors=True)
    collection: ClassVar[str]

    format: Literal[1] = 1
    workspace: str

    @classmethod
    def load(cls, stored: Any) -> Self:
        return cls.model_validate(stored)

    def dump(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True)


def scope_of(task_uid: str, mode: Mode) -> str:
    """Names one ledger and its traces. A development run has a ledger and traces of its own."""
    return task_uid if mode == "production" else f"{task_uid}:{mode}"


class Workspace(Document):
    collection = "workspaces"

    id: str = Field(alias="_id")
    spec: Annotated[WorkspaceSpec, FromJsonText, ToJsonText] = WorkspaceSpec()
    notify_urls: bytes | None = None
    """The URLs of the notification rules' webhooks, sealed."""
    notify_since: datetime | None = None
    """When those rules last changed."""


class Token(Document):
    collection = "tokens"

    digest: str = Field(alias="_id")
    id: str
    name: str
    role: Role
    created_at: datetime
    expires_at: datetime | None = None


class Channel(Document):
    collection = "channels"

    uid: str = Field(alias="_id")
    id: str
    type: str
    name: str | None = None
    sealed: bytes
    """The whole ChannelSpec as JSON, encrypted by the vault."""
    address: str
    """A keyed hash of where the channel points, to notice when it is pointed elsewhere."""
    archived: bool = False
    created_at: datetime
    updated_at: datetime


class Draft(BaseModel):
    """A version of a task that only development runs use."""

    spec: Annotated[TaskSpec, FromJsonText, ToJsonText]
    source_channel_uid: str | None = None
    channel_uid: str | None = None
    resource_size: int
    timeout_ms: int


class Task(Document):
    """Deleting a task deletes this document. Whatever finds no task for its uid is dropped."""

    collection = "tasks"

    uid: str = Field(alias="_id")
    id: str
    spec: Annotated[TaskSpec, FromJsonText, ToJsonText]
    version: int = 1
    draft: Draft | None = None
    published: bool = True
    """False while the task is nothing but its draft. `spec` is then the draft, disabled."""
    record: str | None = None
    source_channel_uid: str | None = None
    channel_uid: str | None = None
    """The destination."""
    hook: str | None = None
    """The secret last part of a webhook task's URL."""
    hook_keys: bytes | None = None
    """The secrets that its calls are signed with, sealed."""
    next_due_at: datetime | None = None
    """The schedule's next slot. It lies in the past while something holds the task up."""
    retry_at: datetime | None = None
    """Set when a run fails. Until the retry is queued, no slot makes a run."""
    archived: bool = False
    created_at: datetime
    updated_at: datetime

    # Saving derives these from the spec and the workspace's settings, so that they can be queried.
    timetable: Timetable | None = None
    enabled: bool = True
    not_before: datetime | None = None
    depends_on: list[str] = []
    resource_size: int = 0
    timeout_ms: int = 6 * 3_600_000

    def stopped(self, now: datetime) -> bool:
        """Whether automatic runs are off."""
        return not self.enabled or (self.not_before or now) > now

    def in_mode(self, mode: Mode) -> Self:
        """The task as a run in this mode has it."""
        if mode == "production" or self.draft is None:
            return self
        record = self.draft.spec.record_type if isinstance(self.draft.spec, Transfer) else None
        return self.model_copy(update=dict(self.draft) | {"record": record})

    @property
    def transfer(self) -> Transfer:
        """The spec of a task that is known to move records, as one with a ledger or traces is."""
        assert isinstance(self.spec, Transfer), f"{self.id} is a job"
        return self.spec


class RequestKind(StrEnum):
    RESTART = "restart"
    IGNORE = "ignore"
    RESOLVE = "resolve"
    ERASE = "erase"
    SET_CURSOR = "set_cursor"
    DROP_LINKS = "drop_links"


class Request(Document):
    """A wish to change a ledger. Any run of the task applies it, in order, and deletes it after the commit."""

    collection = "requests"

    id: str = Field(alias="_id")
    task_uid: str
    scope: str
    number: int
    """From `mongo.next_number(db, workspace, task_uid, "request")`."""
    kind: RequestKind
    keys: list[str] | None = None
    """None is every record to which the kind applies."""
    state: str | None = None
    """Narrows it to records whose trace is in this state."""
    code: str | None = None
    """Narrows it to failures with this code."""
    status: Literal["pending", "ignored"] | None = None
    """Narrows it to failures with this status."""
    keep_link: bool = False
    """For RESTART: a person says that the linked counterpart is the record's, whatever its match values are now."""
    drop_link: bool = False
    """For RESTART: a person says that a changed counterpart is another record. Without either, it stays in doubt."""
    keep: Literal["source", "destination"] | None = None
    """For RESOLVE in a sync: the side whose values end each conflict. Other failures are left alone."""
    cursor: str | None = None
    """For SET_CURSOR; None clears the cursor."""
    created_at: datetime
