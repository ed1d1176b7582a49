"""Notices that a project's files were saved. Looking is cheap, and works on every file system."""

from contextlib import suppress
from pathlib import Path

from syncline.project.layout import KINDS, files_in, settings_files

_State = dict[str, tuple[int, int, int]]


class Watcher:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._reported = self._seen = self._state()

    def has_settled_anew(self) -> bool:
        """True once for each change, when two looks agree: an editor or a checkout may be halfway through."""
        before, self._seen = self._seen, self._state()
        if self._seen != before or self._seen == self._reported:
            return False
        self._reported = self._seen
        return True

    def _state(self) -> _State:
        state: _State = {}
        with suppress(OSError):  # a folder that has just gone
            names = [".env", *settings_files(self._folder)]
            for name in (*names, *(name for kind in KINDS for name in files_in(self._folder, kind))):
                with suppress(OSError):
                    status = (self._folder / name).stat()
                    state[name] = status.st_ino, status.st_ctime_ns, status.st_size
        return state
