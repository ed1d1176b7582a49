"""Parquet. Columns keep their types, lists and structs included."""

from collections.abc import Generator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from syncline_connectors.errors import UnreadableSource
from syncline_connectors.fields import Field, Kind
from syncline_connectors.formats.header import distinct
from syncline_connectors.formats.records import BATCH_BYTES, BATCH_RECORDS
from syncline_connectors.protocol import Batch, ReadRequest

_KINDS: dict[Kind, str] = {
    "text": "is_string",
    "integer": "is_integer",
    "decimal": "is_decimal",
    "float": "is_floating",
    "boolean": "is_boolean",
    "date": "is_date",
    "time": "is_time",
    "timestamp": "is_timestamp",
    "binary": "is_binary",
}


def read(stream: BinaryIO, name: str, request: ReadRequest, warnings: list[str]) -> Generator[Batch]:
    try:
        with _opened(stream, "us") as file, _opened(stream, "ns") as finer:
            names, metadata = distinct(file.schema_arrow.names, request.wanted, name, warnings), file.metadata
            size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
            count = min(5 * BATCH_RECORDS, max(1, BATCH_BYTES * metadata.num_rows // max(size, 1)))
            int96 = [each.path for each in file.schema if each.physical_type == "INT96" and each.path == each.name]
            ahead, coming = finer.schema_arrow.empty_table().select(int96), finer.iter_batches(count, columns=int96)
            before = 0
            for rows in file.iter_batches(count) if metadata.num_rows else [file.schema_arrow.empty_table()]:
                rows.validate(full=True)
                columns = [_plain(column) for column in rows.columns]
                while int96 and ahead.num_rows < rows.num_rows:
                    ahead = pa.concat_tables([ahead, pa.table(next(coming))])
                for column in int96 if rows.num_rows else ():
                    exact = _with_nanoseconds(rows[column], ahead[column][: rows.num_rows].combine_chunks())
                    columns[rows.schema.get_field_index(column)] = _plain(exact)[0], _plain(rows[column])[1]
                ahead = ahead[rows.num_rows :]
                fields = [Field(name=n, kind=kind, inferred=True) for n, (_, kind) in zip(names, columns, strict=True)]
                numbers = pa.arange(before + 1, before + rows.num_rows + 1)
                yield Batch(pa.table([values for values, _ in columns], names=names), fields, name, numbers)
                before += rows.num_rows
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).splitlines()[0][:200].rstrip(".")
        raise UnreadableSource(f"{name} is damaged or was cut short ({cause}). Get the file again.") from None


def _opened(stream: BinaryIO, int96_unit: str) -> pq.ParquetFile:
    return pq.ParquetFile(
        stream,
        pre_buffer=False,
        buffer_size=1 << 20,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
    )


def _with_nanoseconds(times: pa.Array, wrapped: pa.Array) -> pa.Array:
    """INT96 has more than 64 bits: microseconds drop its last digits, and nanoseconds wrap around after 2262."""
    rest = pc.subtract(wrapped.cast(pa.int64()), pc.multiply(times.cast(pa.int64()), 1000))
    if not pc.any(pc.not_equal(rest, 0)).as_py():
        return times
    digits = pc.utf8_lpad(rest.cast(pa.string()), 3, "0")
    bare = times.cast(pa.timestamp("us")).cast(pa.string())
    return pc.binary_join_element_wise(bare, digits, "Z" if times.type.tz else "", "")


def _plain(column: pa.Array) -> tuple[pa.Array, Kind]:
    """What SQL would round or cannot hold goes as text, to be converted exactly or to fail alone."""
    of = column.type
    if pa.types.is_dictionary(of):
        return _plain(column.cast(of.value_type))
    if pa.types.is_large_string(of) or pa.types.is_string_view(of):
        return column.cast(pa.string()), "text"
    if pa.types.is_decimal256(of):
        return column.cast(pa.string()), "decimal"
    if pa.types.is_float16(of):
        return column.cast(pa.float32()), "float"
    if pa.types.is_timestamp(of) and of.tz:
        in_utc = column.cast(pa.timestamp(of.unit, "UTC"))
        return in_utc.cast(pa.string()) if of.unit == "ns" else in_utc, "timestamptz"
    return column, next((kind for kind, test in _KINDS.items() if getattr(pa.types, test)(of)), "any")
