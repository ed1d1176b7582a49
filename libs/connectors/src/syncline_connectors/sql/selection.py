"""Which rows a read selects, and how it ends."""

import re
from typing import Protocol

from syncline_common.specs.source import Condition, Source
from syncline_common.specs.values import Scalar
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description, Field, Kind
from syncline_connectors.kit.names import field_named
from syncline_connectors.protocol import ReadRequest


class Operands(Protocol):
    """How one database compares a column with a value. It collects the values, which never enter the SQL."""

    def column(self, field: Field) -> str: ...

    def value(self, field: Field, value: Scalar) -> str: ...

    def like(self, field: Field, pattern: str) -> str: ...

    def at_least_or_empty(self, field: Field, since: str) -> str: ...


def numeric_cursor(source: Source, description: Description) -> Field | None:
    field = source.cursor and field_named(source.cursor.field, description)
    return field if field and field.kind in ("integer", "decimal") else None


def key_fields(request: ReadRequest, description: Description) -> list[Field]:
    """Empty if the read is not by key. The text of any other kind may fail to find its row."""
    kinds = ("text", "integer", "decimal", "boolean", "date", "timestamp", "timestamptz", "binary", "other")
    fields = [field_named(name, description) for name in request.keys.fields] if request.keys else []
    return fields if all(field.kind in kinds for field in fields) else []


def where_clause(request: ReadRequest, description: Description, operands: Operands, *more: str) -> str:
    conditions = [_condition(each, field_named(each.field, description), operands) for each in request.source.filter]
    conditions += more
    if request.source.cursor and request.since is not None:
        cursor = field_named(request.source.cursor.field, description)
        conditions.append(operands.at_least_or_empty(cursor, request.since))
    return " WHERE " + " AND ".join(f"({condition})" for condition in conditions) if conditions else ""


def order_clause(request: ReadRequest, description: Description, operands: Operands) -> str:
    """A work list's new rows fill the gaps of those that have gone, so only a key that counts up tells their order."""
    key = [field_named(name, description) for name in description.primary_key] if request.source.consume else []
    counts_up = key and key[-1].kind in ("integer", "decimal", "date", "timestamp", "timestamptz")
    return " ORDER BY " + ", ".join(map(operands.column, key)) if counts_up else ""


def _condition(condition: Condition, field: Field, operands: Operands) -> str:
    column, value = operands.column(field), condition.value
    if isinstance(value, list):
        return f"{column} IN ({', '.join(operands.value(field, item) for item in value)})" if value else "1 = 0"
    if value is None:
        return f"{column} {condition.op}"
    if condition.op == "like":
        return operands.like(field, str(value))
    return f"{column} {condition.op} {operands.value(field, value)}"


def number_literal(text: str) -> str | None:
    return text if re.fullmatch(r"-?\d+(\.\d+)?(e[+-]?\d+)?", text, re.ASCII) else None


def clock_kind(source: Source, description: Description) -> Kind | None:
    """The kind in whose terms the cursor needs the present time."""
    if source.cursor is None:
        return None
    kind = field_named(source.cursor.field, description).kind
    return source.types.get(source.cursor.field, kind) if kind == "text" else kind


def bare_query(query: str) -> str:
    """The query without its closing semicolon, and with a line end that closes a last comment."""
    if "\0" in query:
        raise InvalidTask("The query holds a NUL character. Remove it.")
    return re.sub(r";\s*(?:--[^\n']*(?:\n\s*|\Z))*\Z", "", query) + "\n"
