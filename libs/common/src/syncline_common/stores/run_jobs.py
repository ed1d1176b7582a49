"""The part of the store of runs that jobs, tasks of many tables and approvals use."""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime

from pymongo.errors import DuplicateKeyError

from syncline_common.stores.run_filters import EARLIEST, ENDED, LATEST, LISTED, OPEN, QUEUED, RUNNING, UNDOS
from syncline_common.stores.run_models import JobState, Parent, Run, TablesState
from syncline_common.stores.schema_changes import SchemaChange
from syncline_common.stores.store import Store, Stored, among

_JOB_STATES = ("job", "tables", "undo")
_JOB_PROGRESS = {*_JOB_STATES, "approval", "schema_changes", "loop", "counts", "warnings"}
_JOB_PROGRESS |= {"status", "error", "ended_at", "idle"}


class JobRuns(Store[Run], abstract=True):
    # Jobs

    async def job_or_subtask(self, run_id: str) -> Run | None:
        return await self._one({"_id": run_id, "$or": [{"kind": "job"}, {"parent": {"$ne": None}}]})

    async def jobs_to_advance(self) -> list[str]:
        """The ids of those that are running, or have left something open."""
        running = await self._docs.distinct("_id", RUNNING | {"kind": "job"})
        return list(dict.fromkeys([*running, *filter(None, await self._docs.distinct("parent.run_id", OPEN))]))

    async def tasks_with_queued_jobs(self) -> list[str]:
        return await self._docs.distinct("task_uid", QUEUED | {"kind": "job"})

    async def next_job(self, task_uid: str) -> Run | None:
        """The earliest queued one, unless another is running."""
        of_job = {"task_uid": task_uid, "kind": "job"}
        if await self._has(of_job | RUNNING):
            return None
        return await self._undo_among(of_job | QUEUED) or await self._one(of_job | QUEUED, sort=EARLIEST)

    async def _undo_among(self, queued: Stored) -> Run | None:
        return await self._one(queued | UNDOS, sort=EARLIEST)

    async def running_job_of(self, task_uid: str) -> Run | None:
        """Unless it is an undo."""
        return await self._one(RUNNING | {"task_uid": task_uid, "kind": "job", "undo": None})

    async def with_all_under(self, run: Run) -> list[Run]:
        """The run, and those that it has invoked at any depth."""
        found, jobs = [run], [run.id] * (run.kind == "job")
        while jobs:
            level = await self._many({"parent.run_id": among(jobs), **LISTED})
            found, jobs = found + level, [each.id for each in level if each.kind == "job"]
        return found

    async def start_job(self, run: Run, task_version: int, job: JobState | TablesState | None, now: datetime) -> bool:
        """False if another run of the job has just started."""
        started = {"started_at": now, "trigger_date": run.triggered_at, "task_version": task_version}
        with suppress(DuplicateKeyError):
            state = {"job" if isinstance(job, JobState) else "tables": job and job.model_dump()}
            await self._set(QUEUED | {"_id": run.id}, RUNNING | started | state)
            return True
        return False

    async def running_job(self, run_id: str) -> Run | None:
        return await self._one(RUNNING | {"_id": run_id, "kind": "job"})

    async def save_job(self, run: Run, revision: int) -> bool:
        """False if another scheduler has changed it since that revision."""
        as_seen = {"_id": run.id} | {f"{name}.revision": revision for name in _JOB_STATES if getattr(run, name)}
        return await self._set(RUNNING | as_seen, run.model_dump(include=_JOB_PROGRESS))

    async def of_step(self, step: Parent) -> Run | None:
        return await self._one({"parent.run_id": step.run_id, "parent.slice": step.slice, "parent.place": step.place})

    async def open_subtasks(self, job_id: str) -> list[Run]:
        return await self._many(OPEN | {"parent.run_id": job_id})

    async def count_queued_under(self, run_id: str) -> int:
        return await self._docs.count_documents(
            QUEUED | {"parent.run_id": run_id}, hint=[("status", 1), ("queued_at", 1)]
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
        running = await self._docs.find_one(RUNNING | {"task_uid": task_uid, "kind": "job"}, ["_id"])
        return (
            await self._docs.distinct("task_uid", OPEN | {"kind": "job", "parent.run_id": running["_id"]})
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
        return await self._many(ENDED | {"task_uid": task_uid, "approval.state": "pending"}, sort=LATEST)

    async def close_approvals(self, run_ids: Collection[str], **fields: object) -> bool:
        """False if none of them was pending."""
        closed = {f"approval.{name}": value for name, value in fields.items()}
        pending = {"_id": among(run_ids), "approval.state": "pending"}
        return bool((await self._docs.update_many(pending, {"$set": closed})).matched_count)

    async def note_approved_run(self, run: Run) -> None:
        await self._set({"_id": run.previewed, "approval.state": "approved"}, {"approval.run": run.id})
