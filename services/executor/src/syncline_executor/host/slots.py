"""The executor's side of its worker processes."""

import asyncio
import os
import pickle
import signal
import sys
import time
from contextlib import suppress

import psutil

from syncline_common.bus.events import RecordOutcomes
from syncline_executor.host.messages import LENGTH, BetweenBatches, Ending, framed

WARM_WORKERS = 2
SPARE_SECONDS = 60
DYING_SECONDS = 5
ONE_HEAP = {"ARROW_DEFAULT_MEMORY_POOL": "system", "MALLOC_ARENA_MAX": "2"}
"""With an allocator of its own, Arrow keeps what it has freed from the others: about 100 MB in a large run."""


class WorkerProcess:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._to, self._from = process, process.stdin, process.stdout

    @classmethod
    async def start(cls, module: str) -> "WorkerProcess":
        """In a session of its own: a Ctrl-C is the executor's to pass on, and a kill reaches its children too."""
        pipe = asyncio.subprocess.PIPE
        command, env = (sys.executable, "-P", "-m", "syncline_executor.host.launcher", module), ONE_HEAP | os.environ
        process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, env=env, start_new_session=True
        )
        return cls(process)

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    def memory(self) -> int:
        """The resident bytes."""
        try:
            return psutil.Process(self._process.pid).memory_info().rss
        except psutil.NoSuchProcess:
            return 0

    def send(self, message: object) -> None:
        if not self._to.is_closing():
            self._to.write(framed(message))

    async def receive(self) -> RecordOutcomes | BetweenBatches | Ending | None:
        """None when the process has died."""
        try:
            (length,) = LENGTH.unpack(await self._from.readexactly(LENGTH.size))
            message: RecordOutcomes | BetweenBatches | Ending = pickle.loads(await self._from.readexactly(length))
        except asyncio.IncompleteReadError:
            await self._process.wait()
            return None
        return message

    def signal_kill(self) -> None:
        if self.exit_code is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    async def kill(self) -> None:
        self.signal_kill()
        self._to.close()
        # One that is stuck in the kernel, as on a dead network mount, will run no more code. It must not keep a slot.
        with suppress(TimeoutError):
            async with asyncio.timeout(DYING_SECONDS):
                await self._from.read()
                await self._process.wait()


class Workers:
    """Keeps workers warm, since starting one takes longer than a small run: a few for good, and others for a while."""

    def __init__(self, module: str = "syncline_executor.host.worker", warm: int = WARM_WORKERS) -> None:
        self._module, self._warm = module, warm
        self._idle: list[tuple[WorkerProcess, float]] = []
        """With the time since when. The last is taken first, so that those that are not needed grow old."""

    async def warm_up(self) -> None:
        if not self._idle:
            self.give_back(await WorkerProcess.start(self._module))

    async def take(self) -> WorkerProcess:
        while self._idle:
            worker, _ = self._idle.pop()
            if worker.exit_code is None:
                return worker
            await worker.kill()
        return await WorkerProcess.start(self._module)

    def give_back(self, worker: WorkerProcess) -> None:
        self._idle.append((worker, time.monotonic()))

    async def end_spare(self, now: float) -> None:
        while len(self._idle) > self._warm and self._idle[0][1] + SPARE_SECONDS <= now:
            await self._idle.pop(0)[0].kill()

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop()[0].kill()
