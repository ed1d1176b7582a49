"""GoogleSQL's names, types and definitions."""

import json
from collections.abc import Sequence
from typing import Any

from google.cloud.bigquery import SchemaField

from syncline_connectors.ddl import Ddl, digits_of, fits_bits, is_a_span, joined
from syncline_connectors.definitions import MADE, ColumnDefinition, TableDefinition
from syncline_connectors.fields import Field, Kind

LONGEST_NAME, LONGEST_COMMENT = 300, 1024
_TYPES: dict[Kind, str] = {
    "text": "STRING",
    "integer": "INT64",
    "decimal": "BIGNUMERIC",
    "float": "FLOAT64",
    "boolean": "BOOL",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "DATETIME",
    "timestamptz": "TIMESTAMP",
    "json": "JSON",
    "binary": "BYTES",
}
_KINDS: dict[str, Kind] = {name: kind for kind, name in _TYPES.items()}
_KINDS |= {"NUMERIC": "decimal", "INTEGER": "integer", "FLOAT": "float", "BOOLEAN": "boolean"}
_DIGITS = {"NUMERIC": (38, 9), "BIGNUMERIC": (76, 38)}


def field_of(column: SchemaField) -> Field:
    native = "ARRAY" if column.mode == "REPEATED" else column.field_type
    kind = _KINDS.get(native, "json" if native in ("ARRAY", "RECORD", "STRUCT") else "other")
    precision, scale = (column.precision, column.scale or 0) if column.precision else _DIGITS.get(native, (None, None))
    return Field(
        name=column.name,
        kind=kind,
        native_type=native,
        description=column.description,
        required=column.mode == "REQUIRED" and not column.default_value_expression,
        writable=native in _KINDS,
        max_length=column.max_length if kind == "text" else None,
        precision=precision if kind == "decimal" else None,
        scale=scale if kind == "decimal" else None,
    )


def parsed(field: Field, text: str) -> str:
    if function := {"json": "PARSE_JSON", "binary": "FROM_HEX"}.get(field.kind):
        return f"{function}({text})"
    return f"CAST({text} AS {'NUMERIC' if field.native_type == 'NUMERIC' else _TYPES.get(field.kind, 'STRING')})"


def as_read(field: Field, value: str) -> str:
    """The client would parse JSON, which rounds its numbers and makes NULL of its null."""
    if field.kind == "json":
        return f"IF({value} IS NULL, NULL, TO_JSON_STRING({value}))"
    if field.native_type == "GEOGRAPHY":
        return f"ST_ASTEXT({value})"
    return f"IF({value} IS NULL, NULL, FORMAT('%t', {value}))" if field.kind == "other" else value


class BigQueryDdl(Ddl):
    dialect, enforces, key_options = "bigquery", False, " NOT ENFORCED"

    def type_for(self, column: ColumnDefinition, indexed_with: int) -> str:
        field, digits = column.field, digits_of(column.field)
        if digits and (field.kind == "decimal" or (field.kind == "integer" and not fits_bits(field, 64))):
            whole, places = digits[0] - digits[1], digits[1]
            fitting = [name for name, (most, scale) in _DIGITS.items() if places <= scale and whole <= most - scale]
            return next(iter(fitting), "STRING" if column.type else "BIGNUMERIC")
        return "JSON" if field.kind == "list" else "STRING" if is_a_span(column) else _TYPES.get(field.kind, "STRING")

    def traits(self, declared: str) -> tuple[str, dict[str, Any]]:
        return "", field_of(SchemaField("", declared)).model_dump(exclude={"name"})

    def add_columns(self, table: TableDefinition, columns: Sequence[ColumnDefinition]) -> list[str]:
        """In one statement, because a table can be altered only five times in 10 s."""
        return [self._alter(table, *(f"ADD COLUMN {self._defined(table, each)}" for each in columns))] * bool(columns)

    def change_column(self, table: TableDefinition, was: ColumnDefinition, now: ColumnDefinition) -> list[str]:
        """Only a number can get another type."""
        column = f"ALTER COLUMN {self.quote(now.name)}"
        if was.type == now.type:
            return [self._alter(table, f"{column} DROP NOT NULL")] * (now.nullable and not was.nullable)
        widens = was.field.kind in ("integer", "decimal") and now.field.kind in ("decimal", "float")
        return [self._alter(table, f"{column} SET DATA TYPE {now.type}")] * widens

    def comment(self, table: TableDefinition, column: ColumnDefinition | None = None) -> list[str]:
        if column is None:
            return [self._alter(table, f"SET{self._table_options(table)}")]
        return [
            self._alter(table, f"ALTER COLUMN {self.quote(column.name)} SET {_described(column.field.description)}")
        ]

    def _table_options(self, table: TableDefinition) -> str:
        return f" {_described(joined((table.comment or '')[:1000], f'[{MADE}]'))}"

    def _defined(self, table: TableDefinition, column: ColumnDefinition) -> str:
        comment = column.field.description
        return joined(super()._defined(table, column), comment and _described(comment))

    def name_fault(self, name: str) -> str | None:
        return f"is longer than BigQuery's {LONGEST_NAME} characters" if len(name) > LONGEST_NAME else None

    def quote(self, name: str) -> str:
        return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def _described(comment: str | None) -> str:
    return f"OPTIONS (description = {json.dumps((comment or '')[:LONGEST_COMMENT], ensure_ascii=False)})"
