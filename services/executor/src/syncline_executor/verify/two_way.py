"""Verifies a sync. An edit that is on its way to the other side is due, and no difference."""

from collections.abc import Mapping, Sequence
from math import ceil

from syncline_common.stores.run_items import Difference, FieldDifference
from syncline_executor.engine import scalar
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.plan.guards import too_many_removals
from syncline_executor.verify.findings import Finding, Findings
from syncline_executor.verify.pairing import AT_ONCE, SETTLED, Pairing
from syncline_executor.verify.values import Spelling, field_difference, is_same
from syncline_executor.write.proof import Prover
from syncline_executor.write.strategy import TransferRun
from syncline_executor.write.sync.ends import End
from syncline_executor.write.sync.pair import Pair
from syncline_executor.write.sync.records import Record
from syncline_executor.write.sync.units import DESTINATION, OTHER, SIDES, SOURCE, Side, Unit

_IN_THE_SOURCE = "These values are the source's, which gets them from the destination."
_HELD_UP = "It is gone from the {}, with so many others that the removal guard stops every run."


class TwoWay:
    def __init__(self, run: TransferRun, ends: Mapping[Side, End], findings: Findings) -> None:
        self._run, self._ends, self._findings, self._layout = run, ends, findings, ends[SOURCE].layout
        self._ledger: Ledger = run.ledger

    def compare(self, sample: int | None) -> None:
        ledger, engine, report = self._ledger, self._ledger.engine, self._run.report
        self._find_held_up(digested=self._set_aside())
        # Only a person's repair brings back what a person has deleted.
        rests = f"l.status = 'excluded' AND NOT l.open AND {self._run.context.run.options.purpose == 'verify'}"
        chosen = f"ORDER BY hash(key, {ledger.context.token}) LIMIT {sample}" if sample else ""
        engine.execute(
            "CREATE OR REPLACE TABLE judged AS "
            'SELECT s.link AS here, s."row" IN (SELECT "row" FROM same_rows) AS same, '
            f"l.key FROM seen s JOIN {ledger.sql} l USING (key) WHERE NOT s.twice AND ({SETTLED} OR {rests}) "
            f"AND key NOT IN (FROM held_up) {chosen}"
        )
        same, all_judged, records = (
            scalar(engine, f"SELECT count(*) FROM {some}")
            for some in ("judged WHERE same", "judged", "seen ANTI JOIN held_up USING (key)")
        )
        self._findings.count(matching=same, excused=0 if sample else records - all_judged)
        report.chunks.total = ceil((all_judged - same) / AT_ONCE)
        suspects = f"SELECT here, l.* FROM judged JOIN {ledger.sql} l USING (key) WHERE NOT same ORDER BY key"
        for batch in ledger.snapshot(suspects, AT_ONCE):
            ledger.context.checkpoint()
            self._look_at(list(map(Pair.of, entry_format.from_table(batch))), batch["here"].to_pylist())
            report.end_chunk(failed=False)
        if not sample:
            unheld = f"FROM there ANTI JOIN {ledger.sql} l ON l.link = there.key"
            self._findings.count(unowned=scalar(engine, f"SELECT count(*) {unheld}"))

    def _set_aside(self) -> bool:
        """Gives whether both sides have digests. Fields that only go to the source cannot be compared as a column."""
        here, there = self._ends[SOURCE], self._ends[DESTINATION]
        mapper = here.reader.mapper(here.reader.values(f"{SOURCE}_rows", here.spool, here.spool.fields))
        pairing = Pairing(self._ledger, mapper, here.spool.size, list(mapper.mapped))
        goes_back = any(unit.owner == DESTINATION and unit.fields[SOURCE] for unit in self._layout.units)
        if not (here.spool.size and there.spool.size):
            return False
        pairing.list_own(digested=True)
        pairing.list_held(there.spool, there.writer.description.name)
        if not goes_back:
            pairing.pair_by_match()
        return True

    def _find_held_up(self, *, digested: bool) -> None:
        """Removals that no run will pass on. A row that is there under another id, by its match values, is not gone."""
        ledger, engine, spec = self._ledger, self._ledger.engine, self._run.spec
        engine.execute("CREATE OR REPLACE TABLE held_up (key VARCHAR)")
        if spec.on_missing == "keep" or self._run.context.run.options.purpose != "verify":
            return
        paired = f"(FROM {ledger.sql} l WHERE l.link IS NOT NULL AND l.status IN ('synced', 'failed')) l"
        sides = f"{paired} LEFT JOIN seen s ON s.key = l.key LEFT JOIN there d ON d.key = l.link"
        linked = scalar(engine, f'SELECT count(*) FROM {sides} WHERE coalesce(s."row", d."row") IS NOT NULL')
        for side, lacks, has, own, other in (
            (DESTINATION, "d", "s", "own_rows", "held_rows"),
            (SOURCE, "s", "d", "held_rows", "own_rows"),
        ):
            moved = f'{has}."row" IN (SELECT "row" FROM {own} SEMI JOIN {other} USING (id))' if digested else "false"
            gone = f'FROM {sides} WHERE {lacks}."row" IS NULL AND {has}."row" IS NOT NULL AND NOT {moved}'
            count = scalar(engine, f"SELECT count(*) {gone}") if self._ends[side].complete else 0
            if too_many_removals(count, linked, spec.removal_guard):
                engine.execute(f"INSERT INTO held_up SELECT l.key {gone}")
                for batch in ledger.snapshot(f"SELECT l.key {gone} ORDER BY 1", AT_ONCE):
                    self._findings.add([_held_up(key, side) for key in batch["key"].to_pylist()])

    def _look_at(self, pairs: Sequence[Pair], in_source: Sequence[str]) -> None:
        here = self._ends[SOURCE].fetch(in_source)
        there = self._ends[DESTINATION].fetch([pair.entry.link for pair in pairs if pair.entry.link is not None])
        found = []
        for pair, link in zip(pairs, in_source, strict=True):
            read = {SOURCE: here.get(link), DESTINATION: there.get(pair.entry.link or "")}
            pair.records = {side: record for side, record in read.items() if record}
            if difference := self._judged(pair):
                found.append(Finding(difference, "restart"))
        self._findings.add(found)

    def _judged(self, pair: Pair) -> Difference | None:
        key, link = pair.entry.key, self._ledger.shown_link(pair.entry.link, pair.hidden)
        if list(pair.records) == [SOURCE] and self._run.spec.on_missing == "keep":
            if not any(self._is_due(pair, unit, SOURCE) for unit in self._layout.units):
                return Difference(key=key, link=link, kind="missing")
        elif len(pair.records) == len(SIDES) and pair.entry.status == "synced" and self._is_proven(pair):
            due = [unit for unit in self._layout.units if any(self._is_due(pair, unit, side) for side in SIDES)]
            for side in (DESTINATION, SOURCE):
                units = (it for it in self._layout.units if it not in due and (it.owner or SOURCE) == OTHER[side])
                if fields := [each for unit in units for each in self._differing(pair.records, unit, side)]:
                    reason = _IN_THE_SOURCE if side == SOURCE else None
                    return Difference(key=key, link=link, kind="different", fields=fields, reason=reason)
            if not due:
                self._findings.count(matching=1)
                return None
        self._findings.count(excused=1)
        return None

    def _is_proven(self, pair: Pair) -> bool:
        """A row with other match values is for the run to sort out."""
        return all(pair.base.allows(side, self._layout.proof(side, it.hashes)) for side, it in pair.records.items())

    def _is_due(self, pair: Pair, unit: Unit, side: Side) -> bool:
        return (
            unit.owner in (None, side) and pair.base.held[side].get(unit.name) != pair.records[side].hashes[unit.name]
        )

    def _differing(self, records: Mapping[Side, Record], unit: Unit, side: Side) -> list[FieldDifference]:
        """A mapping may lose something on the way, so it is enough if either side has what the other would send."""

        def unequal(at: Side) -> list[str]:
            sent, own, spelling = records[OTHER[at]].mapped, records[at].own, self._spelling(at)
            return [name for name in unit.fields[at] if not is_same(sent[name], own[name], spelling)]

        if records[OTHER[side]].fault or not (names := unequal(side)):
            return []
        if unit.owner is None and not records[side].fault and not unequal(OTHER[side]):
            return []
        sent, own, masking = records[OTHER[side]].mapped, records[side].own, self._ends[side].masking
        return [field_difference(n, sent[n], own[n], masking, lambda name: masking.covers([name])) for n in names]

    def _spelling(self, side: Side) -> Spelling:
        return "typed" if Prover(self._ledger.engine, self._ends[side].writer).database else "caseless"


def _held_up(key: str, side: Side) -> Finding:
    """A repair fills the destination again. What the source has lost is for a person to decide."""
    if side == DESTINATION:
        return Finding(Difference(key=key, kind="missing", reason=_HELD_UP.format(side)), "restart")
    return Finding(Difference(key=key, kind="extra", reason=_HELD_UP.format(side)), None)
