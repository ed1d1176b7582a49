"""Each task's place in its source's log. It outlives the task and its channel, until the source's slot is dropped."""

from datetime import datetime, timedelta

from pydantic import Field
from pymongo import ReturnDocument

from syncline_common.stores.documents import Document
from syncline_common.stores.store import Backup, Erasure, Store, Stored, from_now, has_passed

LONGEST_LOOK = timedelta(minutes=2)
"""At a slot, by an executor between two runs."""


class LogSlot(Document):
    name: str = Field(alias="_id")
    """As the source knows it."""
    id: str
    """The task's, for people."""
    task_uid: str
    channel_uid: str
    channel_id: str
    address: str
    sealed: bytes
    """A copy of the channel's spec, by which the source is reached once the channel is gone or leads elsewhere."""
    place: str | None = None
    """The changes before it are in `logged_changes`, or in the ledger."""
    held: int | None = None
    """The bytes of log that the source keeps for it. None: the source keeps nothing."""
    limit: int = 0
    dropped_at: datetime | None = None
    """When it was dropped for holding more than the limit, unless a run has made it again."""
    error: str | None = None
    """Why the last look at it failed."""
    lent: bool = False
    """An executor is moving it on between two runs."""


class LogSlots(Store[LogSlot]):
    name = "log_slots"
    backup = Backup.FIRST
    sealed = ["sealed"]
    erasure = Erasure.NO_RECORDS
    deleted_with = []
    indexes = []

    async def all(self) -> list[LogSlot]:
        return [slot async for slot in self._readable({})]

    async def take_due(self, again_in: timedelta) -> LogSlot | None:
        """One that is to be looked at. No other executor gets it for so long."""
        return await self._change(has_passed("look_at"), [{"$set": {"look_at": from_now(again_in)}}])

    def use(self, slot: LogSlot) -> LogSlot:
        """Stores it, unless it is there, and gives it as it is."""
        own = {name: {"$literal": value} for name, value in slot.model_dump(exclude_unset=True).items()}
        del own["name"]
        lent = {"$gt": [{"$ifNull": ["$lent_until", "$$NOW"]}, "$$NOW"]}
        fields = own | {"format": slot.format, "used_at": "$$NOW", "lent": lent}
        stored = self._blocking.find_one_and_update(
            {"_id": slot.name}, [{"$set": fields}], upsert=True, return_document=ReturnDocument.AFTER
        )
        return LogSlot.load(stored)

    def borrow(self, name: str, unused_for: timedelta, for_at_most: timedelta) -> bool:
        unused = {"_id": name, "$expr": {"$lt": ["$used_at", from_now(-unused_for)]}}
        lent = {"lent_until": from_now(for_at_most), "used_at": "$$NOW"}
        return bool(self._blocking.update_one(unused, [{"$set": lent}]).matched_count)

    def give_back(self, name: str) -> None:
        self._blocking.update_one({"_id": name}, {"$unset": {"lent_until": True}})

    def move(self, slot: LogSlot, place: str) -> bool:
        """False if another has moved or dropped it meanwhile."""
        moved = {"$set": {"place": place, "dropped_at": None}}
        return bool(self._blocking.update_one({"_id": slot.name, "place": slot.place}, moved).matched_count)

    def note(self, name: str, *, again_in: timedelta | None = None, **fields: object) -> None:
        noted: Stored = {field: {"$literal": value} for field, value in fields.items()}
        self._blocking.update_one(
            {"_id": name}, [{"$set": noted | ({"look_at": from_now(again_in)} if again_in else {})}]
        )

    def forget(self, name: str, unused_for: timedelta) -> None:
        """Not while a run that began before its task was deleted may still make the slot again."""
        self._blocking.delete_one({"_id": name, "$expr": {"$lt": ["$used_at", from_now(-unused_for)]}})
