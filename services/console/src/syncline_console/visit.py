"""One request of a reader who is signed in, and the ways to answer it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from syncline_common.service.bodies import read_body
from syncline_console.apis import Api, Json, Refused
from syncline_console.cookies import session_cookie, sessions
from syncline_console.rendering import NOTICE, Notice, render
from syncline_console.workspaces import named_in, within

MAX_FORM_BYTES = 4 * 2**20
MAX_FORM_FIELDS = 50_000
_ROLES = ("viewer", "operator", "admin")


def api_for(request: Request, credential: str, workspace: str | None = None) -> Api:
    if not re.fullmatch(r"[ -~]{1,1000}", credential) or credential != credential.strip():
        raise Refused(401, "Sign in first.")
    return Api(request.app.state.apis, credential, workspace)


def local(address: str | None) -> str:
    """The address if it is a page of this console, or else the overview."""
    return address if address and re.fullmatch(r"/(?![/\\])[!-~]*", address) else "/"


def came_from(request: Request) -> str:
    try:
        return local(urlsplit(request.headers.get("referer", ""))._replace(scheme="", netloc="").geturl())
    except ValueError:
        return "/"


def redirect(request: Request, address: str, notice: Notice | None = None) -> Response:
    by_htmx = "hx-request" in request.headers
    response = Response(headers={"HX-Redirect": address}) if by_htmx else RedirectResponse(address, 303)
    if notice:
        response.set_cookie(NOTICE, notice.packed(), max_age=60, httponly=True)
    return response


def to_sign_in(request: Request) -> Response:
    asked = request.method == "GET" and "hx-request" not in request.headers
    wanted = f"{quote(request.url.path)}?{request.url.query}".rstrip("?") if asked else came_from(request)
    return redirect(request, "/signin" if wanted == "/" else f"/signin?{urlencode({'next': wanted})}")


async def _form(request: Request) -> FormData:
    body = await read_body(request, MAX_FORM_BYTES)
    try:
        pairs = parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=MAX_FORM_FIELDS)
    except ValueError:
        raise Refused(400, "This form cannot be read. Load the page again.") from None
    return FormData(list(pairs))


Form = Annotated[FormData, Depends(_form)]


def text(form: FormData, name: str) -> str:
    return str(form.get(name, "")).strip()


@dataclass(frozen=True)
class Reader:
    """Only decides what a page offers. The APIs decide what is allowed."""

    workspace: str
    name: str
    role: str
    admins: Sequence[str]
    session_id: str | None = None
    workspaces: Sequence[str] = ()
    """All of a person's."""

    def has(self, role: str) -> bool:
        return _ROLES.index(self.role) >= _ROLES.index(role)

    def manages(self, task: Json) -> bool:
        managers = task["spec"].get("managers")
        return self.has("admin" if managers and self.name not in managers else "operator")

    @property
    def runs_the_installation(self) -> bool:
        return self.has("admin") and self.workspace == "default"

    @property
    def whom_to_ask(self) -> str:
        return f"Ask an admin: {', '.join(self.admins)}." if self.admins else "Ask whoever runs Syncline."


@dataclass(frozen=True)
class Visiting:
    request: Request
    api: Api
    me: Reader

    def page(self, template: str, /, **values: Any) -> Response:
        return render(self.request, template, **values)

    async def page_with_tasks(self, template: str, /, **values: Any) -> Response:
        """Their schedules are in the workspace's zone."""
        return self.page(template, workspace_zone=(await self.api.get("/v1/workspace"))["spec"]["timezone"], **values)

    def go(self, address: str, said: str | None = None, *, warnings: Sequence[str] = ()) -> Response:
        notice = Notice(text=" ".join([said, *warnings]), tone="warn" if warnings else "good") if said else None
        return redirect(self.request, within(self.me.workspace, address), notice)

    def back(self, said: str, *, awaiting: Sequence[str] = ()) -> Response:
        return redirect(self.request, came_from(self.request), Notice(text=said, awaiting=list(awaiting)))

    def require(self, role: str, to: str) -> None:
        if not self.me.has(role):
            raise Refused(403, f"You need the role {role} to {to}.")


async def _visit(request: Request) -> Visiting:
    workspace, held = named_in(request.url.path), sessions(request)
    if request.method == "POST" and not workspace and len(set(held.values())) > 1:
        raise Refused(409, "This form names no workspace, so nothing was changed. Load the page again.")
    for secret in dict.fromkeys(filter(None, (held.get(session_cookie(request, each)) for each in (workspace, None)))):
        try:
            me = await api_for(request, secret, workspace).get("/v1/me")
        except Refused as refusal:
            if refusal.status in (401, 403):
                continue
            raise
        admins = [*me["admins"], *(f"the group {group}" for group in me["admin_groups"])]
        request.state.me = Reader(
            me["workspace"], me["name"], me["role"], admins, me["session_id"], [*me["workspaces"]]
        )
        return Visiting(request, api_for(request, secret, me["workspace"]), request.state.me)
    raise Refused(401, "Sign in first.")


Visit = Annotated[Visiting, Depends(_visit)]
