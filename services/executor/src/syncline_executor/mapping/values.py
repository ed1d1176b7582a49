"""Source fields and expressions, as columns of a query, each with the faults that it can have."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import count

from syncline_common.specs import expressions
from syncline_common.specs.lookup_names import Scope
from syncline_common.specs.source import Source, TypeName
from syncline_common.specs.values import Scalar
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Field, Kind
from syncline_connectors.protocol import every_field
from syncline_executor.engine import scalar
from syncline_executor.mapping import repeatable
from syncline_executor.mapping.expression import Expression
from syncline_executor.mapping.faults import Fault, any_of, invalid_value
from syncline_executor.mapping.joined import Joined
from syncline_executor.mapping.operands import Operand
from syncline_executor.mapping.query import Query
from syncline_executor.mapping.references import Links
from syncline_executor.mapping.usage import Uses
from syncline_executor.mapping.value import Value, constant_sql
from syncline_executor.names import find_name, require_name
from syncline_executor.values import (
    ISO,
    Conversion,
    Notation,
    arrays,
    json_text,
    to_field,
    to_own_decimal,
    to_type,
)
from syncline_executor.values.conversion import UNSURE, infallible
from syncline_executor.values.masking import Masking
from syncline_executor.values.number_notation import has_decimal_commas
from syncline_executor.values.spelling import spelled
from syncline_executor.values.sql import case, identifier, literal, matches

_NEVER_FAILS = infallible("").fault
_NO_BSON = "CAST(NULL AS STRUCT(literal BOOLEAN, data BLOB, special BOOLEAN))"
_NESTING = ("list", "json", "text", "other")
_MOMENTS = ("date", "time", "timestamp", "timestamptz")
_PADDED = r"\s*[+-]?0\d+\s*"
_CODES: dict[Kind, str] = {"integer": rf"{_PADDED}|\s*(\+|\d+[eE])\d+\s*", "decimal": _PADDED, "float": _PADDED}
"""By a field's kind: text that reads as such a number, but is more likely a postcode, a phone or an item's number."""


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
        *,
        keeps_codes: bool = False,
        prefix: str = "__",
        place: str = "source",
    ) -> None:
        self.scope, self.joined = Scope(), Joined()
        self._keeps_codes = keeps_codes
        self.query, self._links, self._masking, self._lacking = query, links, masking, lacking
        self._source, self.owner = source, source.object or "the query"
        self.fields = {field.name: field for field in fields}
        columns = [f"{prefix}f{number}" for number in range(len(fields))]
        given = {
            name: Value(column, of, inputs=frozenset({name}))
            for name, column, of in zip(self.fields, columns, query.types(*columns), strict=True)
        }
        self.as_read = {name: value for name, value in given.items() if uses(name)}
        """Only the fields that the task uses. Whatever is stored of a record is made from these."""
        texts = [value.column for value in given.values() if str(value.type) == "VARCHAR"]
        commas = cache(lambda: has_decimal_commas(query.engine, query.asked(*texts), texts))
        self.notation = Notation(source.decimal, source.date_format, commas, place)
        self._declared = {self.name_of(name, f"{place}.types"): kind for name, kind in source.types.items()}
        self._typed: dict[str, Value] = {}
        self._own: dict[str, Value] = {}
        self._decimals_read: dict[str, str] = {}
        self._own_types = {name: own for n, name in enumerate(self.fields) if (own := f"{prefix}t{n}") in query}
        self.has_bson = any(map(self.holds_bson, self._own_types.values()))
        self._prefix = prefix
        self._numbers = count()
        self._repeatable = {name: value for name, value in self.as_read.items() if self.fields[name].repeatable}
        for name, value in self._repeatable.items():
            self.as_read[name] = self.converted(name, value, infallible(repeatable.as_text(value.column)))
        self.references: dict[str, expressions.Reference] = {}
        self.computed_numbers: list[Value] = []
        """Text, or lists of it, that an expression gives and that is read as numbers."""

    def of_items(self, table: str, fields: Sequence[Field], types: Mapping[str, TypeName], owner: str) -> "Values":
        """For the items of the records' lists, which are written in the same notation."""
        source = self._source.model_copy(update={"object": owner, "types": types})
        return Values(Query(self.query.engine, whole=table), fields, source, self._links, self._masking, {})

    def of_counterparts(self, table: str, fields: Sequence[Field], masked: Sequence[str]) -> "Values":
        """For what the destination holds, which is in no notation of the source's."""
        source = Source(channel=self._source.channel, object="the counterpart")
        query, masking = Query(self.query.engine, whole=table), self._masking.including(masked)
        return Values(query, fields, source, self._links, masking, {})

    def of_rows(self, query: Query, fields: Sequence[Field], source: Source, name: str, prefix: str = "__") -> "Values":
        """For a lookup's rows, which have a notation of their own."""
        return Values(query, fields, source, self._links, self._masking, {}, prefix=prefix, place=f"lookups.{name}")

    def inherit(self, name: str, faults: tuple[Fault, ...], inputs: frozenset[str]) -> None:
        """Whatever is made of this field has these too."""
        for given in (self.as_read, self._repeatable):
            if name in given:
                given[name] = replace(given[name], faults=faults, inputs=inputs)

    def holds_bson(self, own_type: str) -> bool:
        return own_type == _NO_BSON or "data" in dict(self.query.types(own_type)[0].children)

    def is_guessed(self, name: str) -> bool:
        """Its type follows from the values that were read."""
        return self.fields[name].inferred and name not in self._declared

    def is_masked(self, value: Value) -> bool:
        return self._masking.covers(value.inputs)

    def name_of(self, name: str, place: str) -> str:
        return require_name(name, self.fields, place=place, owner=self.owner)

    def kind_of(self, name: str) -> Kind:
        return self._declared.get(name, self.fields[name].kind)

    def shown(self, value: Value) -> str:
        """SQL for the value's text in a message."""
        return self._masking.hashed_if(value.inputs, spelled(value.column, value.type))

    def secret_digest(self, text: str) -> str:
        return self._masking.digest(text)

    def source_field(self, name: str, place: str) -> Value:
        """With the type that `source.types` or the connector gives it."""
        name = self._present(name, place)
        if name not in self._typed:
            field, read = self.fields[name], self._single(name)
            if self._declared.get(name) == "text":
                self._typed[name] = self.converted(name, read, infallible(spelled(read.column, read.type)))
            else:
                notation = self.notation if field.kind in ("text", "any") else ISO
                self._typed[name] = self._as_type(name, read, self.kind_of(name), notation, field.element)
        return self._typed[name]

    def field_for(self, kind: Kind, name: str, place: str) -> Value:
        """A source field that goes as it is into a field of that kind, which may have room for several values."""
        if self.joined.has(name):
            return self.own_field(name, place)
        one, name = self.own_field(name, place), self.name_of(name, place)
        if (
            self._keeps_codes
            and kind in _CODES
            and name not in self._declared
            and self.kind_of(name) in ("text", "any")
        ):
            advice = f"Make that column text, or allow it with --types {name}={kind}"
            code = matches(spelled(one.column, one.type), _CODES[kind])
            reason = case((code, literal(f"a column of numbers would not give back as it is. {advice}")))
            return replace(one, faults=(*one.faults, invalid_value(name, self.shown(one), reason)))
        if name not in self._repeatable or name in self._declared or kind not in ("list", "json", "any"):
            return one
        read = self._repeatable[name]
        if kind != "any":
            listed = self.converted(name, read, infallible(repeatable.as_list(read.column)))
            return self._as_type(name, listed, kind, ISO, "text")
        if not self._any_row(repeatable.has_several(read.column)):
            return one
        mixed = self.converted(name, read, infallible(repeatable.as_it_comes(read.column)))
        return replace(mixed, picked=True, stands_for=self.as_read[name].column)

    def own_field(self, name: str, place: str) -> Value:
        """Like `source_field`, whose type suits all records. Here no record's value is shaped by another's."""
        if looked_up := self.joined.value(name, place):
            return looked_up
        name = self._present(name, place)
        if name not in self._own:
            field, read, kind = self.fields[name], self.as_read[name], self.kind_of(name)
            if kind == "decimal" and read.type.id != "decimal":
                read = self._single(name)
                given = read if field.kind in ("text", "any") else replace(read, kind=field.kind)
                value = replace(self.as_decimal(name, given), places=field.scale if field.kind == kind else None)
            else:
                value = self.source_field(name, place)
                outgrows = kind in _MOMENTS or (kind == "list" and field.element not in (None, "json", "binary"))
                if outgrows and kind == field.kind and str(read.type) == "VARCHAR":
                    value = replace(value, as_text=replace(read, kind=kind))
            if name not in self._declared:
                value = replace(value, own_type=self._own_types.get(name, _NO_BSON if self.has_bson else None))
            self._own[name] = value
        return self._own[name]

    def as_kind(self, name: str, value: Value, kind: Kind) -> Value:
        notation = self._notation_of(value, kind)
        return self._as_type(name, self._shortened(value) if kind == "boolean" else value, kind, notation)

    def as_decimal(self, name: str, value: Value) -> Value:
        """Each with its own places."""
        if value.type.id == "decimal":
            return value
        rows, notation = self._asked(value, numbers=True), self._notation_of(value, "decimal")
        own = self.converted(
            name, value, to_own_decimal(self.query.engine, rows, value.column, notation, of=value.type)
        )
        if value.column in self.query.read:
            self._decimals_read[own.column] = value.column
        return replace(own, kind="decimal")

    def in_one_type(self, name: str, value: Value) -> Value:
        """For where a column cannot be text. Its decimals then share their places."""
        return self.as_kind(name, value, "decimal") if value.kind == "decimal" else value

    def meant_for(self, field: Field, value: Value) -> Value:
        """As text, where that can bring the field a value which the type cannot hold."""
        text = value.as_text
        if text is None:
            return value
        takes_a_span = text.kind == "time" and field.kind in ("text", "other")
        takes_more = field.kind == text.kind and field.beyond if text.kind in _MOMENTS else field.kind in _NESTING
        if not (takes_more or takes_a_span):
            return value
        sql = text.column
        if text.kind != "json":
            spelling = text.column if "DECIMAL" in str(value.type) else spelled(value.column, value.type)
            unfit = f"{any_of(value.faults)} OR {arrays.has_bounds(text.column)}"
            sql = case((unfit, text.column), (f"{value.column} IS NOT NULL", spelling))
            sql = arrays.without_bounds(sql) if text.kind == "list" and not field.nests else sql
        column = self.column_for(sql)
        own = f"{value.column} IS NULL OR {arrays.has_bounds(text.column)}"
        stands_for = case((own, text.column), otherwise=value.canonical)
        return replace(text, column=column, stands_for=stands_for, typed=value, own_type=value.own_type)

    def with_own_type(self, value: Value) -> Value:
        """A field that holds both strings and other values is text. As JSON, each has its own type again."""
        if not value.own_type or value.kind or str(value.type) != "VARCHAR":
            return value
        is_literal = f"({value.own_type}).literal"
        if not self._any_row(is_literal):
            return value
        json = case((is_literal, f"TRY_CAST({value.column} AS JSON)"))
        mixed = self.converted("", value, infallible(f"coalesce({json}, to_json({value.column}))"))
        return replace(mixed, picked=True, stands_for=value.canonical, typed=value)

    def written(self, field: Field, value: Value, *, hasty: bool = False) -> Value:
        """As the type that carries the field to a writer, within the field's limits."""
        if value.picked and field.kind in ("text", "other"):
            text = json_text.unwrapped(spelled(value.column, value.type))
            value = replace(self.converted(field.name, value, infallible(text)), picked=False)
        notation = self._notation_of(value, field.element or field.kind)
        value = self._shortened(value) if field.kind == "boolean" else value
        rows = self._asked(value, numbers=field.kind in ("integer", "decimal", "float"))
        conversion = to_field(self.query.engine, rows, value.column, field, notation, of=value.type, hasty=hasty)
        return self.converted(field.name, value, conversion)

    def _as_type(self, name: str, value: Value, kind: Kind, notation: Notation, element: Kind | None = None) -> Value:
        # The type of a decimal column depends on how many values have each form.
        rows = self._asked(value, numbers=kind in ("integer", "float"))
        conversion = to_type(self.query.engine, rows, value.column, kind, notation, element, of=value.type)
        return self.converted(name, value, conversion)

    def _asked(self, value: Value, *, numbers: bool) -> Callable[[], str]:
        return partial(self.query.asked, value.column, numbers=value.column if numbers else None)

    def _any_row(self, condition: str) -> bool:
        return bool(scalar(self.query.engine, f"SELECT EXISTS (FROM {self.query.asked(condition)} WHERE {condition})"))

    def _present(self, name: str, place: str) -> str:
        name = self.name_of(name, place)
        if name in self._lacking:
            raise InvalidTask(
                f'The task uses "{name}", but {self._lacking[name]} lacks it. Add it, or leave it out with a mapping.'
            )
        return name

    def _single(self, name: str) -> Value:
        read, several = self.as_read[name], self._repeatable.get(name)
        return self.converted(name, read, repeatable.as_one(several.column, name)) if several else read

    def _notation_of(self, value: Value, read_as: Kind) -> Notation:
        is_text = not value.kind and "VARCHAR" in str(value.type)
        if is_text and read_as in ("integer", "decimal", "float") and value.column not in self.query.read:
            self.computed_numbers.append(value)
        return ISO if value.kind else self.joined.notations.get(self.query.side_of(value.column), self.notation)

    def _shortened(self, value: Value) -> Value:
        """As a boolean, 1.00 is 1."""
        return self.converted("", value, infallible(value.canonical)) if value.kind == "decimal" else value

    def converted(self, name: str, value: Value, conversion: Conversion) -> Value:
        if conversion in (infallible(value.column), infallible(identifier(value.column))):
            return value
        column, faults, unsure = self.column_for(conversion.value), value.faults, None
        if conversion.fault == UNSURE:
            unsure = f"{column} IS NULL AND CAST({value.column} AS VARCHAR) <> ''"
        elif conversion.fault != _NEVER_FAILS:
            reason = self.column_for(case((f"{column} IS NULL", conversion.fault)))
            faults = (*faults, invalid_value(name, self.shown(value), reason))
        return Value(column, self.query.types(column)[0], faults, value.inputs, value.picked, unsure=unsure)

    def constant(self, value: Scalar) -> Value:
        column = self.column_for(constant_sql(value))
        return Value(column, self.query.types(column)[0])

    def expression(self, text: str, place: str, resolve: Callable[[str, str], Value] | None = None) -> Value:
        parsed, resolve = expressions.parse(self.scope.flattened(text)), resolve or self.own_field
        if parsed.plain_column:
            return resolve(parsed.plain_column, place)
        # SQL folds only ASCII letters.
        spellings = {name.encode().lower(): name for name in parsed.columns}
        used = {name: resolve(name, place) for name in spellings.values()}
        for name in repeatable.taken_for_lists(text, used):
            if find_name(name, self._repeatable):
                used[name] = self.field_for("list", name, place)
        numbers = {
            name: Operand(value.column, value.kind == "decimal", value.places, self._read_as_decimal(value))
            for name, value in used.items()
            if (value.kind == "decimal" or value.type.id == "hugeint") and name.lower() not in parsed.only_spelled
        }
        return Expression(self, self._links, self._masking, place, used).value(parsed, numbers)

    def _read_as_decimal(self, value: Value) -> str | None:
        return value.column if self.query.side_of(value.column) else self._decimals_read.get(value.column)

    def column_for(self, sql: str) -> str:
        """A column with that value. It is new, unless the SQL is just a column's name."""
        if sql in self.query:
            return sql
        column = self.new_column()
        self.query.add({column: sql})
        return column

    def new_column(self) -> str:
        return f"{self._prefix}v{next(self._numbers)}"
