"""The lists of `children`, which are fields of their documents."""

from collections.abc import Hashable, Sequence
from typing import Any

from syncline_connectors.kit.records.lists import items_in, paired
from syncline_connectors.systems.mongodb.client import Document
from syncline_connectors.systems.mongodb.values import comparable


def merged(given: Sequence[Document], stored: object, key: Sequence[str]) -> list[Document]:
    """The given items, in their order. Each keeps the other fields of the stored item that has its key."""

    def identity(item: Document) -> Hashable:
        return tuple(comparable(item.get(name), exactly=False) for name in key)

    held = items_in(stored)
    places = paired(given, held, identity)
    return [item if place is None else held[place] | item for item, place in zip(given, places, strict=True)]


def as_written(stored: Any, fields: Sequence[str]) -> list[Document]:
    """With only the fields that the task writes."""
    return [{name: item.get(name) for name in fields} for item in items_in(stored)]
