"""Signing in, with a token or at the provider, starts a session on the server. Signing out ends it there."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from urllib.parse import quote, unquote

from fastapi import APIRouter, Request, Response

from syncline_common.time import clock
from syncline_console.apis import Api, Json, Refused
from syncline_console.cookies import own_cookies, session_cookie, sessions
from syncline_console.rendering import Notice, render, url
from syncline_console.visit import Form, api_for, local, redirect, text
from syncline_console.workspaces import named_in, within

router = APIRouter()
CALLBACK = "/signin/callback"
_FLOW_SECONDS = 600
_LONGEST_NEXT = 2_000


@router.get("/signin")
async def ask(request: Request, next: str = "/") -> Response:
    return await _form(request, local(next))


@router.post("/signin")
async def sign_in(request: Request, form: Form) -> Response:
    wanted, code = local(text(form, "next")), unquote(text(form, "code"))
    # A link signs in without a click, so it must not carry a token: another site could plant its own.
    invitations = request.app.state.apis.invitations
    if code and code not in invitations:
        fault = "This link is from an earlier start. Use the one that Syncline printed last, or enter a token."
        return await _form(request, wanted, 401, fault)
    try:
        started = await api_for(request, invitations[code] if code else text(form, "token")).post("/v1/sessions")
    except Refused as refusal:
        fault = "This token is not valid. It may have expired." if refusal.status == 401 else refusal.detail
        return await _form(request, wanted, refusal.status, fault)
    return await _enter(request, started, wanted, secure=request.headers.get("origin", "").startswith("https:"))


@router.get("/signin/sso")
async def go_to_provider(request: Request, next: str = "/") -> Response:
    """A link leads here, because the content security policy lets no form lead to another site."""
    wanted = local(next) if len(quote(next)) <= _LONGEST_NEXT else "/"
    try:
        started, secure = await _as_nobody(request).post("/v1/sso/start", {}), await _is_on_https(request)
    except Refused as refusal:
        return await _form(request, wanted, refusal.status, refusal.detail)
    response = redirect(request, started["url"])
    held = f"{started['flow']}.{quote(wanted, safe='')}"
    response.set_cookie(
        _flow_cookie(started["state"]), held, _FLOW_SECONDS, path=CALLBACK, httponly=True, secure=secure
    )
    return response


@router.get(CALLBACK)
async def come_back(
    request: Request, state: str = "", code: str = "", error: str = "", error_description: str = ""
) -> Response:
    """Only the browser that started a sign-in can finish it, or be shown the provider's words."""
    if not (held := request.cookies.get(_flow_cookie(state))):
        fault = "This sign-in was not started in this browser, or took more than 10 minutes. Start again."
        return await _form(request, "/", 401, fault)
    flow, _, packed = held.partition(".")
    wanted = local(unquote(packed))
    try:
        if error or not code:
            raise Refused(401, f"The provider did not sign you in: {(error_description or error or 'no code')[:300]}")
        asked = {"flow": flow, "state": state, "code": code, "workspace": named_in(wanted)}
        secure = await _is_on_https(request)
        started = await _as_nobody(request).post("/v1/sso/finish", asked)
        response = await _enter(request, started, wanted, secure=secure)
    except Refused as refusal:
        response = await _form(request, wanted, refusal.status, refusal.detail)
    response.delete_cookie(_flow_cookie(state), path=CALLBACK)
    return response


@router.post("/signout")
async def sign_out(request: Request) -> Response:
    """If a session cannot be ended, the cookies stay, so that the reader can try again."""
    try:
        await _end(request, sessions(request).values())
    except Refused as refusal:
        raise Refused(refusal.status, f"You are still signed in. {refusal.detail}") from None
    response = redirect(request, "/signin")
    for name in own_cookies(request):
        response.delete_cookie(name)
    return response


async def _enter(request: Request, started: Json, wanted: str, *, secure: bool) -> Response:
    workspace, asked = started["workspace"], named_in(wanted)
    if asked in (None, workspace):
        response = redirect(request, wanted)
    else:
        own = "You have no role there" if started["subject"] else f'This token is for the workspace "{workspace}"'
        said = f'The page that you asked for is in "{asked}". {own}.'
        response = redirect(request, within(workspace, "/"), Notice(text=said, tone="warn"))
    before = sessions(request)
    covered = {session_cookie(request, each) for each in started["workspaces"]} & before.keys()
    names = {session_cookie(request), session_cookie(request, workspace), *covered}
    seconds = int((datetime.fromisoformat(started["expires_at"]) - clock.now()).total_seconds()) + 1
    for name in names:
        response.set_cookie(name, started["secret"], max_age=seconds, httponly=True, secure=secure)
    # Signing out could no longer reach a session whose last cookie is replaced.
    with suppress(Refused):
        await _end(request, set(before.values()) - {held for name, held in before.items() if name not in names})
    return response


async def _end(request: Request, secrets: Iterable[str]) -> None:
    for secret in set(secrets):
        try:
            await api_for(request, secret).post("/v1/signout")
        except Refused as refusal:
            if refusal.status != 401:
                raise


def _as_nobody(request: Request) -> Api:
    return Api(request.app.state.apis, None)


async def _is_on_https(request: Request) -> bool:
    """A proxy ends TLS, and a GET names no origin, so the operator's setting tells."""
    return str((await _as_nobody(request).get("/v1/sso"))["console_url"]).startswith("https:")


def _flow_cookie(state: str) -> str:
    """Each sign-in has its own, so that several tabs can be at the provider at once."""
    return f"syncline_flow_{re.sub('[^A-Za-z0-9]', '', state)[:16]}"


async def _form(request: Request, wanted: str, status: int = 200, fault: str | None = None) -> Response:
    provider = None
    try:
        if (offer := await _as_nobody(request).get("/v1/sso"))["enabled"]:
            provider = offer["console_url"] + url("signin", "sso", next=None if wanted == "/" else wanted)
    except Refused as refusal:
        fault = fault or refusal.detail
    response = render(
        request, "signin.html", status, next=wanted, workspace=named_in(wanted), fault=fault, provider=provider
    )
    # Such a cookie may hold a token.
    for name in own_cookies(request).keys() - sessions(request).keys():
        response.delete_cookie(name)
    return response
