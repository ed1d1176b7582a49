"""A table's rows as texts. Each begins with a letter for its storage class, since a column can hold any."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import groupby
from sqlite3 import Connection
from typing import Any, Self

import pyarrow as pa

from syncline_connectors.images import Reference, Row, image_of_rows
from syncline_connectors.kit.names import field_named, quote
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.records.links import DROPPED, LinkKey
from syncline_connectors.sql.triggers import stamps_of
from syncline_connectors.systems.sqlite.values import Stored, spell, unspell
from syncline_connectors.systems.sqlite.writing import SqliteTable

_REFERENCES = """
    SELECT m.name, k.id, k.on_delete, k."from", k."to" FROM sqlite_master m, pragma_foreign_key_list(m.name) k
    WHERE m.type = 'table' AND k."table" = ? COLLATE NOCASE ORDER BY m.name, k.id, k.seq
"""
_TRIGGERS = "SELECT sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE"
_VALUE = "iif(?, CAST(? AS TEXT), ?)"


class _Garbled(bytes):
    """Text that is not UTF-8."""


class SqliteImages:
    is_readable = True

    def __init__(self, cursor: Connection, table: SqliteTable) -> None:
        self._table, self.description = table, table.description
        self.name, self.address = table.description.name, table.description.primary_key
        self.columns = [field.name for field in table.description.fields if field.writable]
        defaults = cursor.execute("SELECT name FROM pragma_table_xinfo(?) WHERE dflt_value IS NOT NULL", [self.name])
        self.defaulted = {name for (name,) in defaults}
        triggers = [code for (code,) in cursor.execute(_TRIGGERS, [self.name])]
        self._is_plain, self.stamps = not triggers, stamps_of(self.description, triggers)
        self._references: list[Reference] | None = None

    def transaction(self, *, writes: bool) -> AbstractContextManager[Connection]:
        return self._table.transaction(writes=writes)

    def other(self, cursor: Connection, name: str) -> Self:
        return type(self)(cursor, self._table.other(cursor, name))

    def has(self, column: str) -> bool:
        return column in self.columns

    def keeps_as_given(self, names: Collection[str]) -> bool:
        return self._is_plain and all((self._declared(name) or "").upper() != "ANY" for name in names)

    def references(self, cursor: Connection) -> Sequence[Reference]:
        if self._references is None:
            found, self._references = cursor.execute(_REFERENCES, [self.name]).fetchall(), []
            for (table, _, rule), parts in groupby(found, lambda row: row[:3]):
                columns, named = zip(*(row[3:] for row in parts), strict=True)
                known = {field.name.casefold(): field.name for field in self.description.fields}
                to = self.address if None in named else [known.get(name.casefold(), name) for name in named]
                self._references.append(Reference(table, columns, to, Reference.effect_of(rule)))
        return self._references

    def at(
        self, cursor: Connection, key: LinkKey, links: Sequence[str], columns: Sequence[str], *, lock: bool
    ) -> pa.Table:
        table = self._table if key.names == self._table.key.names else self._table.keyed(key)
        return _select(cursor, columns, table._linked, map(table._address, links))

    def address_of(self, key: LinkKey, links: pa.Array) -> dict[str, pa.Array]:
        parts = zip(key.names, key.columns(links.to_pylist()), strict=True)
        is_text = {name: field_named(name, self.description).kind == "text" for name in key.names}
        return {
            name: pa.array([_tagged(part if is_text[name] else unspell(part)) for part in texts], pa.string())
            for name, texts in parts
        }

    def read(self, cursor: Connection, by: pa.Table | None, columns: Sequence[str], *, lock: bool = False) -> pa.Table:
        if by is None:
            return _select(cursor, columns, f"FROM {self._table.sql}", [[]])
        return _select(cursor, columns, f"FROM {self._table.sql} WHERE {_at(by.column_names)}", _keys(by))

    def spelled(self, cursor: Connection, given: pa.Table) -> pa.Table:
        """By way of a table whose columns have the same affinities."""
        names, rows = self._table._values(given)
        cursor.execute(f"CREATE TEMP TABLE syncline_given AS SELECT {', '.join(names)} FROM {self._table.sql} WHERE 0")
        try:
            cursor.executemany(f"INSERT INTO syncline_given VALUES ({', '.join('?' * len(names))})", rows)
            return _select(cursor, given.column_names, "FROM temp.syncline_given", [[]]).select(given.column_names)
        finally:
            cursor.execute("DROP TABLE temp.syncline_given")

    def insert(self, cursor: Connection, rows: pa.Table) -> None:
        names, values = ", ".join(map(quote, rows.column_names)), ", ".join([_VALUE] * rows.num_columns)
        self._write(
            cursor, f"INSERT {self._table._or_abort} INTO {self._table.sql} ({names}) VALUES ({values})", _values(rows)
        )

    def update(self, cursor: Connection, address: Sequence[str], was: pa.Table, rows: pa.Table) -> None:
        assigned = ", ".join(f"{quote(name)} = {_VALUE}" for name in rows.column_names)
        given = [values + key for values, key in zip(_values(rows), _keys(was.select(address)), strict=True)]
        self._write(
            cursor, f"UPDATE {self._table._or_abort} {self._table.sql} SET {assigned} WHERE {_at(address)}", given
        )

    def delete(self, cursor: Connection, address: Sequence[str], was: pa.Table) -> None:
        keys = _keys(was.select(address)) if address else [[]]
        with self._table._refusals():
            cursor.executemany(f"DELETE FROM {self._table.sql} WHERE {_at(address) or 1}", keys)
        # A trigger may keep a row without a word.
        if address and len(self.read(cursor, was.select(address), [])):
            raise Refused(DROPPED)

    def shown(self, row: Row) -> dict[str, Any]:
        values = {name: _untagged(text) for name, text in row.items()}
        return {name: value if isinstance(value, int) else spell(value) for name, value in values.items()}

    def _declared(self, name: str) -> str | None:
        return field_named(name, self.description).native_type

    def _write(self, cursor: Connection, statement: str, rows: Sequence[Sequence[Stored]]) -> None:
        with self._table._refusals():
            if cursor.executemany(statement, rows).rowcount < len(rows):
                raise Refused(DROPPED)


def _select(cursor: Connection, columns: Sequence[str], rows: str, each: Iterable[Sequence[Stored]]) -> pa.Table:
    select = f"SELECT {', '.join(['?', *map(quote, columns)])} {rows}"
    with _any_text(cursor):
        found = [row for place, values in enumerate(each) for row in cursor.execute(select, [place, *values])]
    return image_of_rows(columns, [(row[0], *map(_tagged, row[1:])) for row in found])


@contextmanager
def _any_text(database: sqlite3.Connection) -> Iterator[None]:
    usual, database.text_factory = database.text_factory, _decoded
    try:
        yield
    finally:
        database.text_factory = usual


def _decoded(data: bytes) -> str | _Garbled:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return _Garbled(data)


def _tagged(value: Stored) -> str | None:
    if isinstance(value, bytes):
        return ("g" if isinstance(value, _Garbled) else "b") + value.hex()
    return None if value is None else f"t{value}" if isinstance(value, str) else f"{type(value).__name__[0]}{value!r}"


def _untagged(text: str | None) -> Stored:
    if text is None:
        return None
    kind, rest = text[0], text[1:]
    return rest if kind == "t" else int(rest) if kind == "i" else float(rest) if kind == "f" else bytes.fromhex(rest)


def _at(names: Sequence[str]) -> str:
    return " AND ".join(f"{quote(name)} = ?" for name in names)


def _keys(rows: pa.Table) -> list[list[Stored]]:
    return [list(map(_untagged, row)) for row in zip(*(column.to_pylist() for column in rows.columns), strict=True)]


def _values(rows: pa.Table) -> list[list[Stored]]:
    """For `_VALUE`."""
    return [
        [part for text in row for value in [_untagged(text)] for part in ((text or "t")[0] == "g", value, value)]
        for row in zip(*(column.to_pylist() for column in rows.columns), strict=True)
    ]
