"""The sessions that `syncline login` has started, in a file that only its owner can read."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from platformdirs import user_state_path

from syncline.stack.locks import open_private, rewrite, wait_for_lock


@dataclass(frozen=True)
class Login:
    url: str
    workspace: str
    secret: str = field(repr=False)


def _path() -> Path:
    return user_state_path("syncline") / "logins.json"


def _parsed(text: str) -> list[Login]:
    """A damaged file counts as empty, so that signing in again mends it."""
    try:
        return [Login(str(it["url"]), str(it["workspace"]), str(it["secret"])) for it in json.loads(text)]
    except (ValueError, TypeError, KeyError):
        return []


def find(url: str | None = None) -> Login | None:
    """The one for this address, or without one, the latest."""
    try:
        with _path().open(encoding="utf-8", errors="replace") as file:
            wait_for_lock(file, shared=True)
            saved = _parsed(file.read())
    except OSError:
        return None
    return next((login for login in reversed(saved) if url is None or login.url == url.rstrip("/")), None)


def save(login: Login) -> None:
    with _edited() as saved:
        saved[:] = [*(other for other in saved if other.url != login.url), login]


def forget(login: Login) -> None:
    with _edited() as saved:
        saved[:] = [other for other in saved if other != login]


@contextmanager
def _edited() -> Iterator[list[Login]]:
    _path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open_private(_path()) as file:
        wait_for_lock(file)
        saved = _parsed(file.buffer.read().decode(errors="replace"))
        yield saved
        rewrite(file, json.dumps([asdict(login) for login in saved]))
