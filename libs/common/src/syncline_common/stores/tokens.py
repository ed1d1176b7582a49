"""API tokens. Only a token's digest is stored."""

from datetime import datetime

from pydantic import Field
from pymongo import IndexModel

from syncline_common.security.roles import Role as Role
from syncline_common.stores.documents import Document
from syncline_common.stores.store import Backup, Erasure, Store


class Token(Document):
    digest: str = Field(alias="_id")
    id: str
    name: str
    role: Role
    created_at: datetime
    expires_at: datetime | None = None


class Tokens(Store[Token]):
    name = "tokens"
    backup = Backup.FIRST
    sealed = []
    erasure = Erasure.NO_RECORDS
    deleted_with = ["workspace"]
    indexes = [IndexModel(["workspace", "id"], unique=True)]

    async def page(self, workspace: str, after: str | None, limit: int) -> list[Token]:
        return await self._page_by_id({"workspace": workspace}, after, limit)

    async def with_id(self, workspace: str, token_id: str) -> Token | None:
        return await self._one({"workspace": workspace, "id": token_id})

    async def valid_admins(self, workspace: str, now: datetime) -> list[Token]:
        return await self._many({"workspace": workspace, "role": "admin", "expires_at": {"$not": {"$lte": now}}})

    async def revoke(self, workspace: str, token_id: str) -> Token | None:
        stored = await self._docs.find_one_and_delete({"workspace": workspace, "id": token_id})
        return Token.load(stored) if stored else None

    async def counts(self) -> dict[str, int]:
        return await self._per_workspace({})
