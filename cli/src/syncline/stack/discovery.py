"""How commands find running services and their token: by a locked note in the user's state folder, or in the data."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TextIO

from platformdirs import user_state_path

from syncline.errors import CommandError
from syncline.stack.data import DataFolder
from syncline.stack.locks import open_private, rewrite, try_lock, wait_for_lock


@dataclass(frozen=True)
class Local:
    url: str
    folder: str
    """Its project, or else where it was started."""
    token: str = field(repr=False)
    on_demand: bool = False


def _notes() -> Path:
    return user_state_path("syncline") / "up"


@contextmanager
def announced(local: Local) -> Iterator[None]:
    _notes().mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = _notes() / f"{os.getpid()}.draft"
    with open_private(draft) as file:
        wait_for_lock(file)
        rewrite(file, json.dumps(asdict(local)))
        note = draft.replace(draft.with_suffix(".json"))
        try:
            yield
        finally:
            note.unlink(missing_ok=True)


def running() -> list[Local]:
    """A note that nobody holds is a dead one's. Its token must not go to whatever has that port now."""
    found = []
    for note in sorted(_notes().glob("*.json")):
        with suppress(FileNotFoundError), note.open(encoding="utf-8") as file:
            if try_lock(file, shared=True):
                note.unlink()
            else:
                found.append(Local(**json.load(file)))
    return found


@contextmanager
def address_file(data: DataFolder) -> Iterator[TextIO]:
    """For whoever has claimed the data. It is emptied first, so that a dead process's address never counts."""
    with _open_address(data) as file:
        write_address(file, None)
        wait_for_lock(file)
        yield file


def write_address(file: TextIO, local: Local | None) -> None:
    rewrite(file, json.dumps(asdict(local)) if local else "")


def is_served(data: DataFolder) -> bool:
    with _open_address(data) as file:
        return not try_lock(file, shared=True)


def serving(data: DataFolder) -> Local | None:
    """The services on this data, if they are ready."""
    with _open_address(data) as file, suppress(json.JSONDecodeError):
        return None if try_lock(file, shared=True) else Local(**json.load(file))
    return None


def _open_address(data: DataFolder) -> TextIO:
    return open_private(data.part("run") / "address.json")


def choose(candidates: list[Local], near: Path) -> Local:
    """The only one, or else the one whose project is the closest around `near`."""
    if not candidates:
        raise CommandError(
            "Syncline is not running here. Start it with `syncline up`, or set SYNCLINE_URL and SYNCLINE_TOKEN. "
            "A person can use `syncline login URL` instead. "
            "`run` and the commands that look at runs also work without it, with --local."
        )
    for folder in (near, *near.parents):
        if around := [local for local in candidates if Path(local.folder) == folder]:
            candidates = around
            break
    if len(candidates) > 1:
        listed = "".join(f"\n  {local.url}  {local.folder}" for local in candidates)
        raise CommandError(f"Several Synclines run here. Go to the folder of one, or set SYNCLINE_URL:{listed}")
    return candidates[0]
