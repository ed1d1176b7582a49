"""What the routes for pulling and exporting take and give."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from syncline_common.specs.values import Id, Spec
from syncline_scheduler.catalog.models import MAX_ENTRIES, FolderPath, Kind, Project


class Pull(Project):
    """`POST /v1/pull`: the project's files, as they are now."""

    force: bool = False
    """Where both have changed the same key, the console's edit wins."""
    dry_run: bool = False
    """Do not note that the files now hold the edits."""


class FileChange(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    kind: Kind
    id: str
    paths: list[list[str]]
    """The keys to take from `content`, or to remove if it lacks them. An empty path is the whole."""
    content: dict[str, Any] | None
    """With `${NAME}` for each credential. Null if the object was deleted."""


class Pulled(BaseModel):
    changes: list[FileChange]
    warnings: list[str]


class Export(Spec):
    """`POST /v1/export`."""

    tasks: list[Id] | None = Field(None, max_length=MAX_ENTRIES)
    """Only these, with the channels and tasks that they need."""
    unsaved: dict[str, Any] | None = None
    """A task to export in place of the saved one, likewise."""
    folder: FolderPath | None = None
    """Where the files go, so that relative paths still lead to the same place."""


class Exported(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    workspace: dict[str, Any]
    """The contents of `syncline.yaml`."""
    channels: dict[str, dict[str, Any]]
    """Each file's contents, by id."""
    tasks: dict[str, dict[str, Any]]
    variables: list[str]
    """The names that stand for credentials."""
    warnings: list[str]
