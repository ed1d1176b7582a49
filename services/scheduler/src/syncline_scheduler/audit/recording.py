"""Writes the audit log. An entry is stored before its call acts, so that no change goes unrecorded in a crash."""

import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache

from fastapi import Request

from syncline_common import ids
from syncline_common.security.auth import Caller
from syncline_common.service.problems import status_of
from syncline_common.stores.mongo import Database
from syncline_common.time import clock
from syncline_scheduler.settings import SchedulerSettings
from syncline_scheduler.stores.audit import Actor, AuditEntry, AuditLog, Change

_LONGEST_PATH = 500
_settings = cache(SchedulerSettings)


@dataclass
class Call:
    """What is learnt about a call while it is handled."""

    status: int | None = None
    result: str | None = None
    changes: list[Change] = field(default_factory=list)
    idle: bool = False
    reached: str | None = None
    """Another workspace than the caller's, whose log gets the entry too."""


_call: ContextVar[Call] = ContextVar("call")


def note(changes: Iterable[Change], *, reached: str | None = None) -> None:
    """Says what the present call has changed. A call that notes nothing at all leaves no entry."""
    call = _call.get(Call())
    call.changes += changes
    call.idle, call.reached = not call.changes, reached


def is_kept(call: Call) -> bool:
    """A mistaken call changes nothing and is of no interest, but a forbidden one is."""
    mistaken = call.status is not None and 400 <= call.status < 500 and call.status != 403
    return not (call.idle or mistaken)


def _entry(by: Actor, request: Request) -> AuditEntry:
    now, query = clock.now(), request.scope["query_string"].decode("latin-1")
    return AuditEntry(
        workspace=by.workspace,
        id=f"{time.time_ns():016x}{ids.new_uid()[:8]}",
        at=now,
        expires_at=now + _settings().keep_audit_for,
        by=by,
        method=request.method,
        path=(request.scope["path"] + (f"?{query}" if query else ""))[:_LONGEST_PATH],
    )


async def record(db: Database, by: Actor, request: Request, status: int, changes: Iterable[Change] = ()) -> None:
    """For a call whose caller is known only at its end."""
    await AuditLog(db).add(_entry(by, request).model_copy(update={"status": status, "changes": list(changes)}))


@asynccontextmanager
async def audited(db: Database, caller: Caller, request: Request) -> AsyncIterator[Call]:
    entry = _entry(Actor.model_validate(caller, from_attributes=True), request)
    await AuditLog(db).add(entry)
    call = Call()
    before = _call.set(call)
    try:
        yield call
    except Exception as error:
        call.status = status_of(error)
        raise
    finally:
        _call.reset(before)
        await _close(db, entry, call)


async def _close(db: Database, entry: AuditEntry, call: Call) -> None:
    if not is_kept(call):
        await AuditLog(db).delete(entry.id)
        return
    entry.status, entry.result, entry.changes = call.status, call.result, call.changes
    await AuditLog(db).complete(entry)
    if call.reached not in (None, entry.workspace):
        await AuditLog(db).add(entry.model_copy(update={"id": f"{entry.id}+", "workspace": call.reached}))
