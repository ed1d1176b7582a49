"""Forgets old runs. Only a settled run goes, so none is lost before its task has taken note of it."""

from datetime import datetime, timedelta

from syncline_common.stores.deliveries import Deliveries
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_pages import RunPages
from syncline_common.stores.runs import Runs
from syncline_common.stores.table_lists import TableLists
from syncline_common.stores.tasks import Tasks
from syncline_common.stores.unkeyed_rows import UnkeyedRows
from syncline_scheduler.settings import SchedulerSettings

KEEP_UPKEEP_FOR = timedelta(hours=1)
"""Long enough for the sweep of requests to see that the last try was in vain."""


async def forget_old_runs(db: Database, now: datetime, settings: SchedulerSettings) -> None:
    oldest = now - settings.keep_runs_for
    for uid in await Tasks(db).uids():
        async for run_ids in Runs(db).forget_old(uid, oldest, now - KEEP_UPKEEP_FOR, settings.keep_idle_runs):
            # Pages go first: after a crash, nothing would lead to those of a deleted run.
            await RunPages(db).delete_of_runs(uid, run_ids)
            await TableLists(db).delete_of_runs(run_ids)
        await UnkeyedRows(db).forget_before(uid, oldest)
        await Deliveries(db).forget_before(uid, oldest)
