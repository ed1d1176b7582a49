"""The sessions that a browser holds, in cookies that scripts cannot read. No cookie holds a token."""

from fastapi import Request

from syncline_common.security.bearers import is_session


def session_cookie(request: Request, workspace: str | None = None) -> str:
    """Each workspace can have one. The one without a workspace holds the latest sign-in, and serves all others.

    A browser shares cookies between the ports of a host, and several Synclines may run on one.
    """
    return f"syncline_{request.url.port or 'session'}" + (f".{workspace}" if workspace else "")


def own_cookies(request: Request) -> dict[str, str]:
    return {name: held for name, held in request.cookies.items() if name.split(".")[0] == session_cookie(request)}


def sessions(request: Request) -> dict[str, str]:
    """Their secrets, by their cookies' names."""
    return {name: held for name, held in own_cookies(request).items() if is_session(held)}
