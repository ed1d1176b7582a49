"""The one document that says which version the stored data has."""

from datetime import datetime

from pydantic import Field

from syncline_common.stores.documents import Document
from syncline_common.stores.store import Backup, Erasure, Store
from syncline_common.time import clock


class Stamp(Document):
    id: str = Field("data", alias="_id")
    format: int = 1  # type: ignore[assignment]
    """Any, so that a newer release's stamp can be read and refused."""
    workspace: None = None  # type: ignore[assignment]
    version: int
    restoring: bool = False
    migrated_at: datetime | None = None


class Installation(Store[Stamp]):
    name = "installation"
    backup = Backup.FIRST
    sealed = []
    erasure = Erasure.NO_RECORDS
    deleted_with = []
    indexes = []

    async def stamp(self) -> Stamp | None:
        return await self.get("data")

    async def replace(self, stamp: Stamp) -> None:
        await self._docs.replace_one({"_id": stamp.id}, stamp.dump(), upsert=True)

    async def raise_version(self, version: int) -> None:
        await self._docs.update_one({"_id": "data"}, {"$max": {"version": version, "migrated_at": clock.now()}})
