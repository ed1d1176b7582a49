"""The tracer folds outcome events into one trace for each task and record, and serves them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from syncline_common.bus import Subscription
from syncline_common.bus.events import RecordOutcomes
from syncline_common.service.app import Service, repeating
from syncline_common.service.runtime import Runtime
from syncline_common.time import clock
from syncline_tracer import api
from syncline_tracer.housekeeping import Housekeeping
from syncline_tracer.outbox import Outbox


@asynccontextmanager
async def _running(runtime: Runtime) -> AsyncIterator[None]:
    outbox, housekeeping, every = Outbox(runtime.db), Housekeeping(runtime.db), runtime.settings.sweep_every
    runtime.bus.subscribe(Subscription(RecordOutcomes, "tracer", outbox.receive))
    async with (
        repeating(lambda: outbox.sweep(clock.now()), every),
        repeating(lambda: housekeeping.sweep(clock.now()), every),
    ):
        yield


SERVICE = Service("tracer", _running, [api.router])
