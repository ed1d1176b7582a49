"""Watches over one run while its worker carries it out."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from pymongo.errors import PyMongoError

from syncline_common.bus.events import RecordOutcomes
from syncline_common.codes import RunCode
from syncline_common.specs.values import format_duration
from syncline_common.stores.run_models import Error, Status
from syncline_common.time import clock
from syncline_executor.host.giving_way import Watch
from syncline_executor.host.lease import Lease
from syncline_executor.host.messages import Assignment, BetweenBatches, Ending, LeaseHolds, PleaseStop
from syncline_executor.host.sizing import memory_of
from syncline_executor.host.slots import WorkerProcess
from syncline_executor.settings import SAFE_SHARE

log = logging.getLogger(__name__)

LONGEST_BEAT_SECONDS = 1.0
WEIGH_EVERY_SECONDS = 0.1
CANCELLED = Ending(Status.CANCELLED, Error(code=RunCode.CANCELLED, message="The run was cancelled."))
HANDED_BACK = Ending(Status.QUEUED)


@dataclass
class Supervision:
    lease: Lease
    claimed_at: float
    worker: WorkerProcess
    assignment: Assignment
    publish: Callable[[RecordOutcomes], None]
    stopping: asyncio.Event
    worker_is_sound: bool = False

    async def ending(self) -> Ending:
        """Whatever comes first: the worker's own ending, or a reason to kill it."""
        self._extend(self.claimed_at)
        self._timed_from = time.monotonic()
        reasons = [self._listen, self._keep_lease, self._time_out, self._weigh, self._shut_down]
        if self.lease.run.continuous:
            reasons.append(self._start_and_watch)
        else:
            self.worker.send(self.assignment)
        watches = [asyncio.create_task(reason()) for reason in reasons]
        try:
            await asyncio.wait(watches, return_when=asyncio.FIRST_COMPLETED)
            return next(watch for watch in watches if watch.done()).result()
        finally:
            if not self.worker_is_sound:
                self.worker.signal_kill()
            for watch in watches:
                watch.cancel()
            await asyncio.wait(watches)

    async def _listen(self) -> Ending:
        while isinstance(message := await self.worker.receive(), RecordOutcomes | BetweenBatches):
            if isinstance(message, BetweenBatches):
                self._timed_from = time.monotonic()
            else:
                self.publish(message)
        if message is not None:
            # What a process has not given back would count against the next run, which may be of size 0.
            lean = self.worker.memory() < memory_of(0, self.assignment.executor) / 2
            self.worker_is_sound = message.status.ended and lean and not self.stopping.is_set()
            return message
        how = "was killed, most likely for want of memory" if self.worker.exit_code == -9 else "crashed"
        undoes = self.assignment.run.options.undoes
        then = f"Undo the run {undoes} again to go on." if undoes else "The next run picks up from there."
        text = f"The run's process {how} (exit code {self.worker.exit_code}). {then}"
        return Ending(Status.FAILED, Error(code=RunCode.CRASHED, message=text))

    async def _keep_lease(self) -> Ending:
        while True:
            await asyncio.sleep(min(self.lease.length.total_seconds() / 4, LONGEST_BEAT_SECONDS))
            asked_at = time.monotonic()
            try:
                async with asyncio.timeout(self._safe_until - asked_at):
                    run = await self.lease.renew()
            except TimeoutError:
                return HANDED_BACK
            except PyMongoError as error:
                log.warning("The lease of run %s could not be renewed: %s", self.lease.run.id, error)
                continue
            if run is None:
                return HANDED_BACK
            if run.cancel_requested:
                return CANCELLED
            self._extend(asked_at)

    async def _start_and_watch(self) -> Ending:
        watch = Watch(self.lease.db, self.lease.run)
        try:
            await watch.start()
            self.worker.send(self.assignment)
            while True:
                if reason := await watch.reason(clock.now()):
                    self.worker.send(reason)
                await asyncio.sleep(2 * self.assignment.executor.look_every.total_seconds())
        except PyMongoError:
            return HANDED_BACK

    async def _time_out(self) -> Ending:
        while (left := self._timed_from + self.lease.timeout.total_seconds() - time.monotonic()) > 0:
            await asyncio.sleep(left)
        text = (
            f"The run was stopped at its timeout of {format_duration(self.lease.timeout)}. "
            "What it had not sent stays due. If it needs longer, raise the task's timeout."
        )
        return Ending(Status.FAILED, Error(code=RunCode.TIMEOUT, message=text))

    async def _weigh(self) -> Ending:
        """By resident memory. A limit on address space would stop sound runs: DuckDB and Arrow reserve far more."""
        most = memory_of(self.lease.size, self.assignment.executor)
        while self.worker.memory() <= most:
            await asyncio.sleep(WEIGH_EVERY_SECONDS * (5 if self.lease.run.continuous else 1))
        text = (
            f"The run was stopped because it took more than the {most.human_readable(separator=' ')} of memory that "
            f"size {self.lease.size} has. Raise the task's resource_size, or lower its chunk_size."
        )
        return Ending(Status.FAILED, Error(code=RunCode.CRASHED, message=text))

    async def _shut_down(self) -> Ending:
        await self.stopping.wait()
        self.worker.send(PleaseStop())
        await asyncio.sleep(self.assignment.executor.stop_within.total_seconds())
        return HANDED_BACK

    def _extend(self, asked_at: float) -> None:
        self._safe_until = asked_at + self.lease.length.total_seconds() * SAFE_SHARE
        self.worker.send(LeaseHolds(self._safe_until))
