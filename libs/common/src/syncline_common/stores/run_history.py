"""The part of the store of runs that settles, lists, sums up and forgets them."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from bson import DatetimeMS

from syncline_common.stores.run_filters import (
    COUNTS_FOR_TASK,
    EARLIEST,
    ENDED,
    LATEST,
    LISTED,
    OPEN,
    THROUGH,
    VERIFYING,
)
from syncline_common.stores.run_models import Run, Status
from syncline_common.stores.store import Store, Stored, among, given
from syncline_common.time import clock
from syncline_common.time.lag import Following

BY_TASK_AND_TIME = [("task_uid", 1), ("queued_at", 1), ("number", 1), ("_id", 1)]
_DELETED_AT_ONCE = 1_000


@dataclass(frozen=True)
class RunFilter:
    workspace: str
    task_uids: Collection[str]
    statuses: Collection[Status] = ()
    parent: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class RunHistory(Store[Run], abstract=True):
    # After a run's end

    async def tasks_to_settle(self, now: datetime) -> list[tuple[str, str]]:
        return await self._owners(ENDED | {"settled": False, "ended_at": {"$lte": now}})

    async def next_to_settle(self, workspace: str, task_uid: str) -> Run | None:
        return await self._one(ENDED | {"workspace": workspace, "task_uid": task_uid, "settled": False}, sort=EARLIEST)

    async def unsettled(self, task_uids: Collection[str]) -> list[Run]:
        """Those that are no longer queued, in their order."""
        begun = among(status for status in Status if status != Status.QUEUED)
        return await self._many({"task_uid": among(task_uids), "settled": False, "status": begun}, sort=EARLIEST)

    def unnoticed(self, task_uid: str | None) -> AsyncIterator[Run]:
        return self._readable(ENDED | given(noticed=False, task_uid=task_uid), sort={"ended_at": 1})

    async def mark(self, run: Run, done: Literal["settled", "noticed"]) -> None:
        await self._set({"_id": run.id}, {done: True})

    async def forget_old(
        self, task_uid: str, oldest: datetime, oldest_upkeep: datetime, keep_idle: int
    ) -> AsyncIterator[list[str]]:
        """Yields the ids of each batch before it deletes that. A run stays until its task has taken note of it."""
        of_task, idle = {"task_uid": task_uid}, LISTED | {"idle": True}
        old: list[Stored] = [{"ended_at": {"$lt": oldest}}, {"kind": "upkeep", "ended_at": {"$lt": oldest_upkeep}}]
        if extra := await self._docs.find_one(of_task | idle, ["number"], sort=LATEST, skip=keep_idle):
            old.append(idle | {"number": {"$lte": extra["number"]}})
        while found := await self._docs.find(of_task | {"settled": True, "$or": old}, ["_id"]).to_list(
            _DELETED_AT_ONCE
        ):
            yield (run_ids := [run["_id"] for run in found])
            await self._docs.delete_many({"_id": among(run_ids)})

    # History

    async def last_following(self, task_uid: str) -> Following | None:
        run = await self._docs.find_one({"task_uid": task_uid, "following": {"$ne": None}}, ["following"], sort=LATEST)
        return Following(**run["following"]) if run else None

    async def with_ids(self, run_ids: Collection[str]) -> list[Run]:
        return await self._many({"_id": among(run_ids)}) if run_ids else []

    async def any_open(self, run_ids: Collection[str]) -> bool:
        return await self._has({"_id": among(run_ids), "ended_at": None})

    async def undone_by(self, runs: Collection[Run]) -> dict[str, str]:
        """By a run's id, that of its first undo that got through."""
        if not runs:
            return {}
        since = min(run.queued_at for run in runs)
        later = {"task_uid": among({run.task_uid for run in runs}), "queued_at": {"$gte": since}}
        undos = THROUGH | {"options.undoes": among(run.id for run in runs), "options.dry_run": False}
        found = self._docs.find(later | undos, ["options.undoes"], sort=LATEST, hint=BY_TASK_AND_TIME)
        return {undo["options"]["undoes"]: undo["_id"] async for undo in found}

    async def last_begun_between(self, task_uid: str, after: int, before: int) -> Run | None:
        between = {"task_uid": task_uid, "number": {"$gt": after, "$lt": before}, "started_at": {"$ne": None}}
        return await self._one(COUNTS_FOR_TASK | between, sort=LATEST)

    async def last(
        self, task_uid: str, statuses: Collection[Status], before: Run | None = None, idle: bool | None = None
    ) -> Run | None:
        """Of those that count for the task."""
        which = given(task_uid=task_uid, status=among(statuses), number=before and {"$lt": before.number}, idle=idle)
        return await self._one(COUNTS_FOR_TASK | which, sort=LATEST)

    async def page(self, which: RunFilter, before: tuple[int, int, str] | None, limit: int) -> list[Run]:
        """Newest first. `before` is a run's `queued_at` in milliseconds, its number and its id."""
        parts = [_listed(which)]
        if before:
            at, ties = (
                DatetimeMS(before[0]),
                [{"number": {"$lt": before[1]}}, {"number": before[1], "_id": {"$lt": before[2]}}],
            )
            parts.append({"queued_at": {"$lte": at}, "$or": [{"queued_at": {"$lt": at}}, *ties]})
        return await self._many({"$and": parts}, sort={"queued_at": -1, "number": -1, "_id": -1}, limit=limit)

    async def totals(self, which: RunFilter) -> tuple[dict[Status, int], int]:
        """How many real runs have each status, and how many records they wrote."""
        written = {"$add": ["$counts.created", "$counts.modified", "$counts.removed"]}
        # A job's counts are those of its subtasks over again.
        sums = {"runs": {"$sum": 1}, "written": {"$sum": {"$cond": ["$job", 0, written]}}}
        groups = await self._grouped(_listed(which) | {"options.dry_run": False}, {"$group": {"_id": "$status"} | sums})
        return {status: it["runs"] for status, it in groups.items()}, sum(it["written"] for it in groups.values())

    async def activity(
        self, workspace: str, task_uids: Collection[str], edges: list[datetime]
    ) -> dict[datetime, Stored]:
        """The real production runs of transfers and their counts, by the start of the period that queued them."""
        real = _listed(RunFilter(workspace, task_uids, since=edges[0], until=edges[-1])) | COUNTS_FOR_TASK
        buckets = {
            "groupBy": "$queued_at",
            "boundaries": edges,
            "output": _sums("created", "modified", "removed", "failed"),
        }
        return await self._grouped(
            real | {"$or": [{"kind": "transfer"}, {"tables": {"$ne": None}}]}, {"$bucket": buckets}
        )

    async def digest(self, workspace: str, start: datetime, end: datetime) -> dict[str, Stored]:
        """By task, the runs that count and began, and what they wrote."""
        began = {"workspace": workspace, "queued_at": {"$gte": start, "$lt": end}, "started_at": {"$ne": None}}
        sums = _sums("created", "modified", "removed")
        for name, status in (("failed_runs", Status.FAILED), ("partial_runs", Status.PARTIAL_SUCCESS)):
            sums[name] = {"$sum": {"$toInt": {"$eq": ["$status", status]}}}
        return await self._grouped(COUNTS_FOR_TASK | began | {"part": None}, {"$group": {"_id": "$task_uid"} | sums})

    async def is_verified_since(self, task_uid: str, slot: datetime) -> bool:
        """Whether that night has its verification, or an earlier night's has yet to end."""
        return await self._has(VERIFYING | {"task_uid": task_uid, "trigger": "nightly", "$or": [{"slot": slot}, OPEN]})

    async def last_differences(self) -> dict[str, Stored]:
        """By task, the counts of its last verification that got through. A repair without a failure leaves none."""
        through = VERIFYING | THROUGH | {"mode": "production", "parent": None}
        left = {"$cond": [{"$or": ["$options.dry_run", "$counts.failed"]}, "$counts", {}]}
        last = {"_id": "$task_uid", "counts": {"$top": {"sortBy": LATEST, "output": left}}}
        return {uid: it["counts"] for uid, it in (await self._grouped(through, {"$group": last})).items()}

    async def _grouped(self, which: Stored, grouping: Stored) -> dict[Any, Stored]:
        return {group.pop("_id"): group async for group in self._docs.aggregate([{"$match": which}, grouping])}


def _sums(*counts: str) -> Stored:
    return {"runs": {"$sum": 1}} | {name: {"$sum": f"$counts.{name}"} for name in counts}


def _listed(which: RunFilter) -> Stored:
    # As milliseconds, because the driver overflows on the first and last years.
    bounds = {"$gte": which.since, "$lt": which.until}
    period = {operator: DatetimeMS(clock.to_millis(moment)) for operator, moment in bounds.items() if moment}
    narrowed = {"status": among(which.statuses) if which.statuses else None, "parent.run_id": which.parent}
    return LISTED | given(
        workspace=which.workspace, task_uid=among(which.task_uids), queued_at=period or None, **narrowed
    )
