"""File locks. The kernel lets go of one when its holder dies, so none is ever stale."""

import fcntl
import os
from pathlib import Path
from typing import TextIO


def open_private(path: Path) -> TextIO:
    """Opens the file to read and write, and makes it for its owner alone if it is missing."""
    return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+", encoding="utf-8")


def try_lock(file: TextIO, *, shared: bool = False) -> bool:
    """The lock lasts until every process that has this very open file has closed it."""
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def wait_for_lock(file: TextIO, *, shared: bool = False) -> None:
    fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)


def rewrite(file: TextIO, text: str) -> None:
    file.seek(0)
    file.truncate()
    file.write(text)
    file.flush()
