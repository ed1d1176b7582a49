"""A table's rows in PostgreSQL's own text, which every type reads back exactly."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from syncline_connectors.fields import Field
from syncline_connectors.images import BEHIND_A_VIEW, OWNER, Reference, Row, image
from syncline_connectors.kit.names import quote
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.records.links import DROPPED, LinkKey
from syncline_connectors.sql.triggers import stamps_of
from syncline_connectors.systems.postgres.columns import Column
from syncline_connectors.systems.postgres.literals import text_arrays
from syncline_connectors.systems.postgres.reading import Operands, copy_out
from syncline_connectors.systems.postgres.session import Cursor
from syncline_connectors.systems.postgres.writing import PostgresTable, given_rows

_ABOUT = """
    SELECT a.attname, a.attgenerated <> '', has_column_privilege(c.oid, a.attnum, 'SELECT'),
           a.atthasdef OR a.attidentity <> '' OR (SELECT typtype FROM pg_type WHERE oid = a.atttypid) = 'd',
           c.relkind IN ('r', 'p') AND has_any_column_privilege(c.oid, 'UPDATE'),
           c.relkind IN ('r', 'p') AND NOT c.relhasrules AND NOT EXISTS (
               SELECT FROM pg_trigger g WHERE NOT g.tgisinternal
               AND (g.tgrelid = c.oid OR g.tgrelid IN (SELECT relid FROM pg_partition_tree(c.oid))))
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE c.oid = $1::regclass AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum
"""
# A function such as moddatetime is told its column as an argument.
_TRIGGERS = r"""
    SELECT p.prosrc || ';' || replace(encode(g.tgargs, 'escape'), E'\\000', ' = now;')
    FROM pg_trigger g JOIN pg_proc p ON p.oid = g.tgfoid WHERE NOT g.tgisinternal
    AND (g.tgrelid = $1::regclass OR g.tgrelid IN (SELECT relid FROM pg_partition_tree($1::regclass)))
"""
_VIEW = "SELECT 1 FROM pg_class WHERE oid = $1::regclass AND relkind = 'v'"
# A trigger or a rule may write any column. So may one further down, if PostgreSQL itself can write none.
_DERIVED = """
    WITH a AS (SELECT attname, pg_column_is_updatable(attrelid, attnum, true) AS writable
               FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0)
    SELECT attname FROM a, pg_class c WHERE c.oid = $1::regclass AND c.relkind = 'v' AND NOT c.relhastriggers
    AND NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_type <> '1')
    AND NOT writable AND EXISTS (SELECT FROM a WHERE writable)
"""
"""The columns that a view works out, and that nothing can put back."""
_NAMES = """ARRAY(SELECT attname::text FROM unnest({}) WITH ORDINALITY n (number, place)
                  JOIN pg_attribute ON attrelid = {} AND attnum = number ORDER BY place)"""
_REFERENCES = f"""
    SELECT CASE WHEN pg_table_is_visible(c.oid) THEN c.relname::text ELSE s.nspname || '.' || c.relname END,
           {_NAMES.format("k.conkey", "k.conrelid")}, {_NAMES.format("k.confkey", "k.confrelid")},
           CASE WHEN k.confdeltype = 'c' THEN 'removes' WHEN k.confdeltype IN ('n', 'd') THEN 'changes'
           ELSE 'refuses' END,
           has_schema_privilege(s.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    FROM pg_constraint k JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace s ON s.oid = c.relnamespace
    WHERE k.contype = 'f' AND k.confrelid = $1::regclass AND k.conparentid = 0 ORDER BY k.oid
"""


class PostgresImages:
    def __init__(self, cursor: Cursor, table: PostgresTable) -> None:
        self._table, self._columns, self.description = table, table._relation.columns, table.description
        self.name, self.address = table.description.name, table.description.primary_key
        about = cursor.execute(_ABOUT, [table.sql]).fetchall()
        self._computed = {name for name, computed, *_ in about if computed}
        own = [(name, readable) for name, computed, readable, *_ in about if not computed or name in self.address]
        self._readable = [name for name, readable in own if readable and name in self._columns]
        self.is_readable = len(self._readable) == len(own)
        self.defaulted = {name for name, _, _, defaulted, *_ in about if defaulted}
        self._locks, self._is_plain = (all(row[place] for row in about) for place in (4, 5))
        triggers = [] if self._is_plain else cursor.execute(_TRIGGERS, [table.sql]).fetchall()
        derived = set() if self._is_plain else {name for (name,) in cursor.execute(_DERIVED, [table.sql])}
        self.columns = [name for name in self._readable if name not in derived or name in table.key.names]
        self.stamps = stamps_of(self.description, (code for (code,) in triggers))
        self._references: list[Reference] | None = None

    def transaction(self, *, writes: bool) -> AbstractContextManager[Cursor]:
        return self._table.transaction(writes=writes)

    def other(self, cursor: Cursor, name: str) -> Self:
        return type(self)(cursor, self._table.other(cursor, name))

    def has(self, column: str) -> bool:
        return column in self._readable

    def keeps_as_given(self, names: Collection[str]) -> bool:
        return self._is_plain

    def references(self, cursor: Cursor) -> Sequence[Reference]:
        if self._references is None:
            self._references = [Reference(*row) for row in cursor.execute(_REFERENCES, [self._table.sql])]
            if cursor.execute(_VIEW, [self._table.sql]).fetchall():
                self._references.append(BEHIND_A_VIEW)
        return self._references

    def at(self, cursor: Cursor, key: LinkKey, links: Sequence[str], columns: Sequence[str], *, lock: bool) -> pa.Table:
        return self.read(cursor, pa.table(self.address_of(key, pa.array(links, pa.string()))), columns, lock=lock)

    def address_of(self, key: LinkKey, links: pa.Array) -> dict[str, pa.Array]:
        parts = [links] if len(key.names) == 1 else key.columns(links.to_pylist())
        return {name: pa.array(part, pa.string()) for name, part in zip(key.names, parts, strict=True)}

    def read(self, cursor: Cursor, by: pa.Table | None, columns: Sequence[str], *, lock: bool = False) -> pa.Table:
        if by is not None and not len(by):
            return image(dict.fromkeys(columns, ()))
        rows, place = f"{self._table.sql} t", "0"
        if by is not None:
            operands = Operands(self._table._relation)
            arrays = ", ".join(f"{operands.text(array)}::text[]" for array in text_arrays(by))
            names = ", ".join(f"k{number}" for number in range(by.num_columns))
            rows = f"unnest({arrays}) WITH ORDINALITY AS g ({names}, n) JOIN {rows} ON {self._at(by.column_names)}"
            place = "g.n - 1"
            operands.bind(cursor)
        select = f"SELECT {', '.join([*(self._columns[name].as_link for name in columns), place])} FROM {rows}"
        fields = [Field(name=f"c{number}") for number in range(len(columns) + 1)]
        with self._table._refusals():
            if by is None and lock and self._locks:  # the rows' own locks would keep no new row out
                cursor.execute(f"LOCK TABLE {self._table.sql} IN EXCLUSIVE MODE")
            found = pa.concat_tables(
                copy_out(cursor, select + " FOR NO KEY UPDATE OF t" * (lock and self._locks), fields)
            )
        return pa.table([*found.columns[:-1], pc.cast(found.columns[-1], pa.int64())], [*columns, OWNER])

    def spelled(self, cursor: Cursor, given: pa.Table) -> pa.Table:
        columns, texts = self._table._values(given)
        rows = pa.table(texts)
        typed = (f"{c.parsed(f'g.v{n}')}::{c.type.limited} AS {quote(c.field.name)}" for n, c in enumerate(columns))
        stored = f"SELECT {', '.join(typed)} FROM {given_rows(rows)} ORDER BY g.n OFFSET 0"
        select = f"SELECT {', '.join(column.as_link for column in columns)} FROM ({stored}) t"
        found = zip(*self._table._run(cursor, select, rows), strict=True)
        return pa.table([pa.array(values, pa.string()) for values in found], given.column_names)

    def insert(self, cursor: Cursor, rows: pa.Table) -> None:
        names = [name for name in rows.column_names if name not in self._computed]
        given = _numbered(rows.select(names), "v")
        values = ", ".join(_parsed(self._columns[name], f"g.v{number}") for number, name in enumerate(names))
        into = f"{self._table.sql} ({', '.join(map(quote, names))}) OVERRIDING SYSTEM VALUE"
        self._write(cursor, f"INSERT INTO {into} SELECT {values} FROM {given_rows(given)} ORDER BY g.n", given)

    def update(self, cursor: Cursor, address: Sequence[str], was: pa.Table, rows: pa.Table) -> None:
        names = [name for name in rows.column_names if name not in self._computed]
        given = pa.table(_by_name(_numbered(rows.select(names), "v")) | _by_name(_numbered(was.select(address), "k")))
        table, columns = self._table.keyed(LinkKey.of(self.description, address)), [self._columns[n] for n in names]
        # A copy's GENERATED ALWAYS column was written, so it can be written again.
        columns = [replace(c, field=c.field.model_copy(update={"writable": True})) for c in columns]
        with table._assignable(cursor, given, columns) as assignments:
            statement = f"UPDATE {table.sql} t SET {assignments} FROM {given_rows(given)} WHERE {self._at(address)}"
            self._write(cursor, statement, given)

    def delete(self, cursor: Cursor, address: Sequence[str], was: pa.Table) -> None:
        if not address:
            with self._table._refusals():
                cursor.execute(f"DELETE FROM {self._table.sql}")
            return
        given = _numbered(was.select(address), "k")
        self._write(
            cursor, f"DELETE FROM {self._table.sql} t USING {given_rows(given)} WHERE {self._at(address)}", given
        )

    def shown(self, row: Row) -> dict[str, Any]:
        return dict(row)

    def _at(self, names: Sequence[str]) -> str:
        return " AND ".join(self._columns[name].equals(f"g.k{number}") for number, name in enumerate(names))

    def _write(self, cursor: Cursor, statement: str, given: pa.Table) -> None:
        if len(self._table._run(cursor, f"{statement} RETURNING 1", given)) < len(given):
            raise Refused(DROPPED)


def _parsed(column: Column, text: str) -> str:
    """An array of money has the marks of the server's locale."""
    return f"{text}::{column.type.unlimited}" if column.type.is_array else column.parsed(text)


def _numbered(rows: pa.Table, prefix: str) -> pa.Table:
    return rows.rename_columns([f"{prefix}{number}" for number in range(rows.num_columns)])


def _by_name(rows: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(rows.column_names, rows.columns, strict=True))
