"""Calls to one channel: credentials, the rate limit, the quota, Retry-After, redirects, and errors by their class."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import httpx

from syncline_common.time import clock
from syncline_connectors import json_records
from syncline_connectors.errors import (
    ConnectionFailed,
    ConnectorError,
    ObjectNotFound,
    TransientError,
    UnreadableSource,
)
from syncline_connectors.kit.http.faults import Broken, NoAnswer, NotSent, Unavailable
from syncline_connectors.kit.http.grants import grant_for
from syncline_connectors.kit.http.quota import DailyQuota
from syncline_connectors.kit.http.replies import Meaning, Reply, asked_wait, http_date, next_wait
from syncline_connectors.kit.http.settings import HttpSettings
from syncline_connectors.kit.http.tokens import TokenSource
from syncline_connectors.kit.http.wire import Wire
from syncline_connectors.shared import Rate, Shared

MOST_REDIRECTS = 5
MOST_WAITS = 8
READ_RETRIES = 3
TOKEN_SECONDS = 45
"""Less than the channel's lock lasts."""


@dataclass(frozen=True, repr=False)
class Request:
    method: str
    url: httpx.URL
    body: bytes | None = None
    """JSON, unless the headers say otherwise."""
    headers: Mapping[str, str] = field(default_factory=dict)
    reads: bool = False
    """It changes nothing although it is no GET, so it can be repeated."""
    sign: Callable[[], Mapping[str, str]] = dict
    """Gives headers that are made anew for each attempt, after every wait."""
    accept: str = "application/json"
    """Unless the channel's headers say otherwise."""
    into: Path | None = None
    """The file for the reply's content, which may then be of any size."""

    @property
    def safe(self) -> bool:
        return self.reads or self.method in ("GET", "HEAD")


def origin_of(url: httpx.URL) -> tuple[str, str, int]:
    return url.scheme, url.host, url.port or (443 if url.scheme == "https" else 80)


def with_params(url: httpx.URL, params: Mapping[str, Any]) -> httpx.URL:
    return url.copy_merge_params(params) if params else url


class Session:
    """Safe to use from several threads.

    `classify` is for a system that hides its meaning in the body, such as an expired token in a 200.
    """

    reset_header: str | None = None
    """For a system that sends no Retry-After: the header that says when its rate limit is reset, in Unix time."""

    def __init__(
        self,
        settings: HttpSettings,
        shared: Shared,
        classify: Callable[[Reply], Meaning] | None = None,
        encoding: str | None = None,
    ) -> None:
        self.settings, self.base = settings, httpx.URL(settings.url)
        self.shared, self._classify, self._secrets = shared, classify, settings.secrets()
        self._rate = Rate.parse(settings.rate_limit) if settings.rate_limit else None
        self._wire, self._encoding = Wire(settings), encoding
        self._down = False
        self.quota = DailyQuota(settings.quota, shared.limiter, known_to_system=classify is not None)
        grant = grant_for(settings.auth, self._post_for_token) if settings.auth else None
        self._tokens = TokenSource(grant, shared.state) if grant else None

    def close(self) -> None:
        self._wire.close()
        self.quota.close()

    def reach(self) -> None:
        """Raises ConnectionFailed if nothing listens or no token can be had. It spends no call of the rate limit."""
        self._wire.knock(self.base, self.settings.timeout.total_seconds())
        if self._tokens:
            self._tokens.access_token()

    def url(self, path: str, params: Mapping[str, Any] | None = None) -> httpx.URL:
        """A path, already percent-encoded and perhaps with a query, below the channel's URL."""
        path, _, query = path.partition("?")
        root = self.base.raw_path.decode().partition("?")[0]
        whole = f"{root.rstrip('/')}/{path.removeprefix('/')}" if path else root
        queries = "&".join(filter(None, (self.base.query.decode(), query)))
        return with_params(
            httpx.URL(f"{self.base.scheme}://{self.base.netloc.decode()}{whole}{'?' * bool(queries)}{queries}"),
            params or {},
        )

    def send(self, request: Request) -> Reply:
        """Gives a reply that is `ok`, `absent` or `refused`. Raises what `faults` lists, ConnectionFailed and
        QuotaExhausted.

        A call is repeated here only when that is certain to be harmless: the API has turned it away, or it only reads.
        """
        # In an outage the executor does the retrying, and the two kinds of waits must not multiply.
        retries = READ_RETRIES if request.safe and not self._down else 0
        try:
            reply = self._persist(request, retries)
        except Unavailable:
            self._down = True
            raise
        self._down = False
        return reply

    def _persist(self, request: Request, retries: int) -> Reply:
        refused_token, faults, waits = None, count(1), count(1)
        while True:
            try:
                reply, token = self._follow(request, refused_token)
            except Unavailable as error:
                if isinstance(error, NoAnswer) or (attempt := next(faults)) > retries:
                    raise
                self._wait(attempt, None)
                continue
            match meaning := self._meaning(reply):
                case "over_quota":
                    raise self.quota.refused(reply)
                case "unauthorized" if token and refused_token is None:
                    refused_token = token
                case "unauthorized":
                    raise ConnectionFailed(f"{self._whose_fault(reply)} {reply.explained()}")
                case "throttled" if (attempt := next(waits)) <= MOST_WAITS:
                    self._wait(attempt, reply, everyone=True)
                    refused_token = None
                case "throttled":
                    raise NotSent(f"The API keeps asking to wait. Set or lower rate_limit. {reply.explained()}")
                case "unavailable" | "broken" if (attempt := next(faults)) <= retries:
                    self._wait(attempt, reply)
                case "unavailable" | "broken" | "redirected":
                    fault = Unavailable if meaning == "unavailable" else Broken
                    hint = " Point the channel at where it redirects to." if meaning == "redirected" else ""
                    raise fault(reply.explained() + hint, retry_after=self.asked_wait(reply))
                case _:
                    return reply

    def json(self, method: str, path: str, params: Mapping[str, Any] | None = None, body: object = None) -> Any:
        """For a call that must succeed."""
        content = None if body is None else json_records.dump(body).encode()
        return required(self.send(Request(method, self.url(path, params), content))).json()

    def _follow(self, request: Request, refused_token: str | None) -> tuple[Reply, str | None]:
        for _ in range(MOST_REDIRECTS + 1):
            reply, token = self._once(request, refused_token)
            if reply.status not in (301, 302, 303, 307, 308) or "location" not in reply.headers:
                return reply, token
            target = linked(reply, reply.headers["location"])
            if request.method == "GET" or (request.safe and reply.status == 303):
                request = replace(request, method="GET", url=target, body=None)
            elif reply.status in (307, 308) and self._is_own(target):
                request = replace(request, url=target)
            else:
                return reply, token
        raise UnreadableSource(f"{reply.call} redirects more than {MOST_REDIRECTS} times. Check the channel's url.")

    def _once(self, request: Request, refused_token: str | None) -> tuple[Reply, str | None]:
        url, token, auth, own = request.url, None, self.settings.auth, self._is_own(request.url)
        self._take_turn(counted=own)
        # Of the request's headers, another origin gets only the one that says what the body is.
        media = request.headers.get("Content-Type", "application/json")
        headers = httpx.Headers({"Content-Type": media} if request.body is not None else {})
        headers["Accept"] = request.accept
        key = auth.api_key if auth else None
        if own:
            # After the turn, because a token may expire during any wait.
            token = self._token(refused_token)
            credentials = auth.headers(token) if auth else {}
            headers.update({**self.settings.headers, **request.headers, **request.sign(), **credentials})
            url = with_params(url, {key.query: key.value} if key and key.query else {})
        else:
            # A server builds its links from the query that it was sent, the key included.
            for name in [name for name, value in url.params.multi_items() if value in self._secrets]:
                url = url.copy_remove_param(name)
        self.shared.check_lease()
        seconds = self.settings.timeout.total_seconds()
        # Whoever has the link to a download can fetch it, so the link is a credential too.
        signed = request.into is not None and not own
        reply = self._wire.exchange(
            request.method, url, headers, request.body, seconds, request.into, secret_path=signed
        )
        parts = [*url.params.values(), *url.path.split("/")] if signed else []
        return self._known(reply, [part for part in parts if len(part) >= 16]), token

    def _is_own(self, url: httpx.URL) -> bool:
        return origin_of(url) == origin_of(self.base)

    def _meaning(self, reply: Reply) -> Meaning:
        login = self.settings.auth.login if self.settings.auth else None
        if self._is_own(reply.url) and self.quota.is_reported_in(reply):
            return "over_quota"
        if self._is_own(reply.url) and login and login.expired and reply.shows(login.expired):
            return "unauthorized"
        return self._classify(reply) if self._classify else reply.meaning

    def _token(self, refused: str | None) -> str | None:
        try:
            return self._tokens.access_token(refused) if self._tokens else None
        except TransientError as error:
            raise NotSent(str(error)) from None

    def _post_for_token(self, url: str, body: bytes, headers: Mapping[str, str]) -> Reply:
        target, auth = httpx.URL(url), self.settings.auth
        sent = httpx.Headers(self.settings.headers if auth and auth.login and self._is_own(target) else {})
        sent.update(headers)
        seconds = min(self.settings.timeout.total_seconds(), TOKEN_SECONDS)
        reply = self._known(self._wire.exchange("POST", target, sent, body, seconds))
        if self.quota.is_reported_in(reply):
            raise self.quota.refused(reply)
        return reply

    def _known(self, reply: Reply, more: Sequence[str] = ()) -> Reply:
        secrets = (*self._secrets, *(self._tokens.secrets if self._tokens else ()), *more)
        return replace(reply, secrets=secrets, encoding=self._encoding)

    def _take_turn(self, *, counted: bool) -> None:
        try:
            if counted:
                self.quota.spend()
            seconds = self.shared.limiter.reserve(self._rate) if self._rate else 0
        except TransientError as error:
            raise NotSent(str(error)) from None
        # A short wait is part of the chunk. A long one must not keep an executor from stopping.
        (time.sleep if seconds < 10 else self.shared.wait)(seconds)

    def asked_wait(self, reply: Reply) -> float | None:
        """A date is measured against the server's own clock."""
        now = http_date(reply.headers.get("date")) or clock.now()
        asked = asked_wait(reply.headers.get("retry-after"), now)
        reset = reply.headers.get(self.reset_header, "") if self.reset_header and reply.status == 429 else ""
        if asked is None and re.fullmatch("[0-9]{1,12}", reset):
            asked = max(0.0, int(reset) - now.timestamp()) + 1
        return asked and min(asked, self.settings.max_retry_after.total_seconds())

    def _wait(self, attempt: int, reply: Reply | None, *, everyone: bool = False) -> None:
        asked = self.asked_wait(reply) if reply else None
        seconds = next_wait(attempt, asked, self.settings.max_retry_after.total_seconds())
        if everyone and self._rate:
            self.shared.limiter.hold_off(seconds)
        self.shared.wait(seconds)

    def _whose_fault(self, reply: Reply) -> str:
        if not self._is_own(reply.url):
            return "The API sent Syncline on to another origin, which gets no credentials. Check the channel's url."
        return "The API does not accept the channel's credentials. Check auth."


def linked(reply: Reply, link: str) -> httpx.URL:
    """Where a redirect or a next-page link leads."""
    try:
        url = reply.url.join(link)
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 2**16:
            return url.copy_with(userinfo=b"", fragment=None)
    except (httpx.InvalidURL, ValueError):
        pass
    raise UnreadableSource(f"{reply.call} links to something that is not an http or https URL.")


def required(reply: Reply) -> Reply:
    """For a call without which the run cannot go on."""
    if reply.meaning == "ok":
        return reply
    fault: type[ConnectorError] = UnreadableSource
    fault = ConnectionFailed if reply.status == 403 else ObjectNotFound if reply.meaning == "absent" else fault
    raise fault(reply.explained())
