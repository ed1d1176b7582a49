"""Applies the merge rule to a pair, and gives either the writes that it needs or its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from syncline_common.codes import RecordCode
from syncline_common.specs.policies import ConflictRule, Disable
from syncline_common.specs.transfer import Transfer
from syncline_executor.mapping.faults import SHOWN_LENGTH
from syncline_executor.values.comparison import is_blank
from syncline_executor.values.masking import Masking
from syncline_executor.write.change import Result
from syncline_executor.write.sync.base import Base, Seen
from syncline_executor.write.sync.layout import Layout
from syncline_executor.write.sync.merge import Fate, fate, merge, was_edited
from syncline_executor.write.sync.pair import Pair, fields_of
from syncline_executor.write.sync.records import hashed
from syncline_executor.write.sync.units import DESTINATION, OTHER, SIDES, SOURCE, Side, Unit


class Write(NamedTuple):
    step: Literal["create", "update", "remove", "disable"]
    units: Sequence[Unit] = ()
    note: str = ""
    """Which edit it overrules."""


@dataclass(frozen=True)
class Judge:
    spec: Transfer
    layout: Layout
    masking: Masking
    now: int

    def prove(self, pair: Pair) -> None:
        """Fails a pair of which a row, as it was read again, is not known to be this record."""
        layout = self.layout
        if not (pair.base.paired or pair.base.sent or len(pair.records) > 1):
            pair.base = pair.base._replace(known={}) if pair.base.known else pair.base
            return
        for side, record in pair.records.items():
            proof = layout.proof(side, record.hashes)
            if pair.result is not None:
                return
            if side == pair.stranger:
                self._fail_changed(pair, side, self._unproven(side))
            elif (
                not (
                    layout.needs_proof(side, record.key or record.link)
                    or (side == SOURCE and record.key != pair.entry.key)
                )
                or pair.base.allows(side, proof)
                or pair.base.is_sending(side, hashed(record.own, layout.match[side], self.masking))
                or len(pair.records) > len({each.match_text for each in pair.records.values()})
            ):
                pair.base = pair.base.knowing(side, proof)
            else:
                self._fail_changed(pair, side, "That changed during this run. The next run looks again.")

    def recover(self, pair: Pair) -> None:
        """Settles a write in doubt, once both sides are read."""
        if (sent := pair.base.sent) is None:
            return
        record = pair.records.get(sent.to)
        values = hashed(record.own, record.own, self.masking) if record else {}
        pair.base, landed = pair.base.recovered(self.layout.units, record.hashes if record else None, values)
        if landed:
            self.landed(pair, sent.to, sent.step, list(sent.values))

    def landed(self, pair: Pair, side: Side, step: str, names: Sequence[str]) -> None:
        if step in ("create", "update"):
            pair.base = pair.base.written(side, self.now, pair.before)
        if step == "update":
            pair.landed("modified")
            pair.notes.append(f"Sent to the {side}: {', '.join(names)}.")
        elif step == "create":
            pair.landed("created")
            pair.resend = False
            pair.notes.append(f"Created in the {side}.")
        else:
            pair.landed("removed")
            pair.notes.append(f"{'Removed from' if step == 'remove' else 'Disabled in'} the {side}.")
        pair.origins.add(OTHER[side])

    def fate(self, pair: Pair, side: Side) -> Fate:
        removes, seen = self.spec.on_missing != "keep", Seen(pair.records[side].hashes)
        return fate(pair.base, side, seen, self._rule(pair), removes=removes, resend=pair.resend)

    def writes(self, pair: Pair) -> Mapping[Side, Write]:
        """By the side that is written to."""
        if pair.result is not None:
            return {}
        if not pair.records:
            pair.base, pair.result = Base(), Result("excluded")
            pair.notes.append("" if pair.owed == "removed" else "Neither side has it any more.")
            return {}
        writes = self._merged(pair) if len(pair.records) > 1 else self._alone(pair, *pair.records)
        for side, write in writes.items():
            if write.step in ("create", "update") and (fault := pair.records[OTHER[side]].fault):
                pair.origins.add(OTHER[side])
                pair.result = Result("failed", fault)
        return {} if pair.result else writes

    def _rule(self, pair: Pair) -> ConflictRule:
        if pair.ruling in SIDES:
            return pair.ruling
        return "fail" if pair.base.restored == self.spec.conflict else self.spec.conflict

    def _by(self, pair: Pair) -> str:
        return "By a person's choice" if pair.ruling in SIDES else f"By the rule {self.spec.conflict}"

    def _merged(self, pair: Pair) -> dict[Side, Write]:
        if not (pair.resend or pair.base.restored) and pair.base.is_in_step(
            pair.records[SOURCE].hashes, pair.records[DESTINATION].hashes
        ):
            return {}
        units, seen = self.layout.units, {side: pair.seen(side, self.layout) for side in SIDES}
        base, pair.resend = pair.base.meeting(units, seen, resend=pair.resend), False
        merged = merge(units, base, seen, self._rule(pair))
        pair.base = base.in_step(merged.agreed, seen)
        if merged.conflicts:
            self._fail_conflict(pair, merged.conflicts)
        elif pair.base.restored:
            pair.base = pair.base._replace(restored=None)
        overruled = {
            side: f"{self._by(pair)}, this replaced the {side}'s {self._values(pair, side, lost)}."
            for side, lost in merged.overruled.items()
            if lost
        }
        return {side: Write("update", sent, overruled.get(side, "")) for side, sent in merged.to.items() if sent}

    def _alone(self, pair: Pair, side: Side) -> dict[Side, Write]:
        lacking, seen, outcome = OTHER[side], Seen(pair.records[side].hashes), self.fate(pair, side)
        if outcome == "create":
            note = f"It was removed from the {lacking}, and is still wanted in the {side}." * pair.base.paired
            return {lacking: Write("create", self._known(pair, lacking), note)}
        if outcome == "rest":
            pair.base, pair.result = pair.base.alone(side, seen), Result("excluded")
            pair.notes.append(f"It was removed from the {lacking}, and stays in the {side}.")
        elif pair.missing != lacking:
            # It went after the read, so the guard has not seen it. The next run will.
            pair.result = Result("equal")
        else:
            pair.base = pair.base._replace(gone="guarded")
            if outcome == "remove":
                note = f"{self._by(pair)}, its edit in the {side} was dropped." * was_edited(pair.base, side, seen)
                return {side: Write("disable" if isinstance(self.spec.on_missing, Disable) else "remove", (), note)}
            pair.fail(
                RecordCode.CONFLICT,
                f"It was removed from the {lacking}, and edited in the {side}. "
                f"Resolve it by keeping the {lacking}'s to remove it, or the {side}'s to create it again.",
            )
        return {}

    def _known(self, pair: Pair, side: Side) -> list[Unit]:
        """What a new record is given. An empty key is left for the source to fill in."""
        mapped, units = pair.records[OTHER[side]].mapped, [unit for unit in self.layout.units if unit.fields[side]]
        empty = (
            {name for name in self.layout.key if name in mapped and is_blank(mapped[name])} if side == SOURCE else set()
        )
        return [unit for unit in units if not empty.issuperset(unit.fields[side])] if empty else units

    def _fail_conflict(self, pair: Pair, units: Sequence[Unit]) -> None:
        here, there = (self._values(pair, side, units) for side in SIDES)
        choose = "Give both the same value, or resolve it by keeping one side's."
        if any(unit.keyed for unit in units):
            advice = "A key can be changed only in the source."
        elif pair.base.restored:
            advice = f"The {pair.base.restored} seems to have been restored to an earlier state. {choose}"
        elif self.spec.conflict == "newest":
            advice = f"Their modified_at does not tell which is newer. {choose}"
        else:
            advice = choose
        message = f"The source has {here}, and the destination has {there}. {advice}"
        pair.fail(RecordCode.CONFLICT, message, units[0].fields[DESTINATION][0])

    def _unproven(self, side: Side) -> str:
        if side == DESTINATION:
            then = "the record then gets a new row in the destination"
        elif self.spec.on_missing == "keep":
            then = "the record then counts as removed from the source, and stays in the destination"
        else:
            done = "disabled in" if isinstance(self.spec.on_missing, Disable) else "deleted from"
            then = f"the record then counts as removed from the source, and is {done} the destination"
            then += " (an edit there makes that a conflict)"
        return (
            "Other values have changed too, so it may be another record that was given this id. Nothing was written. "
            f"If that is the same record, restart this one with --keep-link. If not, restart it by its key: {then}."
        )

    def _fail_changed(self, pair: Pair, side: Side, advice: str) -> None:
        shown = {at: self._shown(pair, at, self.layout.match_inputs(at)) for at in pair.records}
        other = f", and the {OTHER[side]} has {shown[OTHER[side]]}" if OTHER[side] in shown else ""
        message = f"Its row in the {side} now has {shown[side]}{other}. {advice}"
        pair.fail(RecordCode.COUNTERPART_CHANGED, message, self.layout.match[DESTINATION][0])

    def _values(self, pair: Pair, side: Side, units: Sequence[Unit]) -> str:
        return self._shown(pair, side, fields_of(units, side))

    def _shown(self, pair: Pair, side: Side, names: Sequence[str]) -> str:
        parts = []
        for name in names:
            shown = pair.records[side].own[name].shown
            text = self.masking.hashed(str(shown)) if self.masking.covers([name]) else str(shown)[:SHOWN_LENGTH]
            parts.append(f"{name} empty" if shown is None else f'{name} "{text}"')
        return " and ".join(parts)
