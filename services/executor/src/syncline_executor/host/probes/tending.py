"""Looks after a slot in a source, whether or not its task runs: no slot outlives its task, or fills a disk."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from syncline_common.security.policy.policy import Policy
from syncline_common.security.vault import Vault
from syncline_common.specs.job import Job
from syncline_common.specs.source import DEFAULT_LOG_SIZE
from syncline_common.stores.channels import Channel, Channels
from syncline_common.stores.log_slots import LONGEST_LOOK, LogSlot, LogSlots
from syncline_common.stores.logged_changes import LoggedChanges
from syncline_common.stores.mongo import BlockingDatabase
from syncline_common.stores.tasks import Tasks
from syncline_common.time import clock
from syncline_connectors.logs import Logged
from syncline_executor.host.log_book import StoredLogBook
from syncline_executor.host.stored import opened_channel
from syncline_executor.run.faults import explained
from syncline_executor.source.draining import drain, followed_so_far

log = logging.getLogger(__name__)

UNUSED_FOR, WORTH_MOVING = timedelta(minutes=5), 64 * 2**20
"""A slot that no run has used for so long, and that holds so much, is moved on without one."""
_WITHOUT_A_SLOT = timedelta(minutes=10)


def tend(db: BlockingDatabase, vault: Vault, policy: Policy, name: str) -> None:
    slots, secrets = LogSlots(db), list[str]()
    if (slot := slots.read(name)) is None:
        return
    try:
        channel = Channels(db).read(slot.channel_uid)
        if channel and opened_channel(db, vault, policy, channel, "production").settings.address() != slot.address:
            channel = None
        limit = _limit(db, slot) if channel else None
        with _connected(db, vault, policy, slot, channel, secrets) as source:
            if limit is None:
                _release(db, slot, source)
            else:
                _keep_small(db, slot, source, limit)
        slots.note(name, error=None, sealed=channel.sealed if channel else slot.sealed)
    except Exception as fault:
        message = explained(fault, name, secrets).message
        if message != slot.error:
            log.warning("The slot %s of %s could not be looked after: %s", name, slot.id, message)
        slots.note(name, error=message)


def _limit(db: BlockingDatabase, slot: LogSlot) -> int | None:
    """None if the task no longer wants the slot."""
    task = Tasks(db).read(slot.task_uid)
    if task is None or task.archived or isinstance(task.spec, Job) or task.source_channel_uid != slot.channel_uid:
        return None
    source = task.spec.source.model_dump()
    return int(source["max_log_size"] or DEFAULT_LOG_SIZE) if source["capture"] else None


@contextmanager
def _connected(
    db: BlockingDatabase, vault: Vault, policy: Policy, slot: LogSlot, channel: Channel | None, secrets: list[str]
) -> Iterator[Logged]:
    former = {"workspace": slot.workspace, "uid": slot.channel_uid, "id": slot.channel_id, "sealed": slot.sealed}
    opened = opened_channel(db, vault, policy, channel or Channel.model_construct(**former), "production")
    secrets += opened.secrets
    with opened.connect() as source:
        assert isinstance(source, Logged)
        yield source


def _release(db: BlockingDatabase, slot: LogSlot, source: Logged) -> None:
    source.drop_log(slot.name)
    changes = LoggedChanges(db)
    changes.forget([uid for uid, each in changes.read_all(slot.task_uid).items() if each.slot == slot.name])
    LogSlots(db).note(slot.name, place=None, held=None, dropped_at=None)
    LogSlots(db).forget(slot.name, UNUSED_FOR)


def _keep_small(db: BlockingDatabase, slot: LogSlot, source: Logged, limit: int) -> None:
    slots, held = LogSlots(db), source.tend_log(slot.name)
    slots.note(slot.name, held=held, limit=limit, again_in=_WITHOUT_A_SLOT if held is None else None)
    if held and held > limit:
        log.warning("The slot %s of %s holds %s bytes of log, and is dropped", slot.name, slot.id, f"{held:,}")
        slots.note(slot.name, place=None, dropped_at=clock.now())
        source.drop_log(slot.name)
        slots.note(slot.name, held=0)
    elif held and held > WORTH_MOVING and slot.place and slots.borrow(slot.name, UNUSED_FOR, LONGEST_LOOK):
        try:
            book = StoredLogBook(db, slot)
            drain(book, slots.read(slot.name) or slot, source, followed_so_far(book), lambda: None)
        finally:
            slots.give_back(slot.name)
