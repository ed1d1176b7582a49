"""An entry of the audit log. It holds no request's body, so no credential and no record's value."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from pymongo import IndexModel

from syncline_common.stores.documents import Document
from syncline_common.stores.store import Backup, Erasure, Store, among, given
from syncline_common.stores.tokens import Role


class Actor(BaseModel):
    """The token or the person, as they were at the time."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    workspace: str
    id: str
    name: str
    role: Role | None
    """Null for a person who was refused because no group of theirs has one."""
    subject: str | None = None
    """What the provider calls the person. Null for a token."""
    session_id: str | None = None


class Change(BaseModel):
    kind: Literal["workspace", "channel", "task", "token", "session"]
    id: str
    effect: Literal["created", "changed", "archived", "deleted", "started", "ended"]
    detail: str | None = None


class AuditView(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    at: datetime
    by: Actor
    method: str
    path: str
    status: int | None = None
    """Null while the call is under way, or if the scheduler died during it."""
    result: str | None = None
    """The id of what the call made, such as a run."""
    changes: list[Change] = []


class AuditEntry(AuditView, Document):
    id: str = Field(alias="_id")
    """Sorts by time."""
    expires_at: datetime


class AuditLog(Store[AuditEntry]):
    name = "audit"
    backup = Backup.FIRST
    sealed = []
    erasure = Erasure.NO_RECORDS
    deleted_with = ["workspace"]
    indexes = [IndexModel(["workspace", "_id"]), IndexModel("expires_at", expireAfterSeconds=0)]

    async def complete(self, entry: AuditEntry) -> None:
        await self._docs.replace_one({"_id": entry.id}, entry.dump())

    async def page(
        self, workspace: str, by: str | None, by_id: str | None, before: str | None, limit: int
    ) -> list[AuditEntry]:
        """Newest first. `by` is the name of a token or a person, in any letter case, or its id."""
        query = given(workspace=workspace, _id=None if before is None else {"$lt": before}, **{"by.id": by_id})
        if by is not None:
            logged = await self._docs.distinct("by.name", {"workspace": workspace})
            names = among(name for name in logged if name.strip().casefold() == by.strip().casefold())
            query["$or"] = [{"by.name": names}, {"by.id": by.strip()}]
        return await self._many(query, sort={"_id": -1}, limit=limit)
