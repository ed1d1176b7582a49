"""The routes that need no token. The console and `syncline login` carry the person to the provider and back."""

from typing import Annotated

from fastapi import Depends, Request
from pydantic import BaseModel, ConfigDict, Field

from syncline_common.security.attempts import SignInFailed, attempt
from syncline_common.security.auth import Caller, digest_of, roles_now
from syncline_common.service.problems import Problem
from syncline_common.service.runtime import CurrentRuntime, Runtime
from syncline_common.service.settings import Settings
from syncline_common.specs.values import Spec
from syncline_common.stores.documents import DEFAULT_WORKSPACE
from syncline_common.stores.sessions import Person, Via
from syncline_common.time import clock
from syncline_scheduler.audit.recording import record
from syncline_scheduler.routing import open_router
from syncline_scheduler.sessions.keeping import change_of, start_session
from syncline_scheduler.sessions.models import StartedSession
from syncline_scheduler.sso import claims as rules
from syncline_scheduler.sso.flows import Flow
from syncline_scheduler.sso.provider import Provider
from syncline_scheduler.stores.audit import Actor

router = open_router("sso")


class Offer(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    enabled: bool
    console_url: str | None
    """Where the provider sends people back to, and so where a browser must start."""


class Start(Spec):
    """`POST /v1/sso/start`."""

    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The provider sends the person back to `http://localhost:PORT/callback`. Unset: to the console."""


class Started(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    url: str
    """The provider's page."""
    state: str
    flow: str
    """To keep to oneself, and to send with the code."""


class Finish(Spec):
    """`POST /v1/sso/finish`."""

    flow: str
    state: str
    code: Annotated[str, Field(min_length=1)]
    workspace: str | None = None
    """Where the session acts if a call names none. Unset, or without a role there: `default`, or else the first."""


async def _provider(request: Request, runtime: CurrentRuntime) -> Provider:
    if not runtime.settings.oidc_issuer:
        raise Problem(409, "Single sign-on is not set up here, so you need a token.")
    if not hasattr(request.app.state, "provider"):
        request.app.state.provider = Provider(runtime.settings)
    provider: Provider = request.app.state.provider
    return provider


CurrentProvider = Annotated[Provider, Depends(_provider)]


def _console_url(settings: Settings) -> str:
    return (settings.oidc_console_url or settings.public_url).rstrip("/")


@router.get("/sso")
async def get_offer(runtime: CurrentRuntime) -> Offer:
    enabled = bool(runtime.settings.oidc_issuer)
    return Offer(enabled=enabled, console_url=_console_url(runtime.settings) if enabled else None)


@router.post("/sso/start")
async def start(body: Start, runtime: CurrentRuntime, provider: CurrentProvider) -> Started:
    now = clock.now()
    if body.port:
        flow = Flow(via="command", redirect_uri=f"http://localhost:{body.port}/callback", started_at=now)
    else:
        flow = Flow(via="console", redirect_uri=f"{_console_url(runtime.settings)}/signin/callback", started_at=now)
    return Started(url=await provider.authorization_url(flow, now), state=flow.state, flow=flow.sealed(runtime.vault))


@router.post("/sso/finish", status_code=201)
async def finish(body: Finish, request: Request, runtime: CurrentRuntime, provider: CurrentProvider) -> StartedSession:
    async with attempt(request, "sso"):
        flow = Flow.opened(runtime.vault, body.flow, body.state, clock.now())
        claims = await provider.claims_for(body.code, flow, clock.now())
        return await _admit(runtime, request, claims, flow.via, body.workspace)


async def _admit(
    runtime: Runtime, request: Request, claims: rules.Claims, via: Via, wanted: str | None
) -> StartedSession:
    """The audit log of each of the person's workspaces gets the sign-in, and that of `default` a refusal."""
    settings, now = runtime.settings, clock.now()
    mapped = {group for group in rules.groups_of(claims, settings.oidc_groups_claim) if group in settings.oidc_roles}
    person = Person(issuer=claims["iss"], subject=claims["sub"], groups=sorted(mapped))
    actor = Actor(
        workspace=DEFAULT_WORKSPACE,
        id=digest_of(f"{person.issuer}\0{person.subject}")[:16],
        name=rules.name_of(claims, settings.oidc_name_claim),
        role=None,
        subject=person.subject,
    )
    if not (roles := await roles_now(runtime, person)):
        await record(runtime.db, actor, request, 403)
        why = rules.why_no_role(claims, settings.oidc_groups_claim)
        raise SignInFailed(403, f"{actor.name} may not use this Syncline. {why} Ask whoever runs it.")
    home = next(each for each in (wanted, DEFAULT_WORKSPACE, *roles) if each and each in roles)
    owner = Caller(
        workspace=home, digest="", id=actor.id, name=actor.name, role=roles[home], created_at=now, workspaces=roles
    )
    started = await start_session(runtime, owner, via, now, person)
    for workspace, role in roles.items():
        there = actor.model_copy(update={"workspace": workspace, "role": role, "session_id": started.id})
        await record(runtime.db, there, request, 201, [change_of(started, "started")])
    return started
