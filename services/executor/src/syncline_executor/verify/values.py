"""Whether a value in the destination is the one that was written, however the destination spells it."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal

from syncline_common.stores.run_items import FieldDifference
from syncline_connectors.fields import Field, Kind
from syncline_executor.values.comparison import Cell, alike, equal, loosely
from syncline_executor.values.masking import Masking

Spelling = Literal["exact", "typed", "loose", "caseless"]
"""What a system may change. `typed`: how it writes a number, a time or JSON. `loose`: also the spaces around a text,
and empty for NULL. `caseless`: also letter case."""
LONGEST_LISTED = 1_000
_ESCAPED_FORMULA = re.compile(r"^'+(?=\s*[=+\-@\t\r])")
_PADDED = re.compile(r"(?i)(character|char|bpchar)(\(\d+\)|$)")


def is_same(expected: Cell, found: Cell, spelling: Spelling) -> bool:
    if equal(expected, found):
        return True
    if spelling == "exact" or (spelling == "typed" and None in (expected.comparable, found.comparable)):
        return False
    if loosely(expected) == loosely(found) or _as_json(expected) == _as_json(found) != "":
        return True
    # Many systems keep an email address in lower case.
    return spelling != "typed" and (spelling == "caseless" or "@" in str(found.shown)) and alike(expected, found)


def as_stored(text: str, field: Field) -> str:
    """A column of the type char(n) does not keep the spaces at a text's end."""
    return text.rstrip(" ") if _PADDED.match(field.native_type or "") else text


def normal_form(cell: Cell, kind: Kind, *, in_file: bool) -> str | None:
    """The same for all spellings of a value. A file may not tell NULL from '', and hides a formula behind a `'`."""
    if cell.comparable is None or (in_file and cell.comparable == ""):
        return None
    if kind != "text":
        return _as_json(cell) or loosely(cell)
    return _ESCAPED_FORMULA.sub("", str(cell.comparable)) if in_file else str(cell.comparable)


def has_same_items(expected: Cell, found: Cell, exact: Sequence[Field] = (), any_value: Collection[str] = ()) -> bool:
    """For children, which have no order, and whose values come without their types.

    The `exact` fields keep a text as it is. Of those in `any_value`, it only counts whether they are filled.
    """
    texts = {field.name: field for field in exact}

    def spelled(name: str, value: object) -> str:
        if value is not None and name in any_value:
            return "filled"
        if isinstance(value, str) and name in texts:
            return repr(as_stored(value, texts[name]))
        cell = Cell(*[str(value).lower() if isinstance(value, bool) else value] * 2)
        return loosely(cell) if isinstance(value, dict | list) else _as_json(cell) or loosely(cell)

    def items(cell: Cell) -> Counter[frozenset[tuple[str, str]]]:
        listed = value if isinstance(value := _parsed(cell), list) else [value] * (value is not None)
        records = (item if isinstance(item, dict) else {"": item} for item in listed)
        return Counter(frozenset((n, text) for n, part in it.items() if (text := spelled(n, part))) for it in records)

    return items(expected) == items(found)


def _parsed(cell: Cell) -> object:
    value = json.dumps(cell.shown, default=str) if isinstance(cell.shown, dict | list) else cell.shown
    if isinstance(value, str) and value[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            return json.loads(value, parse_float=Decimal)
    return value


def _as_json(cell: Cell) -> str:
    """One spelling for an object or a list, and '' for any other value."""
    return loosely(Cell(value, value)) if isinstance(value := _parsed(cell), dict | list) else ""


def field_difference(
    name: str, expected: Cell, found: Cell, masking: Masking, is_masked: Callable[[str], bool]
) -> FieldDifference:
    def shown(cell: Cell) -> Any:
        if cell.shown is None:
            return None
        text = str(cell.shown)
        if is_masked(name):
            return masking.hashed(text)
        return f"{text[:LONGEST_LISTED]}…" if len(text) > LONGEST_LISTED else cell.shown

    return FieldDifference(field=name, expected=shown(expected), found=shown(found))
