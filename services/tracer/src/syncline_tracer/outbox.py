"""Takes outcome batches from the bus, or straight from the outbox when the bus has not brought them."""

import asyncio
import logging
import time
from datetime import datetime, timedelta

from syncline_common.bus.events import RecordOutcomes
from syncline_common.service import spans
from syncline_common.stores.ledger_heads import Heads
from syncline_common.stores.mongo import Database
from syncline_common.stores.outbox import OutboxBatch, OutboxBatches
from syncline_common.stores.parked import ParkedMessages
from syncline_tracer.store import fold_event
from syncline_tracer.yielding import give_way

log = logging.getLogger(__name__)

FIRST_DELAY = timedelta(seconds=10)
LONGEST_DELAY = timedelta(minutes=10)
ABANDONED_AFTER = timedelta(days=1)
"""Far longer than any lease, so that no executor can still be about to list the batch."""


def next_sweep(publishes: int, now: datetime) -> datetime:
    return now + min(FIRST_DELAY * (1 << min(publishes, 16)), LONGEST_DELAY)


class Outbox:
    """The sweep folds a batch itself and publishes nothing, so it works without the bus and cannot flood it."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._batches = OutboxBatches(db)
        self._heads = Heads(db)
        # A consumer that is behind and the sweep go through the same batches. Taking turns, each is folded once.
        self._turn = asyncio.Lock()

    async def receive(self, event: RecordOutcomes, traceparent: str | None = None) -> None:
        async with self._turn:
            if not await self._heads.has_folded(event.workspace, event.scope, event.id, event.sequence):
                began = time.monotonic()
                with spans.about_run(event.run_id), spans.span("fold", traceparent):
                    await fold_event(self._db, event)
                await self._heads.mark_folded(event.workspace, event.scope, event.id)
                await give_way(self._db, event, time.monotonic() - began)
        await self._batches.delete(event.id, event.workspace)

    async def sweep(self, now: datetime) -> None:
        for batch in await self._batches.due(now):
            try:
                await self._settle(batch, now)
            except Exception:
                log.exception("The outcome batch %s could not be folded, and is tried again later", batch.id)
        # Another replica may fold a batch before or after one has parked it.
        if parked := await ParkedMessages(self._db).batch_ids():
            await ParkedMessages(self._db).release_batches(await self._batches.gone(parked))

    async def _settle(self, batch: OutboxBatch, now: datetime) -> None:
        listed, token = await self._heads.lists_batch(batch.workspace, batch.scope, batch.id)
        if listed:
            # Moving its time claims the batch against other replicas, and backs off if folding fails.
            if claimed := await self._batches.claim(batch, next_sweep(batch.publishes, now)):
                await self.receive(RecordOutcomes.decode(claimed.event), claimed.traceparent)
        # A head is made before its first batch, so without one the task has been deleted.
        elif token is None or token > batch.token or now - batch.publish_at > ABANDONED_AFTER:
            await self._batches.delete(batch.id)
