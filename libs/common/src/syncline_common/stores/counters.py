"""Each task's counters. None gives the same number twice."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pymongo import IndexModel, ReturnDocument, UpdateOne

from syncline_common.stores.store import Backup, Erasure, Store, Stored

RESTORE_GAP = 10**9
"""More runs than a task has after any backup. Their outcomes may still be on the bus, and must count as older."""


class Counters(Store[Stored]):
    name = "counters"
    backup = Backup.LAST
    sealed = []
    erasure = Erasure.NO_RECORDS
    deleted_with = ["task"]
    indexes = [IndexModel("task_uid")]

    async def next(self, workspace: str, task_uid: str, name: Literal["run", "request"]) -> int:
        drawn: Stored = {name: {"$add": [{"$ifNull": [f"${name}", 0]}, 1]}}
        return int((await self._docs.find_one_and_update(**_drawing(workspace, task_uid, drawn)))[name])

    async def next_token(self, workspace: str, task_uid: str) -> int:
        return int((await self._docs.find_one_and_update(**_drawing(workspace, task_uid, _fenced(1))))["fence"])

    def draw_token(self, workspace: str, task_uid: str) -> int:
        counters = self._blocking.find_one_and_update(**_drawing(workspace, task_uid, _fenced(1)))
        assert counters is not None
        return int(counters["fence"])

    async def shut_out_version_1(self) -> None:
        await self._docs.update_many({}, [{"$set": _fenced(0)}])

    async def after_restore(self) -> None:
        await self._docs.update_many({}, [{"$set": _fenced(RESTORE_GAP)}])

    async def number_slots(self, slots: Sequence[tuple[str, str, datetime]]) -> dict[str, int]:
        """A run number for each (workspace, task uid, slot), by uid.

        A bulk write returns no values, so each number is noted beside its slot and read back. Two schedulers may read
        the same one, but then for the same slot, which makes one run. A task that is at another slot is left out.
        """
        if not slots:
            return {}
        draws = []
        for workspace, uid, slot in slots:
            drawn = {"format": 1, "workspace": {"$literal": workspace}, "task_uid": uid}
            steps = [
                {"$set": drawn | {"run": {"$add": [{"$ifNull": ["$run", 0]}, 1]}}},
                {"$set": {"slot": slot, "slot_run": "$run"}},
            ]
            draws.append(UpdateOne({"_id": uid}, steps, upsert=True))
        await self._docs.bulk_write(draws, ordered=False)
        wanted = {uid: slot for _, uid, slot in slots}
        found = await self._docs.find({"_id": {"$in": list(wanted)}}).to_list(None)
        return {each["_id"]: each["slot_run"] for each in found if each.get("slot") == wanted[each["_id"]]}


def _fenced(step: int) -> Stored:
    """Version 1 counts in `token`, and cannot add to a null. So its executors claim no run of a newer ledger."""
    return {"fence": {"$add": [{"$max": ["$fence", "$token", 0]}, step]}, "token": None}


def _drawing(workspace: str, task_uid: str, drawn: Stored) -> Stored:
    update = [{"$set": {"format": 1, "workspace": {"$literal": workspace}, "task_uid": task_uid} | drawn}]
    return {"filter": {"_id": task_uid}, "update": update, "upsert": True, "return_document": ReturnDocument.AFTER}
