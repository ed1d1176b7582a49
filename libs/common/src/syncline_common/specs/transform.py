"""Reshapes a transfer's staged source before it is mapped."""

import json
import re
from collections.abc import Iterator
from datetime import timedelta
from functools import lru_cache
from typing import Annotated, Any, Self

import duckdb
from pydantic import AfterValidator, Field, model_validator

from syncline_common.specs import expressions, params
from syncline_common.specs.params import Placeholder
from syncline_common.specs.values import Duration, Name, Spec, between

SOURCE = "source"
"""The table that a transform reads."""


def read_select(text: str) -> tuple[str, list[Placeholder]]:
    """The SELECT, ready to be embedded, and the placeholders that it reads from variables. Raises ValueError."""
    marked, placeholders = expressions.with_variables(text)
    first, *others = params.statements(marked) or [""]
    select = f"{first.removesuffix(';')}\n"
    try:
        with duckdb.connect(config={"enable_external_access": False, "threads": 1}) as parser:
            kinds = [statement.type for statement in parser.extract_statements(select)]
    except duckdb.Error as error:
        raise ValueError(f"this is not SQL: {str(error).splitlines()[0]}") from None
    if others or kinds != [duckdb.StatementType.SELECT]:
        raise ValueError(f'this must be one SELECT, which reads the table "{SOURCE}"')
    return select, placeholders


def names_in(select: str) -> set[str] | None:
    """Every name by which a SELECT may mean a field. None if it takes fields without naming them, as `*` does."""
    with duckdb.connect(config={"enable_external_access": False, "threads": 1}) as parser:
        ((tree,),) = parser.execute("SELECT json_serialize_sql(?)", [read_select(select)[0]]).fetchall()
    names, rows, nodes = set[str](), {SOURCE}, list(_nodes(json.loads(tree)))
    for node in nodes:
        if (
            node.get("error")
            or node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
            or node.get("ref_type") == "NATURAL"
            or node.get("function_name") in ("query", "query_table")
            or (node.get("table_name") and node.get("column_name_alias"))
        ):
            return None
        if node.get("table_name"):
            rows.update((node.get("alias", "").casefold(), node["table_name"].casefold()))
        names.update(node.get("column_names", ()), node.get("using_columns", ()))
        if node.get("class") == "FUNCTION":  # name.lower() is lower(name)
            names.update(filter(None, [node.get("schema"), node.get("catalog")]))
    # A table's name alone stands for its whole row.
    alone = {node["column_names"][-1].casefold() for node in nodes if node.get("column_names")}
    return None if alone & rows else names


@lru_cache(maxsize=1024)
def tables_in(select: str) -> frozenset[str]:
    """In lower case."""
    with duckdb.connect(config={"enable_external_access": False, "threads": 1}) as parser:
        ((tree,),) = parser.execute("SELECT json_serialize_sql(?)", [read_select(select)[0]]).fetchall()
    if (parsed := json.loads(tree)).get("error"):  # as for a PIVOT
        return frozenset(re.findall(r"\w+", select.lower()))
    return frozenset(node["table_name"].lower() for node in _nodes(parsed) if node.get("table_name"))


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(child)


@lru_cache(maxsize=1024)
def _is_a_select(text: str) -> str:
    read_select(text)
    return text


def _is_an_aggregate(text: str) -> str:
    _is_a_select(f"SELECT ({text}\n) FROM {SOURCE}")
    return text


Select = Annotated[str, Field(min_length=1, max_length=100_000), AfterValidator(_is_a_select)]
Aggregate = Annotated[str, Field(min_length=1, max_length=20_000), AfterValidator(_is_an_aggregate)]


class Profiles(Spec):
    user: Name
    """The field that tells whose event it is."""
    time: Name
    """The field that tells when it happened."""
    aggregates: dict[Name, Aggregate] = {}
    """More fields, each an SQL aggregate over the events, such as `sum(amount)`."""


class Sessionize(Profiles):
    gap: Annotated[Duration, between("1s", "3660d")] = timedelta(minutes=30)
    """A longer pause than this begins a new visit."""


class BuiltIn(Spec):
    sessionize: Sessionize | None = None
    profiles: Profiles | None = None

    @property
    def options(self) -> Profiles:
        chosen = self.sessionize or self.profiles
        assert chosen is not None
        return chosen

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if (self.sessionize is None) == (self.profiles is None):
            raise ValueError('give either "sessionize" or "profiles"')
        return self


Transform = Select | BuiltIn


def fields_of(transform: Transform) -> set[str] | None:
    """The names of the source fields that it may read. None: all."""
    if isinstance(transform, str):
        return names_in(transform)
    options = transform.options
    aggregates = "".join(f", ({sql}\n)" for sql in options.aggregates.values())
    names = names_in(f"SELECT 1{aggregates} FROM {SOURCE}")
    return None if names is None else {options.user, options.time, *names}
