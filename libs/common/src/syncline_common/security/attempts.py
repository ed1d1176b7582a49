"""Every check of what a caller presents goes through here: of a token, a session, or a provider's code."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from fastapi import Request

from syncline_common.service import telemetry
from syncline_common.service.problems import Problem

Way = Literal["token", "session", "sso"]


class SignInFailed(Problem):
    """The caller was not let in. A server that is down is no such failure."""


@asynccontextmanager
async def attempt(request: Request, way: Way) -> AsyncIterator[None]:
    try:
        yield
    except SignInFailed:
        telemetry.SIGN_INS_FAILED.labels(way).inc()
        raise
