"""Takes the keys out of pgoutput's messages, in version 1 of its protocol."""

import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from syncline_connectors.errors import UnreadableSource
from syncline_connectors.logs import TableChanges

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_BEGIN, _COMMIT, _RELATION, _TRUNCATE, _INSERT, _UPDATE, _DELETE = b"BCRTIUD"
_TEXT, _NULL = b"tn"
_PADDED, _USERS_TYPES = 1042, 16384
"""A read drops the padding of char(n). A type of the database's own may be a domain over it."""
_number = struct.Struct("!I").unpack_from


class Listener(NamedTuple):
    """A followed table. A partition's changes are those of each table above it."""

    changes: TableChanges
    key: Sequence[str]


class _Layout(NamedTuple):
    changes: TableChanges
    places: list[int] | None
    """Of the key's columns. None if the log does not have them for a row that is deleted."""
    padded: Sequence[int] = ()


class Decoder:
    def __init__(self, listeners: Mapping[int, Sequence[Listener]], is_visible: Callable[[int], bool]) -> None:
        """`listeners` are by the oid of the table that holds the rows."""
        self._listeners, self._is_visible = listeners, is_visible
        self._layouts: dict[int, list[_Layout]] = {}
        self._at: datetime | None = None
        self.unseen: set[int] = set()
        """The transactions that have committed, but were not yet visible."""
        self.end = self.messages = 0
        """Where the last commit ends."""

    def feed(self, messages: Iterable[bytes]) -> None:
        try:
            self._feed(messages)
        except (struct.error, LookupError, ValueError, OverflowError):
            raise UnreadableSource(
                f"Message {self.messages:,} of this read of the log is not as pgoutput writes it, so nothing was sent. "
                "If that happens again, drop the task's replication slot. The next run then compares every row."
            ) from None

    def _feed(self, messages: Iterable[bytes]) -> None:
        layouts = self._layouts
        for data in messages:
            self.messages += 1
            kind = data[0]
            if kind in (_UPDATE, _INSERT, _DELETE):
                for layout in layouts[_number(data, 1)[0]]:
                    if layout.changes.keys is not None or layout.changes.oldest is None:
                        self._row(layout, data)
            elif kind == _BEGIN:
                micros, xid = struct.unpack_from("!qI", data, 9)
                self._at = _EPOCH + timedelta(microseconds=micros)
                if not self._is_visible(xid):
                    self.unseen.add(xid)
            elif kind == _COMMIT:
                (self.end,) = struct.unpack_from("!Q", data, 10)
            elif kind == _RELATION:
                self._relation(data)
            elif kind == _TRUNCATE:
                for oid in struct.unpack_from(f"!{_number(data, 1)[0]}I", data, 6):
                    for listener in self._listeners.get(oid, ()):
                        listener.changes.everything(self._at, "it was truncated")

    def _relation(self, data: bytes) -> None:
        (oid,) = _number(data, 1)
        at = data.index(0, data.index(0, 5) + 1) + 2
        (count,), at = struct.unpack_from("!H", data, at), at + 2
        identifying: dict[str, tuple[int, int]] = {}
        for place in range(count):
            end = data.index(0, at + 1)
            if data[at] & 1:
                identifying[data[at + 1 : end].decode()] = place, _number(data, end + 1)[0]
            at = end + 9
        padded = [place for place, type_oid in identifying.values() if type_oid == _PADDED or type_oid >= _USERS_TYPES]
        self._layouts[oid] = [
            _Layout(changes, [identifying[name][0] for name in key], padded)
            if key and identifying.keys() >= set(key)
            else _Layout(changes, None)
            for changes, key in self._listeners.get(oid, ())
        ]

    def _row(self, layout: _Layout, data: bytes) -> None:
        """A message has the old row's key, the new row, or both. Each follows a letter."""
        changes, places, padded = layout
        if places is None:
            return changes.everything(self._at)
        both = data[0] == _UPDATE and data[5] != ord("N")
        values, end = _values(data, 6, None if both else max(places) + 1)
        rows = [values]
        if both:
            # A large value that has not changed is left out of the new row.
            new = _values(data, end + 1, max(places) + 1)[0]
            rows.append([old if value is ... else value for old, value in zip(values, new, strict=False)])
        for row in rows:
            parts = [row[place] for place in places]
            if ... in parts:
                changes.everything(self._at)
            elif None not in parts:
                changes.add(tuple([part.decode() for part in parts]), self._at)
                if padded:
                    texts = ((row[place].rstrip(b" ") if place in padded else row[place]).decode() for place in places)
                    changes.add(tuple(texts), self._at)
        return None


def _values(data: bytes, at: int, wanted: int | None) -> tuple[list[Any], int]:
    """The first values of a row, and where they end. `...` stands for one that is left out."""
    values: list[Any] = []
    count, at = wanted or data[at] << 8 | data[at + 1], at + 2
    for _ in range(count):
        if (kind := data[at]) == _TEXT:
            start = at + 5
            at = start + _number(data, at + 1)[0]
            values.append(data[start:at])
        else:
            at += 1
            values.append(None if kind == _NULL else ...)
    return values, at
