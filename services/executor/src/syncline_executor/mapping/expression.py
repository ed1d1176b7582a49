"""Computes one expression for all records: its numbers, its calls of `ref` and of Python, and its faults."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import duckdb
from duckdb.sqltypes import VARCHAR

from syncline_common.codes import RecordCode
from syncline_common.specs import expressions
from syncline_common.specs.lookup_names import Scope
from syncline_connectors.errors import InvalidTask
from syncline_executor.mapping import python_calls
from syncline_executor.mapping.faults import Fault, about_inputs, in_quotes, shortened
from syncline_executor.mapping.listed_links import add_listed_links, parts_of_item
from syncline_executor.mapping.operands import Operand, Operands
from syncline_executor.mapping.references import Links, ambiguous, not_found, unlinked
from syncline_executor.mapping.value import Value, key_text
from syncline_executor.values.masking import Masking
from syncline_executor.values.sql import literal

if TYPE_CHECKING:
    from syncline_executor.mapping.values import Values


class Expression:
    """`used` has the value for each name in it."""

    def __init__(self, values: "Values", links: Links, masking: Masking, place: str, used: dict[str, Value]) -> None:
        self._values, self._query, self._links, self._masking = values, values.query, links, masking
        self._place, self._used = place, used
        self._calling: list[str] = []
        """The columns that call Python functions."""

    def value(self, parsed: expressions.Parsed, numbers: Mapping[str, Operand]) -> Value:
        """Raises InvalidTask if it suits no record. `numbers` are those whose type differs from record to record."""
        place, used = self._place, self._used
        column, field = self._values.new_column(), place.removeprefix("mapping.")
        named = {name: value.column for name, value in used.items() if name not in numbers}
        inputs, failing = frozenset().union(*(value.inputs for value in used.values())), f"{column}_try IS NULL"
        try:
            operands = Operands(self._query, numbers, named)
            unresolved = [
                fault for call in parsed.references for fault in self._look_up(call, operands, field, failing, inputs)
            ]
            result = self._computed(column, operands, parsed.sql)
        except duckdb.Error as error:
            message = _unbound(place, error, used, self._values.scope)
            raise InvalidTask(python_calls.with_usage(message, self._query, parsed.sql)) from None
        shown = {name: self._values.shown(value) for name, value in used.items()}
        failed = about_inputs(failing, RecordCode.EXPRESSION_FAILED, field, f"{place} cannot be computed", shown)
        raised = python_calls.faults(self._calling, failed, discreet=self._masking.covers(inputs))
        faults = (*(fault for value in used.values() for fault in value.faults), *raised, *unresolved, failed)
        as_text = result.as_text and replace(result.as_text, faults=faults, inputs=inputs)
        picked = parsed.picks and str(result.type) == "JSON"
        return replace(result, faults=faults, inputs=inputs, picked=picked, as_text=as_text)

    def _computed(self, column: str, operands: Operands, sql: str) -> Value:
        """Adds the column, and `…_try`, which is NULL where the expression fails."""
        if names := python_calls.names_in(sql):
            self._calling.append(column)
            sql = python_calls.with_tickets(column, operands, sql, names)
        attempt, is_decimal, own_json = operands.computed(sql)
        attempt = python_calls.unless_failed(column, operands, attempt) if names else attempt
        added = {f"{column}_try": attempt} | ({f"{column}_json": own_json} if own_json else {})
        self._query.add(added, names=operands.others)
        self._query.add({column: f"{column}_try.value"})
        as_text = Value(f"{column}_json", VARCHAR, kind="json") if own_json else None
        return Value(column, self._query.types(column)[0], kind="decimal" if is_decimal else None, as_text=as_text)

    def _look_up(
        self, call: expressions.Reference, operands: Operands, field: str, failed: str, inputs: frozenset[str]
    ) -> list[Fault]:
        wanted, rivals = f"{call.column}_wanted", f"{call.column}_rivals"
        if call.column not in self._values.references:
            self._values.references[call.column] = call
            given, task = self._links.resolved(call)
            table_for = partial(self._links.lookup, call, task)
            if call.each:
                asked = self._computed(self._values.new_column(), operands, call.each)
                key = key_text(parts_of_item(asked.type, len(given)))
                add_listed_links(self._query, call, asked.column, key, table_for)
            else:
                parts = [self._computed(self._values.new_column(), operands, sql).canonical for sql in given]
                self._query.add({wanted: key_text(parts)})
                links = table_for(f"SELECT __row, {wanted} AS wanted FROM {self._query.giving(wanted)}")
                join = f"LEFT JOIN {links} AS found ON found.__given = {wanted}"
                self._query.add({call.column: "found.__found", rivals: "found.__rivals"}, join=join)
        shown = self._masking.hashed_if(inputs, wanted)
        (before, after), (start, middle, end) = map(literal, not_found(call)), map(literal, ambiguous(call))
        lacking = f"{failed} AND {unlinked(call)}"
        several = [start, in_quotes(shown), middle, rivals, end]
        faults = (
            (f"{lacking} AND {rivals} IS NOT NULL", RecordCode.AMBIGUOUS_REFERENCE, several),
            (lacking, RecordCode.MISSING_REFERENCE, [before, in_quotes(shown), after]),
        )
        return [Fault(when, code, field, shortened(shown), f"concat({', '.join(text)})") for when, code, text in faults]


def _unbound(place: str, error: duckdb.Error, used: dict[str, Value], scope: Scope) -> str:
    cause = str(error).splitlines()[0].split("Error: ", 1)[-1].split(" You might need")[0].rstrip(".")
    as_text = [name for name, value in used.items() if str(value.type) == "VARCHAR" and not value.kind]
    if as_text and "VARCHAR" in cause:
        lookup, field = scope.split(as_text[0]) or ("", as_text[0])
        example, types = f"{field}: decimal", f"lookups.{lookup}.types" if lookup else "source.types"
        listed = ", ".join(f'"{name}"' for name in as_text)
        return (
            f"{place} computes with {listed}, which {'is read' if lookup else 'the source gives'} as text ({cause}). "
            f"Give the type under {types}, such as {{{example}}}."
        )
    return f"{place} cannot be computed: {cause}."
