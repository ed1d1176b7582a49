"""A ready list, such as an account's campaigns, whose records can also be written."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from syncline_common.codes import RecordCode
from syncline_common.specs.destination import Action, Destination
from syncline_connectors.business.store import Store, blanked
from syncline_connectors.errors import InvalidTask, UnreadableSource
from syncline_connectors.fields import Field
from syncline_connectors.kit.records.calls import refused
from syncline_connectors.kit.records.matching import Record, same
from syncline_connectors.kit.records.nesting import nested
from syncline_connectors.kit.reports.report import Column, Report
from syncline_connectors.protocol import Answer

WHOLE = "__whole"
"""In a row: the system's own record."""


@dataclass(frozen=True)
class Attribute(Column):
    """A column that can be written."""

    _: KW_ONLY
    required: bool = False
    fixed: bool = False
    """Only a new record can be given it."""
    choices: tuple[str, ...] = ()
    """They may be written in any letter case."""
    back: Callable[[Any], object] | None = None
    """The reverse of `convert`."""

    @property
    def field(self) -> Field:
        return super().field.model_copy(update={"writable": True, "required": self.required})

    def sent(self, value: object) -> object:
        """Raises ValueError."""
        if value is None:
            if self.required:
                raise ValueError("cannot be empty")
            return None
        if self.choices and value not in self.choices:
            raise ValueError(f"must be one of {', '.join(self.choices)}")
        return self.back(value) if self.back else value


class ListedStore(Store):
    """`search` and `get` give `rows`, and `send` takes the `values` of each item's record."""

    def __init__(self, report: Report[Any], concurrency: int) -> None:
        self.description = report.described.model_copy(update={"stable_ids": True})
        self.columns, self.concurrency = {column.name: column for column in report.columns}, concurrency
        self.case_sensitive = frozenset(self.columns)
        self._attributes = {name: column for name, column in self.columns.items() if isinstance(column, Attribute)}

    def rows(self, records: Iterable[Record]) -> list[Record]:
        try:
            return [
                {name: each.value(record) for name, each in self.columns.items()} | {WHOLE: record}
                for record in records
            ]
        except ValueError as error:
            raise UnreadableSource(f"A record of {self.description.name} cannot be read: {error}.") from None

    def outgoing(self, record: Record) -> Record:
        chosen = (name for name, each in self._attributes.items() if each.choices and record.get(name))
        return blanked(record | {name: record[name].strip().upper() for name in chosen})

    def changes(self, changed: Record, present: Record) -> Record | Answer:
        due = {}
        for name, value in changed.items():
            if name in self._attributes and not self._attributes[name].fixed:
                due[name] = value
            elif not _is_within(value, present.get(name)):
                return refused(f"{name} cannot be changed once the record exists.", name)
        return due and due | {WHOLE: present[WHOLE]}

    def values(self, record: Record) -> Record | Answer:
        """What to send, by the system's own paths."""
        found = {}
        for name in (name for name in record if name in self._attributes):
            try:
                found[self._attributes[name].path or name] = self._attributes[name].sent(record[name])
            except ValueError as error:
                return refused(f"{name} {error}.", name, RecordCode.INVALID_VALUE)
        return found

    def body(self, values: Record, record: Record) -> Record:
        """An object of which one member changes is sent whole, as a patch may replace it."""
        whole, holders = record.get(WHOLE, {}), {path.partition(".")[0] for path in values if "." in path}
        if not whole:
            values = {path: value for path, value in values.items() if value is not None}
        return nested(values, (), {name: whole[name] for name in holders if name in whole})


def _is_within(ours: Any, theirs: Any) -> bool:
    """A system adds members of its own to a structure, and leaves out those that are empty."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return all(_is_within(value, theirs.get(name)) for name, value in ours.items())
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_is_within, ours, theirs))
    return not ours if theirs is None else ours is None or same(ours, theirs)


def require_action(destination: Destination, *offered: Action) -> None:
    if destination.action not in offered:
        raise InvalidTask(
            f'{destination.object} has no action "{destination.action}". '
            f"Set destination.action to {' or '.join(offered)}."
        )
