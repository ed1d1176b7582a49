"""Takes the keys out of the binary log's events. Whatever it cannot follow row by row changes the whole table."""

import re
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from syncline_connectors.logs import TableChanges
from syncline_connectors.systems.mysql.columns import Column
from syncline_connectors.systems.mysql.rows import Stored, images, layout_of, packed_number, speller

HEADER = struct.Struct("<IBIIIH")
"""An event's time, type, server, size, end in its file, and flags."""
ROTATE, FORMAT = 4, 15
_QUERY, _LOAD, _TABLE_MAP, _INCIDENT, _PACKED_TRANSACTION, _PACKED_QUERY = 2, 18, 19, 26, 40, 165
_INSERTS, _UPDATES, _DELETES = (23, 30, 166, 169), (24, 31, 39, 167, 170), (25, 32, 168, 171)
_ROWS = frozenset((*_INSERTS, *_UPDATES, *_DELETES))
_PLAIN_ROWS = (23, 24, 25, 30, 31, 32)
_HARMLESS = re.compile(r"(BEGIN|COMMIT|ROLLBACK|SAVEPOINT|XA (START|END|ROLLBACK)|ANALYZE|FLUSH|GRANT|REVOKE)\b", re.I)
_DEFINING = re.compile(r"\b(CREATE|ALTER|DROP|RENAME|TRUNCATE|OPTIMIZE|REPAIR)\b|\ASET PASSWORD", re.I)
Name = tuple[str, str]
"""A database and a table."""


@dataclass
class Watched:
    """A table whose rows matter: it is followed, or a foreign key passes its changes on to one that is."""

    columns: list[Column]
    listeners: list[tuple[TableChanges, list[int]]] = field(default_factory=list)
    """Each with the numbers of its key's columns."""
    on_delete: list[TableChanges] = field(default_factory=list)
    on_update: list[tuple[TableChanges, list[int]]] = field(default_factory=list)
    """Each with the numbers of the columns that are referred to."""

    def everything(self, at: datetime, why: str = "") -> None:
        for changes in (*(each for each, _ in (*self.listeners, *self.on_update)), *self.on_delete):
            changes.everything(at, why)


class Decoder:
    def __init__(self, watched: Mapping[Name, Watched], *, folds_names: bool) -> None:
        self._watched, self._folds = watched, folds_names
        self._mapped: dict[bytes, tuple[Watched, bytes]] = {}
        self._layouts: dict[bytes, list[Stored]] = {}
        self.has_definitions = False
        """Whether a statement may have changed a table's columns or foreign keys."""

    def everything(self, at: datetime, why: str) -> None:
        self.has_definitions = True
        for table in self._watched.values():
            table.everything(at, why)

    def feed(self, kind: int, seconds: int, body: bytes) -> None:
        try:
            self._feed(kind, seconds, body)
        except (struct.error, LookupError, ValueError):
            self.everything(datetime.fromtimestamp(seconds, UTC), "an event of the binary log cannot be read")

    def _feed(self, kind: int, seconds: int, body: bytes) -> None:
        if kind == _TABLE_MAP:
            self._table_map(body)
        elif kind in _ROWS and body[:6] in self._mapped:
            (table, about), at = self._mapped[body[:6]], datetime.fromtimestamp(seconds, UTC)
            try:
                self._rows(table, about, kind, body, at)
            except (ValueError, LookupError, StopIteration):
                table.everything(at)
        elif kind == _QUERY:
            size, _, more = struct.unpack_from("<BHH", body, 8)
            self._statement(body[14 + more + size :].decode(errors="replace"), seconds)
        elif kind in (_LOAD, _INCIDENT, _PACKED_TRANSACTION, _PACKED_QUERY):
            self.everything(datetime.fromtimestamp(seconds, UTC), "the binary log is compressed, or lacks rows")

    def _statement(self, text: str, seconds: int) -> None:
        if _HARMLESS.match(text):
            return None
        at = datetime.fromtimestamp(seconds, UTC)
        if not _DEFINING.search(text[:500]):
            # Triggers and routines hide which tables it changes. An XA's rows are logged long before they are visible.
            return self.everything(at, "the binary log has a statement, or an XA commit, in place of rows")
        self.has_definitions, text = True, text.casefold()
        for (schema, name), table in self._watched.items():
            for word in (name, *([schema] if re.search(r"drop\s+(database|schema)", text) else [])):
                word = word.casefold().replace("`", "``")
                if word in text and re.search(rf"(?<![\w$]){re.escape(word)}(?![\w$])", text):
                    table.everything(at, "it was truncated or altered")
        return None

    def _table_map(self, body: bytes) -> None:
        at = 10 + body[8]
        name = body[9 : at - 1].decode(), body[at + 1 : at + 1 + body[at]].decode()
        if table := self._watched.get((name[0].lower(), name[1].lower()) if self._folds else name):
            self._mapped[body[:6]] = table, body[at + 2 + body[at] :]
        else:
            self._mapped.pop(body[:6], None)

    def _layout(self, about: bytes) -> list[Stored]:
        if about not in self._layouts:
            count, at = packed_number(about, 0)
            size, start = packed_number(about, at + count)
            self._layouts[about] = layout_of(about[at : at + count], about[start : start + size])
        return self._layouts[about]

    def _rows(self, table: Watched, about: bytes, kind: int, body: bytes, at: datetime) -> None:
        for changes in table.on_delete if kind in _DELETES else ():
            changes.everything(at)
        listeners = [(changes, key) for changes, key in table.listeners if changes.keys is not None]
        referring = [each for each in table.on_update if each[0].keys is not None] if kind in _UPDATES else []
        if not (listeners or referring):
            return
        layout = self._layout(about)
        # MariaDB has hidden columns after the others.
        if kind not in _PLAIN_ROWS or len(layout) < len(table.columns):
            raise ValueError("packed or partial rows, or other columns")
        start = 8 + int.from_bytes(body[8:10], "little") if kind >= 30 else 8
        wanted = {number for _, numbers in (*listeners, *referring) for number in numbers}
        rows = list(images(body, start, layout, wanted, paired=kind in _UPDATES))
        for old, new in zip(rows[::2], rows[1::2], strict=True) if kind in _UPDATES else ():
            for changes, numbers in referring:
                if not numbers or any(number in new and old.get(number, ...) != new[number] for number in numbers):
                    changes.everything(at)
            # A minimal image has only the columns that were set.
            new.update(old | new)
        for changes, key in listeners:
            spellers = [speller(layout[number], table.columns[number]) for number in key]
            if not key or None in spellers:
                changes.everything(at, "the type of its key is not read from the log" if key else "")
            else:
                _add(changes, rows, [(n, spell) for n, spell in zip(key, spellers, strict=True) if spell], at)


def _add(
    changes: TableChanges,
    rows: list[dict[int, bytes | None]],
    key: list[tuple[int, Callable[[bytes], str]]],
    at: datetime,
) -> None:
    for row in rows:
        parts = tuple([spell(value) for number, spell in key if (value := row[number]) is not None])
        if len(parts) == len(key):
            changes.add(parts, at)
