"""The columns for a `ref` or `key_of` inside a list's lambda, which asks for one link for each item."""

from collections.abc import Callable, Sequence
from typing import Any

from syncline_common.specs.expressions import Reference
from syncline_executor.mapping.query import Query
from syncline_executor.values import canonical, json_text
from syncline_executor.values.spelling import members

_ITEM = "__asked"


def parts_of_item(listed: Any, count: int) -> list[str]:
    """SQL for the canonical texts of an item's first arguments. `listed` is the type of `Reference.each`."""
    types, parts = dict(members(members(listed)[0][1])), []
    for name in (f"a{number}" for number in range(count)):
        text = canonical(f"{_ITEM}.{name}", types[name])
        parts.append(json_text.unwrapped(text) if str(types[name]) == "JSON" else text)
    return parts


def add_listed_links(query: Query, call: Reference, asked: str, key: str, table_for: Callable[[str], str]) -> None:
    """`asked` is the column of `Reference.each`, and `key` is SQL for one item's key.

    `…_wanted` and `…_rivals` are about the first item that has no link. `table_for` gives the links for a use.
    """
    name, keys = call.column, f"{call.column}_keys"
    query.add({f"{name}_tokens": _for_each(asked, f"{_ITEM}.token"), keys: _for_each(asked, key)})
    links = table_for(f"SELECT __row, unnest({keys}) AS wanted FROM {query.giving(keys)}")
    lacks = "FILTER (item.wanted IS NOT NULL AND __found IS NULL)"
    results: Sequence[str] = (
        "list(__found ORDER BY item.place) AS links",
        f"arg_min(item.wanted, item.place) {lacks} AS lacking",
        f"arg_min_null(__rivals, item.place) {lacks} AS rivals",
    )
    items = f"SELECT unnest(below.{keys}) AS wanted, generate_subscripts(below.{keys}, 1) AS place"
    found = f"SELECT {', '.join(results)} FROM ({items}) AS item LEFT JOIN {links} ON __given = item.wanted"
    query.add(
        {name: "found.links", f"{name}_wanted": "found.lacking", f"{name}_rivals": "found.rivals"},
        join=f"CROSS JOIN LATERAL ({found}) AS found",
    )


def _for_each(listed: str, sql: str) -> str:
    return f"list_transform({listed}, lambda {_ITEM}: {sql})"
