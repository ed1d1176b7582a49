"""Who holds a link. One counterpart belongs to one key, so that no record silently overwrites another."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from syncline_executor.engine import lent, rows, table, texts
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.ledger import Ledger

ASKED_BEFORE_INDEXING = 2


class Holder(NamedTuple):
    entry: Entry
    present: bool
    """As far as this run can tell, its record is in the source and selected."""


class Holders:
    def __init__(self, ledger: Ledger, is_selected: str | None = None) -> None:
        """`is_selected` is a condition on an entry, if the run has read all of the source."""
        self._ledger, self._engine = ledger, ledger.engine
        self._present = is_selected or "present AND status NOT IN ('removed', 'excluded')"
        self._indexed, self._asked = False, 0
        self.began_empty = not ledger.head.segments

    def others(self, claims: pa.Table | Sequence[tuple[str, str]]) -> dict[str, list[Holder]]:
        """For each claim of a `key` to a `link`, by key: the other keys' entries that have that link."""
        if not len(claims):
            return {}
        with lent(self._engine, "claims", claims if isinstance(claims, pa.Table) else _pairs(claims)):
            holders = self._ledger.with_links("SELECT link FROM claims") or self._holders()
            contested = f"{holders} h JOIN claims c ON h.link = c.link AND h.key <> c.key"
            rivals = rows(self._engine, f"SELECT h.key, c.key, c.link FROM {contested}")
        if not rivals:
            return {}
        with lent(self._engine, "rivals", texts([key for key, _, _ in rivals])):
            entries = self._ledger.of_keys("FROM rivals")
            found = table(self._engine, f"SELECT *, {self._present} AS here FROM {entries}")
        by_link: dict[str | None, list[Holder]] = {}
        for entry, here in zip(entry_format.from_table(found), found["here"].to_pylist(), strict=True):
            by_link.setdefault(entry.link, []).append(Holder(entry, here))
        held = {key: [holder for holder in by_link.get(link, ()) if holder.entry.key != key] for _, key, link in rivals}
        return {key: holders for key, holders in held.items() if holders}

    def learn(self, entries: pa.Table) -> None:
        if self._indexed:
            with lent(self._engine, "learnt", entries.select(["key", "link"]).drop_null()):
                self._engine.execute("INSERT INTO holders FROM learnt")

    def _holders(self) -> str:
        """A run that asks often gets a narrow table. That may hold stale pairs, so the ledger has the last word."""
        self._asked += 1
        if self._asked <= ASKED_BEFORE_INDEXING:
            return self._ledger.sql
        if not self._indexed:
            self._engine.execute(
                f"CREATE OR REPLACE TABLE holders AS SELECT key, link FROM {self._ledger.sql} WHERE link IS NOT NULL"
            )
            self._indexed = True
        return "holders"


def _pairs(pairs: Sequence[tuple[str, str]]) -> pa.Table:
    return pa.table(
        {name: pa.array([pair[place] for pair in pairs], pa.string()) for place, name in enumerate(("key", "link"))}
    )
