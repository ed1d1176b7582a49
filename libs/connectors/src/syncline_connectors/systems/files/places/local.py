"""A folder on the executor's machine."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from posixpath import join
from stat import S_ISREG

from syncline_connectors.errors import ConnectionFailed, InvalidTask, UnreadableSource
from syncline_connectors.systems.files.places.place import File
from syncline_connectors.systems.files.places.tree import Tree, hidden_twin
from syncline_connectors.systems.files.settings import FilesSettings


class LocalFolder(Tree):
    shows_unfinished = True

    def __init__(self, settings: FilesSettings) -> None:
        super().__init__(settings)
        self._root = settings.local_path(settings.path)
        self._code = settings.policy.code

    def open(self) -> None:
        """A folder that is missing may be a destination, which is made when it is written."""
        if not self._root.parent.is_dir() or os.path.lexists(self._root):
            self.test()

    def close(self) -> None:
        pass

    def test(self) -> None:
        try:
            os.scandir(self._root).close()
        except NotADirectoryError:
            raise ConnectionFailed(
                f"{self} is a file. Set the channel's url to its folder, and name the file in source.object."
            ) from None
        except OSError as error:
            raise ConnectionFailed(
                f"The folder {self} cannot be opened: {error.strerror}. Check the channel's url."
            ) from None

    def listing(self, folder: str) -> tuple[list[File], list[str]]:
        try:
            with os.scandir(self._path(folder)) as found:
                is_folder = {join(folder, entry.name): entry.is_dir(follow_symlinks=False) for entry in found}
        except (FileNotFoundError, NotADirectoryError):
            return [], []
        except OSError as error:
            raise UnreadableSource(f"{self._root / folder} cannot be listed: {error.strerror}.") from None
        return [file for name in is_folder if (file := self.stat(name))], [name for name, it in is_folder.items() if it]

    def stat(self, name: str) -> File | None:
        try:
            status = (self._root / name).stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise UnreadableSource(f"{name} cannot be looked for in {self}: {error.strerror}.") from None
        version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return (
            File(name, name, datetime.fromtimestamp(status.st_mtime, UTC), version) if S_ISREG(status.st_mode) else None
        )

    def fetch(self, file: File, workdir: Path) -> Path:
        return self._path(file.name)

    def put(self, content: Path, name: str) -> None:
        target, twin = self._target(name), self._path(hidden_twin(name))
        with self._changing(name):
            twin.parent.mkdir(parents=True, exist_ok=True)
            try:
                shutil.copyfile(content, twin)
                with twin.open("r+b") as written:
                    os.fsync(written.fileno())
                if target.is_file():
                    shutil.copymode(target, twin)
                twin.replace(target)
            finally:
                twin.unlink(missing_ok=True)

    def move(self, name: str, to: str) -> None:
        with self._changing(name):
            self._target(to).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self._path(name), self._path(to))

    def remove(self, name: str) -> None:
        with self._changing(name):
            self._path(name).unlink()

    def _path(self, name: str) -> Path:
        if not Path(os.path.realpath(self._root / name)).is_relative_to(os.path.realpath(self._root)):
            raise InvalidTask(f"{name} is a link that leads out of the channel's folder. Put the file itself there.")
        return self._root / name

    def _target(self, name: str) -> Path:
        if self._code.would_import(path := self._path(name)):
            raise InvalidTask(f"{name} would be run as a Python function, so no task may write it. Use another name.")
        return path

    @contextmanager
    def _changing(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ConnectionFailed(f"{name} cannot be written or moved in {self}: {error.strerror}.") from None
