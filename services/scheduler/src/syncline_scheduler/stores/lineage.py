"""The OpenLineage events of runs, until the receiver has them."""

from datetime import datetime, timedelta

from pydantic import Field
from pymongo import IndexModel

from syncline_common.stores.documents import Document
from syncline_common.stores.store import Backup, Erasure, Store

KEEP_FOR = timedelta(days=1)
KEEP_SENT_FOR = timedelta(minutes=10)
"""So that a scheduler which is behind does not tell of the run again."""


class RunEvents(Document):
    run_id: str = Field(alias="_id")
    task_uid: str
    waiting: list[str]
    """As JSON, in the order in which they are to be sent."""
    count: int = 1
    """Of those, for the index."""
    ended: bool = False
    attempts: int = 0
    due_at: datetime
    expires_at: datetime


class LineageEvents(Store[RunEvents]):
    name = "lineage_events"
    backup = Backup.LAST
    sealed = []
    erasure = Erasure.NO_RECORDS
    deleted_with = ["task"]
    indexes = [
        IndexModel("due_at", partialFilterExpression={"count": {"$gt": 0}}),
        IndexModel("expires_at", expireAfterSeconds=0),
        IndexModel("task_uid"),
    ]

    async def add_end(self, run_id: str, event: str, now: datetime) -> None:
        update = {"$push": {"waiting": event}, "$inc": {"count": 1}}
        await self._change(
            {"_id": run_id, "ended": False}, update | {"$set": {"ended": True, "expires_at": now + KEEP_FOR}}
        )

    async def claim(self, now: datetime, until: datetime) -> RunEvents | None:
        due = {"count": {"$gt": 0}, "due_at": {"$lte": now}}
        return await self._change(due, {"$set": {"due_at": until}, "$inc": {"attempts": 1}}, sort={"due_at": 1})

    async def finish_first(self, claimed: RunEvents, now: datetime) -> None:
        fields = {"due_at": now, "attempts": 0}
        fields |= {"expires_at": now + KEEP_SENT_FOR} if claimed.ended and claimed.count == 1 else {}
        update = {"$pop": {"waiting": -1}, "$inc": {"count": -1}, "$set": fields}
        await self._change({"_id": claimed.run_id, "waiting.0": claimed.waiting[0]}, update)

    async def put_off(self, claimed: RunEvents, until: datetime) -> None:
        await self._set({"_id": claimed.run_id}, {"due_at": until})
