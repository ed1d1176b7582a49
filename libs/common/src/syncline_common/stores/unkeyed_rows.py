"""Failed rows without a key, which have neither a ledger entry nor a trace."""

import hashlib
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Literal

from bson import DatetimeMS
from pydantic import Field
from pymongo import IndexModel, UpdateOne

from syncline_common.stores.documents import Document, Mode
from syncline_common.stores.run_items import FailedRecord
from syncline_common.stores.run_models import Run
from syncline_common.stores.store import Backup, Erasure, Store, among, given

MOST_UNKEYED = 10_000
"""Of one run. Its own list has them all."""


class UnkeyedRow(Document):
    """It stays until a run reads the whole source without meeting it, or a person resolves it."""

    id: str = Field(alias="_id")
    task_uid: str
    mode: Mode
    origin: str | None
    code: str
    message: str
    field: str | None
    value: str | None
    status: Literal["pending", "ignored"]
    attempts: int
    run_id: str
    at: datetime
    mask: list[str] = []
    """The task's, when the row was last met."""


def unkeyed_id(scope: str, row: FailedRecord, repeat: int) -> str:
    """The same in every run that meets the row. `repeat` tells apart the rows of a table, which have no line."""
    said = "\0".join((scope, row.origin or "", row.code, row.message, str(repeat)))
    return hashlib.blake2b(said.encode(errors="replace"), digest_size=16).hexdigest()


class UnkeyedRows(Store[UnkeyedRow]):
    name = "unkeyed_rows"
    backup = Backup.FIRST
    sealed = []
    erasure = Erasure.EXPIRES
    deleted_with = ["task"]
    indexes = [IndexModel(["task_uid", "mode", "at", "_id"])]

    async def settle(self, task_uid: str, mode: Mode, code: str | None, status: str | None, new: str | None) -> None:
        """Gives them a new status. Without one they are forgotten, until a run meets them again."""
        which = given(task_uid=task_uid, mode=mode, code=code, status=status)
        await (self._docs.update_many(which, {"$set": {"status": new}}) if new else self._docs.delete_many(which))

    async def tasks_among(self, task_uids: Collection[str]) -> set[str]:
        return set(await self._docs.distinct("task_uid", {"task_uid": among(task_uids)}))

    async def run_ids(self, task_uid: str, mode: Mode, code: str | None, status: str | None) -> list[str]:
        """Of the runs that last met them."""
        return await self._docs.distinct("run_id", given(task_uid=task_uid, mode=mode, code=code, status=status))

    async def page(
        self,
        task_uids: Collection[str],
        mode: Mode,
        code: str | None,
        statuses: Collection[str],
        before: tuple[int, str],
        limit: int,
    ) -> list[UnkeyedRow]:
        """Newest first. `before` is an `at` in milliseconds, and an id."""
        at, query = (
            DatetimeMS(before[0]),
            given(task_uid=among(task_uids), mode=mode, code=code, status=among(statuses)),
        )
        older = [{"at": {"$lt": at}}, {"at": at, "_id": {"$lt": before[1]}}]
        return await self._many(query | {"$or": older}, sort={"at": -1, "_id": -1}, limit=limit)

    async def counts(self, task_uids: Collection[str], mode: Mode) -> list[tuple[str, str, str, int]]:
        """Task uid, code, status, and how many."""
        groups = {"_id": ["$task_uid", "$code", "$status"], "count": {"$sum": 1}}
        found = self._docs.aggregate([{"$match": {"task_uid": among(task_uids), "mode": mode}}, {"$group": groups}])
        return [(*group["_id"], group["count"]) async for group in found]

    async def forget_before(self, task_uid: str, oldest: datetime) -> None:
        await self._docs.delete_many({"task_uid": task_uid, "at": {"$lt": oldest}})

    def record(self, run: Run, rows: Mapping[str, FailedRecord], mask: list[str], now: datetime) -> None:
        """That the run has met them. They are given by id."""
        new = {"format": 1, "workspace": run.workspace, "task_uid": run.task_uid, "mode": run.mode, "status": "pending"}
        met = {"run_id": run.id, "at": now, "mask": mask}
        updates = [
            UpdateOne(
                {"_id": key},
                {
                    "$setOnInsert": new,
                    "$set": met | row.model_dump(exclude={"chunk", "key", "link"}),
                    "$inc": {"attempts": 1},
                },
                upsert=True,
            )
            for key, row in rows.items()
        ]
        if updates:
            self._blocking.bulk_write(updates, ordered=False)

    def keep_only_those_of(self, run: Run) -> None:
        self._blocking.delete_many({"task_uid": run.task_uid, "mode": run.mode, "run_id": {"$ne": run.id}})
