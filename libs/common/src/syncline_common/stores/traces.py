"""One trace for each task and record. The tracer's `stored` makes the documents."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, cast

from bson.raw_bson import RawBSONDocument
from pymongo import IndexModel
from pymongo.errors import WriteError

from syncline_common.ids import trace_id
from syncline_common.stores.documents import Mode
from syncline_common.stores.store import Backup, Erasure, Store, Stored, among, given

BY_STANDING, BY_FAILURE = "by_standing", "by_failure"


class Window(NamedTuple):
    """A part of one task's list: the newest `limit` from the place `low` up to but not including `high`."""

    workspace: str
    task_uid: str
    mode: Mode
    low: bytes
    high: bytes
    limit: int


class Traces(Store[Stored]):
    name = "traces"
    backup = Backup.TRACES
    sealed = []
    erasure = Erasure.LEDGER
    deleted_with = ["task"]
    sharded = True
    # Every index slows a first load, so a trace that never failed is in just one besides `_id`.
    # A key needs none, because it gives the `_id`, and a search has `trace_terms`. Lists are merged on reading.
    indexes = [
        IndexModel(["task_uid", "mode", "standing", "order"], name=BY_STANDING),
        IndexModel(
            ["task_uid", "mode", "failure_status", "failure_code", "failure_order"],
            name=BY_FAILURE,
            partialFilterExpression={"failure_status": {"$exists": True}},
        ),
    ]

    async def with_ids(self, workspace: str, ids: Collection[bytes]) -> list[Stored]:
        return await self._docs.find({"_id": among(ids), "workspace": workspace}, batch_size=len(ids) + 1).to_list(None)

    async def add_new(self, documents: Sequence[RawBSONDocument]) -> list[bytes]:
        """Gives the ids of those that have a trace already."""
        return [documents[place]["_id"] for place in await self._add_many(cast(Sequence[Stored], documents))]

    async def replace_revisions(self, ids: list[bytes], documents: Sequence[RawBSONDocument]) -> bool:
        """Each replaces the trace whose `revision` is one below its own. Whether all did.

        It is one statement for all, because MongoDB takes longer to plan a conditional update than to carry it out.
        """
        own = {"$arrayElemAt": [{"$literal": documents}, {"$indexOfArray": [{"$literal": ids}, "$_id"]}]}
        choice = {"$cond": [{"$eq": ["$$own.revision", {"$add": ["$revision", 1]}]}, "$$own", "$$ROOT"]}
        replace = {"$replaceWith": {"$let": {"vars": {"own": own}, "in": choice}}}
        try:
            result = await self._docs.update_many({"_id": among(ids)}, [replace])
        except WriteError as error:
            # Its own message may quote a document.
            raise WriteError(f"MongoDB refused to replace traces, with the code {error.code}") from None
        return result.modified_count == len(ids)

    async def with_standing(
        self, window: Window, standings: Collection[str], from_token: int | None = None, below_token: int | None = None
    ) -> list[Stored]:
        """The tokens are those of the latest outcome."""
        tokens = given(**{"$gte": from_token, "$lt": below_token})
        query = {"standing": among(standings)} | ({"latest.stamp.0": tokens} if tokens else {})
        return await self._newest(window, query, "order", BY_STANDING)

    async def with_failure(self, window: Window, statuses: Collection[str], codes: Collection[str]) -> list[Stored]:
        query = {"failure_status": among(statuses), "failure_code": among(codes)}
        return await self._newest(window, query, "failure_order", BY_FAILURE)

    async def _newest(self, window: Window, query: Stored, order: str, index: str) -> list[Stored]:
        # MongoDB merges one sorted scan for each combination of the `$in` values, up to 200, and so sorts nothing.
        own = {"workspace": window.workspace, "task_uid": window.task_uid, "mode": window.mode}
        between = {order: {"$gte": window.low, "$lt": window.high}}
        found = self._docs.find(own | query | between, sort={order: -1}, hint=index, limit=window.limit)
        return await found.to_list(None)

    async def count_failures(
        self, task_uids: Collection[str], mode: Mode, statuses: Collection[str]
    ) -> list[tuple[str, str, str, int]]:
        """Task uid, code, status, and how many. Naming the workspace too would fetch more than index entries."""
        pipeline: list[Stored] = [
            {"$match": {"task_uid": among(task_uids), "mode": mode, "failure_status": among(statuses)}},
            {"$group": {"_id": ["$task_uid", "$failure_code", "$failure_status"], "count": {"$sum": 1}}},
        ]
        return [(*group["_id"], group["count"]) async for group in self._docs.aggregate(pipeline, hint=BY_FAILURE)]

    async def any_of(self, task_uid: str, mode: Mode) -> bool:
        return await self._has({"task_uid": task_uid, "mode": mode})

    async def lot(self, task_uid: str, mode: Mode, after: bytes, size: int) -> tuple[list[Stored], bytes | None]:
        """For going through a scope, without tombstones. Takes b"" first, and then what it gave, until None."""
        standing, _, order = after.partition(b" ")
        own = {"task_uid": task_uid, "mode": mode}
        for rest in {"standing": standing.decode(), "order": {"$gt": order}}, {"standing": {"$gt": standing.decode()}}:
            ordered = self._docs.find(own | rest, sort={"standing": 1, "order": 1}, hint=BY_STANDING, limit=size)
            if found := await ordered.batch_size(size).to_list(None):
                return found, b" ".join([found[-1]["standing"].encode(), found[-1]["order"]])
        return [], None

    async def removed(
        self, task_uid: str, mode: Mode, before: bytes, below_token: int | None, limit: int
    ) -> list[bytes]:
        """The ids of those whose record was removed before this place."""
        query = {"task_uid": task_uid, "mode": mode, "standing": "removed", "order": {"$lt": before}}
        query |= {} if below_token is None else {"latest.stamp.0": {"$lt": below_token}}
        return [trace["_id"] async for trace in self._docs.find(query, ["_id"], hint=BY_STANDING, limit=limit)]

    async def delete_removed(self, ids: Collection[bytes], before: bytes) -> None:
        """One whose record has come back meanwhile stays."""
        await self._docs.delete_many({"_id": among(ids), "standing": "removed", "order": {"$lt": before}})

    async def runs_of_failures(
        self, task_uid: str, mode: Mode, keys: list[str] | None, code: str | None, status: str | None
    ) -> list[str]:
        """The runs that last tried these failures, of those that are not resolved."""
        statuses = among([status] if status else ["pending", "ignored"])
        which = given(
            task_uid=task_uid, mode=mode, failure_status=statuses, failure_code=code, key=among(keys) if keys else None
        )
        return await self._docs.distinct("failed.run", which)

    def read_histories(self, scope: str, keys: Iterable[str]) -> dict[str, list[Stored]]:
        """By key, of those that have one. The newest content is first."""
        wanted = {"_id": among(trace_id(scope, key) for key in keys), "history": {"$exists": True}}
        return {trace["key"]: trace["history"] for trace in self._blocking.find(wanted, ["key", "history"])}
