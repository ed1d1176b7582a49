"""Finds single values in the rows of the binary log, and spells those of a key.

The log gives only each column's type and size. So every other value is stepped over, and never decoded.
"""

from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from pymysql.constants import FIELD_TYPE as TYPE

from syncline_connectors.systems.mysql.columns import Column

_TIMESTAMP2, _DATETIME2, _TIME2, _PACKED_BLOB, _PACKED_VARCHAR, _VECTOR = 17, 18, 19, 140, 141, 242
_INTEGERS = {TYPE.TINY: 1, TYPE.SHORT: 2, TYPE.INT24: 3, TYPE.LONG: 4, TYPE.LONGLONG: 8}
_FIXED = _INTEGERS | {TYPE.YEAR: 1, TYPE.DATE: 3, TYPE.NEWDATE: 3, TYPE.NULL: 0}
_WITH_FRACTION = {_TIMESTAMP2: 4, _DATETIME2: 5, _TIME2: 3}
_LONG = (TYPE.BLOB, TYPE.JSON, TYPE.GEOMETRY, _PACKED_BLOB, _VECTOR)
_DIGIT_BYTES = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)
_CODECS = {"utf8mb4": "utf-8", "utf8mb3": "utf-8", "utf8": "utf-8", "ascii": "ascii", "latin1": "cp1252"}


class Stored(NamedTuple):
    type: int
    size: int
    """Of the value, or else of the length that stands before it."""
    has_length: bool = False
    digits: tuple[int, int] = (0, 0)
    """Of a decimal, before and after its point."""


def packed_number(data: bytes, at: int) -> tuple[int, int]:
    """And where it ends."""
    size = {252: 2, 253: 3, 254: 8}.get(data[at], 0)
    return int.from_bytes(data[at + 1 : at + 1 + size], "little") if size else data[at], at + 1 + size


def layout_of(types: bytes, about: bytes) -> list[Stored]:
    """From a table map. Raises ValueError for a type whose size is not known."""
    layout, rest = [], iter(about)
    for kind in types:
        if kind in _FIXED:
            layout.append(Stored(kind, _FIXED[kind]))
        elif kind in (TYPE.FLOAT, TYPE.DOUBLE, *_LONG):
            layout.append(Stored(kind, next(rest), kind in _LONG))
        elif kind in _WITH_FRACTION:
            layout.append(Stored(kind, _WITH_FRACTION[kind] + (next(rest) + 1) // 2))
        elif kind in (TYPE.VARCHAR, _PACKED_VARCHAR):
            layout.append(Stored(kind, 1 if next(rest) + 256 * next(rest) < 256 else 2, True))
        elif kind == TYPE.BIT:
            layout.append(Stored(kind, bool(next(rest)) + next(rest)))
        elif kind == TYPE.NEWDECIMAL:
            precision, scale = next(rest), next(rest)
            digits = precision - scale, scale
            layout.append(Stored(kind, sum(n // 9 * 4 + _DIGIT_BYTES[n % 9] for n in digits), digits=digits))
        elif kind == TYPE.STRING:
            # The first byte has the real type, and two bits of the length.
            real, size = next(rest), next(rest)
            is_text = real not in (TYPE.ENUM, TYPE.SET)
            layout.append(Stored(kind, 1 if real & 0x30 == 0x30 else 2, True) if is_text else Stored(real, size))
        else:
            raise ValueError(f"type {kind}")
    return layout


def images(
    data: bytes, at: int, layout: list[Stored], wanted: Collection[int], *, paired: bool
) -> Iterator[dict[int, bytes | None]]:
    """The wanted values that each row has, by their columns' numbers. `paired`: old and new rows take turns."""
    count, at = packed_number(data, at)
    if count != len(layout):
        raise ValueError("another number of columns")
    turns = []
    for _ in range(1 + paired):
        given = int.from_bytes(data[at : (at := at + (count + 7) // 8)], "little")
        turns.append([(n, each.size, each.has_length) for n, each in enumerate(layout) if given >> n & 1])
    while at < len(data) and any(turns):
        for columns in turns:
            nulls = int.from_bytes(data[at : (at := at + (len(columns) + 7) // 8)], "little")
            row: dict[int, bytes | None] = {}
            for number, size, has_length in columns:
                value = None
                if not nulls & 1:
                    length = int.from_bytes(data[at : (at := at + size)], "little") if has_length else size
                    value = data[at : (at := at + length)] if number in wanted else None
                    at += 0 if number in wanted else length
                if number in wanted:
                    row[number] = value
                nulls >>= 1
            yield row
    if at != len(data):
        raise ValueError("a row that does not fit")


def speller(stored: Stored, column: Column) -> Callable[[bytes], str] | None:
    """None for a type that is not read by key."""
    field, kind = column.field, stored.type
    if kind in _INTEGERS and field.kind == "integer":
        return lambda data: str(int.from_bytes(data, "little", signed=field.minimum != 0))
    if kind in (TYPE.VARCHAR, TYPE.STRING, TYPE.BLOB):
        if field.kind == "binary":
            # The log drops the zeros at the end of a BINARY.
            size = field.max_length or 0 if column.type == "binary" else 0
            return lambda data: "\\x" + data.ljust(size, b"\0").hex()
        codec = _CODECS.get((column.collation or "").partition("_")[0])
        return (lambda data: data.decode(codec)) if codec and field.kind == "text" else None
    if kind == TYPE.NEWDECIMAL:
        return lambda data: _decimal(data, *stored.digits)
    if kind == _DATETIME2:
        return lambda data: _datetime(data) + "+00:00" * (field.kind == "timestamptz")
    return {TYPE.DATE: _date, TYPE.NEWDATE: _date, _TIMESTAMP2: _instant}.get(kind)


def _date(data: bytes) -> str:
    packed = int.from_bytes(data, "little")
    return datetime(packed >> 9, packed >> 5 & 15, packed & 31).date().isoformat()


def _micros(fraction: bytes) -> int:
    return int(int.from_bytes(fraction) * 100 ** (3 - len(fraction)))


def _datetime(data: bytes) -> str:
    packed = int.from_bytes(data[:5]) - 2**39
    clock = packed >> 12 & 31, packed >> 6 & 63, packed & 63
    return datetime(*divmod(packed >> 22, 13), packed >> 17 & 31, *clock, _micros(data[5:])).isoformat()


def _instant(data: bytes) -> str:
    return datetime.fromtimestamp(int.from_bytes(data[:4]), UTC).replace(microsecond=_micros(data[4:])).isoformat()


def _decimal(data: bytes, whole: int, scale: int) -> str:
    """Nine digits take four bytes. The first bit is set unless it is negative, and then all bits are flipped."""
    negative = not data[0] & 0x80
    data = bytes(byte ^ 0xFF * negative for byte in (data[0] ^ 0x80, *data[1:]))
    digits, at = "", 0
    for count in filter(None, [whole % 9, *[9] * (whole // 9 + scale // 9), scale % 9]):
        digits += str(int.from_bytes(data[at : (at := at + _DIGIT_BYTES[count])])).zfill(count)
    return f"{'-' * negative}{int(digits[:whole] or 0)}{'.' * bool(scale)}{digits[whole:]}"
