"""Nested maps, as YAML and JSON have them. A list counts as one value."""

import json
from collections.abc import Iterator
from typing import Any

Place = tuple[str, ...]
Tree = dict[str, Any]
ABSENT: Any = ...
"""What is at a place that a tree lacks, and in place of a tree whose object does not exist."""


def at(tree: Any, place: Place) -> Any:
    for key in place:
        tree = tree.get(key, ABSENT) if isinstance(tree, dict) else ABSENT
    return tree


def replaced(tree: Any, place: Place, value: Any) -> Any:
    """A copy. ABSENT removes the key."""
    if not place:
        return value
    if value is ABSENT and at(tree, place) is ABSENT:
        return tree
    held = tree if isinstance(tree, dict) else {}
    changed = held | {place[0]: replaced(held.get(place[0], ABSENT), place[1:], value)}
    return {key: part for key, part in changed.items() if part is not ABSENT}


def same(one: Any, other: Any) -> bool:
    """Compared as JSON text, because in Python the constants 1, 1.0 and true are equal."""
    if one is ABSENT or other is ABSENT:
        return one is other
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def differing(one: Any, other: Any, place: Place = ()) -> Iterator[Place]:
    if same(one, other):
        return
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one | other:
            yield from differing(one.get(key, ABSENT), other.get(key, ABSENT), (*place, key))
    else:
        yield place


def leaves(tree: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    if isinstance(tree, dict):
        for key, part in tree.items():
            yield from leaves(part, (*place, key))
    else:
        yield place, tree
