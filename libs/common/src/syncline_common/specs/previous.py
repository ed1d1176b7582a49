"""`previous.FIELD` in a check: what the record's counterpart holds before it is written."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from syncline_common.specs import expressions

PREVIOUS = "previous"
OVERWRITING = ("upsert", "update", "sync")
"""The actions that find a counterpart, and write to it."""


class Comparison(NamedTuple):
    text: str
    """The check, in which each is one name, as `name_of` gives it."""
    fields: tuple[str, ...]
    """The counterpart's. Empty for a check that does not look at it."""


def name_of(field: str) -> str:
    return f"{PREVIOUS}.{field}"


@lru_cache(maxsize=4096)
def comparison(check: str, nulls: frozenset[str] = frozenset()) -> Comparison:
    """The fields in `nulls` become the constant NULL, which suits any type."""
    if PREVIOUS not in map(str.casefold, expressions.parse(check).columns):
        return Comparison(check, ())
    fields: dict[str, None] = {}

    def renamed(node: Any, node_of: Callable[[str], Any]) -> Any:
        if node["class"] == "FUNCTION" and node["catalog"].casefold() == PREVIOUS:
            # previous.name.lower() is lower(previous.name)
            field = 'previous."{}"'.format(node["schema"].replace('"', '""'))
            call = node_of('"{}"({})'.format(node["function_name"].replace('"', '""'), field))
            call["arguments"][0]["expression"] = renamed(call["arguments"][0]["expression"], node_of)
            return call | {"arguments": [*call["arguments"], *node["arguments"]]}
        if node["class"] != "COLUMN_REF" or len(names := node["column_names"]) < 2 or names[0].casefold() != PREVIOUS:
            return node
        fields[names[1]] = None
        if names[1] in nulls:
            return node_of("NULL")
        return node | {"column_names": [name_of(names[1]), *names[2:]]}

    return Comparison(expressions.rewritten(check, renamed), tuple(fields))


def fields_in(checks: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(field for check in checks for field in comparison(check).fields))


def refusal(check: str, action: str) -> str | None:
    """Why a task with this action cannot have the check."""
    if not (fields := comparison(check).fields):
        return None
    if action not in OVERWRITING:
        return (
            f'the action "{action}" overwrites no counterpart, so there is no {name_of(fields[0])}. '
            f"For a member of the record's own field \"{PREVIOUS}\", write {PREVIOUS}['{fields[0]}']"
        )
    if calls := expressions.parse(check).references:
        return (
            f"a check with {name_of(fields[0])} cannot call {calls[0].function}(). Use the field that it is mapped to"
        )
    return None
