"""Parquet. Columns keep their types, lists and structs included."""

from collections.abc import Callable, Generator, Iterator
from decimal import Decimal
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from syncline_connectors.errors import UnreadableSource
from syncline_connectors.fields import Field, Kind
from syncline_connectors.kit.formats.header import distinct
from syncline_connectors.kit.formats.records import BATCH_BYTES, BATCH_RECORDS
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
_USUAL = {
    **dict.fromkeys(["large_string", "string_view"], pa.string()),
    **dict.fromkeys(["large_binary", "binary_view"], pa.binary()),
    "halffloat": pa.float32(),
}


def read(stream: BinaryIO, name: str, request: ReadRequest, warnings: list[str]) -> Generator[Batch]:
    try:
        with _opened(stream, "us") as coarse, _opened(stream, "ns") as fine:
            names, metadata = distinct(fine.schema_arrow.names, request.wanted, name, warnings), fine.metadata
            size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
            count = min(5 * BATCH_RECORDS, max(1, BATCH_BYTES * metadata.num_rows // max(size, 1)))
            before = 0
            for columns in _columns(coarse, fine, count):
                fields = [Field(name=n, kind=kind, inferred=True) for n, (_, kind) in zip(names, columns, strict=True)]
                rows = pa.table([values for values, _ in columns], names=names)
                yield Batch(rows, fields, name, pa.arange(before + 1, before + rows.num_rows + 1))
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


def _columns(coarse: pq.ParquetFile, fine: pq.ParquetFile, count: int) -> Iterator[list[tuple[pa.Array, Kind]]]:
    """For each batch. INT96 is read in nanoseconds, unless a column has a year that those cannot count to."""
    schema = fine.schema_arrow
    int96 = [one.name for one, other in zip(schema, coarse.schema_arrow, strict=True) if one.type != other.type]
    far = _having(coarse, int96, count, _is_far)
    tiny = _having(fine, [each.name for each in schema if each.type == pa.duration("ns")], count, _has_nanoseconds)
    ahead, coming = coarse.schema_arrow.empty_table().select(far), coarse.iter_batches(count, columns=far)
    for rows in fine.iter_batches(count) if fine.metadata.num_rows else [schema.empty_table()]:
        rows.validate(full=True)
        while far and ahead.num_rows < rows.num_rows:
            ahead = pa.concat_tables([ahead, pa.table(next(coming))])
        columns = []
        for name, column in zip(schema.names, rows.columns, strict=True):
            if name in far:
                times = ahead[name][: rows.num_rows].combine_chunks()
                columns.append((plain(_with_nanoseconds(times, column))[0], plain(times)[1]))
            else:
                columns.append((_as_iso(column), "text") if name in tiny else plain(column))
        ahead = ahead[rows.num_rows :]
        yield columns


def _having(file: pq.ParquetFile, names: list[str], count: int, test: Callable[[pa.Array], bool]) -> list[str]:
    return [name for name in names if any(test(rows[0]) for rows in file.iter_batches(count, columns=[name]))]


def _is_far(values: pa.Array) -> bool:
    if pa.types.is_struct(values.type):
        return any(map(_is_far, values.flatten()))
    if pa.types.is_nested(values.type):
        return _is_far(values.values)
    return (
        pa.types.is_timestamp(values.type) and (pc.max(pc.abs(values.cast(pa.int64()))).as_py() or 0) >= 2**63 // 1000
    )


def _has_nanoseconds(durations: pa.Array) -> bool:
    return not durations.equals(durations.cast(pa.duration("us"), safe=False).cast(durations.type))


def _as_iso(durations: pa.Array) -> pa.Array:
    """As the executor spells a duration."""
    counts = durations.cast(pa.int64()).to_pylist()
    return pa.array(
        [None if n is None else f"P0M0DT{Decimal(n).scaleb(-9).normalize():f}S" for n in counts], pa.string()
    )


def _with_nanoseconds(times: pa.Array, wrapped: pa.Array) -> pa.Array:
    """INT96 has more than 64 bits: microseconds drop its last digits, and nanoseconds wrap around after 2262."""
    if pa.types.is_nested(times.type):
        return times
    rest = pc.subtract(wrapped.cast(pa.int64()), pc.multiply(times.cast(pa.int64()), 1000))
    if not pc.any(pc.not_equal(rest, 0)).as_py():
        return times
    digits = pc.utf8_lpad(rest.cast(pa.string()), 3, "0")
    bare = times.cast(pa.timestamp("us")).cast(pa.string())
    return pc.binary_join_element_wise(bare, digits, "Z" if times.type.tz else "", "")


def plain(column: pa.Array) -> tuple[pa.Array, Kind]:
    """What SQL would round or cannot hold goes as text, to be converted exactly or to fail alone."""
    of = column.type
    if pa.types.is_dictionary(of):
        return plain(column.cast(of.value_type))
    if pa.types.is_decimal256(of):
        return column.cast(pa.string()), "decimal"
    if pa.types.is_timestamp(of) and of.tz:
        in_utc = column.cast(pa.timestamp(of.unit, "UTC"))
        return in_utc.cast(pa.string()) if of.unit == "ns" else in_utc, "timestamptz"
    usual = _usual(of)
    kind: Kind = next((kind for kind, test in _KINDS.items() if getattr(pa.types, test)(usual)), "any")
    return column if usual == of else column.cast(usual), kind


def _usual(of: pa.DataType) -> pa.DataType:
    """The type that holds the same values, and that both Arrow and SQL can work with."""
    if pa.types.is_struct(of):
        return pa.struct([each.with_type(_usual(each.type)) for each in of])
    if pa.types.is_map(of):
        return pa.map_(of.key_field.with_type(_usual(of.key_type)), of.item_field.with_type(_usual(of.item_type)))
    if pa.types.is_list(of) or pa.types.is_large_list(of) or pa.types.is_fixed_size_list(of):
        return of if _usual(of.value_type) == of.value_type else pa.list_(_usual(of.value_type))
    if pa.types.is_decimal256(of):
        return pa.string() if of.precision > 38 else pa.decimal128(of.precision, of.scale)
    return _USUAL.get(str(of), of)
