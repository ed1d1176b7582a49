"""The index by which traces are searched. The tracer's `search` package explains it.

It is made from the traces, so a backup leaves it out, and the tracer makes it again.
"""

import re
from collections.abc import AsyncIterator, Collection, Sequence
from datetime import datetime, timedelta

from pydantic import BaseModel, Field
from pymongo import IndexModel

from syncline_common.stores.documents import Document, Mode
from syncline_common.stores.store import Backup, Erasure, Snapshot, Store, Stored, among, from_now, has_passed

BY_FIRST, BY_STEM, BY_RUN = "by_first", "by_stem", "by_run"
_ANEW: Stored = {"building_from": b"", "due": True, "holder": None, "held_until": None, "entries": 0, "stale": 0}
_NEXT_BUILD = {"build": 1, "generation": 1}


async def _nothing() -> AsyncIterator[Stored]:
    for document in list[Stored]():
        yield document


class Searched(BaseModel):
    """The fields whose values are indexed, on each side of a content."""

    read: list[str] = []
    written: list[str] = []
    unwritten: list[str] = []
    """Fields that were read, and stand in for `written` in a content that did not get as far."""


class Index(Document):
    """How one scope's index stands."""

    scope: str = Field(alias="_id")
    task_uid: str
    mode: Mode
    fields: Searched
    as_of: datetime
    """The `updated_at` of the task that `fields` were last compared with."""
    build: int = 0
    """Rises when it is made anew. The pages of earlier builds go once that is done."""
    building_from: bytes | None = None
    """While it is made anew: where among the traces that goes on."""
    again_at: datetime | None = None
    """When it is to be made anew."""
    generation: int = 0
    """Rises with each build and each erasure. A batch that was folded across one is folded again."""
    rewrites: int = 0
    """Rises before pages are deleted. A search that ran across that looks again."""
    batches: int = 0
    """How many have added pages since the last merge."""
    entries: int = 0
    stale: int = 0
    """About how many of the entries no trace has any longer."""
    due: bool = False
    holder: str | None = None


class Indexes(Store[Index]):
    name = "trace_indexes"
    backup = Backup.LAST
    sealed = []
    erasure = Erasure.NO_RECORDS
    deleted_with = ["task"]
    indexes = [
        IndexModel("task_uid"),
        IndexModel("due", partialFilterExpression={"due": True}),
        IndexModel("again_at"),
    ]

    def for_backup(self, snapshot: Snapshot) -> AsyncIterator[Stored]:
        return _nothing()

    async def of_scopes(self, scopes: Collection[str]) -> dict[str, Index]:
        return {index.scope: index for index in await self._many({"_id": among(scopes)})}

    async def due(self) -> list[Index]:
        return await self._many({"due": True})

    async def note_batch(self, read: Index, added: int, stale: int, *, erases: bool, due: bool) -> bool:
        """False if a build or an erasure has begun since the index was read."""
        update: Stored = {"$inc": {"batches": int(added > 0), "entries": added, "stale": stale}, "$max": {"due": due}}
        update["$inc"]["generation"] = int(erases)
        return await self._change({"_id": read.scope, "generation": read.generation}, update) is not None

    async def call_for_upkeep(self, scope: str) -> None:
        await self._set({"_id": scope}, {"due": True})

    async def hold(self, scope: str, holder: str, lease: timedelta) -> Index | None:
        """None while another has it."""
        lapsed = {"_id": scope} | has_passed("held_until")
        return await self._change(lapsed, [{"$set": {"holder": holder, "held_until": from_now(lease), "due": True}}])

    async def renew(self, scope: str, holder: str, lease: timedelta) -> bool:
        renewed = await self._change({"_id": scope, "holder": holder}, [{"$set": {"held_until": from_now(lease)}}])
        return renewed is not None

    async def change(self, scope: str, holder: str, fields: Stored, raised: dict[str, int]) -> Index | None:
        """None if the holder has lost it."""
        return await self._change({"_id": scope, "holder": holder}, {"$set": fields, "$inc": raised})

    async def release(self, scope: str, holder: str, *, done: bool) -> None:
        await self._set({"_id": scope, "holder": holder}, {"holder": None, "held_until": None, "due": not done})

    async def build_anew(self, scope: str) -> None:
        """Whoever holds it loses it."""
        await self._change({"_id": scope}, {"$set": _ANEW, "$inc": _NEXT_BUILD})

    async def build_again(self, now: datetime) -> None:
        """The same for all whose `again_at` has come."""
        anew = {"$set": _ANEW | {"again_at": None}, "$inc": _NEXT_BUILD}
        await self._docs.update_many({"again_at": {"$lte": now}}, anew)


class TermPages(Store[Stored]):
    """A page holds some hundred entries of one run, in order. `first` and `last` are the places of those at its ends,
    and `stem` is what the two begin with.

    A document with `revisit` is no page. It has the ids of traces whose entries must go.
    """

    name = "trace_terms"
    backup = Backup.LAST
    sealed = []
    erasure = Erasure.LEDGER
    deleted_with = ["task"]
    sharded = True
    indexes = [
        IndexModel(["workspace", "mode", "first", "task_uid"], name=BY_FIRST),
        IndexModel(["workspace", "mode", "stem", "last", "first", "task_uid"], name=BY_STEM),
        IndexModel(["task_uid", "mode", "build", "run", "count"], name=BY_RUN),
    ]

    def for_backup(self, snapshot: Snapshot) -> AsyncIterator[Stored]:
        return _nothing()

    async def add_pages(self, pages: Sequence[Stored]) -> None:
        await self._add_many(pages)

    async def delete_pages(self, ids: Collection[object]) -> None:
        await self._docs.delete_many({"_id": among(ids)})

    async def across(self, workspace: str, mode: Mode, uids: Collection[str], place: str, term: str) -> list[Stored]:
        """Those that begin before the place and reach it, and have a term that begins with `term`.

        The stem of such a page begins the place too, so only a few of each run are looked at.
        """
        stems = among(place[:length] for length in range(len(place) + 1))
        query = {"workspace": workspace, "mode": mode, "task_uid": among(uids), "stem": stems}
        query |= {"first": {"$lt": place}, "last": {"$gte": place}, "terms": {"$regex": f"\n{re.escape(term)}"}}
        return await self._docs.find(query, hint=BY_STEM, batch_size=10_000).to_list(None)

    async def beginning(
        self, workspace: str, mode: Mode, uids: Collection[str], low: str, high: str, limit: int
    ) -> list[Stored]:
        """The first of those that begin from the place `low` up to but not including `high`."""
        query = {"workspace": workspace, "mode": mode, "task_uid": among(uids), "first": {"$gte": low, "$lt": high}}
        return await self._docs.find(query, sort={"first": 1}, hint=BY_FIRST, limit=limit).to_list(None)

    async def run_sizes(self, index: Index) -> dict[str, int]:
        pipeline: list[Stored] = [
            {"$match": _of(index) | {"build": index.build}},
            {"$group": {"_id": "$run", "count": {"$sum": "$count"}}},
        ]
        return {run["_id"]: run["count"] async for run in self._docs.aggregate(pipeline, hint=BY_RUN)}

    async def of_runs(self, index: Index, runs: Collection[str]) -> list[Stored]:
        return await self._docs.find(_of(index) | {"build": index.build, "run": among(runs)}).to_list(None)

    async def in_lots(self, index: Index, size: int) -> AsyncIterator[list[Stored]]:
        """The pages of all builds, without their terms."""
        found = self._docs.find(_of(index) | {"build": {"$gte": 0}}, ["traces"], hint=BY_RUN, batch_size=size)
        while lot := await found.to_list(size):
            yield lot

    async def with_ids(self, ids: Collection[object]) -> list[Stored]:
        return await self._docs.find({"_id": among(ids)}).to_list(None)

    async def delete_earlier_builds(self, index: Index) -> None:
        await self._docs.delete_many(_of(index) | {"build": {"$lt": index.build}})

    async def ask_to_revisit(self, index: Index, traces: Collection[bytes]) -> None:
        await self._docs.insert_one(owner_of(index) | {"revisit": list(traces)})

    async def to_revisit(self, index: Index, limit: int) -> list[Stored]:
        found = self._docs.find(_of(index) | {"build": None}, hint=BY_RUN, limit=limit)
        return [stored async for stored in found]


def owner_of(index: Index) -> Stored:
    return {"format": 1, "workspace": index.workspace} | _of(index)


def _of(index: Index) -> Stored:
    return {"task_uid": index.task_uid, "mode": index.mode}
