"""Builds an index from the traces, takes erased traces out of it, and merges its runs.

One tracer at a time does that for a scope, under a lease. It adds the new pages before it deletes the old ones, so
breaking off leaves only repeats.
"""

import asyncio
import time
from collections.abc import Collection, Sequence
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.ids import new_uid
from syncline_common.stores.documents import Mode
from syncline_common.stores.ledger_heads import Heads
from syncline_common.stores.mongo import Database
from syncline_common.stores.store import Stored
from syncline_common.stores.tasks import Tasks
from syncline_common.stores.trace_terms import Index, Indexes, TermPages
from syncline_common.stores.traces import Traces
from syncline_tracer.search import pages, terms
from syncline_tracer.search.indexing import MERGE_AFTER, add_run, fields_of, is_mostly_stale, open_index

LEASE = timedelta(seconds=30)
TRACES_AT_ONCE = 2_000
PAGES_AT_ONCE = 200
MERGE_UNDER_LOAD_AFTER = 256
"""Batches. Up to so many, a merge waits until the tracer has caught up with the scope."""
_RETRY_SECONDS = 0.2


class _Lost(Exception):
    """Another holds the lease, or the task is gone."""


async def catch_up(db: Database, task_uids: Collection[str], mode: Mode, seconds: float) -> None:
    """Tends these indexes, or waits for whoever does, for about so long at most."""
    until = time.monotonic() + seconds
    for uid in task_uids:
        while (left := until - time.monotonic()) > 0 and not await tend(db, uid, mode, left):
            await asyncio.sleep(_RETRY_SECONDS)


async def tend(db: Database, task_uid: str, mode: Mode, seconds: float) -> bool:
    """Whether nothing is left to do. A build stops after so many seconds, and the next call goes on with it."""
    if (found := await open_index(db, task_uid, mode)) is None:
        return True
    if (index := await Indexes(db).hold(found.scope, holder := new_uid(), LEASE)) is None:
        return False
    done = False
    try:
        done = await _Held(db, index, holder).tend(time.monotonic() + seconds)
    except _Lost:
        # What it has written since may undo an erasure.
        await Indexes(db).build_anew(index.scope)
    finally:
        await Indexes(db).release(index.scope, holder, done=done)
        if not await Tasks(db).exists(task_uid):
            for store in (TermPages, Indexes):
                await store(db).delete_owned(index.workspace, task_uid=task_uid)
    # The release has cleared a call that came after the last look.
    if await TermPages(db).to_revisit(index, 1):
        await Indexes(db).call_for_upkeep(index.scope)
        return False
    return done


class _Held:
    def __init__(self, db: Database, index: Index, holder: str) -> None:
        self._db, self._index, self._holder, self._pages = db, index, holder, TermPages(db)

    async def tend(self, until: float) -> bool:
        await self._follow_the_task()
        await self._revisit()
        while self._index.building_from is not None:
            await self._build_on(self._index.building_from)
            if time.monotonic() > until:
                return False
        return self._index.batches < MERGE_AFTER or await self._merge(until)

    async def _follow_the_task(self) -> None:
        if (task := await Tasks(self._db).get(self._index.task_uid)) is None:
            raise _Lost
        fields = fields_of(task, self._index.mode)
        if fields != self._index.fields or is_mostly_stale(self._index):
            anew = {"fields": fields.model_dump(), "building_from": b"", "entries": 0, "stale": 0}
            await self._change(anew | {"as_of": task.updated_at}, build=1, generation=1)
        elif task.updated_at != self._index.as_of:
            await self._change({"as_of": task.updated_at})

    async def _build_on(self, place: bytes) -> None:
        index = self._index
        traces, following = await Traces(self._db).lot(index.task_uid, index.mode, place, TRACES_AT_ONCE)
        added = await self._add_entries_of(traces)
        if following is None:
            await self._change({}, rewrites=1)
            await self._pages.delete_earlier_builds(index)
        await self._change({"building_from": following}, entries=added, batches=1)

    async def _add_entries_of(self, traces: Sequence[Stored]) -> int:
        entries = await asyncio.to_thread(lambda: terms.entries(terms.records_of(traces), self._index.fields))
        return await add_run(self._db, self._index, entries)

    async def _revisit(self) -> None:
        """Those traces lose all their entries. One that has been made again since gets its present ones."""
        while asked := await self._pages.to_revisit(self._index, 20):
            ids = list({trace for each in asked for trace in each["revisit"]})
            gone, affected = pa.array(ids, pa.binary()), []
            async for lot in self._pages.in_lots(self._index, PAGES_AT_ONCE):
                affected += await asyncio.to_thread(_holding, lot, gone)
                await self._change({})
            for start in range(0, len(ids), TRACES_AT_ONCE):
                some = ids[start : start + TRACES_AT_ONCE]
                await self._add_entries_of(await Traces(self._db).with_ids(self._index.workspace, some))
            for start in range(0, len(affected), PAGES_AT_ONCE):
                old = await self._pages.with_ids(affected[start : start + PAGES_AT_ONCE])
                await self._pages.add_pages(await asyncio.to_thread(_without, old, gone))
                await self._delete(old)
            await self._pages.delete_pages([each["_id"] for each in asked])

    async def _merge(self, until: float) -> bool:
        waiting = await Heads(self._db).unfolded_batches([self._index.scope])
        if len(waiting) > 1 and self._index.batches < MERGE_UNDER_LOAD_AFTER:
            return False
        counted = self._index.batches
        while runs := pages.to_merge(await self._pages.run_sizes(self._index)):
            old = await self._pages.of_runs(self._index, runs)
            await add_run(self._db, self._index, await asyncio.to_thread(pages.unpack, old))
            await self._delete(old)
            if time.monotonic() > until:
                return False
        await self._change({}, batches=-counted)
        return True

    async def _delete(self, old: Sequence[Stored]) -> None:
        await self._change({}, rewrites=1)
        await self._pages.delete_pages([page["_id"] for page in old])

    async def _change(self, fields: Stored, **raised: int) -> None:
        """It renews the lease too."""
        indexes, scope = Indexes(self._db), self._index.scope
        renewed = await indexes.renew(scope, self._holder, LEASE)
        if not renewed or (changed := await indexes.change(scope, self._holder, fields, raised)) is None:
            raise _Lost
        self._index = changed


def _holding(lot: Sequence[Stored], traces: pa.Array) -> list[object]:
    """The ids of the pages that have any of the traces."""
    hits, start, found = pc.is_in(pages.traces_of(lot), traces), 0, []
    for page in lot:
        count = pages.count_of(page)
        found += [page["_id"]] if hits.slice(start, count).true_count else []
        start += count
    return found


def _without(old: Sequence[Stored], traces: pa.Array) -> list[Stored]:
    fresh = []
    for run in {page["run"] for page in old}:
        own = [page for page in old if page["run"] == run]
        entries = pages.unpack(own)
        shared = {name: value for name, value in own[0].items() if name != "_id"}
        fresh += pages.pack(entries.filter(pc.invert(pc.is_in(entries["trace"], traces))), shared)
    return fresh
