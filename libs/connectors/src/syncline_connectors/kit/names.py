"""Finds the table or column that a user means, and spells it for SQL."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from heapq import nlargest
from typing import TypeVar

from syncline_common.names import folded
from syncline_connectors.errors import InvalidTask, ObjectNotFound
from syncline_connectors.fields import Description, Field

Table = TypeVar("Table")
NAMES_OFFERED = 10
_COMPARED = 300


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def table_named(name: str, tables: Mapping[str, Table], database: str, called: str = "table or view") -> Table:
    """`tables` may hold a table under several spellings."""
    meant = {tables[spelling] for spelling in _meant(name, tables)}
    if len(meant) != 1:
        raise ObjectNotFound(f'{database} has no {called} "{name}". {_offer(name, tables)}')
    return meant.pop()


def field_named(name: str, description: Description) -> Field:
    fields = {field.name: field for field in description.fields}
    meant = _fields_meant(name, fields)
    if len(meant) != 1:
        raise InvalidTask(f'{description.name} has no column "{name}". {_offer(name, fields)}')
    return fields[meant[0]]


def spelled_as_in(description: Description, names: Sequence[str]) -> list[str]:
    """A name that is none of its fields' stays as it is."""
    known = [field.name for field in description.fields]
    return [next(iter(_fields_meant(name, known)), name) for name in names]


def require_distinct(columns: Sequence[str]) -> None:
    for name, count in Counter(columns).items():
        if count > 1:
            raise InvalidTask(f'The query has {count} columns named "{name}". Give each its own name with AS.')


def _meant(name: str, known: Collection[str]) -> list[str]:
    """Letter case decides only between names that differ in nothing else."""
    return [name] if name in known else [other for other in known if other.casefold() == name.casefold()]


def _fields_meant(name: str, known: Collection[str]) -> list[str]:
    return _meant(name, known) or [other for other in known if folded(other) == folded(name)]


def _offer(name: str, known: Collection[str]) -> str:
    if not known:
        return "It has none at all."
    # Comparing takes long, and a first load of thousands of tables misses each of them once.
    start = name.casefold()[:3]
    alike = nlargest(_COMPARED, map(str.casefold, known), key=lambda other: other.startswith(start))
    close = get_close_matches(name.casefold(), set(alike))
    if nearest := [other for near in close for other in known if other.casefold() == near]:
        return f"The nearest: {', '.join(nearest)}."
    return f"It has: {', '.join(list(known)[:NAMES_OFFERED])}{', …' if len(known) > NAMES_OFFERED else '.'}"


def object_named(name: str | None, names: Iterable[str], system: str, called: str = "object") -> str:
    return table_named(name or "", {each: each for each in names}, system, called)
