"""The console as a web application: by itself, or beside the APIs in one process."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import httpx
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from syncline_common.service import telemetry
from syncline_common.service.http_telemetry import Observed
from syncline_common.service.problems import Problem
from syncline_console.apis import Apis, Refused
from syncline_console.guard import Guard
from syncline_console.pages import (
    access,
    channels,
    exports,
    failures,
    flow,
    functions,
    notifications,
    overview,
    runs,
    signin,
    tasks,
    traces,
    usage,
    verifying,
    webhooks,
)
from syncline_console.rendering import STATIC, Notice, render
from syncline_console.settings import ConsoleSettings
from syncline_console.visit import came_from, redirect, to_sign_in
from syncline_console.wizard import routes as wizard
from syncline_console.workspaces import WorkspacePrefix

_PAGES = (
    signin,
    overview,
    tasks,
    flow,
    wizard,
    webhooks,
    runs,
    verifying,
    traces,
    failures,
    channels,
    notifications,
    usage,
    access,
    exports,
    functions,
)
_OF_THE_APIS = re.compile(r"/(v1|hooks|healthz|readyz|metrics|openapi\.json|asyncapi\.json)(/|$)")
# Longer than the control API waits for a channel.
_TIMEOUT = httpx.Timeout(60, connect=5)
_health = APIRouter()


def create_console(apis: Apis, public_url: str | None = None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        yield
        await asyncio.gather(apis.control.aclose(), apis.traces.aclose())

    # FastAPI's own spans hold a request's query, and so a record's key.
    app = FastAPI(lifespan=lifespan, openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    public = urlsplit(public_url) if public_url else None
    app.state.apis = apis
    app.add_middleware(WorkspacePrefix)
    app.add_middleware(Guard, public_origin=f"{public.scheme}://{public.netloc}" if public else None)
    app.add_middleware(Observed)
    for kind in (Refused, Problem, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _explain)
    for router in (_health, *(page.router for page in _PAGES)):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=STATIC))
    return app


def standalone(settings: ConsoleSettings) -> FastAPI:
    telemetry.configure_tracing("syncline-console")
    control, traces = (
        httpx.AsyncClient(base_url=str(address), timeout=_TIMEOUT, trust_env=False)
        for address in (settings.url, settings.traces_url or settings.url)
    )
    return create_console(
        Apis(control, traces), settings.public_url if "public_url" in settings.model_fields_set else None
    )


def add_console(app: FastAPI, invitations: Mapping[str, str], public_url: str | None = None) -> None:
    """Serves the console at every path that is not the APIs' own. It calls them in this process."""
    client = httpx.AsyncClient(
        transport=httpx.ASGITransport(app, raise_app_exceptions=False), base_url="http://syncline", trust_env=False
    )
    console = create_console(Apis(client, client, invitations), public_url)

    def beside(apis: ASGIApp) -> ASGIApp:
        async def answer(scope: Scope, receive: Receive, send: Send) -> None:
            for_people = scope["type"] == "http" and not _OF_THE_APIS.match(scope["path"])
            await (console if for_people else apis)(scope, receive, send)

        return answer

    app.add_middleware(beside)


async def _explain(request: Request, error: Exception) -> Response:
    refusal = _as_refusal(error)
    if refusal.status == 401:
        return to_sign_in(request)
    if "hx-request" in request.headers:
        return PlainTextResponse(refusal.detail, refusal.status)
    if request.method == "POST" and refusal.status not in (403, 405, 500):
        return redirect(request, came_from(request), Notice(text=refusal.detail, tone="bad"))
    return render(request, "error.html", refusal.status, refusal=refusal)


def _as_refusal(error: Exception) -> Refused:
    match error:
        case Refused():
            return error
        case Problem():
            return Refused(error.details.status, error.details.detail)
        case HTTPException():
            return Refused(error.status_code, "There is no such page.")
        case RequestValidationError():
            return Refused(400, f'The "{error.errors()[0]["loc"][-1]}" in this address is missing or not valid.')
    return Refused(500, "Something went wrong in the console. Its log has the cause.")


@_health.get("/healthz")
async def alive() -> dict[str, str]:
    return {"status": "ok"}


@_health.get("/readyz")
async def ready(request: Request, response: Response) -> dict[str, bool]:
    """Only the control API decides the status, because most pages work without the other."""
    states = await _states(request.app.state.apis)
    response.status_code = 200 if states["control_api"] else 503
    return states


@_health.get("/metrics")
async def metrics(request: Request) -> Response:
    for dependency, up in (await _states(request.app.state.apis)).items():
        telemetry.DEPENDENCY_UP.labels(dependency).set(up)
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


async def _states(apis: Apis) -> dict[str, bool]:
    async def answers(client: httpx.AsyncClient) -> bool:
        try:
            return (await client.get("/healthz", timeout=2)).is_success
        except httpx.TransportError:
            return False

    control, traces = await asyncio.gather(answers(apis.control), answers(apis.traces))
    return {"control_api": control, "traces_api": traces}
