"""Streams rows through COPY into Arrow. No Python object is made for a value."""

import json
import selectors
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn, PGresult
from pyarrow import csv

from syncline_common.specs.values import Scalar
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Field
from syncline_connectors.kit.ahead import parsed_ahead
from syncline_connectors.kit.records.batches import fields_read
from syncline_connectors.protocol import Batch, Reading, ReadRequest
from syncline_connectors.sql.selection import (
    clock_kind,
    key_fields,
    number_literal,
    numeric_cursor,
    order_clause,
    where_clause,
)
from syncline_connectors.systems.postgres.catalog import Relation
from syncline_connectors.systems.postgres.encodings import decoded, unconverted
from syncline_connectors.systems.postgres.session import Cursor

BATCH_BYTES = 1 << 20

_ARROW_TYPES = {"integer": pa.int64(), "float": pa.float64(), "boolean": pa.bool_()}
"""Decimals, dates and times stay text in every batch: any of them may be NaN, infinity, or beyond Arrow's range."""
_CLOCKS = {"timestamptz": "now() AT TIME ZONE 'UTC'", "timestamp": "localtimestamp", "date": "current_date"}


class Operands:
    """COPY takes no parameters, so values are bound to settings of the transaction, which the statement reads."""

    def __init__(self, relation: Relation) -> None:
        self._columns = relation.columns
        self._values: dict[str, str] = {}

    def text(self, value: str) -> str:
        if "\0" in value:
            raise InvalidTask("PostgreSQL cannot compare a value that holds a NUL character. Remove it.")
        name = f"syncline.value_{len(self._values)}"
        self._values[name] = value
        return f"current_setting('{name}')"

    def bind(self, cursor: Cursor) -> None:
        if self._values:
            # As JSON, because the driver is slow to escape a long value within an array.
            bound = "SELECT count(set_config(key, value, true)) FROM json_each_text($1::text::json)"
            cursor.execute(bound, [json.dumps(self._values, ensure_ascii=False)])

    def column(self, field: Field) -> str:
        return self._columns[field.name].stored

    def value(self, field: Field, value: Scalar) -> str:
        spelled = str(value).lower() if isinstance(value, bool) else str(value)
        if field.kind == "integer":
            # A bound may lie outside the column's range, or between two integers.
            return f"{self.text(spelled)}::{'bigint' if spelled.removeprefix('-').isdigit() else 'numeric'}"
        return self._columns[field.name].parsed(self.text(spelled))

    def among(self, fields: Sequence[Field], keys: Sequence[Sequence[str]]) -> str:
        columns = [self._columns[field.name] for field in fields]
        given = ", ".join(column.parsed(f"(k ->> {place})") for place, column in enumerate(columns))
        listed = f"json_array_elements({self.text(json.dumps(keys, ensure_ascii=False))}::json) k"
        return f"({', '.join(column.stored for column in columns)}) IN (SELECT {given} FROM {listed})"

    def like(self, field: Field, pattern: str) -> str:
        return f"{self.column(field)}{'' if field.kind == 'text' else '::text'} LIKE {self.text(pattern)}"

    def at_least_or_empty(self, field: Field, since: str) -> str:
        column = self.column(field)
        if field.kind != "text":
            return f"{column} >= {self.value(field, since)} OR {column} IS NULL"
        # As text, 10 is less than 9, and offsets are ignored.
        meant = "numeric" if since.removeprefix("-").replace(".", "").isdigit() else "timestamptz"
        return f"nullif({column}, '')::{meant} >= {self.text(since)}::{meant} OR nullif({column}, '') IS NULL"


def read(cursor: Cursor, relation: Relation, request: ReadRequest) -> Reading:
    (fields, unread), origin = fields_read(request, relation.description), relation.description.name
    columns = [relation.columns[field.name] for field in fields]
    if not columns:
        raise InvalidTask(f"{origin} has no columns, so there is nothing to read.")
    operands = Operands(relation)
    key = key_fields(request, relation.description)
    # The log spells money in the server's locale.
    readable = key and all(relation.columns[field.name].type.name != "money" for field in key)
    by_key = [operands.among(key, request.keys.values)] if readable and request.keys else []
    where = where_clause(request, relation.description, operands, *by_key)
    order = order_clause(request, relation.description, operands)
    operands.bind(cursor)
    select = f"SELECT {', '.join(column.as_read for column in columns)} FROM {relation.sql} t{where}{order}"
    present_time = _present_time(cursor, relation, request)
    return Reading(_leniently(cursor, select, fields, origin), present_time, unread=unread, by_key=bool(by_key))


def ceiling(cursor: Cursor, relation: Relation, request: ReadRequest) -> str | None:
    if field := numeric_cursor(request.source, relation.description):
        ((highest,),) = cursor.execute(f"SELECT max({relation.columns[field.name].stored})::text FROM {relation.sql} t")
        return highest and number_literal(highest)
    return _present_time(cursor, relation, request)


def _present_time(cursor: Cursor, relation: Relation, request: ReadRequest) -> str | None:
    kind = clock_kind(request.source, relation.description) or ""
    if kind not in _CLOCKS:
        return None
    # A time without a zone may be UTC or the database's local time. The earlier never passes a change by.
    clock = _CLOCKS[kind] if kind == "timestamptz" else f"least({_CLOCKS[kind]}, ({_CLOCKS['timestamptz']})::{kind})"
    ((now,),) = cursor.execute(f"SELECT {clock}").fetchall()
    return f"{now.isoformat()}{'+00:00' if kind == 'timestamptz' else ''}"


def copy_out(cursor: Cursor, select: str, fields: Sequence[Field]) -> Iterator[pa.Table]:
    """Every row or an error, because a counterpart that was left out would count as gone."""
    return (batch.rows for batch in _batches(cursor, select, fields, "", None))


def _leniently(cursor: Cursor, select: str, fields: Sequence[Field], origin: str) -> Iterator[Batch]:
    with unconverted(cursor) as codec:
        yield from _batches(cursor, select, fields, origin, codec)


def _batches(cursor: Cursor, select: str, fields: Sequence[Field], origin: str, codec: str | None) -> Iterator[Batch]:
    """At least one. Leaving early leaves the connection in mid-COPY, and its session then closes it."""
    server = cursor.connection.pgconn
    server.send_query_params(f"COPY ({select}) TO STDOUT (FORMAT csv)".encode(codec or "utf-8"), None)
    yield from parsed_ahead(partial(_parse, fields=fields, origin=origin, codec=codec), _copied(server), threads=1)


def _copied(server: PGconn) -> Iterator[bytearray]:
    """Whole rows after a blank line, at least once. psycopg's own Copy runs a generator for each row."""
    with selectors.DefaultSelector() as selector:
        selector.register(server.socket, selectors.EVENT_READ)

        def receive() -> None:
            # Waiting here, not in libpq, lets other threads and signals through.
            selector.select(timeout=0.01 if server.flush() else None)
            server.consume_input()

        def next_result() -> PGresult | None:
            while server.is_busy():
                receive()
            return server.get_result()

        def expect(status: ExecStatus | None) -> None:
            result = next_result()
            if result is not None and result.status != status:
                # Until the end of the answer is read, the connection cannot even go back to a savepoint.
                with suppress(psycopg.OperationalError):
                    next_result()
                raise psycopg.errors.error_from_result(result)

        expect(ExecStatus.COPY_OUT)
        next_row, lines, yielded = server.get_copy_data, bytearray(b"\n"), False
        while True:
            size, row = next_row(1)
            if size > 0:
                lines += row
            elif size < 0:
                break
            elif len(lines) < BATCH_BYTES:
                receive()
            else:
                yield lines
                lines, yielded = bytearray(b"\n"), True
        expect(ExecStatus.COMMAND_OK)
        expect(None)
        if len(lines) > 1 or not yielded:
            yield lines


def _parse(lines: bytearray, fields: Sequence[Field], origin: str, codec: str | None) -> Batch:
    """The first line is a blank one of our own: Arrow would drop a byte order mark that starts the first value."""
    text = pa.binary() if codec else pa.string()
    schema = pa.schema([(field.name, _ARROW_TYPES.get(field.kind, text)) for field in fields])
    rows = schema.empty_table()
    if len(lines) > 1:
        rows = csv.read_csv(
            pa.py_buffer(lines),
            csv.ReadOptions(column_names=schema.names, skip_rows=1, block_size=len(lines) + 1, use_threads=False),
            csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=schema,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                true_values=["t"],
                false_values=["f"],
            ),
        )
    rows, bad_rows = decoded(rows.columns, schema.names, codec, origin) if codec else (rows, [])
    columns = [_finished(column, field) for column, field in zip(rows.columns, fields, strict=True)]
    return Batch(pa.table(columns, schema.names), fields, origin, bad_rows=bad_rows)


def _finished(column: pa.ChunkedArray, field: Field) -> pa.ChunkedArray | pa.Array:
    if field.kind == "binary":
        return _from_hex(column.combine_chunks())
    if field.kind not in ("timestamp", "timestamptz"):
        return column
    iso = pc.replace_substring(column, " ", "T", max_replacements=1)
    if field.kind == "timestamp":
        return iso
    zoned = pc.replace_substring(pc.binary_join_element_wise(iso, "+00:00", ""), " BC+00:00", "+00:00 BC")
    return pc.if_else(pc.ends_with(iso, "infinity"), iso, zoned)


def _from_hex(texts: pa.Array) -> pa.Array:
    """Decodes all values at once: each takes half the room, so the offsets are halved."""
    validity, offsets, digits = texts.buffers()
    ends = pa.Array.from_buffers(pa.int32(), len(texts) + 1, [None, offsets])
    data = bytes.fromhex(digits[: ends[-1].as_py()].to_pybytes().decode()) if digits else b""
    halved = pc.divide(ends, pa.scalar(2, pa.int32())).buffers()[1]
    return pa.Array.from_buffers(pa.binary(), len(texts), [validity, halved, pa.py_buffer(data)])
