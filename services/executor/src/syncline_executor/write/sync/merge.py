"""The rule of a two-way sync: from the base and what both sides hold now, what goes where."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from syncline_common.specs.policies import ConflictRule
from syncline_executor.write.sync.base import Base, Seen
from syncline_executor.write.sync.units import DESTINATION, OTHER, SIDES, SOURCE, Side, Unit

Fate = Literal["create", "remove", "rest", "conflict"]


class Merge(NamedTuple):
    """Each unit is in exactly one of the first three."""

    agreed: list[Unit]
    to: dict[Side, list[Unit]]
    conflicts: list[Unit]
    """With any, nothing of the record is written."""
    overruled: dict[Side, list[Unit]]
    """Those of `to` that overwrite an edit, because the task's `conflict` says so."""


def merge(units: Sequence[Unit], base: Base, seen: Mapping[Side, Seen], rule: ConflictRule) -> Merge:
    """For a record that both sides have."""
    result = Merge([], {SOURCE: [], DESTINATION: []}, [], {SOURCE: [], DESTINATION: []})
    (here, was_here), (there, was_there) = ((seen[side].hashes, base.held[side]) for side in SIDES)
    for unit in units:
        if here[name := unit.name] == was_here.get(name) and there[name] == was_there.get(name):
            result.agreed.append(unit)
            continue
        movers = [side for side in ([unit.owner] if unit.owner else SIDES) if base.changed(side, unit, seen[side])]
        if not movers or not any(unit.fields.values()) or any(unit.name in seen[side].arrived for side in movers):
            result.agreed.append(unit)
        elif len(movers) == 1 and not (unit.keyed and movers == [DESTINATION]):
            result.to[OTHER[movers[0]]].append(unit)
        # The key is the source's to give, so the destination can never win it.
        elif (side := winner(rule, seen)) is None or (unit.keyed and side == DESTINATION):
            result.conflicts.append(unit)
        else:
            result.to[OTHER[side]].append(unit)
            result.overruled[OTHER[side]].append(unit)
    return result


def winner(rule: ConflictRule, seen: Mapping[Side, Seen]) -> Side | None:
    if rule != "newest":
        return None if rule == "fail" else rule
    source: Any = seen[SOURCE].modified_at
    destination: Any = seen[DESTINATION].modified_at
    if type(source) is not type(destination) or source == destination:
        return None
    return SOURCE if source > destination else DESTINATION


def was_edited(base: Base, side: Side, seen: Seen) -> bool:
    """A unit that the task has gained since does not count."""
    return any(base.held[side].get(name, now) != now for name, now in seen.hashes.items())


def fate(base: Base, side: Side, seen: Seen, rule: ConflictRule, *, removes: bool, resend: bool) -> Fate:
    """For a record that only this side has. A removal has no time, so under `newest` an edit wins over it."""
    if not base.paired:
        return "create"
    edited = was_edited(base, side, seen)
    if not removes:
        return "create" if edited or resend else "rest"
    if base.gone == "disabled":
        return "create" if edited else "rest"
    if not edited or rule == OTHER[side]:
        return "remove"
    return "conflict" if rule == "fail" and not (resend and base.gone) else "create"
