"""SQL for a field of which a record may have several values, as with an XML element. No record affects another."""

import re
from collections.abc import Iterable

from syncline_connectors.fields import SEVERAL
from syncline_executor.values import Conversion
from syncline_executor.values.conversion import refusing
from syncline_executor.values.sql import case, literal


def taken_for_lists(expression: str, names: Iterable[str]) -> list[str]:
    """Those that it gives to a function for lists, as in `array_to_string(img, ',')`."""
    call = r'(?i)\b(array|list)_(?!value)\w+\s*\(\s*"?{}"?\s*[,)]'
    return [name for name in names if re.search(call.format(re.escape(name)), expression)]


def has_several(column: str) -> str:
    return f"starts_with({column}, {literal(SEVERAL)})"


def as_text(column: str) -> str:
    """The one value, or the JSON array of several."""
    return case((has_several(column), f"substr({column}, 2)"), otherwise=column)


def as_one(column: str, name: str) -> Conversion:
    advice = f'Write "{name}[*]" for all, or "{name}"[1] for the first'
    return refusing(column, has_several(column), f"is a list, because the record has several. {advice}")


def as_list(column: str) -> str:
    """JSON. A value that is a JSON array or object already stays what it is."""
    is_json = f"regexp_matches({column}, '^\\s*[\\[{{]') AND json_valid({column})"
    listed = f"CAST(to_json([{column}]) AS VARCHAR)"
    return case((f"{column} IS NULL OR {has_several(column)} OR {is_json}", as_text(column)), otherwise=listed)


def as_it_comes(column: str) -> str:
    """JSON: a string or an array."""
    return case((has_several(column), f"CAST({as_text(column)} AS JSON)"), otherwise=f"to_json({column})")
