"""Looks an installation over, and says what is wrong and what to do."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from typing import Any, Literal

from pydantic import BaseModel

from syncline_common.security.vault import WrongKey
from syncline_common.service.runtime import Runtime
from syncline_common.stores import migrations, mongo
from syncline_common.stores.channels import Channels
from syncline_common.stores.installation import Installation
from syncline_common.stores.log_slots import LogSlots
from syncline_common.time import clock
from syncline_scheduler.operations.backlog import Backlog, Kind, measure
from syncline_scheduler.operations.slots import concern
from syncline_scheduler.sso.checking import check_sign_on

CHECK_SECONDS = 12
MOST_SKEW = timedelta(seconds=5)

Verdict = Literal["ok", "warning", "failed"]


class Finding(BaseModel):
    check: str
    status: Verdict
    message: str


class Checkup(BaseModel):
    items: list[Finding]


_LATE: dict[Kind, tuple[timedelta, Verdict, str]] = {
    "runs": (timedelta(minutes=15), "warning", "Check that executors run and have free slots, and nothing is paused."),
    "deliveries": (timedelta(minutes=1), "failed", "Check that a scheduler runs, and read its log."),
    "outcomes": (timedelta(minutes=5), "failed", "Traces are behind. Check that a tracer runs, and read its log."),
    "parked": (timedelta(), "warning", "`syncline parked` lists them."),
}


def judge_backlog(kind: Kind, backlog: Backlog) -> Finding:
    patience, verdict, advice = _LATE[kind]
    if not backlog.waiting:
        return Finding(check=kind, status="ok", message="Nothing waits.")
    facts = f"{backlog.waiting:,} waiting, the oldest for {backlog.age.total_seconds():,.0f} s."
    if backlog.age < patience:
        return Finding(check=kind, status="ok", message=facts)
    return Finding(check=kind, status=verdict, message=f"{facts} {advice}")


def judge_redis(info: Mapping[str, Any]) -> tuple[Verdict, str]:
    """A cluster's node, a Sentinel and a replica all answer a ping, and then refuse the work."""
    mode = "replica" if info.get("role") == "slave" else info.get("redis_mode", "standalone")
    if mode == "standalone":
        return "ok", f"Redis {info['redis_version']}."
    return "failed", f"This Redis is a {mode}. In SYNCLINE_REDIS_URL, name one primary with cluster mode off."


async def _mongo(runtime: Runtime) -> tuple[Verdict, str]:
    version, members = await mongo.describe_server(runtime.db)
    if members is None:
        return "ok", f"MongoDB {version}, a sharded cluster."
    if members >= 3:
        return "ok", f"MongoDB {version}, a replica set of {members}."
    return "warning", f"MongoDB {version} cannot fail over. In production, use a replica set of three."


async def _redis(runtime: Runtime) -> tuple[Verdict, str]:
    return judge_redis(await runtime.redis.info())


async def _bus(runtime: Runtime) -> tuple[Verdict, str]:
    if await runtime.bus.healthy():
        return "ok", "The bus answers."
    return "failed", "The bus is down, so work is slower. The log has the cause. Check SYNCLINE_BUS_URL."


async def _data(runtime: Runtime) -> tuple[Verdict, str]:
    stamp = await Installation(runtime.db).stamp()
    if stamp is None or stamp.version < migrations.latest():
        return "warning", "The database is not set up for this release. Run `syncline setup`."
    reason = migrations.refusal(stamp, migrations.latest())
    return ("failed", reason) if reason else ("ok", f"Version {stamp.version}.")


async def _clock(runtime: Runtime) -> tuple[Verdict, str]:
    before, theirs, after = clock.now(), await mongo.server_time(runtime.db), clock.now()
    if (skew := max(before - theirs, theirs - after)) > MOST_SKEW:
        return "warning", f"This clock is {skew.total_seconds():,.0f} s off MongoDB's. Synchronise both."
    return "ok", "It agrees with MongoDB's."


async def _secret_key(runtime: Runtime) -> tuple[Verdict, str]:
    closed = 0
    async for sealed in Channels(runtime.db).sealed_values():
        try:
            runtime.vault.open(sealed.workspace, sealed.value)
        except WrongKey:
            closed += 1
    return ("failed", f"{WrongKey()} Channels affected: {closed}.") if closed else ("ok", "It opens every channel.")


_Check = Callable[[Runtime], Awaitable[tuple[Verdict, str]]]
_SERVERS: dict[str, tuple[_Check, str]] = {
    "mongo": (_mongo, "SYNCLINE_MONGO_URL"),
    "redis": (_redis, "SYNCLINE_REDIS_URL"),
    "bus": (_bus, "SYNCLINE_BUS_URL"),
}
_IN_MONGO: dict[str, _Check] = {"data": _data, "clock": _clock, "secret key": _secret_key}


async def check_up(runtime: Runtime) -> Checkup:
    findings = await asyncio.gather(*(_find(runtime, name, *check) for name, check in _SERVERS.items()))
    if findings[0].status != "failed":
        findings += [await _find(runtime, name, check, "SYNCLINE_MONGO_URL") for name, check in _IN_MONGO.items()]
        if runtime.settings.oidc_issuer:
            findings.append(await _find(runtime, "sign-on", check_sign_on, "SYNCLINE_OIDC_ISSUER"))
        findings += [judge_backlog(*backlog) for backlog in (await measure(runtime.db, clock.now())).items()]
        concerns = filter(None, map(concern, await LogSlots(runtime.db).all()))
        findings += [Finding(check="log slot", status="warning", message=message) for message in concerns]
    return Checkup(items=findings)


async def _find(runtime: Runtime, name: str, check: _Check, variable: str) -> Finding:
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            status, message = await check(runtime)
    except Exception as error:
        # A driver's own text may hold an address with its password.
        status, message = "failed", f"No answer ({type(error).__name__}). Check the server that {variable} names."
    return Finding(check=name, status=status, message=message)
