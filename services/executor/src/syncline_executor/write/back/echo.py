"""Tells a source's note of a write, such as a new `updated_at`, from a change of the record."""

import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

from syncline_common.names import folded

_STAMP = re.compile(r"(last|date|system)?(updated?|modified|changed|modstamp)(at|on|date|time)?(gmt|utc)?")


def is_named_as_stamp(name: str, cursor: str | None) -> bool:
    return folded(name) == folded(cursor or "") or bool(_STAMP.fullmatch(folded(name)))


def ticked(old: object, new: object) -> bool:
    """Whether a field has moved as a clock or a counter does."""
    if isinstance(new, date):
        return True
    with suppress(ArithmeticError):
        return Decimal(str(new)) > Decimal(str(old or 0))
    with suppress(ValueError):
        return bool(datetime.fromisoformat(str(new)))
    return False
