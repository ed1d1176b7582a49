"""`GET /v1/usage`."""

import asyncio
from collections import Counter, defaultdict
from weakref import WeakValueDictionary

from pydantic import BaseModel, ConfigDict

from syncline_common.security.auth import Viewer
from syncline_common.service.limits import Limits
from syncline_common.service.runtime import CurrentRuntime
from syncline_common.stores.mongo import Database
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Tasks
from syncline_scheduler.catalog.loading import find_task
from syncline_scheduler.routing import control_router
from syncline_scheduler.stores import all_stores

router = control_router("usage")
_PARTS = ("ledger", "trace", "run", "before_images")
"""A collection counts for the part that its name begins with."""
_AT_ONCE = 1_000
_TURNS = WeakValueDictionary[str, asyncio.Lock]()


class Held(BaseModel):
    documents: int = 0
    bytes: int = 0


class TaskUsage(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    task: str
    bytes: int
    """Of its documents, before MongoDB compresses them and without indexes."""
    records: int
    """How many traces it has."""
    ledger: int
    traces: int
    runs: int
    undo: int
    other: int
    """Like the four before, bytes."""
    collections: dict[str, Held]


class Used(BaseModel):
    running_runs: int
    queued_runs: int
    tasks: int


class Usage(BaseModel):
    workspace: str
    limits: Limits
    used: Used
    bytes: int
    items: list[TaskUsage]


@router.get("/usage")
async def get_usage(caller: Viewer, runtime: CurrentRuntime, task: str | None = None) -> Usage:
    """The workspace's limits, and what each task stores in MongoDB, the largest first. All are on one page."""
    db, workspace = runtime.db, caller.workspace
    names = await Tasks(db).saved_ids(workspace) if task is None else {(await find_task(db, workspace, task)).uid: task}
    # It goes through an index entry for each trace, so a workspace's calls take turns.
    async with _TURNS.setdefault(workspace, asyncio.Lock()):
        held = await _held(db, list(names))
    items = sorted((_of_task(name, held[uid]) for uid, name in names.items()), key=lambda it: (-it.bytes, it.task))
    used = Used(
        running_runs=(await Runs(db).slots_held()).get((workspace, False), 0),
        queued_runs=await Runs(db).count_queued(workspace),
        tasks=len(await Tasks(db).active_ids(workspace)),
    )
    limits = runtime.settings.limits_of(workspace)
    return Usage(workspace=workspace, limits=limits, used=used, bytes=sum(it.bytes for it in items), items=items)


async def _held(db: Database, uids: list[str]) -> dict[str, dict[str, Held]]:
    """By task and collection. What a table's transfer stores counts for the task of many tables."""
    owners = {uid: uid for uid in uids} | {it.uid: it.owner_uid for it in await Tasks(db).table_outlines(uids)}
    held: dict[str, dict[str, Held]] = defaultdict(dict)
    every = list(owners)
    for store in (each for each in all_stores() if "task" in each.deleted_with):
        for start in range(0, len(every), _AT_ONCE):
            for uid, (documents, size) in (await store(db).held_by(every[start : start + _AT_ONCE])).items():
                own = held[owners[uid]].setdefault(store.name, Held())
                own.documents, own.bytes = own.documents + documents, own.bytes + size
    return held


def _of_task(name: str, held: dict[str, Held]) -> TaskUsage:
    parts = Counter[str]()
    for collection, each in held.items():
        parts[next(filter(collection.startswith, _PARTS), "other")] += each.bytes
    return TaskUsage(
        task=name,
        bytes=parts.total(),
        records=held.get("traces", Held()).documents,
        ledger=parts["ledger"],
        traces=parts["trace"],
        runs=parts["run"],
        undo=parts["before_images"],
        other=parts["other"],
        collections=held,
    )
