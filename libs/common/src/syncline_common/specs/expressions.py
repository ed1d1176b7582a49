"""Reads a user's SQL expression without running it: what it uses, and whether it is allowed."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any

import duckdb

from syncline_common.specs import params
from syncline_common.specs.params import Placeholder

LOOKUPS = ("ref", "key_of")
_REFUSED = {
    "SUBQUERY": "a subquery",
    "WINDOW": "a window function",
    "STAR": "*",
    "PARAMETER": "a placeholder",
    "POSITIONAL_REFERENCE": "a column number",
}
_KEYWORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_CLOCKS = _KEYWORDS | {
    *("now", "today", "age", "ago", "transaction_timestamp", "current_localtime", "current_localtimestamp"),
    *("get_current_time", "get_current_timestamp", "pg_conf_load_time", "pg_postmaster_start_time", "txid_current"),
}
_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
}
_DEEPEST = 1000
"""DuckDB's own limit. For brackets that are never closed, it takes minutes to say so."""
_ANOTHER_NUMBER = re.compile(r"[-+]?0[0-9]+(\.[0-9]+)?|\+[0-9]+|[0-9]{1,4}([-/])[0-9]{1,2}\2[0-9]{1,4}")


@dataclass(frozen=True)
class Reference:
    """One call of `ref` or `key_of`. The expression reads its result from `column`."""

    function: str
    record: str
    arguments: tuple[str, ...]
    column: str
    last_text: str | None = None
    """The last of several arguments, if it is text in quotes. It may name a task."""
    each: str | None = None
    """For a call on a lambda's parameter: SQL for a list with a struct for each item, of its arguments `a0`, `a1`, …
    and the `token` that tells them from others. `column`, `…_keys` and `…_tokens` are then lists of that length."""


@dataclass(frozen=True)
class Parsed:
    sql: str
    """Safe to embed in a query, which the user's own text is not: that may end in a comment."""
    columns: tuple[str, ...]
    references: tuple[Reference, ...]
    """A call inside another's arguments comes before it."""
    plain_column: str | None
    """Set when the expression is nothing but one field."""
    placeholders: tuple[Placeholder, ...]
    """The SQL reads each from the variable that `variable_for` names."""
    reads_the_clock: bool
    indexed: tuple[str, ...]
    """The fields that it takes an item from, as in `img[1]`."""
    picks: bool
    """Whether it takes a member or an item out of something, as in `size.width`."""
    only_spelled: frozenset[str]
    """The fields, in lower case, that it uses as text and in no other way, as in `net || ' EUR'`."""


def variable_for(placeholder: Placeholder) -> str:
    """A digest, because variables' names ignore case, and formats do not."""
    return "param_" + hashlib.sha256(str(placeholder).encode()).hexdigest()[:12]


def with_variables(text: str) -> tuple[str, list[Placeholder]]:
    """The SQL, reading each of its placeholders from a variable."""
    placeholders: list[Placeholder] = []

    def variable(placeholder: Placeholder) -> str:
        placeholders.append(placeholder)
        return f"getvariable('{variable_for(placeholder)}')"

    return params.marked(text, variable), placeholders


# Every save reads all of a workspace's tasks, so a cache that is smaller than that never hits.
@lru_cache(maxsize=2**17)
def parse(text: str) -> Parsed:
    """Raises ValueError, with a message for the user."""
    marked, placeholders = with_variables(text)
    if text.count("(") > _DEEPEST and _depth(text) > _DEEPEST:
        raise ValueError("this expression is nested too deeply")
    try:
        node = node_of(str(duckdb.SQLExpression(marked)))
        walk = _Walk()
        rewritten = walk.visit(node, frozenset())
        sql = sql_of(rewritten)
    except duckdb.Error as error:
        reason = str(error).splitlines()[0].removeprefix("Parser Error: ")
        raise ValueError(f"this is not an SQL expression: {reason}") from None
    except RecursionError:
        raise ValueError("this expression is nested too deeply") from None
    plain = node["class"] == "COLUMN_REF" and len(node["column_names"]) == 1 and bool(walk.columns)
    column = node["column_names"][0] if plain else None
    picks = not plain and node["type"] in ("COLUMN_REF", "STRUCT_EXTRACT", "ARRAY_EXTRACT")
    uses = tuple(walk.columns), tuple(walk.references)
    spelled = frozenset(name for name, times in walk.spelled.items() if times == walk.mentioned[name])
    return Parsed(sql, *uses, column, tuple(placeholders), walk.reads_the_clock, tuple(walk.indexed), picks, spelled)


def _depth(text: str) -> int:
    return max(accumulate({"(": 1, ")": -1}.get(token[0], 0) for token in params.sql_tokens(text)))


@lru_cache(maxsize=2**17)
def called(select: str) -> tuple[str, ...]:
    """The functions that a SELECT calls, in lower case, but for `ref` and `key_of`.

    `parse` does not ask whether they exist, because a task that was saved with an unknown one must still open.
    """
    statement = json.loads(_value("SELECT json_serialize_sql(?)", with_variables(select)[0])) if "(" in select else {}
    return tuple(dict.fromkeys(name for name in _called(statement) if name not in LOOKUPS))


def with_argument(sql: str, functions: Collection[str], name: str, column: str) -> str:
    """Turns each call `f(…)` of these functions into `NAME_f(…, NAME := column)`, unless it is within TRY."""
    (argument,) = node_of(f"f({name} := {column})")["arguments"]

    def visit(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(visit, node))
        if not isinstance(node, dict) or node.get("type") == "OPERATOR_TRY":
            return node
        visited = {key: visit(child) for key, child in node.items()}
        if node.get("class") == "FUNCTION" and node["function_name"].lower() in functions:
            visited["arguments"].append(argument)
            visited["function_name"] = visited["qualified_name"]["path"][-1] = f"{name}_{node['function_name']}"
        return visited

    return sql_of(visit(node_of(sql)))


def rewritten(text: str, change: Callable[[Any, Callable[[str], Any]], Any]) -> str:
    """The expression, with each of its nodes as `change` gives it, which is also handed what makes a node of SQL.

    Placeholders have become their variables.
    """

    def visit(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(visit, node))
        if not isinstance(node, dict):
            return node
        visited = {name: visit(child) for name, child in node.items()}
        return change(visited, node_of) if "class" in visited else visited

    return sql_of(visit(node_of(str(duckdb.SQLExpression(with_variables(text)[0])))))


def _called(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and node.get("class") in ("FUNCTION", "WINDOW") and not node.get("is_operator"):
        yield node["function_name"].lower()
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _called(child)


@lru_cache(maxsize=4096)
def unknown_function(function: str) -> str | None:
    """A message, if SQL lacks it. DuckDB is asked, because its list lacks those that its binder rewrites."""
    with _parser().cursor() as cursor:
        try:
            cursor.execute('DESCRIBE SELECT "{}"(NULL)'.format(function.replace('"', '""')))
        except duckdb.Error as error:
            if isinstance(error, duckdb.CatalogException):
                meant = re.search(r'Did you mean "(?:\w+\.)*(\w+)"', str(error))
                return f"there is no function {function}()" + (f". Did you mean {meant[1]}()?" if meant else "")
    return None


def is_reserved(function: str) -> bool:
    """Whether a call of this name means something already: a function, or a keyword such as `cast`."""
    return called(f"SELECT {function}(NULL)") != (function,) or not unknown_function(function)


def reads_as_another_number(text: str) -> bool:
    """As SQL, 007 is 7, and 2026-01-02 is 2023."""
    return bool(_ANOTHER_NUMBER.fullmatch(text.strip()))


def unbound(text: str, types: Mapping[str, str]) -> str | None:
    """Why it cannot be computed from fields of these SQL types. Parameters and links have theirs only in a run."""
    parsed = parse(text)
    if parsed.plain_column or parsed.placeholders or parsed.references:
        return None
    fields = ['CAST(NULL AS {}) AS "{}"'.format(of, name.replace('"', '""')) for name, of in types.items()]
    if any(map(unknown_function, called(f"SELECT {parsed.sql}"))):
        return None  # it may be in Python
    try:
        with duckdb.connect(config=_SEALED | {"memory_limit": "64MB"}) as engine:
            engine.execute(f"DESCRIBE SELECT {parsed.sql} FROM (SELECT {', '.join(fields) or 1})")
    except duckdb.Error as error:
        return str(error).splitlines()[0].split("Error: ", 1)[-1].split(" You might need")[0].rstrip(".")
    return None


@dataclass
class _Walk:
    columns: dict[str, None] = field(default_factory=dict)
    references: list[Reference] = field(default_factory=list)
    indexed: list[str] = field(default_factory=list)
    reads_the_clock: bool = False
    mentioned: Counter[str] = field(default_factory=Counter)
    spelled: Counter[str] = field(default_factory=Counter)
    lambdas: list[tuple[str | None, str]] = field(default_factory=list)
    """Those around the present node: SQL for the list, if the lambda gets just its items, and for the parameters."""

    def visit(self, node: Any, bound: frozenset[str]) -> Any:
        if isinstance(node, list):
            return [self.visit(item, bound) for item in node]
        if not isinstance(node, dict):
            return node
        kind = node.get("class")
        if kind in _REFUSED:
            raise ValueError(f"an expression sees one record at a time, so it cannot hold {_REFUSED[kind]}")
        if _is_lambda(node):  # a single arrow looks into JSON
            parameters = _Walk()
            parameters.visit(node["lhs"], frozenset())
            bound |= {name.casefold() for name in parameters.columns}
        if kind == "COLUMN_REF" and node["column_names"][0].casefold() not in bound | _KEYWORDS:
            self.columns[node["column_names"][0]] = None
        if kind == "OPERATOR" and node["type"] == "ARRAY_EXTRACT":
            self.indexed += node["children"][0].get("column_names", [])[:1]
        if kind == "COLUMN_REF":
            self.reads_the_clock |= node["column_names"][0].casefold() in _KEYWORDS
            self.mentioned[node["column_names"][0].lower()] += 1
        self.spelled.update(part["column_names"][0].lower() for part in _made_text(node) if "column_names" in part)
        earlier, visited = len(self.references), self._parts(node, bound)
        if kind != "FUNCTION":
            return visited
        if (owner := node["catalog"] or node["schema"]) and owner.casefold() not in bound | {"main"}:
            self.columns[owner] = None  # name.lower() is lower(name)
            self.mentioned[owner.lower()] += 1
        name = node["function_name"].lower()
        if name == "struct_pack" and self.lambdas and len(self.references) > earlier:
            return _only_if_kept(visited)
        self.reads_the_clock |= name in _CLOCKS
        if name in _unusable_functions():
            raise ValueError(f"{name}() {_unusable_functions()[name]}")
        return self._look_up(name, visited, bound) if name in LOOKUPS else visited

    def _parts(self, node: Any, bound: frozenset[str]) -> Any:
        arguments = node["arguments"] if node.get("class") == "FUNCTION" else []
        place = next((n for n, each in enumerate(arguments) if _is_lambda(each["expression"])), None)
        if place is None:
            return {name: self.visit(child, bound) for name, child in node.items()}
        before, names = self.visit(arguments[:place], bound), _Walk()
        names.visit(arguments[place]["expression"]["lhs"], frozenset())
        listed = sql_of(before[0]["expression"]) if before else _quoted(node["qualified_name"]["path"][:-1], ".")
        self.lambdas.append(
            (None if "reduce" in node["function_name"].lower() else listed, _quoted(names.columns, ", "))
        )
        rest = self.visit(arguments[place:], bound)
        self.lambdas.pop()
        return {**node, "arguments": [*before, *rest]}

    def _look_up(self, function: str, call: Any, bound: frozenset[str]) -> Any:
        given = [argument["expression"] for argument in call["arguments"]]
        if len(given) < 2 or given[0].get("literal", {}).get("kind") != "STRING":
            raise ValueError(f"{function} takes a record type in quotes, then a value: {function}('category', code)")
        record, arguments = given[0]["literal"]["text"], tuple(sql_of(argument) for argument in given[1:])
        used = _Walk()
        used.visit(given[1:], frozenset())
        token = f"CAST(to_json([{', '.join(f'CAST({sql} AS VARCHAR)' for sql in arguments)}]) AS VARCHAR)"
        each = self._each(function, arguments, token) if bound & {name.casefold() for name in used.columns} else None
        column = "__ref_" + hashlib.sha256(json.dumps([function, record, each or arguments]).encode()).hexdigest()[:12]
        last = given[-1].get("literal", {}) if len(given) > 2 else {}
        last_text = last["text"] if last.get("kind") == "STRING" else None
        self.references.append(Reference(function, record, arguments, column, last_text, each))
        wanted, found = (f"{column}_keys[__at]", f"{column}[__at]") if each else (f"{column}_wanted", column)
        # A missing link must fail only where its value is used, not in a CASE branch that is not taken.
        # TRY() refuses error(), so a cast that cannot succeed raises instead.
        link = (
            f"CASE WHEN {wanted} IS NOT NULL AND {found} IS NULL "
            f"THEN CAST(CAST('no link: ' || {wanted} AS INTEGER) AS VARCHAR) ELSE {found} END"
        )
        return node_of(
            f"list_transform([list_position({column}_tokens, {token})], lambda __at: {link})[1]" if each else link
        )

    def _each(self, function: str, arguments: Iterable[str], token: str) -> str:
        """An item whose arguments cannot be computed gives NULL: the expression may never ask for its link."""
        members = ", ".join(f"a{number} := {sql}" for number, sql in enumerate(arguments))
        sql = f"[TRY(struct_pack(token := {token}, {members}))]"
        for listed, parameters in reversed(self.lambdas):
            if not listed:
                raise ValueError(f"{function}() cannot be used in list_reduce. Use list_transform on the list first")
            sql = f"flatten(list_transform(TRY({listed}), lambda {parameters}: {sql}))"
        return sql


def _only_if_kept(call: Any) -> Any:
    """DuckDB computes `[ref(…) for x in list if …]` also for the items that it leaves out, which need no link."""
    if [argument["name"] for argument in call["arguments"]] != ["filter", "result"]:
        return call
    kept, result = (sql_of(argument["expression"] | {"alias": ""}) for argument in call["arguments"])
    guarded = node_of(f'struct_pack("filter" := {kept}, result := CASE WHEN {kept} THEN {result} END)')
    return {**call, "arguments": guarded["arguments"]}


def _is_lambda(node: Any) -> bool:
    return bool(node.get("class") == "LAMBDA" and node["syntax_type"] != "SINGLE_ARROW")


def _quoted(names: Iterable[str], between: str) -> str:
    return between.join('"{}"'.format(name.replace('"', '""')) for name in names)


def _made_text(node: Any) -> list[Any]:
    """The parts that this one turns into text."""
    if node.get("class") == "FUNCTION" and node["function_name"].lower() in ("||", "concat", "concat_ws"):
        return [argument["expression"] for argument in node["arguments"]]
    cast_to = node["type_expr"].get("type_name", "") if node.get("class") == "CAST" else ""
    return [node["child"]] if cast_to.lower() in ("text", "varchar", "string") else []


def _value(query: str, argument: str) -> str:
    with _parser().cursor() as cursor:
        return str(cursor.execute(query, [argument]).fetchall()[0][0])


def _statement(sql: str) -> Any:
    return json.loads(_value("SELECT json_serialize_sql(?)", f"SELECT {sql}"))


def node_of(sql: str) -> Any:
    if (statement := _statement(sql))["error"]:
        raise ValueError(f"this is not an SQL expression: {statement['error_message'].splitlines()[0]}")
    return statement["statements"][0]["node"]["select_list"][0]


def sql_of(node: Any) -> str:
    statement = _statement("1")
    statement["statements"][0]["node"]["select_list"] = [node]
    return _value("SELECT json_deserialize_sql(?)", json.dumps(statement)).removeprefix("SELECT ")


@cache
def _parser() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config=_SEALED)


@cache
def _unusable_functions() -> dict[str, str]:
    with _parser().cursor() as cursor:
        rows = cursor.execute(
            "SELECT function_name, bool_and(function_type = 'aggregate') FROM duckdb_functions() GROUP BY 1 "
            "HAVING bool_and(function_type = 'aggregate') OR bool_or(stability = 'VOLATILE')"
        ).fetchall()
    reasons = {
        True: "combines many records, but an expression sees one at a time",
        False: "gives another result on each call, so every record would always count as changed",
    }
    return {name: reasons[aggregate] for name, aggregate in [*rows]} | {"unnest": "makes many records of one"}
