"""PostgreSQL's types and definitions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from psycopg.sql import Literal

from syncline_connectors.ddl import (
    SPELLINGS,
    Ddl,
    Respelled,
    digits_of,
    fits_bits,
    inserts,
    is_a_span,
    joined,
    longest_text,
)
from syncline_connectors.definitions import (
    MADE,
    ColumnDefinition,
    Constraint,
    ForeignKey,
    SharedObject,
    TableDefinition,
)
from syncline_connectors.fields import Kind
from syncline_connectors.kit.sql_text import items_of, split_name
from syncline_connectors.systems.postgres.columns import ColumnType

LONGEST_VARCHAR = 10_485_760
_TYPES: dict[Kind | None, str] = {
    "integer": "bigint",
    "decimal": "numeric",
    "float": "double precision",
    "boolean": "boolean",
    "date": "date",
    "time": "time",
    "timestamp": "timestamp",
    "timestamptz": "timestamptz",
    "json": "jsonb",
    "binary": "bytea",
}
_INTEGERS = {"smallint": 16, "integer": 32, "bigint": 64}
_BASES = {"smallint": "int2", "integer": "int4", "bigint": "int8", "real": "float4", "double precision": "float8"}
_BASES["boolean"] = "bool"


class PostgresDdl(Ddl):
    dialect, longest_name = "postgres", 63

    def type_for(self, column: ColumnDefinition, indexed_with: int) -> str:
        field = column.field
        if field.kind == "list":
            return f"{_TYPES.get(field.element, 'text')}[]"
        if field.kind == "integer" and (fitting := [name for name in _INTEGERS if fits_bits(field, _INTEGERS[name])]):
            return fitting[0]
        if field.kind in ("integer", "decimal") and (digits := digits_of(field)):
            return "numeric({},{})".format(*digits)
        if field.kind == "float" and field.float_bits == 32:
            return "real"
        if is_a_span(column):
            return "interval"
        if field.kind in ("time", "timestamp", "timestamptz") and field.scale is not None and field.scale < 6:
            return f"{field.kind}({field.scale})"
        if column.base_type == "uuid":
            return "uuid"
        length = longest_text(column)
        return f"varchar({length})" if length and length <= LONGEST_VARCHAR else _TYPES.get(field.kind, "text")

    def traits(self, declared: str) -> tuple[str, dict[str, Any]]:
        name, sizes = re.split(r"[(\[]", declared)[0], [int(size) for size in re.findall(r"\d+", declared)]
        packed = (sizes[0] << 16 | sizes[1] if sizes[1:] else sizes[0]) if sizes else -1
        modifier = packed + 4 if sizes and name in ("varchar", "numeric") else packed
        base = ColumnType(_BASES.get(name, name), modifier, declared.endswith("[]"), name, declared, ",", 2)
        return base.name, {"native_type": declared, **base.traits()}

    def name_fault(self, name: str) -> str | None:
        too_long = len(name.encode()) > self.longest_name
        return f"is longer than {self.longest_name} bytes, and PostgreSQL would cut it short" if too_long else None

    def create(self, table: TableDefinition) -> list[str]:
        inline = [each for each in table.constraints if self.is_inline(table, each)]
        return [
            *self._with_columns(table, table.columns, super().create(table)),
            *(self.comment(table) if table.comment else []),
            *(sql for each in inline for sql in self._constraint_comment(table, each)),
            *self.mark(table),
        ]

    def add_columns(self, table: TableDefinition, columns: Sequence[ColumnDefinition]) -> list[str]:
        return self._with_columns(table, columns, super().add_columns(table, columns))

    def mark(self, table: TableDefinition) -> list[str]:
        """On the type of its rows, whose comment no dump shows."""
        return [f"COMMENT ON TYPE {self.table(table)} IS {_text(MADE)}"]

    def comment(self, table: TableDefinition, column: ColumnDefinition | None = None) -> list[str]:
        if column is None:
            return [f"COMMENT ON TABLE {self.table(table)} IS {_text(table.comment)}"]
        return [f"COMMENT ON COLUMN {self.table(table)}.{self.quote(column.name)} IS {_text(column.field.description)}"]

    def change_column(self, table: TableDefinition, was: ColumnDefinition, now: ColumnDefinition) -> list[str]:
        name, actions, after = self.quote(now.name), [], []
        if was.generated and not now.generated and was.generated.endswith("VIRTUAL"):
            return [self._alter(table, f"DROP COLUMN {name}"), *self.add_columns(table, [replace(now, nullable=True)])]
        retyped = (was.type, was.collation) != (now.type, now.collation)
        if was.generated and not now.generated:
            actions.append("DROP EXPRESSION")
        if was.default and (retyped or not now.default):
            actions.append("DROP DEFAULT")
        if retyped:
            # Within a kind, PostgreSQL often need not rewrite the table.
            kinds = {(each.field.kind, each.field.element) for each in (was, now)}
            direct = now.generated or (len(kinds) == 1 and not (was.labels or now.labels))
            collation = now.collation and f"COLLATE {now.collation}"
            actions.append(joined("TYPE", now.type, collation, not direct and f"USING {name}::text::{now.type}"))
            if now.numbering and now.numbering.kind == "serial" and now.type in _INTEGERS:
                after.append(f"ALTER SEQUENCE {now.numbering.sequence} AS {now.type}")
        if now.default and (retyped or now.default != was.default):
            actions.append(f"SET DEFAULT {now.default}")
        if was.nullable != now.nullable:
            actions.append("DROP NOT NULL" if now.nullable else "SET NOT NULL")
        return [*(self._alter(table, f"ALTER COLUMN {name} {action}") for action in actions), *after]

    def respell(self, table: TableDefinition, column: ColumnDefinition, texts: Respelled) -> Iterator[str]:
        name = self.quote(column.name)
        spelled = ((was, None if value is None else str(value)) for was, value in texts)
        yield f"CREATE TEMPORARY TABLE {SPELLINGS} (was text, now text) ON COMMIT DROP"
        yield from inserts((f"({_text(was)}, {_text(now)})" for was, now in spelled if was != now), SPELLINGS)
        yield f"ALTER TABLE {self.table(table)} ALTER COLUMN {name} TYPE text"
        yield f"UPDATE {self.table(table)} t SET {name} = s.now FROM {SPELLINGS} s WHERE t.{name} = s.was"
        yield "SET CONSTRAINTS ALL IMMEDIATE"

    def add_constraint(self, table: TableDefinition, constraint: Constraint) -> list[str]:
        return [*super().add_constraint(table, constraint), *self._constraint_comment(table, constraint)]

    def add_foreign_keys(self, table: TableDefinition, parents: dict[ForeignKey, TableDefinition]) -> list[str]:
        comments = [Constraint("check", key.name, comment=key.comment) for key in parents]
        added = [f"{sql} NOT VALID" for sql in super().add_foreign_keys(table, parents)]
        return [*added, *(sql for each in comments for sql in self._constraint_comment(table, each))]

    def validate(self, table: TableDefinition, key: ForeignKey) -> list[str]:
        return [self._alter(table, f"VALIDATE CONSTRAINT {self.quote(key.name)}")]

    def move_numbering(self, table: TableDefinition, column: ColumnDefinition, last: int) -> list[str]:
        return self.move_sequence(column.numbering.sequence or "", last) if column.numbering else []

    def move_sequence(self, name: str, last: int) -> list[str]:
        return [f"SELECT setval({_text(name)}, {last})"]

    def make_shared(self, shared: SharedObject) -> list[str]:
        if shared.kind == "extension":
            return [f"CREATE EXTENSION IF NOT EXISTS {shared.sql} SCHEMA {self.quote(split_name(shared.name)[0])}"]
        if shared.kind in ("collation", "sequence"):
            return [f"CREATE {shared.kind.upper()} {shared.name} {shared.sql}"]
        sort, labels = _sort_of(shared), shared.kind == "enum" and f"({', '.join(map(_text, shared.labels))})"
        return [
            joined("CREATE", sort, shared.name, shared.sql, labels, not shared.nullable and "NOT NULL"),
            *(f"ALTER DOMAIN {shared.name} ADD {self._constraint(check)}" for check in shared.checks),
            *([f"COMMENT ON {sort} {shared.name} IS {_text(shared.comment)}"] if shared.comment else []),
            f"COMMENT ON TYPE {shared.name}[] IS {_text(MADE)}",
        ] * bool(shared.sql)

    def change_shared(self, was: SharedObject, now: SharedObject) -> list[str] | None:
        if was.kind != now.kind:
            return None
        actions = []
        if now.kind == "enum":
            for place, label in enumerate(now.labels):
                later = next((other for other in now.labels[place + 1 :] if other in was.labels), None)
                if label not in was.labels:
                    actions.append(joined("ADD VALUE IF NOT EXISTS", _text(label), later and f"BEFORE {_text(later)}"))
        elif now.kind == "domain":
            if was.sql.partition(" DEFAULT ")[0] != now.sql.partition(" DEFAULT ")[0]:
                return None
            kept = {check.sql.removesuffix(" NOT VALID") for check in now.checks}
            gone = [check for check in was.checks if check.sql.removesuffix(" NOT VALID") not in kept]
            actions += [f"DROP CONSTRAINT {self.quote(check.name)}" for check in gone]
            actions += ["DROP NOT NULL"] * (now.nullable and not was.nullable)
        elif now.kind == "type" and was.sql != now.sql:
            held, wanted = (items_of(each.sql, self.dialect)[0] for each in (was, now))
            if not now.sql.startswith("AS (") or wanted[: len(held)] != held:
                return None
            actions += [f"ADD ATTRIBUTE {attribute}" for attribute in wanted[len(held) :]]
        return [f"ALTER {_sort_of(now)} {now.name} {action}" for action in actions]

    def _with_columns(self, table: TableDefinition, columns: Sequence[ColumnDefinition], made: list[str]) -> list[str]:
        serials = {each.name: each.numbering for each in columns if each.numbering and each.numbering.kind == "serial"}
        owner = self.table(table)
        return [
            *(f"CREATE SEQUENCE {each.sequence} {each.options}" for each in serials.values()),
            *made,
            *(f"ALTER SEQUENCE {each.sequence} OWNED BY {owner}.{self.quote(name)}" for name, each in serials.items()),
            *(sql for each in columns if each.field.description for sql in self.comment(table, each)),
        ]

    def _defined(self, table: TableDefinition, column: ColumnDefinition) -> str:
        numbering, filled = column.numbering, column.generated or (column.default and f"DEFAULT {column.default}")
        if numbering and numbering.kind == "serial":
            filled = f"DEFAULT nextval({_text(numbering.sequence)}::regclass)"
        elif numbering:
            # The column's type is the sequence's.
            options = re.sub(r"^AS \w+ ", "", numbering.options)
            named = numbering.sequence and f"(SEQUENCE NAME {numbering.sequence} {options})"
            filled = joined("GENERATED", numbering.kind.upper(), "AS IDENTITY", named)
        collation = column.collation and f"COLLATE {column.collation}"
        return joined(self._checked(column.name), column.type, collation, filled, not column.nullable and "NOT NULL")

    def _constraint_comment(self, table: TableDefinition, constraint: Constraint) -> list[str]:
        name = self.quote(constraint.name)
        of_index = f"INDEX {self.quote(table.schema or '')}.{name}"
        what = of_index if constraint.kind.endswith("index") else f"CONSTRAINT {name} ON {self.table(table)}"
        return [f"COMMENT ON {what} IS {_text(constraint.comment)}"] if constraint.comment else []


def _sort_of(shared: SharedObject) -> str:
    return "DOMAIN" if shared.kind == "domain" else "TYPE"


def _text(value: str | None) -> str:
    return Literal(value and value.replace("\0", "")).as_string().strip()
