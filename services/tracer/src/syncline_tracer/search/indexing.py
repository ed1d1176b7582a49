"""What a folded batch adds to its scope's index. Tracers may add at once, since each makes its own run."""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import pyarrow as pa

from syncline_common.ids import new_uid
from syncline_common.stores.documents import Mode, scope_of
from syncline_common.stores.installation import Installation
from syncline_common.stores.mongo import Database
from syncline_common.stores.store import Stored
from syncline_common.stores.tasks import Task, Tasks
from syncline_common.stores.trace_terms import Index, Indexes, Searched, TermPages, owner_of
from syncline_common.stores.traces import Traces
from syncline_common.time import clock
from syncline_tracer.fold import Stamp
from syncline_tracer.search import pages, terms

MERGE_AFTER = 8
"""Batches."""
UPGRADE_TAKES = timedelta(hours=1)
"""So long after a migration, a tracer of the release before may still write traces that no index hears of."""


def fields_of(task: Task, mode: Mode) -> Searched:
    return terms.searched_by(task.in_mode(mode).transfer) if task.in_mode(mode).record else Searched()


async def open_index(db: Database, task_uid: str, mode: Mode) -> Index | None:
    """None if the task is gone. Traces are written only after this, so any that it finds are still to be indexed."""
    scope = scope_of(task_uid, mode)
    while (index := await Indexes(db).get(scope)) is None:
        if (task := await Tasks(db).get(task_uid)) is None:
            return None
        behind = await Traces(db).any_of(task_uid, mode)
        own = {"workspace": task.workspace, "scope": scope, "task_uid": task_uid, "mode": mode}
        standing = {"as_of": task.updated_at, "building_from": b"" if behind else None, "due": behind}
        more = {"fields": fields_of(task, mode), "again_at": await _end_of_upgrade(db)}
        await Indexes(db).add(Index.model_validate(own | standing | more))
    return index


async def _end_of_upgrade(db: Database) -> datetime | None:
    stamp = await Installation(db).stamp()
    end = stamp.migrated_at + UPGRADE_TAKES if stamp and stamp.migrated_at else None
    return end if end and end > clock.now() else None


async def add_run(db: Database, index: Index, entries: pa.Table) -> int:
    """Gives the number of its entries."""
    if not entries.num_rows:
        return 0
    shared = owner_of(index) | {"build": index.build, "run": new_uid()}
    packed = await asyncio.to_thread(pages.pack, entries, shared)
    await TermPages(db).add_pages(packed)
    return sum(page["count"] for page in packed)


def is_mostly_stale(index: Index) -> bool:
    return index.stale > max(index.entries // 2, 4 * pages.PAGE_ENTRIES)


@dataclass
class Additions:
    """Gathers what a batch does to traces, and stores that once they are written."""

    index: Index
    stamp: Stamp
    after: list[pa.Table] = field(default_factory=list)
    before: list[pa.Table] = field(default_factory=list)
    """Both are `terms.RECORDS`."""
    erased: set[bytes] = field(default_factory=set)

    def folded(self, before: list[Stored], after: list[Stored]) -> None:
        """An earlier batch has seen to a trace's terms. A later one, or this one in an attempt that broke off, may
        have left them to this one. So may a build, which can miss a trace that changes under it.
        """
        if self.index.building_from is None:
            earlier = (stored for stored in before if "latest" in stored and stored["latest"]["stamp"] < self.stamp)
            self.before.append(terms.records_of(earlier))
        self.after.append(terms.records_of(after))
        self.erased.update(stored["_id"] for stored in after if stored.get("erased", []) >= self.stamp)

    async def store(self, db: Database) -> bool:
        """False if the batch must be folded again: it may have used former fields, or brought an erased term back."""
        index, (new, stale) = self.index, await asyncio.to_thread(self._difference)
        added = await add_run(db, index, new)
        if self.erased:
            await TermPages(db).ask_to_revisit(index, self.erased)
        due = bool(self.erased) or index.batches + 1 >= MERGE_AFTER or is_mostly_stale(index)
        return await Indexes(db).note_batch(index, added, stale, erases=bool(self.erased), due=due)

    def _difference(self) -> tuple[pa.Table, int]:
        after, before = (
            terms.entries(pa.concat_tables([terms.RECORDS.empty_table(), *side]), self.index.fields)
            for side in (self.after, self.before)
        )
        if not before.num_rows:
            return after, 0
        new = after.join(before, terms.ENTRIES.names, join_type="left anti", use_threads=False)
        return new, max(0, len(before) - len(after) + len(new))
