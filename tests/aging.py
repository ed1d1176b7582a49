"""A run waits for a file that was written in the last two seconds. Tests that are not about that date theirs back."""

import os
import time
from contextlib import suppress

SECONDS = 10


def age(*paths):
    """Files, or all the files in folders."""
    then = time.time() - SECONDS
    for path in paths:
        for file in path.rglob("*") if path.is_dir() else [path]:
            with suppress(FileNotFoundError):
                if file.is_file() and file.stat().st_mtime > then + SECONDS / 2:
                    os.utime(file, (then, then))


def write_aged(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    age(path)
