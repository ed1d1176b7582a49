"""Snowflake's names, types and definitions."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from syncline_connectors.ddl import Ddl, digits_of, is_a_span, joined
from syncline_connectors.definitions import MADE, ColumnDefinition, TableDefinition
from syncline_connectors.fields import Field, Kind

LONGEST_NAME, MOST_DIGITS = 255, 38
LONGEST_TEXT = 16_777_216
"""Of a VARCHAR that states no length."""
_TYPES: dict[Kind, str] = {
    "text": "VARCHAR",
    "integer": "NUMBER(38, 0)",
    "decimal": "NUMBER(38, 18)",
    "float": "FLOAT",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "TIMESTAMP_NTZ",
    "timestamptz": "TIMESTAMP_TZ",
    "json": "VARIANT",
    "binary": "BINARY",
}
_KINDS: dict[str, Kind] = {name: kind for kind, name in _TYPES.items()}
_KINDS |= {"TEXT": "text", "REAL": "float", "TIMESTAMP_LTZ": "timestamptz"}
_KINDS |= dict.fromkeys(("OBJECT", "ARRAY", "MAP"), "json")


def field_of(name: str, native: str, size: int | None, scale: int | None) -> Field:
    """`native` is a table's name for a type or a result's, and `size` a length or a precision."""
    if native in ("NUMBER", "FIXED") and scale:
        return Field(name=name, kind="decimal", native_type="NUMBER", precision=size, scale=scale)
    if native in ("NUMBER", "FIXED"):
        most = 10 ** (size or MOST_DIGITS) - 1
        return Field(name=name, kind="integer", native_type="NUMBER", minimum=-most, maximum=most)
    kind = _KINDS.get(native, "other")
    return Field(
        name=name,
        kind=kind,
        native_type=native,
        writable=kind != "other",
        max_length=size if kind == "text" else None,
        scale=size if kind in ("time", "timestamp", "timestamptz") and size is not None and size < 6 else None,
    )


def parsed(field: Field, text: str) -> str:
    if field.kind == "json":
        value = f"PARSE_JSON({text})"
        return f"CAST({value} AS {field.native_type})" if field.native_type in ("OBJECT", "ARRAY") else value
    if field.kind == "binary":
        return f"TO_BINARY({text}, 'HEX')"
    if field.kind == "decimal":
        return f"CAST({text} AS NUMBER({MOST_DIGITS}, {field.scale}))"
    declared = "TIMESTAMP_LTZ" if field.native_type == "TIMESTAMP_LTZ" else _TYPES.get(field.kind, "VARCHAR")
    return f"CAST({text} AS {declared})"


def as_read(field: Field, value: str) -> str:
    if field.kind != "json":
        return value
    # TO_JSON takes a VARIANT, to which a structured type is not coerced.
    return f"TO_JSON({value})" if field.native_type == "VARIANT" else f"TO_JSON(CAST({value} AS VARIANT))"


def nanoseconds(field: Field, value: str) -> str | None:
    fine = field.kind in ("time", "timestamp", "timestamptz") and field.scale is None
    return f"TO_VARCHAR({value}, 'FF9')" if fine else None


def json_objection(text: str) -> str | None:
    """A number with an exponent, or one too long for NUMBER, becomes a float."""
    numbers: list[str] = []
    # Snowflake judges what is not JSON.
    with suppress(ValueError, RecursionError):
        json.loads(text, parse_float=numbers.append, parse_int=numbers.append)
    for number in numbers:
        fixed = "e" not in number.lower() and sum(map(str.isdigit, number)) <= MOST_DIGITS
        if not fixed and Decimal(repr(float(number))) != Decimal(number):
            return "has a number that Snowflake would round to a float. Map that number as text"
    return None


class SnowflakeDdl(Ddl):
    dialect, enforces = "snowflake", False

    def type_for(self, column: ColumnDefinition, indexed_with: int) -> str:
        field, digits = column.field, digits_of(column.field)
        is_sized = field.kind == "decimal" or (field.kind == "integer" and column.type)
        if is_sized and digits and digits[0] <= MOST_DIGITS and digits[1] < MOST_DIGITS:
            return "NUMBER({}, {})".format(*digits)
        if is_a_span(column) or (field.kind == "decimal" and digits and column.type):
            return "VARCHAR"
        return "VARIANT" if field.kind == "list" else _TYPES.get(field.kind, "VARCHAR")

    def traits(self, declared: str) -> tuple[str, dict[str, Any]]:
        sizes = [int(number) for number in re.findall(r"\d+", declared)]
        size, scale = sizes if sizes else (LONGEST_TEXT if declared == "VARCHAR" else None, None)
        return "", field_of("", declared.partition("(")[0], size, scale).model_dump(exclude={"name"})

    def change_column(self, table: TableDefinition, was: ColumnDefinition, now: ColumnDefinition) -> list[str]:
        """Snowflake only adds digits before the point. Any other type takes a new column, which no key can be."""
        name, scratch = self.quote(now.name), self.quote("WIDENED_BY_SYNCLINE")
        if was.type == now.type:
            return [self._alter(table, f"ALTER COLUMN {name} DROP NOT NULL")] * (now.nullable and not was.nullable)
        if was.type == now.field.native_type == "NUMBER" and was.field.scale == now.field.scale:
            return [self._alter(table, f"ALTER COLUMN {name} SET DATA TYPE {now.type}")]
        return [
            self._alter(table, f"DROP COLUMN IF EXISTS {scratch}"),
            self._alter(table, f"ADD COLUMN {scratch} {now.type}"),
            f"UPDATE {self.table(table)} SET {scratch} = CAST({name} AS {now.type})",
            self._alter(table, f"DROP COLUMN {name}"),
            self._alter(table, f"RENAME COLUMN {scratch} TO {name}"),
            *(self.comment(table, now) if now.field.description else []),
        ] * (now.name not in table.primary_key)

    def comment(self, table: TableDefinition, column: ColumnDefinition | None = None) -> list[str]:
        if column is None:
            return [self._alter(table, f"SET{self._table_options(table)}")]
        return [f"COMMENT ON COLUMN {self.table(table)}.{self.quote(column.name)} IS {_text(column.field.description)}"]

    def _table_options(self, table: TableDefinition) -> str:
        return f" COMMENT = {_text(joined(table.comment, f'[{MADE}]'))}"

    def _defined(self, table: TableDefinition, column: ColumnDefinition) -> str:
        comment = column.field.description
        return joined(super()._defined(table, column), comment and f"COMMENT {_text(comment)}")

    def name_fault(self, name: str) -> str | None:
        return f"is longer than Snowflake's {LONGEST_NAME} characters" if len(name) > LONGEST_NAME else None

    def new_name(self, name: str) -> str:
        """In upper case, as Snowflake reads a name without quotes."""
        return name.upper() if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", name) else name


def _text(comment: str | None) -> str:
    return "'" + (comment or "").replace("\\", "\\\\").replace("'", "''") + "'"
