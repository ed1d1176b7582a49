"""Source fields and expressions, as columns of a query, each with the faults that it can have."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count
from typing import Any

import duckdb

from syncline_common import expressions
from syncline_common.codes import RecordCode
from syncline_common.specs.source import Source, TypeName
from syncline_common.specs.values import Scalar
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Field, Kind
from syncline_executor.engine import scalar
from syncline_executor.links import Links
from syncline_executor.mapping import repeatable
from syncline_executor.mapping.faults import Fault, about_inputs, in_quotes, invalid_value, shortened
from syncline_executor.mapping.query import Query
from syncline_executor.masking import Masking
from syncline_executor.names import find_name, require_name
from syncline_executor.usage import Uses, every_field
from syncline_executor.values import ISO, Conversion, Notation, canonical, to_type
from syncline_executor.values.conversion import infallible
from syncline_executor.values.number_notation import has_decimal_commas
from syncline_executor.values.spelling import spelled
from syncline_executor.values.sql import identifier, literal

_NEVER_FAILS = infallible("").fault


@dataclass(frozen=True)
class Value:
    column: str
    type: Any
    faults: tuple[Fault, ...] = ()
    inputs: frozenset[str] = frozenset()
    """The source fields that it is made from."""
    picked: bool = False
    """It was taken out of JSON. As text, a string is then meant without its quotes."""
    stands_for: str | None = None
    """SQL for its canonical text, where its type is an accident of the other records."""

    @property
    def canonical(self) -> str:
        return self.stands_for or canonical(self.column, self.type)


def key_text(parts: Sequence[str]) -> str:
    """SQL for a key from its parts' canonical texts; NULL if a part is empty. JSON keeps the parts apart."""
    whole = " AND ".join(f"trim({part}) <> ''" for part in parts)
    text = parts[0] if len(parts) == 1 else f"CAST(to_json([{', '.join(parts)}]) AS VARCHAR)"
    return f"CASE WHEN {whole} THEN {text} END"


def constant_sql(value: Scalar) -> str:
    if value is None:
        return "CAST(NULL AS VARCHAR)"
    return literal(value) if isinstance(value, str) else str(value)


class Values:
    def __init__(
        self,
        query: Query,
        fields: Sequence[Field],
        source: Source,
        links: Links,
        masking: Masking,
        lacking: Mapping[str, str],
        uses: Uses = every_field,
    ) -> None:
        self.query, self._links, self._masking, self._lacking = query, links, masking, lacking
        self._source, self.owner = source, source.object or "the query"
        self.fields = {field.name: field for field in fields}
        columns = [f"__f{number}" for number in range(len(fields))]
        given = {
            name: Value(column, of, inputs=frozenset({name}))
            for name, column, of in zip(self.fields, columns, query.types(*columns), strict=True)
        }
        self.as_read = {name: value for name, value in given.items() if uses(name)}
        """Only the fields that the task uses. Whatever is stored of a record is made from these."""
        texts = [value.column for value in given.values() if str(value.type) == "VARCHAR"]
        commas = cache(partial(has_decimal_commas, query.engine, query.whole, texts))
        self.notation = Notation(source.decimal, source.date_format, commas)
        self._declared = {self.name_of(name, "source.types"): kind for name, kind in source.types.items()}
        self._typed: dict[str, Value] = {}
        self._numbers = count()
        self._repeatable = {name: value for name, value in self.as_read.items() if self.fields[name].repeatable}
        for name, value in self._repeatable.items():
            self.as_read[name] = self.converted(name, value, infallible(repeatable.as_text(value.column)))
        self.references: dict[str, expressions.Reference] = {}

    def of_items(self, table: str, fields: Sequence[Field], types: Mapping[str, TypeName], owner: str) -> "Values":
        """For the items of the records' lists, which are written in the same notation."""
        source = self._source.model_copy(update={"object": owner, "types": types})
        return Values(Query(self.query.engine, whole=table), fields, source, self._links, self._masking, {})

    def is_masked(self, value: Value) -> bool:
        return self._masking.covers(value.inputs)

    def name_of(self, name: str, place: str) -> str:
        return require_name(name, self.fields, place=place, owner=self.owner)

    def kind_of(self, name: str) -> Kind:
        return self._declared.get(name, self.fields[name].kind)

    def shown(self, value: Value) -> str:
        """SQL for the value's text in a message."""
        return self._masking.hashed_if(value.inputs, spelled(value.column, value.type))

    def source_field(self, name: str, place: str) -> Value:
        """With the type that `source.types` or the connector gives it."""
        name = self.name_of(name, place)
        if name in self._lacking:
            raise InvalidTask(
                f'The task uses "{name}", but {self._lacking[name]} lacks it. Add it, or leave it out with a mapping.'
            )
        if name not in self._typed:
            field, read = self.fields[name], self.as_read[name]
            if field.repeatable:
                read = self.converted(name, read, repeatable.as_one(self._repeatable[name].column, name))
            if self._declared.get(name) == "text":
                conversion = infallible(spelled(read.column, read.type))
            else:
                notation = self.notation if field.kind in ("text", "any") else ISO
                kind = self.kind_of(name)
                rows = self.query.giving(read.column) if field.repeatable else self.query.whole
                conversion = to_type(self.query.engine, rows, read.column, kind, notation, field.element)
            self._typed[name] = self.converted(name, read, conversion)
        return self._typed[name]

    def field_for(self, kind: Kind, name: str, place: str) -> Value:
        """A source field that goes as it is into a field of that kind, which may have room for several values."""
        one, name = self.source_field(name, place), self.name_of(name, place)
        if name not in self._repeatable or name in self._declared or kind not in ("list", "json", "any"):
            return one
        read, query = self._repeatable[name], self.query
        if kind != "any":
            listed = self.converted(name, read, infallible(repeatable.as_list(read.column)))
            return self.converted(
                name, listed, to_type(query.engine, query.giving(listed.column), listed.column, kind, ISO, "text")
            )
        if not scalar(query.engine, f"SELECT EXISTS (FROM {query.whole} WHERE {repeatable.has_several(read.column)})"):
            return one
        mixed = self.converted(name, read, infallible(repeatable.as_it_comes(read.column)))
        return replace(mixed, picked=True, stands_for=self.as_read[name].column)

    def as_kind(self, name: str, value: Value, kind: Kind) -> Value:
        query, column = self.query, value.column
        return self.converted(name, value, to_type(query.engine, query.giving(column), column, kind, self.notation))

    def converted(self, name: str, value: Value, conversion: Conversion) -> Value:
        if conversion in (infallible(value.column), infallible(identifier(value.column))):
            return value
        column, faults = self.new_column(), value.faults
        self.query.add({column: conversion.value})
        if conversion.fault != _NEVER_FAILS:
            self.query.add({f"{column}_fault": conversion.fault})
            faults = (*faults, invalid_value(name, self.shown(value), f"{column}_fault"))
        return replace(value, column=column, type=self.query.types(column)[0], faults=faults, stands_for=None)

    def constant(self, value: Scalar) -> Value:
        column = self.new_column()
        self.query.add({column: constant_sql(value)})
        return Value(column, self.query.types(column)[0])

    def expression(self, text: str, place: str, resolve: Callable[[str, str], Value] | None = None) -> Value:
        parsed, resolve = expressions.parse(text), resolve or self.source_field
        if parsed.plain_column:
            return resolve(parsed.plain_column, place)
        # SQL folds only ASCII letters.
        spellings = {name.encode().lower(): name for name in parsed.columns}
        used = {name: resolve(name, place) for name in spellings.values()}
        for name in repeatable.taken_for_lists(text, used):
            if find_name(name, self._repeatable):
                used[name] = self.field_for("list", name, place)
        column, field = self.new_column(), place.removeprefix("mapping.")
        try:
            self.query.add({name: value.column for name, value in used.items()})
            inputs = frozenset().union(*(value.inputs for value in used.values()))
            unresolved = [self._look_up(call, field, f"{column}_try IS NULL", inputs) for call in parsed.references]
            self.query.add({f"{column}_try": f"TRY(struct_pack(value := {parsed.sql}))"}, without=list(used))
            self.query.add({column: f"{column}_try.value"})
            (of,) = self.query.types(column)
        except duckdb.Error as error:
            raise InvalidTask(_unbound(place, error, used)) from None
        shown = {name: self.shown(value) for name, value in used.items()}
        what = f"{place} cannot be computed"
        failed = about_inputs(f"{column}_try IS NULL", RecordCode.EXPRESSION_FAILED, field, what, shown)
        inherited = (fault for value in used.values() for fault in value.faults)
        return Value(column, of, (*inherited, *unresolved, failed), inputs, picked=parsed.picks and str(of) == "JSON")

    def _look_up(self, call: expressions.Reference, field: str, failed: str, inputs: frozenset[str]) -> Fault:
        wanted = f"{call.column}_wanted"
        if call.column not in self.references:
            self.references[call.column] = call
            arguments = {f"{call.column}_{number}": f"TRY({sql})" for number, sql in enumerate(call.arguments)}
            self.query.add(arguments)
            parts = [canonical(*pair) for pair in zip(arguments, self.query.types(*arguments), strict=True)]
            self.query.add({wanted: key_text(parts)})
            join = f"LEFT JOIN {self._links.table(call.function, call.record)} AS found ON found.__given = {wanted}"
            self.query.add({call.column: "found.__found"}, join=join)
        shown = self._masking.hashed_if(inputs, wanted)
        before, after = self._links.not_found(call.function, call.record)
        message = f"concat({literal(before)}, {in_quotes(shown)}, {literal(after)})"
        condition = f"{failed} AND {wanted} IS NOT NULL AND {call.column} IS NULL"
        return Fault(condition, RecordCode.MISSING_REFERENCE, field, shortened(shown), message)

    def new_column(self) -> str:
        return f"__v{next(self._numbers)}"


def _unbound(place: str, error: duckdb.Error, used: dict[str, Value]) -> str:
    cause = str(error).splitlines()[0].split("Error: ", 1)[-1].split(" You might need")[0].rstrip(".")
    as_text = [name for name, value in used.items() if str(value.type) == "VARCHAR"]
    if as_text and "VARCHAR" in cause:
        example = ", ".join(f"{name}: decimal" for name in as_text[:1])
        listed = ", ".join(f'"{name}"' for name in as_text)
        return (
            f"{place} computes with {listed}, which the source gives as text ({cause}). "
            f"Give the type under source.types, such as {{{example}}}."
        )
    return f"{place} cannot be computed: {cause}."
