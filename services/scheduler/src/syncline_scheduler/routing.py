"""What all routes of the control API share: the caller, the audit log, how a body is read and a list is paged."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

import pydantic_core
from fastapi import APIRouter, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter
from starlette.types import Message

from syncline_common.security.auth import authenticate
from syncline_common.service.bodies import read_body
from syncline_common.service.paging import decode_cursor
from syncline_common.service.problems import Problem
from syncline_scheduler.audit.recording import audited
from syncline_scheduler.managers import require_manager

MAX_BODY_BYTES = 8 * 2**20
MAX_OPEN_BODY_BYTES = 2**15
Limit = Annotated[int, Query(ge=1, le=1_000)]
BY_ID = TypeAdapter(str)
_Handler = Callable[[Request], Coroutine[Any, Any, Response]]


def _checking_bodies(handle: _Handler, limit: int) -> _Handler:
    """Python's own JSON parser lets NaN, lone surrogates and any depth through, none of which can be stored."""

    async def checked(request: Request) -> Response:
        body = await read_body(request, limit)
        if body or "transfer-encoding" in request.headers:
            # A body can take any time to arrive, so the token is looked up again.
            request.state.caller = None
        try:
            pydantic_core.from_json(body or b"null", allow_inf_nan=False)
        except ValueError as error:
            raise Problem(400, f"The body is not valid JSON: {error}.") from None
        if body and "json" not in request.headers.get("content-type", ""):
            raise Problem(415, "Send the body with `Content-Type: application/json`.")

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        return await handle(Request(request.scope, replay))

    return checked


class _OpenRoute(APIRoute):
    def get_route_handler(self) -> _Handler:
        return _checking_bodies(super().get_route_handler(), MAX_OPEN_BODY_BYTES)


class _ControlRoute(APIRoute):
    """Reads no body before it knows the caller."""

    def get_route_handler(self) -> _Handler:
        checked = _checking_bodies(super().get_route_handler(), MAX_BODY_BYTES)

        async def guarded(request: Request) -> Response:
            caller = await authenticate(request)
            if request.method == "GET":
                return await checked(request)
            db = request.app.state.runtime.db
            async with audited(db, caller, request) as call:
                await require_manager(db, caller, request.path_params)
                response = await checked(request)
                call.status, call.result = response.status_code, _id_of_result(response)
                # What a viewer may do changes nothing, whatever its method, except for signing in and out.
                call.idle |= request.state.needed_role == "viewer" and not call.changes
                return response

        return guarded


def _id_of_result(response: Response) -> str | None:
    made = pydantic_core.from_json(bytes(response.body) or b"null") if response.status_code in (201, 202) else None
    return made.get("id") if isinstance(made, dict) else None


def control_router(tag: str) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=_ControlRoute)


def open_router(tag: str) -> APIRouter:
    """For those who are not signed in yet."""
    return APIRouter(prefix="/v1", tags=[tag], route_class=_OpenRoute)


def id_after(cursor: str | None) -> str | None:
    return decode_cursor(BY_ID, cursor) if cursor else None
