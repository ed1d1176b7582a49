"""The scheduler's parts. Every replica runs all of them: each write is conditional, so none needs a leader."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta

from syncline_common.bus import Subscription
from syncline_common.bus.events import RunDue, RunFinished, RunTriggered
from syncline_common.service.app import Service, repeating
from syncline_common.service.runtime import Runtime
from syncline_common.stores.store import create_indexes, declared
from syncline_common.time import clock
from syncline_scheduler import stores
from syncline_scheduler.audit import api as audit_api
from syncline_scheduler.catalog import api as catalog_api
from syncline_scheduler.catalog import channel_types, webhook_api
from syncline_scheduler.catalog.deletion import revisit_tombstones
from syncline_scheduler.catalog.journal import finish_interrupted
from syncline_scheduler.jobs import api as jobs_api
from syncline_scheduler.jobs.driver import react, sweep_jobs
from syncline_scheduler.keys import api as keys_api
from syncline_scheduler.lineage.emitting import emitting
from syncline_scheduler.notify import api as notify_api
from syncline_scheduler.notify.service import notifying
from syncline_scheduler.operations import api as operations_api
from syncline_scheduler.operations.backlog import report_backlog
from syncline_scheduler.pauses import api as pauses_api
from syncline_scheduler.probes import api as probes_api
from syncline_scheduler.probes import functions
from syncline_scheduler.projects import api as projects_api
from syncline_scheduler.requests import api as requests_api
from syncline_scheduler.requests.submitting import sweep_requests
from syncline_scheduler.runs import activity
from syncline_scheduler.runs import api as runs_api
from syncline_scheduler.runs.demand import declare_pools, measure_demand
from syncline_scheduler.runs.rescuer import rescue_lapsed
from syncline_scheduler.runs.retention import forget_old_runs
from syncline_scheduler.runs.settler import settle_ended, settle_task
from syncline_scheduler.runs.triggers import queue_deliveries, sweep_deliveries
from syncline_scheduler.schedules import api as schedules_api
from syncline_scheduler.schedules.timer import fire_due
from syncline_scheduler.sessions import api as sessions_api
from syncline_scheduler.sessions.keeping import end_unmapped
from syncline_scheduler.settings import SchedulerSettings
from syncline_scheduler.sso import api as sso_api
from syncline_scheduler.tokens import api as tokens_api
from syncline_scheduler.undo import api as undo_api
from syncline_scheduler.usage import api as usage_api
from syncline_scheduler.verifying import api as verifying_api
from syncline_scheduler.verifying.nightly import queue_nightly
from syncline_scheduler.workspaces import api as workspaces_api

NAME = "scheduler"
TICK = timedelta(milliseconds=500)
NIGHTLY_EVERY = timedelta(minutes=1)
CLEAN_EVERY = timedelta(minutes=10)


@asynccontextmanager
async def _running(runtime: Runtime) -> AsyncIterator[None]:
    db, settings, sweep = runtime.db, SchedulerSettings(), runtime.settings.sweep_every
    await create_indexes(db, declared(stores.__name__))
    await end_unmapped(runtime)

    async def triggered(event: RunTriggered) -> None:
        await queue_deliveries(runtime, event.workspace, event.task_uid)

    async def finished(event: RunFinished) -> None:
        await settle_task(db, event.workspace, event.task_uid, settings)
        await react(runtime, event.run_id, clock.now())

    async def due(event: RunDue) -> None:
        await react(runtime, event.run_id, clock.now())

    runtime.bus.subscribe(Subscription(RunDue, NAME, due))
    runtime.bus.subscribe(Subscription(RunTriggered, NAME, triggered))
    runtime.bus.subscribe(Subscription(RunFinished, NAME, finished))
    parts: list[tuple[Callable[[], Awaitable[None]], timedelta]] = [
        (lambda: rescue_lapsed(runtime, clock.now(), settings.max_rescues), sweep),
        (lambda: settle_ended(db, clock.now(), settings), sweep),
        (lambda: declare_pools(db, settings.pools, runtime.settings.lease + sweep), sweep),
        (lambda: measure_demand(db, clock.now()), sweep),
        (lambda: sweep_deliveries(runtime, clock.now()), sweep),
        (lambda: sweep_jobs(runtime, clock.now()), sweep),
        (lambda: sweep_requests(runtime, clock.now()), sweep),
        (lambda: finish_interrupted(db), sweep),
        (lambda: revisit_tombstones(db, clock.now()), sweep),
        (lambda: report_backlog(db, clock.now()), sweep),
        (lambda: forget_old_runs(db, clock.now(), settings), CLEAN_EVERY),
    ]
    if runtime.on_demand_since is None:
        parts.append((lambda: fire_due(runtime, clock.now()), min(TICK, sweep)))
        parts.append((lambda: queue_nightly(runtime, clock.now()), NIGHTLY_EVERY))
    async with emitting(runtime) as lineage, notifying(runtime, lineage), AsyncExitStack() as stack:
        for one_pass, every in parts:
            await stack.enter_async_context(repeating(one_pass, every))
        yield


SERVICE = Service(
    NAME,
    _running,
    [
        catalog_api.router,
        channel_types.router,
        projects_api.router,
        probes_api.router,
        functions.router,
        runs_api.router,
        verifying_api.router,
        undo_api.router,
        activity.router,
        jobs_api.router,
        operations_api.router,
        schedules_api.router,
        pauses_api.router,
        requests_api.router,
        notify_api.router,
        tokens_api.router,
        sessions_api.router,
        sso_api.router,
        webhook_api.router,
        workspaces_api.router,
        audit_api.router,
        keys_api.router,
        usage_api.router,
    ],
)
