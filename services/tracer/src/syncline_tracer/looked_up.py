"""Finds the traces of the rows that a lookup has matched, so that a value can be followed into them."""

from collections.abc import Sequence

from syncline_common.ids import composite_key
from syncline_common.names import folded
from syncline_common.specs import expressions
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.mongo import Database
from syncline_common.stores.tasks import Task, Tasks
from syncline_tracer.scopes import Selection, select
from syncline_tracer.way import Row, same_object


async def writers_of(db: Database, selection: Selection, row: Row) -> list[Task]:
    """Those with traces. A channel that has been deleted since has none."""
    scopes = await select(db, Selection(selection.workspace, selection.mode))
    uids = [scope.summary.task_uid for scope in scopes if scope.channel == row.channel]
    tasks = (task.in_mode(selection.mode) for task in await Tasks(db).with_uids(uids))
    return [task for task in tasks if same_object(task.transfer.destination.object, row.object)]


def key_in(writer: Transfer, row: Row) -> str | None:
    """The key that this task has for the row, if the row was matched on fields that its key is mapped to."""
    on = {folded(name): value for name, value in row.on}
    if not writer.key:
        return _key(list(on.values()))
    if writer.mapping is not None:
        rules = ((folded(name), rule) for name, rule in writer.mapping.items() if isinstance(rule, str))
        on = {folded(expressions.parse(rule).plain_column or ""): on[name] for name, rule in rules if name in on}
    parts = [on[name] for name in map(folded, writer.key) if name in on]
    return _key(parts) if len(parts) == len(writer.key) else None


def _key(parts: Sequence[str]) -> str | None:
    return composite_key(list(parts)) if parts[1:] else next(iter(parts), None)
