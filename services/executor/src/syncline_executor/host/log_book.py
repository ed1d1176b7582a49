"""A task's log book in MongoDB."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

from syncline_common.stores.channels import Channel
from syncline_common.stores.ledger_heads import Heads
from syncline_common.stores.log_slots import LogSlot, LogSlots
from syncline_common.stores.logged_changes import Changed, LoggedChanges
from syncline_common.stores.mongo import BlockingDatabase
from syncline_common.stores.tasks import Task


def slot_of(task: Task, channel: Channel, address: str) -> LogSlot:
    """The address is in its name, so that dropping the slot at a former address never hits the present one."""
    digest = hashlib.sha256(f"{task.uid} {channel.uid} {address}".encode()).hexdigest()[:24]
    return LogSlot(
        workspace=task.workspace,
        name=f"syncline_{digest}",
        id=task.id,
        task_uid=task.uid,
        channel_uid=channel.uid,
        channel_id=channel.id,
        address=address,
        sealed=channel.sealed,
    )


@dataclass(frozen=True)
class StoredLogBook:
    db: BlockingDatabase
    own: LogSlot

    def slot(self) -> LogSlot:
        return LogSlots(self.db).use(self.own)

    def move(self, slot: LogSlot, place: str) -> bool:
        return LogSlots(self.db).move(slot, place)

    def tables(self) -> dict[str, Changed]:
        return LoggedChanges(self.db).read_all(self.own.task_uid)

    def changed(self, task_uid: str) -> Changed | None:
        return LoggedChanges(self.db).read(task_uid)

    def applied(self, task_uids: Collection[str]) -> dict[str, str]:
        return Heads(self.db).read_stamps(task_uids) if task_uids else {}

    def put(self, new: Changed, old: Changed | None) -> bool:
        return LoggedChanges(self.db).replace(new, old)

    def forget(self, task_uids: Collection[str]) -> None:
        LoggedChanges(self.db).forget(task_uids)
