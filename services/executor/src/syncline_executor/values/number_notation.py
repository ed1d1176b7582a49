"""Reads numbers as people write them."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from syncline_executor.values.conversion import ISO, Column, Reading
from syncline_executor.values.sql import SPACE, case, groups, let, literal, matches, replaced

PLAIN = r"-?(0|[1-9]\d*)(\.\d+)?"
"""What every notation is brought to."""

_EXPONENT = r"([eE][+-]?\d{1,3})?"
_STRICT = rf"[+-]?(\d+\.?\d*|\.\d+){_EXPONENT}"
_GAP = r"[\p{Zs}'’]"


def _padded(pattern: str) -> str:
    return f"{SPACE}*[+−-]?({pattern}){SPACE}*"


def _number(mark: str, grouped: str) -> str:
    return _padded(rf"(\d+{mark}?\d*|{mark}\d+){_EXPONENT}|([1-9]\d{{0,2}}({_GAP}\d{{3}})+|{grouped})({mark}\d*)?")


_WRITTEN_WITH = {
    ".": _number(r"\.", r"[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3}"),  # the second is India's 12,34,567
    ",": _number(",", r"[1-9]\d{0,2}(\.\d{3})+"),
}
_EITHER = _padded(r"[1-9]\d{0,2}[.,]\d{3}")
_ONES = bytes.maketrans(b"23456789", b"11111111")
_MOST_FORMS = 10_000
_MARK_NAMES = {".": "point", ",": "comma"}


def expanded(text: str) -> str:
    """PLAIN for a number with a decimal point, which may have a plus, leading zeros or an exponent."""
    parts = groups(text, r"\+?(-?)(\d*)\.?(\d*)(?:[eE]([+-]?\d+))?", "sign", "whole", "fraction", "exponent")
    digits = "(__parts.whole || __parts.fraction)"
    point = "(length(__parts.whole) + coalesce(TRY_CAST(__parts.exponent AS INTEGER), 0))"
    moved = case(
        (f"{point} <= 0", f"'0.' || repeat('0', -{point}) || {digits}"),
        (f"{point} >= length({digits})", f"{digits} || repeat('0', {point} - length({digits}))"),
        otherwise=f"left({digits}, {point}) || '.' || substr({digits}, {point} + 1)",
    )
    return let("__parts", parts, "__parts.sign || " + replaced(moved, r"^0+(\d)", r"\1"))


def read_number(column: Column, *, whole: bool = False) -> Reading:
    text = column.sql
    given = column.notation.decimal
    if column.hasty and not given:
        return Reading("NULL", "NULL", text if whole else case((f"{text} NOT LIKE '%.___'", text)))
    if column.notation == ISO or (not given and _is_plain(column, whole)):
        return Reading(
            case((matches(text, PLAIN), text), (matches(text, _STRICT), expanded(text))), "'is not a number'", text
        )

    mark = given or _settle(column, whole)
    branches = [] if mark else [(matches(text, _EITHER), "NULL")]
    if mark == ",":
        branches.append((matches(text, PLAIN.replace(r"\.", ",")), f"replace({text}, ',', '.')"))
    else:
        branches.append((matches(text, PLAIN), text))
    # Without a setting, a value that can be read in one way only is read so, whatever the others use.
    for tried in [given] if given else sorted(_WRITTEN_WITH, key=lambda candidate: candidate != mark):
        bare = replaced(f"replace({text}, '−', '-')", rf"[^\deE+{tried}-]")
        branches.append((matches(text, _WRITTEN_WITH[tried]), expanded(f"replace({bare}, ',', '.')")))

    option = f"{column.notation.place}.decimal"
    if given:
        reason = literal(f"is not a number with a decimal {_MARK_NAMES[given]}, as {option} says")
    else:
        readings = f"{replaced(text, SPACE + '|[.,]')} || ' or ' || replace({replaced(text, SPACE)}, ',', '.')"
        reason = case(
            (matches(text, _EITHER), f"'could be ' || {readings} || '. Set {option}'"),
            otherwise="'is not a number'",
        )
    undotted = case((f"NOT contains({text}, '.')", f"replace({text}, ',', '.')" if mark else text))
    return Reading(case(*branches), reason, text if mark == "." else undotted)


def forms(parts: Iterable[pa.Array]) -> pa.Array | None:
    """The distinct texts, with 1 for every digit but 0. These few tell a column's notation and places as all would.

    None if the digits themselves may matter, as in an exponent or near the limit of 64 bits.
    """
    found = pa.array([], pa.string())
    for part in parts:
        if part.type != pa.string():
            return None
        valid, offsets, data = part.buffers()
        ones = pa.py_buffer(data.to_pybytes().translate(_ONES) if data else b"")
        alike = pa.Array.from_buffers(pa.string(), len(part), [valid, offsets, ones], offset=part.offset)
        known, found = len(found), pc.unique(pa.chunked_array([found, alike]))
        new = found[known:].drop_null().to_pylist() if len(found) > known else []
        if len(found) > _MOST_FORMS or any(len(text) > 18 or "e" in text.lower() for text in new):
            return None
    return found


def has_decimal_commas(db: DuckDBPyConnection, table: str, texts: Sequence[str]) -> bool:
    """Whether one of these columns has a number that can only be read with a decimal comma, such as `0,5`."""
    cells = f"SELECT unnest(CAST([{', '.join(texts)}] AS VARCHAR[])) AS cell FROM {table}"
    proof = case(("contains(cell, ',')", _only_with("cell", ",")))
    return bool(db.execute(f"SELECT 1 FROM ({cells}) WHERE {proof} LIMIT 1").fetchall())


def _only_with(text: str, mark: str) -> str:
    other = "." if mark == "," else ","
    return f"{matches(text, _WRITTEN_WITH[mark])} AND NOT {matches(text, _WRITTEN_WITH[other])}"


def _is_plain(column: Column, whole: bool) -> bool:
    """Whether it has nothing but digits and points that are surely decimal ones."""
    if whole:
        return column.is_all(r"-?\d*")
    if not column.is_all(r"-?\d*\.?\d*"):
        return False
    pointed = f"WHERE contains({column.sql}, '.')"
    if column.ask("1", f"{pointed} AND NOT {matches(column.sql, _EITHER)} LIMIT 1"):
        return True
    return not (column.ask("1", f"{pointed} LIMIT 1") and column.notation.has_decimal_commas())


def _settle(column: Column, whole: bool) -> str | None:
    """The mark that decides `1,234` and `1.234`, or None if the column does not tell, or tells both."""
    text = column.sql
    [(points, commas, open_commas)] = column.ask(
        f"bool_or({_only_with(text, '.')}), bool_or({_only_with(text, ',')}), "
        f"bool_or(contains({text}, ',') AND {matches(text, _EITHER)})"
    )
    if points != commas:
        return "." if points else ","
    # Where whole numbers are expected, 1.000 is as likely to be a thousand as to be one.
    return None if points or open_commas or whole or column.notation.has_decimal_commas() else "."
