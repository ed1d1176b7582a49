"""The connections that the services of one process share."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated

from fastapi import Depends, Request
from redis.asyncio import Redis

from syncline_common.bus import Bus
from syncline_common.security.vault import Vault
from syncline_common.service.meter import Meter
from syncline_common.service.settings import Settings
from syncline_common.stores.mongo import Database


@dataclass(frozen=True)
class Runtime:
    settings: Settings
    db: Database
    bus: Bus
    redis: Redis
    vault: Vault
    on_demand_since: datetime | None = None
    """Set in services that run only for a command. They fire no schedule, and start only what was asked since."""
    meter: Meter = field(default_factory=Meter)


async def _of(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


CurrentRuntime = Annotated[Runtime, Depends(_of)]
