"""Stores a call under the id of the run that it will become, and tells the scheduler."""

import asyncio
import itertools
import logging
import time
from datetime import datetime
from typing import Any

from syncline_common import ids
from syncline_common.bus.events import RunTriggered
from syncline_common.service.problems import Problem
from syncline_common.service.refusals import queue_is_full
from syncline_common.service.runtime import Runtime
from syncline_common.stores.deliveries import Deliveries, Delivery
from syncline_common.stores.runs import Runs
from syncline_common.stores.store import WriteRefused
from syncline_common.stores.tasks import Task
from syncline_gateway.coalescing import Coalescer

log = logging.getLogger(__name__)

IDS_AT_ONCE = 100
BETWEEN_TRIGGERS_SECONDS = 0.05
BETWEEN_COUNTS_SECONDS = 1


class Intake:
    """Calls that arrive together share one insert, one check of run ids, and one message to the scheduler."""

    def __init__(self, runtime: Runtime) -> None:
        self._db, self._bus = runtime.db, runtime.bus
        self._stored = Deliveries(runtime.db)
        self._free_ids: list[str] = []
        self._positions = itertools.count()
        self._unwritten: list[Delivery] = []
        self._writes = Coalescer(self._write)
        self._triggers = Coalescer(self._trigger)
        self._latest: dict[str, Delivery] = {}
        self._limits_of = runtime.settings.limits_of
        self._counted_at: dict[str, float] = {}
        self._queued: dict[str, int] = {}

    async def store(self, task: Task, now: datetime, **content: Any) -> str:
        """The call's run id, or the first call's if this one repeats it."""
        if not content["merges"]:
            await self._require_room(task.workspace)
        delivery = await self._insert(task, received_at=now, position=next(self._positions), **content)
        if not delivery.queued:
            # The caller does not wait for the bus: if this is lost, the scheduler's sweep finds the delivery.
            self._latest[task.uid] = delivery
            self._triggers.start(task.uid)
        return delivery.run_id

    async def finish(self) -> None:
        await self._writes.finish()
        await self._triggers.finish()

    async def _require_room(self, workspace: str) -> None:
        """Between two counts of the queue, each call is taken to add a run."""
        limits, now = self._limits_of(workspace), time.monotonic()
        if workspace not in self._counted_at or now - self._counted_at[workspace] >= BETWEEN_COUNTS_SECONDS:
            self._counted_at[workspace] = now
            self._queued[workspace] = await Runs(self._db).count_queued(workspace, limits.queued_runs)
        if (queued := self._queued.get(workspace, 0)) >= limits.queued_runs:
            raise queue_is_full(workspace, limits)
        self._queued[workspace] = queued + 1

    async def _insert(self, task: Task, **fields: Any) -> Delivery:
        while True:
            delivery = Delivery(workspace=task.workspace, run_id=await self._free_id(), task_uid=task.uid, **fields)
            self._unwritten.append(delivery)
            if delivery.run_id not in await self._writes.next(None):
                return delivery
            if first := await self._stored.repeated_by(delivery):
                return first

    async def _write(self, _key: None) -> set[str]:
        """Returns the ids of those that a unique index refused. All others are stored."""
        deliveries, self._unwritten = self._unwritten, []
        try:
            return await self._stored.add_all(deliveries)
        except WriteRefused as error:
            log.error("%s", error)
            raise Problem(503, "The call could not be stored. Send it again.", headers={"Retry-After": "5"}) from None

    async def _free_id(self) -> str:
        """Run ids are unique across workspaces."""
        while not self._free_ids:
            drawn = [ids.new_run_id() for _ in range(IDS_AT_ONCE)]
            taken = await Runs(self._db).existing(drawn)
            self._free_ids += [run_id for run_id in drawn if run_id not in taken]
        return self._free_ids.pop()

    async def _trigger(self, task_uid: str) -> None:
        """One message has the scheduler queue all of the task's deliveries."""
        latest = self._latest.pop(task_uid)
        await self._bus.publish(RunTriggered(workspace=latest.workspace, task_uid=task_uid, run_id=latest.run_id))
        await asyncio.sleep(BETWEEN_TRIGGERS_SECONDS)
