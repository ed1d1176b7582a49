"""Joins a lookup's rows to the records. Its fields then are theirs, by names such as `rate.factor`.

A single match is joined as it was read, and converted like a source's field. So only the rows that sifting leaves pay
for that, and a bad value fails only the records that use it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from syncline_common.codes import RecordCode
from syncline_common.names import folded
from syncline_common.specs import expressions
from syncline_common.specs.lookup_names import WHOLE
from syncline_common.specs.lookups import Lookup
from syncline_common.specs.source import Source
from syncline_connectors.fields import Field, Kind
from syncline_connectors.logs import Key
from syncline_executor.engine import rows, scalar
from syncline_executor.mapping.columns import kind_of
from syncline_executor.mapping.faults import Fault, first_of, in_quotes, shortened
from syncline_executor.mapping.query import Query
from syncline_executor.mapping.value import Value
from syncline_executor.mapping.values import Values
from syncline_executor.names import find_name
from syncline_executor.values.sql import identifier, literal

JOINED_COLUMN = re.compile(r"\b__l\d+_(?:[ftw]\d+|matches|fault)\b")
"""All that a record gets from a lookup."""
MOST_KEYS = 5_000
_NUMBERS = ("integer", "decimal", "float")
_READ_FROM_TEXT = (*_NUMBERS, "boolean", "date", "timestamp", "timestamptz")
_READ_AS = {("timestamp", "date"), ("timestamptz", "date"), ("timestamp", "timestamptz"), ("integer", "boolean")}
"""Two systems often hold the same value in these two types, which spell it differently."""
_FOUND_BY_TEXT = ("text", "integer", "decimal", "date", "other", "any")


@dataclass(frozen=True, eq=False)
class Rows:
    """Of a lookup."""

    data: Any
    """Arrow, with a spool's columns."""
    fields: Sequence[Field]
    count: int
    unread: Sequence[str] = ()
    open_ended: bool = False
    keys: frozenset[Key] | None = None
    """Those that it was read for. None: it has all rows."""


@dataclass
class Joiner:
    """`members` are the fields that the task uses, as it spells them."""

    name: str
    number: int
    lookup: Lookup
    members: Sequence[str]
    _filled: object = None

    def join(self, values: Values, known: Rows, fetch: Callable[[frozenset[Key] | None], Rows]) -> None:
        """`known` tells the fields, and may have all rows. `fetch` gives those with these keys, or all."""
        place, self._prefix = f"lookups.{self.name}.on", f"__l{self.number}_"
        given = {field: values.expression(text, f"{place}.{field}") for field, text in self.lookup.on.items()}
        own = self._values_of(values, known)
        pairs = self._compared(values, given, own, known)
        if known.keys is not None:
            keys = self._keys(values, given, pairs, own, known)
            if keys is None or not keys <= known.keys:
                # An earlier mapper of the run joins the same table, and must still find its rows.
                known = fetch(both if keys is not None and len(both := keys | known.keys) <= MOST_KEYS else None)
                own = self._values_of(values, known)
                pairs = self._compared(values, given, own, known)
        wanted = [values.column_for(ours.canonical) for ours, _ in pairs]
        table, names = f"lookup_{self.number}", [m if m == WHOLE else own.name_of(m, place[:-3]) for m in self.members]
        names = list(dict.fromkeys(names))
        single = [] if self.lookup.many else [name for name in names if name != WHOLE]
        gathered = {name: self._fields_in(name, own) for name in names if name not in single}
        columns = self._as_read(own, single) | self._gathered(own, gathered)
        self._fill(table, own, known, [theirs.canonical for _, theirs in pairs], columns)
        equal = " AND ".join(f"found.k{number} = {column}" for number, column in enumerate(wanted))
        values.query.add_side(table, [*columns, f"{self._prefix}matches"], f"LEFT JOIN {table} AS found ON {equal}")
        self._hand_over(values, own, known, given, single, gathered)

    def matched(self, values: Values) -> int:
        """How many of the records, once joined, have a match."""
        matches = f"{self._prefix}matches"
        return int(scalar(values.query.engine, f"SELECT count({matches}) FROM {values.query.giving(matches)}"))

    def _values_of(self, values: Values, known: Rows) -> Values:
        values.query.engine.register(name := f"lookup_{self.number}_rows", known.data)
        return values.of_rows(Query(values.query.engine, name, known.data), known.fields, self._source, self.name)

    @property
    def _source(self) -> Source:
        source = self.lookup.as_source(self.name)
        return source.model_copy(update={"object": self.lookup.object or f"the lookup {self.name}"})

    def _compared(self, values: Values, given: dict[str, Value], own: Values, known: Rows) -> list[tuple[Value, Value]]:
        """Both sides of each part of `on`. Beside a number or a time, text is read as one, unless the type is an
        accident of the other rows.
        """
        pairs = []
        for field, ours in given.items():
            theirs = own.own_field(field, f"lookups.{self.name}.on")
            plain = find_name(expressions.parse(self.lookup.on[field]).plain_column or "", values.fields)
            is_guessed = plain and values.is_guessed(plain)
            is_fixed = not known.open_ended or bool(find_name(field, self.lookup.types))
            if _kind(ours) == "text" and _kind(theirs) in _READ_FROM_TEXT and is_fixed:
                ours = _read_as(values, field, ours, _kind(theirs))
            elif _kind(theirs) == "text" and _kind(ours) in _READ_FROM_TEXT and is_fixed and not is_guessed:
                theirs = _read_as(own, field, theirs, _kind(ours))
            elif (_kind(ours), _kind(theirs)) in _READ_AS:
                ours = _read_as(values, field, ours, _kind(theirs))
            elif (_kind(theirs), _kind(ours)) in _READ_AS:
                theirs = _read_as(own, field, theirs, _kind(ours))
            pairs.append((ours, theirs))
        return pairs

    def _keys(
        self, values: Values, given: dict[str, Value], pairs: Sequence[tuple[Value, Value]], own: Values, known: Rows
    ) -> frozenset[Key] | None:
        """None if they are many, or if the channel might not find every row that matches one."""
        for field, (_, theirs) in zip(given, pairs, strict=True):
            name = own.name_of(field, "on")
            if not known.open_ended and (own.kind_of(name) not in _FOUND_BY_TEXT or theirs != own.own_field(name, "")):
                return None
        parts = [ours.canonical for ours, _ in pairs]
        whole = " AND ".join(f"{part} <> ''" for part in parts)
        listed = f"SELECT DISTINCT {', '.join(parts)} FROM {values.query.giving(*parts)} WHERE {whole}"
        keys = rows(values.query.engine, f"{listed} LIMIT {MOST_KEYS + 1}")
        return frozenset(keys) if len(keys) <= MOST_KEYS else None

    def _fields_in(self, name: str, own: Values) -> dict[str, Value]:
        place = f"lookups.{self.name}.fields"
        names = [name] if name != WHOLE else [own.name_of(each, place) for each in self.lookup.fields or own.fields]
        # The fields of documents come in any order.
        ordered = sorted(names) if any(field.inferred for field in own.fields.values()) else names
        return {each: own.source_field(each, place) for each in (names if self.lookup.fields else ordered)}

    def _as_read(self, own: Values, names: Sequence[str]) -> dict[str, str]:
        places = {name: number for number, name in enumerate(own.fields)}
        return {
            f"{self._prefix}{letter}{number}": f"if(count(*) = 1, any_value({column}), NULL)"
            for number, name in enumerate(names)
            for letter in "ft"
            if (column := f"__{letter}{places[name]}") in own.query
        }

    def _gathered(self, own: Values, gathered: dict[str, dict[str, Value]]) -> dict[str, str]:
        """Lists and whole rows have one type for each field, so they are converted before the join."""
        if not gathered:
            return {}
        every = [value for name in sorted(gathered) for value in gathered[name].values()]
        order = [own.source_field(name, f"lookups.{self.name}.order_by").column for name in self.lookup.order_by]
        # A database gives its rows in any order, which must not count as a change.
        by = ", ".join([*order, "if(__line IS NULL, NULL, __row)", *(value.column for value in every)])
        columns = {}
        for number, (name, fields) in enumerate(gathered.items()):
            members = ", ".join(f"{identifier(field)} := {value.column}" for field, value in fields.items())
            item = f"struct_pack({members})" if name == WHOLE else fields[name].column
            one = f"if(count(*) = 1, any_value({item}), NULL)"
            columns[f"{self._prefix}w{number}"] = f"list({item} ORDER BY {by})" if self.lookup.many else one
        fault = own.column_for(first_of([fault for value in every for fault in value.faults]))
        return columns | {f"{self._prefix}fault": f"min({fault})"}

    def _fill(self, table: str, own: Values, known: Rows, keys: Sequence[str], columns: dict[str, str]) -> None:
        listed = [f"{key} AS k{number}" for number, key in enumerate(keys)]
        listed += [f"{sql} AS {name}" for name, sql in columns.items()]
        whole = " AND ".join(f"trim({key}) <> ''" for key in keys)
        select = (
            f"SELECT {', '.join(listed)}, count(*) AS {self._prefix}matches FROM {own.query.giving(*listed)} "
            f"WHERE {whole} GROUP BY {', '.join(f'k{number}' for number in range(len(keys)))}"
        )
        if self._filled != (known, select):
            # The empty row matches nothing. It stands for what a record without a match gets.
            own.query.engine.execute(f"CREATE OR REPLACE TABLE {table} AS {select}; INSERT INTO {table} DEFAULT VALUES")
            self._filled = known, select

    def _hand_over(
        self,
        values: Values,
        own: Values,
        known: Rows,
        given: dict[str, Value],
        single: Sequence[str],
        gathered: dict[str, dict[str, Value]],
    ) -> None:
        matched = {own.name_of(field, "on"): value for field, value in given.items()}
        faults = (*(fault for value in given.values() for fault in value.faults), *self._unmatched(values, given))

        def inputs(names: Sequence[str]) -> frozenset[str]:
            """Each name that can mask them. A field that is matched on would give the record's own away."""
            equal = (each for name in names if name in matched for each in matched[name].inputs)
            return frozenset({self.name, *names, *(f"{self.name}.{name}" for name in names), *equal})

        def dotted(name: str) -> str:
            return f"{self.name}.{name}"

        types = {dotted(field): kind for name, kind in self.lookup.types.items() if (field := find_name(name, single))}
        fields = [own.fields[name].model_copy(update={"name": dotted(name)}) for name in single]
        source = self._source.model_copy(update={"types": types})
        side, joined = values.of_rows(values.query, fields, source, self.name, self._prefix), values.joined
        for name in single:
            side.inherit(dotted(name), faults, inputs([name]))
        values.as_read |= side.as_read
        finders: dict[str, Callable[[str], Value]] = {name: partial(side.own_field, dotted(name)) for name in single}
        if gathered:
            every = [field for members in gathered.values() for field in members]
            faults += (self._bad_value(masked=values.is_masked(Value("", None, inputs=inputs(every)))),)
        for number, (name, members) in enumerate(gathered.items()):
            column = f"{self._prefix}w{number}"
            column = values.column_for(f"coalesce({column}, [])") if self.lookup.many else column
            whole = Value(column, values.query.types(column)[0], faults, inputs(list(members)))
            values.as_read[self.name if name == WHOLE and self.name not in values.as_read else dotted(name)] = whole
            finders[name] = partial(_as_it_is, whole)
        joined.finders |= {dotted(m): finders[m if m == WHOLE else own.name_of(m, "")] for m in self.members}
        joined.faults += faults
        joined.notations[f"lookup_{self.number}"] = side.notation
        named = [*own.fields, *known.unread]
        joined.names.update(map(folded, [self.name, *named, *map(dotted, named)]))

    def _bad_value(self, *, masked: bool) -> Fault:
        fault, start = f"{self._prefix}fault", literal(f"In the lookup {self.name}, ")
        reason = "'a value does not fit its type. It is masked.'" if masked else f"{fault}[2]"
        value = "CAST(NULL AS VARCHAR)" if masked else f"{fault}[4]"
        return Fault(f"{fault} IS NOT NULL", RecordCode.INVALID_VALUE, self.name, value, f"concat({start}, {reason})")

    def _unmatched(self, values: Values, given: dict[str, Value]) -> list[Fault]:
        shown = {
            field: values.shown(replace(value, inputs=value.inputs | {self.name, field, f"{self.name}.{field}"}))
            for field, value in given.items()
        }
        parts = ", ".join(f"{literal(f'{field} is ')} || {in_quotes(text)}" for field, text in shown.items())
        which, start = f"concat_ws(' and ', {parts})", f"The lookup {self.name} has "
        matches, value = (
            f"{self._prefix}matches",
            shortened(f"nullif(concat_ws(', ', {', '.join(shown.values())}), '')"),
        )
        none = f"concat({literal(f'{start}no row whose ')}, {which}, '. This record goes through once it has.')"
        advice = ". Match on more fields, or set many: true to get them as a list."
        several = f"concat({literal(start)}, {matches}, ' rows whose ', {which}, {literal(advice)})"
        missing = Fault(f"{matches} IS NULL", RecordCode.MISSING_REFERENCE, self.name, value, none)
        ambiguous = Fault(f"coalesce({matches}, 0) > 1", RecordCode.AMBIGUOUS_REFERENCE, self.name, value, several)
        return [missing] * (not self.lookup.optional) + [ambiguous] * (not self.lookup.many)


def _read_as(values: Values, name: str, text: Value, kind: Kind) -> Value:
    """NULL, which matches nothing, where it is none."""
    return values.as_decimal(name, text) if kind in ("decimal", "float") else values.as_kind(name, text, kind)


def _as_it_is(value: Value, _place: str) -> Value:
    return value


def _kind(value: Value) -> Kind:
    return value.kind or kind_of(value.type)
