"""Every check of what a caller presents goes through here: of a token, a session, or a provider's code."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from fastapi import Request

from syncline_common.service import telemetry
from syncline_common.service.meter import Client
from syncline_common.service.problems import Problem
from syncline_common.service.refusals import past_limit
from syncline_common.service.runtime import Runtime

Way = Literal["token", "session", "sso"]


class SignInFailed(Problem):
    """The caller was not let in. A server that is down is no such failure."""


@asynccontextmanager
async def attempt(request: Request, way: Way) -> AsyncIterator[None]:
    """Only failures are limited, because many people may share an address. An ended session is no guess."""
    try:
        yield
    except SignInFailed:
        telemetry.SIGN_INS_FAILED.labels(way).inc()
        if way == "sso" or (way == "token" and "authorization" in request.headers):
            _require_tries(request).failures.used += 1
        raise


def admit_first_token(request: Request) -> None:
    """The operator has chosen it, so it may be guessable. A right guess past the limit is answered like a wrong one."""
    if not _client(request).has_first_token:
        _require_tries(request).has_first_token = True


def _require_tries(request: Request) -> Client:
    client, most = _client(request), _runtime(request).settings.failed_sign_ins
    if wait := client.failures.wait(most / 60, time.monotonic(), 60):
        detail = f"This address has failed to sign in too often. It may fail {most:,} times a minute."
        raise past_limit("failed_sign_ins", detail, wait=wait)
    return client


def _client(request: Request) -> Client:
    return _runtime(request).meter.client(request.client.host if request.client else "")


def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime
