"""Globs and consuming, for every place that has folders."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from glob import has_magic
from itertools import count
from pathlib import Path
from posixpath import join
from tempfile import NamedTemporaryFile

from syncline_common.ids import new_uid
from syncline_connectors.errors import InvalidTask, UnreadableSource
from syncline_connectors.systems.files.places.place import NOT_DATA, UNFINISHED, File, WorkPlace, inside

MAX_DEPTH = 30
NOTE_SUFFIX = ".errors.txt"


class Tree(WorkPlace):
    @abstractmethod
    def listing(self, folder: str) -> tuple[list[File], list[str]]:
        """A folder's files and folders. One that does not exist has none; any other fault is raised."""

    @abstractmethod
    def stat(self, name: str) -> File | None:
        """None unless it is a file."""

    @abstractmethod
    def put(self, content: Path, name: str) -> None:
        """Readers see the old file or the new one, and never a part."""

    @abstractmethod
    def move(self, name: str, to: str) -> None: ...

    @abstractmethod
    def remove(self, name: str) -> None: ...

    def find(self, pattern: str, skipped: Sequence[str] = ()) -> list[File]:
        steps = inside(pattern, "source.object").split("/")
        if file := self.stat("/".join(steps)):
            return [file]
        if steps[-1] == "**" or any("**" in step and step != "**" for step in steps):
            raise InvalidTask(f'source.object "{pattern}" is not a valid glob. Write ** as in **/*.csv.')
        found = {file.name: file for file in self._matching("", steps, skipped)} if has_magic(pattern) else {}
        return [found[name] for name in sorted(found)]

    def has_changed(self, file: File) -> bool:
        return self.stat(file.name) != file

    def put_away(self, file: File, folder: str | None, note: str | None) -> bool:
        if self.has_changed(file):
            return False
        if folder is None:
            self.remove(file.name)
            return True
        to = next(name for name in _numbered(join(folder, file.name)) if self.stat(name) is None)
        if note is not None:
            with NamedTemporaryFile() as written:
                Path(written.name).write_text(note, encoding="utf-8")
                self.put(Path(written.name), to + NOTE_SUFFIX)
        self.move(file.name, to)
        return True

    def _matching(self, folder: str, steps: Sequence[str], skipped: Sequence[str]) -> Iterator[File]:
        step, *rest = steps
        if folder.count("/") >= MAX_DEPTH:
            raise UnreadableSource(f"{self} has folders more than {MAX_DEPTH} levels deep. Narrow source.object.")
        if rest and not has_magic(step):
            yield from self._matching(join(folder, step), rest, skipped)
            return
        files, folders = self.listing(folder)
        if not rest:
            yield from (file for file in files if _matches(file.name, step))
            return
        if step == "**":
            yield from self._matching(folder, rest, skipped)
        for name in folders:
            if name not in skipped and _matches(name, step):
                yield from self._matching(name, steps if step == "**" else rest, skipped)


def hidden_twin(name: str) -> str:
    """The name under which a file is uploaded. No glob matches it."""
    return join(name.rpartition("/")[0], f".{new_uid()}.part")


def _matches(name: str, step: str) -> bool:
    last = name.rpartition("/")[2]
    return fnmatchcase(last, step) and not last.startswith(NOT_DATA) and not last.endswith(UNFINISHED)


def _numbered(name: str) -> Iterator[str]:
    """A supplier may send the same name every day, and no earlier file is overwritten."""
    folder, _, last = name.rpartition("/")
    stem, dot, suffixes = last.partition(".")
    yield name
    yield from (join(folder, f"{stem}-{number}{dot}{suffixes}") for number in count(2))
