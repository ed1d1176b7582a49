"""Looks at a plan as a whole, before any write, for a side that was emptied, restored or partly blanked."""

from collections.abc import Iterator
from dataclasses import dataclass

from syncline_common.codes import RunCode
from syncline_common.stores.run_models import RunOptions
from syncline_executor.engine import lent, rows, scalar, texts
from syncline_executor.ledger.entry import Entry
from syncline_executor.plan.changed_share import check_share
from syncline_executor.plan.guards import exceeds, too_many_removals
from syncline_executor.plan.previewed import hold_to_preview
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.ports.report import Report
from syncline_executor.values.sql import literal
from syncline_executor.write.sync.base import Base
from syncline_executor.write.sync.holdings import Holdings
from syncline_executor.write.sync.pair import Pair
from syncline_executor.write.sync.plan import IS_UNBORN, ROWS, Plan
from syncline_executor.write.sync.units import DESTINATION, OTHER, SIDES, SOURCE, Side

FEWEST_FOR_A_PATTERN = 2
"""One record that is gone, or has an earlier value again, is a person's doing."""
_CHANGED = "FROM due WHERE why IS NOT NULL AND missing IS NULL"
_EDITED = (
    f"SELECT key FROM ({_CHANGED}) JOIN stored USING (key) WHERE xor(source_print, destination_print) <> fingerprint"
)


def was_emptied(missing: int, linked: int) -> bool:
    return missing >= FEWEST_FOR_A_PATTERN and 2 * missing > linked


def was_restored(*, reverted: int, vanished: int, intact: int) -> bool:
    """Counts the records that were written to a side since the first write that it has undone. A restore undoes all."""
    return reverted > 0 and intact == 0 and reverted + vanished >= FEWEST_FOR_A_PATTERN


@dataclass
class Guards:
    plan: Plan
    holdings: Holdings
    options: RunOptions
    report: Report
    strangers: int

    def __post_init__(self) -> None:
        self._engine, self._spec = self.plan.ledger.engine, self.plan.spec
        self._missing = {side: self._newly_missing(side) for side in SIDES}
        both = scalar(self._engine, "SELECT count(*) FROM due WHERE missing IS NULL")
        self._linked = self.plan.sifted + int(both) - self.strangers + sum(map(len, self._missing.values()))

    def mend(self) -> bool:
        """Keeps a side's loss from passing for people's work. Returns whether the ledger has changed."""
        changed, mended = dict[str, Entry](), False
        for side in SIDES:
            restored = not self.options.allow_changes and self._was_restored(side)
            if restored:
                changed |= {entry.key: entry for entry in self._distrusted(side)}
            if self._missing[side] and not self.options.allow_removals and (restored or self._wants_filling(side)):
                changed |= {entry.key: entry for entry in self._made_new(side)}
                mended = True
        if changed or mended:
            self.holdings.commit(list(changed.values()))
        return bool(changed) or mended

    def check(self) -> None:
        """Raises RunFailed."""
        options, ledger = self.options, self.plan.ledger
        if ledger.context.run.exact:
            hold_to_preview(ledger, self.report, "send", self.plan.contents)
        if self._spec.on_missing != "keep":
            for side in () if options.allow_removals else SIDES:
                self._check_removals(side)
            removals = texts([f"{side}:{key}" for side in SIDES for key in self._missing[side]])
            with lent(self._engine, "removals", removals):
                hold_to_preview(ledger, self.report, "remove", "FROM removals")
        changed = scalar(self._engine, f"SELECT count(*) {_CHANGED}")
        if not options.allow_changes and exceeds(self._spec.change_guard, changed, self._linked):
            for side in SIDES:
                self._check_blanks(side)
        if self._spec.change_guard.changed_percent is not None:
            if options.allow_changes:
                hold_to_preview(ledger, self.report, "change", _EDITED)
            else:
                edited = scalar(self._engine, f"SELECT count(*) FROM ({_EDITED})")
                check_share(self._spec.change_guard, edited, self._linked, self.report)
        if options.allow_changes or options.dry_run:
            emptied = (f"SELECT concat_ws(':', '{side}', field, key) FROM {self._emptied(side)}" for side in SIDES)
            hold_to_preview(ledger, self.report, "empty", " UNION ALL ".join(emptied))

    def _check_removals(self, side: Side) -> None:
        if too_many_removals(removals := len(self._missing[side]), self._linked, self._spec.removal_guard):
            raise RunFailed(
                RunCode.REMOVAL_GUARD,
                f"{removals:,} of the task's {self._linked:,} records are missing from the {side}, so nothing was "
                f"written. Check that the {side} is complete. If they should go from the {OTHER[side]} too, "
                f"run once with --allow-removals. To create them in the {side} again, restart all records.",
            )

    def _check_blanks(self, side: Side) -> None:
        counts = f"SELECT field, count(*) FROM {self._emptied(side)} GROUP BY 1 ORDER BY 2 DESC, 1"
        for name, count in rows(self._engine, counts):
            if exceeds(self._spec.change_guard, count, self._linked):
                raise RunFailed(
                    RunCode.CHANGE_GUARD,
                    f"The {side} would empty {name} in {count:,} of the {OTHER[side]}'s {self._linked:,} records, "
                    f"so nothing was written. Check the {side}. If it is meant, run once with --allow-changes.",
                )

    def _emptied(self, side: Side) -> str:
        """A subquery for each `key` and `field` of the other side that has a value which this side would empty."""
        sender, receiver = self.plan.ends[side], self.plan.ends[OTHER[side]]
        fields = [(name, unit) for unit in sender.layout.units for name in unit.fields[receiver.side]]
        emptied = ", ".join(
            f"if(s.blank[{place}] AND NOT r.blank[{place}] AND (d.open OR s.hashes[{place}] IS DISTINCT FROM "
            f"CAST(d.groups ->> '/held/{side}/{unit.name}' AS UBIGINT)), {literal(name)}, NULL)"
            for place, (name, unit) in enumerate(fields, 1)
        )
        return (
            f"(FROM (SELECT d.key, unnest([{emptied}]) AS field FROM ({_CHANGED}) d "
            f"JOIN {sender.sent_blank(fields)} s ON s.__row = d.{ROWS[side]} "
            f"JOIN {receiver.held_blank([name for name, _ in fields])} r ON r.__row = d.{ROWS[receiver.side]}"
            ") WHERE field IS NOT NULL)"
        )

    def _newly_missing(self, side: Side) -> dict[str, bool]:
        """The keys that have gone from this side, each with whether it was restarted."""
        keyed = f"SELECT key, open FROM due WHERE removal AND why IS NOT NULL AND missing = '{side}'"
        displaced = (
            "SELECT key, open FROM unborn WHERE link IN (SELECT key FROM there) "
            "AND (groups ->> '/held/source') <> '{}' AND (groups ->> 'paired') IS NOT NULL "
            "AND (groups ->> 'gone') IS NULL"
        )
        whole = side == SOURCE and self.plan.ends[SOURCE].complete
        return dict(rows(self._engine, f"{keyed} UNION ALL {displaced}" if whole else keyed))

    def _wants_filling(self, side: Side) -> bool:
        missing = self._missing[side]
        if self._spec.on_missing == "keep":
            return was_emptied(len(missing), self._linked)
        return too_many_removals(len(missing), self._linked, self._spec.removal_guard) and all(missing.values())

    def _made_new(self, side: Side) -> list[Entry]:
        """What this side lacks counts as new on the other, so it is matched, or else created."""
        entries = self.holdings.entries(list(self._missing[side])).values()
        self.report.warn(
            f"The {side} seems to have been emptied or restored: {len(entries):,} records are missing there. "
            f"They are matched again, or created from the {OTHER[side]}'s."
        )
        if side == DESTINATION:
            return [Pair(entry, Base(), {}).stored(entry._replace(fingerprint=None, held=None)) for entry in entries]
        for entry in entries:
            self.holdings.release(entry, taken_over=False)
        return []

    def _was_restored(self, side: Side) -> bool:
        wrote, now = f"CAST(l.groups ->> '/wrote/{side}' AS BIGINT)", f"{side}_print"
        same = f"{now} = list_aggregate(CAST(json_extract(l.groups, '$.held.{side}.*') AS UBIGINT[]), 'bit_xor')"
        reverted = f"list_contains(CAST(l.groups -> '/earlier/{side}' AS UBIGINT[]), {now})"
        undone = f"CASE WHEN {reverted} THEN NOT ({same}) AND (l.groups ->> 'restored') IS NULL END"
        ((since, count),) = rows(self._engine, f"SELECT min({wrote}), count(*) FROM due l WHERE {undone}")
        if not count:
            return False
        # A record that is not in `due` was sifted, so both sides hold what its base says.
        since_then = f"FROM {self.plan.ledger.sql} l LEFT JOIN due USING (key) WHERE {wrote} >= {since}"
        is_intact = f"if(due.key IS NULL, NOT {IS_UNBORN}, {same})"
        if scalar(self._engine, f"SELECT count(*) FROM (SELECT 1 {since_then} AND {is_intact} LIMIT 1)"):
            return False
        vanished = scalar(self._engine, f"SELECT count(*) {since_then} AND removal AND missing = '{side}'")
        return was_restored(reverted=count, vanished=vanished, intact=0)

    def _distrusted(self, side: Side) -> Iterator[Entry]:
        self.report.warn(
            f"The {side} has lost what was last written to it, so it seems to have been restored to an earlier state. "
            f"Its values do not count as edits: each one that differs from the {OTHER[side]}'s is a conflict."
        )
        keys = [key for (key,) in rows(self._engine, f"SELECT key {_CHANGED}")]
        for pair in map(Pair.of, self.holdings.entries(keys).values()):
            pair.base = pair.base._replace(restored=side, ruling=pair.ruling)
            yield pair.mark()
