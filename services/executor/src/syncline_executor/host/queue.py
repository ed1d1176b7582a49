"""Which queued runs an executor may start, and in which order."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from syncline_common.service.limits import Limits
from syncline_common.stores.admission import holds, reject_if_unwanted
from syncline_common.stores.mongo import Database
from syncline_common.stores.pools import Pools, pool_for
from syncline_common.stores.run_models import Run
from syncline_common.stores.runs import PoolShare, Runs
from syncline_common.stores.tasks import Tasks
from syncline_common.time import clock


@dataclass
class Fairness:
    """How one executor shares its slots between workspaces."""

    limits_of: Callable[[str], Limits] = lambda _: Limits()
    _turns: dict[str, int] = field(default_factory=dict)

    def in_order(self, waiting: Iterable[str], held: Mapping[str, int]) -> list[str]:
        """Who holds the fewest slots, on all executors, is first. Among equals, who was served here longest ago."""
        return sorted(waiting, key=lambda workspace: (held.get(workspace, 0), self._turns.get(workspace, 0)))

    def served(self, workspace: str) -> None:
        self._turns[workspace] = 1 + max(self._turns.values(), default=0)


async def startable(
    db: Database,
    size: int,
    rejected: Callable[[Run], None],
    on_demand_since: datetime | None,
    fairness: Fairness,
    *,
    ordinary: bool,
) -> AsyncIterator[Run]:
    """For each task that is not running, its upkeep or else its earliest run. Within a workspace, the longest waiting
    is first. Unless an `ordinary` slot is free, the runs that need one are not looked at.

    A job's steps do not wait for the job, which is running, nor for each other.
    """
    runs = Runs(db)
    if not (waiting := await runs.waiting_workspaces()):
        return
    now = clock.now()
    held, slots = await holds(db, now, on_demand_since), await runs.slots_held()
    share, passed = await _share(db, size), await runs.tasks_with_an_executor()
    running = {workspace: slots.get((workspace, False), 0) for workspace in waiting}
    for workspace in fairness.in_order(waiting, running):
        has_room = ordinary and running[workspace] < fairness.limits_of(workspace).running_runs
        while oldest := await runs.longest_waiting(workspace, held, share, passed, ordinary=has_room):
            first = await runs.first_of_task(oldest.task_uid)
            if first and oldest.kind == "upkeep" and first.kind != "upkeep":
                continue  # the upkeep has just been taken, and the run behind it may be for another pool
            if first and await reject_if_unwanted(db, first, now):
                rejected(first)
                continue
            passed.add(oldest.task_uid)
            if first and first.mode != oldest.mode and not await runs.may_start(first, held, share):
                continue  # a draft can ask for another pool than the published version
            if first and not held.keep(first) and (has_room or first.continuous or first.kind == "upkeep"):
                yield first


async def _share(db: Database, size: int) -> PoolShare:
    pools = await Pools(db).live() | {size}
    takes_size_zero = pool_for(0, pools) == size
    exceptions = {
        mode: [uid for uid, asked in sizes.items() if (pool_for(asked, pools) == size) != takes_size_zero]
        for mode, sizes in (await Tasks(db).sizes()).items()
    }
    return PoolShare(takes_size_zero, exceptions)
