"""Streams rows into Arrow. Most values travel as text, because a column may hold what its kind cannot."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pymysql.cursors import Cursor

from syncline_common.specs.values import Scalar
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Field
from syncline_connectors.kit.records.batches import fields_read, in_batches
from syncline_connectors.protocol import Batch, Reading, ReadRequest
from syncline_connectors.sql.selection import (
    clock_kind,
    key_fields,
    number_literal,
    numeric_cursor,
    order_clause,
    where_clause,
)
from syncline_connectors.systems.mysql.catalog import Relation
from syncline_connectors.systems.mysql.columns import Column
from syncline_connectors.systems.mysql.literals import as_text, literal
from syncline_connectors.systems.mysql.session import Session

_CLOCKS = {
    "timestamptz": "CONCAT(UTC_TIMESTAMP(6), '+00:00')",
    # A time without a zone may be UTC or the database's local time. The earlier never passes a change by.
    "timestamp": "LEAST(NOW(6), UTC_TIMESTAMP(6))",
    "date": "LEAST(CURDATE(), UTC_DATE())",
}
_MOMENTS = tuple(_CLOCKS)
KEYS_AT_ONCE = 1_000
"""With many more, the server gives up on the index, and scans the table."""


class _Operands:
    """The driver has no bound parameters, so values are spelled as literals."""

    def __init__(self, relation: Relation) -> None:
        self._columns = relation.columns

    def column(self, field: Field) -> str:
        column = self._columns[field.name]
        return column.as_read if field.kind == "timestamptz" else column.stored

    def value(self, field: Field, value: Scalar) -> str:
        """MySQL compares text with a number as two floats, and reads a word as 0."""
        if field.kind in _MOMENTS:
            return f"CAST({literal(_moment(field, value))} AS DATETIME(6))"
        if field.kind not in ("integer", "decimal", "float", "boolean"):
            return literal(str(value).lower() if isinstance(value, bool) else str(value))
        number = number_literal({"true": "1", "false": "0"}.get(str(value).lower(), str(value)))
        if number is None:
            raise InvalidTask(f'{field.name} holds numbers, so it cannot be compared with "{value}".')
        return f"CAST({number} AS FLOAT)" if self._columns[field.name].type == "float" else number

    def among(self, fields: Sequence[Field], keys: Sequence[Sequence[str]]) -> str:
        def spelled(field: Field, text: str) -> str:
            return literal(bytes.fromhex(text[2:])) if field.kind == "binary" else self.value(field, text)

        # In a list of rows, MariaDB compares texts of two character sets without converting them.
        each = (
            " AND ".join(f"{self.column(f)} = {spelled(f, t)}" for f, t in zip(fields, key, strict=True))
            for key in keys
        )
        return " OR ".join(each) or "1 = 0"

    def like(self, field: Field, pattern: str) -> str:
        return f"{self.column(field)} LIKE {literal(pattern)} ESCAPE X'5c'"

    def at_least_or_empty(self, field: Field, since: str) -> str:
        stored = self._columns[field.name].stored
        if field.kind == "text":
            # As text, 10 is less than 9. A time's offset may be anywhere's, so a day more is read.
            bound = number_literal(since) or f"CAST({literal(_moment(field, since))} AS DATETIME(6)) - INTERVAL 1 DAY"
            meant = f"{stored} AS DECIMAL(65, 20)" if number_literal(since) else f"LEFT({stored}, 19) AS DATETIME"
            return f"COALESCE(CAST({meant}) >= {bound} OR {stored} = '', TRUE)"
        bound = self.value(field, since)
        reached = f"{self.column(field)} >= {bound}"
        if field.kind == "timestamptz":
            # The coarse comparison, in the session's zone, is the one that can use an index.
            reached = f"{stored} >= {bound} - INTERVAL 1 DAY AND {reached}"
        earliest = "FROM_UNIXTIME(1)" if field.kind == "timestamptz" else "'1000-01-01'"
        zero = f" OR {stored} < {earliest}" if field.kind in _MOMENTS else ""
        return f"{reached} OR {stored} IS NULL{zero}"


def _moment(field: Field, value: Scalar) -> str | None:
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise InvalidTask(f'{field.name} holds times, and "{value}" is not an ISO date or time.') from None
    return as_text(moment.astimezone(UTC) if moment.tzinfo else moment)


def read(session: Session, cursor: Cursor, relation: Relation, request: ReadRequest) -> Reading:
    fields, unread = fields_read(request, relation.description)
    columns, present_time = [relation.columns[field.name] for field in fields], _present_time(cursor, relation, request)
    select = f"SELECT {', '.join(column.as_read for column in columns)} FROM {relation.sql} t"
    operands, key = _Operands(relation), key_fields(request, relation.description)

    def selected(*more: str) -> Iterator[Batch]:
        where = where_clause(request, relation.description, operands, *more)
        rows = session.stream(select + where + order_clause(request, relation.description, operands))
        return in_batches(rows.fetchmany, partial(to_batch, columns=columns, origin=relation.description.name))

    if not (key and request.keys):
        return Reading(selected(), present_time, unread=unread)
    keys = request.keys.values
    lots = (keys[first : first + KEYS_AT_ONCE] for first in range(0, len(keys) or 1, KEYS_AT_ONCE))
    return Reading((batch for lot in lots for batch in selected(operands.among(key, lot))), unread=unread, by_key=True)


def ceiling(cursor: Cursor, relation: Relation, request: ReadRequest) -> str | None:
    if field := numeric_cursor(request.source, relation.description):
        cursor.execute(f"SELECT MAX({relation.columns[field.name].stored}) FROM {relation.sql} t")
        return number_literal(str(cursor.fetchall()[0][0]))
    return _present_time(cursor, relation, request)


def _present_time(cursor: Cursor, relation: Relation, request: ReadRequest) -> str | None:
    clock = _CLOCKS.get(clock_kind(request.source, relation.description) or "")
    if clock is None:
        return None
    cursor.execute(f"SELECT {clock}")
    return str(cursor.fetchall()[0][0]).replace(" ", "T")


def to_batch(rows: Sequence[Sequence[Any]], columns: Sequence[Column], origin: str) -> Batch:
    held = zip(*rows, strict=True) if rows else [()] * len(columns)
    fields = [column.field for column in columns]
    arrays = [_array(values, column) for values, column in zip(held, columns, strict=True)]
    return Batch(pa.table(arrays, names=[field.name for field in fields]), fields, origin)


def _array(values: Sequence[Any], column: Column) -> pa.Array:
    kind = column.field.kind
    texts = pa.array(values, pa.binary() if kind == "binary" else pa.string())
    if kind == "float":
        # A FLOAT is read as the shortest number that gives it back: 0.1, not 0.10000000149.
        doubles = texts.cast(pa.float64())
        return doubles.cast(pa.float32()).cast(pa.string()).cast(pa.float64()) if column.type == "float" else doubles
    if kind not in _MOMENTS:
        return texts
    iso = pc.replace_substring(texts, " ", "T")
    iso = pc.binary_join_element_wise(iso, "+00:00", "") if kind == "timestamptz" else iso
    return pc.if_else(pc.starts_with(iso, "0000-00-00"), pa.scalar(None, pa.string()), iso)
