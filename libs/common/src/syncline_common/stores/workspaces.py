"""A workspace and its settings."""

from collections.abc import AsyncIterator, Collection
from datetime import datetime
from typing import Annotated

from pydantic import Field

from syncline_common.specs.workspace import WorkspaceSpec
from syncline_common.stores.documents import DEFAULT_WORKSPACE, Document, FromJsonText, ToJsonText
from syncline_common.stores.store import Backup, Erasure, Store
from syncline_common.stores.tombstones import Tombstones


class Workspace(Document):
    id: str = Field(alias="_id")
    spec: Annotated[WorkspaceSpec, FromJsonText, ToJsonText] = WorkspaceSpec()
    notify_urls: bytes | None = None
    """The URLs of the notification rules' webhooks, sealed."""
    notify_since: datetime | None = None
    """When those rules last changed."""


class Workspaces(Store[Workspace]):
    name = "workspaces"
    backup = Backup.FIRST
    sealed = ["notify_urls"]
    erasure = Erasure.NO_RECORDS
    deleted_with = ["workspace"]
    indexes = []

    async def load(self, name: str) -> Workspace:
        """One that was never saved has the default settings."""
        return await self.get(name) or Workspace(workspace=name, id=name)

    async def ids(self) -> list[str]:
        stored = {DEFAULT_WORKSPACE, *await self._docs.distinct("_id")}
        return sorted(stored - await Tombstones(self._db).deleted_workspaces(stored))

    async def living(self, names: Collection[str]) -> set[str]:
        """Those of them that exist, and are not being deleted."""
        if others := set(names) - {DEFAULT_WORKSPACE}:
            others = await self.existing(others) - await Tombstones(self._db).deleted_workspaces(others)
        return others | {DEFAULT_WORKSPACE}.intersection(names)

    async def in_maintenance(self, now: datetime) -> list[str]:
        return [workspace.id for workspace in await self._many({}) if workspace.spec.in_maintenance(now)]

    def with_notifications(self) -> AsyncIterator[Workspace]:
        return self._readable({"notify_since": {"$ne": None}})
