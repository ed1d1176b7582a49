"""For each captured table: the keys that its source's log has named, until its ledger has their records.

They are kept here so that a table which fails, or is stopped by a guard, holds no log back in the source.
"""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime

from pydantic import Field
from pymongo import IndexModel
from pymongo.errors import DuplicateKeyError

from syncline_common.stores.documents import Document
from syncline_common.stores.store import Backup, Erasure, Store, among


class Changed(Document):
    task_uid: str = Field(alias="_id")
    owner_uid: str
    """The task that has the slot."""
    slot: str
    table: str
    key: list[str]
    shape: str
    unlogged: str | None = None
    """Why the log does not have the table's changes."""
    stamp: str
    """New with every change of this document. A ledger that has all of it notes this in its head."""
    since: str | None = None
    """The keys are all that a ledger with this stamp lacks. Any other ledger compares in full."""
    keys: bytes | None = None
    """JSON, compressed with zlib. None: any row may have changed."""
    why: str = ""
    oldest: datetime | None = None
    """When the first of these changes was committed."""


class LoggedChanges(Store[Changed]):
    name = "logged_changes"
    backup = Backup.FIRST
    sealed = []
    erasure = Erasure.BY_KEY
    deleted_with = ["task"]
    indexes = [IndexModel("owner_uid"), IndexModel("task_uid")]

    def read_all(self, owner_uid: str) -> dict[str, Changed]:
        """Without their keys."""
        return {it.task_uid: it for it in self._read_many({"owner_uid": owner_uid}, projection={"keys": False})}

    def replace(self, new: Changed, old: Changed | None) -> bool:
        """False if it is no longer the old one."""
        stored = new.dump() | {"task_uid": new.task_uid}
        with suppress(DuplicateKeyError):
            return bool(self._blocking.replace_one({"_id": new.task_uid, "stamp": old and old.stamp}, stored, True))
        return False

    def forget(self, task_uids: Collection[str]) -> None:
        if task_uids:
            self._blocking.delete_many({"_id": among(task_uids)})

    def erase(self, task_uid: str, keys: Collection[str]) -> None:
        """They are spelled as the log has them, so all go. A ledger that lacks them compares in full."""
        self._blocking.update_one({"_id": task_uid}, {"$set": {"keys": None}})

    async def after_restore(self) -> None:
        """A backup reads them and the places at different times, so every table is compared in full."""
        await self.clear()
