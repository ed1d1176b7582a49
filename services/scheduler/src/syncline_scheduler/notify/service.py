"""The notifier: a consumer group and loops of its own, so that nothing in the scheduler waits for it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from syncline_common.bus import Subscription
from syncline_common.bus.events import RunFinished
from syncline_common.service.app import repeating
from syncline_common.service.runtime import Runtime
from syncline_common.time import clock
from syncline_scheduler.lineage.emitting import Emitter
from syncline_scheduler.notify.periodic import notify_periodically
from syncline_scheduler.notify.sending import Sender
from syncline_scheduler.notify.settings import NotifySettings
from syncline_scheduler.notify.watching import notice_runs

GROUP = "notifier"
SWEEPS_A_ROUND = 6
STOP_SECONDS = 2


@asynccontextmanager
async def notifying(runtime: Runtime, lineage: Emitter | None) -> AsyncIterator[None]:
    settings = NotifySettings()
    sender, every = Sender(runtime, settings), runtime.settings.sweep_every

    async def notice(task_uid: str | None = None) -> None:
        await notice_runs(runtime, task_uid, lineage)
        await sender.wake()

    runtime.bus.subscribe(Subscription(RunFinished, GROUP, lambda event: notice(event.task_uid)))
    try:
        async with (
            repeating(notice, every),
            repeating(lambda: notify_periodically(runtime, clock.now()), SWEEPS_A_ROUND * every),
        ):
            yield
        if runtime.on_demand_since:  # no service will be there to tell of the run that has just ended
            await notice()
            await sender.finish(settings.notify_timeout.total_seconds())
    finally:
        await sender.finish(STOP_SECONDS)
