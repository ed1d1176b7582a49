"""Signing in puts a token into a cookie that scripts cannot read."""

from urllib.parse import unquote

from fastapi import APIRouter, Request, Response

from syncline_console.apis import Refused
from syncline_console.rendering import Notice, render
from syncline_console.visit import Form, api_for, local, redirect, session_cookie, sessions, text
from syncline_console.workspaces import named_in, within

router = APIRouter()
STAYS_SECONDS = 14 * 86_400


@router.get("/signin")
async def ask(request: Request, next: str = "/") -> Response:
    return _form(request, local(next))


@router.post("/signin")
async def sign_in(request: Request, form: Form) -> Response:
    wanted, code = local(text(form, "next")), unquote(text(form, "code"))
    # A link signs in without a click, so it must not carry a token: another site could plant its own.
    invitations = request.app.state.apis.invitations
    if code and code not in invitations:
        fault = "This link is from an earlier start. Use the one that Syncline printed last, or enter a token."
        return _form(request, wanted, 401, fault)
    credential = invitations[code] if code else text(form, "token")
    try:
        workspace = (await api_for(request, credential).get("/v1/me"))["workspace"]
    except Refused as refusal:
        fault = "This token is not valid. It may have expired." if refusal.status == 401 else refusal.detail
        return _form(request, wanted, refusal.status, fault)
    if named_in(wanted) in (None, workspace):
        response = redirect(request, wanted)
    else:
        said = f'This token is for the workspace "{workspace}". The page that you asked for is in "{named_in(wanted)}".'
        response = redirect(request, within(workspace, "/"), Notice(text=said, tone="warn"))
    secure = request.headers.get("origin", "").startswith("https:")
    for name in (session_cookie(request), session_cookie(request, workspace)):
        response.set_cookie(name, credential, max_age=STAYS_SECONDS, httponly=True, secure=secure)
    return response


@router.post("/signout")
async def sign_out(request: Request) -> Response:
    response = redirect(request, "/signin")
    for name in sessions(request):
        response.delete_cookie(name)
    return response


def _form(request: Request, wanted: str, status: int = 200, fault: str | None = None) -> Response:
    return render(request, "signin.html", status, next=wanted, workspace=named_in(wanted), fault=fault)
