"""A notification: what it says, and how far its sending has come."""

from datetime import datetime, timedelta
from typing import Annotated, Literal, NamedTuple

from bson import DatetimeMS
from pydantic import BaseModel, Field
from pymongo import IndexModel

from syncline_common.specs.notifications import EventName
from syncline_common.stores.documents import Document, FromJsonText, ToJsonText
from syncline_common.stores.run_models import Counts, Error, Status
from syncline_common.stores.schema_changes import SchemaChange
from syncline_common.stores.store import Backup, Erasure, Store, from_now, given

Via = Literal["email", "webhook"]
Topic = EventName | Literal["test"]
Progress = Literal["pending", "sent", "failed"]


class RunSummary(BaseModel):
    id: str
    status: Status
    ended_at: datetime | None
    counts: Counts
    error: Error | None
    schema_changes: list[SchemaChange] = []
    """Only for the event `schema_change`, and without their statements."""


class TaskDay(BaseModel):
    """One task's line in a digest."""

    task: str
    status: Status | None
    """Of its last run, whenever that was."""
    runs: int = 0
    failed_runs: int = 0
    partial_runs: int = 0
    created: int = 0
    modified: int = 0
    removed: int = 0


class Message(BaseModel):
    """The body of a webhook notification in the format `json`. It holds no record's key or value."""

    version: Literal[1] = 1
    event: Topic
    workspace: str
    at: datetime
    subject: str
    text: str
    url: str
    task: str | None = None
    run: RunSummary | None = None
    tasks: list[TaskDay] | None = None


class Notification(Document):
    id: str = Field(alias="_id")
    """Made from the rule, the way and the occasion, so that every scheduler stores the same one."""
    rule: str
    via: Via
    task_uid: str | None
    message: Annotated[Message, FromJsonText, ToJsonText]
    created_at: datetime
    status: Progress = "pending"
    attempts: int = 0
    due_at: datetime | None = None
    """When it is tried next, by the database's clock. An attempt that begins moves this past its own end."""
    sent_at: datetime | None = None
    error: str | None = None


class Queue(NamedTuple):
    """The notifications that are sent in order."""

    workspace: str
    rule: str
    via: Via


class Notifications(Store[Notification]):
    name = "notifications"
    backup = Backup.FIRST
    sealed = []
    erasure = Erasure.NO_RECORDS
    deleted_with = ["task", "workspace"]
    indexes = [
        IndexModel(["status", "workspace", "rule", "via", "created_at"], partialFilterExpression={"status": "pending"}),
        IndexModel(["workspace", "created_at", "_id"]),
        IndexModel("task_uid"),
        IndexModel("created_at", expireAfterSeconds=90 * 24 * 3600),
    ]

    async def page(
        self,
        workspace: str,
        rule: str | None,
        task_uid: str | None,
        status: Progress | None,
        before: tuple[int, str] | None,
        limit: int,
    ) -> list[Notification]:
        """Newest first. `before` is a `created_at` in milliseconds, and an id."""
        query = given(workspace=workspace, rule=rule, task_uid=task_uid, status=status)
        if before:
            at = DatetimeMS(before[0])
            query["$or"] = [{"created_at": {"$lt": at}}, {"created_at": at, "_id": {"$lt": before[1]}}]
        return await self._many(query, sort={"created_at": -1, "_id": -1}, limit=limit)

    async def pending_queues(self) -> set[Queue]:
        queues = {"_id": {part: f"${part}" for part in Queue._fields}}
        return {
            Queue(**it["_id"])
            async for it in self._docs.aggregate([{"$match": {"status": "pending"}}, {"$group": queues}])
        }

    async def first_pending(self, queue: Queue) -> Notification | None:
        return await self._one(queue._asdict() | {"status": "pending"}, sort={"created_at": 1})

    async def claim(self, notification: Notification, length: timedelta) -> Notification | None:
        """None if it is not due, or another scheduler has it."""
        due = {"_id": notification.id, "status": "pending", "$expr": {"$lte": ["$due_at", "$$NOW"]}}
        return await self._change(due, [{"$set": {"due_at": from_now(length), "attempts": {"$add": ["$attempts", 1]}}}])

    async def record_attempt(self, after: Notification, retry_in: timedelta) -> None:
        outcome = {name: {"$literal": getattr(after, name)} for name in ("status", "error", "sent_at")}
        await self._docs.update_one(
            {"_id": after.id, "attempts": after.attempts}, [{"$set": outcome | {"due_at": from_now(retry_in)}}]
        )
