"""Turns one or more services into a web application: `serve` hosts one, and `up` all of them."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, replace
from datetime import timedelta
from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from redis.asyncio import Redis

from syncline_common.bus.factory import create_bus
from syncline_common.security.keyring import load_vault
from syncline_common.security.vault import Vault
from syncline_common.service import health, telemetry
from syncline_common.service.http_telemetry import Observed
from syncline_common.service.problems import answer_with_problems
from syncline_common.service.runtime import Runtime
from syncline_common.service.settings import Settings
from syncline_common.stores import migrations, mongo
from syncline_common.stores.store import create_indexes, declared
from syncline_common.time import clock

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Service:
    name: str
    running: Callable[[Runtime], AbstractAsyncContextManager[None]]
    """Entered before the bus starts, so it subscribes and starts its loops; left before the bus stops."""
    routers: Sequence[APIRouter] = ()


def create_app(settings: Settings, services: Sequence[Service], *, on_demand: bool = False) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with open_runtime(settings) as opened, AsyncExitStack() as stack:
            app.state.runtime = runtime = replace(opened, on_demand_since=clock.now() if on_demand else None)
            stack.push_async_callback(runtime.bus.stop)
            for service in services:
                await stack.enter_async_context(service.running(runtime))
            await runtime.bus.start()
            yield

    title = f"Syncline {services[0].name}" if len(services) == 1 else "Syncline"
    telemetry.configure_tracing(title.lower().replace(" ", "-"))
    app = FastAPI(
        title=title,
        version=version("syncline"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        # FastAPI's own spans hold a request's path and query, and so a webhook's secret or a record's key.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.add_middleware(Observed)
    answer_with_problems(app)
    for router in (health.router, *(router for service in services for router in service.routers)):
        app.include_router(router)
    return app


@asynccontextmanager
async def open_runtime(settings: Settings) -> AsyncIterator[Runtime]:
    db = mongo.connect(settings.mongo_url.get_secret_value())
    with closing(db.client):
        db = await mongo.durable(db)
        await migrations.migrate(db)
        await create_indexes(db, declared())
        vault = await asyncio.to_thread(load_vault, db.delegate, settings)
        async with runtime_on(db, settings) as runtime:
            yield replace(runtime, vault=vault)


@asynccontextmanager
async def runtime_on(db: mongo.Database, settings: Settings) -> AsyncIterator[Runtime]:
    """Leaves the database as it is, so its vault opens credentials but lacks the lasting key."""
    redis = Redis.from_url(settings.redis_url.get_secret_value(), socket_timeout=5, socket_connect_timeout=5)
    try:
        vault = Vault(settings.secret_key.get_secret_value(), settings.old_keys)
        yield Runtime(settings, db, create_bus(settings, db), redis, vault)
    finally:
        await redis.aclose()


@asynccontextmanager
async def repeating(one_pass: Callable[[], Awaitable[object]], every: timedelta) -> AsyncIterator[None]:
    """Calls `one_pass` at once and then again and again. A pass that fails is logged, and the next one runs."""

    async def loop() -> None:
        while True:
            try:
                await one_pass()
            except Exception:
                log.exception("A background pass failed; it runs again in %s", every)
            await asyncio.sleep(every.total_seconds())

    task = asyncio.create_task(loop())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
