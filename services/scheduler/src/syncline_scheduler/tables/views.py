"""The tables of a run, as the API shows them."""

from collections.abc import Mapping
from typing import Any

from syncline_common.stores.mongo import Database
from syncline_common.stores.run_models import Counts, Error, Run, Status
from syncline_common.stores.runs import Runs
from syncline_common.stores.table_lists import TableLists, TablePlan, TableRow
from syncline_common.tables import order
from syncline_common.time import clock


async def progress_of(db: Database, run: Run, plan: TablePlan) -> order.Progress:
    begun = {stored["parent"]["place"]: _result(stored) for stored in await Runs(db).passes_under(run.id)}
    return order.advance(plan.tables, begun, trial=run.options.dry_run or run.options.limit is not None)


def rows_of(plan: TablePlan, progress: order.Progress, *, ended: bool = False) -> list[TableRow]:
    """By name."""
    again = {table.name for table, _ in progress.ready}
    rows = []
    for table in sorted(plan.tables, key=lambda table: table.name):
        row = TableRow(name=table.name, task=table.task, task_uid=table.uid, destination=table.destination)
        if results := progress.results.get(table.name):
            last = results[-1]
            row.status, row.error, row.counts = last.status, last.error, order.total(results)
            row.runs = [each.run_id for each in results if each.run_id]
            row.duration_ms = sum(each.duration_ms for each in results) if row.runs and last.status.ended else None
            row.waiting = last.left(order.WAITING)
            if not progress.done and (table.name in again or last.left(order.POSTPONED)):
                row.status = Status.CANCELLED if ended else "pending"
        elif table.unchanged:
            row.status, row.counts = "unchanged", table.unchanged
        elif ended:
            row.status = Status.CANCELLED
        rows.append(row)
    return rows


async def tables_of(db: Database, run: Run) -> list[TableRow]:
    """The plan goes after the last rows are stored, so one of the two is there."""
    plan = None if run.status.ended or not run.tables else await TableLists(db).plan(run)
    return rows_of(plan, await progress_of(db, run, plan)) if plan else await TableLists(db).rows(run)


def _result(stored: Mapping[str, Any]) -> order.Result:
    started, ended = stored["started_at"], stored["ended_at"]
    return order.Result(
        Status(stored["status"]),
        Counts(**stored["counts"]),
        stored["phases"][-1]["counts"] if stored["phases"] else {},
        stored["error"] and Error(**stored["error"]),
        stored["_id"],
        stored["warnings"],
        (ended - started) // clock.MILLISECOND if started and ended else 0,
    )
