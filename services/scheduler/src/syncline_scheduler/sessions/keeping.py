"""Starts sessions, and ends those that the settings no longer admit."""

import secrets
from datetime import datetime, timedelta
from typing import Literal

from syncline_common import ids
from syncline_common.security.auth import Caller, digest_of
from syncline_common.security.bearers import SESSION_PREFIX
from syncline_common.service.runtime import Runtime
from syncline_common.stores.sessions import Person, Session, Sessions, Via
from syncline_scheduler.sessions.models import StartedSession
from syncline_scheduler.stores.audit import Change

OF_A_TOKEN_LASTS = timedelta(days=14)
MOST_OF_ONE_OWNER = 100


async def start_session(
    runtime: Runtime, owner: Caller, via: Via, now: datetime, person: Person | None = None
) -> StartedSession:
    """`owner` is the token, or the person as they will act. A session never outlasts its token."""
    secret = SESSION_PREFIX + secrets.token_urlsafe(32)
    until = now + (runtime.settings.oidc_session_for if person else OF_A_TOKEN_LASTS)
    session = Session(
        workspace=owner.workspace,
        digest=digest_of(secret),
        id=ids.new_uid()[:12],
        owner_id=owner.id,
        name=owner.name,
        via=via,
        created_at=now,
        expires_at=min(until, owner.expires_at or until),
        person=person,
        token_hash=None if person else runtime.vault.keyed_hash(owner.workspace, owner.digest),
    )
    while not await Sessions(runtime.db).add(session):
        session.id = ids.new_uid()[:12]
    await Sessions(runtime.db).keep_newest(owner.id, MOST_OF_ONE_OWNER)
    return StartedSession.of(session, owner, workspace=owner.workspace, workspaces=owner.workspaces, secret=secret)


def change_of(session: Session | StartedSession, effect: Literal["started", "ended"]) -> Change:
    return Change(kind="session", id=session.id, effect=effect, detail=f"{session.name}, {session.via}")


async def end_unmapped(runtime: Runtime) -> None:
    """No call accepts them anyway. This keeps them from coming back with their mapping."""
    if runtime.on_demand_since is None:
        await Sessions(runtime.db).end_of_people_without(runtime.settings.oidc_issuer, runtime.settings.oidc_roles)
