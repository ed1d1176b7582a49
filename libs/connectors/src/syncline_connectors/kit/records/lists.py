"""A record's list, for the writers that handle records as objects."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from syncline_connectors.kit.records.matching import Record


class Adopted(NamedTuple):
    """The arguments of `Adopting.adopt`."""

    parent: Sequence[str]
    fields: Sequence[str]
    key: Sequence[str]


def items_in(stored: object) -> list[Record]:
    """A field that is missing, or holds something else, has none."""
    return [item for item in stored if isinstance(item, dict)] if isinstance(stored, list) else []


def paired(
    given: Sequence[Record],
    stored: Sequence[Record],
    identity: Callable[[Record], Hashable],
    fits: Callable[[Record, Record], Any] = lambda _given, _stored: True,
) -> list[int | None]:
    """For each given item, the place of a stored one with its identity that it fits. None is taken twice."""
    free: dict[Hashable, list[int]] = defaultdict(list)
    for place, item in enumerate(stored):
        free[identity(item)].append(place)
    places = []
    for item in given:
        alike = free[identity(item)]
        found = next((place for place in alike if fits(item, stored[place])), None)
        if found is not None:
            alike.remove(found)
        places.append(found)
    return places
