"""What the catalog's routes take and give."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from syncline_common.service.faults import Fault
from syncline_common.specs.values import Id, Spec
from syncline_common.stores.run_models import Status

MAX_ENTRIES = 5_000
FolderPath = Annotated[str, Field(pattern=r"^/[^\x00]*$", max_length=4_096)]
Kind = Literal["settings", "rule", "channel", "task"]


class Project(Spec):
    """Specs as they were written. `checks.check_project` reads them, so that each fault has its path."""

    workspace: dict[str, Any] | None = None
    """The contents of `syncline.yaml`. Omitted: the settings stay as they are."""
    channels: list[dict[str, Any]] = Field([], max_length=MAX_ENTRIES)
    tasks: list[dict[str, Any]] = Field([], max_length=MAX_ENTRIES)
    folder: FolderPath | None = None
    """Where the files are. Relative paths start there, if the workspace may reach it."""


class Apply(Project):
    """`POST /v1/apply`."""

    edit: bool = False
    """These are edits, as the console makes them, and not a project's files."""
    dry_run: bool = False
    """Answer as a save would, and save nothing."""
    draft: bool = False
    """Save the tasks as drafts, which only development runs use."""
    prune: bool = False
    """Archive the channels and tasks that came from files, and are not given."""
    force: bool = False
    """The files win over the console's edits and deletions."""
    diff: bool = False
    """List the differences in the answer."""
    same_system: list[Id] = []
    """Channels whose new address is the same system, so that their links hold."""
    drop_links: list[Id] = []
    """Channels whose new address is another system, so that their links are forgotten."""

    @model_validator(mode="after")
    def _an_edit_has_no_files(self) -> Self:
        if self.edit and (self.prune or self.force or self.diff or self.folder):
            raise ValueError("prune, force, diff and folder are for a project's files, not for an edit")
        return self


class Changes(BaseModel):
    """Ids, by what the save did to them. What is revived or renamed counts as changed."""

    created: list[str] = []
    changed: list[str] = []
    unchanged: list[str] = []
    archived: list[str] = []


class Kept(BaseModel):
    """What stays as the console has it, although the files say otherwise."""

    kind: Kind
    id: str
    why: Literal["edited", "deleted", "no_file"]
    keys: list[str] = []
    """Those that were edited."""


class Difference(BaseModel):
    """Credentials are `***`, and what is not set is null."""

    kind: Kind
    id: str
    path: list[str]
    saved: Any
    file: Any


class Applied(BaseModel):
    dry_run: bool
    draft: bool = False
    workspace: Literal["changed", "unchanged"] = "unchanged"
    channels: Changes = Changes()
    tasks: Changes = Changes()
    kept: list[Kept] = []
    differences: list[Difference] = []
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
    differs_from_file: list[str] = []
    """The keys that were edited since its file was last applied or pulled."""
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
    has_tables: bool
    """It has `source.objects`. `GET /v1/tasks/{id}/tables` lists its tables' transfers."""
    part_of: str | None = None
    """Of a table's transfer: the task that is edited and scheduled in its place."""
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
    lag_seconds: float | None = None
    """Of a continuous task that is enabled: the age of the oldest change that may not have been sent."""
    paused: bool
    """By itself, or with its workspace or all executors."""
    webhook_url: str | None
    """Null for a viewer, because whoever knows it can start runs."""
    differs_from_file: list[str] = []
    """The keys that were edited since its file was last applied or pulled."""
    warnings: list[str]
    created_at: datetime
    updated_at: datetime


class Integration(BaseModel):
    """The tasks between two channels, in either direction."""

    channels: tuple[str, str]
    tasks: list[TaskView]
