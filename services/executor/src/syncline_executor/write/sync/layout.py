"""Works out, from the task and the fields of both sides, what travels in each direction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from syncline_common.names import folded
from syncline_common.specs import expressions
from syncline_common.specs.children import Constant
from syncline_common.specs.destination import Destination
from syncline_common.specs.masking import masked_fields
from syncline_common.specs.source import Source
from syncline_common.specs.transfer import Transfer
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description
from syncline_connectors.protocol import every_field
from syncline_executor.ledger.witnesses import may_be_reused
from syncline_executor.mapping.mapper import field_of
from syncline_executor.mapping.usage import Uses, among, checked_fields
from syncline_executor.names import find_name, require_name
from syncline_executor.values.sql import identifier
from syncline_executor.write.sync.units import DESTINATION, OTHER, SIDES, SOURCE, Side, Unit, units_of, watching

Expressions = dict[str, str | Constant]
PLACES = {DESTINATION: "mapping", SOURCE: "reverse_mapping"}
"""The task's key for what is written to each side."""


@dataclass(frozen=True)
class Layout:
    """Names are spelled as each side spells them."""

    units: list[Unit]
    specs: dict[Side, Transfer]
    """Each side as the source of a one-way transfer to the other."""
    key: list[str]
    link_fields: dict[Side, list[str]]
    clocks: dict[Side, list[str]]
    """Each side's `modified_at`, if the task names one."""
    match: dict[Side, list[str]]
    """The fields by which a record's counterpart is looked for on each side. The source may have none."""
    given_ids: dict[Side, list[str]]
    """The key or id, where the task writes it and does not match by it. It never pairs, but must be free."""
    witnesses: dict[Side, list[str]]
    """The units whose hashes stand for each side's match values."""
    likeness: list[str]
    """The other units that go both ways and stay when a side is renumbered."""
    reuses_ids: dict[Side, bool]
    """Whether the side may give a record's key or link to another."""
    fields: dict[Side, list[str]]
    """Those that the task uses."""
    traced: dict[Side, Uses]
    """Those too that a check or a trace asks for. No other is read again, or stored."""
    masked: list[str]

    @cached_property
    def named(self) -> dict[str, Unit]:
        return {unit.name: unit for unit in self.units}

    def needs_proof(self, side: Side, place: str) -> bool:
        return self.reuses_ids[side] and may_be_reused(place)

    def proof(self, side: Side, hashes: Mapping[str, int]) -> dict[str, int]:
        return {name: hashes[name] for name in self.witnesses[side]}

    def match_inputs(self, side: Side) -> list[str]:
        return [name for unit in self.units if unit.name in self.witnesses[side] for name in unit.inputs[side]]


@dataclass(frozen=True)
class _Names:
    described: Description
    read: Sequence[str]
    whole: bool
    """It has no fields but those that were read, as far as its records can tell."""

    def of(self, name: str, place: str) -> str:
        if self.whole:
            return require_name(name, self.read, place=place, owner=self.described.name)
        return find_name(name, self.read) or name

    def has(self, name: str) -> bool:
        return self.described.open_ended or find_name(name, self.read) is not None

    def takes(self, name: str) -> bool:
        return field_of(self.described, name, "mapping").writable


def layout_of(spec: Transfer, described: Mapping[Side, Description], read: Mapping[Side, Sequence[str]]) -> Layout:
    """`read` has the fields that each side's read has shown. An API or collection may not show an empty one."""
    names = {side: _Names(described[side], read[side], not described[side].open_ended) for side in SIDES}
    key = [names[SOURCE].of(name, "key") for name in spec.key]
    match = [names[DESTINATION].of(name, "destination.match") for name in spec.match_fields]
    clocks = {
        side: [names[side].of(end.modified_at, f"{side}.modified_at")] if end.modified_at else []
        for side, end in ((SOURCE, spec.source), (DESTINATION, spec.destination))
    }
    link_fields = {side: described[side].primary_key or (key if side == SOURCE else match) for side in SIDES}
    forward = spec.mapping or _same_names(names, key, match, [*clocks[SOURCE], *clocks[DESTINATION]])
    given = {DESTINATION: forward, SOURCE: spec.reverse_mapping or _reversed(forward, names[SOURCE])}
    if spec.mapping is None:
        given[DESTINATION] = {n: text for n, text in forward.items() if n in match or names[DESTINATION].takes(n)}
    written = {side: {names[side].of(n, PLACES[side]): text for n, text in given[side].items()} for side in SIDES}
    if not written[SOURCE]:
        raise InvalidTask(f'No mapped field can be written back to {described[SOURCE].name}. Use the action "upsert".')
    made_from = {
        side: {
            field: [names[OTHER[side]].of(name, f"{PLACES[side]}.{field}") for name in _columns(text)]
            for field, text in written[side].items()
        }
        for side in SIDES
    }
    units = units_of(made_from, key)
    matching = [unit for unit in units if set(match) & set(unit.fields[DESTINATION])]
    matches = {SOURCE: [name for unit in matching for name in unit.fields[SOURCE]], DESTINATION: match}
    ids = {SOURCE: key, DESTINATION: link_fields[DESTINATION]}
    witnesses = {SOURCE: matching, DESTINATION: [unit for unit in matching if not unit.owner]}
    if unread := set(match) - {name for unit in witnesses[DESTINATION] for name in unit.inputs[DESTINATION]}:
        units.append(watching(unread))
        witnesses[DESTINATION].append(units[-1])
    numbering = [unit for unit in units if any(set(link_fields[side]) & set(unit.inputs[side]) for side in SIDES)]
    used = {
        side: [*link_fields[side], *clocks[side], *written[side], *(n for unit in units for n in unit.inputs[side])]
        for side in SIDES
    }
    used[SOURCE] += [*key, *(names[SOURCE].of(name, "source.types") for name in spec.source.types)]
    known = [n for side in SIDES for n in (*read[side], *used[side], *(f.name for f in described[side].fields))]
    for place, listed in (("mask", spec.mask), ("trace_fields", spec.trace_fields)):
        for name in listed:
            require_name(name, known, place=place, owner="either side")
    for name in spec.searchable:
        require_name(name, [*used[SOURCE], *used[DESTINATION]], place="searchable", owner="what the sync keeps in step")
    return Layout(
        units,
        _one_way_specs(spec, written, link_fields[DESTINATION]),
        key,
        link_fields,
        clocks,
        matches,
        {side: ids[side] if set(matches[side]) != set(ids[side]) <= written[side].keys() else [] for side in SIDES},
        {side: [unit.name for unit in witnesses[side]] for side in SIDES},
        [unit.name for unit in units if not unit.owner and unit not in (*matching, *numbering)],
        {side: set(ids[side]) == set(link_fields[side]) and not described[side].stable_ids for side in SIDES},
        {side: list(dict.fromkeys(used[side])) for side in SIDES},
        {side: among([*used[side], *_also_read(spec, side)]) for side in SIDES},
        _masked(spec, made_from),
    )


def named_fields(spec: Transfer) -> dict[Side, list[str]]:
    """Those that the task names on each side, the key first. A system that cannot give all its fields gives these."""
    given = {DESTINATION: spec.mapping or {}, SOURCE: spec.reverse_mapping or {}}
    named = {
        SOURCE: [*spec.key, *spec.source.types, spec.source.modified_at],
        DESTINATION: [*spec.match_fields, spec.destination.modified_at],
    }
    for side in SIDES:
        named[side] += [*given[side], *(name for text in given[OTHER[side]].values() for name in _columns(text))]
    return {side: list(dict.fromkeys(filter(None, named[side]))) for side in SIDES}


def asked_of(side: Side, spec: Transfer, described: Mapping[Side, Description]) -> Uses:
    """The fields to read on this side, before the layout can be known."""
    other = described[OTHER[side]]
    if spec.mapping is None and other.open_ended:
        return every_field
    shared = [field.name for field in other.fields] if spec.mapping is None else []
    return among([*named_fields(spec)[side], *described[side].primary_key, *shared, *_also_read(spec, side)])


def _also_read(spec: Transfer, side: Side) -> list[str]:
    return [*spec.trace_fields, *(checked_fields(spec) if side == SOURCE else ())]


def _columns(text: str | Constant) -> Sequence[str]:
    return list(expressions.parse(text).columns) if isinstance(text, str) else []


def _same_names(names: Mapping[Side, _Names], key: list[str], match: list[str], clocks: list[str]) -> Expressions:
    """Each side keeps its own id and its own time of modification."""
    source, destination = names[SOURCE], names[DESTINATION]
    ids = [*destination.described.primary_key, *(name for name in source.described.primary_key if name not in key)]
    own = {folded(name) for name in (*ids, *clocks)}
    shared = [n for n in source.read or destination.read if destination.has(n) and folded(n) not in own]
    spelled = [destination.of(name, "mapping") for name in shared]
    return {name: identifier(name) for name in (*match, *spelled)}


def _reversed(forward: Expressions, source: _Names) -> Expressions:
    back: Expressions = {}
    for field, text in forward.items():
        if isinstance(text, str) and (column := expressions.parse(text).plain_column):
            name = source.of(column, f"mapping.{field}")
            if source.takes(name):
                back.setdefault(name, identifier(field))
    return back


def _one_way_specs(spec: Transfer, written: Mapping[Side, Expressions], link: list[str]) -> dict[Side, Transfer]:
    of_both: dict[str, object] = {"reverse_mapping": None, "mask": [], "trace_fields": [], "searchable": []}
    forward = spec.model_copy(update={"mapping": written[DESTINATION], **of_both})
    there, here = spec.destination, spec.source
    back = {
        "source": Source(channel=there.channel, object=there.object),
        "destination": Destination(channel=here.channel, object=here.object or "", action="sync", match=[]),
        "key": link,
        "mapping": written[SOURCE],
        "checks": [],
    }
    return {SOURCE: forward, DESTINATION: forward.model_copy(update=back)}


def _masked(spec: Transfer, made_from: Mapping[Side, Mapping[str, Sequence[str]]]) -> list[str]:
    """Both sides' records are traced, so a masked value is hidden in whatever is made from it on the other side."""
    masked = {folded(name) for name in masked_fields(spec)}
    masked |= {folded(n) for field, inputs in made_from[SOURCE].items() if folded(field) in masked for n in inputs}
    for side in (DESTINATION, SOURCE):
        masked |= {folded(field) for field, inputs in made_from[side].items() if masked & set(map(folded, inputs))}
    return sorted(masked)
