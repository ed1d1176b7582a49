"""A guard that stops one table also keeps those that refer to it from running. They get a preview instead."""

from datetime import datetime
from typing import Any

from syncline_common.service.runtime import Runtime
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_models import Run, Status
from syncline_common.stores.runs import Runs
from syncline_common.stores.table_lists import TableRow
from syncline_common.tables.parts import Pass
from syncline_scheduler.jobs import subtasks
from syncline_scheduler.runs.approvals import lifted, of_all


async def gather_previews(runtime: Runtime, run: Run, rows: list[TableRow], room: int, now: datetime) -> bool:
    """Once the tables are through. Tells whether all previews are there, and then the run has their `approval`."""
    runs = Runs(runtime.db)
    if not any(row.status == Status.FAILED for row in rows) or not (stopped := await runs.previewed_under(run.id)):
        return True
    begun = {each["parent"]["place"]: Status(each["status"]) for each in await runs.passes_under(run.id)}
    skipped = {f"preview:{row.name}": row for row in rows if row.status == Status.SKIPPED}
    options = run.options.model_copy(update={"dry_run": True})
    for place in [place for place in skipped if place not in begun][: max(0, room)]:
        fields = {"given": run.given, "part": Pass(), "kind": "transfer", "options": options, "exact": True}
        await subtasks.queue_step(runtime, run, place, skipped[place].task_uid, now, **fields)
    if not all(place in begun and begun[place].ended for place in skipped):
        return False
    run.approval = of_all(await runs.previewed_under(run.id) if skipped else stopped)
    return True


async def approved_tables(db: Database, run: Run) -> dict[str, dict[str, Any]]:
    """Of an approved run: further fields for the runs of the tables that have a preview, by their uids."""
    stopped = await Runs(db).get(run.previewed) if run.exact else None
    return {
        part.task_uid: {"previewed": part.run_id, "options": lifted(run.options, part.lifts)}
        for part in (stopped.approval.parts if stopped and stopped.approval else ())
    }
