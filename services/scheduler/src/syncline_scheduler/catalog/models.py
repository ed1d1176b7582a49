"""What the catalog's routes take and give."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from syncline_common.faults import Fault
from syncline_common.runs import Status
from syncline_common.specs.values import Id, Spec

MAX_ENTRIES = 5_000


class Project(Spec):
    """Specs as they were written. `checks.check_project` reads them, so that each fault has its path."""

    workspace: dict[str, Any] | None = None
    """The contents of `syncline.yaml`. Omitted: the settings stay as they are."""
    channels: list[dict[str, Any]] = Field([], max_length=MAX_ENTRIES)
    tasks: list[dict[str, Any]] = Field([], max_length=MAX_ENTRIES)


class Apply(Project):
    """`POST /v1/apply`."""

    edit: bool = False
    """These are edits, as the console makes them, and not a project's files."""
    dry_run: bool = False
    """Answer as a save would, and save nothing."""
    draft: bool = False
    """Save the tasks as drafts, which only development runs use."""
    prune: bool = False
    """Archive the channels and tasks that are not given."""
    same_system: list[Id] = []
    """Channels whose new address is the same system, so that their links hold."""
    drop_links: list[Id] = []
    """Channels whose new address is another system, so that their links are forgotten."""


class Changes(BaseModel):
    """Ids, by what the save did to them. What is revived or renamed counts as changed."""

    created: list[str] = []
    changed: list[str] = []
    unchanged: list[str] = []
    archived: list[str] = []


class Applied(BaseModel):
    dry_run: bool
    draft: bool = False
    workspace: Literal["changed", "unchanged"] = "unchanged"
    channels: Changes = Changes()
    tasks: Changes = Changes()
    warnings: list[Fault] = []


class WorkspaceView(BaseModel):
    id: str
    spec: dict[str, Any]


class ChannelView(BaseModel):
    id: str
    type: str
    name: str | None
    settings: dict[str, Any] | None
    """Without credentials. Null if they cannot be read, and then `warnings` says why."""
    development: dict[str, Any] | None
    """The settings that a development run uses, if the channel has such."""
    archived: bool
    warnings: list[str]
    created_at: datetime
    updated_at: datetime


class TaskView(BaseModel):
    id: str
    name: str | None
    version: int
    source_channel: str | None
    channel: str | None
    """The destination."""
    record: str | None
    spec: dict[str, Any]
    """As it was saved, so it can be edited and put back."""
    draft: dict[str, Any] | None
    """The spec that a development run uses, if that differs."""
    published: bool
    """False if the task is nothing but its draft."""
    archived: bool
    written: bool
    """It has written, so its source channel, destination, action and key are fixed."""
    status: Status | None
    """Of the last run that ended. Dry runs do not count."""
    status_since: datetime | None
    last_run: str | None
    last_started_at: datetime | None
    last_ended_at: datetime | None
    running_run: str | None
    next_due_at: datetime | None
    """The next slot, or the retry after a failure. The schedule's preview also knows the maintenance window."""
    paused: bool
    """By itself, or with its workspace or all executors."""
    webhook_url: str | None
    """Null for a viewer, because whoever knows it can start runs."""
    warnings: list[str]
    created_at: datetime
    updated_at: datetime


class Integration(BaseModel):
    """The tasks between two channels, in either direction."""

    channels: tuple[str, str]
    tasks: list[TaskView]
