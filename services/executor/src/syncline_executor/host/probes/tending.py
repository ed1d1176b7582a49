"""Looks after a slot in a source, whether or not its task runs: no slot outlives its task, or fills a disk."""

import logging
from contextlib import suppress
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
from syncline_connectors.errors import ConnectorError
from syncline_connectors.logs import HoldsLog
from syncline_executor.host.log_book import StoredLogBook
from syncline_executor.host.stored import opened_channel
from syncline_executor.run.faults import explained
from syncline_executor.source.draining import drain, followed_so_far

log = logging.getLogger(__name__)

UNUSED_FOR, WORTH_MOVING = timedelta(minutes=5), 64 * 2**20
"""A slot that no run has used for so long, and that holds so much, is moved on without one."""
GIVEN_UP_AFTER = timedelta(days=30)
"""For a slot that is to be dropped, in a source that cannot be reached."""
_WITHOUT_A_SLOT = timedelta(minutes=10)


def tend(db: BlockingDatabase, vault: Vault, policy: Policy, name: str) -> None:
    slots, secrets = LogSlots(db), list[str]()
    if (slot := slots.read(name)) is None:
        return
    limit = _limit(db, slot)
    try:
        channel, now = Channels(db).read(slot.channel_uid), None
        # With settings that no longer work, the former ones still reach the slot.
        with suppress(ConnectorError):
            now = channel and opened_channel(db, vault, policy, channel, "production")
        if channel and now and now.settings.address() == slot.address:
            opened = now
            slots.note(name, sealed=channel.sealed)
        else:
            opened, limit = opened_channel(db, vault, policy, _as_it_was(slot), "production"), None if now else limit
        secrets += opened.secrets
        if "max_log_size" not in opened.connector.source_options:
            slots.note(name, again_in=_WITHOUT_A_SLOT)
        else:
            with opened.connect() as source:
                assert isinstance(source, HoldsLog)
                if limit is None:
                    source.drop_log(name)
                else:
                    _keep_small(db, slot, source, limit)
        slots.note(name, error=None)
        if limit is None:
            _forget(db, slot)
    except Exception as fault:
        message = explained(fault, name, secrets).message
        if message != slot.error:
            log.warning("The slot %s of %s could not be looked after: %s", name, slot.id, message)
        slots.note(name, error=message)
        if limit is None:
            slots.forget(name, GIVEN_UP_AFTER)


def _limit(db: BlockingDatabase, slot: LogSlot) -> int | None:
    """None if the task no longer wants the slot."""
    task = Tasks(db).read(slot.task_uid)
    if task is None or task.archived or isinstance(task.spec, Job) or task.source_channel_uid != slot.channel_uid:
        return None
    source = task.spec.source.model_dump()
    return int(source["max_log_size"] or DEFAULT_LOG_SIZE) if source["capture"] else None


def _as_it_was(slot: LogSlot) -> Channel:
    names, now = {"workspace": slot.workspace, "uid": slot.channel_uid, "id": slot.channel_id}, clock.now()
    settings = {"type": "", "sealed": slot.sealed, "address": slot.address}
    return Channel.model_validate(names | settings | {"created_at": now, "updated_at": now})


def _forget(db: BlockingDatabase, slot: LogSlot) -> None:
    changes = LoggedChanges(db)
    changes.forget([uid for uid, each in changes.read_all(slot.task_uid).items() if each.slot == slot.name])
    LogSlots(db).note(slot.name, place=None, held=None, dropped_at=None)
    LogSlots(db).forget(slot.name, UNUSED_FOR)


def _keep_small(db: BlockingDatabase, slot: LogSlot, source: HoldsLog, limit: int) -> None:
    slots, held = LogSlots(db), source.tend_log(slot.name)
    slots.note(slot.name, held=held, limit=limit)
    if held > limit:
        log.warning("The slot %s of %s holds %s bytes of log, and is dropped", slot.name, slot.id, f"{held:,}")
        slots.note(slot.name, place=None, dropped_at=clock.now())
        source.drop_log(slot.name)
        slots.note(slot.name, held=0)
    elif held > WORTH_MOVING and slot.place and slots.borrow(slot.name, UNUSED_FOR, LONGEST_LOOK):
        try:
            book = StoredLogBook(db, slot)
            drain(book, slots.read(slot.name) or slot, source, followed_so_far(book), lambda: None)
        finally:
            slots.give_back(slot.name)
