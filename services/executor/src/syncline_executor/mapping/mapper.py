"""The SQL that judges every staged row: its key, its fingerprint, and what is to become of it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Literal

from duckdb.sqltypes import VARCHAR

from syncline_common.codes import RecordCode
from syncline_common.names import folded
from syncline_common.specs import expressions
from syncline_common.specs.children import Constant
from syncline_common.specs.masking import masked_fields
from syncline_common.specs.transfer import Transfer
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description, Field
from syncline_executor.engine import scalar
from syncline_executor.mapping.equal_rows import numbered
from syncline_executor.mapping.faults import Fault, any_of
from syncline_executor.mapping.usage import among, columns_of
from syncline_executor.mapping.value import Value, key_text
from syncline_executor.mapping.values import Values
from syncline_executor.mapping.versions import add_version
from syncline_executor.names import find_name, find_spelled, require_name
from syncline_executor.values.sql import case, literal

Verdict = Literal["send", "remove", "excluded", "invalid", "unkeyed", "duplicate", "missing"]
"""The last two are the plan's: they take more than one row to see."""


def fingerprint(values: Mapping[str, Value]) -> str:
    """SQL for 64 bits of MD5. Fingerprints are stored, so a golden test pins this."""
    # Half a microsecond quicker than md5_number_lower(), in every row of every run.
    return f"CAST('0x' || left(md5({_content(values)}), 16) AS UBIGINT)"


def _content(values: Mapping[str, Value]) -> str:
    """Names and lengths come first, and keep the values apart. A NULL adds nothing, and so differs from ''."""
    texts = sorted((name, value.canonical) for name, value in values.items())
    heading = [f"{literal(f',{len(name.encode())}:{name}')} || strlen({text})" for name, text in texts]
    return f"concat({', '.join([*heading, literal(';'), *(text for _, text in texts)])})"


def field_of(destination: Description, name: str, place: str, beside: Collection[str] = ()) -> Field:
    """`beside` has the names that are written with this one."""
    fields = {field.name: field for field in destination.fields}
    if found := find_name(name, fields, beside):
        return fields[found]
    if destination.open_ended:
        return Field(name=name, kind="any")
    return fields[require_name(name, fields, place=place, owner=destination.name)]


class Mapper:
    """Raises InvalidTask, before any write, if the task names a field that is not there."""

    def __init__(
        self,
        spec: Transfer,
        values: Values,
        destination: Description,
        children: Mapping[str, Value] = MappingProxyType({}),
    ) -> None:
        self.spec, self.values = spec, values
        self.warnings: list[str] = []
        match = spec.match_fields if destination.can_find else []
        self.match = [field_of(destination, name, "destination.match", spec.mapping or ()).name for name in match]
        self.fields: dict[str, Field] = {}
        self.mapped: dict[str, Value] = {}
        key = {name: values.source_field(name, "key") for name in spec.key}
        self._map(destination)
        for name, value in children.items():
            if find_spelled(name, self.mapped):
                raise InvalidTask(f'"{name}" is both a mapped field and a table in children. Leave the field out.')
            self.fields[name], self.mapped[name] = Field(name=name, kind="any"), value
        self.groups = {
            name: [self._mapped_name(field, f"field_groups.{name}") for field in group.fields]
            for name, group in spec.field_groups.items()
        }
        for name in spec.mask:
            # A mistyped name would leave the field readable.
            if find_name(name, self.mapped) is None and not values.joined.can_mask(name):
                values.name_of(name, "mask")
            if any(find_name(name, values.fields) in part.inputs for part in key.values()):
                raise InvalidTask(f'mask names "{name}", which is a key field. A trace is found by its key: remove it.')
        for name in spec.exclude_fields:
            # So would one that the source has renamed.
            values.name_of(name, "exclude_fields")
        for name in spec.trace_fields:
            if not values.scope.split(name):
                values.name_of(name, "trace_fields")
        sent = {name for value in (*key.values(), *self.mapped.values()) for name in value.inputs}
        if spec.lookups and spec.mapping:
            # A looked-up field counts as an input by its bare name too, which a source field may have.
            sent = set(filter(among([*spec.key, *columns_of(spec.mapping.values(), spec.scope)]), sent))
        searched = [values.name_of(name, "searchable") for name in spec.searchable_in_source]
        self.only_searched = {name: values.as_read[name] for name in searched if name not in sent}
        """The `searchable` fields that neither the key nor a mapped value is made from."""
        self.faults: list[Fault] = []
        self.unreadable_key = any_of(fault for part in key.values() for fault in part.faults)
        self._judge(key)
        self.query = values.query.copy()
        """Has the columns `__key`, `__verdict` and `__fingerprint`."""

    def has_unreadable_key(self) -> bool:
        """A row whose key is there but cannot be read may be any record, so none is known to be missing."""
        bad = f"FROM {self.query.over()} WHERE __verdict = 'unkeyed' AND ({self.unreadable_key})"
        return bool(scalar(self.query.engine, f"SELECT EXISTS ({bad})"))

    def _map(self, destination: Description) -> None:
        spec, values = self.spec, self.values
        matched = {} if spec.mapping else {values.name_of(name, "destination.match"): name for name in self.match}
        names = spec.mapping or dict.fromkeys([*self._same_names(destination), *matched])
        known = {field.name: field for field in destination.fields}
        for name in names:
            meant = matched.get(name, name)
            field = known.get(meant) or field_of(destination, meant, "mapping", names)
            if field.name in self.mapped and not spec.mapping:
                raise InvalidTask(
                    f'Two fields of {values.owner} could be "{field.name}" of {destination.name}. Give a mapping.'
                )
            if field.name in self.mapped:
                raise InvalidTask(f'mapping sets "{field.name}" of {destination.name} twice. Remove one.')
            if spec.destination.action in ("link", "delete") and field.name not in self.match:
                continue
            if not field.writable and field.name not in self.match:
                raise InvalidTask(f'mapping sets "{field.name}", which {destination.name} computes itself. Remove it.')
            given = spec.mapping[name] if spec.mapping else None
            self.fields[field.name] = field
            if given is None:
                value = values.field_for(field.kind, name, "destination.match")
            elif isinstance(given, Constant):
                value = values.constant(given.value)
            else:
                as_it_is = partial(values.field_for, field.kind) if expressions.parse(given).plain_column else None
                value = values.expression(given, f"mapping.{name}", as_it_is)
            self.mapped[field.name] = self._meant_for(field, values.meant_for(field, value), destination)

    def _meant_for(self, field: Field, value: Value, destination: Description) -> Value:
        """Where any type is welcome, a value keeps its own. BSON then arrives even if no other type can hold it."""
        if value.own_type and destination.takes_bson and self.values.holds_bson(value.own_type):
            bson = f"({value.own_type}).data"
            unless = f" AND {bson} IS NULL" * (field.kind == "any")
            faults = tuple(fault._replace(condition=f"({fault.condition}){unless}") for fault in value.faults)
            return replace(value, faults=faults, bson=bson)
        # A counterpart is found, and two sides are compared, by one type for the whole field.
        compared = field.name in self.match or self.spec.destination.action == "sync"
        return self.values.with_own_type(value) if field.kind == "any" and not compared else value

    def _same_names(self, destination: Description) -> list[str]:
        writable = {field.name for field in destination.fields if field.writable or field.name in self.match}
        known = dict.fromkeys(field.name for field in destination.fields)
        own = self.spec.own_fields(self.values.fields)
        names = [name for name in own if destination.open_ended or find_name(name, known, own) in writable]
        strangers = [name for name in own if name not in names and not find_name(name, known, own)]
        if strangers and self.spec.destination.action not in ("link", "delete"):
            self.warnings.append(
                f"{destination.name} has no field for {', '.join(strangers)} of {self.values.owner}, "
                "so those values are not sent. A mapping can send them, or silence this."
            )
        return names

    def _mapped_name(self, name: str, place: str) -> str:
        return require_name(name, self.mapped, place=place, owner="the mapping")

    def _judge(self, key: dict[str, Value]) -> None:
        spec, query = self.spec, self.values.query
        where, flag = self._condition(spec.where, "where"), self._condition(spec.delete_when, "delete_when")
        unkeyed = [fault for name, part in key.items() for fault in (*part.faults, _empty_key(name, part))]
        mapping = [*self.values.joined.faults, *(fault for value in self.mapped.values() for fault in value.faults)]
        # A row that is not selected, or is to be removed, may hold anything in its other fields.
        verdicts: list[tuple[Sequence[Fault] | str, Verdict]] = [(unkeyed, "unkeyed")]
        if spec.source.version:
            verdicts.append((add_version(self.values, spec.source.version), "invalid"))
        if where:
            verdicts += [(where.faults, "invalid"), (f"{where.column} IS NOT TRUE", "excluded")]
        if flag:
            verdicts += [(flag.faults, "invalid"), (f"{flag.column} IS TRUE", "remove")]
        verdicts.append((mapping, "invalid"))
        self.faults = [fault for test, _ in verdicts if not isinstance(test, str) for fault in test]
        branches = [(test if isinstance(test, str) else any_of(test), f"'{verdict}'") for test, verdict in verdicts]
        query.add(
            {"__verdict": case(*branches, otherwise="'remove'" if spec.destination.action == "delete" else "'send'")}
        )
        # A row that cannot be mapped has no mapped values, so what was read stands for its content.
        by_verdict = case(
            ("__verdict = 'invalid'", f"xor({fingerprint(self.values.as_read)}, CAST(1 AS UBIGINT))"),
            (
                "__verdict = 'remove'",
                f"xor({fingerprint({n: self.mapped[n] for n in self.match})}, CAST(2 AS UBIGINT))",
            ),
            otherwise=fingerprint(self.mapped | (self._bson_types() if key else {})),
        )
        parts = [part.canonical for part in key.values()]
        query.add(
            {"__key": key_text(parts) if key else numbered(query, self._content_key()), "__fingerprint": by_verdict}
        )

    def _bson_types(self) -> dict[str, Value]:
        """So that a string which becomes an ObjectId is a change. They are NULL, and add nothing, for plain values."""
        return {
            f"{name}\0": Value(case((f"({value.own_type}).special", f"hex({value.bson})")), VARCHAR)
            for name, value in self.mapped.items()
            if value.bson
        }

    def _content_key(self) -> str:
        """128 bits, because two rows with one key count as one. It is keyed if it could give a masked value away.

        A channel's default masks count as the ledger first found them, or a new one would have all sent again.
        """
        named = set(map(folded, masked_fields(self.spec.masking((), ()))))

        def key_of(values: Mapping[str, Value]) -> str:
            if self.spec.secret_keys:
                return self.values.secret_digest(_content(values))
            inputs = frozenset(name for value in values.values() for name in value.inputs if folded(name) in named)
            return f"md5({self.values.shown(Value(_content(values), VARCHAR, inputs=inputs))})"

        return case(("__verdict = 'invalid'", key_of(self.values.as_read)), otherwise=key_of(self.mapped))

    def _condition(self, text: str | None, place: str) -> Value | None:
        return condition(self.values, self.values.expression(text, place), place) if text else None


def condition(values: Values, value: Value, place: str) -> Value:
    """A flag such as `deleted` may be text or a number, and is then read as strictly as a boolean field."""
    if str(value.type) == "BOOLEAN":
        return value
    return values.as_kind(place, value, "boolean")


def _empty_key(name: str, part: Value) -> Fault:
    message = literal(f"The key field {name} is empty.")
    empty = f"coalesce(trim({part.canonical}), '') = ''"
    return Fault(empty, RecordCode.EMPTY_KEY, name, "CAST(NULL AS VARCHAR)", message)
