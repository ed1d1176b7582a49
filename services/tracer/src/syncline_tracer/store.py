"""Folds an event into MongoDB, safely beside other replicas.

A trace is inserted, or replaced on condition that its revision is still the one that was read. Whoever loses
reads again and folds again, which is harmless for what did get through, because folding twice changes nothing.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar, cast

import bson
import pyarrow as pa
import pyarrow.compute as pc
from bson.raw_bson import RawBSONDocument

from syncline_common.bus import tuples
from syncline_common.bus.events import RecordOutcomes
from syncline_common.bus.outcomes import Outcome, unpack
from syncline_common.ids import trace_id
from syncline_common.service import telemetry
from syncline_common.stores.mongo import Database
from syncline_common.stores.recipes import Recipes
from syncline_common.stores.tasks import Tasks
from syncline_common.stores.trace_summaries import Summaries
from syncline_common.stores.trace_terms import Index, Indexes, TermPages
from syncline_common.stores.traces import Traces
from syncline_common.time import clock
from syncline_tracer import new_traces, summaries
from syncline_tracer.fold import Batch, Folded, fold, start
from syncline_tracer.search.indexing import Additions, open_index
from syncline_tracer.search.terms import RECORDS
from syncline_tracer.search.upkeep import tend
from syncline_tracer.stored import document, owner_fields

SLICE = 500
"""The records that are folded without a pause, and so the longest that a request waits: milliseconds."""
SLICES_AT_ONCE = 2
"""One slice is prepared while MongoDB writes the other. With more writers than cores, it spins on its journal."""
CALL_BYTES = 1 << 20
"""Of the documents in one call. MongoDB takes 16 MB, and logs a call that lasts over a tenth of a second."""
ERASED_AT_ONCE_UP_TO = 5_000_000
"""Entries of a search index. An erasure goes through all of it, so a larger one is left to the sweep."""

Slice = TypeVar("Slice")


async def fold_event(db: Database, event: RecordOutcomes) -> None:
    """Stores the event's effect on the traces. It touches neither the bus nor the outbox."""
    if await Tasks(db).exists(event.task_uid, event.workspace):
        records = await asyncio.to_thread(_with_trace_ids, event)
        await summaries.widen(db, event, records)
        recipe = event.recipe and await Recipes(db).keep(event.workspace, event.task_uid, event.recipe)
        while index := await open_index(db, event.task_uid, event.mode):
            folding = _Folding(db, event, recipe, index)
            await folding.write(records)
            if await folding.additions.store(db):
                if folding.additions.erased and index.entries <= ERASED_AT_ONCE_UP_TO:
                    await tend(db, event.task_uid, event.mode, 0)
                break
        for each in records["state"].filter(pc.equal(records["kind"], "checked")).value_counts().to_pylist():
            telemetry.RECORDS_FOLDED.labels(each["values"]).inc(each["counts"])
    # Deleting a task removes its document first. So either this sees it gone, or the deletion sees these writes.
    if not await Tasks(db).exists(event.task_uid, event.workspace):
        for store in (Traces, Summaries, Recipes, TermPages, Indexes):
            await store(db).delete_owned(event.workspace, task_uid=event.task_uid)


class _Folding:
    def __init__(self, db: Database, event: RecordOutcomes, recipe: str | None, index: Index) -> None:
        self._traces = Traces(db)
        self._owner = owner_fields(event.workspace, event.task_uid, event.mode)
        stamp = [event.token, event.sequence, clock.to_millis(event.at)]
        self._batch = Batch(stamp, event.run_id, event.task_version, recipe)
        self.additions = Additions(index, stamp)

    async def write(self, records: pa.Table) -> None:
        documents, new = await asyncio.to_thread(new_traces.encode, records, self._owner, self._batch)
        taken: list[bytes] = []

        async def insert(some: list[RawBSONDocument]) -> None:
            taken.extend(await self._traces.add_new(some))

        await _in_parallel(insert, _calls(documents))
        traces = records["trace"]
        rest = pc.or_(pc.invert(pc.is_in(traces, new)), pc.is_in(traces, pa.array(taken, pa.binary())))
        self.additions.after.append(records.select(RECORDS.names).filter(pc.invert(rest)))
        await _in_parallel(self._fold_slice, iter(records.filter(rest).sort_by("trace").to_batches(SLICE)))

    async def _fold_slice(self, records: pa.RecordBatch) -> None:
        owner, batch = self._owner, self._batch
        folding = tuples.from_table(Outcome, records, Outcome._fields)
        waiting = dict(zip(records["trace"].to_pylist(), folding, strict=True))
        while waiting:
            found = await self._traces.with_ids(owner["workspace"], waiting)
            missing, replacements, lost, after = waiting.copy(), {}, [], {}
            for stored in found:
                trace = stored["_id"]
                folded = fold(cast(Folded, stored), missing.pop(trace), batch)
                replacement = after[trace] = document(trace, owner, folded, stored["revision"])
                if replacement != stored:
                    replacement["revision"] += 1
                    replacements[trace] = bson.encode(replacement)
            after |= {trace: document(trace, owner, start(outcome, batch), 0) for trace, outcome in missing.items()}
            for some in _calls(bson.encode(after[trace]) for trace in missing):
                lost += await self._traces.add_new(some)
            in_order = iter(replacements)
            for some in _calls(replacements.values()):
                ids = list(islice(in_order, len(some)))
                lost += [] if await self._traces.replace_revisions(ids, some) else ids
            waiting = {trace: waiting[trace] for trace in lost}
            self.additions.folded(
                *([it for it in side if it["_id"] not in waiting] for side in (found, after.values()))
            )


def _with_trace_ids(event: RecordOutcomes) -> pa.Table:
    records, scope = unpack(event.records), event.scope
    traces = pa.array([trace_id(scope, key) for key in records["key"].to_pylist()], pa.binary())
    return records.append_column("trace", traces)


def _calls(documents: Iterable[bytes]) -> Iterator[list[RawBSONDocument]]:
    some, size = [], 0
    for encoded in documents:
        some.append(RawBSONDocument(encoded))
        if (size := size + len(encoded)) >= CALL_BYTES:
            yield some
            some, size = [], 0
    if some:
        yield some


async def _in_parallel(write: Callable[[Slice], Awaitable[None]], slices: Iterator[Slice]) -> None:
    async def work() -> None:
        for each in slices:
            await write(each)

    # All must have ended before an error is raised, or a straggler could write after its task's deletion.
    for error in await asyncio.gather(*(work() for _ in range(SLICES_AT_ONCE)), return_exceptions=True):
        if error:
            raise error
