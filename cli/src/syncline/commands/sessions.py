"""login, logout and session."""

import os
import sys
import threading
from contextlib import suppress
from typing import Annotated

import typer

from syncline import logins
from syncline.api import Api, Json, route, url_in
from syncline.commands.connecting import connect
from syncline.commands.options import AsJson, report_list
from syncline.errors import CommandError, NotSignedIn, WrongCall
from syncline.render import access as views
from syncline.render.text import counted, done, err, line, show, warn
from syncline.stack import discovery
from syncline_common.security.bearers import is_private_way

CALLBACK_PORT = 8750
session = typer.Typer(help="List or end the sessions of browsers and commands.", no_args_is_help=True)
Url = Annotated[str | None, typer.Argument(metavar="URL", help="Default: SYNCLINE_URL, or else the latest login's.")]


def login(
    url: Url = None,
    workspace: Annotated[
        str | None, typer.Option(metavar="ID", help="Where commands act. Default: default, or else your first.")
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Sign in on another machine, and paste the address that it ends at.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=1, max=65535, metavar="N", help="Of the address that the provider sends you back to.")
    ] = CALLBACK_PORT,
) -> None:
    """Sign in with your company's account, in a browser."""
    url = url or url_in("SYNCLINE_URL") or (latest.url if (latest := logins.find()) else None)
    if url is None:
        raise WrongCall("Say where to sign in, as in `syncline login https://syncline.example`.")
    with Api(url, None) as api:
        started = api.post("/v1/sso/start", {"port": port})
        if not is_private_way(started["url"]):
            raise CommandError(f"{api.url} names a provider that has no https address.")
        answer = _pasted(started) if no_browser else _awaited(started, port)
        if "error" in answer or "code" not in answer:
            said = answer.get("error_description") or answer.get("error", "no code")
            raise CommandError(f"The provider did not sign you in: {said[:300]}")
        before = logins.find(api.url)
        asked = {"flow": started["flow"], "state": started["state"], "code": answer["code"]}
        made = api.post("/v1/sso/finish", asked | {"workspace": workspace or (before and before.workspace)})
    new = logins.Login(api.url, made["workspace"], made["secret"])
    if workspace not in (None, new.workspace):
        _end(new)
        raise CommandError(
            f'You have no role in the workspace "{workspace}", only in: {", ".join(made["workspaces"])}.'
        )
    logins.save(new)
    if before:
        with suppress(CommandError):
            _end(before)
    show(*views.signed_in(new.url, made))
    _warn_if_passed_over(new.url)


def _point_to(url: str, said: str) -> None:
    err.print(line(said))
    err.print(line((url, "cyan")), soft_wrap=True)


def _awaited(started: Json, port: int) -> dict[str, str]:
    import webbrowser

    from syncline.callback import listening

    with listening(port) as callback:
        callback.state = started["state"]
        _point_to(started["url"], "Sign in with your browser. If none opens, go to:")
        # With some browsers, this returns only when they are closed.
        threading.Thread(target=webbrowser.open, args=[started["url"]], daemon=True).start()
        return callback.answer()


def _pasted(started: Json) -> dict[str, str]:
    from syncline.callback import answer_in

    _point_to(started["url"], "Open this in any browser, and sign in:")
    err.print(line("It ends at a page on localhost that does not load. Paste that page's address here:"))
    if sys.stdin.isatty():
        # A terminal cuts a line at 1,024 characters on macOS unless this reads it, and some codes are longer.
        with suppress(ImportError):
            import readline  # noqa: F401
    with suppress(EOFError):
        if answer := answer_in(input(), started["state"]):
            return answer
    raise CommandError("That is not the address at which this sign-in ended. Run `syncline login` again.")


def _warn_if_passed_over(url: str) -> None:
    named = url_in("SYNCLINE_URL")
    preferred = [named] if named else [up.url for up in discovery.running()]
    if os.environ.get("SYNCLINE_TOKEN", "").strip():
        warn("SYNCLINE_TOKEN is set, and commands use that. Unset it to use this login.")
    elif preferred and url not in preferred:
        warn(f"Commands go to {preferred[0]} for now. To use this login, set SYNCLINE_URL to {url}.")


def logout(url: Url = None) -> None:
    """End your login's session, on the server too."""
    url = url or url_in("SYNCLINE_URL")
    if (saved := logins.find(url)) is None:
        show(line(f"You are not signed in{f' to {url}' if url else ''}."))
        return
    try:
        _end(saved)
    except CommandError as error:
        raise CommandError(f"You are still signed in. {error}") from None
    logins.forget(saved)
    show(done(f"Signed out of {saved.url}."))


def _end(saved: logins.Login) -> None:
    with Api(saved.url, saved.secret) as api, suppress(NotSignedIn):
        api.post("/v1/signout")


@session.command("list")
def list_sessions(as_json: AsJson = False) -> None:
    """List who is signed in."""
    with connect() as api:
        page = api.listing("/v1/sessions", None)
    report_list(page, as_json, views.session_list, "Nobody is signed in.")


@session.command("end")
def end_sessions(
    session_id: Annotated[str | None, typer.Argument(metavar="ID", help="The session's id.")] = None,
    of: Annotated[str | None, typer.Option(metavar="NAME", help="End all of this person or token.")] = None,
) -> None:
    """End a session at once, or all of someone's."""
    if (session_id is None) == (of is None):
        raise WrongCall("Give either a session's id, or --of NAME.")
    with connect() as api:
        if session_id is not None:
            api.call("DELETE", route("sessions", session_id))
            ended = 1
        elif not (ended := api.post("/v1/sessions/end", {"of": of})["ended"]):
            raise WrongCall(f'"{of}" has no session. `syncline session list` shows who has.')
    show(done(f"Ended {counted(ended, 'session')}."))
