"""Messages of the bus that could not be handled."""

from collections.abc import Collection
from datetime import datetime

from pydantic import Field

from syncline_common.stores.documents import Document
from syncline_common.stores.store import Backup, Erasure, Store, among


class Parked(Document):
    id: str = Field(alias="_id")
    """A digest of topic, group and body, so that a message which comes again is parked once."""
    workspace: str | None  # type: ignore[assignment]
    """None if the body does not say."""
    task_uid: str | None
    run_id: str | None
    batch_id: str | None
    """Of an outcome batch: its id in the outbox."""
    topic: str
    group: str
    body: bytes
    """Empty for an outcome batch."""
    error: str
    parked_at: datetime
    times: int = 1


class ParkedMessages(Store[Parked]):
    name = "parked"
    backup = Backup.FIRST
    sealed = []
    erasure = Erasure.NO_RECORDS
    deleted_with = ["task", "workspace"]
    indexes = []

    async def park(self, parked: Parked) -> None:
        change = {"$set": parked.model_dump(exclude={"id", "times"}), "$inc": {"times": 1}}
        await self._docs.update_one({"_id": parked.id}, change, upsert=True)

    async def release(self, parked: Parked) -> None:
        """If it has failed again since it was read, it stays."""
        await self._docs.delete_one({"_id": parked.id, "times": parked.times})

    async def batch_ids(self) -> list[str]:
        return await self._docs.distinct("batch_id", {"batch_id": {"$ne": None}})

    async def release_batches(self, ids: Collection[str]) -> None:
        await self._docs.delete_many({"batch_id": among(ids)})

    async def page(self, after: tuple[datetime, str] | None, limit: int) -> list[Parked]:
        """Oldest first, without their bodies."""
        later = (
            {"$or": [{"parked_at": {"$gt": after[0]}}, {"parked_at": after[0], "_id": {"$gt": after[1]}}]}
            if after
            else {}
        )
        found = self._docs.find(later, {"body": 0}, sort={"parked_at": 1, "_id": 1}, limit=limit)
        return [Parked.load(stored | {"body": b""}) async for stored in found]

    async def backlog(self) -> tuple[int, datetime | None]:
        return await self._backlog({}, "parked_at")
