"""Writes many rows with a few statements.

Given rows travel as one JSON array, which JSON_TABLE turns into the text columns `g.c0`, `g.c1` and so on. The server
then compares them with the table by each column's own collation. MySQL has no RETURNING, so links are looked up.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

import pyarrow as pa
import pymysql
from pymysql.constants import ER
from pymysql.cursors import Cursor

from syncline_common.codes import RecordCode
from syncline_connectors.fields import Field
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.records.links import DROPPED, LinkKey
from syncline_connectors.protocol import LINK, Answer, Batch, Refusal
from syncline_connectors.proving import NO_WITNESS
from syncline_connectors.sql.attempts import LOCKED
from syncline_connectors.systems.mysql.catalog import Relation, relation_named
from syncline_connectors.systems.mysql.columns import Column
from syncline_connectors.systems.mysql.errors import is_a_lock, refusal_for
from syncline_connectors.systems.mysql.literals import as_text, literal, quote
from syncline_connectors.systems.mysql.reading import to_batch
from syncline_connectors.systems.mysql.session import Session
from syncline_connectors.systems.mysql.values import storable

Values = dict[Column, Sequence[Any]]
_CHANGED = Answer("changed")
_ONE_BY_ONE = Refusal("These rows must be written one by one.")
_TOO_LARGE = Refusal("The row is larger than the server's max_allowed_packet.", code=RecordCode.INVALID_VALUE)


class MysqlTable:
    def __init__(self, session: Session, relation: Relation, key: LinkKey) -> None:
        self._session, self._relation, self.description, self.key = session, relation, relation.description, key
        self.sql = relation.sql
        self.rolls_back = self.has_transactions = relation.rolls_back
        self._key_columns = [relation.columns[name] for name in key.names]
        self._link_parts = ", ".join(column.as_link for column in self._key_columns) or "NULL"

    def transaction(self, *, writes: bool) -> AbstractContextManager[Cursor]:
        return self._session.transaction(writes=writes)

    def keep(self, cursor: Cursor, *, first: bool = False) -> None:
        cursor.execute("SAVEPOINT piece")

    def undo(self, cursor: Cursor) -> bool:
        try:
            cursor.execute("ROLLBACK TO piece")
        except pymysql.MySQLError as error:
            # With innodb_rollback_on_timeout, the savepoint has gone with the transaction.
            if error.args[0] != ER.SP_DOES_NOT_EXIST:
                raise
            return False
        return True

    def other(self, cursor: Cursor, name: str) -> Self:
        relation = relation_named(cursor, self._session, name)
        return type(self)(self._session, relation, LinkKey(relation.description, []))

    def keyed(self, key: LinkKey) -> Self:
        return type(self)(self._session, self._relation, key)

    def find(self, cursor: Cursor, match: pa.Table) -> list[list[str]]:
        links: list[list[str]] = [[] for _ in range(len(match))]
        for row in self._select(cursor, f"g.n, {self._link_parts}", self._values(match)):
            links[int(row[0]) - 1].append(self.key.link(row[1:]) or "")
        return links

    def fetch(self, cursor: Cursor, links: Sequence[str], fields: Sequence[str], *, lock: bool = False) -> Batch:
        columns = [self._relation.column(name) for name in fields]
        select = ", ".join(["g.n", *(column.as_read for column in columns)])
        found = self._select(cursor, select, self._keys(links), lock=lock) if links else []
        rows = [(*row[1:], links[int(row[0]) - 1]) for row in found]
        return to_batch(rows, [*columns, Column(Field(name=LINK), "text")], self.description.name)

    def insert(self, cursor: Cursor, rows: pa.Table) -> list[Answer]:
        values = self._values(rows)
        counter = self._relation.columns.get(self._relation.counter or "")
        left_to_count = values.get(counter, [None] * len(rows)).count(None) if counter else 0
        if 0 < left_to_count < len(rows):
            raise Refused(_ONE_BY_ONE)
        spelled = (
            zip(*(map(literal, column) for column in values.values()), strict=True) if values else [()] * len(rows)
        )
        tuples = ",".join(f"({','.join(row)})" for row in spelled)
        self._run(cursor, f"INSERT INTO {self.sql} ({_names(values)}) VALUES {tuples}", values)
        if counter and left_to_count:
            # One INSERT with VALUES reserves its ids as one block.
            values[counter] = [cursor.lastrowid + row * self._session.id_step for row in range(len(rows))]
        return [Answer("created", link) for link in self._new_links(cursor, values, len(rows))]

    def update(self, cursor: Cursor, links: Sequence[str], rows: pa.Table, witness: pa.Table) -> list[Answer]:
        values, keys = self._values(rows), self._keys(links)
        texts = {column: f"g.c{place}" for place, column in enumerate(values, len(keys))}
        differs = " OR ".join(column.differs(text) for column, text in texts.items()) or "0"
        found = self._proven(cursor, keys, values, self._values(witness), differs, lock=bool(values))
        answers = {row: Answer("equal", self.key.link(each[1:])) if each else _CHANGED for row, each in found.items()}
        if due := [row for row, each in found.items() if each and each[0] == "1"]:
            keys, values = _taken(keys, due), _taken(values, due)
            assignments = ", ".join(f"{column.stored} = {column.parsed(text)}" for column, text in texts.items())
            self._run(cursor, f"UPDATE {self._joined(keys, values)} SET {assignments}", [*keys, *values])
            after = {column: values.get(column, old) for column, old in keys.items()}
            unmoved = all(list(map(as_text, after[column])) == old for column, old in keys.items())
            now = [answers[row].link for row in due] if unmoved else self._new_links(cursor, after, len(due))
            answers |= {row: Answer("modified", link) for row, link in zip(due, now, strict=True)}
        return [answers.get(row, Answer("absent")) for row in range(len(links))]

    def delete(self, cursor: Cursor, links: Sequence[str], witness: pa.Table = NO_WITNESS) -> list[Answer]:
        found = self._proven(cursor, self._keys(links), {}, self._values(witness), "1", lock=True)
        if doomed := [links[row] for row, each in found.items() if each]:
            self.clear(cursor, doomed)
        answers = {row: Answer("removed") if each else _CHANGED for row, each in found.items()}
        return [answers.get(row, Answer("absent")) for row in range(len(links))]

    def clear(self, cursor: Cursor, links: Sequence[str]) -> None:
        self._run(cursor, f"DELETE t FROM {self._joined(self._keys(links))}", self._key_columns)

    def copy(self, cursor: Cursor, links: Sequence[str], target: Self, names: Sequence[str], notes: pa.Table) -> None:
        keys, noted = self._keys(links), target._values(notes)
        into = _names([*map(target._relation.column, names), *noted])
        stored = [self._relation.column(name).stored for name in names]
        select = ", ".join([*stored, *(f"g.c{place}" for place, _ in enumerate(noted, len(keys)))])
        rows = f"SELECT {select} FROM {self._joined(keys, noted)}"
        target._run(cursor, f"INSERT INTO {target.sql} ({into}) {rows}", keys)

    def _new_links(self, cursor: Cursor, values: Values, count: int) -> Sequence[str | None]:
        """A key that a default or a trigger makes is found through other columns that were written."""
        for names in (self.key.names, *self.description.unique, self.key.match) if self.key.names else ():
            by = {column: values.get(column, [None]) for column in map(self._relation.column, names)}
            if by and not any(None in given for given in by.values()):
                found = self.key.by_row(self._select(cursor, f"g.n, {self._link_parts}", by))
                if len(found) < count:
                    raise Refused(DROPPED)
                return [self.key.link(found[row]) for row in range(count)]
        if self.key.names and self.key.match:
            raise Refused(self.key.empty)
        return [None] * count

    def _proven(
        self, cursor: Cursor, keys: Values, values: Values, witness: Values, due: str, *, lock: bool
    ) -> dict[int, Sequence[Any] | None]:
        """For each row that exists, `due` and its link's parts; or None if it lacks the witness's values.

        The lock keeps that true until the commit.
        """
        same = [
            f"COALESCE({column.equals(f'g.c{place}')}, {column.stored} IS NULL AND g.c{place} IS NULL)"
            for place, column in enumerate(witness, len(keys) + len(values))
        ]
        select = f"g.n, {' AND '.join(same) or 1}, {due}, {self._link_parts}"
        by_row = self.key.by_row(self._select(cursor, select, keys, values, witness, lock=lock))
        # One statement would change a row only once, even if two links lead to it.
        if lock and len({row[2:] for row in by_row.values()}) < len(by_row):
            raise Refused(_ONE_BY_ONE)
        return {row: each[1:] if each[0] == "1" else None for row, each in by_row.items()}

    def _select(
        self, cursor: Cursor, select: str, by: Values, *more: Values, lock: bool = False
    ) -> Sequence[Sequence[Any]]:
        # MySQL refuses to lock a JSON_TABLE, and MariaDB has no OF.
        locking = " FOR UPDATE" if self._session.is_mariadb else " FOR UPDATE OF t"
        locking += " NOWAIT" * self._session.met_a_lock
        statement = f"SELECT {select} FROM {self._joined(by, *more)}{locking * lock}"
        return self._run(cursor, statement, [column for values in (by, *more) for column in values])

    def _joined(self, by: Values, *more: Values) -> str:
        equal = " AND ".join(column.equals(f"g.c{place}") for place, column in enumerate(by)) or "FALSE"
        # A small table would be scanned, and a write would then wait for the lock of any of its rows.
        by_id = by and [column.field.name for column in by] == list(self.description.primary_key)
        return f"{given_rows(by, *more)} STRAIGHT_JOIN {self.sql} t{' FORCE INDEX (PRIMARY)' * bool(by_id)} ON {equal}"

    def _run(self, cursor: Cursor, statement: str, given: Iterable[Column]) -> Sequence[Sequence[Any]]:
        # The server answers a packet that is too large by hanging up.
        if len(statement.encode()) > self._session.most_bytes:
            raise Refused(_TOO_LARGE)
        self._session.set_zone(cursor, utc=any(column.type == "timestamp" for column in given))
        try:
            cursor.execute(statement)
        except pymysql.MySQLError as error:
            if is_a_lock(error):
                self._session.met_a_lock = True
                raise Refused(LOCKED) from None
            if refusal := refusal_for(error, self._relation.constrained):
                raise Refused(refusal) from None
            raise
        return cursor.fetchall()

    def _values(self, rows: pa.Table) -> Values:
        columns = map(self._relation.column, rows.column_names)
        return {column: storable(column, rows.column(place).to_pylist()) for place, column in enumerate(columns)}

    def _keys(self, links: Sequence[str]) -> Values:
        return dict(zip(self._key_columns, self.key.columns(links), strict=True))


def given_rows(*parts: Values) -> str:
    columns = [given for values in parts for given in values.values()]
    rows = list(zip(*(map(as_text, column) for column in columns), strict=True))
    texts = (f", c{n} LONGTEXT CHARACTER SET utf8mb4 PATH '$[{n}]' ERROR ON ERROR" for n in range(len(columns)))
    given = f"{literal(json.dumps(rows, ensure_ascii=False))}, '$[*]' COLUMNS (n FOR ORDINALITY{''.join(texts)})"
    return f"JSON_TABLE({given}) g"


def _names(columns: Iterable[Column]) -> str:
    return ", ".join(quote(column.field.name) for column in columns)


def _taken(values: Values, rows: Sequence[int]) -> Values:
    return {column: [given[row] for row in rows] for column, given in values.items()}
