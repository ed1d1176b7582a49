"""Rules for what a 2xx reply confirms. It counts only for the records that it does."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from syncline_connectors.json_records import MISSING, at, spell
from syncline_connectors.kit.records.nesting import picked

if TYPE_CHECKING:  # every database imports this module, and needs no HTTP client
    from syncline_connectors.kit.http.replies import Reply

Record = dict[str, Any]


def link_of(record: Any, paths: Sequence[str], known: Mapping[str, Any] | None = None) -> str | None:
    """A path such as `product.id` also fits a listed record, which has no envelope. `known` fills in missing parts."""
    parts = []
    for path in paths:
        name = path.rpartition(".")[2]
        candidates = (at(record, path), at(record, name), (known or {}).get(name))
        part = next((spell(found) for found in candidates if _is_id(found)), None)
        if part is None:
            return None
        parts.append(part)
    return parts[0] if len(parts) == 1 else json.dumps(parts, ensure_ascii=False, separators=(",", ":"))


def _is_id(value: object) -> bool:
    return type(value) in (int, Decimal) or (isinstance(value, str) and value != "" and value.isprintable())


def is_an_answer(reply: "Reply") -> bool:
    """A maintenance or login page also comes with a 200, and an empty list speaks of no record."""
    if reply.document is MISSING:
        return re.fullmatch(rb"\s*(ok|success|created|updated|deleted|accepted)?\s*", reply.body, re.I) is not None
    return bool(reply.document != [])


def same(ours: Any, theirs: Any) -> bool:
    """Whether the API holds a value already. APIs give numbers as text, and times in their own zone."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(same(ours[name], theirs[name]) for name in ours)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(same, ours, theirs))
    if ours is None or theirs is None or theirs is MISSING:
        return ours is theirs
    try:
        if type(ours) in (int, float, Decimal):
            return Decimal(spell(ours)) == Decimal(spell(theirs))
        if isinstance(ours, datetime):
            return ours == datetime.fromisoformat(spell(theirs))
        return spell(ours) == spell(theirs)
    except (ValueError, ArithmeticError):
        return False


def holds(counterpart: Any, record: Mapping[str, Any]) -> bool:
    return isinstance(counterpart, dict) and all(same(v, at(counterpart, name)) for name, v in record.items())


def matching(found: Sequence[Record], wanted: Mapping[str, Any]) -> list[Record]:
    """A search may be loose, or ignore its parameter, so a record counts only if it has the values that were asked
    for. One that differs in case alone counts if none is equal, because many APIs fold e-mail addresses.
    """
    if exact := [record for record in found if holds(record, wanted)]:
        return exact
    return [
        record
        for record in found
        if all(same(_folded(value), _folded(at(record, name))) for name, value in wanted.items())
    ]


def _folded(value: Any) -> Any:
    return value.casefold() if isinstance(value, str) else value


Found = dict[str, Record]
"""Counterparts by their links."""


def matching_each(records: Iterable[Record], wanted: Sequence[Record]) -> list[list[Record]]:
    """For each wanted row, the records that have its values. No other record is kept in memory."""
    match = list(wanted[0])
    index: dict[tuple[str, ...], list[Record]] = {loosely(row, match): [] for row in wanted}
    for record in records:
        index.get(loosely(record, match), []).append(record)
    return [matching(index[loosely(row, match)], row) for row in wanted]


def loosely(record: Record, match: Sequence[str]) -> tuple[str, ...]:
    """Equal for all values that `matching` may take for the same."""
    return tuple(map(_loose, picked(record, match).values()))


def _loose(value: object) -> str:
    try:
        text = spell(value)
        if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text):
            return repr(float(text))
        return (
            str(datetime.fromisoformat(text).astimezone(UTC))
            if text[10:11] in ("T", " ") and text[:4].isdigit()
            else text.casefold()
        )
    except (ValueError, OverflowError):
        return str(value).casefold()
