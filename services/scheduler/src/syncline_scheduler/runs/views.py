"""Runs as the API shows them."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from syncline_common.service.paging import Page, cut_page, decode_cursor, encode_cursor
from syncline_common.stores.ledger_heads import Heads
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_history import RunFilter
from syncline_common.stores.run_models import Run, Status
from syncline_common.stores.run_pages import RunPages
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Tasks
from syncline_common.time import clock
from syncline_scheduler.jobs.views import step_views, with_unfolded_subtasks
from syncline_scheduler.runs.models import RunList, RunView, Totals
from syncline_scheduler.runs.withholding import predates_mask, withheld
from syncline_scheduler.tables.views import tables_of

_Count = Annotated[int, Field(ge=0, le=2**53)]
_RUN_POSITION: TypeAdapter[tuple[int, int, str]] = TypeAdapter(tuple[_Count, _Count, str])
_ITEM_POSITION: TypeAdapter[tuple[str, int]] = TypeAdapter(tuple[str, _Count])


async def show_runs(db: Database, workspace: str, runs: Sequence[Run], task_ids: Mapping[str, str]) -> list[RunView]:
    """The heads are read after the runs, so a run that had ended has all its batches listed or folded."""
    unfolded = await Heads(db).unfolded_runs(workspace, {run.scope for run in runs if run.status.ended})
    unfolded |= await with_unfolded_subtasks(db, workspace, runs)
    undos = await Runs(db).undone_by([run for run in runs if run.status.ended and not run.options.dry_run])
    return [
        RunView(
            **dict(run) | {"trigger_date": run.triggered_at, "loop": run.loop and dict(run.loop)},
            parent_run=run.parent.run_id if run.parent else None,
            steps=step_views(run),
            paused=run.undo.paused if run.undo else [],
            undone_by=undos.get(run.id),
            task=task_ids[run.task_uid],
            params=run.given.static | run.given.assigned,
            duration_ms=(run.ended_at - run.started_at) // clock.MILLISECOND
            if run.ended_at and run.started_at
            else None,
            traced=run.status.ended and run.id not in unfolded,
        )
        for run in runs
    ]


async def list_runs(
    db: Database, which: RunFilter, task_ids: Mapping[str, str], limit: int, cursor: str | None
) -> RunList:
    """`task_ids` are the tasks to list, by uid. What a deleted task has left behind is thus never shown."""
    found = await Runs(db).page(which, decode_cursor(_RUN_POSITION, cursor) if cursor else None, limit + 1)
    runs, following = cut_page(
        found, limit, _RUN_POSITION, lambda it: (clock.to_millis(it.queued_at), it.number, it.id)
    )
    by_status, written = await Runs(db).totals(which)
    totals = Totals(
        runs=sum(by_status.values()),
        successful=by_status.get(Status.SUCCESS, 0),
        partial=by_status.get(Status.PARTIAL_SUCCESS, 0),
        failed=by_status.get(Status.FAILED, 0),
        records_through=written,
    )
    return RunList(items=await show_runs(db, which.workspace, runs, task_ids), next=following, totals=totals)


async def list_items(db: Database, run: Run, listing: str, limit: int, cursor: str | None) -> Page[Any]:
    """A page of the API is cut from the stored pages, whatever their size."""
    first_page, skip = decode_cursor(_ITEM_POSITION, cursor) if cursor else ("", 0)
    items: list[dict[str, Any]] = []
    tables = await tables_of(db, run)
    # A table's later pass tries its failed records again, and so lists those that are left.
    rows = {row.runs[-1 if listing == "failures" else 0]: row for row in tables if row.runs}
    runs = {run_id: row.task_uid for run_id, row in rows.items()} or {run.id: run.task_uid}
    labels: dict[str, dict[str, Any]] = {run_id: {"table": row.name, "task": row.task} for run_id, row in rows.items()}
    if listing == "preview" and run.approval and run.approval.parts:
        runs = {part.run_id: part.task_uid for part in run.approval.parts}
        names, tasks = {row.task_uid: row.name for row in tables}, await Tasks(db).ids(run.workspace, runs.values())
        labels = {run_id: {"table": names.get(uid), "task": tasks.get(uid)} for run_id, uid in runs.items()}
    if run.undo and run.kind == "job":
        runs = {each.id: each.task_uid for each in await Runs(db).with_all_under(run)}
        tasks = await Tasks(db).ids(run.workspace, set(runs.values()))
        labels = {run_id: dict.fromkeys(("table", "task"), tasks.get(uid)) for run_id, uid in runs.items()}
    masking = await Tasks(db).with_masks(set(runs.values()))
    async for page in RunPages(db).pages(run.workspace, runs, listing, first_page):
        start = skip if page.id == first_page else 0
        end = start + limit - len(items)
        hides = page.task_uid in masking and predates_mask(page, run, masking[page.task_uid]())
        items += [(withheld(item) if hides else item) | labels.get(page.run_id, {}) for item in page.items[start:end]]
        if end < len(page.items):
            return Page(items=items, next=encode_cursor(_ITEM_POSITION, (page.id, end)))
    return Page(items=items)
