"""Services that run only while commands need them, for `--local`.

The first command starts them in a process of their own, and every command holds a shared lock while it uses them. They
stop when nobody holds it. So commands run side by side, none waits for another's run, and a killed one leaves nothing.
"""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from syncline.errors import CommandError, WrongCall
from syncline.project.layout import is_project
from syncline.stack import discovery
from syncline.stack.data import DEFAULT_NAME, DataFolder, InUse, has_been_used, lock_of, made
from syncline.stack.discovery import Local
from syncline.stack.locks import open_private, rewrite, try_lock, wait_for_lock
from syncline.stack.programs import own_servers

POLL_SECONDS = 0.02
_PATIENCE_SECONDS = 300


def require_data(project: Path, data: Path | None) -> None:
    path = data or project / DEFAULT_NAME
    if not (has_been_used(path) or _up_for(project, data)):
        raise WrongCall(
            f"There is no data in {path.absolute()}. Go to the project's folder, name the data with --data, "
            "or begin with `syncline run TASK --local`."
        )


@contextmanager
def joined(project: Path, data_path: Path | None) -> Iterator[Local]:
    """The services on the project's data: those of a running `up`, or else some that run on demand."""
    if up := _up_for(project, data_path):
        yield up
        return
    path = data_path or project / DEFAULT_NAME
    if not (is_project(project) or has_been_used(path)):
        raise WrongCall(f"{project.absolute()} is not a project. Go to one, or make one with `syncline init`.")
    data, found = made(path), None
    try:
        with open_users(data) as users:
            wait_for_lock(users, shared=True)  # services that are stopping hold it alone
            yield (found := _found_or_started(data, project))
    finally:
        if found.on_demand if found else not discovery.serving(data):
            _see_stopped(data)


def open_users(data: DataFolder) -> TextIO:
    return open_private(data.part("run") / "users.lock")


def _up_for(project: Path, data: Path | None) -> Local | None:
    """It may keep its data elsewhere, and a second ledger beside that would send everything again."""
    ups = [] if data else [up for up in discovery.running() if Path(up.folder) == project.resolve()]
    return discovery.choose(ups, project) if ups else None


def _found_or_started(data: DataFolder, project: Path) -> Local:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (found := discovery.serving(data)):
        try:
            _start(data, project)
        except InUse:  # by services that are still starting, or an `up` that is stopping
            if time.monotonic() > deadline:
                raise
            time.sleep(5 * POLL_SECONDS)
    return found


def _start(data: DataFolder, project: Path) -> None:
    """The new process inherits both locks, so nobody sees the data as free in between."""
    with tempfile.TemporaryFile("w+") as reason:
        with ExitStack() as stack:
            is_new = not has_been_used(data.path)
            lock = stack.enter_context(lock_of(data))
            own_servers()  # an installation shows its progress here
            if is_new:
                print(f"Syncline keeps what it has sent in {data.path}. Keep that between runs.", file=sys.stderr)
            address = stack.enter_context(discovery.address_file(data))
            log = data.part("logs") / "services.log"
            if log.exists():
                log.replace(log.with_suffix(".previous.log"))
            given = [data.path, project.resolve() if is_project(project) else "", address.fileno()]
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "syncline.stack.on_demand_host", *map(str, given)],
                stdin=subprocess.DEVNULL,
                stdout=reason,
                stderr=stack.enter_context(log.open("w")),
                pass_fds=[lock.fileno(), address.fileno()],
                start_new_session=True,  # Ctrl-C is for one command, and others may need the services
            )
            rewrite(lock, str(process.pid))
        reaper = threading.Thread(target=process.wait, daemon=True)
        reaper.start()
        while not discovery.serving(data):
            reaper.join(POLL_SECONDS)
            if not reaper.is_alive():
                reason.seek(0)
                raise CommandError(reason.read().strip() or f"The services stopped as they started. See {log}.")


def _see_stopped(data: DataFolder) -> None:
    """The last command returns only when the data is at rest, and can be copied or cached."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while discovery.is_served(data) and not _has_users(data) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


def _has_users(data: DataFolder) -> bool:
    with open_users(data) as users:
        return not try_lock(users) and try_lock(users, shared=True)
