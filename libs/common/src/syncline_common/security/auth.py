"""Who is calling: a token, or a session of a token or of a person. Only the digests of their secrets are stored."""

import hashlib
import hmac
import time
from collections.abc import Awaitable, Callable
from typing import Annotated, cast

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from syncline_common.security.attempts import SignInFailed, admit_first_token, attempt
from syncline_common.security.bearers import WORKSPACE_HEADER, is_session
from syncline_common.security.roles import ROLES, Role, roles_of
from syncline_common.service.meter import BURST_SECONDS
from syncline_common.service.problems import Problem
from syncline_common.service.refusals import past_limit
from syncline_common.service.runtime import Runtime
from syncline_common.stores.documents import DEFAULT_WORKSPACE
from syncline_common.stores.sessions import Person, Session, Sessions
from syncline_common.stores.tokens import Token, Tokens
from syncline_common.stores.tombstones import Tombstones
from syncline_common.stores.workspaces import Workspaces
from syncline_common.time import clock

_BEARER = HTTPBearer(auto_error=False)
FIRST_TOKEN = "admin"
"""The id and the name of SYNCLINE_ADMIN_TOKEN."""


class Caller(Token):
    """A person acts as a token of their name would. Their id is the same in each of their sessions."""

    session: Session | None = None
    workspaces: dict[str, Role] = {}
    """A person's role in each workspace that they may act in."""

    @property
    def session_id(self) -> str | None:
        return self.session.id if self.session else None

    @property
    def subject(self) -> str | None:
        """What the provider calls the person."""
        return self.session.person.subject if self.session and self.session.person else None


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def allows(held: Role, needed: Role) -> bool:
    return ROLES.index(held) >= ROLES.index(needed)


def _first_token(runtime: Runtime) -> Token | None:
    if not (first := runtime.settings.admin_token):
        return None
    return Token(
        workspace=DEFAULT_WORKSPACE,
        digest=digest_of(first.get_secret_value()),
        id=FIRST_TOKEN,
        name=FIRST_TOKEN,
        role="admin",
        created_at=clock.EPOCH,
    )


async def _if_valid(runtime: Runtime, token: Token | None) -> Token | None:
    if token is None or (token.expires_at and token.expires_at <= clock.now()):
        return None
    if token.workspace != DEFAULT_WORKSPACE and await Tombstones(runtime.db).of_workspace(token.workspace):
        return None
    return token


async def _by_token(runtime: Runtime, digest: str) -> Caller | None:
    first = _first_token(runtime)
    token = first if first and hmac.compare_digest(digest, first.digest) else await Tokens(runtime.db).get(digest)
    return Caller(**dict(token)) if (token := await _if_valid(runtime, token)) else None


async def roles_now(runtime: Runtime, person: Person) -> dict[str, Role]:
    """By the present settings, in the workspaces that exist."""
    roles = (
        roles_of(person.groups, runtime.settings.oidc_roles) if person.issuer == runtime.settings.oidc_issuer else {}
    )
    existing = await Workspaces(runtime.db).living(roles)
    return {workspace: role for workspace, role in roles.items() if workspace in existing}


async def caller_in(runtime: Runtime, session: Session, wanted: str | None = None) -> Caller | None:
    """Whom a session stands for now: in the wanted workspace if they have a role there, and else in their own."""
    if session.expires_at <= clock.now():
        return None
    if session.person is None:
        stored = Tokens(runtime.db).with_id
        first = session.owner_id == FIRST_TOKEN
        token = _first_token(runtime) if first else await stored(session.workspace, session.owner_id)
        token = await _if_valid(runtime, token)
        if token is None or runtime.vault.keyed_hash(token.workspace, token.digest) != session.token_hash:
            return None
        return Caller(**dict(token) | {"expires_at": session.expires_at}, session=session)
    if not (roles := await roles_now(runtime, session.person)):
        return None
    workspace = next(each for each in (wanted, session.workspace, *roles) if each and each in roles)
    return Caller(
        workspace=workspace,
        digest=session.digest,
        id=session.owner_id,
        name=session.name,
        role=roles[workspace],
        created_at=session.created_at,
        expires_at=session.expires_at,
        session=session,
        workspaces=roles,
    )


async def _find(runtime: Runtime, presented: str, wanted: str | None) -> Caller:
    if is_session(presented):
        session = await Sessions(runtime.db).get(digest_of(presented))
        caller = await caller_in(runtime, session, wanted) if session else None
        detail = "This session has ended. Sign in again."
    else:
        caller = await _by_token(runtime, digest_of(presented)) if presented else None
        detail = "Send a valid token as `Authorization: Bearer <token>`."
    if caller is None:
        raise SignInFailed(401, detail, headers={"WWW-Authenticate": "Bearer"})
    return caller


async def authenticate(request: Request) -> Caller:
    """Looks the caller up once for each call."""
    if known := getattr(request.state, "caller", None):
        return cast(Caller, known)
    credentials, wanted = await _BEARER(request), request.headers.get(WORKSPACE_HEADER) or None
    presented = credentials.credentials if credentials else ""
    async with attempt(request, "session" if is_session(presented) else "token"):
        caller = await _find(request.app.state.runtime, presented, wanted)
    if caller.id == FIRST_TOKEN and caller.session is None:
        admit_first_token(request)
    _count(request, caller.workspace)
    if wanted not in (None, caller.workspace):
        own = ", ".join(caller.workspaces or [caller.workspace])
        raise Problem(403, f'{caller.name} has no role in the workspace "{str(wanted)[:100]}", only in: {own}.')
    request.state.caller = caller
    return caller


def _count(request: Request, workspace: str) -> None:
    """Once, though a call with a body is authenticated twice."""
    if getattr(request.state, "counted", False):
        return
    request.state.counted, runtime = True, cast(Runtime, request.app.state.runtime)
    most = runtime.settings.limits_of(workspace).calls_per_second
    if wait := runtime.meter.calls[workspace].take(most, time.monotonic(), BURST_SECONDS):
        raise past_limit(
            "calls_per_second", f'The workspace "{workspace}" may make {most:g} calls a second.', wait=wait
        )


def _require(role: Role, workspace: str | None = None) -> Callable[..., Awaitable[Caller]]:
    # The unused parameter puts the bearer scheme into the OpenAPI document.
    async def admitted(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Caller:
        caller = await authenticate(request)
        request.state.needed_role = role
        if not allows(caller.role, role):
            who = caller.name if caller.workspaces else "the token"
            raise Problem(403, f"This needs the role {role}, and {who} has {caller.role}.")
        if workspace not in (None, caller.workspace):
            raise Problem(403, f'This concerns every workspace, so it needs an admin of "{workspace}".')
        return caller

    return admitted


Viewer = Annotated[Caller, Depends(_require("viewer"))]
Operator = Annotated[Caller, Depends(_require("operator"))]
Admin = Annotated[Caller, Depends(_require("admin"))]
InstallationAdmin = Annotated[Caller, Depends(_require("admin", DEFAULT_WORKSPACE))]
