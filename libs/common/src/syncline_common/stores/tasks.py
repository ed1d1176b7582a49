"""Saved tasks and their drafts."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field
from pymongo import IndexModel, UpdateOne
from pymongo.errors import BulkWriteError

from syncline_common.specs.tables import Tables
from syncline_common.specs.task import TaskSpec
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.channels import Channels
from syncline_common.stores.documents import MODES, Document, FromJsonText, Mode, ToJsonText
from syncline_common.stores.named import NamedStore
from syncline_common.stores.run_models import Status
from syncline_common.stores.store import Backup, Erasure, Stored, WriteRefused, among, given
from syncline_common.stores.tombstones import Tombstones
from syncline_common.tables.parts import TableRole
from syncline_common.time import clock
from syncline_common.time.timetable import Timetable


class Draft(BaseModel):
    """A version of a task that only development runs use."""

    spec: Annotated[TaskSpec, FromJsonText, ToJsonText]
    source_channel_uid: str | None = None
    channel_uid: str | None = None
    resource_size: int
    timeout_ms: int
    table: TableRole | None = None


class Finished(BaseModel):
    started_at: datetime
    ended_at: datetime


class LastRun(BaseModel):
    """How a task has fared, as of its last run that counts."""

    run_id: str
    number: int
    status: Status
    since: datetime
    started_at: datetime
    ended_at: datetime
    read: int
    """How many records the last finished read of the whole source held."""
    trigger_date: datetime
    finished: Finished | None
    """The last run that was a success or a partial one."""
    listed_tables: bool = False
    """It has brought many tables so far that a continuous run can follow them."""


class Task(Document):
    """Deleting a task deletes this document. Whatever finds no task for its uid is dropped."""

    uid: str = Field(alias="_id")
    id: str
    spec: Annotated[TaskSpec, FromJsonText, ToJsonText]
    version: int = 1
    draft: Draft | None = None
    published: bool = True
    """False while the task is nothing but its draft. `spec` is then the draft, disabled."""
    record: str | None = None
    source_channel_uid: str | None = None
    channel_uid: str | None = None
    """The destination."""
    has_tables: bool = False
    owner_uid: str | None = None
    """Of a table's transfer: the task of many tables whose runs keep it. It is no part of the project."""
    table: TableRole | None = None
    hook: str | None = None
    """The secret last part of a webhook task's URL."""
    hook_keys: bytes | None = None
    """The secrets that its calls are signed with, sealed."""
    next_due_at: datetime | None = None
    """The schedule's next slot. It lies in the past while something holds the task up."""
    retry_at: datetime | None = None
    """Set when a run fails. Until the retry is queued, no slot makes a run."""
    last_run: LastRun | None = Field(default=None, alias="standing")
    archived: bool = False
    created_at: datetime
    updated_at: datetime

    # Saving derives these from the spec and the workspace's settings, so that they can be queried.
    timetable: Timetable | None = None
    enabled: bool = True
    not_before: datetime | None = None
    depends_on: list[str] = []
    verifies: bool = False
    resource_size: int = 0
    timeout_ms: int = 6 * 3_600_000

    def stopped(self, now: datetime) -> bool:
        """Whether automatic runs are off."""
        return not self.enabled or (self.not_before or now) > now

    def in_mode(self, mode: Mode) -> Self:
        """The task as a run in this mode has it."""
        if mode == "production" or self.draft is None:
            return self
        record = self.draft.spec.record_type if isinstance(self.draft.spec, Transfer) else None
        return self.model_copy(update=dict(self.draft) | {"record": record})

    @property
    def mask(self) -> list[str]:
        return self.spec.mask if isinstance(self.spec, Transfer) else []

    @property
    def transfer(self) -> Transfer:
        """The spec of a task that is known to move records, as one with a ledger or traces is."""
        assert isinstance(self.spec, Transfer), f"{self.id} is no transfer"
        return self.spec


@dataclass(frozen=True)
class Firing:
    slot: datetime
    """What makes the run unique. It is the same for every scheduler, however late each one looks."""
    trigger_date: datetime
    next_due_at: datetime | None


class Timer(BaseModel):
    """The part of a task that decides when it runs by itself. Parsing its spec takes longer than queueing a run."""

    model_config = ConfigDict(validate_by_name=True)

    uid: str = Field(alias="_id")
    workspace: str
    id: str
    channel_uid: str | None = None
    """A job has none."""
    has_tables: bool = False
    archived: bool
    enabled: bool
    not_before: datetime | None
    timetable: Timetable | None
    depends_on: list[str]
    next_due_at: datetime | None
    retry_at: datetime | None
    last_run: LastRun | None = Field(alias="standing")

    @classmethod
    def of(cls, task: Task) -> Self:
        return cls.model_validate(dict(task))

    @property
    def due_at(self) -> datetime | None:
        """A retry takes the schedule's place, whatever the cadence."""
        due = self.retry_at or self.next_due_at
        return max(due, self.not_before or due) if due and self.enabled and not self.archived else None

    def firing(self, now: datetime) -> Firing:
        """One run stands for all slots that have passed, and has the date of the last. A retry keeps its date."""
        slot = self.retry_at or self.next_due_at
        assert slot
        if self.timetable and (first := self.next_due_at) and first <= now:
            return Firing(slot, self.timetable.latest_slot(first, now), self.timetable.next_slot(first, now))
        return Firing(slot, self.last_run.trigger_date if self.last_run else slot, self.next_due_at)


class Outline(NamedTuple):
    """What a list needs of a task."""

    id: str
    record: str | None
    source_channel_uid: str | None
    channel_uid: str | None


class TableOutline(NamedTuple):
    uid: str
    id: str
    owner_uid: str
    name: str


_TIMER_FIELDS = [it.alias or name for name, it in Timer.model_fields.items()]
_ALLOWANCE = ["resource_size", "timeout_ms", "draft.resource_size", "draft.timeout_ms"]
_FOR_HOOKS = {it.alias or name: 1 for name, it in Task.model_fields.items() if name != "last_run"} | {"source.type": 1}


class Tasks(NamedStore[Task]):
    name = "tasks"
    _saved = {"owner_uid": None}
    backup = Backup.FIRST
    sealed = ["hook_keys"]
    erasure = Erasure.NO_RECORDS
    deleted_with = ["workspace"]
    indexes = [
        IndexModel(["workspace", "id"], unique=True),
        IndexModel("hook", unique=True, partialFilterExpression={"hook": {"$type": "string"}}),
        IndexModel(["retry_at", "next_due_at"]),
        IndexModel("owner_uid"),
        IndexModel("verifies", partialFilterExpression={"verifies": True}),
        IndexModel("resource_size", partialFilterExpression={"resource_size": {"$gt": 0}}),
        IndexModel("draft.resource_size", partialFilterExpression={"draft.resource_size": {"$gt": 0}}),
    ]

    async def page(
        self, workspace: str, archived: bool, channel_uid: str | None, record: str | None, after: str | None, limit: int
    ) -> list[Task]:
        query = given(workspace=workspace, archived=archived, record=record) | _using(channel_uid)
        return await self._page_by_id(query | self._saved, after, limit)

    async def with_uids(self, uids: Collection[str]) -> list[Task]:
        return [task async for task in self._readable({"_id": among(uids)})] if uids else []

    async def of_record(self, workspace: str, record: str) -> list[Task]:
        return await self._many({"workspace": workspace, "record": record}, sort={"id": 1})

    async def outlines(
        self, workspace: str, name: str | None, uid: str | None, record: str | None, channel_uid: str | None
    ) -> dict[str, Outline]:
        """By uid. What is None does not narrow them. A task of many tables stands for those too."""
        query = given(workspace=workspace, _id=uid, record=record) | _using(channel_uid)
        if name is not None:
            owners = await self._docs.distinct("_id", {"workspace": workspace, "id": name})
            query["$and"] = [{"$or": [{"_id": among(owners)}, {"owner_uid": among(owners)}]}]
        found = self._docs.find(query, Outline._fields)
        return {stored["_id"]: Outline._make(map(stored.get, Outline._fields)) async for stored in found}

    async def with_masks(self, uids: Collection[str]) -> dict[str, Callable[[], Task]]:
        """By uid, those whose spec or draft may have a `mask`. Parsing a task takes long, so it waits for the call."""
        tables = self._docs.find({"_id": among(uids), "owner_uid": {"$ne": None}}, ["owner_uid"])
        owners = {stored["_id"]: stored["owner_uid"] async for stored in tables}
        masking = [{name: {"$regex": r'"mask": ?\[?"'}} for name in ("spec", "draft.spec")]
        found = self._docs.find({"_id": among({*uids, *owners.values()}), "$or": masking})
        loads = {stored["_id"]: cache(partial(self._load, stored)) async for stored in found}
        masked: dict[str, Callable[[], Task]] = {uid: loads[uid] for uid in uids if uid in loads}
        if parts := [uid for uid, owner in owners.items() if owner in loads]:
            async for table in self._docs.find({"_id": among(parts)}):
                masked[table["_id"]] = cache(partial(self._masked_table, table, loads[table["owner_uid"]]))
        return masked

    def _masked_table(self, stored: Stored, owner: Callable[[], Task]) -> Task:
        """A table's transfer gets its task's rules only at the next run, and a mask cannot wait for that."""
        task = self._load(stored)

        def spec_in(mode: Mode) -> TaskSpec:
            own, whole = task.in_mode(mode), owner().in_mode(mode).spec
            added = whole.mask_of(own.table.name) if isinstance(whole, Tables) and own.table else []
            return own.spec.model_copy(update={"mask": [*own.mask, *added]})

        draft = task.draft and task.draft.model_copy(update={"spec": spec_in("development")})
        return task.model_copy(update={"spec": spec_in("production"), "draft": draft})

    async def record_types(self, workspace: str) -> list[str]:
        return sorted(filter(None, await self._docs.distinct("record", {"workspace": workspace})))

    async def uids(self) -> list[str]:
        """Of all workspaces."""
        return await self._docs.distinct("_id")

    async def saved_at(self, uids: Collection[str] | None = None) -> dict[str, datetime]:
        """By uid. None: of all workspaces."""
        found = self._docs.find({} if uids is None else {"_id": among(uids)}, ["updated_at"], batch_size=10_000)
        return {stored["_id"]: stored["updated_at"] for stored in await found.to_list(None)}

    async def is_job(self, uid: str) -> bool:
        """Whether the schedulers advance its runs."""
        return await self._has({"_id": uid, "$or": [{"channel_uid": None}, {"has_tables": True}]})

    async def saved_ids(self, workspace: str) -> dict[str, str]:
        """By uid, without the tables' transfers."""
        return {it["_id"]: it["id"] async for it in self._docs.find({"workspace": workspace} | self._saved, ["id"])}

    async def table_outlines(self, owner_uids: Collection[str]) -> list[TableOutline]:
        found = self._docs.find({"owner_uid": among(owner_uids)}, ["id", "owner_uid", "table.name"])
        return [TableOutline(it["_id"], it["id"], it["owner_uid"], it["table"]["name"]) async for it in found]

    async def tables_page(self, owner_uid: str, after: str | None, limit: int) -> list[Task]:
        return await self._page_by_id({"owner_uid": owner_uid, "archived": False}, after, limit)

    def read_readers(self, workspace: str, channel_uid: str) -> list[Task]:
        reading = {"workspace": workspace, "source_channel_uid": channel_uid, "archived": False, "owner_uid": None}
        return list(self._read_many(reading))

    def read_tables(self, owner_uid: str) -> list[Task]:
        return list(self._read_many({"owner_uid": owner_uid}))

    def put_tables(self, tasks: Sequence[Task]) -> set[str]:
        """Their last runs stay as they are. Gives the uids of those whose id another task has."""
        fields = [task.model_dump(by_alias=True, exclude={"uid", "last_run"}) for task in tasks]
        writes = [
            UpdateOne({"_id": task.uid}, {"$set": own, "$setOnInsert": {"standing": None}}, upsert=True)
            for task, own in zip(tasks, fields, strict=True)
        ]
        try:
            if writes:
                self._blocking.bulk_write(writes, ordered=False)
        except BulkWriteError as error:
            faults = error.details["writeErrors"]
            if not faults or any("id" not in fault.get("keyPattern", ()) for fault in faults):
                raise WriteRefused(self.name, error) from None
            return {tasks[fault["index"]].uid for fault in faults}
        return set()

    async def switches(self, uid: str) -> tuple[bool, bool, datetime | None] | None:
        """Whether it is archived, whether it is enabled, and its `not_before`, without parsing its spec."""
        stored = await self._docs.find_one({"_id": uid}, ["archived", "enabled", "not_before"])
        return (stored["archived"], stored["enabled"], stored["not_before"]) if stored else None

    async def edition(self, uid: str) -> Stored | None:
        """What any edit changes, and its channels."""
        fields = ["version", "enabled", "not_before", "archived", "timetable", "source_channel_uid", "channel_uid"]
        return await self._docs.find_one({"_id": uid}, fields)

    async def continuous(self) -> list[Task]:
        """Of all workspaces."""
        return [task async for task in self._readable({"timetable.continuous": True, "archived": False})]

    async def verified_nightly(self) -> list[Task]:
        """Of all workspaces."""
        return [task async for task in self._readable({"verifies": True, "archived": False})]

    async def sizes(self) -> dict[Mode, dict[str, int]]:
        """By uid, of at least those tasks that ask for more than 0. A queued run follows the present size."""
        sized = {"$or": [{"resource_size": {"$gt": 0}}, {"draft.resource_size": {"$gt": 0}}]}
        tasks = await self._docs.find(sized, _ALLOWANCE).to_list(None)
        return {mode: {task["_id"]: _in_mode(task, mode)["resource_size"] for task in tasks} for mode in MODES}

    async def allowance(self, uid: str, mode: Mode) -> tuple[int, timedelta] | None:
        """The size and the timeout of its runs in this mode."""
        if (task := await self._docs.find_one({"_id": uid}, _ALLOWANCE)) is None:
            return None
        asked = _in_mode(task, mode)
        return asked["resource_size"], asked["timeout_ms"] * clock.MILLISECOND

    async def behind_hook(self, hook: str) -> tuple[Stored, str | None] | None:
        """The task, not yet parsed and without what its runs change, and the type of its source channel."""
        # The type lets MongoDB use the partial index.
        named = {"hook": {"$eq": hook, "$type": "string"}, "archived": False}
        source = {"from": Channels.name, "localField": "source_channel_uid", "foreignField": "_id", "as": "source"}
        async for found in self._docs.aggregate([{"$match": named}, {"$lookup": source}, {"$project": _FOR_HOOKS}]):
            return found, next((channel["type"] for channel in found.pop("source")), None)
        return None

    async def last_runs(self, uids: Collection[str]) -> dict[str, LastRun]:
        found = self._docs.find({"_id": among(uids), "standing": {"$ne": None}}, ["standing"])
        return {stored["_id"]: LastRun.model_validate(stored["standing"]) async for stored in found}

    async def set_last_run(self, task: Task, last_run: LastRun, retry_at: datetime | None) -> bool:
        """False if another scheduler has changed it since the task was read."""
        as_seen = {"_id": task.uid, "standing.number": task.last_run.number if task.last_run else None}
        return await self._set(as_seen, {"standing": last_run.model_dump(), "retry_at": retry_at})

    async def count_failing(self) -> int:
        return await self._docs.count_documents({"standing.status": Status.FAILED, "archived": False} | self._saved)

    async def due(self, now: datetime, but_in: list[str], at_once: int) -> AsyncIterator[list[Timer]]:
        """In batches. `but_in` are workspaces."""
        due = {
            "$or": [{"retry_at": {"$lte": now}}, {"retry_at": None, "next_due_at": {"$lte": now}}],
            "enabled": True,
            "archived": False,
            "not_before": {"$not": {"$gt": now}},
            "workspace": {"$nin": but_in},
        }
        found = self._docs.find(due, _TIMER_FIELDS).batch_size(at_once)
        while batch := await found.to_list(at_once):
            yield [timer for stored in batch if (timer := self._tried(Timer.model_validate, stored))]

    async def timers(self, names: Mapping[str, Collection[str]]) -> dict[str, Timer]:
        """By uid. `names` are the tasks' ids, by workspace."""
        wanted = [{"workspace": workspace, "id": among(ids)} for workspace, ids in names.items()]
        return {it["_id"]: Timer.model_validate(it) async for it in self._docs.find({"$or": wanted}, _TIMER_FIELDS)}

    async def move_timers(self, moves: Sequence[tuple[Timer, datetime | None]]) -> None:
        """Each to its next slot, unless it has moved since it was read."""
        updates = [
            UpdateOne(
                {"_id": timer.uid} | timer.model_dump(include={"workspace", "next_due_at", "retry_at"}),
                {"$set": {"next_due_at": next_due_at, "retry_at": None}},
            )
            for timer, next_due_at in moves
        ]
        if updates:
            await self._docs.bulk_write(updates, ordered=False)

    async def after_restore(self) -> None:
        """These were deleted while the traces were being copied. The scheduler deletes the rest of them."""
        await self._docs.delete_many({"_id": among(await Tombstones(self._db).keys())})

    def read_writers(self, workspace: str, channel_uids: Collection[str | None], **which: object) -> list[Task]:
        """Those with one of these destinations, by id. `which` narrows them, by `record` or `archived`."""
        return list(
            self._read_many({"workspace": workspace, "channel_uid": among(channel_uids)} | which, sort={"id": 1})
        )


def _using(channel_uid: str | None) -> Stored:
    return {"$or": [{"source_channel_uid": channel_uid}, {"channel_uid": channel_uid}]} if channel_uid else {}


def _in_mode(task: Stored, mode: Mode) -> Stored:
    return (task.get("draft") if mode == "development" else None) or task
