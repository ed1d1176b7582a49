"""Moves the keys that a source's log names into the log book. The place moves only once they are stored.

Keys that are stored twice, or late, do no harm. So two who drain at once need no lock: one of them is refused.
"""

import json
import zlib
from collections.abc import Callable, Mapping
from datetime import datetime

from syncline_common.ids import new_uid
from syncline_common.stores.log_slots import LogSlot
from syncline_common.stores.logged_changes import Changed
from syncline_connectors.errors import TransientError
from syncline_connectors.logs import MOST_KEYS, Followed, Key, Logged, TableChanges
from syncline_executor.ports.logs import LogBook

MOST_BYTES = 8 * 2**20
_OVERTAKEN = "The task's place in the log was moved by another executor, or dropped. The next run goes on from there."


def keys_of(changed: Changed) -> set[Key] | None:
    return None if changed.keys is None else set(map(tuple, json.loads(zlib.decompress(changed.keys))))


def followed_so_far(book: LogBook) -> dict[str, Followed]:
    return {uid: Followed(each.table, each.key) for uid, each in book.tables().items()}


def drain(
    book: LogBook, slot: LogSlot, source: Logged, tables: Mapping[str, Followed], checkpoint: Callable[[], object]
) -> str:
    """Up to the log's end, which it gives. `tables` are by the uids of their transfers."""
    while True:
        checkpoint()
        known = book.tables()
        # The log moves on without them, so they are compared in full if they come back.
        book.forget(known.keys() - tables.keys())
        asked = [each._replace(shape=known[uid].shape if uid in known else "") for uid, each in tables.items()]
        read = source.read_log(slot.name, asked, slot.place)
        checkpoint()
        if slot.dropped_at:
            for changes in read.tables.values():
                changes.why = "the slot held more than max_log_size, and was dropped"
        news = [uid for uid, each in tables.items() if _is_news(known.get(uid), slot, each, read.tables[each.name])]
        applied = book.applied(news)
        for uid in news:
            old = known.get(uid)
            done = old is not None and applied.get(uid) == old.stamp
            old = old if done else book.changed(uid)
            if not book.put(merged(uid, slot, tables[uid], old, read.tables[tables[uid].name], done=done), old):
                raise TransientError(_OVERTAKEN)
        if read.place != slot.place:
            if not book.move(slot, read.place):
                raise TransientError(_OVERTAKEN)
            source.release_log(slot.name, read.place)
        if not read.more:
            return read.place
        slot = slot.model_copy(update={"place": read.place, "dropped_at": None})


def merged(uid: str, slot: LogSlot, table: Followed, old: Changed | None, new: TableChanges, *, done: bool) -> Changed:
    """`done`: the ledger has all of the old ones."""
    keys, why, since = new.keys, new.why, old and (old.stamp if done else old.since)
    oldest: datetime | None = new.oldest
    if old is None or not _goes_on(old, slot, table, new):
        keys, why = None, why or ("its columns or partitions have changed" if old and old.shape != new.shape else "")
    if old and not done:
        earlier = keys_of(old)
        keys = None if keys is None or earlier is None else keys | earlier
        why, oldest = old.why or why, old.oldest or oldest
    packed = None if keys is None or len(keys) > MOST_KEYS else zlib.compress(json.dumps(list(keys)).encode(), 1)
    return Changed(
        workspace=slot.workspace,
        task_uid=uid,
        owner_uid=slot.task_uid,
        slot=slot.name,
        table=table.name,
        key=list(table.key),
        shape=new.shape,
        unlogged=new.unlogged,
        stamp=new_uid(),
        since=since,
        keys=packed if packed and len(packed) <= MOST_BYTES else None,
        why=why if old else "",
        oldest=oldest,
    )


def _goes_on(old: Changed, slot: LogSlot, table: Followed, new: TableChanges) -> bool:
    before = old.slot, old.table, old.key, old.shape, old.unlogged
    return before == (slot.name, table.name, list(table.key), new.shape, new.unlogged)


def _is_news(old: Changed | None, slot: LogSlot, table: Followed, new: TableChanges) -> bool:
    return old is None or not _goes_on(old, slot, table, new) or new.keys != set()
