"""Reads rows. Any column can hold any type, so all but blobs travel as text with their column's kind."""

import re
import sqlite3
from collections.abc import Sequence
from datetime import UTC, datetime

import pyarrow as pa

from syncline_common.specs.values import Scalar
from syncline_connectors.fields import Description, Field, Kind
from syncline_connectors.kit.names import field_named, quote
from syncline_connectors.kit.records.batches import fields_read, in_batches
from syncline_connectors.protocol import BadRow, Batch, Reading, ReadRequest, literals
from syncline_connectors.sql.selection import order_clause, where_clause
from syncline_connectors.systems.sqlite.values import NUMBER, Stored, spell, unspell

_ZONED = re.compile(r":\d\d(\.\d+)?\s*(Z|[+-]\d\d(:?\d\d)?)$")


class _Operands:
    def __init__(self) -> None:
        self.values: list[Stored] = []

    def column(self, field: Field) -> str:
        return self._comparable(field, quote(field.name))

    def value(self, field: Field, value: Scalar) -> str:
        self.values.append(unspell(str(value)) if type(value) is int else value)
        return self._comparable(field, "?")

    def like(self, field: Field, pattern: str) -> str:
        self.values.append(pattern)
        return f"{quote(field.name)} LIKE ? ESCAPE '\\'"

    def at_least_or_empty(self, field: Field, since: str) -> str:
        """A time that SQLite cannot read counts as empty, so that its row is not passed over."""
        self.values.append(since)
        name = quote(field.name)
        if not NUMBER.fullmatch(since):
            return f"julianday({name}) >= julianday(?) OR julianday({name}) IS NULL"
        number = f"CAST({name} AS NUMERIC)" if field.kind == "text" else name
        return f"{number} >= CAST(? AS NUMERIC) OR {name} IS NULL"

    @staticmethod
    def _comparable(field: Field, operand: str) -> str:
        # As text, `…T09:00` sorts after `… 10:00`, and offsets are ignored.
        return f"julianday({operand})" if field.kind in ("timestamp", "timestamptz") else operand


def read(database: sqlite3.Connection, table: str, declared: Description, request: ReadRequest) -> Reading:
    """Takes over the connection. `table` is quoted."""
    database.execute("BEGIN")
    held = [field.model_copy(update={"kind": _held_kind(database, table, field)}) for field in declared.fields]
    description = declared.model_copy(update={"fields": held})
    fields, unread = fields_read(request, description)
    present_time = None
    if cursor := request.source.cursor:
        field = field_named(cursor.field, description)
        kind = request.source.types.get(cursor.field, field.kind)
        present_time = _present_time(_time_kind(database, table, field) if kind == "text" else kind, datetime.now(UTC))
    operands = _Operands()
    clauses = where_clause(request, description, operands) + order_clause(request, description, operands)
    # Text that is not UTF-8 would otherwise end the whole read.
    database.text_factory = bytes
    rows = database.execute(f"SELECT {', '.join(quote(f.name) for f in fields)} FROM {table}{clauses}", operands.values)
    batches = in_batches(rows.fetchmany, lambda some: to_batch(some, fields, declared.name))
    return Reading(batches, present_time, unread=unread)


def _held_kind(database: sqlite3.Connection, table: str, field: Field) -> Kind:
    """Where the declared type leaves it open, the values tell the kind."""
    if field.kind == "timestamp":
        return _time_kind(database, table, field)
    if field.kind != "any":
        return field.kind
    found = {kind for (kind,) in database.execute(f"SELECT DISTINCT typeof({quote(field.name)}) FROM {table}")}
    kinds: dict[str, Kind] = {"integer": "integer", "real": "float", "integer real": "decimal", "blob": "binary"}
    return kinds.get(" ".join(sorted(found - {"null"})), "text")


def _time_kind(database: sqlite3.Connection, table: str, field: Field) -> Kind:
    """Programs keep times as text with or without a zone, or as numbers."""
    name = quote(field.name)
    (sample,) = database.execute(f"SELECT (SELECT {name} FROM {table} WHERE {name} <> '' LIMIT 1)").fetchone()
    if not isinstance(sample, str | int | float):
        return "timestamp"
    if NUMBER.fullmatch(str(sample)):
        return "decimal"
    return "timestamptz" if _ZONED.search(str(sample)) else "timestamp"


def _present_time(kind: Kind, now: datetime) -> str | None:
    """A time without a zone may be UTC or local. The earlier of the two never passes a change by."""
    plain = min(now.replace(tzinfo=None), now.astimezone().replace(tzinfo=None))
    times = {"timestamptz": now.isoformat(), "timestamp": plain.isoformat(), "date": plain.date().isoformat()}
    return times.get(kind)


def to_batch(rows: Sequence[Sequence[Stored]], fields: Sequence[Field], origin: str) -> Batch:
    try:
        return Batch(_table(rows, fields), fields, origin, own_types=_own_types(rows, fields))
    except pa.ArrowInvalid:
        faults = [_unreadable_column(row, fields) for row in rows]
    good = [row for row, fault in zip(rows, faults, strict=True) if fault is None]
    bad = [
        BadRow(origin, f'"{fault}" is not UTF-8 text in the row whose {fields[0].name} is {_label(row[0])}.')
        for row, fault in zip(rows, faults, strict=True)
        if fault is not None
    ]
    return Batch(_table(good, fields), fields, origin, bad_rows=bad, own_types=_own_types(good, fields))


def _own_types(rows: Sequence[Sequence[Stored]], fields: Sequence[Field]) -> dict[str, pa.Array]:
    """A column without a type may hold both text and numbers."""
    return {
        field.name: literals([isinstance(row[place], int | float) for row in rows])
        for place, field in enumerate(fields)
        if field.kind == "text" and (field.native_type or "ANY").upper() == "ANY"
    }


def _table(rows: Sequence[Sequence[Stored]], fields: Sequence[Field]) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(fields)
    arrays = [_array(values, field) for values, field in zip(columns, fields, strict=True)]
    return pa.table(arrays, names=[field.name for field in fields])


def _array(values: Sequence[Stored], field: Field) -> pa.Array:
    arrow_type = pa.binary() if field.kind == "binary" else pa.string()
    held = set(map(type, values)) - {type(None)}
    if held == {int}:
        return pa.array(values, pa.int64()).cast(pa.string()).cast(arrow_type)
    if not held <= {bytes, str}:
        values = [value if isinstance(value, bytes) else spell(value) for value in values]
    return pa.array(values, pa.binary()).cast(arrow_type)


def _unreadable_column(row: Sequence[Stored], fields: Sequence[Field]) -> str | None:
    for value, field in zip(row, fields, strict=True):
        if isinstance(value, bytes) and field.kind != "binary" and value.decode(errors="ignore").encode() != value:
            return field.name
    return None


def _label(value: Stored) -> str:
    return repr(value.decode(errors="replace")[:100] if isinstance(value, bytes) else value)
