"""A table's rows as texts that MySQL reads back exactly. They are spelled as the parts of a link are."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from typing import Any, Self

import pyarrow as pa
from pymysql.cursors import Cursor

from syncline_connectors.images import BEHIND_A_VIEW, Reference, Row, image_of_rows
from syncline_connectors.kit.records.links import LinkKey
from syncline_connectors.sql.triggers import stamps_of
from syncline_connectors.systems.mysql.catalog import about, rows_of
from syncline_connectors.systems.mysql.columns import BITS, Column
from syncline_connectors.systems.mysql.literals import literal, quote
from syncline_connectors.systems.mysql.values import storable
from syncline_connectors.systems.mysql.writing import MysqlTable, Values, given_rows

_ABOUT = """
    SELECT column_name, privileges LIKE '%select%', extra LIKE '%on update%',
           COALESCE(column_default, 'NULL') <> 'NULL' OR extra <> '' OR is_nullable = 'NO'
    FROM information_schema.columns WHERE {}
"""
_TRIGGERS = """
    SELECT COALESCE(action_statement, '') FROM information_schema.triggers
    WHERE event_object_schema = {} AND event_object_table = {}
"""
_VIEW = "SELECT 1 FROM information_schema.tables WHERE table_schema = {} AND table_name = {} AND table_type = 'VIEW'"
_REFERENCES = """
    SELECT k.table_schema, k.table_name, k.constraint_name, r.delete_rule, k.column_name, k.referenced_column_name
    FROM information_schema.referential_constraints r JOIN information_schema.key_column_usage k
      ON (k.constraint_schema, k.constraint_name, k.table_name) = (r.constraint_schema, r.constraint_name, r.table_name)
    WHERE k.referenced_table_schema = {} AND k.referenced_table_name = {} ORDER BY 1, 2, 3, k.ordinal_position
"""
_STORED_AS_GIVEN = {*BITS, "varchar", "tinytext", "text", "mediumtext", "longtext", "varbinary", "blob", "longblob"}
_STORED_AS_GIVEN |= {"decimal", "double", "date", "datetime"}


class MysqlImages:
    def __init__(self, cursor: Cursor, table: MysqlTable) -> None:
        self._table, self._columns, self.description = table, table._relation.columns, table.description
        self.name, self.address = table.description.name, table.description.primary_key
        schema, _, bare = self.name.partition(".")
        is_elsewhere = table.sql == f"{quote(schema)}.{quote(bare)}"
        self._place = (schema, bare) if is_elsewhere else (table._session.database, self.name)
        known = {
            name: [flag == "1" for flag in flags]
            for name, *flags in rows_of(cursor, _ABOUT.format(about(*self._place)))
        }
        own = [name for name, column in self._columns.items() if column.field.writable or name in self.address]
        self.columns = [name for name in own if name in known and known[name][0]]
        self.is_readable = len(self.columns) == len(own)
        self._on_update = [name for name in self.columns if known[name][1]]
        self.defaulted = {name for name in self.columns if known[name][2]}
        triggers = [code for (code,) in rows_of(cursor, _TRIGGERS.format(*map(literal, self._place)))]
        self._is_plain = not (self._on_update or triggers)
        self.stamps = [*self._on_update, *stamps_of(self.description, triggers)]
        self._references: list[Reference] | None = None

    def transaction(self, *, writes: bool) -> AbstractContextManager[Cursor]:
        return self._table.transaction(writes=writes)

    def other(self, cursor: Cursor, name: str) -> Self:
        return type(self)(cursor, self._table.other(cursor, name))

    def has(self, column: str) -> bool:
        return column in self.columns

    def keeps_as_given(self, names: Collection[str]) -> bool:
        return self._is_plain and all(_is_stored_as_given(self._columns[name]) for name in names)

    def references(self, cursor: Cursor) -> Sequence[Reference]:
        if self._references is None:
            found, self._references = rows_of(cursor, _REFERENCES.format(*map(literal, self._place))), []
            for (schema, table, _, rule), parts in groupby(found, lambda row: row[:4]):
                columns, parent_columns = zip(*(row[4:] for row in parts), strict=True)
                shown = rows_of(cursor, _ABOUT.format(about(schema, table)))
                name = table if schema == self._table._session.database else f"{schema}.{table}"
                readable = bool(shown) and all(row[1] == "1" for row in shown)
                self._references.append(Reference(name, columns, parent_columns, Reference.effect_of(rule), readable))
            if rows_of(cursor, _VIEW.format(*map(literal, self._place))):
                self._references.append(BEHIND_A_VIEW)
        return self._references

    def at(self, cursor: Cursor, key: LinkKey, links: Sequence[str], columns: Sequence[str], *, lock: bool) -> pa.Table:
        return self.read(cursor, pa.table(self.address_of(key, pa.array(links, pa.string()))), columns, lock=lock)

    def address_of(self, key: LinkKey, links: pa.Array) -> dict[str, pa.Array]:
        parts = key.columns(links.to_pylist())
        return {name: pa.array(part, pa.string()) for name, part in zip(key.names, parts, strict=True)}

    def read(self, cursor: Cursor, by: pa.Table | None, columns: Sequence[str], *, lock: bool = False) -> pa.Table:
        table, texts = self._table, [self._columns[name].as_link for name in columns]
        if by is None:
            select = f"SELECT {', '.join(['0', *texts])} FROM {table.sql} t{' FOR UPDATE' * lock}"
            return image_of_rows(columns, table._run(cursor, select, []))
        # The driver takes far longer for each value than a parser of JSON.
        select = f"JSON_ARRAY({', '.join(['g.n - 1', *map(_as_string, texts)])})"
        found = table._select(cursor, select, self._values(by), lock=lock) if len(by) else []
        return image_of_rows(columns, json.loads(f"[{','.join(_text(row[0]) for row in found)}]"))

    def spelled(self, cursor: Cursor, given: pa.Table) -> pa.Table:
        found: list[Sequence[Any]] = []
        for some in self._pieces(given):
            values = self._table._values(some)
            typed = ", ".join(f"{_typed(c, f'g.c{n}')} AS {quote(c.field.name)}" for n, c in enumerate(values))
            texts = ", ".join(column.as_link for column in values)
            select = f"SELECT 0, {texts} FROM (SELECT g.n AS `__n`, {typed} FROM {given_rows(values)}) t ORDER BY `__n`"
            found += self._table._run(cursor, select, values)
        return image_of_rows(given.column_names, found).select(given.column_names)

    def insert(self, cursor: Cursor, rows: pa.Table) -> None:
        for some in self._pieces(rows):
            values = self._writable(some)
            names = ", ".join(quote(column.field.name) for column in values)
            parsed = ", ".join(column.parsed(f"g.c{number}") for number, column in enumerate(values))
            select = f"SELECT {parsed} FROM {given_rows(values)} ORDER BY g.n"
            self._table._run(cursor, f"INSERT INTO {self._table.sql} ({names}) {select}", values)

    def update(self, cursor: Cursor, address: Sequence[str], was: pa.Table, rows: pa.Table) -> None:
        start = 0
        for some in self._pieces(rows):
            keys, values = self._values(was.select(address).slice(start, len(some))), self._writable(some)
            assigned = [f"{c.stored} = {c.parsed(f'g.c{number}')}" for number, c in enumerate(values, len(keys))]
            # Or ON UPDATE would set them.
            stamps = (self._columns[name].stored for name in self._on_update if name not in rows.column_names)
            assigned += [f"{stored} = {stored}" for stored in stamps]
            joined, start = self._table._joined(keys, values), start + len(some)
            self._table._run(cursor, f"UPDATE {joined} SET {', '.join(assigned)}", [*keys, *values])

    def delete(self, cursor: Cursor, address: Sequence[str], was: pa.Table) -> None:
        keys = self._values(was.select(address))
        rows = f"t FROM {self._table._joined(keys)}" if address else f"FROM {self._table.sql}"
        self._table._run(cursor, f"DELETE {rows}", keys)

    def shown(self, row: Row) -> dict[str, Any]:
        return dict(row)

    def _values(self, rows: pa.Table) -> Values:
        return {self._columns[name]: rows[name].to_pylist() for name in rows.column_names}

    def _writable(self, rows: pa.Table) -> Values:
        """MySQL's parser of JSON misses some numbers that it has itself spelled."""
        values = self._values(rows).items()
        return {c: storable(c, texts) if c.type == "json" else texts for c, texts in values if c.field.writable}

    def _pieces(self, rows: pa.Table) -> Iterator[pa.Table]:
        """Each fits a packet, even in hexadecimal."""
        if len(rows) > 1 and rows.nbytes * 8 > self._table._session.most_bytes:
            yield from self._pieces(rows.slice(0, len(rows) // 2))
            yield from self._pieces(rows.slice(len(rows) // 2))
        else:
            yield rows


def _is_stored_as_given(column: Column) -> bool:
    rounds = column.type == "double" and column.field.scale is not None
    return column.type in _STORED_AS_GIVEN and not rounds and "zerofill" not in (column.field.native_type or "")


def _typed(column: Column, text: str) -> str:
    if column.type in ("datetime", "timestamp", "time"):
        return f"CAST({text} AS {'TIME' if column.type == 'time' else 'DATETIME'}({column.field.scale}))"
    if column.type == "char":
        return f"RTRIM({text})"
    return column._comparable(text)


def _as_string(text: str) -> str:
    """MariaDB would take the text of a JSON column for JSON."""
    return f"CONCAT({text})"


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
