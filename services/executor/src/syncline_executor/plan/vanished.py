"""Finds the records that have vanished from slices which were read again.

An entry's `slices` lists those that gave its record when they were last read. A whole read of a slice adds itself to
the records that it has, and strikes itself from the others. The last name is not struck but marked, as in `~ROUND
NAME`. Any later slice that has the record clears the mark, so only the round's last slice acts on what is still marked.
A mark of an earlier round counts for nothing until its slice is read again: the record may be back by now.
"""

import pyarrow as pa

from syncline_common.codes import RunCode
from syncline_common.specs.policies import Guard
from syncline_executor.engine import lent, rows, scalar, table
from syncline_executor.ledger.entry import LINKED
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.plan.guards import exceeds, too_many_removals
from syncline_executor.ports.context import Turn
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.source.slices import Slice
from syncline_executor.values.sql import literal

MOST_SLICES = 200
"""A record that is in more is no longer followed, and never removed."""
MOST_LABELS = 100
_NAMES = "list_filter(string_split(coalesce(l.slices, ''), ' '), lambda name: name <> '' AND name[1] <> '~')"
_MARKED = "coalesce(l.slices[1] = '~', false)"


class Vanishing:
    """Of one slice's read."""

    def __init__(self, ledger: Ledger, mapper: Mapper, read: Slice, turn: Turn) -> None:
        self._ledger, self._engine, self._read, self._turn = ledger, ledger.engine, read, turn
        self._removes, self._mark = mapper.spec.on_missing != "keep", literal(f"~{turn.round.id} ")
        query, unread = mapper.query.over(), read.unread
        self._given = scalar(
            self._engine,
            f"CREATE OR REPLACE TABLE given AS SELECT __key AS key, list(DISTINCT {read.of_a_row}) AS names "
            f"FROM {query} WHERE __key IS NOT NULL AND __verdict <> 'excluded' "
            f"AND NOT (__row >= {unread.start} AND __row < {unread.stop}) GROUP BY 1",
        )
        self._whole = self._removes and read.whole and not mapper.has_unreadable_key()
        self._recall()

    def lacks_any(self) -> bool:
        """Whether a record that the slice had before is absent."""
        absent = f"FROM {self._ledger.sql} l ANTI JOIN given USING (key) WHERE {self._had}"
        return self._whole and bool(scalar(self._engine, f"SELECT EXISTS ({absent})"))

    def to_remove(self, guard: Guard | None) -> str | None:
        """A query for the keys that have left the source, if this run can tell by now and there are any."""
        turn = self._turn
        if not (self._whole and turn.is_last and turn.round.whole and self._ledger.head.segments):
            return None
        now = f"(SELECT l.* REPLACE (if(c.key IS NULL, l.slices, c.slices) AS slices) FROM {self._ledger.sql} l "
        now += f"LEFT JOIN ({self._changed}) c USING (key))"
        unfinished = f"{_MARKED} AND NOT present AND (open OR status = 'failed')"
        # A removal that the destination refused has passed the guard before, and so has one that is disabled again.
        first_time = f"{LINKED} AND (present OR status <> 'failed') AND status <> 'removed'"
        if not scalar(
            self._engine,
            f"CREATE OR REPLACE TABLE vanished AS SELECT key, {_NAMES} AS names, {first_time} AS counts FROM {now} l "
            f"WHERE starts_with(slices, {self._mark}) OR {unfinished}",
        ):
            return None
        if guard:
            self._guard(guard, now)
        return "SELECT key FROM vanished"

    def joined(self, entries: str) -> str:
        """The entries, with this slice among theirs. A run that breaks off after a write does not get to `store`."""
        names = f"list_sort(list_distinct(list_concat(if({_MARKED}, [], {_NAMES}), g.names)))"
        slices = f"if(g.key IS NULL OR l.slices = '*', l.slices, array_to_string({names}, ' '))"
        return f"SELECT l.* REPLACE ({slices} AS slices) FROM ({entries}) l LEFT JOIN given g USING (key)"

    def store(self, guard: Guard, label: str | None) -> list[str]:
        """Once the records are written. Returns warnings."""
        turn, engine = self._turn, self._engine
        engine.execute(f"CREATE OR REPLACE TABLE resliced AS {self._changed}")
        self._apply("resliced")
        if not self._ledger.context.store.lasts:
            turn.unstored.update(rows(engine, "SELECT key, slices FROM resliced WHERE known"))
        ((marked, unfollowed),) = rows(
            engine, "SELECT count(*) FILTER (slices[1] = '~'), count(*) FILTER (slices = '*') FROM resliced"
        )
        if label and marked > guard.records and len(turn.round.labels) < MOST_LABELS:
            turn.round.labels[self._read.name] = label
        turn.whole, turn.given = self._whole, self._given
        if unfollowed and self._removes:
            return [f"{unfollowed:,} records are in more than {MOST_SLICES} slices, so on_missing never removes them."]
        return []

    @property
    def _had(self) -> str:
        covered = f"list_filter({_NAMES}, lambda name: {self._read.covers('name')})"
        done_with = f"{_MARKED} AND NOT l.present AND NOT ({LINKED})"
        return f"contains(l.slices, {literal(self._read.name)}) AND NOT ({done_with}) AND len({covered}) > 0"

    @property
    def _changed(self) -> str:
        """A query for the entries whose `slices` this read changes."""
        ledger, struck = self._ledger, self._read.covers("name") if self._whole else "false"
        entries = ledger.sql if self._whole else ledger.of_keys("SELECT key FROM given")
        others = f"if({_MARKED}, [], list_filter({_NAMES}, lambda name: NOT {struck}))"
        return f"""
            SELECT key, before IS NOT NULL AS known, CASE
                WHEN before = '*' OR len(names) > {MOST_SLICES} THEN '*'
                WHEN len(names) = 0 THEN {self._mark} || array_to_string(former, ' ')
                ELSE array_to_string(names, ' ') END AS slices
            FROM (
                SELECT key, l.slices AS before, {_NAMES} AS former,
                    list_sort(list_distinct(list_concat({others}, g.names))) AS names
                FROM {entries} l LEFT JOIN given g USING (key)
                WHERE g.key IS NOT NULL OR {self._whole} AND {self._had}
            ) WHERE slices IS DISTINCT FROM before"""

    def _recall(self) -> None:
        """Each slice of a dry run begins with the stored ledger, which lacks what the earlier ones have found."""
        if found := self._turn.unstored:
            with lent(self._engine, "recalled", pa.table({"key": list(found), "slices": list(found.values())})):
                self._apply("recalled")

    def _apply(self, changes: str) -> None:
        if scalar(self._engine, f"SELECT EXISTS (FROM {changes})"):
            entries = self._ledger.of_keys(f"SELECT key FROM {changes}")
            self._ledger.store(f"SELECT l.* REPLACE (c.slices AS slices) FROM {entries} l JOIN {changes} c USING (key)")

    def _guard(self, guard: Guard, entries: str) -> None:
        """Over all that was read, and over each slice: one empty day among thirty looks as broken as an empty file."""
        removals = scalar(self._engine, "SELECT count(*) FROM vanished WHERE counts")
        if too_many_removals(removals, held := removals + self._turn.round.given + self._given, guard):
            raise _refusal(removals, held, "the slices that were read")
        lost = "SELECT name, count(*) AS lost FROM (SELECT unnest(names) AS name FROM vanished WHERE counts) GROUP BY 1"
        names = f"SELECT unnest({_NAMES}) AS name FROM {entries} l WHERE {LINKED}"
        had = f"SELECT name, count(*) AS had FROM ({names}) GROUP BY 1"
        counted = f"FROM ({lost}) JOIN ({had}) USING (name) WHERE lost > {guard.records} ORDER BY name"
        for each in table(self._engine, counted).to_pylist():
            if exceeds(guard, each["lost"], each["had"]):
                name, _, day = each["name"].partition("/")
                own = self._ledger.context.params.get("loop_value") if name == self._read.name else None
                label = self._turn.round.labels.get(name, str(own or "one slice"))
                raise _refusal(each["lost"], each["had"], day or label)


def _refusal(removals: int, held: int, of: str) -> RunFailed:
    return RunFailed(
        RunCode.REMOVAL_GUARD,
        f"{removals:,} of the {held:,} records of {of} are missing from the source, so nothing was removed. "
        "Check that the source is complete. If they should go, run once with --allow-removals.",
    )
