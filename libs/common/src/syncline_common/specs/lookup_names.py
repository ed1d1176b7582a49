"""Finds a task's lookups in its expressions. `rate.factor` becomes one name, so that it is a field like any other."""

from functools import lru_cache
from typing import Any, NamedTuple

import duckdb

from syncline_common.specs import expressions

WHOLE = "*"
"""Stands for the field where a lookup is used by its name alone: `lines.*`."""


class Scope(NamedTuple):
    names: tuple[str, ...] = ()
    """The lookups whose fields an expression can use."""
    alone: tuple[tuple[str, str | None], ...] = ()
    """Those that it can also use as a whole, each with a field that is NULL exactly if the whole is."""

    def flattened(self, text: str) -> str:
        """Its parameters are read from their variables, which are bound for the text as it was."""
        names = {name.lower() for name in self.names}
        return _flattened(text, self) if names and any(name in text.lower() for name in names) else text

    def split(self, column: str) -> tuple[str, str] | None:
        """The lookup and its field, for a name in a flattened expression."""
        first, dot, field = column.partition(".")
        return next(((name, field) for name in self.names if dot and name.lower() == first.lower()), None)

    def columns(self, text: str) -> tuple[str, ...]:
        return expressions.parse(self.flattened(text)).columns

    def source_columns(self, text: str) -> list[str]:
        """Those that are not looked up."""
        return [column for column in self.columns(text) if not self.split(column)]


NO_LOOKUPS = Scope()


def lookups_in(text: str, scope: Scope) -> set[str]:
    return {parts[0] for column in scope.columns(text) if (parts := scope.split(column))}


@lru_cache(maxsize=4096)
def _flattened(text: str, scope: Scope) -> str:
    names = {name.lower(): name for name in scope.names}
    alone = {name.lower(): field for name, field in scope.alone}

    def joined(parts: list[str], bound: frozenset[str], whole: str = WHOLE) -> list[str]:
        if (first := parts[0].lower()) in bound or first not in (names if parts[1:] else alone):
            return parts
        return [f"{names[first]}.{parts[1] if parts[1:] else whole}", *parts[2:]]

    def visit(node: Any, bound: frozenset[str]) -> Any:
        if isinstance(node, list):
            return [visit(item, bound) for item in node]
        if not isinstance(node, dict):
            return node
        if node.get("class") == "LAMBDA" and node["syntax_type"] != "SINGLE_ARROW":
            bound |= _names_in(node["lhs"])
        if node.get("class") == "COLUMN_REF":
            return node | {"column_names": joined(node["column_names"], bound)}
        if node.get("type") in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
            # Asking whether there is a match is no reason to read, and to trace, all of its fields.
            parts = (child := node["children"][0]).get("column_names")
            if parts and (field := alone.get(parts[0].lower())):
                return node | {"children": [child | {"column_names": joined(parts, bound, field)}]}
        visited = {name: visit(child, bound) for name, child in node.items()}
        if node.get("class") == "FUNCTION" and node["schema"]:  # rate.name.lower() is lower(rate.name)
            *before, function = node["qualified_name"]["path"]
            path = joined(before, bound)
            visited |= {
                "catalog": "".join(path[-2:-1]),
                "schema": path[-1],
                "qualified_name": {"path": [*path, function]},
            }
        return visited

    tree = expressions.node_of(str(duckdb.SQLExpression(expressions.with_variables(text)[0])))
    return text if (flat := visit(tree, frozenset())) == tree else expressions.sql_of(flat)


def _names_in(node: Any) -> frozenset[str]:
    if isinstance(node, dict) and node.get("class") == "COLUMN_REF":
        return frozenset({node["column_names"][0].lower()})
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return frozenset().union(*map(_names_in, children))
