"""Fills an executor's slots with queued runs.

A `runs.due` message only wakes it, so no handler holds a partition while a run works. It also looks unasked,
so a run starts even if its message is lost, or reaches an executor whose slots are full.
"""

import asyncio
import logging
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from syncline_common.bus.events import Event, RunDue, RunFinished
from syncline_common.service.runtime import Runtime
from syncline_common.stores.run_models import Run
from syncline_executor.host.giving_way import Turns
from syncline_executor.host.lease import Lease, claim_next
from syncline_executor.host.messages import Assignment, GiveWay
from syncline_executor.host.observing import note_ending, observed
from syncline_executor.host.queue import Fairness, startable
from syncline_executor.host.sizing import settings_for
from syncline_executor.host.slots import WorkerProcess, Workers
from syncline_executor.host.supervision import Supervision
from syncline_executor.settings import ExecutorSettings

log = logging.getLogger(__name__)

MOST_UNPUBLISHED = 64


class Dispatcher:
    def __init__(self, runtime: Runtime, settings: ExecutorSettings) -> None:
        self._runtime, self._settings = runtime, settings
        self._workers = Workers()
        self._running: set[asyncio.Task[None]] = set()
        self._turns, self._continuous = Turns(), dict[str, WorkerProcess]()
        self._fairness = Fairness(runtime.settings.limits_of)
        self._publishing: set[asyncio.Task[bool]] = set()
        self._woken, self._stopping = asyncio.Event(), asyncio.Event()

    async def wake(self, _event: RunDue) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self._woken.set()

    async def dispatch(self) -> None:
        """Until `stop`. It then waits for its runs to hand themselves back."""
        await self._workers.warm_up()
        while not self._stopping.is_set():
            self._woken.clear()
            try:
                await self._fill_slots()
                await self._workers.end_spare(time.monotonic())
            except Exception:
                log.exception("No run could be claimed; trying again shortly")
            with suppress(TimeoutError):
                async with asyncio.timeout(self._settings.look_every.total_seconds()):
                    await self._woken.wait()
        await asyncio.gather(*self._running)
        await asyncio.gather(*self._publishing)
        await self._workers.close()

    async def _fill_slots(self) -> None:
        runtime, size, held = self._runtime, self._settings.size, self._turns.held
        while not self._stopping.is_set():
            asked_at, room = time.monotonic(), len(held) < self._settings.continuous_slots
            free = {"ordinary": len(self._running) - len(held) < self._settings.slots, "continuous": room}
            lease = await claim_next(
                runtime.db,
                runtime.settings.lease,
                size,
                self._ended,
                runtime.on_demand_since,
                fairness=self._fairness,
                **free,
            )
            if lease is None:
                await self._take_turns(is_full=not room)
                return
            if lease.run.continuous:
                held[lease.run.id], self._turns.workspaces[lease.run.id] = asked_at, lease.run.workspace
            task = asyncio.create_task(self._see_through(lease, asked_at))
            self._running.add(task)
            task.add_done_callback(self._free_slot)

    async def _take_turns(self, *, is_full: bool) -> None:
        queued = startable(
            self._runtime.db,
            self._settings.size,
            self._ended,
            self._runtime.on_demand_since,
            self._fairness,
            ordinary=False,
        )
        waiting = [run.id async for run in queued if run.continuous] if is_full else []
        if worker := self._continuous.get(self._turns.to_give_way(waiting, time.monotonic()) or ""):
            worker.send(GiveWay(ends=False))

    def _ended(self, run: Run) -> None:
        self._publish(RunFinished(workspace=run.workspace, task_uid=run.task_uid, run_id=run.id))

    def _free_slot(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        self._woken.set()

    async def _see_through(self, lease: Lease, claimed_at: float) -> None:
        with observed(lease.run):
            try:
                await self._supervise(lease, claimed_at)
            except Exception:
                log.exception("Run %s could not be ended; it is rescued when its lease runs out", lease.run.id)
            finally:
                # The same run may have been claimed again by now.
                if self._turns.held.get(lease.run.id) == claimed_at:
                    del self._turns.held[lease.run.id], self._turns.workspaces[lease.run.id]
                    self._continuous.pop(lease.run.id, None)

    async def _supervise(self, lease: Lease, claimed_at: float) -> None:
        run = lease.run
        workdir = Path(tempfile.mkdtemp(prefix=f"syncline-{run.id}-", dir=self._settings.work_folder))
        worker = await self._workers.take()
        if run.continuous:
            self._continuous[run.id] = worker
        assignment = Assignment(
            self._runtime.settings, settings_for(lease.size, self._settings), run, lease.token, workdir
        )
        supervision = Supervision(lease, claimed_at, worker, assignment, self._publish, self._stopping)
        try:
            ending = await supervision.ending()
            if supervision.worker_is_sound:
                self._workers.give_back(worker)
            else:
                await worker.kill()
            if await lease.end(ending):
                note_ending(run, ending)
                event = RunFinished if ending.status.ended else RunDue
                self._publish(event(workspace=run.workspace, task_uid=run.task_uid, run_id=run.id))
        finally:
            await asyncio.to_thread(shutil.rmtree, workdir, ignore_errors=True)

    def _publish(self, event: Event) -> None:
        """A slow bus holds no run up. What is dropped here is stored, and a sweep finds it."""
        if len(self._publishing) < MOST_UNPUBLISHED:
            task = asyncio.create_task(self._runtime.bus.publish(event))
            self._publishing.add(task)
            task.add_done_callback(self._publishing.discard)
