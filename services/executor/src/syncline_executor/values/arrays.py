"""Lists as JSON text, which can also hold what one DuckDB list cannot: more dimensions, and SQL's `[0:1]=` bounds."""

from syncline_executor.values.json_text import STRING
from syncline_executor.values.sql import case, contains, let, literal, replaced

_BOUNDS = r"^(?:\[-?\d+:-?\d+\])+="
_LEAF = rf"{STRING}|[^\[\],\s]+"


def has_bounds(text: str) -> str:
    return contains(text, _BOUNDS)


def without_bounds(text: str) -> str:
    return replaced(text, _BOUNDS)


def is_nested(text: str) -> str:
    """Whether it is made of nothing but lists and plain values, and starts with a list in a list."""
    starts = contains(without_bounds(text), r"^\s*\[\s*\[")
    return f"({starts} AND NOT contains({replaced(text, STRING)}, '{{'))"


def flattened(text: str) -> str:
    bare = replaced(without_bounds(text), rf"({STRING})|[\[\]]", r"\1")
    return case((is_nested(text), f"'[' || {bare} || ']'"), otherwise=without_bounds(text))


def refilled(text: str, leaves: str) -> str:
    """The array, with each of its plain values replaced by the next of `leaves`, a list of JSON texts."""
    gaps = f"string_split({replaced(without_bounds(text), _LEAF, '?')}, '?')"
    filled = f"list_transform({gaps}, lambda __gap, __place: __gap || coalesce(__leaves[__place], ''))"
    nested = let("__leaves", leaves, f"array_to_string({filled}, '')")
    flat = f"'[' || array_to_string({leaves}, ',') || ']'"
    return f"regexp_extract({text}, {literal(_BOUNDS)}) || {case((is_nested(text), nested), otherwise=flat)}"
