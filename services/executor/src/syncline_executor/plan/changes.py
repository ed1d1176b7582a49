"""Joins the records with the ledger. The result is the change set; no Python loop sees an unchanged record."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from syncline_common.codes import RecordCode, RunCode
from syncline_common.specs.policies import Disable, Guard
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.run_models import RunOptions
from syncline_executor.engine import Engine, rows, scalar, table
from syncline_executor.ledger.due import Due
from syncline_executor.ledger.entry import LINKED, Entry
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.plan.guards import too_many_removals
from syncline_executor.plan.records import Records
from syncline_executor.plan.sifting import should_store
from syncline_executor.ports.interruptions import RunFailed

_ENTRY = ", ".join(f'l."{name}"' for name in Entry._fields[1:])


PLANNED = ("row", "print", "row_digest", "duplicates", "shared")
"""What a batch of changes has beside each record's entry. `shared` is the fingerprint of all the key's rows together,
where they differ."""


@dataclass(frozen=True)
class ChangeSet:
    """Its tables live in the run's engine. Each property that is text can follow FROM."""

    ledger: Ledger
    source: Records
    reasons: dict[str, int]
    """How many records are due, for each reason."""
    unchanged: int
    resting: int
    """Unchanged records that are not selected, or whose failure is not due for another attempt."""
    resting_failures: int
    undigested: int
    """Records that were mapped only to be found unchanged, and whose digests are worth storing."""
    missing: int
    missing_sql: str
    amended: Callable[[str], str] | None = None
    """Gives a query for the due records' entries as they are to be written, from one for them as they are."""

    @property
    def due(self) -> int:
        return sum(self.reasons.values())

    @property
    def entries(self) -> str:
        """Those of the `records`, as they were when the plan was made."""
        return self.source.sifted.entries

    @property
    def records(self) -> str:
        return self.source.mapped

    @property
    def complete(self) -> bool:
        return self.source.complete

    @property
    def sees_absences(self) -> bool:
        """Among all records, or among those that were asked for."""
        return self.source.complete or self.source.asked

    @property
    def due_records(self) -> str:
        """The `records` to deal with, with `why`."""
        return "due"

    @property
    def sent_rows(self) -> str:
        """The `row` of every record that belongs in the destination, changed or not."""
        return f"""(SELECT "row" FROM seen WHERE verdict = 'send' UNION ALL FROM {self.source.sifted.sent})"""

    @property
    def is_selected(self) -> str | None:
        """A condition on an entry: its record is in the source, and selected. None if only a part was read."""
        others = f"SELECT key FROM {self.entries} UNION ALL SELECT key FROM seen WHERE key IS NOT NULL"
        mapped = "key IN (SELECT key FROM seen WHERE verdict IN ('send', 'invalid'))"
        return f"({mapped} OR status <> 'excluded' AND key NOT IN ({others}))" if self.complete else None

    @property
    def removals(self) -> str:
        """A query for the keys whose counterparts are to go: they are missing, or the source asks for it."""
        asked = "SELECT key FROM due WHERE verdict = 'remove'"
        if not self.missing:
            return asked
        return f"{asked} UNION ALL SELECT key FROM ({self._missing_now}) WHERE removing"

    def counted(self) -> tuple[int, int]:
        """How many records the source has, and how many of them are not selected."""
        ((mapped, excluded),) = rows(
            self.ledger.engine, "SELECT count(*), count(*) FILTER (verdict = 'excluded') FROM seen"
        )
        return (
            mapped + self.source.sifted.unchanged + self.source.sifted.excluded,
            excluded + self.source.sifted.excluded,
        )

    def batches(self, size: int) -> Iterator[pa.RecordBatch]:
        """In the source's order: the columns PLANNED, and the entry, which a new key lacks."""
        columns, planned = ", ".join([*(f'"{name}"' for name in PLANNED), "due.key"]), "due"
        if self.amended or self.reasons.keys() - {"new"}:
            columns, planned = f"{columns}, {_ENTRY}", f"due LEFT JOIN {self.entries} l USING (key)"
        query = f"SELECT {columns} FROM {planned}"
        query = f'{self.amended(query) if self.amended else query} ORDER BY "row"'
        if self.due > size:
            yield from self.ledger.snapshot(query, size)
        elif self.due:
            yield from table(self.ledger.engine, query).combine_chunks().to_batches()

    def missing_entries(self, size: int) -> Iterator[pa.RecordBatch]:
        """As the ledger has them by now, since a renamed key may have taken a link over; each with `removing`."""
        if self.missing:
            yield from self.ledger.snapshot(self._missing_now, size)

    def with_due(self, keys: str) -> "ChangeSet":
        """With these unchanged records too."""
        adding = f"SELECT *, 'retry' AS why FROM seen ANTI JOIN due USING (key) WHERE key IN ({keys})"
        added = scalar(self.ledger.engine, f"INSERT INTO due BY NAME {adding}")
        reasons = self.reasons | {"retry": self.reasons.get("retry", 0) + added}
        return replace(self, reasons=reasons, unchanged=self.unchanged - added) if added else self

    def store_digests(self) -> None:
        if self.undigested:
            entries = self.ledger.of_keys("SELECT key FROM undigested")
            self.ledger.store(f"SELECT l.* REPLACE (row_digest AS digest) FROM {entries} l JOIN undigested USING (key)")

    @property
    def _missing_now(self) -> str:
        keys = f"SELECT key FROM {self.entries}"
        if self.source.asked:
            absent = f"{keys} ANTI JOIN (SELECT key FROM seen WHERE verdict <> 'excluded') USING (key)"
            return self.missing_sql.replace("{ledger}", self.ledger.of_keys(absent))
        return self.missing_sql.replace("{ledger}", f"(FROM {self.ledger.sql} WHERE key IN ({keys}))")


def plan(records: Records, ledger: Ledger, spec: Transfer, due: Due, options: RunOptions) -> ChangeSet:
    engine, replacing = ledger.engine, spec.destination.action == "replace"
    sees_absences = records.complete or records.asked
    removes = str(sees_absences and (replacing or spec.on_missing != "keep"))
    removes = f"l.key IN ({records.vanished})" if records.vanished else removes
    reason = _reason(due, removes, everything=options.dry_run and options.limit is not None)
    stores_digests = records.salt is not None and should_store(records.salt, ledger.head.salts)
    engine.execute(
        f"CREATE OR REPLACE TABLE due AS FROM (SELECT s.*, {reason} AS why, l.status = 'failed' AS failed, "
        f"coalesce(l.attempted_at, l.transferred_at) AS age, {stores_digests} AND {_UNDIGESTED} AS undigested "
        f"FROM {records.mapped} s {'FULL' if sees_absences or records.vanished else 'LEFT'} "
        f"JOIN {records.sifted.entries} l ON l.key = s.key) WHERE why IS NOT NULL OR undigested"
    )
    reasons = _reasons(engine)
    for why, limit, otherwise in (("retry", due.retry_limit, "'resting'"), ("renewal", spec.renew_limit, "NULL")):
        if limit is not None and reasons.get(why, 0) > limit:
            _keep_oldest(engine, why, limit, otherwise)
            reasons = _reasons(engine)
    idle = {why: reasons.pop(why) for why in (None, "absent", "resting", "leaving") if why in reasons}
    resting, resting_failures, undigested = idle.get("resting", 0), 0, 0
    if idle:
        resting_failures = resting and scalar(engine, "SELECT count(*) FROM due WHERE why = 'resting' AND failed")
        rested = "SELECT key, row_digest FROM due WHERE undigested AND (why IS NULL OR why = 'resting')"
        undigested = scalar(engine, f"CREATE OR REPLACE TABLE undigested AS {rested}")
        engine.execute("DELETE FROM due WHERE why IS NULL OR why IN ('absent', 'resting', 'leaving')")
    unchanged = records.sifted.unchanged + records.total - sum(reasons.values()) - resting - idle.get("leaving", 0)
    missing_sql, missing = _missing(due, removes), 0
    if idle.keys() & {"absent", "leaving"}:
        # A removal that the destination refused has passed the guard before, and so has one that is disabled again.
        first_time = "removing AND (present OR status <> 'failed')"
        first_time += " AND status <> 'removed'" if isinstance(spec.on_missing, Disable) else ""
        counting = f"SELECT count(*), count(*) FILTER ({first_time}) FROM ({missing_sql})"
        ((missing, removals),) = rows(engine, counting.replace("{ledger}", records.sifted.entries))
        # `replace` guards the object's size instead, and slices have their own guard.
        if removals and not (options.allow_removals or replacing or records.vanished):
            _guard(ledger, removals, spec.removal_guard, records.sifted.unlisted, estimates=records.asked)
    counts = unchanged, resting + records.sifted.excluded, resting_failures, undigested, missing
    return ChangeSet(ledger, records, reasons, *counts, missing_sql)


def _reasons(engine: Engine) -> dict[Any, int]:
    return dict(rows(engine, "SELECT why, count(*) FROM due GROUP BY why ORDER BY why"))


_UNDIGESTED = (
    "s.row_digest IS DISTINCT FROM l.digest AND s.row_digest IS NOT NULL AND s.duplicates IS NULL "
    "AND (s.verdict = 'send' AND l.status = 'synced' OR s.verdict = 'excluded' AND l.status = 'excluded')"
)
_UNFINISHED = "(l.present OR l.open OR l.status = 'failed')"


def _reason(due: Due, removes: str, *, everything: bool) -> str:
    return f"""CASE
        WHEN s."row" IS NULL THEN if({_UNFINISHED} OR {removes} AND {LINKED}, 'absent', NULL)
        WHEN s.key IS NULL THEN 'unkeyed'
        WHEN l.key IS NULL THEN 'new'
        WHEN s.verdict = 'excluded' THEN CASE
            WHEN {removes} AND {LINKED} THEN 'leaving'
            WHEN NOT l.open AND (l.status = 'removed' OR l.status = 'excluded' AND l.present) THEN 'resting'
            ELSE 'changed' END
        WHEN l.open THEN 'open'
        WHEN l.held IS NOT NULL AND l.error_code = '{RecordCode.OUTCOME_UNKNOWN}' THEN 'resting'
        WHEN coalesce(s.shared, s.print) IS DISTINCT FROM l.fingerprint THEN 'changed'
        WHEN NOT l.present OR l.status = 'excluded' THEN 'changed'
        WHEN l.status IN ('failed', 'waiting') THEN if({due.retry}, 'retry', 'resting')
        WHEN {due.renewal} THEN 'renewal'
        WHEN {everything} THEN 'open'
    END"""


def _missing(due: Due, removes: str) -> str:
    refused_before = "l.status = 'failed' AND NOT l.present AND NOT l.open"
    return f"""
        SELECT l.*, {removes} AND {LINKED} AS removing FROM {{ledger}} l
        LEFT JOIN seen s USING (key)
        WHERE if(
            removing,
            (s.key IS NULL OR s.verdict = 'excluded') AND (NOT ({refused_before}) OR {due.retry}),
            s.key IS NULL AND {_UNFINISHED}
        )"""


def _keep_oldest(engine: Engine, why: str, limit: int, otherwise: str) -> None:
    later = f"""SELECT "row" FROM due WHERE why = '{why}' ORDER BY age, "row" OFFSET {limit}"""
    engine.execute(f'UPDATE due SET why = {otherwise} WHERE "row" IN ({later})')


def _guard(ledger: Ledger, removals: int, guard: Guard, unlisted: int, *, estimates: bool) -> None:
    if estimates and not too_many_removals(removals, ledger.at_least(LINKED.replace("l.", "")) // 2, guard):
        return
    linked = unlisted + scalar(ledger.engine, f"SELECT count(*) FROM {ledger.sql} l WHERE {LINKED}")
    if too_many_removals(removals, linked, guard):
        raise RunFailed(
            RunCode.REMOVAL_GUARD,
            f"{removals:,} of the task's {linked:,} records are missing from the source, so nothing was written. "
            "Check that the source is complete. If they should go, run once with --allow-removals.",
        )
