"""What a request about failures means beyond the ledger: for rows without a key, and for the runs of a retry."""

from datetime import datetime
from typing import Any

from syncline_common.service.runtime import Runtime
from syncline_common.stores.documents import Mode
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_models import RunOptions
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Task
from syncline_common.stores.traces import Traces
from syncline_common.stores.unkeyed_rows import UnkeyedRows
from syncline_scheduler.requests.models import Selection
from syncline_scheduler.runs.queue import queue_admitted
from syncline_scheduler.runs.repeating import distinct_parameters, same_parameters


async def settle_unkeyed(db: Database, task: Task, mode: Mode, selection: Selection, status: str | None) -> None:
    """Without a status they are forgotten, until a run meets them again."""
    if not selection.keys:
        await UnkeyedRows(db).settle(task.uid, mode, selection.code, selection.status, status)


async def retry_parameters(
    db: Database, task: Task, mode: Mode, keys: list[str] | None, code: str | None, status: str | None
) -> list[dict[str, Any]]:
    """The fields of each run that it takes. Where a run is no longer kept, the task's own parameters stand in."""
    ids = set(await Traces(db).runs_of_failures(task.uid, mode, keys, code, status))
    ids.update(() if keys else await UnkeyedRows(db).run_ids(task.uid, mode, code, status))
    runs = [run for run in await Runs(db).with_ids(ids) if run.task_uid == task.uid]
    wanted = [same_parameters(run) for run in distinct_parameters(runs, task.in_mode(mode).transfer)]
    return wanted if runs and len(runs) == len(ids) else [*wanted, {"mode": mode}]


async def queue_retries(runtime: Runtime, task: Task, wanted: list[dict[str, Any]], now: datetime) -> list[str]:
    return [(await queue_admitted(runtime, task, RunOptions(), now, **fields)).id for fields in wanted]
