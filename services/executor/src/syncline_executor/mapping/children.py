"""Maps a record's list for a second table, a child resource, or a field of its counterpart.

The mapped items return to their record as one value, a list of structs. So they are part of its fingerprint and its
trace, and one bad item fails the whole record, with no further code.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from syncline_common.codes import RecordCode
from syncline_common.specs import expressions
from syncline_common.specs.children import Children, Constant
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description, Field
from syncline_executor.mapping.columns import column_for
from syncline_executor.mapping.faults import Fault, first_of, in_quotes, shortened
from syncline_executor.mapping.items import ITEM_NUMBER, WHOLE_ITEM, Items
from syncline_executor.mapping.mapper import field_of
from syncline_executor.mapping.value import Value, key_text
from syncline_executor.mapping.values import Values
from syncline_executor.names import find_name, find_spelled, require_name
from syncline_executor.schema.target import Target
from syncline_executor.values.sql import identifier, literal


@dataclass(frozen=True)
class ChildMapper:
    name: str
    spec: Children
    target: Target
    may_create: bool
    in_full: bool
    """Whether a field that no item has is a mistake in the task, rather than chance."""

    def mapped(self, parent: Values) -> Value:
        place = f"children.{self.name}"
        as_it_is = partial(parent.field_for, "list") if expressions.parse(self.spec.items).plain_column else None
        listed = parent.expression(self.spec.items, f"{place}.items", as_it_is)
        items = Items(parent, listed, self.name, f"items{parent.new_column()}")
        values = parent.of_items(items.table, items.stage(self._wanted(items)), self.spec.types, f"an item of {place}")
        table = self.target.child(self.name)
        given = self.spec.mapping or dict.fromkeys(self._same_names(items, table))
        mapped = {name: _value(values, name, how, f"{place}.mapping.{name}") for name, how in given.items()}
        table = self._grown(table, mapped, values)

        parents = [field_of(table, name, f"{place}.parent").name for name in self.spec.parent]
        written: dict[str, Value] = {}
        for name, value in mapped.items():
            field = field_of(table, name, f"{place}.mapping", mapped)
            if field.name in [*parents, *written] or not field.writable:
                raise InvalidTask(f'{place}.mapping sets "{field.name}", which is set already. Remove it.')
            # Within an item, nothing would tell a decimal's text from other text.
            meant = values.in_one_type(name, value) if field.kind == "any" else values.meant_for(field, value)
            written[field.name] = values.written(field, meant)
        # Without a mapping, a read that has no items does not tell their fields.
        named = self.spec.key if written or items.count else []
        key = [require_name(name, written, place=f"{place}.key", owner=f"what {place} writes") for name in named]
        self.target.adopt(self.name, parents, list(written) or parents, key)
        return self._gathered(parent, items, values, written, self._key_faults(values, {n: written[n] for n in key}))

    def _key_faults(self, values: Values, key: Mapping[str, Value]) -> list[Fault]:
        if not key:
            return []
        names, first = " and ".join(key), next(iter(key))
        text = values.column_for(key_text([part.canonical for part in key.values()]))
        number = values.column_for(f"row_number() OVER (PARTITION BY __row, {text} ORDER BY __number)")
        shown = shortened(f"concat_ws(', ', {', '.join(values.shown(part) for part in key.values())})")
        twice = f"concat({literal(f'An earlier item has the same {names}: ')}, {in_quotes(shown)}, '.')"
        empty = literal(f"Its key, {names}, is empty.")
        return [
            Fault(f"{text} IS NULL", RecordCode.EMPTY_KEY, first, "CAST(NULL AS VARCHAR)", empty),
            Fault(f"{number} > 1", RecordCode.DUPLICATE_KEY, first, shown, twice),
        ]

    def _wanted(self, items: Items) -> list[str]:
        texts = [text for text in (self.spec.mapping or {}).values() if isinstance(text, str)]
        used = [*(column for text in texts for column in expressions.parse(text).columns), *self.spec.types]
        names = list(items.own)
        names += [name for name in (WHOLE_ITEM, ITEM_NUMBER) if find_spelled(name, names) is None]
        for name in [] if self.in_full and items.own else used:
            names += [name] if find_name(name, names, used) is None else []
        return names

    def _same_names(self, items: Items, table: Description | None) -> list[str]:
        fields = {field.name: field for field in table.fields} if table else {}
        names, takes_any = [], self.may_create or bool(table and table.open_ended)
        for name in items.own:
            known = find_name(name, fields, items.own)
            if (fields[known].writable if known else takes_any) and not find_name(name, self.spec.parent):
                names.append(name)
        if not names and items.count:
            raise InvalidTask(f"No field of the items is a column of {self.name}. Give children.{self.name} a mapping.")
        return names

    def _grown(self, table: Description | None, mapped: dict[str, Value], values: Values) -> Description:
        held = [field.name for field in table.fields] if table else []
        new = [column_for(n, v, values, self.spec.mapping) for n, v in mapped.items() if not find_name(n, held, mapped)]
        if table and (table.open_ended or not (new and self.may_create)):
            return table
        return self.target.grow_child(self.name, new if table else [*self._parent_columns(), *new], self.spec.parent)

    def _parent_columns(self) -> list[Field]:
        parent = self.target.description
        if len(parent.primary_key) != len(self.spec.parent):
            key = ", ".join(parent.primary_key) or "it has none"
            raise InvalidTask(
                f"children.{self.name}.parent needs a column for each in the key of {parent.name}: {key}."
            )
        return [
            field_of(parent, part, "the key").model_copy(update={"name": name, "description": None, "writable": True})
            for name, part in zip(self.spec.parent, parent.primary_key, strict=True)
        ]

    def _gathered(
        self, parent: Values, items: Items, values: Values, written: dict[str, Value], of_key: Sequence[Fault]
    ) -> Value:
        faults = [*(fault for value in written.values() for fault in value.faults), *of_key]
        members = ", ".join(f"{identifier(name)} := {value.column}" for name, value in written.items())
        listed = f"__row, __number, struct_pack({members or 'nothing := true'}) AS item, {first_of(faults)} AS fault"
        column = parent.new_column()
        parent.query.engine.execute(
            f"CREATE OR REPLACE TABLE {items.table}_lists AS SELECT __row AS __parent, "
            "list(item ORDER BY __number) AS items, min(__number) FILTER (fault IS NOT NULL) AS number, "
            f"arg_min(fault, __number) AS fault FROM (SELECT {listed} FROM {values.query.giving(listed)}) GROUP BY 1"
        )
        parent.query.add(
            {column: "coalesce(kin.items, [])", f"{column}_fault": "kin.fault", f"{column}_number": "kin.number"},
            join=f"LEFT JOIN {items.table}_lists AS kin ON kin.__parent = below.__row",
        )
        own = self._faults(column, faults, masked=parent.is_masked(items.lists))
        return Value(column, parent.query.types(column)[0], (*items.lists.faults, *own), items.lists.inputs)

    def _faults(self, column: str, faults: Sequence[Fault], *, masked: bool) -> list[Fault]:
        """The first bad item's fault, as its record's."""
        fault, found = f"{column}_fault", []
        for code, field in dict.fromkeys((each.code, each.field) for each in faults):
            short = field.removeprefix(f"children.{self.name}.mapping.")
            reason = literal(f"{short} cannot be written. Its value is masked.") if masked else f"{fault}[2]"
            message = f"concat('Item ', {column}_number, {literal(f' of {self.name}: ')}, {reason})"
            condition = f"{fault}[1] = {literal(code)} AND {fault}[3] = {literal(field)}"
            value = "CAST(NULL AS VARCHAR)" if masked else f"{fault}[4]"
            found.append(Fault(condition, code, f"{self.name}.{short}", value, message))
        return found


def gathered_columns(children: Value) -> list[str]:
    """All that a record gets from its items."""
    return [children.column, f"{children.column}_fault", f"{children.column}_number"]


def _value(values: Values, name: str, given: str | Constant | None, place: str) -> Value:
    if given is None:
        return values.own_field(name, place)
    return values.constant(given.value) if isinstance(given, Constant) else values.expression(given, place)
