"""Joins both sides with the ledger, to find the records to look at. No Python loop sees an unchanged one.

They come in four groups, in an order that keeps one record from taking another's place. A dead link is dropped
before a creation on its side can be given the same id; and a renamed key takes its counterpart over before the old
key's absence could remove it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

from syncline_common.bus.tuples import values_of
from syncline_common.codes import RecordCode
from syncline_common.specs.transfer import Transfer
from syncline_executor.engine import rows, scalar
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger import transitions
from syncline_executor.ledger.due import Due
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.ledger import BATCH, Ledger
from syncline_executor.values.sql import literal
from syncline_executor.write.sync.ends import UNBORN, End
from syncline_executor.write.sync.units import DESTINATION, SIDES, SOURCE, Side

IS_UNBORN = f"starts_with(l.key, {literal(UNBORN)})"
IN_STEP = (
    "l.status = 'synced' AND NOT l.open AND l.intent IS NULL AND NOT s.twice "
    "AND xor(xor(s.digest, d.digest), l.fingerprint) = l.digest"
)
"""Whether the entry is settled, and both sides have the rows that its fingerprint stands for. See `Pair.digest`."""
ROWS = {SOURCE: '"row"', DESTINATION: "counterpart_row"}
"""The columns of `due` that number each side's staged rows."""
_GROUPS = (
    ('known AND "row" IS NOT NULL', 'missing IS NULL, "row"'),
    ("NOT known", '"row"'),
    ('"row" IS NULL', "due.key"),
)
"""Each as a condition on `due`, with its order."""
_NO_HASHES = '(SELECT 0 AS "row", 0::UBIGINT AS print, 0::UBIGINT AS mark WHERE false)'


class Candidate(NamedTuple):
    entry: Entry
    """As the plan found it."""
    source_link: str | None
    destination_link: str | None
    """Only of a record that has no key yet."""
    missing: Side | None
    """The side whose complete read lacks it."""
    twice: bool | None


@dataclass
class Plan:
    ledger: Ledger
    spec: Transfer
    ends: Mapping[Side, End]
    due: Due
    sifted: int = 0
    """How many records are in step by their digests, and so need no hashing."""
    resting_failures: int = 0

    def make(self, *, everything: bool) -> None:
        """The table `due` has the keys that are not `sifted`, with why each is looked at, if it is.

        `stored` has their entries, and `unborn` the entries without a key.
        """
        engine, entries = self.ledger.engine, self.ledger.sql
        engine.execute(f"""
            CREATE OR REPLACE TABLE unsifted AS SELECT coalesce(s.key, l.key) AS key, s."row", s.link, s.twice,
                d."row" AS counterpart_row, xor(s.digest, d.digest) AS digest, l.key IS NOT NULL AS known
            FROM seen s FULL JOIN (FROM {entries} l WHERE NOT {IS_UNBORN}) l ON l.key = s.key
            LEFT JOIN there d ON d.key = l.link WHERE {everything} OR ({IN_STEP}) IS NOT TRUE""")
        ((self.sifted, any_known, unheld),) = rows(
            engine,
            'SELECT (SELECT count(*) FROM seen) - count("row") AS sifted, count(*) FILTER (known) > 0, '
            "(SELECT count(*) FROM there) - count(counterpart_row) FROM unsifted",
        )
        self._find_due(entries, any_known=any_known, everything=everything)
        unborn = "SELECT '' AS key, '' AS link, '' AS groups, false AS open, 0::UBIGINT AS mark WHERE false"
        if unheld > self.sifted:
            marks = self.ends[DESTINATION].hashed('SELECT "row" FROM found')
            unborn = f"""WITH found AS MATERIALIZED (
                    SELECT l.key, l.groups ->> '/links/destination' AS link, l.groups, l.open, d."row" FROM {entries} l
                    LEFT JOIN there d ON d.key = (l.groups ->> '/links/destination') WHERE {IS_UNBORN})
                SELECT key, link, groups, open, mark FROM found LEFT JOIN {marks} USING ("row")"""
        engine.execute(f"CREATE OR REPLACE TABLE unborn AS {unborn}; CREATE OR REPLACE TABLE removed (link VARCHAR)")
        if self.due.retry_limit is not None:
            later = f"SELECT key FROM due WHERE why = 'retry' ORDER BY age, key OFFSET {self.due.retry_limit}"
            self.ledger.engine.execute(f"UPDATE due SET why = NULL WHERE key IN ({later})")

    def _find_due(self, entries: str, *, any_known: bool, everything: bool) -> None:
        """Only here are units hashed, and bases read. A key that the ledger lacks needs neither."""
        missing = """CASE WHEN u."row" IS NULL THEN 'source' WHEN u.counterpart_row IS NULL THEN 'destination' END"""
        unsure = " OR ".join(f"missing = '{side}'" for side in SIDES if not self.ends[side].complete) or "false"
        here, there = (
            self.ends[side].hashed(f"SELECT {ROWS[side]} FROM unsifted WHERE known") if any_known else _NO_HASHES
            for side in SIDES
        )
        known = "key IN (SELECT key FROM unsifted WHERE known)" if any_known else "false"
        self.ledger.engine.execute(f"CREATE OR REPLACE TABLE stored AS FROM {entries} WHERE {known}")
        self.ledger.engine.execute(f"""
            CREATE OR REPLACE TABLE due AS SELECT u.*, l.link AS counterpart, l.open, {missing} AS missing,
                s.print AS source_print, d.print AS destination_print, s.mark AS source_mark,
                d.mark AS destination_mark, l.status = 'failed' AS failed, l.attempted_at AS age,
                if(missing IS NULL, true, coalesce(l.groups ->> 'paired', '') = 'true') AS paired,
                missing IS NOT NULL AND coalesce(u."row", u.counterpart_row) IS NOT NULL AND paired
                    AND (l.groups ->> 'gone') IS NULL AND NOT ({unsure}) AS removal,
                CASE WHEN paired AND ({unsure}) THEN NULL
                    WHEN l.key IS NULL THEN 'new'
                    WHEN {everything} AND missing IS NULL OR u.twice AND l.status <> 'failed' THEN 'changed'
                    WHEN removal AND {self.spec.on_missing != "keep"} AND l.status = 'excluded' THEN 'changed'
                    ELSE {self._why("xor(coalesce(s.print, 0), coalesce(d.print, 0))")} END AS why,
                l.status IN ('excluded', 'removed', 'skipped') AS rests,
                l.status = 'synced' AND why IS NULL AND missing IS NULL AS undigested,
                if(why IS NOT NULL OR failed, l.groups, NULL) AS groups
            FROM unsifted u LEFT JOIN stored l ON l.key = u.key
            LEFT JOIN {here} s ON s."row" = u."row" LEFT JOIN {there} d ON d."row" = u.counterpart_row""")

    def counts(self) -> dict[str, int]:
        found = rows(
            self.ledger.engine,
            """SELECT coalesce(why, CASE WHEN "row" IS NULL THEN NULL WHEN rests OR failed THEN 'resting'
                ELSE 'unchanged' END), count(*), count(*) FILTER (why IS NULL AND failed), count(*) FILTER (undigested)
            FROM due GROUP BY 1""",
        )
        counts = Counter({"unchanged": self.sifted, "resting": 0})
        counts.update({reason: count for reason, count, *_ in found if reason})
        self.resting_failures, self._undigested = (sum(row[place] for row in found) for place in (2, 3))
        return dict(counts)

    def store_digests(self) -> None:
        """For unchanged records that have none, or one that another version of DuckDB has made."""
        if self._undigested:
            digest = "xor(due.digest, stored.fingerprint) AS digest"
            self.ledger.store(f"SELECT stored.* REPLACE ({digest}) FROM stored JOIN due USING (key) WHERE undigested")

    def groups(self) -> Iterator[Iterator[Candidate]]:
        """Records without a key are chosen only once all others are in the ledger."""
        engine = self.ledger.engine
        filled = rows(
            engine, f"SELECT {', '.join(f'bool_or({it})' for it, _ in _GROUPS)} FROM due WHERE why IS NOT NULL"
        )
        for condition, order in compress(_GROUPS, filled[0]):
            yield self._listed(
                "SELECT due.link AS here, NULL AS there, missing, twice, due.key, stored.* EXCLUDE (key) FROM due "
                f"LEFT JOIN stored USING (key) WHERE why IS NOT NULL AND {condition} ORDER BY {order}"
            )
        if not scalar(engine, f"CREATE OR REPLACE TABLE unheld AS FROM {self.unheld}"):
            return
        missing = "'source'" if self.ends[SOURCE].complete else "NULL"
        entries = f"(FROM {self.ledger.sql} l WHERE {IS_UNBORN})"
        prints = self.ends[DESTINATION].hashed(f'SELECT "row" FROM unheld WHERE unborn IN (SELECT key FROM {entries})')
        yield self._listed(
            f"SELECT NULL AS here, d.key AS there, {missing} AS missing, false AS twice, d.unborn AS key, "
            f" l.* EXCLUDE (key) FROM unheld d "
            f'LEFT JOIN {entries} l ON l.key = d.unborn LEFT JOIN {prints} p USING ("row") '
            f'WHERE l.key IS NULL OR {self._why("p.print")} IS NOT NULL ORDER BY d."row"'
        )

    def forget_obsolete(self) -> None:
        """Erases each entry without a key whose record has one by now, or has left the destination."""
        is_unborn = f"starts_with(key, {literal(UNBORN)})"
        any_unborn = f"SELECT EXISTS (FROM {self.ledger.sql} WHERE {is_unborn})"
        if self.ends[DESTINATION].complete and scalar(self.ledger.engine, any_unborn):
            self.ledger.change(transitions.erased, f"{is_unborn} AND key NOT IN (SELECT unborn FROM {self.unheld})")

    @property
    def contents(self) -> str:
        """A query for a text for each record that is looked at, which stands for what both sides hold of it."""
        sides = 'LEFT JOIN seen s USING ("row") LEFT JOIN there d ON d."row" = due.counterpart_row'
        return (
            f"SELECT json_array(due.key, s.digest, d.digest) FROM due {sides} WHERE why IS NOT NULL "
            f'UNION ALL SELECT json_array(key, digest) FROM there SEMI JOIN {self.unheld} USING ("row")'
        )

    @property
    def unheld(self) -> str:
        """A subquery for the destination's records that no key links to, less those that this run removed."""
        held = f"SELECT link FROM {self.ledger.sql} WHERE link IS NOT NULL UNION ALL SELECT link FROM removed"
        end = self.ends[DESTINATION]
        unborn = f"{literal(UNBORN)} || {end.masking.hashed_if(end.layout.link_fields[DESTINATION], 'there.link')}"
        return f'(SELECT "row", key, {unborn} AS unborn FROM there ANTI JOIN ({held}) held ON held.link = there.key)'

    def _why(self, fingerprint: str) -> str:
        return f"""CASE
            WHEN l.open OR l.intent IS NOT NULL THEN 'open'
            WHEN l.status = 'failed' AND (l.groups ->> 'ruling') IS NOT NULL THEN 'open'
            WHEN l.held IS NOT NULL AND l.error_code = '{RecordCode.OUTCOME_UNKNOWN}' THEN NULL
            WHEN {fingerprint} IS DISTINCT FROM l.fingerprint THEN 'changed'
            WHEN l.status = 'failed' AND {self.due.retry} THEN 'retry' END"""

    def _listed(self, query: str) -> Iterator[Candidate]:
        """The query gives the other fields of a candidate, and then its entry's columns."""
        for batch in self.ledger.snapshot(query, BATCH):
            entries = entry_format.from_table(entry_format.whole(batch))
            yield from map(Candidate, entries, *map(values_of, batch.columns[: len(Candidate._fields) - 1]))
