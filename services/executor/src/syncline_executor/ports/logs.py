"""Where a task's place in its source's log is kept, with the keys that its ledgers still lack."""

from collections.abc import Collection
from typing import Protocol

from syncline_common.stores.log_slots import LogSlot
from syncline_common.stores.logged_changes import Changed


class LogBook(Protocol):
    """Of one task, and of its tables' transfers. Those are named by their uids."""

    def slot(self) -> LogSlot:
        """It is on record before anything is made in the source, so that it is dropped whatever happens."""

    def move(self, slot: LogSlot, place: str) -> bool:
        """False if another has moved it."""

    def tables(self) -> dict[str, Changed]:
        """Without their keys."""

    def changed(self, task_uid: str) -> Changed | None: ...

    def applied(self, task_uids: Collection[str]) -> dict[str, str]:
        """The stamp in each ledger's head."""

    def put(self, new: Changed, old: Changed | None) -> bool:
        """False if it is no longer the old one."""

    def forget(self, task_uids: Collection[str]) -> None: ...
