"""A webhook call, as it is stored before it is answered."""

from collections.abc import AsyncIterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field
from pymongo import IndexModel, UpdateOne

from syncline_common.service.spans import TraceParent
from syncline_common.specs.values import Scalar
from syncline_common.stores.documents import Document, FromJsonText, ToJsonText
from syncline_common.stores.run_models import Run
from syncline_common.stores.store import Backup, Erasure, Snapshot, Store, Stored, among

_ARRIVAL = {"received_at": 1, "position": 1}
_NO_BODY = {"body": 0}


class Delivery(Document):
    """The gateway inserts it, the scheduler gives it a run, and an executor takes its body away."""

    run_id: str = Field(alias="_id")
    """What the caller was told. It leads to `carried_by`."""
    task_uid: str
    delivery_id: str | None = None
    body_digest: str | None = None
    received_at: datetime
    traceparent: TraceParent
    position: int = 0
    """Orders the calls that one gateway took within a millisecond."""
    params: Annotated[dict[str, Scalar], FromJsonText, ToJsonText] = {}
    body: bytes | None = None
    """Pushed records, sealed. Null from the moment that the ledger has them."""
    records_path: str | None = None
    """As the task had it when the call was accepted."""
    merges: bool = False
    """It may share a run that still waits."""
    due_by: int | None = None
    """The task's runs from this number on take its records. It only falls, so no run that it joined can miss it."""
    queued: bool = False
    """Whether its run exists."""
    carried_by: str | None = None
    """That run's id."""


class Deliveries(Store[Delivery]):
    name = "deliveries"
    backup = Backup.FIRST
    sealed = ["body"]
    erasure = Erasure.EXPIRES
    deleted_with = ["task"]
    indexes = [
        # A repeated call gives the first call's run, whichever gateway takes it.
        IndexModel(
            ["task_uid", "delivery_id", "body_digest"],
            unique=True,
            partialFilterExpression={"delivery_id": {"$type": "string"}},
        ),
        IndexModel(["task_uid", "queued", "received_at", "position"]),
        IndexModel(["queued", "received_at"], partialFilterExpression={"queued": False}, name="unqueued"),
        IndexModel(["task_uid", "received_at", "position"], partialFilterExpression={"body": {"$type": "binData"}}),
    ]

    async def add_all(self, deliveries: Sequence[Delivery]) -> set[str]:
        """The run ids of those that a unique index refused."""
        return {deliveries[index].run_id for index in await self._add_many([each.dump() for each in deliveries])}

    async def repeated_by(self, delivery: Delivery) -> Delivery | None:
        same = delivery.model_dump(include={"workspace", "task_uid", "body_digest"})
        # The type lets MongoDB use the partial index.
        same["delivery_id"] = {"$eq": delivery.delivery_id, "$type": "string"}
        return await self._one(same, projection=_NO_BODY) if delivery.delivery_id else None

    async def without_body(self, run_id: str, workspace: str) -> Delivery | None:
        return await self._one({"_id": run_id, "workspace": workspace}, projection=_NO_BODY)

    async def unqueued(self, task_uid: str, limit: int) -> list[Delivery]:
        """Oldest first, without their bodies."""
        return await self._many(
            {"task_uid": task_uid, "queued": False}, projection=_NO_BODY, sort=_ARRIVAL, limit=limit
        )

    async def tasks_with_unqueued(self, now: datetime) -> list[tuple[str, str]]:
        return await self._owners({"queued": False, "received_at": {"$lte": now}})

    async def make_due(self, deliveries: Sequence[Delivery], number: int) -> bool:
        """False if all are queued already."""
        due = [{"$set": {"due_by": {"$min": ["$due_by", number]}}}]
        return bool((await self._docs.update_many(_unqueued(deliveries), due)).matched_count)

    async def mark_queued(self, deliveries: Sequence[Delivery], run_id: str) -> None:
        carried = {"$set": {"queued": True, "carried_by": run_id}, "$unset": {"params": True}}
        await self._docs.update_many(_unqueued(deliveries), carried)

    def read_due(self, run: Run) -> Iterator[Delivery]:
        """A webhook run leaves the calls that a later run was made for. It never passes over an earlier call."""
        unread = {"workspace": run.workspace, "task_uid": run.task_uid, "body": {"$type": "binData"}}
        due = unread | {"due_by": {"$lte": run.number}} if run.trigger == "webhook" else unread
        if last := self._blocking.find_one(due, ["received_at"], sort=dict.fromkeys(_ARRIVAL, -1)):
            yield from self._read_many(unread | {"received_at": {"$lte": last["received_at"]}}, sort=_ARRIVAL)

    def discard_bodies(self, run_ids: Sequence[str]) -> None:
        """In the order given."""
        self._blocking.bulk_write([UpdateOne({"_id": run_id}, {"$set": {"body": None}}) for run_id in run_ids])

    async def forget_before(self, task_uid: str, oldest: datetime) -> None:
        await self._docs.delete_many({"task_uid": task_uid, "queued": True, "received_at": {"$lt": oldest}})

    async def backlog(self) -> tuple[int, datetime | None]:
        return await self._backlog({"queued": False}, "received_at")

    def for_backup(self, snapshot: Snapshot) -> AsyncIterable[Mapping[str, Any]]:
        return self._raw({"received_at": {"$lte": snapshot.began}})


def _unqueued(deliveries: Sequence[Delivery]) -> Stored:
    return {"_id": among(delivery.run_id for delivery in deliveries), "queued": False}
