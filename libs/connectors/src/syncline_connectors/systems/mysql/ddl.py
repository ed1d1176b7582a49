"""The types and definitions of MySQL and MariaDB."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

from syncline_connectors.ddl import (
    SPELLINGS,
    Ddl,
    Respelled,
    digits_of,
    fits_bits,
    inserts,
    joined,
    longest_text,
)
from syncline_connectors.definitions import ColumnDefinition, Constraint, ForeignKey, TableDefinition
from syncline_connectors.fields import Kind
from syncline_connectors.systems.mysql.columns import BITS, IN_UTC, traits, type_name
from syncline_connectors.systems.mysql.definitions import MARK
from syncline_connectors.systems.mysql.literals import as_text, literal, quote

LONGEST_COMMENT = 1024
INDEXED_CHARACTERS = 750
"""An index entry holds 3,072 bytes, and a character takes up to four."""
LONGEST_VARCHAR = 16_000
_TYPES: dict[Kind, str] = {
    "decimal": "decimal(50,20)",
    "float": "double",
    "boolean": "tinyint(1)",
    "date": "date",
    "json": "json",
    "list": "json",
    "binary": "longblob",
}
_UNINDEXED = re.compile(r"text|blob")


class MysqlDdl(Ddl):
    longest_name = 64

    def __init__(self, is_mariadb: bool) -> None:
        self.dialect = "mariadb" if is_mariadb else "mysql"
        # Keys that differ in letter case or trailing spaces are different records.
        self._exact = "utf8mb4_nopad_bin" if is_mariadb else "utf8mb4_0900_bin"

    def type_for(self, column: ColumnDefinition, indexed_with: int) -> str:
        field, digits = column.field, digits_of(column.field)
        if field.kind == "integer":
            signed = field.minimum is None or field.minimum < 0
            if fitting := [name for name, bits in BITS.items() if fits_bits(field, bits, signed=signed)]:
                return joined(fitting[0], not signed and "unsigned")
        if field.kind in ("integer", "decimal") and digits and digits[0] <= 65 and digits[1] <= 30:
            return "decimal({},{})".format(*digits)
        if field.kind == "decimal" and column.type and not digits:
            return "decimal(65,30)"
        if field.kind == "float" and field.float_bits == 32:
            return "float"
        if field.kind in ("time", "timestamp", "timestamptz"):
            name = "time" if field.kind == "time" else "datetime"
            return name if field.scale == 0 else f"{name}({min(field.scale or 6, 6)})"
        if field.kind in _TYPES and field.kind != "binary" and not (field.kind == "decimal" and column.type):
            return _TYPES[field.kind]
        is_binary = field.kind == "binary"
        length = field.max_length if is_binary and column.type else longest_text(column)
        if indexed_with:
            length = min(length or (INDEXED_CHARACTERS if column.type else 255), INDEXED_CHARACTERS // indexed_with)
        if length and length <= LONGEST_VARCHAR:
            return f"{'varbinary' if is_binary else 'char' if column.base_type == 'uuid' else 'varchar'}({length})"
        return "longblob" if is_binary else "longtext"

    def traits(self, declared: str) -> tuple[str, dict[str, Any]]:
        return type_name(declared), traits(declared)

    def typed(self, column: ColumnDefinition, indexed_with: int = 0) -> ColumnDefinition:
        made = super().typed(column, indexed_with)
        if column.field.kind == "timestamptz":
            return replace(made, field=made.field.model_copy(update={"kind": "timestamptz"}))
        return replace(made, collation=self._exact) if made.base_type in ("char", "varchar") else made

    def fitted(self, table: TableDefinition) -> TableDefinition:
        """A row holds 65,535 bytes, and a page 8,126 of those columns that are too short to be kept elsewhere."""
        keyed = {name for each in table.constraints for name in each.columns}
        keyed |= {name for key in table.foreign_keys for name in key.columns}
        sizes = {
            each.name: (each.field.max_length or 0) * (4 if each.collation else 1) + 2
            for each in table.columns
            if each.base_type in ("char", "varchar", "varbinary")
        }
        fixed = sum(12 + (each.field.precision or 0) // 2 for each in table.columns)
        long: set[str] = set()
        for most, counted in ((65_000, sizes), (7_500, {name: size for name, size in sizes.items() if size < 258})):
            total = fixed + sum(size for name, size in counted.items() if name not in long)
            for name in sorted(counted.keys() - keyed - long, key=lambda name: (-sizes[name], name)):
                if total > most:
                    long.add(name)
                    total -= sizes[name]
        unlimited = (replace(c, field=c.field.model_copy(update={"max_length": None})) for c in table.columns)
        columns = [
            self.typed(each) if each.name in long else was for each, was in zip(unlimited, table.columns, strict=True)
        ]
        return replace(table, columns=tuple(columns))

    def index_for(self, table: TableDefinition, index: Constraint) -> Constraint | None:
        """Of a long text only the start can be indexed, which does not tell whether the whole is unique."""
        room, parts = INDEXED_CHARACTERS // len(index.columns), []
        for column in map(table.column, index.columns):
            is_long = _UNINDEXED.search(column.base_type) or (column.field.max_length or 0) > room
            if column.field.kind == "json" or (is_long and index.is_unique):
                return None
            parts.append(quote(column.name) + f"({min(room, 191)})" * bool(is_long))
        return replace(index, kind="unique index" if index.is_unique else "index", sql=f"({', '.join(parts)})")

    def name_fault(self, name: str) -> str | None:
        return f"is longer than MySQL's {self.longest_name} characters" if len(name) > self.longest_name else None

    def quote(self, name: str) -> str:
        return quote(name)

    def is_inline(self, table: TableDefinition, constraint: Constraint) -> bool:
        """An AUTO_INCREMENT column must lead an index from the start."""
        leads = any(column.numbering and constraint.columns[:1] == (column.name,) for column in table.columns)
        return leads or constraint.kind in ("primary key", "check")

    def add_columns(self, table: TableDefinition, columns: Sequence[ColumnDefinition]) -> list[str]:
        """In one statement, because each is committed by itself."""
        added = [f"ADD COLUMN {self._defined(table, replace(column, numbering=None))}" for column in columns]
        return [self._alter(table, *added)] if added else []

    def change_column(self, table: TableDefinition, was: ColumnDefinition, now: ColumnDefinition) -> list[str]:
        if was.generated and not now.generated and "VIRTUAL" in was.generated:
            defined = self._defined(table, replace(now, nullable=True))
            return [self._alter(table, f"DROP COLUMN {quote(now.name)}", f"ADD COLUMN {defined}")]
        return self.comment(table, now)

    def comment(self, table: TableDefinition, column: ColumnDefinition | None = None) -> list[str]:
        return [self._alter(table, f"MODIFY COLUMN {self._defined(table, column)}" if column else _comment_of(table))]

    def rename_table(self, table: TableDefinition, to: str) -> str:
        return self._alter(table, f"RENAME TO {self.table(replace(table, name=to))}")

    def with_labels(self, column: ColumnDefinition, new: Sequence[str]) -> str:
        return f"{column.type[:-1]},{','.join(map(_text, new))})"

    def respell(self, table: TableDefinition, column: ColumnDefinition, texts: Respelled) -> Iterator[str]:
        """Under a lock, so that the change of type that follows has nobody to wait for."""
        name, spelled = quote(column.name), ((was, as_text(value)) for was, value in texts)
        yield f"DROP TEMPORARY TABLE IF EXISTS {SPELLINGS}"
        yield f"CREATE TEMPORARY TABLE {SPELLINGS} (was binary(32) PRIMARY KEY, now longtext) CHARSET = utf8mb4"
        rows = (f"({literal(sha256(was.encode()).digest())}, {literal(now)})" for was, now in spelled if was != now)
        yield from inserts(rows, SPELLINGS)
        yield f"LOCK TABLES {self.table(table)} WRITE"
        own = f"{self.table(table)}.{name}"
        same = f"s.was = UNHEX(SHA2(CONVERT({own} USING utf8mb4), 256))"
        yield f"UPDATE {self.table(table)} JOIN {SPELLINGS} s ON {same} SET {own} = s.now"

    def add_constraint(self, table: TableDefinition, constraint: Constraint) -> list[str]:
        return [self._alter(table, f"ADD {self._constraint(constraint)}")]

    def drop_constraint(self, table: TableDefinition, constraint: Constraint) -> list[str]:
        sort = "CONSTRAINT" if constraint.kind == "check" else "INDEX"
        return [self._alter(table, f"DROP {sort} {quote(constraint.name)}")]

    def add_foreign_keys(self, table: TableDefinition, parents: dict[ForeignKey, TableDefinition]) -> list[str]:
        """MySQL takes RESTRICT and NO ACTION for one, and defers nothing."""
        known = {}
        for key, parent in parents.items():
            update, delete = (each.replace("RESTRICT", "NO ACTION") for each in (key.on_update, key.on_delete))
            known[replace(key, on_update=update, on_delete=delete, match_full=False, deferral="")] = parent
        return ["SET foreign_key_checks = 0", *super().add_foreign_keys(table, known), "SET foreign_key_checks = 1"]

    def drop_foreign_keys(self, table: TableDefinition, keys: Collection[ForeignKey]) -> list[str]:
        return [self._alter(table, f"DROP FOREIGN KEY {quote(key.name)}") for key in keys]

    def move_numbering(self, table: TableDefinition, column: ColumnDefinition, last: int) -> list[str]:
        return [self._alter(table, f"AUTO_INCREMENT = {last + 1}")]

    def _table_options(self, table: TableDefinition) -> str:
        return f" ENGINE = InnoDB {table.options or 'DEFAULT CHARSET = utf8mb4'} {_comment_of(table)}"

    def _defined(self, table: TableDefinition, column: ColumnDefinition) -> str:
        comment = (column.field.description or "").removesuffix(IN_UTC)[: LONGEST_COMMENT - len(IN_UTC) - 1]
        if column.field.kind == "timestamptz" and column.base_type == "datetime":
            comment = f"{comment} {IN_UTC}".lstrip()
        collation = column.collation and table.options != f"COLLATE = {column.collation}"
        says_null = not column.generated or (self.dialect == "mysql" and not column.nullable)
        return joined(
            self._checked(column.name),
            column.type,
            collation and f"COLLATE {column.collation}",
            column.generated,
            says_null and ("NOT NULL" if not column.nullable else column.base_type == "timestamp" and "NULL"),
            column.default and f"DEFAULT {column.default}",
            column.numbering and "AUTO_INCREMENT",
            comment and f"COMMENT {_text(comment)}",
            column.options,
        )

    def _constraint(self, constraint: Constraint) -> str:
        if constraint.kind == "check":
            return super()._constraint(constraint)
        sort, _, rest = (constraint.sql or f"({self._listed(constraint.columns)})").partition("(")
        if constraint.kind == "primary key":
            return f"PRIMARY KEY ({rest}"
        return joined("UNIQUE" if constraint.is_unique else sort.strip(), "KEY", quote(constraint.name), f"({rest}")


def _comment_of(table: TableDefinition) -> str:
    return f"COMMENT = {_text(joined((table.comment or '')[:2000], MARK))}"


def _text(comment: str) -> str:
    """A comment cannot be given in hexadecimal. In the mode that definitions run in, a backslash escapes."""
    return "'" + comment.replace("\\", "\\\\").replace("'", "''") + "'"
