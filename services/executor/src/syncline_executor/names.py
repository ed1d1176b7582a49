"""Finds a field by the name that a task gives it."""

from collections.abc import Collection
from difflib import get_close_matches

from syncline_common.names import caseless, folded
from syncline_connectors.errors import InvalidTask

LISTED = 30


def find_spelled(name: str, names: Collection[str]) -> str | None:
    """Letter case and stray spaces count only where they tell two fields apart."""
    return name if name in names else _only(name, [other for other in names if caseless(other) == caseless(name)])


def find_name(name: str, names: Collection[str], beside: Collection[str] = ()) -> str | None:
    """Failing that, spaces, `_` and `-` do not count either. `beside` has the names that are looked for with this
    one: a field that one of those spells out is not this one's.
    """
    if (found := find_spelled(name, names)) is not None:
        return found
    alike = [other for other in names if folded(other) == folded(name)]
    return _only(name, [other for other in alike if caseless(other) not in map(caseless, beside)])


def _only(name: str, alike: list[str]) -> str | None:
    if len(alike) > 1:
        raise InvalidTask(f'"{name}" could be "{alike[0]}" or "{alike[1]}". Spell it exactly as one of them.')
    return alike[0] if alike else None


def require_name(name: str, names: Collection[str], *, place: str, owner: str) -> str:
    found = find_name(name, names)
    if found is not None:
        return found
    by_fold = {folded(other): other for other in names}
    nearest = get_close_matches(folded(name), by_fold, n=1, cutoff=0.6) or [n for n in by_fold if folded(name) in n]
    if nearest:
        raise InvalidTask(f'{place} uses "{name}", but {owner} has "{by_fold[nearest[0]]}". Rename one of them.')
    listed = ", ".join(list(names)[:LISTED]) + (", …" if len(names) > LISTED else "")
    raise InvalidTask(f'{place} uses "{name}", but {owner} has no such field. Its fields: {listed or "none"}.')
