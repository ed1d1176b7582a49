"""Claiming a run, keeping it, and ending it. Every write after the claim is conditional on the fencing token."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from syncline_common.stores.counters import Counters
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_models import Run, Status
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Tasks
from syncline_common.time import clock
from syncline_executor.host.messages import Ending
from syncline_executor.host.queue import Fairness, startable


@dataclass(frozen=True)
class Lease:
    db: Database
    run: Run
    token: int
    length: timedelta
    size: int
    timeout: timedelta
    """Like the size, the task's at the time of the claim."""

    async def renew(self) -> Run | None:
        """None if the run is no longer this executor's."""
        return await Runs(self.db).renew(self.run.id, self.token, self.length)

    async def end(self, ending: Ending) -> bool:
        if ending.status == Status.QUEUED:
            return await Runs(self.db).hand_back(self.run.id, self.token)
        return await Runs(self.db).end(self.run.id, self.token, ending.status, ending.error, ending.idle, clock.now())


async def claim_next(
    db: Database,
    length: timedelta,
    size: int,
    rejected: Callable[[Run], None],
    on_demand_since: datetime | None = None,
    *,
    ordinary: bool = True,
    continuous: bool = True,
    fairness: Fairness | None = None,
) -> Lease | None:
    """For an executor of this size, which has a free slot of these kinds."""
    fairness = fairness or Fairness()
    async for run in _in_turn(db, startable(db, size, rejected, on_demand_since, fairness, ordinary=ordinary)):
        if not (continuous if run.continuous else ordinary):
            continue
        if (allowance := await Tasks(db).allowance(run.task_uid, run.mode)) is None:
            continue  # upkeep of a task that is being deleted, with its runs
        asked, timeout = allowance
        token = await Counters(db).next_token(run.workspace, run.task_uid)
        if claimed := await Runs(db).claim(run, token, length, clock.now()):
            fairness.served(run.workspace)
            return Lease(db, claimed, token, length, min(asked, size), timeout)  # any pool takes upkeep
    return None


async def _in_turn(db: Database, runs: AsyncIterator[Run]) -> AsyncIterator[Run]:
    """A continuous run that was handed back has its old place in the queue, and would always be first again."""
    later = []
    async for run in runs:
        if run.following:
            later.append((run.following.checked_at, run))
        else:
            yield run
    held = await Runs(db).slots_held() if later else {}
    for _, run in sorted(later, key=lambda it: (held.get((it[1].workspace, True), 0), it[0])):
        yield run
