"""What every place can do. Names are relative to its root, with forward slashes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from datetime import datetime, timedelta
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from syncline_connectors.errors import InvalidTask
from syncline_connectors.kit.charsets import is_encoding
from syncline_connectors.systems.files.settings import FilesSettings

NOT_DATA = (".", "~$")
"""How the names of hidden files, uploads in progress, and the lock files of office programs start."""
UNFINISHED = (".part", ".filepart", ".partial", ".crdownload")
"""How the names of uploads in progress end."""


class File(NamedTuple):
    name: str
    item: str
    """What is consumed as one: the file, or the mail that it came with. As a pattern, it finds just that."""
    modified: datetime | None = None
    version: Hashable = None
    """Differs when the file was written or replaced, as far as the place can tell."""


class Place(ABC):
    """It connects when it is first used, and again after `close` or a fault."""

    shows_unfinished = False
    """A file can be seen there while it is being written."""
    clock_error = timedelta()
    """How much later than its time says a file may have been written."""

    def __init__(self, settings: FilesSettings) -> None:
        self.settings = settings
        self._charsets: dict[str, str | None] = {}

    def __str__(self) -> str:
        return self.settings.address()

    @abstractmethod
    def open(self) -> None:
        """Raises ConnectionFailed."""

    @abstractmethod
    def close(self) -> None: ...

    def test(self) -> None:
        self.open()

    @abstractmethod
    def find(self, pattern: str, skipped: Sequence[str] = ()) -> list[File]:
        """The file of that very name, or else those that match it as a glob, in order and not in `skipped` folders."""

    @abstractmethod
    def fetch(self, file: File, workdir: Path) -> Path:
        """Where the file can be read on this machine."""

    def encoding_of(self, file: File) -> str | None:
        """Of a fetched file. The channel's comes first, because many servers name one charset for all their files."""
        sent = self._charsets.get(file.name)
        return self.settings.encoding or (sent if sent and is_encoding(sent) else None)

    def has_changed(self, file: File) -> bool:
        return False


class WorkPlace(Place):
    """A place whose files have an age, and can be consumed."""

    @abstractmethod
    def put_away(self, file: File, folder: str | None, note: str | None) -> bool:
        """Moves the file's item into a folder, with the note beside it, or removes it if there is no folder.

        False if it has changed since it was found, and so stays.
        """


def inside(name: str, setting: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in re.split(r"[/\\]", name) or not path.parts or re.search(r"[\x00-\x1f]", name):
        raise InvalidTask(f'{setting} "{name}" must name something inside the channel\'s folder, without "..".')
    return str(path)
