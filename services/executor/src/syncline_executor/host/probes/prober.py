"""Takes waiting probes, and gives each a process until its time is up. It uses none of the slots for runs."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path

from syncline_common.codes import RunCode
from syncline_common.service.app import repeating
from syncline_common.service.runtime import Runtime
from syncline_common.stores.log_slots import LONGEST_LOOK, LogSlots
from syncline_common.stores.probes import Probe, Probes
from syncline_common.stores.run_models import Error
from syncline_common.time import clock
from syncline_executor.host.slots import Workers

AT_ONCE = 4
LOOK_EVERY = timedelta(milliseconds=200)
SLOTS_EVERY = timedelta(seconds=2)
_CRASHED = Error(
    code=RunCode.CRASHED, message="The process that asked the channel died. The executor's log may say why."
)


class Prober:
    def __init__(self, runtime: Runtime, folder: Path | None) -> None:
        self._settings, self._probes, self._folder = runtime.settings, Probes(runtime.db), folder
        self._workers = Workers("syncline_executor.host.probes.process", warm=1)
        self._slots, self._tend_every = LogSlots(runtime.db), runtime.settings.lease / 2
        self._tending: set[asyncio.Task[None]] = set()
        self._running: set[asyncio.Task[None]] = set()

    async def take_waiting(self) -> None:
        await self._workers.end_spare(time.monotonic())
        while len(self._running) < AT_ONCE:
            if (taken := await self._probes.take_next()) is None:
                return
            task = asyncio.create_task(self._see_through(taken))
            self._running.add(task)
            task.add_done_callback(self._running.discard)

    async def tend_slots(self) -> None:
        """Each in a process too, and beside the probes, so that a source which hangs holds none of those up."""
        while len(self._tending) < AT_ONCE and (slot := await self._slots.take_due(self._tend_every)):
            about = {"workspace": slot.workspace, "id": slot.name, "channel_uid": slot.channel_uid}
            look = Probe(**about, kind="tend", seconds=LONGEST_LOOK.total_seconds(), asked_at=clock.now())
            task = asyncio.create_task(self._see_through(look))
            self._tending.add(task)
            task.add_done_callback(self._tending.discard)

    async def close(self) -> None:
        for task in (*self._running, *self._tending):
            task.cancel()
        await asyncio.gather(*self._running, *self._tending, return_exceptions=True)
        await self._workers.close()

    async def _see_through(self, probe: Probe) -> None:
        worker, ending = await self._workers.take(), None
        with tempfile.TemporaryDirectory(prefix="syncline-probe-", dir=self._folder) as folder:
            try:
                worker.send((self._settings, probe, Path(folder)))
                # Whoever asked tells of the time-out.
                with suppress(TimeoutError):
                    async with asyncio.timeout(probe.seconds):
                        ending = await worker.receive()
                    if not ending:
                        await self._probes.give_up(probe, _CRASHED)
            finally:
                if ending:
                    self._workers.give_back(worker)
                else:
                    await worker.kill()


@asynccontextmanager
async def probing(runtime: Runtime, folder: Path | None) -> AsyncIterator[None]:

    prober = Prober(runtime, folder)
    try:
        async with repeating(prober.take_waiting, LOOK_EVERY), repeating(prober.tend_slots, SLOTS_EVERY):
            yield
    finally:
        await prober.close()
