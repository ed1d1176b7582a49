"""SQLite's types and definitions. It alters next to nothing, so most changes make the table anew."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from syncline_connectors.ddl import (
    SPELLINGS,
    Ddl,
    Respelled,
    digits_of,
    fits_bits,
    in_brackets,
    inserts,
    is_a_span,
    joined,
)
from syncline_connectors.definitions import ColumnDefinition, Constraint, ForeignKey, TableDefinition
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Field, Kind
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.systems.sqlite.catalog import kind_of
from syncline_connectors.systems.sqlite.definitions import MARK
from syncline_connectors.systems.sqlite.values import spell, to_store

EXACT_DIGITS = 15
_TYPES: dict[Kind, str] = {"float": "REAL", "binary": "BLOB", "list": "JSON", "other": "TEXT", "any": "TEXT"}
_PLAIN_TYPE = re.compile(r"[\w ]*(\([\d\s,+-]*\))?")
_REBUILT = "syncline_rebuilt"


class SqliteDdl(Ddl):
    dialect = "sqlite"

    def type_for(self, column: ColumnDefinition, indexed_with: int) -> str:
        field, digits = column.field, digits_of(column.field)
        too_fine = field.kind == "decimal" and not (digits and digits[0] <= (EXACT_DIGITS if digits[1] else 18))
        too_large = field.kind == "integer" and not fits_bits(field, 64)
        if column.type and (too_fine or too_large or is_a_span(column)):
            return "TEXT"
        return _TYPES.get(field.kind, field.kind.upper())

    def traits(self, declared: str) -> tuple[str, dict[str, Any]]:
        return "", {"kind": kind_of(declared), "native_type": declared, "float_bits": 64}

    def place(self, name: str) -> tuple[str | None, str]:
        return None, name.removeprefix("main.")

    def is_inline(self, table: TableDefinition, constraint: Constraint) -> bool:
        return not constraint.kind.endswith("index")

    def create(self, table: TableDefinition) -> list[str]:
        return [self._create_table(table), *self._indexes(table)]

    def mark(self, table: TableDefinition) -> list[str]:
        return self._rebuilt(table)

    def comment(self, table: TableDefinition, column: ColumnDefinition | None = None) -> list[str]:
        """Not worth a new table."""
        return []

    def add_columns(self, table: TableDefinition, columns: Sequence[ColumnDefinition]) -> list[str]:
        if any(column.default or column.generated for column in columns):
            return self._rebuilt(table, new=columns)
        return super().add_columns(table, columns)

    def change_column(self, table: TableDefinition, was: ColumnDefinition, now: ColumnDefinition) -> list[str]:
        return self._rebuilt(table)

    def respell(self, table: TableDefinition, column: ColumnDefinition, texts: Respelled) -> Iterator[str]:
        name, spelled = self.quote(column.name), ((was, _stored(now, column.field)) for was, now in texts)
        yield f"CREATE TEMP TABLE {SPELLINGS} (was TEXT PRIMARY KEY, now TEXT)"
        try:
            yield from inserts((f"({_text(was)}, {_text(now)})" for was, now in spelled if was != now), SPELLINGS)
        except Refused:
            raise InvalidTask(f"SQLite keeps {EXACT_DIGITS} digits of a number, and some have more.") from None
        yield f"UPDATE {self.table(table)} AS t SET {name} = s.now FROM {SPELLINGS} s WHERE s.was = t.{name}"
        yield f"DROP TABLE temp.{SPELLINGS}"

    def add_constraint(self, table: TableDefinition, constraint: Constraint) -> list[str]:
        return self._rebuilt(table) if self.is_inline(table, constraint) else super().add_constraint(table, constraint)

    def drop_constraint(self, table: TableDefinition, constraint: Constraint) -> list[str]:
        return self._rebuilt(table) if self.is_inline(table, constraint) else super().drop_constraint(table, constraint)

    def add_foreign_keys(self, table: TableDefinition, parents: dict[ForeignKey, TableDefinition]) -> list[str]:
        return self._rebuilt(table)

    def drop_foreign_keys(self, table: TableDefinition, keys: Collection[ForeignKey]) -> list[str]:
        return self._rebuilt(table)

    def move_numbering(self, table: TableDefinition, column: ColumnDefinition, last: int) -> list[str]:
        name = _text(table.name)
        moved = [
            f"DELETE FROM sqlite_sequence WHERE name = {name}",
            f"INSERT INTO sqlite_sequence VALUES ({name}, {last})",
        ]
        return moved if column.numbering and column.numbering.options else []

    def _rebuilt(self, table: TableDefinition, new: Sequence[ColumnDefinition] = ()) -> list[str]:
        """SQLite's own recipe. The connection puts the table's triggers back."""
        names = self._listed(each.name for each in table.columns if not each.generated and each not in new)
        counts = any(each.numbering and each.numbering.options for each in table.columns)
        counted = f"INSERT INTO sqlite_sequence SELECT '{_REBUILT}', seq FROM sqlite_sequence WHERE name = "
        return [
            "PRAGMA foreign_keys = OFF",
            "PRAGMA legacy_alter_table = ON",
            self._create_table(replace(table, name=_REBUILT)),
            *[counted + _text(table.name)] * counts,
            f"INSERT INTO {_REBUILT} ({names}) SELECT {names} FROM {self.table(table)}",
            f"DROP TABLE {self.table(table)}",
            f"ALTER TABLE {_REBUILT} RENAME TO {self.table(table)}",
            *self._indexes(table),
        ]

    def _create_table(self, table: TableDefinition) -> str:
        counts = any(each.numbering and each.numbering.options for each in table.columns)
        parts = [self._defined(table, column) for column in table.columns]
        for each in table.constraints:
            if each.kind == "primary key":
                parts.append(f"PRIMARY KEY ({self._listed(each.columns)}{' AUTOINCREMENT' * counts})")
            elif self.is_inline(table, each):
                parts.append(self._constraint(each if each.kind == "check" else replace(each, name="")))
        parts += [self._foreign_key(replace(k, match_full=False), self.quote(k.parent)) for k in table.foreign_keys]
        return joined("CREATE TABLE", self.table(table), MARK, in_brackets(parts), table.options)

    def _indexes(self, table: TableDefinition) -> list[str]:
        indexes = [each for each in table.constraints if not self.is_inline(table, each)]
        return [sql for each in indexes for sql in self.add_constraint(table, each)]

    def _defined(self, table: TableDefinition, column: ColumnDefinition) -> str:
        """SQLite has no comments on columns, but it keeps those in a table's definition."""
        comment = column.field.description
        return joined(
            self._checked(column.name),
            column.type if _PLAIN_TYPE.fullmatch(column.type) else self.quote(column.type),
            comment and f"/* {comment.replace('*/', '* /')} */",
            not column.nullable and "NOT NULL",
            column.collation and f"COLLATE {column.collation}",
            column.default and f"DEFAULT {column.default}",
            column.generated,
        )


def _stored(value: object, field: Field) -> str | None:
    return spell(to_store(int(value) if isinstance(value, bool) else value, field))


def _text(value: str | None) -> str:
    return "NULL" if value is None else "'" + value.replace("'", "''") + "'"
