"""The tracer's periodic work on what it has stored: search indexes follow their tasks, and old removals expire."""

import logging
from datetime import datetime, timedelta
from typing import NamedTuple

from syncline_common.stores.documents import MODES, Mode
from syncline_common.stores.ledger_heads import Heads
from syncline_common.stores.mongo import Database
from syncline_common.stores.tasks import Tasks
from syncline_common.stores.trace_summaries import Summaries
from syncline_common.stores.trace_terms import Indexes, TermPages
from syncline_common.stores.traces import Traces
from syncline_common.time import clock
from syncline_tracer.search.indexing import open_index
from syncline_tracer.search.upkeep import tend
from syncline_tracer.stored import order_of

log = logging.getLogger(__name__)

AT_ONCE = 200
SECONDS_FOR_AN_INDEX = 10
"""In one sweep, so that a large build holds up no other task's."""
EXPIRED_AT_ONCE = 5_000
LONGEST_BETWEEN_LOOKS = timedelta(hours=1)


class _Expiry(NamedTuple):
    keep: timedelta
    look_at: datetime


class Housekeeping:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._saved: dict[str, datetime] = {}
        self._expiries: dict[tuple[str, Mode], _Expiry] = {}

    async def sweep(self, now: datetime) -> None:
        saved = await Tasks(self._db).saved_at()
        edited = [uid for uid, at in saved.items() if self._saved.get(uid) != at]
        for start in range(0, len(edited), AT_ONCE):
            await self._follow(edited[start : start + AT_ONCE], now)
        self._saved = saved
        self._expiries = {scope: expiry for scope, expiry in self._expiries.items() if scope[0] in saved}
        for scope, (keep, look_at) in list(self._expiries.items()):
            if look_at <= now:
                self._expiries[scope] = _Expiry(keep, now + min(keep / 10, LONGEST_BETWEEN_LOOKS))
                await expire(self._db, *scope, max(0, clock.to_millis(now) - keep // clock.MILLISECOND))
        await Indexes(self._db).build_again(now)
        for index in await Indexes(self._db).due():
            try:
                await tend(self._db, index.task_uid, index.mode, SECONDS_FOR_AN_INDEX)
            except Exception:
                log.exception("The search index %s could not be kept up, and is tried again later", index.scope)

    async def _follow(self, uids: list[str], now: datetime) -> None:
        tasks = {task.uid: task for task in await Tasks(self._db).with_uids(uids)}
        for uid, task in tasks.items():
            for mode in MODES:
                self._expiries.pop((uid, mode), None)
                if (own := task.in_mode(mode)).record and (keep := own.transfer.keep_removed_for):
                    self._expiries[uid, mode] = _Expiry(keep, now)
        summaries = await Summaries(self._db).of_uids(tasks)
        indexes = await Indexes(self._db).of_scopes([summary.scope for summary in summaries])
        for summary in summaries:
            index = indexes.get(summary.scope) or await open_index(self._db, summary.task_uid, summary.mode)
            if index and index.as_of != tasks[summary.task_uid].updated_at:
                await Indexes(self._db).call_for_upkeep(index.scope)


async def expire(db: Database, task_uid: str, mode: Mode, before: int) -> None:
    """Deletes the traces of the records that were removed before then, in milliseconds."""
    traces, place = Traces(db), order_of(before)
    if not await traces.removed(task_uid, mode, place, None, 1) or not (index := await open_index(db, task_uid, mode)):
        return
    # An earlier outcome that is still on its way would bring a trace back, as if its record had not been removed.
    head = (await Heads(db).without_segments([index.scope])).get(index.scope)
    below_token = min((batch.token for batch in head.outbox), default=head.token + 1) if head else None
    while ids := await traces.removed(task_uid, mode, place, below_token, EXPIRED_AT_ONCE):
        await traces.delete_removed(ids, place)
        await TermPages(db).ask_to_revisit(index, ids)
        await Indexes(db).call_for_upkeep(index.scope)
