"""The sessions of browsers and of `syncline login`. Only the digest of a session's secret is stored."""

from collections.abc import AsyncIterable, Collection, Mapping
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field
from pymongo import IndexModel

from syncline_common.stores.documents import Document
from syncline_common.stores.store import Backup, Erasure, Snapshot, Store, Stored, among, given

Via = Literal["console", "command"]


class Person(BaseModel):
    """As the provider described them when they signed in."""

    issuer: str
    subject: str
    groups: list[str]
    """Only those that had a role."""


class Session(Document):
    """It holds no role: each call takes that from its token, or from its person's groups.

    A person's session acts in every workspace that the groups lead to. `workspace` is where it does if none is named.
    """

    digest: str = Field(alias="_id")
    id: str
    owner_id: str
    """The id of its token or its person."""
    name: str
    via: Via
    created_at: datetime
    expires_at: datetime
    person: Person | None = None
    token_hash: str | None = None
    """A keyed hash of its token, because SYNCLINE_ADMIN_TOKEN keeps its id when it is replaced."""


class Sessions(Store[Session]):
    name = "sessions"
    backup = Backup.FIRST
    sealed = []
    erasure = Erasure.NO_RECORDS
    deleted_with = ["workspace"]
    indexes = [
        IndexModel("id", unique=True),
        IndexModel(["owner_id", "created_at"]),
        IndexModel("workspace"),
        IndexModel("person.groups"),
        IndexModel("expires_at", expireAfterSeconds=0),
    ]

    def for_backup(self, snapshot: Snapshot) -> AsyncIterable[Mapping[str, Any]]:
        """None, because a restore would bring back those that were ended since."""
        return self._raw({"_id": among(())})

    async def page(
        self, workspace: str, groups: Collection[str], now: datetime, after: str | None, limit: int
    ) -> list[Session]:
        return await self._page_by_id(_acting_in(workspace, groups, now), after, limit)

    async def end(
        self,
        workspace: str,
        groups: Collection[str],
        now: datetime,
        *,
        session_id: str | None = None,
        owner: str | None = None,
    ) -> list[Session]:
        """One by its id, or all of an owner, who is given by id or by name in any letter case."""
        found = await self._many(_acting_in(workspace, groups, now) | given(id=session_id))
        if owner is not None:
            found = [it for it in found if owner == it.owner_id or owner.casefold() == it.name.casefold()]
        await self._docs.delete_many({"_id": among(session.digest for session in found)})
        return found

    async def end_of_token(self, workspace: str, token_id: str) -> None:
        await self._docs.delete_many({"owner_id": token_id, "workspace": workspace, "person": None})

    async def end_of_people_without(self, issuer: str | None, groups: Collection[str]) -> None:
        admitted = {"person.issuer": issuer, "person.groups": among(groups)}
        await self._docs.delete_many({"person": {"$ne": None}, "$nor": [admitted]})

    async def keep_newest(self, owner_id: str, count: int) -> None:
        older = await self._many({"owner_id": owner_id}, sort={"created_at": -1}, skip=count)
        await self._docs.delete_many({"_id": among(session.digest for session in older)})


def _acting_in(workspace: str, groups: Collection[str], now: datetime) -> Stored:
    """`groups` are those that have a role in the workspace."""
    of_tokens, of_people = {"workspace": workspace, "person": None}, {"person.groups": among(groups)}
    return {"$or": [of_tokens, of_people], "expires_at": {"$gt": now}}
