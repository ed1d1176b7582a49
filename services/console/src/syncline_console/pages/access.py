"""What only admins see: tokens, sessions, the audit log, and parked messages."""

from datetime import datetime

from fastapi import APIRouter, Response

from syncline_common.time import clock
from syncline_console.apis import Json, Refused, route
from syncline_console.visit import Form, Visit, Visiting, text
from syncline_console.wording import counted

router = APIRouter()


@router.get("/tokens")
async def list_tokens(visit: Visit) -> Response:
    visit.require("admin", "see and make tokens")
    return await _tokens(visit, made=None)


@router.post("/tokens")
async def create_token(visit: Visit, form: Form) -> Response:
    """Answers with the page itself, because the token must be in no address and no cookie.

    htmx sends the form and swaps the answer in, so loading the page again does not send it again.
    """
    asked = {name: given for name in ("name", "role", "expires_in") if (given := text(form, name))}
    return await _tokens(visit, made=await visit.api.post("/v1/tokens", asked))


async def _tokens(visit: Visiting, made: Json | None) -> Response:
    tokens, now = await visit.api.every("/v1/tokens"), clock.now()
    expired = [
        each["id"] for each in tokens if each["expires_at"] and datetime.fromisoformat(each["expires_at"]) <= now
    ]
    return visit.page("tokens.html", tokens=tokens, expired=expired, made=made)


@router.post("/tokens/{token_id}/revoke")
async def revoke_token(visit: Visit, token_id: str) -> Response:
    await visit.api.call("DELETE", route("tokens", token_id))
    return visit.back("The token is revoked.")


@router.get("/sessions")
async def list_sessions(visit: Visit) -> Response:
    visit.require("admin", "see who is signed in")
    return visit.page("sessions.html", sessions=await visit.api.every("/v1/sessions"))


@router.post("/sessions/{session_id}/end")
async def end_session(visit: Visit, session_id: str) -> Response:
    await visit.api.call("DELETE", route("sessions", session_id))
    return visit.back("The session is ended.")


@router.post("/sessions/end")
async def end_sessions(visit: Visit, form: Form) -> Response:
    ended = (await visit.api.post("/v1/sessions/end", {"of": text(form, "of")}))["ended"]
    return visit.back(f"Ended {counted(ended, 'session')}.")


@router.get("/audit")
async def list_audit(visit: Visit, by: str = "", by_id: str = "", cursor: str = "") -> Response:
    visit.require("admin", "read the audit log")
    entries = await visit.api.get("/v1/audit", by=by.strip(), by_id=by_id, cursor=cursor, limit=50)
    return visit.page("audit.html", entries=entries)


@router.get("/parked")
async def list_parked(visit: Visit, cursor: str = "") -> Response:
    return visit.page("parked.html", parked=await visit.api.get("/v1/parked", cursor=cursor))


@router.post("/parked/{parked_id}/replay")
async def replay_parked(visit: Visit, parked_id: str) -> Response:
    result = (await visit.api.post(route("parked", parked_id, "replay")))["result"]
    if reason := {"unreadable": "it cannot be read", "bus_down": "the bus is down"}.get(result):
        raise Refused(409, f"The message stays parked, because {reason}.")
    return visit.back("The message is published again.")


@router.post("/parked/{parked_id}/discard")
async def discard_parked(visit: Visit, parked_id: str) -> Response:
    await visit.api.call("DELETE", route("parked", parked_id))
    return visit.back("The message is discarded.")
