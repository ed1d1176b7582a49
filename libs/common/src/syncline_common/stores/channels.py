"""Saved channels, whose settings are encrypted."""

from datetime import datetime

from pydantic import Field
from pymongo import IndexModel

from syncline_common.stores.documents import Document
from syncline_common.stores.named import NamedStore
from syncline_common.stores.store import Backup, Erasure


class Channel(Document):
    uid: str = Field(alias="_id")
    id: str
    type: str
    name: str | None = None
    sealed: bytes
    """The whole ChannelSpec as JSON, encrypted by the vault."""
    address: str
    """A keyed hash of where the channel points, to notice when it is pointed elsewhere."""
    archived: bool = False
    created_at: datetime
    updated_at: datetime


class Channels(NamedStore[Channel]):
    name = "channels"
    backup = Backup.FIRST
    sealed = ["sealed"]
    erasure = Erasure.NO_RECORDS
    deleted_with = ["workspace"]
    indexes = [IndexModel(["workspace", "id"], unique=True)]

    async def page(self, workspace: str, archived: bool, after: str | None, limit: int) -> list[Channel]:
        return await self._page_by_id({"workspace": workspace, "archived": archived}, after, limit)

    async def editions(self, uids: list[str]) -> dict[str, bytes]:
        """What any edit changes, by uid."""
        return {it["_id"]: it["sealed"] async for it in self._docs.find({"_id": {"$in": uids}}, ["sealed"])}

    def read_uid(self, workspace: str, name: str) -> str | None:
        return (self._blocking.find_one({"workspace": workspace, "id": name}, ["_id"]) or {}).get("_id")

    def read_same_system(self, uid: str | None) -> list[str | None]:
        """The uids of all that point where this one does, with its own."""
        own = self._blocking.find_one({"_id": uid}, {"_id": 0, "workspace": 1, "address": 1, "type": 1})
        return self._blocking.distinct("_id", own) if own and own["address"] else [uid]
