"""Values on their way to and from a warehouse."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa

from syncline_connectors.fields import Field, Kind
from syncline_connectors.protocol import Batch
from syncline_connectors.sql.warehouse.driver import Row

_NATURAL: dict[Kind, pa.DataType] = {"float": pa.float64(), "boolean": pa.bool_(), "binary": pa.binary()}


def spelled(value: object) -> str | None:
    """Text that a warehouse parses exactly. Links are made of it, so equal values of a column have one spelling."""
    match value:
        case None | str():
            return value
        case bool():
            return str(value).lower()
        case bytes() | bytearray():
            return value.hex()
        case Decimal():
            digits = f"{value:f}"
            return digits.rstrip("0").rstrip(".") if "." in digits else digits
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat()
        case date() | time():
            return value.isoformat()
    return str(value)


def with_nanoseconds(row: Row, places: Sequence[int]) -> Row:
    """The row ends in the fractions of the times at these places. One that is finer is spelled out, and not cut."""
    values = list(row[: len(row) - len(places)])
    for place, digits in zip(places, row[len(values) :], strict=True):
        if re.fullmatch(r"\d{6}(?!000)\d{3}", digits or ""):
            values[place] = re.sub(r"(:\d\d:\d\d)(\.\d+)?", rf"\1.{digits}", spelled(values[place]) or "", count=1)
    return values


def to_batch(rows: Sequence[Row], fields: Sequence[Field], origin: str) -> Batch:
    columns = zip(*rows, strict=True) if rows else [()] * len(fields)
    arrays = [
        pa.array(values, _NATURAL[field.kind])
        if field.kind in _NATURAL
        else pa.array(map(spelled, values), pa.string())
        for values, field in zip(columns, fields, strict=True)
    ]
    return Batch(pa.table(arrays, names=[field.name for field in fields]), fields, origin)
