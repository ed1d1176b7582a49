"""The store of runs: the queue, leases, jobs' progress and history."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from bson import DatetimeMS
from pydantic import TypeAdapter
from pymongo import IndexModel
from pymongo.errors import DuplicateKeyError

from syncline_common.stores.documents import Mode
from syncline_common.stores.run_models import (
    LISTED_KINDS,
    Error,
    JobState,
    Parent,
    Run,
    Status,
    TablesState,
)
from syncline_common.stores.schema_changes import SchemaChange
from syncline_common.stores.store import (
    Backup,
    Changed,
    Erasure,
    Snapshot,
    Store,
    Stored,
    among,
    from_now,
    given,
    has_passed,
)
from syncline_common.time import clock
from syncline_common.time.lag import Following

_FOR_EXECUTORS = {"kind": {"$in": ["transfer", "upkeep", "step"]}}
"""The runs that take a slot."""
_LISTED = {"kind": among(LISTED_KINDS)}
_UNDOS = {"options.purpose": "undo"}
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
        unpaused = {"workspace": {"$nin": self.workspaces}, "$or": [{"task_uid": {"$nin": self.tasks}}, _UNDOS]}
        in_window = {"trigger": "scheduled", "workspace": {"$in": self.in_maintenance}}
        return {"$or": [{"kind": "upkeep"}, unpaused], "$nor": [in_window]}

    def keep(self, run: Run) -> bool:
        """Whether the run must stay queued. Those behind it then wait too, since a task's runs start in order."""
        # Upkeep reaches no channel, and an erasure must not wait, so only the pause of all executors stops it.
        rests = run.task_uid in self.tasks and run.options.purpose != "undo"  # an undo has paused its task
        paused = run.kind != "upkeep" and (run.workspace in self.workspaces or rests)
        return self.everything or paused or (run.trigger == "scheduled" and run.workspace in self.in_maintenance)


_VERIFYING = {"options.purpose": "verify"}
_TRANSFERS = {"options.purpose": among([None, "transfer"])}
_COUNTS_FOR_TASK = _LISTED | _TRANSFERS | {"mode": "production", "options.dry_run": False}
_QUEUED, _RUNNING = {"status": Status.QUEUED}, {"status": Status.RUNNING}
_OPEN = {"status": among([Status.QUEUED, Status.RUNNING])}
_ENDED = {"status": among(status for status in Status if status.ended)}
_LAPSED = _FOR_EXECUTORS | _RUNNING | has_passed("lease_until")
_WAITING_CALL = {"status": Status.QUEUED, "trigger": "webhook", "started_at": None}
_LATEST, _EARLIEST = {"number": -1}, {"number": 1}
_JOB_STATES = ("job", "tables", "undo")
_JOB_PROGRESS = {*_JOB_STATES, "approval", "schema_changes", "loop", "counts", "warnings"}
_JOB_PROGRESS |= {"status", "error", "ended_at", "idle"}
_DELETED_AT_ONCE = 1_000
_FIELDS = TypeAdapter(dict[str, Any])


class PoolShare(NamedTuple):
    """The tasks whose runs a pool takes."""

    takes_size_zero: bool
    exceptions: dict[Mode, list[str]]
    """The uids of the tasks for which the opposite holds."""


@dataclass(frozen=True)
class RunFilter:
    workspace: str
    task_uids: Collection[str]
    statuses: Collection[Status] = ()
    parent: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class Runs(Store[Run]):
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
        IndexModel(["task_uid", "queued_at", "number", "_id"]),
        IndexModel(["status", "task_uid"], name="unsettled", partialFilterExpression={"settled": False}),
        IndexModel(["options.purpose", "task_uid"], name="verifying", partialFilterExpression=_VERIFYING),
        IndexModel(["status", "ended_at"], name="unnoticed", partialFilterExpression={"noticed": False}),
    ]

    # Queueing and cancelling

    async def add_all(self, runs: Sequence[Run]) -> tuple[list[Run], list[Run]]:
        """Those that were stored, and those that are not needed. One whose id is taken is in neither."""
        refused = await self._add_many([run.dump() for run in runs])
        stored = [run for index, run in enumerate(runs) if index not in refused]
        return stored, [runs[index] for index, keys in refused.items() if "_id" not in keys]

    async def has_queued_upkeep(self, task_uid: str, mode: Mode) -> bool:
        return await self._has(_QUEUED | {"task_uid": task_uid, "kind": "upkeep", "mode": mode})

    async def last_upkeep(self, task_uid: str, mode: Mode) -> Run | None:
        return await self._one({"task_uid": task_uid, "kind": "upkeep", "mode": mode}, sort=_LATEST)

    async def last_waiting_call(self, task_uid: str) -> Run | None:
        """Of the task's webhook runs that have never begun."""
        return await self._one(_WAITING_CALL | {"task_uid": task_uid}, sort=_LATEST)

    async def call_still_waits(self, run_id: str, number: int) -> bool:
        return await self._has(_WAITING_CALL | {"_id": run_id, "number": number})

    async def tasks_with_waiting_slot(self, task_uids: Collection[str]) -> set[str]:
        return await self._tasks_among(task_uids, _QUEUED | {"trigger": "scheduled", "started_at": None})

    async def busy_tasks(self, task_uids: Collection[str]) -> set[str]:
        """Those with a run that counts, and is not yet settled."""
        return await self._tasks_among(task_uids, _COUNTS_FOR_TASK | {"settled": False, "status": among(Status)})

    async def end_queued(self, run: Run, status: Status, error: Error, now: datetime) -> Run | None:
        """None if it is no longer queued."""
        return await self._change(_QUEUED | {"_id": run.id}, {"$set": _ending(status, error, now)})

    async def ask_to_cancel(self, run: Run) -> Run | None:
        """None if it has ended."""
        return await self._change(_OPEN | {"_id": run.id}, {"$set": {"cancel_requested": True}})

    async def cancel_queued(self, task_uids: Collection[str], error: Error, now: datetime) -> None:
        """Those that were queued by then. Upkeep goes on."""
        waiting = _QUEUED | {"task_uid": among(task_uids), "kind": {"$ne": "upkeep"}, "queued_at": {"$lte": now}}
        await self._docs.update_many(waiting, {"$set": _ending(Status.CANCELLED, error, now)})

    # Claims and leases

    async def waiting_workspaces(self) -> list[str]:
        return await self._docs.distinct("workspace", _QUEUED)

    async def count_queued(self, workspace: str, up_to: int | None = None) -> int:
        return await self._docs.count_documents(_QUEUED | {"workspace": workspace}, **given(limit=up_to))

    async def slots_held(self) -> dict[tuple[str, bool], int]:
        """By workspace, and by whether they are those for continuous runs."""
        group = {"_id": ["$workspace", {"$eq": ["$continuous", True]}], "runs": {"$sum": 1}}
        found = self._docs.aggregate([{"$match": _FOR_EXECUTORS | _RUNNING}, {"$group": group}])
        return {(each["_id"][0], each["_id"][1]): each["runs"] async for each in found}

    async def open_runs(self) -> list[Run]:
        """Without upkeep."""
        return await self._many(_OPEN | {"kind": {"$ne": "upkeep"}})

    async def running(self) -> list[Run]:
        """Those that count for their tasks."""
        return await self._many(_RUNNING | _COUNTS_FOR_TASK)

    async def tasks_with_an_executor(self) -> set[str]:
        """A job's steps do not count."""
        return set(await self._docs.distinct("task_uid", _RUNNING | {"kind": {"$nin": ["job", "step"]}}))

    async def others_open(self, run: Run, table_uids: Collection[str]) -> list[tuple[str, str]]:
        """The task and the kind of those that belong to its task, or to these tables."""
        which = _OPEN | {"task_uid": among([run.task_uid, *table_uids]), "_id": {"$ne": run.id}}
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
        queued = _FOR_EXECUTORS | _QUEUED | {"task_uid": task_uid}
        first = await self._one(queued, sort={"kind": -1, "number": 1})
        return first if first is None or first.kind == "upkeep" else await self._undo_among(queued) or first

    async def claim(self, run: Run, token: int, lease: timedelta, now: datetime) -> Run | None:
        """None if another executor was first, with this run or another of its task."""
        held = {"token": token, "lease_until": from_now(lease), "started_at": {"$ifNull": ["$started_at", now]}}
        with suppress(DuplicateKeyError):
            return await self._change(_QUEUED | {"_id": run.id}, [{"$set": _RUNNING | held}])
        return None

    async def renew(self, run_id: str, token: int, lease: timedelta) -> Run | None:
        """Like each write below, it misses if the run is no longer held under this fencing token."""
        return await self._change(_held(run_id, token), [{"$set": {"lease_until": from_now(lease)}}])

    def record(self, run_id: str, token: int, **progress: object) -> bool:
        fields = _FIELDS.dump_python(progress)
        return bool(self._blocking.update_one(_held(run_id, token), {"$set": fields}).matched_count)

    async def hand_back(self, run_id: str, token: int) -> bool:
        return await self._set(_held(run_id, token), _QUEUED | {"token": None, "lease_until": None})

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
        running, free = await self._first_modes(_RUNNING), await self._first_modes(_QUEUED | holds.free)
        return running, {uid: mode for uid, mode in free.items() if uid not in running}

    # Jobs

    async def job_or_subtask(self, run_id: str) -> Run | None:
        return await self._one({"_id": run_id, "$or": [{"kind": "job"}, {"parent": {"$ne": None}}]})

    async def jobs_to_advance(self) -> list[str]:
        """The ids of those that are running, or have left something open."""
        running = await self._docs.distinct("_id", _RUNNING | {"kind": "job"})
        return list(dict.fromkeys([*running, *filter(None, await self._docs.distinct("parent.run_id", _OPEN))]))

    async def tasks_with_queued_jobs(self) -> list[str]:
        return await self._docs.distinct("task_uid", _QUEUED | {"kind": "job"})

    async def next_job(self, task_uid: str) -> Run | None:
        """The earliest queued one, unless another is running."""
        of_job = {"task_uid": task_uid, "kind": "job"}
        if await self._has(of_job | _RUNNING):
            return None
        return await self._undo_among(of_job | _QUEUED) or await self._one(of_job | _QUEUED, sort=_EARLIEST)

    async def _undo_among(self, queued: Stored) -> Run | None:
        return await self._one(queued | _UNDOS, sort=_EARLIEST)

    async def running_job_of(self, task_uid: str) -> Run | None:
        """Unless it is an undo."""
        return await self._one(_RUNNING | {"task_uid": task_uid, "kind": "job", "undo": None})

    async def with_all_under(self, run: Run) -> list[Run]:
        """The run, and those that it has invoked at any depth."""
        found, jobs = [run], [run.id] * (run.kind == "job")
        while jobs:
            level = await self._many({"parent.run_id": among(jobs), **_LISTED})
            found, jobs = found + level, [each.id for each in level if each.kind == "job"]
        return found

    async def start_job(self, run: Run, task_version: int, job: JobState | TablesState | None, now: datetime) -> bool:
        """False if another run of the job has just started."""
        started = {"started_at": now, "trigger_date": run.triggered_at, "task_version": task_version}
        with suppress(DuplicateKeyError):
            state = {"job" if isinstance(job, JobState) else "tables": job and job.model_dump()}
            await self._set(_QUEUED | {"_id": run.id}, _RUNNING | started | state)
            return True
        return False

    async def running_job(self, run_id: str) -> Run | None:
        return await self._one(_RUNNING | {"_id": run_id, "kind": "job"})

    async def save_job(self, run: Run, revision: int) -> bool:
        """False if another scheduler has changed it since that revision."""
        as_seen = {"_id": run.id} | {f"{name}.revision": revision for name in _JOB_STATES if getattr(run, name)}
        return await self._set(_RUNNING | as_seen, run.model_dump(include=_JOB_PROGRESS))

    async def of_step(self, step: Parent) -> Run | None:
        return await self._one({"parent.run_id": step.run_id, "parent.slice": step.slice, "parent.place": step.place})

    async def open_subtasks(self, job_id: str) -> list[Run]:
        return await self._many(_OPEN | {"parent.run_id": job_id})

    async def count_queued_under(self, run_id: str) -> int:
        return await self._docs.count_documents(
            _QUEUED | {"parent.run_id": run_id}, hint=[("status", 1), ("queued_at", 1)]
        )

    async def passes_under(self, run_id: str) -> list[Stored]:
        """What the order of tables needs of their runs. Parsing thousands in full would take too long."""
        fields = dict.fromkeys(("parent.place", "status", "counts", "error", "warnings", "started_at", "ended_at"), 1)
        found = self._docs.find({"parent.run_id": run_id, "kind": "transfer"}, fields | {"phases": {"$slice": -1}})
        return await found.to_list(None)

    async def schema_changes_under(self, run_id: str) -> list[SchemaChange]:
        changing = {"parent.run_id": run_id, "schema_changes.0": {"$exists": True}}
        runs = await self._docs.find(changing, ["queued_at", "schema_changes"]).to_list(None)
        runs.sort(key=lambda run: run["queued_at"])
        return [SchemaChange(**change) for run in runs for change in run["schema_changes"]]

    async def jobs_awaited_by(self, task_uid: str) -> list[str]:
        """The uids of the jobs that the task's running run has invoked, and that have not ended."""
        running = await self._docs.find_one(_RUNNING | {"task_uid": task_uid, "kind": "job"}, ["_id"])
        return (
            await self._docs.distinct("task_uid", _OPEN | {"kind": "job", "parent.run_id": running["_id"]})
            if running
            else []
        )

    async def jobs_above(self, run_ids: Collection[str]) -> set[str]:
        return set(await self._docs.distinct("parent.runs", {"_id": among(run_ids)}))

    def read_under(self, task_uid: str, run_id: str | None) -> list[str]:
        """The ids of the task's runs that are this run, or that it invoked at any depth."""
        return self._blocking.distinct("_id", {"task_uid": task_uid, "$or": [{"_id": run_id}, {"parent.runs": run_id}]})

    # Approvals

    async def previewed_under(self, run_id: str) -> list[Run]:
        return await self._many({"parent.run_id": run_id, "approval": {"$ne": None}})

    async def awaiting_approval(self, task_uid: str) -> list[Run]:
        return await self._many(_ENDED | {"task_uid": task_uid, "approval.state": "pending"}, sort=_LATEST)

    async def close_approvals(self, run_ids: Collection[str], **fields: object) -> bool:
        """False if none of them was pending."""
        closed = {f"approval.{name}": value for name, value in fields.items()}
        pending = {"_id": among(run_ids), "approval.state": "pending"}
        return bool((await self._docs.update_many(pending, {"$set": closed})).matched_count)

    async def note_approved_run(self, run: Run) -> None:
        await self._set({"_id": run.previewed, "approval.state": "approved"}, {"approval.run": run.id})

    # After a run's end

    async def tasks_to_settle(self, now: datetime) -> list[tuple[str, str]]:
        return await self._owners(_ENDED | {"settled": False, "ended_at": {"$lte": now}})

    async def next_to_settle(self, workspace: str, task_uid: str) -> Run | None:
        return await self._one(
            _ENDED | {"workspace": workspace, "task_uid": task_uid, "settled": False}, sort=_EARLIEST
        )

    async def unsettled(self, task_uids: Collection[str]) -> list[Run]:
        """Those that are no longer queued, in their order."""
        begun = among(status for status in Status if status != Status.QUEUED)
        return await self._many({"task_uid": among(task_uids), "settled": False, "status": begun}, sort=_EARLIEST)

    def unnoticed(self, task_uid: str | None) -> AsyncIterator[Run]:
        return self._readable(_ENDED | given(noticed=False, task_uid=task_uid), sort={"ended_at": 1})

    async def mark(self, run: Run, done: Literal["settled", "noticed"]) -> None:
        await self._set({"_id": run.id}, {done: True})

    async def forget_old(
        self, task_uid: str, oldest: datetime, oldest_upkeep: datetime, keep_idle: int
    ) -> AsyncIterator[list[str]]:
        """Yields the ids of each batch before it deletes that. A run stays until its task has taken note of it."""
        of_task, idle = {"task_uid": task_uid}, _LISTED | {"idle": True}
        old: list[Stored] = [{"ended_at": {"$lt": oldest}}, {"kind": "upkeep", "ended_at": {"$lt": oldest_upkeep}}]
        if extra := await self._docs.find_one(of_task | idle, ["number"], sort=_LATEST, skip=keep_idle):
            old.append(idle | {"number": {"$lte": extra["number"]}})
        while found := await self._docs.find(of_task | {"settled": True, "$or": old}, ["_id"]).to_list(
            _DELETED_AT_ONCE
        ):
            yield (run_ids := [run["_id"] for run in found])
            await self._docs.delete_many({"_id": among(run_ids)})

    # History

    async def last_following(self, task_uid: str) -> Following | None:
        run = await self._docs.find_one({"task_uid": task_uid, "following": {"$ne": None}}, ["following"], sort=_LATEST)
        return Following(**run["following"]) if run else None

    async def with_ids(self, run_ids: Collection[str]) -> list[Run]:
        return await self._many({"_id": among(run_ids)}) if run_ids else []

    async def any_open(self, run_ids: Collection[str]) -> bool:
        return await self._has({"_id": among(run_ids), "ended_at": None})

    async def last_begun_between(self, task_uid: str, after: int, before: int) -> Run | None:
        between = {"task_uid": task_uid, "number": {"$gt": after, "$lt": before}, "started_at": {"$ne": None}}
        return await self._one(_COUNTS_FOR_TASK | between, sort=_LATEST)

    async def last(
        self, task_uid: str, statuses: Collection[Status], before: Run | None = None, idle: bool | None = None
    ) -> Run | None:
        """Of those that count for the task."""
        which = given(task_uid=task_uid, status=among(statuses), number=before and {"$lt": before.number}, idle=idle)
        return await self._one(_COUNTS_FOR_TASK | which, sort=_LATEST)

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
        real = _listed(RunFilter(workspace, task_uids, since=edges[0], until=edges[-1])) | _COUNTS_FOR_TASK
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
        return await self._grouped(_COUNTS_FOR_TASK | began | {"part": None}, {"$group": {"_id": "$task_uid"} | sums})

    async def is_verified_since(self, task_uid: str, slot: datetime) -> bool:
        """Whether that night has its verification, or an earlier night's has yet to end."""
        return await self._has(
            _VERIFYING | {"task_uid": task_uid, "trigger": "nightly", "$or": [{"slot": slot}, _OPEN]}
        )

    async def last_differences(self) -> dict[str, Stored]:
        """By task, the counts of its last verification that got through. A repair without a failure leaves none."""
        through = _VERIFYING | {
            "mode": "production",
            "parent": None,
            "status": among([Status.SUCCESS, Status.PARTIAL_SUCCESS]),
        }
        left = {"$cond": [{"$or": ["$options.dry_run", "$counts.failed"]}, "$counts", {}]}
        last = {"_id": "$task_uid", "counts": {"$top": {"sortBy": _LATEST, "output": left}}}
        return {uid: it["counts"] for uid, it in (await self._grouped(through, {"$group": last})).items()}

    async def backlog(self) -> tuple[int, datetime | None]:
        return await self._backlog(_QUEUED, "queued_at")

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
        first = {"_id": "$task_uid", "mode": {"$top": {"sortBy": _EARLIEST, "output": "$mode"}}}
        return {uid: it["mode"] for uid, it in (await self._grouped(_FOR_EXECUTORS | which, {"$group": first})).items()}

    async def _grouped(self, which: Stored, grouping: Stored) -> dict[Any, Stored]:
        return {group.pop("_id"): group async for group in self._docs.aggregate([{"$match": which}, grouping])}


def _held(run_id: str, token: int) -> Stored:
    return _RUNNING | {"_id": run_id, "token": token}


def _startable(holds: Holds, share: PoolShare) -> Stored:
    """Any pool takes upkeep, so that an erasure does not wait for a large machine."""
    operator = "$nin" if share.takes_size_zero else "$in"
    taken = [{"mode": mode, "task_uid": {operator: uids}} for mode, uids in share.exceptions.items()]
    return _FOR_EXECUTORS | _QUEUED | {"$and": [holds.free, {"$or": [{"kind": "upkeep"}, *taken]}]}


def _ending(status: Status, error: Error | None, now: datetime) -> Stored:
    return {"status": status, "error": error and error.model_dump(), "ended_at": now}


def _sums(*counts: str) -> Stored:
    return {"runs": {"$sum": 1}} | {name: {"$sum": f"$counts.{name}"} for name in counts}


def _listed(which: RunFilter) -> Stored:
    # As milliseconds, because the driver overflows on the first and last years.
    bounds = {"$gte": which.since, "$lt": which.until}
    period = {operator: DatetimeMS(clock.to_millis(moment)) for operator, moment in bounds.items() if moment}
    narrowed = {"status": among(which.statuses) if which.statuses else None, "parent.run_id": which.parent}
    return _LISTED | given(
        workspace=which.workspace, task_uid=among(which.task_uids), queued_at=period or None, **narrowed
    )
