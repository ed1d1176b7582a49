"""Which queued runs an executor may start, and in which order."""

from collections.abc import AsyncIterator, Callable
from datetime import datetime

from syncline_common.stores.admission import holds, reject_if_unwanted
from syncline_common.stores.mongo import Database
from syncline_common.stores.pools import Pools, pool_for
from syncline_common.stores.run_models import Run
from syncline_common.stores.runs import PoolShare, Runs
from syncline_common.stores.tasks import Tasks
from syncline_common.time import clock


async def startable(
    db: Database, size: int, rejected: Callable[[Run], None], on_demand_since: datetime | None
) -> AsyncIterator[Run]:
    """For each task that is not running, its upkeep or else its earliest run; the longest waiting first.

    A job's steps do not wait for the job, which is running, nor for each other.
    """
    runs = Runs(db)
    if not await runs.any_for_executors():
        return
    now = clock.now()
    held = await holds(db, now, on_demand_since)
    share, passed = await _share(db, size), await runs.tasks_with_an_executor()
    while oldest := await runs.longest_waiting(held, share, passed):
        first = await runs.first_of_task(oldest.task_uid)
        if first and oldest.kind == "upkeep" and first.kind != "upkeep":
            continue  # the upkeep has just been taken, and the run behind it may be for another pool
        if first and await reject_if_unwanted(db, first, now):
            rejected(first)
            continue
        passed.add(oldest.task_uid)
        if first and first.mode != oldest.mode and not await runs.may_start(first, held, share):
            continue  # a draft can ask for another pool than the published version
        if first and not held.keep(first):
            yield first


async def _share(db: Database, size: int) -> PoolShare:
    pools = await Pools(db).live() | {size}
    takes_size_zero = pool_for(0, pools) == size
    exceptions = {
        mode: [uid for uid, asked in sizes.items() if (pool_for(asked, pools) == size) != takes_size_zero]
        for mode, sizes in (await Tasks(db).sizes()).items()
    }
    return PoolShare(takes_size_zero, exceptions)
