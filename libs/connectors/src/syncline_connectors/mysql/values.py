"""Refuses the values that MySQL would silently store as something else, even in its strict mode."""

import ctypes
import json
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from syncline_common.codes import RecordCode
from syncline_connectors.mysql.columns import Column
from syncline_connectors.protocol import Refusal
from syncline_connectors.sql.isolation import Refused

_LONG_NUMBER = re.compile(r"[\d.]{16}")
_TEXT_BYTES = {"tinytext": 2**8 - 1, "text": 2**16 - 1, "mediumtext": 2**24 - 1}


def storable(column: Column, values: Sequence[Any]) -> Sequence[Any]:
    if judge := _JUDGES.get(column.type):
        for reason in filter(None, (judge(value, column) for value in values if value is not None)):
            raise Refused(Refusal(reason, column.field.name, RecordCode.INVALID_VALUE))
    if column.type == "float" and column.field.scale is None:
        # The shortest spelling of the largest FLOAT lies just beyond it.
        return [value if value is None else _nearest_single(float(value)) for value in values]
    # A BIT(64) travels as text, and would be given the bytes of its digits.
    return [None if value is None else int(value) for value in values] if column.type == "bit" else values


def _nearest_single(value: float) -> float:
    nearest = ctypes.c_float(value).value
    return nearest if math.isfinite(nearest) else value


def _endless(value: float | str, _column: Column) -> str | None:
    return None if math.isfinite(float(value)) else f"MySQL cannot store {value}."


def _padded(value: bytes, column: Column) -> str | None:
    length = column.field.max_length or 0
    return f"MySQL would fill {len(value)} bytes up to {length} with zeros." if len(value) < length else None


def _cut(value: str, column: Column) -> str | None:
    """Spaces that do not fit are dropped without an error. Other character sets are left to the server."""
    most = _TEXT_BYTES[column.type]
    too_long = len(value.encode() if (column.collation or "").startswith("utf8") else value) > most
    return f"The text is longer than the {most:,} bytes of a {column.type}." if too_long else None


def _taken_for_a_position(value: str, column: Column) -> str | None:
    """A number that is not a member would choose the member at that position."""
    declared = column.field.native_type or ""
    return f"{value} is not in {declared}." if value.strip().isdecimal() and f"'{value}'" not in declared else None


def _rounded(value: str, _column: Column) -> str | None:
    numbers: list[str] = []
    if _LONG_NUMBER.search(value):
        json.loads(value, parse_float=numbers.append, parse_int=numbers.append)
    for number in numbers:
        whole = number.removeprefix("-").isdecimal()
        kept = -(2**63) <= Decimal(number) < 2**64 if whole else Decimal(repr(float(number))) == Decimal(number)
        if not kept:
            return f"MySQL's JSON would round {number}. Send it as a string, or use a text column."
    return None


_JUDGES: dict[str, Any] = {
    "float": _endless,
    "double": _endless,
    "binary": _padded,
    **dict.fromkeys(_TEXT_BYTES, _cut),
    "enum": _taken_for_a_position,
    "set": _taken_for_a_position,
    "json": _rounded,
}
