"""The checks that use `previous`. They are computed last, for the records of a chunk whose counterparts are known."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from syncline_common.codes import RecordCode
from syncline_common.specs import expressions, previous
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Field
from syncline_connectors.protocol import LINK, Writer
from syncline_executor.engine import lent
from syncline_executor.mapping.columns import kind_of
from syncline_executor.mapping.faults import Fault, about_inputs, first_of
from syncline_executor.mapping.mapper import Mapper, condition, field_of
from syncline_executor.mapping.value import Value
from syncline_executor.mapping.values import Values
from syncline_executor.names import find_name, find_spelled

Resolve = Callable[[str, str], Value]
MOST_ODD = 100
"""With more counterparts that a check cannot be computed for, the fault is the check's."""
_ROWS = "with_counterparts"


def check_faults(values: Values, text: str, resolve: Resolve, computed: str | None = None) -> list[Fault]:
    """`computed` stands for the user's `text`."""
    place, used = f'The check "{text}"', dict[str, Value]()

    def noting(name: str, place: str) -> Value:
        used[name] = resolve(name, place)
        return used[name]

    result = condition(values, values.expression(computed or text, place, noting), place)
    named = (name for name in expressions.parse(text).columns if not computed or name.casefold() != previous.PREVIOUS)
    field = next(named, next(iter(previous.comparison(text).fields), ""))
    shown = {name: values.shown(value) for name, value in used.items()}
    failed = about_inputs(f"{result.column} IS NOT TRUE", RecordCode.CHECK_FAILED, field, f"{place} fails", shown)
    return [*(fault._replace(field=field) if fault.field == place else fault for fault in result.faults), failed]


def comparing(mapper: Mapper) -> list[str]:
    """Of the task's checks. In a record with a nested field `previous`, the name means that field."""
    fields = mapper.values.fields
    if (own := find_spelled(previous.PREVIOUS, fields)) and mapper.values.kind_of(own) == "json":
        return []
    return [check for check in mapper.spec.checks if previous.comparison(check).fields]


class Comparisons:
    def __init__(self, mapper: Mapper, checks: Sequence[str], resolve: Resolve) -> None:
        self._mapper, self._checks, self._own = mapper, checks, dict[str, Value]()
        self._asked, self._odd = previous.fields_in(checks), 0
        theirs = set(map(previous.name_of, self._asked))
        for check in checks:
            if why := previous.refusal(check, mapper.spec.destination.action):
                raise InvalidTask(f'The check "{check}" cannot be used: {why}.')
            names = mapper.values.scope.columns(previous.comparison(check).text)
            self._own |= {name: resolve(name, f'The check "{check}"') for name in names if name not in theirs}
        self.columns = {f"__c{number}": value.column for number, value in enumerate(self._own.values())}
        """The record's own values, which `faults` is given back."""
        self.own_faults = [fault for value in self._own.values() for fault in value.faults]

    def faults(self, mapped: pa.Table, links: Sequence[str | None], writer: Writer) -> list[list[str] | None]:
        """For each of these mapped rows and its counterpart's link: a code, message, field and value, if it fails."""
        description = writer.description
        if not description.can_fetch:
            raise InvalidTask(f"{description.name} cannot be asked for a record's values, so checks have no previous.")
        wanted = {name: field_of(description, name, f'"{previous.name_of(name)}" in checks') for name in self._asked}
        held = _held(writer, links, list({field.name: field for field in wanted.values()}.values()))
        columns = {name: mapped[name] for name in self.columns} | {"__row": pa.arange(0, len(links))}
        fields, nulls = list[Field](), set[str]()
        for name, field in wanted.items():
            as_read, column = held[field.name]
            if field.kind == "any" and column.null_count == len(column):
                nulls.add(name)
            else:
                columns[f"__f{len(fields)}"] = column
                fields.append(self._typed(field, as_read).model_copy(update={"name": previous.name_of(name)}))
        try:
            return self._computed(pa.table(columns), fields, frozenset(nulls), wanted)
        except InvalidTask as fault:
            why = str(fault)
            if f'"{previous.PREVIOUS}.' in why.partition(" computes with ")[2]:
                why = why.replace("the source gives as", "is").partition(" Give the type")[0] + " Use a CAST."
            if self._odd >= MOST_ODD or all(field.kind != "any" or name in nulls for name, field in wanted.items()):
                raise InvalidTask(why) from None
        # Where a field takes any type, one counterpart's odd value must not fail the others.
        if half := len(links) // 2:
            return [
                *self.faults(mapped[:half], links[:half], writer),
                *self.faults(mapped[half:], links[half:], writer),
            ]
        self._odd += 1
        return [[RecordCode.EXPRESSION_FAILED, why, self._asked[0]]]

    def _typed(self, field: Field, as_read: Field) -> Field:
        """A field that takes any type holds numbers if the task writes numbers to it."""
        if field.kind != "any":
            return field
        mapped = self._mapper.mapped.get(field.name)
        written = mapped and (mapped.kind or kind_of(mapped.type))
        is_number = written in ("integer", "decimal", "float") and as_read.kind in ("text", "any")
        return Field(name=field.name, kind="decimal") if is_number else as_read

    def _computed(
        self, rows: pa.Table, fields: Sequence[Field], nulls: frozenset[str], wanted: Mapping[str, Field]
    ) -> list[list[str] | None]:
        mapper = self._mapper
        masked = [previous.name_of(name) for name, field in wanted.items() if self._is_masked(field.name)]
        with lent(mapper.query.engine, _ROWS, rows):
            values = mapper.values.of_counterparts(_ROWS, fields, masked)
            values.scope = mapper.values.scope
            resolve = partial(self._resolved, values)
            faults = [
                fault
                for check in self._checks
                for fault in check_faults(values, check, resolve, previous.comparison(check, nulls).text)
            ]
            (found,) = values.query.select(rows, [first_of(faults)])
        return list(found.to_pylist())

    def _resolved(self, values: Values, name: str, place: str) -> Value:
        if (own := self._own.get(name)) is None:
            return values.own_field(name, place)
        column = values.column_for(f"CAST(__c{list(self._own).index(name)} AS {own.type})")
        return replace(Value(column, own.type), inputs=own.inputs, kind=own.kind, places=own.places, picked=own.picked)

    def _is_masked(self, field: str) -> bool:
        mapped = self._mapper.mapped.get(find_name(field, self._mapper.mapped) or "")
        return self._mapper.values.is_masked(
            Value("", None, inputs=frozenset({field, *(mapped.inputs if mapped else ())}))
        )


def _held(
    writer: Writer, links: Sequence[str | None], fields: Sequence[Field]
) -> dict[str, tuple[Field, pa.Array | pa.ChunkedArray]]:
    """By field, its value for each link. It is NULL where there is no counterpart."""
    if not (linked := [link for link in dict.fromkeys(links) if link is not None]):
        return {field.name: (field, pa.nulls(len(links), pa.string())) for field in fields}
    batch = writer.fetch(linked, [field.name for field in fields])
    places = {link: place for place, link in enumerate(batch.rows[LINK].to_pylist())}
    rows = batch.rows.take(pa.array([places.get(link) for link in links], pa.int64()))
    return {field.name: (batch.fields[number], rows.column(number)) for number, field in enumerate(fields)}
