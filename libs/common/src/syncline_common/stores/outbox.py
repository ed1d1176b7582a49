"""Batches of outcomes that are committed, until the tracer has folded them."""

from collections.abc import AsyncIterator, Collection
from datetime import datetime

from pydantic import Field
from pymongo import IndexModel

from syncline_common.service.spans import TraceParent
from syncline_common.stores.documents import Document
from syncline_common.stores.store import Backup, Erasure, Snapshot, Store, Stored, among
from syncline_common.time import clock


class OutboxBatch(Document):
    id: str = Field(alias="_id")
    task_uid: str
    scope: str
    token: int
    event: bytes
    """An encoded RecordOutcomes."""
    publish_at: datetime
    """When a sweep publishes it again, if it is still here."""
    publishes: int = 0
    stored_at: datetime = Field(default_factory=clock.now)
    traceparent: TraceParent


class OutboxBatches(Store[OutboxBatch]):
    name = "outbox"
    backup = Backup.LEDGERS
    sealed = []
    erasure = Erasure.EXPIRES
    deleted_with = ["task"]
    indexes = [IndexModel("task_uid"), IndexModel("publish_at")]

    async def due(self, now: datetime) -> list[OutboxBatch]:
        """Oldest first, without their events."""
        found = await self._docs.find({"publish_at": {"$lte": now}}, {"event": 0}, sort={"publish_at": 1}).to_list(None)
        batches = (self._tried(self._load, stored | {"event": b""}) for stored in found)
        return list(filter(None, batches))

    async def claim(self, batch: OutboxBatch, until: datetime) -> OutboxBatch | None:
        """Gives it with its event, unless another replica has claimed it since it was read."""
        later = {"$set": {"publish_at": until}, "$inc": {"publishes": 1}}
        return await self._change({"_id": batch.id, "publish_at": batch.publish_at}, later)

    async def gone(self, ids: Collection[str]) -> set[str]:
        return set(ids) - set(await self._docs.distinct("_id", {"_id": among(ids)}))

    async def any_of_another_task(self, task_uid: str) -> bool:
        return await self._has({"task_uid": {"$ne": task_uid}})

    async def backlog(self) -> tuple[int, datetime | None]:
        return await self._backlog({}, "stored_at")

    async def for_backup(self, snapshot: Snapshot) -> AsyncIterator[Stored]:
        """A batch that has gone is folded. Its head must not wait for it."""
        for head in snapshot.heads:
            found = set()
            async for batch in self._docs.find({"_id": among(waiting["id"] for waiting in head["outbox"])}):
                found.add(batch["_id"])
                yield batch
            head["outbox"] = [waiting for waiting in head["outbox"] if waiting["id"] in found]
