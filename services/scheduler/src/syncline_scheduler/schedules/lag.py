"""The lag of continuous tasks. The API, the gauges and the notifications all read this."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from syncline_common.service import telemetry
from syncline_common.stores.mongo import Database
from syncline_common.stores.pauses import Pauses
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Task, Tasks
from syncline_common.time.lag import lag_of


async def lags(db: Database, tasks: Iterable[Task], now: datetime) -> dict[str, timedelta]:
    """By uid, of those that are meant to be running."""
    found = {}
    for task in tasks:
        if task.spec.schedule == "continuous" and not task.archived and not task.stopped(now):
            finished = task.last_run and task.last_run.finished
            last = await Runs(db).last_following(task.uid)
            found[task.uid] = lag_of(last, finished.started_at if finished else task.created_at, now)
    return found


async def report_lag(db: Database, now: datetime) -> None:
    tasks, longest = await Tasks(db).continuous(), timedelta()
    behind = await lags(db, tasks, now)
    for workspace in {task.workspace for task in tasks}:
        uids = [task.uid for task in tasks if task.workspace == workspace and task.uid in behind]
        paused = await Pauses(db).levels_over(workspace, uids)
        longest = max([longest, *(behind[uid] for uid in uids if not paused[uid])])
    telemetry.LAG.set(longest.total_seconds())
