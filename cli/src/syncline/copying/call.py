"""What a copy is asked to do, and what it gives back."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from pydantic import BaseModel, computed_field

from syncline.errors import CommandError, WrongCall
from syncline_common.specs.destination import Destination
from syncline_common.specs.source import Source, TypeName
from syncline_common.specs.values import FileFormat
from syncline_common.stores.run_items import FailedRecord, Previewed
from syncline_common.stores.run_models import Counts, Error
from syncline_common.stores.schema_changes import SchemaChange

REASON_COLUMNS = ("_origin", "_error_code", "_error")
"""What a file of rejects adds to each row."""
_TASK_KEYS = ("duplicates", "chunk_size", "retries", "checks", "removal_guard", "change_guard", "on_schema_change")
_NEED_A_TASK = ("cursor", "bookmark", "consume", "version", "modified_at", "drained", "min_age", "bad_rows")
_HAVE_FLAGS = {"object": "object", "query": "query", "types": "types", "action": "append", "match": "key"}


@dataclass(frozen=True, repr=False)
class Call:
    """The arguments of `syncline.copy`, but for the two sides."""

    table: str | None = None
    objects: Sequence[str] = ()
    exclude: Sequence[str] = ()
    query: str | None = None
    key: Sequence[str] = ()
    map: Mapping[str, str] = field(default_factory=dict)
    where: str | None = None
    types: Mapping[str, str] = field(default_factory=dict)
    format: str | None = None
    delete: bool = False
    append: bool = False
    dry_run: bool = False
    allow_removals: bool = False
    allow_changes: bool = False
    rejects: str | os.PathLike[str] | None = None
    save: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    on_progress: Callable[[str, str, int, float | None], None] = lambda *_: None
    """Gets the table, the phase, the rows read, and the share that is written."""

    def __post_init__(self) -> None:
        if self.append and (self.key or self.delete):
            raise WrongCall("--append adds every row without looking, so it takes neither --key nor --delete.")
        if self.query and self.objects:
            raise WrongCall("Give either --object or --query.")
        if self.format not in (None, *get_args(FileFormat)):
            raise WrongCall(f"--format is one of {', '.join(get_args(FileFormat))}.")
        for name, kind in self.types.items():
            if kind not in get_args(TypeName):
                raise WrongCall(f'--types gives {name} the type "{kind}". The types: {", ".join(get_args(TypeName))}.')
        for name in self.settings:
            first, _, rest = name.partition(".")
            if first not in _TASK_KEYS and not (first in ("source", "destination") and rest):
                raise WrongCall(f"--set takes source.KEY, destination.KEY, or one of {', '.join(_TASK_KEYS)}.")
            if first not in _TASK_KEYS and rest in _HAVE_FLAGS:
                flag = "table" if name == "destination.object" else _HAVE_FLAGS[rest]
                raise WrongCall(f"Use --{flag} in place of --set {name}.")
            if first not in _TASK_KEYS and rest.partition(".")[0] in (*_NEED_A_TASK, "channel", "create_table"):
                raise WrongCall(f"A copy takes no {name}. Make it a task with --save, and set that there.")

    def keys_of(self, role: str) -> dict[str, Any]:
        """What `settings` has for the transfer's `source` or `destination`."""
        return {name: value for name, value in self._under(role).items() if _is_of_transfer(role, name)}

    def channel_settings(self, role: str) -> dict[str, Any]:
        return {name: value for name, value in self._under(role).items() if not _is_of_transfer(role, name)}

    @property
    def task_keys(self) -> dict[str, Any]:
        return {name: value for name, value in self._nested.items() if name in _TASK_KEYS}

    def _under(self, role: str) -> dict[str, Any]:
        return dict(self._nested.get(role, {}))

    @property
    def _nested(self) -> dict[str, Any]:
        nested: dict[str, Any] = {}
        for name, value in self.settings.items():
            (*above, last), holder = name.split("."), nested
            for step in above:
                if not isinstance(holder := holder.setdefault(step, {}), dict):
                    raise WrongCall(f"--set gives both {step} and a part of it. Remove one.")
            holder[last] = [value] if name == "checks" and isinstance(value, str) else value
        return nested


def _is_of_transfer(role: str, name: str) -> bool:
    return name in (Source if role == "source" else Destination).model_fields or name in ("schema", "prefix")


class Failure(FailedRecord):
    table: str
    """The destination's."""


class TableResult(BaseModel):
    source: str
    destination: str
    key: list[str] = []
    types: dict[str, str] = {}
    """Those that were chosen for a text file's columns, or given."""
    made: bool = False
    """The table was missing."""
    counts: Counts = Counts()
    preview: list[Previewed] = []
    error: Error | None = None


class CopyResult(BaseModel):
    dry_run: bool = False
    tables: list[TableResult] = []
    failures: list[Failure] = []
    """The first 10,000. `counts.failed` and the file of rejects cover all."""
    warnings: list[str] = []
    schema_changes: list[SchemaChange] = []
    saved: list[str] = []
    """The files that `save` wrote."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def counts(self) -> Counts:
        return sum((table.counts for table in self.tables), Counts())

    @computed_field  # type: ignore[prop-decorator]
    @property
    def error(self) -> Error | None:
        """That of the first table which did not go through."""
        return next((table.error for table in self.tables if table.error), None)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Literal["success", "partial_success", "failed"]:
        return "failed" if self.error else "partial_success" if self.counts.failed else "success"


class CopyFailed(CommandError):
    """A table did not go through. `result` tells what was written before."""

    def __init__(self, result: CopyResult) -> None:
        failed = [table for table in result.tables if table.error]
        named = len(result.tables) > 1
        super().__init__("\n".join(f"{each.source}: " * named + each.error.message for each in failed if each.error))
        self.result = result
