"""The folder in which `up` and `--local` keep their state."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from syncline.errors import CommandError
from syncline.stack.locks import open_private, rewrite, try_lock

DEFAULT_NAME = ".syncline"
_LOCK = "up.lock"


class InUse(CommandError):
    """Another process has the data."""


@dataclass(frozen=True)
class DataFolder:
    path: Path

    def part(self, name: str) -> Path:
        """A subfolder that is closed to other users."""
        folder = self.path / name
        folder.mkdir(mode=0o700, exist_ok=True)
        folder.chmod(0o700)
        return folder

    def secret(self, name: str) -> str:
        """Made at the first call, and the same ever after."""
        with open_private(self.path / name) as file:
            if not (kept := file.read().strip()):
                kept = secrets.token_hex(32)
                rewrite(file, f"{kept}\n")
                os.fsync(file)
            return kept

    def project(self, given: Path | None) -> Path:
        """Where relative paths start: the project that is given, or the last that was, or else the current folder."""
        with open_private(self.path / "project") as file:
            folder = given.resolve() if given else Path(file.read() or Path.cwd())
            rewrite(file, str(folder))
            return folder


def has_been_used(path: Path) -> bool:
    return (path / _LOCK).exists()


def made(path: Path) -> DataFolder:
    path.mkdir(parents=True, exist_ok=True)
    # A folder that holds other things, such as /tmp, is not ours to close. Each part is closed by itself too.
    if not any(path.iterdir()):
        path.chmod(0o700)
        (path / ".gitignore").write_text("*\n")
    return DataFolder(path.resolve())


@contextmanager
def lock_of(data: DataFolder) -> Iterator[TextIO]:
    with open_private(data.path / _LOCK) as lock:
        if not try_lock(lock):
            raise InUse(
                f"Syncline already runs with the data in {data.path} (process {lock.read() or 'starting'}), for `up` "
                "or for a command with --local. Stop that or wait for it, or give another --data."
            )
        rewrite(lock, str(os.getpid()))
        yield lock


@contextmanager
def claimed(path: Path) -> Iterator[DataFolder]:
    with lock_of(data := made(path)):
        yield data
