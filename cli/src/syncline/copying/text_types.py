"""Gives a text file's column a type only if every value in it can be written again as it was."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.specs.source import TypeName

FIRST = 200
"""Most columns are ruled out by their first values."""
FLOAT_DIGITS, MOST_DIGITS = 15, 38
_INTEGER = r"0|-?[1-9][0-9]*"
_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,6})?"
_COMMA_NUMBER = r"\s*[+−-]?[0-9.'’\pZ]*,[0-9]+([eE][+-]?[0-9]+)?\s*"
_MAY_BE_THOUSANDS = r"-?[1-9][0-9]{0,2}\.[0-9]{3}"


class Notation(NamedTuple):
    """As `source.decimal` and `source.date_format`."""

    decimal: str | None = None
    date_format: str | None = None


def types_of(
    columns: Mapping[str, pa.ChunkedArray], notation: Notation, *, keeping_places: Collection[str] = ()
) -> dict[str, TypeName]:
    """An empty cell is no value. `keeping_places` are the columns whose destination keeps 1.10 apart from 1.1."""
    filled = {name: _filled(column) for name, column in columns.items()}
    types = {name: _type_of(values, notation, name in keeping_places) for name, values in filled.items()}
    doubtful = [
        name
        for name, values in filled.items()
        if types[name] == "decimal" and not notation.decimal and _all(values, f"{_INTEGER}|{_MAY_BE_THOUSANDS}")
    ]
    # Beside 0,5 a 1.200 may well be 1200.
    if doubtful and any(_any(values, _COMMA_NUMBER) for name, values in filled.items() if types[name] == "text"):
        types |= dict.fromkeys(doubtful, "text")
    # So may a 1.200 beside 17, whose writer spares no zeros.
    return types | {
        name: "text" for name in doubtful if _any(filled[name], _INTEGER) and _any(filled[name], r".*\..*0")
    }


def has_decimal_commas(column: pa.ChunkedArray) -> bool:
    first = _filled(column[:FIRST])
    return _all(first, f"{_COMMA_NUMBER}|{_INTEGER}") and _any(first, r".*,([0-9]{1,2}|[0-9]{4,})")


def _type_of(values: pa.ChunkedArray, notation: Notation, keeps_places: bool) -> TypeName:
    tests: dict[TypeName, Callable[[pa.ChunkedArray], bool]] = {
        "date": lambda some: _are_dates(some, notation.date_format),
        "integer": lambda some: _all(some, _INTEGER) and _casts(some, pa.int64()),
        "decimal": lambda some: _are_decimals(some, notation.decimal or ".", keeps_places),
        "boolean": lambda some: any(_all(some, pair) for pair in ("true|false", "True|False", "TRUE|FALSE")),
        "timestamp": lambda some: not notation.date_format and _are_moments(some, ""),
        # Any other offset would be lost, because a database keeps only the moment.
        "timestamptz": lambda some: not notation.date_format and _are_moments(some, r"(Z|\+00(:00)?)"),
    }
    fitting = (kind for kind, test in tests.items() if len(values) and test(values[:FIRST]) and test(values))
    return next(fitting, "text")


def _are_decimals(values: pa.ChunkedArray, mark: str, keeps_places: bool) -> bool:
    if not _all(values, rf"{_INTEGER}|-?(0|[1-9][0-9]*)[{mark}][0-9]+") or _any(values, rf"-0[{mark}]0+"):
        return False
    length, point = pc.binary_length(values), pc.find_substring(values, mark)
    pointed = pc.greater_equal(point, 0)
    places = pc.if_else(pointed, pc.subtract(pc.subtract(length, point), 1), 0)
    whole = pc.subtract(pc.if_else(pointed, point, length), pc.starts_with(values, "-").cast(pa.int32()))
    if keeps_places:
        return bool(pc.max(whole).as_py() + pc.max(places).as_py() <= MOST_DIGITS)
    if pc.max(pc.add(whole, places)).as_py() > FLOAT_DIGITS:
        return False
    # A number alone tells its text if all have as many places, or none has a zero to spare but that of 3.0.
    shortest = not _any(values, rf".*[{mark}][0-9]*0")
    as_floats = pc.all(pointed).as_py() and not _any(values, rf".*[{mark}][0-9]+0")
    return bool(pc.min(places) == pc.max(places) or shortest or as_floats)


def _are_dates(values: pa.ChunkedArray, date_format: str | None) -> bool:
    if date_format is None:
        return _all(values, _DAY) and _casts(values, pa.date32()) and not _any(values, "0000.*")
    days = pc.strptime(values, date_format, "s", error_is_null=True).cast(pa.date32())
    return not days.null_count and bool(pc.all(pc.equal(pc.strftime(days, date_format), values)).as_py())


def _are_moments(values: pa.ChunkedArray, zone: str) -> bool:
    alike = any(_all(values, f"{_DAY}{between}{_CLOCK}{zone}") for between in " T")
    return alike and _are_dates(pc.utf8_slice_codeunits(values, 0, 10), None)


def _filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_filled = pc.not_equal(column, "")
    return column if pc.all(is_filled, skip_nulls=False).as_py() else column.filter(is_filled)


def _all(values: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(values, f"^(?:{pattern})$")).as_py())


def _any(values: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(values, f"^(?:{pattern})$")).as_py())


def _casts(values: pa.ChunkedArray, to: pa.DataType) -> bool:
    try:
        values.cast(to)
    except pa.ArrowInvalid:
        return False
    return True
