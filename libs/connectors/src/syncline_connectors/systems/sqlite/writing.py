"""Writes row by row: SQLite has no round trips for bulk statements to save."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection
from typing import Self

import pyarrow as pa

from syncline_connectors.fields import Description, Field
from syncline_connectors.kit.names import field_named, quote
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.records.links import DROPPED, LinkKey
from syncline_connectors.protocol import LINK, Answer, Batch, Orphan, Refusal, Taken
from syncline_connectors.proving import NO_WITNESS
from syncline_connectors.shared import Shared
from syncline_connectors.systems.sqlite.catalog import definition_of, describe, table_called
from syncline_connectors.systems.sqlite.database import classed_errors
from syncline_connectors.systems.sqlite.reading import to_batch
from syncline_connectors.systems.sqlite.values import Stored, spell, to_store, unspell

_RECORD_ERRORS = (sqlite3.IntegrityError, sqlite3.DataError)
_VALUE_ERRORS = ("malformed JSON", "integer overflow")
"""Functions in checks and triggers report these under the same code as a fault in the SQL."""


class SqliteTable:
    rolls_back = has_transactions = True

    def __init__(
        self, database: Connection, path: Path, shared: Shared, description: Description, key: LinkKey
    ) -> None:
        self._shared = shared
        self._database, self._path, self.description, self.key = database, path, description, key
        self.sql = quote(description.name)
        self._key_columns = ", ".join(map(quote, key.names)) or "NULL"
        # A column without a type tells 7 from '7', and a link does not.
        self._where = "WHERE " + (" AND ".join(f"{quote(name)} IN (?, ?)" for name in key.names) or "0")
        self._linked = f"FROM {self.sql} {self._where}"
        # A table's ON CONFLICT REPLACE would delete another row unasked. OR ABORT also overrides the
        # choices of statements in triggers, so it is used only where it is needed.
        definition = definition_of(database, description.name)
        self._or_abort = "OR ABORT" if re.search(r"\bON\s+CONFLICT\b", definition, re.IGNORECASE) else ""
        self.is_view = definition.startswith("CREATE VIEW")

    @classmethod
    def named(cls, database: Connection, path: Path, shared: Shared, name: str) -> Self:
        description = describe(database, table_called(database, name, path.name))
        return cls(database, path, shared, description, LinkKey(description, []))

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[Connection]:
        with classed_errors(self._path):
            self._database.execute(f"BEGIN {'IMMEDIATE' if writes else 'DEFERRED'}")
            try:
                yield self._database
                if writes:
                    self._shared.check_lease()
                with self._refusals():
                    self._database.commit()
            finally:
                self._database.rollback()

    def keep(self, cursor: Connection, *, first: bool = False) -> None:
        if not first:
            cursor.execute("RELEASE piece")
        cursor.execute("SAVEPOINT piece")

    def undo(self, cursor: Connection) -> bool:
        """A trigger's RAISE(ROLLBACK) ends the whole transaction."""
        if cursor.in_transaction:
            cursor.execute("ROLLBACK TO piece")
        return cursor.in_transaction

    def other(self, cursor: Connection, name: str) -> Self:
        return self.named(cursor, self._path, self._shared, name)

    def keyed(self, key: LinkKey) -> Self:
        return type(self)(self._database, self._path, self._shared, self.description, key)

    def find(self, cursor: Connection, match: pa.Table) -> list[list[str]]:
        names, given = self._values(match)
        select = f"SELECT {self._key_columns} FROM {self.sql} WHERE {' AND '.join(f'{n} = ?' for n in names)}"
        return [[self._link(key) or "" for key in cursor.execute(select, row).fetchall()] for row in given]

    def fetch(self, cursor: Connection, links: Sequence[str], fields: Sequence[str], *, lock: bool = False) -> Batch:
        """A transaction that writes has the whole file locked already."""
        wanted = [field_named(name, self.description) for name in fields]
        select = f"SELECT {', '.join([*(quote(field.name) for field in wanted), '?'])} {self._linked}"
        rows = [row for link in links for row in cursor.execute(select, [link, *self._address(link)])]
        blobs = {wanted[place].name for row in rows for place, value in enumerate(row) if isinstance(value, bytes)}
        as_read = [
            field.model_copy(update={"kind": "binary" if field.name in blobs else "text"})
            if field.kind == "any"
            else field
            for field in wanted
        ]
        return to_batch(rows, [*as_read, Field(name=LINK)], self.description.name)

    def insert(self, cursor: Connection, rows: pa.Table) -> list[Answer]:
        names, given = self._values(rows)
        values = f"({', '.join(names)}) VALUES ({', '.join('?' * len(names))})" if names else "DEFAULT VALUES"
        insert = f"INSERT {self._or_abort} INTO {self.sql} {values} RETURNING {self._key_columns}"
        with self._refusals():
            return [Answer("created", self._confirmed(insert, row)) for row in given]

    def update(self, cursor: Connection, links: Sequence[str], rows: pa.Table, witness: pa.Table) -> list[Answer]:
        (names, given), (proven, expected) = self._values(rows), self._proof(witness, len(links))
        differs = " OR ".join(f"{name} IS NOT ? COLLATE BINARY" for name in names) or "0"
        update = (
            f"UPDATE {self._or_abort} {self.sql} SET {', '.join(f'{name} = ?' for name in names)} "
            f"{self._where} RETURNING {self._key_columns}"
        )

        def write(link: str, row: list[Stored], witnessed: list[Stored]) -> Answer:
            values = [*row, *self._address(link)]
            found = self._one(f"SELECT {proven}, {differs} {self._linked}", [*witnessed, *values])
            if found is None or not found[0]:
                return Answer("absent" if found is None else "changed")
            return Answer("modified", self._confirmed(update, values)) if found[1] else Answer("equal", link)

        with self._refusals():
            return list(map(write, links, given, expected))

    def delete(self, cursor: Connection, links: Sequence[str], witness: pa.Table = NO_WITNESS) -> list[Answer]:
        proven, expected = self._proof(witness, len(links))

        def write(link: str, witnessed: list[Stored]) -> Answer:
            found = self._one(f"SELECT {proven} {self._linked}", [*witnessed, *self._address(link)])
            if found is None or not found[0]:
                return Answer("absent" if found is None else "changed")
            self._confirmed(f"DELETE {self._linked} RETURNING {self._key_columns}", self._address(link))
            return Answer("removed")

        with self._refusals():
            return list(map(write, links, expected))

    def clear(self, cursor: Connection, links: Sequence[str]) -> None:
        with self._refusals():
            cursor.executemany(f"DELETE {self._linked}", map(self._address, links))

    def copy(
        self, cursor: Connection, links: Sequence[str], target: Self, names: Sequence[str], notes: pa.Table
    ) -> None:
        columns, (noted, given) = list(map(quote, names)), target._values(notes)
        select = f"SELECT {', '.join([*columns, *'?' * len(noted)])} {self._linked}"
        insert = f"INSERT {target._or_abort} INTO {target.sql} ({', '.join([*columns, *noted])}) {select} RETURNING 1"
        with target._refusals():
            for link, row in zip(links, given, strict=True):
                if self._one(insert, [*row, *self._address(link)]) is None:
                    raise Refused(DROPPED)

    def _values(self, rows: pa.Table) -> tuple[list[str], Iterator[list[Stored]]]:
        """The quoted names, and each row."""
        fields = [field_named(column.name, self.description).as_marked(column.metadata) for column in rows.schema]
        columns = [column.to_pylist() for column in rows.columns]
        given = ([to_store(c[row], f) for c, f in zip(columns, fields, strict=True)] for row in range(len(rows)))
        return [quote(field.name) for field in fields], given

    def _proof(self, witness: pa.Table, count: int) -> tuple[str, Iterable[list[Stored]]]:
        """The condition that a row has the witness's values, and those. The file's lock keeps it true."""
        names, given = self._values(witness)
        return " AND ".join(f"{name} IS ?" for name in names) or "1", given if names else [[]] * count

    def _address(self, link: str) -> list[Stored]:
        return [value for part in self.key.parts(link) for value in (part, unspell(part))]

    def _link(self, key: Sequence[Stored]) -> str | None:
        return self.key.link([spell(part) for part in key])

    def _one(self, statement: str, values: Sequence[Stored]) -> Sequence[Stored] | None:
        rows = self._database.execute(statement, values).fetchall()
        if len(rows) > 1:
            raise Refused(self.key.ambiguous)
        return rows[0] if rows else None

    def _confirmed(self, statement: str, values: Sequence[Stored]) -> str | None:
        key = self._one(statement, values)
        if key is None:
            raise Refused(DROPPED)
        return self._link(key)

    @contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if not isinstance(error, _RECORD_ERRORS) and str(error) not in _VALUE_ERRORS:
                raise
            kind: type[Refusal] = Taken if str(error).startswith("UNIQUE constraint") else Refusal
            kind = Orphan if str(error).startswith("FOREIGN KEY constraint") else kind
            raise Refused(kind(str(error), self._blamed(str(error)))) from None

    def _blamed(self, message: str) -> str | None:
        """SQLite names the column, or quotes the check, only within its message."""
        _, _, subject = message.replace(f"{self.description.name}.", "").partition("constraint failed: ")
        if index := re.fullmatch(r"index '(.+)'", subject):
            made = self._database.execute("SELECT sql FROM sqlite_master WHERE name = ?", [index[1]]).fetchone()
            subject = made[0].partition("(")[2].rsplit(" WHERE ", 1)[0] if made else ""
        named = [f.name for f in self.description.fields if re.search(rf"(?<!\w){re.escape(f.name)}(?!\w)", subject)]
        return named[0] if len(named) == 1 else None
