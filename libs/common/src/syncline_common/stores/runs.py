"""The store of runs: the queue and leases. `run_jobs` and `run_history` have its other parts."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from pymongo import IndexModel
from pymongo.errors import DuplicateKeyError

from syncline_common.stores.documents import Mode
from syncline_common.stores.run_filters import (
    COUNTS_FOR_TASK,
    EARLIEST,
    FOR_EXECUTORS,
    LATEST,
    OPEN,
    QUEUED,
    RUNNING,
    UNDOS,
    VERIFYING,
)
from syncline_common.stores.run_history import BY_TASK_AND_TIME, RunHistory
from syncline_common.stores.run_jobs import JobRuns
from syncline_common.stores.run_models import Error, Run, Status
from syncline_common.stores.store import Backup, Changed, Erasure, Snapshot, Stored, among, from_now, given, has_passed

_EXCLUSIVE = {"kind": {"$in": ["transfer", "upkeep", "job"]}}
"""A task has at most one of these running. A job's steps run beside it, and beside each other."""


@dataclass(frozen=True)
class Holds:
    everything: bool
    workspaces: list[str]
    tasks: list[str]
    in_maintenance: list[str]
    """Workspaces."""

    @property
    def free(self) -> dict[str, Any]:
        """The opposite of `keep`, as a filter on runs."""
        if self.everything:
            return {"_id": {"$in": []}}
        unpaused = {"workspace": {"$nin": self.workspaces}, "$or": [{"task_uid": {"$nin": self.tasks}}, UNDOS]}
        in_window = {"trigger": "scheduled", "workspace": {"$in": self.in_maintenance}}
        return {"$or": [{"kind": "upkeep"}, unpaused], "$nor": [in_window]}

    def keep(self, run: Run) -> bool:
        """Whether the run must stay queued. Those behind it then wait too, since a task's runs start in order."""
        # Upkeep reaches no channel, and an erasure must not wait, so only the pause of all executors stops it.
        rests = run.task_uid in self.tasks and run.options.purpose != "undo"  # an undo has paused its task
        paused = run.kind != "upkeep" and (run.workspace in self.workspaces or rests)
        return self.everything or paused or (run.trigger == "scheduled" and run.workspace in self.in_maintenance)


_LAPSED = FOR_EXECUTORS | RUNNING | has_passed("lease_until")
_WAITING_CALL = {"status": Status.QUEUED, "trigger": "webhook", "started_at": None}
_FIELDS = TypeAdapter(dict[str, Any])


class PoolShare(NamedTuple):
    """The tasks whose runs a pool takes."""

    takes_size_zero: bool
    exceptions: dict[Mode, list[str]]
    """The uids of the tasks for which the opposite holds."""


class Runs(JobRuns, RunHistory):
    name = "runs"
    backup = Backup.RUNS
    sealed = []
    erasure = Erasure.NO_RECORDS
    deleted_with = ["task", "workspace"]
    indexes = [
        # A task has at most one running run, beside the steps of a job.
        IndexModel(
            "task_uid", name="one_running", unique=True, partialFilterExpression={"status": "running"} | _EXCLUSIVE
        ),
        # A job's step makes one run, however many schedulers advance the job.
        IndexModel(
            ["parent.run_id", "parent.slice", "parent.place"],
            unique=True,
            partialFilterExpression={"parent.run_id": {"$exists": True}},
        ),
        # A schedule's slot makes one run, however many schedulers see it.
        IndexModel(["task_uid", "slot"], unique=True, partialFilterExpression={"slot": {"$type": "date"}}),
        IndexModel(["task_uid", "number"]),
        IndexModel(["status", "queued_at"]),
        IndexModel(["status", "workspace", "queued_at"]),
        # At most one scheduled run of a task waits. One that began and was put back does not count.
        IndexModel(
            ["task_uid", "trigger"],
            name="one_scheduled_waits",
            unique=True,
            partialFilterExpression={"status": "queued", "trigger": "scheduled", "started_at": {"$type": "null"}},
        ),
        IndexModel(["workspace", "queued_at", "number", "_id"]),
        IndexModel(BY_TASK_AND_TIME),
        IndexModel(["status", "task_uid"], name="unsettled", partialFilterExpression={"settled": False}),
        IndexModel(["options.purpose", "task_uid"], name="verifying", partialFilterExpression=VERIFYING),
        IndexModel(["status", "ended_at"], name="unnoticed", partialFilterExpression={"noticed": False}),
    ]

    # Queueing and cancelling

    async def add_all(self, runs: Sequence[Run]) -> tuple[list[Run], list[Run]]:
        """Those that were stored, and those that are not needed. One whose id is taken is in neither."""
        refused = await self._add_many([run.dump() for run in runs])
        stored = [run for index, run in enumerate(runs) if index not in refused]
        return stored, [runs[index] for index, keys in refused.items() if "_id" not in keys]

    async def has_queued_upkeep(self, task_uid: str, mode: Mode) -> bool:
        return await self._has(QUEUED | {"task_uid": task_uid, "kind": "upkeep", "mode": mode})

    async def last_upkeep(self, task_uid: str, mode: Mode) -> Run | None:
        return await self._one({"task_uid": task_uid, "kind": "upkeep", "mode": mode}, sort=LATEST)

    async def last_waiting_call(self, task_uid: str) -> Run | None:
        """Of the task's webhook runs that have never begun."""
        return await self._one(_WAITING_CALL | {"task_uid": task_uid}, sort=LATEST)

    async def call_still_waits(self, run_id: str, number: int) -> bool:
        return await self._has(_WAITING_CALL | {"_id": run_id, "number": number})

    async def tasks_with_waiting_slot(self, task_uids: Collection[str]) -> set[str]:
        return await self._tasks_among(task_uids, QUEUED | {"trigger": "scheduled", "started_at": None})

    async def busy_tasks(self, task_uids: Collection[str]) -> set[str]:
        """Those with a run that counts, and is not yet settled."""
        return await self._tasks_among(task_uids, COUNTS_FOR_TASK | {"settled": False, "status": among(Status)})

    async def end_queued(self, run: Run, status: Status, error: Error, now: datetime) -> Run | None:
        """None if it is no longer queued."""
        return await self._change(QUEUED | {"_id": run.id}, {"$set": _ending(status, error, now)})

    async def ask_to_cancel(self, run: Run) -> Run | None:
        """None if it has ended."""
        return await self._change(OPEN | {"_id": run.id}, {"$set": {"cancel_requested": True}})

    async def cancel_queued(self, task_uids: Collection[str], error: Error, now: datetime) -> None:
        """Those that were queued by then. Upkeep goes on."""
        waiting = QUEUED | {"task_uid": among(task_uids), "kind": {"$ne": "upkeep"}, "queued_at": {"$lte": now}}
        await self._docs.update_many(waiting, {"$set": _ending(Status.CANCELLED, error, now)})

    # Claims and leases

    async def waiting_workspaces(self) -> list[str]:
        return await self._docs.distinct("workspace", QUEUED)

    async def count_queued(self, workspace: str, up_to: int | None = None) -> int:
        return await self._docs.count_documents(QUEUED | {"workspace": workspace}, **given(limit=up_to))

    async def slots_held(self) -> dict[tuple[str, bool], int]:
        """By workspace, and by whether they are those for continuous runs."""
        group = {"_id": ["$workspace", {"$eq": ["$continuous", True]}], "runs": {"$sum": 1}}
        found = self._docs.aggregate([{"$match": FOR_EXECUTORS | RUNNING}, {"$group": group}])
        return {(each["_id"][0], each["_id"][1]): each["runs"] async for each in found}

    async def open_runs(self) -> list[Run]:
        """Without upkeep."""
        return await self._many(OPEN | {"kind": {"$ne": "upkeep"}})

    async def running(self) -> list[Run]:
        """Those that count for their tasks."""
        return await self._many(RUNNING | COUNTS_FOR_TASK)

    async def tasks_with_an_executor(self) -> set[str]:
        """A job's steps do not count."""
        return set(await self._docs.distinct("task_uid", RUNNING | {"kind": {"$nin": ["job", "step"]}}))

    async def others_open(self, run: Run, table_uids: Collection[str]) -> list[tuple[str, str]]:
        """The task and the kind of those that belong to its task, or to these tables."""
        which = OPEN | {"task_uid": among([run.task_uid, *table_uids]), "_id": {"$ne": run.id}}
        found = self._docs.find(which, ["task_uid", "kind"], hint=[("status", 1), ("queued_at", 1)])
        return [(each["task_uid"], each["kind"]) async for each in found]

    async def longest_waiting(
        self, workspace: str, holds: Holds, share: PoolShare, but_of: Collection[str], *, ordinary: bool
    ) -> Run | None:
        """Of those that this pool may start. `but_of` are tasks. Unless `ordinary`: only upkeep and continuous runs."""
        which = _startable(holds, share) | {"workspace": workspace, "task_uid": {"$nin": list(but_of)}}
        which |= {} if ordinary else {"$or": [{"kind": "upkeep"}, {"continuous": True}]}
        return await self._one(which, sort={"queued_at": 1}, hint=[("status", 1), ("workspace", 1), ("queued_at", 1)])

    async def may_start(self, run: Run, holds: Holds, share: PoolShare) -> bool:
        return await self._has(_startable(holds, share) | {"_id": run.id})

    async def first_of_task(self, task_uid: str) -> Run | None:
        """Its queued upkeep, or else an undo, since that holds the others up, or else its earliest queued run."""
        queued = FOR_EXECUTORS | QUEUED | {"task_uid": task_uid}
        first = await self._one(queued, sort={"kind": -1, "number": 1})
        return first if first is None or first.kind == "upkeep" else await self._undo_among(queued) or first

    async def claim(self, run: Run, token: int, lease: timedelta, now: datetime) -> Run | None:
        """None if another executor was first, with this run or another of its task."""
        held = {"token": token, "lease_until": from_now(lease), "started_at": {"$ifNull": ["$started_at", now]}}
        with suppress(DuplicateKeyError):
            return await self._change(QUEUED | {"_id": run.id}, [{"$set": RUNNING | held}])
        return None

    async def renew(self, run_id: str, token: int, lease: timedelta) -> Run | None:
        """Like each write below, it misses if the run is no longer held under this fencing token."""
        return await self._change(_held(run_id, token), [{"$set": {"lease_until": from_now(lease)}}])

    def record(self, run_id: str, token: int, **progress: object) -> bool:
        fields = _FIELDS.dump_python(progress)
        return bool(self._blocking.update_one(_held(run_id, token), {"$set": fields}).matched_count)

    async def hand_back(self, run_id: str, token: int) -> bool:
        return await self._set(_held(run_id, token), QUEUED | {"token": None, "lease_until": None})

    async def end(
        self, run_id: str, token: int, status: Status, error: Error | None, idle: bool, now: datetime
    ) -> bool:
        fields = _ending(status, error, now) | {"idle": idle, "lease_until": None, "phases.$[open].status": "failed"}
        ended = await self._docs.update_one(
            _held(run_id, token), {"$set": fields}, array_filters=[{"open.status": "running"}]
        )
        return bool(ended.matched_count)

    def lapsed(self) -> AsyncIterator[Run]:
        """Only the database's clock ends a lease, so a scheduler whose clock is fast cannot take a live run."""
        return self._readable(_LAPSED)

    async def rescue(self, seen: Run, after: Run) -> bool:
        """False if the lease was renewed meanwhile, or another scheduler was first."""
        as_seen = seen.model_dump(by_alias=True, include={"id", "token", "rescues", "cancel_requested"})
        fields = after.model_dump(
            include={"status", "rescues", *(("error", "ended_at", "phases") if after.ended_at else ())}
        )
        return await self._set(_LAPSED | as_seen, fields | {"token": None, "lease_until": None})

    async def demand(self, holds: Holds) -> tuple[dict[str, Mode], dict[str, Mode]]:
        """By task, the mode of its running run; and of the others, that of the first which a free slot would start."""
        running, free = await self._first_modes(RUNNING), await self._first_modes(QUEUED | holds.free)
        return running, {uid: mode for uid, mode in free.items() if uid not in running}

    # The whole store

    async def backlog(self) -> tuple[int, datetime | None]:
        return await self._backlog(QUEUED, "queued_at")

    async def for_backup(self, snapshot: Snapshot) -> AsyncIterator[Stored]:
        """Later runs are left out, because they may hang on a delivery that came too late for the copy."""
        running = set()
        async for run in self._docs.find({"queued_at": {"$lte": snapshot.began}}).sort("_id"):
            if run["status"] == Status.RUNNING and run["kind"] != "job":
                # No executor will hold it after a restore.
                run |= {"status": Status.QUEUED, "token": None, "lease_until": None}
            elif run["status"] == Status.RUNNING:
                if run["task_uid"] in running:
                    raise Changed
                running.add(run["task_uid"])
            if run["status"] == Status.RUNNING and run.get("job"):
                # A job starts a step anew if its run is not in the copy.
                steps = run["job"]["steps"]
                later = {"_id": among(step["run_id"] for step in steps), "queued_at": {"$gt": snapshot.began}}
                left_out = await self._docs.distinct("_id", later)
                run["job"]["steps"] = [step for step in steps if step["run_id"] not in left_out]
            yield run

    async def _tasks_among(self, task_uids: Collection[str], which: Stored) -> set[str]:
        return set(await self._docs.distinct("task_uid", which | {"task_uid": among(task_uids)}) if task_uids else ())

    async def _first_modes(self, which: Stored) -> dict[str, Mode]:
        first = {"_id": "$task_uid", "mode": {"$top": {"sortBy": EARLIEST, "output": "$mode"}}}
        return {uid: it["mode"] for uid, it in (await self._grouped(FOR_EXECUTORS | which, {"$group": first})).items()}


def _held(run_id: str, token: int) -> Stored:
    return RUNNING | {"_id": run_id, "token": token}


def _startable(holds: Holds, share: PoolShare) -> Stored:
    """Any pool takes upkeep, so that an erasure does not wait for a large machine."""
    operator = "$nin" if share.takes_size_zero else "$in"
    taken = [{"mode": mode, "task_uid": {operator: uids}} for mode, uids in share.exceptions.items()]
    return FOR_EXECUTORS | QUEUED | {"$and": [holds.free, {"$or": [{"kind": "upkeep"}, *taken]}]}


def _ending(status: Status, error: Error | None, now: datetime) -> Stored:
    return {"status": status, "error": error and error.model_dump(), "ended_at": now}
