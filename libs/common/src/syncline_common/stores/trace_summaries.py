"""One small document for each scope, which tells a list of traces where it need not look.

It is widened before the traces are written, so it is always a true bound on them.
"""

from collections.abc import Collection, Sequence
from typing import cast

from pydantic import Field
from pymongo import IndexModel

from syncline_common.stores.documents import Document, Mode
from syncline_common.stores.store import Backup, Erasure, Store, Stored, among


class Summary(Document):
    scope: str = Field(alias="_id")
    task_uid: str
    mode: Mode
    newest: int
    """The latest time of any outcome, in milliseconds."""
    codes: list[str] = []
    """Every code with which a record has failed."""
    earliest: dict[str, int] = {}
    latest: dict[str, int] = {}
    """By token, the times between which records were put into a state that a later complete run makes neutral."""

    def fresh_from(self, token: int) -> int | None:
        """No such state of this token or a later one is older. None if there is none."""
        return min((millis for each, millis in self.earliest.items() if int(each) >= token), default=None)

    def faded_until(self, token: int) -> int | None:
        """No such state of an earlier token is newer. None if there is none."""
        return max((millis for each, millis in self.latest.items() if int(each) < token), default=None)


class Summaries(Store[Summary]):
    name = "trace_summaries"
    backup = Backup.TRACES
    sealed = []
    erasure = Erasure.NO_RECORDS
    deleted_with = ["task"]
    indexes = [IndexModel(["workspace", "mode"]), IndexModel("task_uid")]

    async def of_tasks(self, workspace: str, mode: Mode, task_uids: Collection[str]) -> list[Summary]:
        return await self._many({"workspace": workspace, "mode": mode, "task_uid": among(task_uids)})

    async def of_uids(self, task_uids: Collection[str]) -> list[Summary]:
        return await self._many({"task_uid": among(task_uids)})

    async def widen(self, scope: str, owner: Stored, millis: int, codes: Sequence[str], token: int | None) -> Summary:
        """With a token, its bounds in `earliest` and `latest` take in this time too."""
        update: Stored = {"$setOnInsert": owner, "$max": {"newest": millis}, "$addToSet": {"codes": {"$each": codes}}}
        if token is not None:
            update["$min"] = {f"earliest.{token}": millis}
            update["$max"][f"latest.{token}"] = millis
        return cast(Summary, await self._change({"_id": scope}, update, upsert=True))

    async def replace_bounds(self, read: Summary, earliest: dict[str, int], latest: dict[str, int]) -> None:
        """Does nothing if they have been widened since they were read."""
        unchanged = {"_id": read.scope, "earliest": read.earliest, "latest": read.latest}
        await self._set(unchanged, {"earliest": earliest, "latest": latest})
