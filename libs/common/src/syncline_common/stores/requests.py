"""Requests to change a ledger, which wait for the task's next run."""

from collections.abc import Collection
from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import Field
from pymongo import IndexModel

from syncline_common.stores.documents import Document, Mode, scope_of
from syncline_common.stores.store import Backup, Erasure, Store, among, erase_by_key


class RequestKind(StrEnum):
    RESTART = "restart"
    IGNORE = "ignore"
    RESOLVE = "resolve"
    ERASE = "erase"
    SET_CURSOR = "set_cursor"
    DROP_LINKS = "drop_links"


class Request(Document):
    """A wish to change a ledger. Any run of the task applies it, in order, and deletes it after the commit."""

    id: str = Field(alias="_id")
    task_uid: str
    scope: str
    number: int
    """From the task's counter."""
    kind: RequestKind
    keys: list[str] | None = None
    """None is every record to which the kind applies."""
    state: str | None = None
    """Narrows it to records whose trace is in this state."""
    code: str | None = None
    """Narrows it to failures with this code."""
    status: Literal["pending", "ignored"] | None = None
    """Narrows it to failures with this status."""
    keep_link: bool = False
    """For RESTART: a person says that the linked counterpart is the record's, whatever its match values are now."""
    drop_link: bool = False
    """For RESTART: a person says that a changed counterpart is another record. Without either, it stays in doubt."""
    keep: Literal["source", "destination"] | None = None
    """For RESOLVE in a sync: the side whose values end each conflict. Other failures are left alone."""
    cursor: str | None = None
    """For SET_CURSOR; None clears the cursor."""
    created_at: datetime

    @property
    def mode(self) -> Mode:
        return "production" if self.scope == scope_of(self.task_uid, "production") else "development"


class Requests(Store[Request]):
    name = "requests"
    backup = Backup.FIRST
    sealed = []
    erasure = Erasure.EXPIRES
    deleted_with = ["task"]
    indexes = [IndexModel(["task_uid", "number"])]

    async def sets_cursor(self, task_uid: str, scope: str) -> bool:
        return await self._has({"task_uid": task_uid, "scope": scope, "kind": RequestKind.SET_CURSOR})

    async def oldest_of_each_ledger(self) -> list[Request]:
        """Without their keys."""
        first = {"_id": "$scope", "it": {"$first": "$$ROOT"}}
        found = self._docs.aggregate([{"$project": {"keys": 0}}, {"$sort": {"number": 1}}, {"$group": first}])
        return [request async for group in found if (request := self._tried(Request.load, group["it"]))]

    def read_asked(self, task_uids: Collection[str]) -> set[str]:
        """Those of the tasks for which any waits."""
        return set(self._blocking.distinct("task_uid", {"task_uid": among(task_uids)}))

    def read_waiting(self, task_uid: str, scope: str) -> list[Request]:
        return list(self._read_many({"task_uid": task_uid, "scope": scope}, sort={"number": 1}))

    def finish(self, request: Request) -> None:
        """Once the ledger has it. An erasure then reaches the other stores."""
        if request.kind == RequestKind.ERASE and request.keys:
            erase_by_key(self._blocking.database, request.task_uid, request.keys)
        self._blocking.delete_one({"_id": request.id})
