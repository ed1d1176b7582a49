"""A run's lists, in pages: its failed records, its preview and its samples."""

from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic_core import to_json
from pymongo import IndexModel

from syncline_common.stores.documents import Document, FromJsonText, ToJsonText
from syncline_common.stores.run_models import Run
from syncline_common.stores.store import Backup, Erasure, Store, among

_SEARCHED_KEYS = 20
"""For up to this many, MongoDB picks the pages out. For more, every page of the task is read."""


class RunPage(Document):
    """A part of one of a run's lists. Pages are in the order of their ids, and go with their run."""

    id: str = Field(alias="_id")
    """`<run id>:<listing>:<zero-padded position>`."""
    task_uid: str
    run_id: str
    listing: Literal["failures", "preview", "samples", "differences", "shown"]
    items: Annotated[list[dict[str, Any]], FromJsonText, ToJsonText]
    """FailedRecord, Previewed or Sample, by the listing. What was `shown` only an executor reads."""
    mask: list[str] | None = None
    """The task's, when the run wrote this. Format 1 did not keep it."""


class RunPages(Store[RunPage]):
    name = "run_pages"
    backup = Backup.FIRST
    sealed = []
    erasure = Erasure.BY_KEY
    deleted_with = ["task"]
    sharded = True
    indexes = [IndexModel(["task_uid", "run_id"])]

    async def pages(self, workspace: str, runs: Mapping[str, str], listing: str, first: str) -> AsyncIterator[RunPage]:
        """In their order, from the page with this id on. `runs` has their tasks' uids, by id."""
        query = {"workspace": workspace, "task_uid": among(runs.values()), "run_id": among(runs), "listing": listing}
        # The ids are sorted here, so that MongoDB need not sort whole pages.
        for page_id in sorted(await self._docs.distinct("_id", query | {"_id": {"$gte": first}})):
            if page := await self.get(page_id):
                yield page

    async def delete_of_runs(self, task_uid: str, run_ids: Collection[str]) -> None:
        await self._docs.delete_many({"task_uid": task_uid, "run_id": among(run_ids)})

    async def delete_preview(self, run: Run) -> None:
        await self._docs.delete_many(
            {"task_uid": run.task_uid, "run_id": run.id, "listing": among(["preview", "shown"])}
        )

    def read_listing(self, task_uid: str, run_ids: Collection[str], listing: str) -> Iterator[RunPage]:
        return self._read_many({"task_uid": task_uid, "run_id": among(run_ids), "listing": listing})

    def replace(self, page: RunPage) -> None:
        self._blocking.replace_one({"_id": page.id}, page.dump(), upsert=True)

    def keep_only(self, run: Run, page_ids: list[str]) -> None:
        self._blocking.delete_many({"task_uid": run.task_uid, "run_id": run.id, "_id": {"$nin": page_ids}})

    def erase(self, task_uid: str, keys: Collection[str]) -> None:
        erased, query = set(keys), {"task_uid": task_uid, "listing": {"$ne": "shown"}}
        spelled = [{"$gte": [{"$indexOfBytes": ["$items", to_json(key).decode()]}, 0]} for key in erased]
        for page in self._read_many(query | ({"$expr": {"$or": spelled}} if len(erased) <= _SEARCHED_KEYS else {})):
            if len(kept := [item for item in page.items if item["key"] not in erased]) < len(page.items):
                self._blocking.replace_one({"_id": page.id}, page.model_copy(update={"items": kept}).dump())
