"""What the stores of channels and of tasks share: a person knows each by an id, and can archive it."""

import asyncio
from collections.abc import Collection, Iterable
from typing import ClassVar

from syncline_common.stores.store import Doc, Store, Stored, among, given


class NamedStore(Store[Doc], abstract=True):
    _saved: ClassVar[Stored] = {}
    """Those that people have saved. Others are found only by their id or uid."""

    async def named(self, workspace: str, name: str) -> Doc | None:
        return await self._one({"workspace": workspace, "id": name})

    async def active(self, workspace: str, names: Collection[str] | None = None) -> list[Doc]:
        """Those that are not archived, in the order of their ids."""
        query = {"workspace": workspace, "archived": False} | ({} if names is None else {"id": among(names)})
        return await self._many(query | self._saved, sort={"id": 1})

    async def active_ids(self, workspace: str) -> list[str]:
        return await self._docs.distinct("id", {"workspace": workspace, "archived": False} | self._saved)

    async def by_id(self, workspace: str) -> dict[str, Doc]:
        """With those that are archived."""
        found = await self._docs.find({"workspace": workspace} | self._saved).to_list(None)
        # Parsing thousands of specs would hold up the timer.
        return await asyncio.to_thread(lambda: {stored["id"]: self._load(stored) for stored in found})

    async def ids(self, workspace: str | None = None, uids: Iterable[str | None] | None = None) -> dict[str, str]:
        """By uid."""
        query = given(workspace=workspace, _id=None if uids is None else among(uids))
        return {stored["_id"]: stored["id"] async for stored in self._docs.find(query, ["id"])}

    async def counts(self) -> dict[str, int]:
        """Of the active ones, by workspace."""
        return await self._per_workspace({"archived": {"$ne": True}} | self._saved)
