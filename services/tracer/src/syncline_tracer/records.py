"""One record across every task that touched it, to show where a value came in."""

from collections.abc import Sequence
from dataclasses import replace

from syncline_common.service.problems import Problem
from syncline_common.stores.mongo import Database
from syncline_common.stores.recipes import Recipes
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Task, Tasks
from syncline_tracer.derive import trace_view
from syncline_tracer.lists import Found, with_key
from syncline_tracer.looked_up import key_in, writers_of
from syncline_tracer.scopes import Selection, select
from syncline_tracer.stories import Write, story, writes_of
from syncline_tracer.views import Hop, Record, Step, Trace
from syncline_tracer.way import Row, Ways, row_of

MOST_ROWS = 50
"""One value is followed into no more looked-up rows."""


async def read_record(db: Database, selection: Selection, key: str, followed: tuple[str, str] | None = None) -> Record:
    """`followed` is a task, and a field that it wrote."""
    found = await with_key(db, selection.workspace, await select(db, selection), key)
    if not found:
        raise Problem(404, f'No task has a trace of the {selection.record} "{key}". Keys are case-sensitive.')
    written = await _written(db, found)
    way = await _way(db, selection, [write for _, own in written for write in own], *followed) if followed else []
    hops = [hop(trace, own) for trace, own in written]
    return Record(record=selection.record or "", key=found[0][0]["key"], tasks=hops, way=way)


async def _written(db: Database, found: Sequence[Found]) -> list[tuple[Trace, list[Write]]]:
    written = []
    for task in in_flow_order(await Tasks(db).with_uids([stored["task_uid"] for stored, _ in found])):
        for trace in (trace_view(stored, scope) for stored, scope in found if stored["task_uid"] == task.uid):
            digests = [content.recipe for content in trace.history if content.recipe]
            written.append((trace, writes_of(trace, task, await Recipes(db).by_digest(task.uid, digests))))
    return written


async def _way(db: Database, selection: Selection, writes: Sequence[Write], task: str, field: str) -> list[Step]:
    ways, rows, asked = await _ways(db, selection.workspace, writes), dict[Row, Ways | None](), set[Row]()
    while way := replace(ways, rows=rows).back_from(task, field):
        met = {row for step in way for read in step.inputs if (row := row_of(read.lookup))}
        if not (new := sorted(met - asked)):
            return way
        for row in new:
            asked.add(row)
            if writers := await writers_of(db, selection, row):
                rows[row] = await _ways_of(db, selection, row, writers) if len(asked) <= MOST_ROWS else None
    raise Problem(404, f'The history of this record holds no "{field}" that the task "{task}" wrote.')


async def _ways(db: Database, workspace: str, writes: Sequence[Write]) -> Ways:
    found = await Runs(db).with_ids([write.content.run for write in writes])
    runs = [run for run in found if run.workspace == workspace]
    # A run that was rescued has started twice, and may have read at any time since it was queued.
    return Ways(writes, {run.id: run.queued_at if run.rescues else run.started_at or run.queued_at for run in runs})


async def _ways_of(db: Database, selection: Selection, row: Row, writers: Sequence[Task]) -> Ways | None:
    found: list[Found] = []
    for record, key in dict.fromkeys((task.record, key_in(task.transfer, row)) for task in writers):
        if record and key:
            scopes = await select(db, replace(selection, record=record))
            found += await with_key(db, selection.workspace, scopes, key)
    writes = [write for _, own in await _written(db, found) for write in own]
    return await _ways(db, selection.workspace, writes) if any(row.is_in(write) for write in writes) else None


def in_flow_order(tasks: Sequence[Task]) -> list[Task]:
    """A task follows those that write to its source. Among channels that feed each other, the objects decide,
    and in a true circle the oldest task is first.
    """
    waiting, ordered = sorted(tasks, key=lambda task: (task.created_at, task.id)), []

    def fed(task: Task) -> tuple[bool, bool]:
        feeders = [other for other in waiting if other is not task and other.channel_uid == task.source_channel_uid]
        return any(other.transfer.destination.object == task.transfer.source.object for other in feeders), bool(feeders)

    while waiting:
        ordered.append(min(waiting, key=fed))
        waiting.remove(ordered[-1])
    return ordered


def hop(trace: Trace, writes: Sequence[Write]) -> Hop:
    stories = [story(field, writes) for field in writes[0].values] if writes and writes[0].whole else []
    return Hop(
        trace=trace,
        read=next((content.read for content in trace.history if content.read is not None), None),
        written=writes[0].values if writes else None,
        origin=writes[0].content.origin if writes else None,
        fields=[each for each in stories if each.altered or each.changed],
        other_fields=[each for each in stories if not (each.altered or each.changed)],
    )
