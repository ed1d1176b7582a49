"""Tells a source's note of a write, such as a new `updated_at`, from a change of the record."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

from syncline_common.names import folded
from syncline_common.specs.write_back import STAMP


def is_named_as_stamp(name: str, cursor: str | None) -> bool:
    return folded(name) == folded(cursor or "") or bool(STAMP.fullmatch(folded(name)))


def ticked(old: object, new: object) -> bool:
    """Whether a field has moved as a clock or a counter does."""
    if isinstance(new, date):
        return True
    with suppress(ArithmeticError):
        return Decimal(str(new)) > Decimal(str(old or 0))
    with suppress(ValueError):
        return bool(datetime.fromisoformat(str(new)))
    return False


def beside(written: Collection[str], name: str, value: object) -> dict[str, object]:
    """What a nested field holds apart from the `written` parts, by paths such as `meta.color`."""
    with suppress(ValueError):
        value = json.loads(value) if isinstance(value, str) else value
    return dict(sorted(_leaves(written, name, value), key=lambda leaf: leaf[0]))


def _leaves(written: Collection[str], path: str, value: object) -> Iterator[tuple[str, object]]:
    if path in written or value is None:
        return
    if isinstance(value, dict | list) and any(name.startswith(f"{path}.") for name in written):
        for step, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(written, f"{path}.{step}", part)
    else:
        yield path, value
