"""The failures of rows that have no key. Executors store them, and they are listed among those of the traces."""

from collections.abc import Collection

from syncline_common.ids import TRACE_ID_BYTES
from syncline_common.security.masks import WITHHELD
from syncline_common.security.redaction import HIDDEN
from syncline_common.specs.masking import masks_more
from syncline_common.stores.mongo import Database
from syncline_common.stores.tasks import Outline, Tasks
from syncline_common.stores.unkeyed_rows import UnkeyedRow, UnkeyedRows
from syncline_common.time import clock
from syncline_tracer.scopes import Selection, select_tasks
from syncline_tracer.stored import order_of
from syncline_tracer.views import Failure


async def newest(
    db: Database, selection: Selection, code: str | None, statuses: Collection[str], before: bytes, limit: int
) -> list[tuple[bytes, Failure]]:
    """Each with its place in the list of failures."""
    tasks = await select_tasks(db, selection, {})
    place = int.from_bytes(before[:-TRACE_ID_BYTES]), before[-TRACE_ID_BYTES:].hex()
    rows = await UnkeyedRows(db).page(tasks, selection.mode, code, statuses, place, limit)
    masking = await Tasks(db).with_masks({row.task_uid for row in rows}) if rows else {}
    for row in rows:
        if row.task_uid in masking and masks_more(masking[row.task_uid]().in_mode(row.mode).mask, row.mask):
            row.message, row.value = WITHHELD, row.value and HIDDEN
    return [(order_of(clock.to_millis(row.at), bytes.fromhex(row.id)), _view(row, tasks[row.task_uid])) for row in rows]


async def counts(db: Database, selection: Selection) -> list[tuple[str, str, str, int]]:
    """Task, code, status, and how many."""
    tasks = await select_tasks(db, selection, {})
    found = await UnkeyedRows(db).counts(tasks, selection.mode)
    return [(tasks[uid].id, code, status, count) for uid, code, status, count in found]


def _view(row: UnkeyedRow, task: Outline) -> Failure:
    absent = dict.fromkeys(("trace", "key", "link", "payload"))
    return Failure(**dict(row) | absent, task=task.id, record=task.record, set_aside=False, run=row.run_id)
