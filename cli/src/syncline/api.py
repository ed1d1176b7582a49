"""Calls the control API and the traces API, and turns what goes wrong into errors that say what to do."""

import os
import time
from collections.abc import Iterator, Mapping
from typing import Any, Self
from urllib.parse import quote

import httpx

from syncline.errors import CommandError, NotSignedIn, Refused, Unreachable, WrongCall
from syncline_common.security.bearers import WORKSPACE_HEADER, is_session
from syncline_common.service.throttling import wait_asked

Json = Mapping[str, Any]
PAGE_SIZE = 1_000
_TRACER_ROUTES = ("/v1/traces", "/v1/records", "/v1/failures")


def route(*parts: str) -> str:
    """Each part stays one segment of the path, whatever it holds."""
    if not all(parts):
        raise WrongCall("An id or a name cannot be empty.")
    segments = (quote(part, safe="", errors="surrogateescape") for part in parts)
    return "/v1/" + "/".join(part if part.strip(".") else part.replace(".", "%2E") for part in segments)


class Api:
    outage_seconds: float = 60
    """How long a server may be away, as when it restarts, before a wait ends."""
    throttled_seconds: float = 60
    """How long a call waits for its turn, while the workspace makes too many."""

    def __init__(
        self, url: str, token: str | None, traces_url: str | None = None, workspace: str | None = None
    ) -> None:
        """Without a token, only the routes for signing in answer."""
        self.url = _checked(url, "The URL")
        self._traces_url = _checked(traces_url or url, "The URL of the traces")
        if token is not None and not _fits_a_header(token):
            raise WrongCall(f"Set SYNCLINE_TOKEN to a token for {self.url}, or sign in with `syncline login`.")
        if workspace and not _fits_a_header(workspace):
            raise WrongCall("A workspace's id has only small letters, digits, _ and -.")
        headers = {"Authorization": token and f"Bearer {token}", WORKSPACE_HEADER: workspace}
        addresses = [httpx.URL(address) for address in (self.url, self._traces_url)]
        # A proxy must not see the token of a server on this machine. Only TLS needs certificates, which load slowly.
        remote = any(address.host not in ("127.0.0.1", "localhost", "::1") for address in addresses)
        tls = any(address.scheme == "https" for address in addresses)
        self._http = httpx.Client(
            headers={name: value for name, value in headers.items() if value},
            timeout=httpx.Timeout(120, connect=5),
            trust_env=remote or tls,
            verify=remote or tls,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **query: Any) -> dict[str, Any]:
        return self.call("GET", path, **query)

    def post(self, path: str, body: Json | None = None, **query: Any) -> dict[str, Any]:
        return self.call("POST", path, body, **query)

    def listing(self, path: str, limit: int | None, *, cursor: str | None = None, **query: Any) -> dict[str, Any]:
        """As many pages as `limit` takes, as one. Without a limit, all of them."""
        items: list[Json] = []
        while True:
            size = PAGE_SIZE if limit is None else min(PAGE_SIZE, limit - len(items))
            page = self.get(path, limit=size, cursor=cursor, **query)
            items += page["items"]
            cursor = page["next"]
            if cursor is None or (limit is not None and len(items) >= limit):
                return page | {"items": items}

    def polled(self, path: str) -> Iterator[Json]:
        """Asks often at first, so that a short wait is not drawn out, and less often as it goes on."""
        started = answered = time.monotonic()
        while True:
            try:
                reply = self.get(path)
            except Unreachable:
                if time.monotonic() - answered > self.outage_seconds:
                    raise
            else:
                answered = time.monotonic()
                yield reply
            time.sleep(min(0.5, max(0.02, (time.monotonic() - started) / 30)))

    def download(self, path: str) -> bytes:
        reply, base = self._request("GET", path)
        if not reply.is_success:
            _content(reply, base)  # raises
        return reply.content

    def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> dict[str, Any]:
        return _content(*self._request(method, path, body, **query))

    def _request(self, method: str, path: str, body: Json | None = None, /, **query: Any) -> tuple[httpx.Response, str]:
        base = self._traces_url if path.startswith(_TRACER_ROUTES) else self.url
        given = {name: value for name, value in query.items() if value is not None}
        waited = 0.0
        try:
            while wait := wait_asked(reply := self._http.request(method, base + path, params=given, json=body)):
                if (waited := waited + wait) > self.throttled_seconds:
                    break
                time.sleep(wait)
        except httpx.RequestError as error:
            raise Unreachable(f"{base} does not answer ({error}). Check that Syncline runs there.") from None
        except (httpx.InvalidURL, UnicodeError):
            raise WrongCall("An argument is too long, or is not valid text.") from None
        return reply, base


def _fits_a_header(text: str) -> bool:
    return bool(text) and text.isascii() and text.isprintable()


def _content(reply: httpx.Response, base: str) -> dict[str, Any]:
    if reply.status_code == 204:
        return {}
    try:
        content = reply.json()
    except ValueError:
        content = None
    if reply.is_success and isinstance(content, dict):
        return content
    detail = content.get("detail") if isinstance(content, dict) else None
    if reply.status_code in (502, 503, 504):
        raise Unreachable(detail or f"{base} is not available ({reply.status_code}). Try again shortly.")
    if reply.status_code == 401 and (sent := reply.request.headers.get("Authorization")):
        if is_session(sent.removeprefix("Bearer ")):
            raise NotSignedIn(f"Your session at {base} has ended. Sign in again with `syncline login`.")
        raise NotSignedIn(f"{base} does not accept the token. Set SYNCLINE_TOKEN to a valid one.")
    if not isinstance(content, dict) or not isinstance(detail, str) or detail == "Not Found":
        raise (WrongCall if reply.status_code == 404 else CommandError)(
            f"{base} answers {reply.request.url.path} with {reply.status_code}, but not as Syncline does. "
            "Check the arguments and SYNCLINE_URL. If the tracer runs apart, set SYNCLINE_TRACES_URL."
        )
    raise Refused(reply.status_code, content)


def url_in(variable: str) -> str | None:
    return _checked(text, variable) if (text := os.environ.get(variable, "").strip()) else None


def _checked(text: str, called: str) -> str:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
        raise WrongCall(f"{called} must be a URL such as https://syncline.example, without a password or query.")
    return text.rstrip("/")
