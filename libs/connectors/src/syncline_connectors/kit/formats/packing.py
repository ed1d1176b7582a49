"""Unpacks gzip and zip into the run's folder. Their checksums are thus verified before anything is parsed."""

import errno
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from syncline_connectors.errors import UnreadableSource
from syncline_connectors.protocol import ReadRequest

GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
SUFFIXES = (".gz", ".zip")
MAX_UNPACKED_BYTES = 20 << 30
MAX_RATIO = 200
ANY_RATIO_BYTES = 100 << 20
"""Up to this size, a file may be packed as tightly as it likes."""
MOST_MEMBERS = 10_000
MOST_LAYERS = 2
_ENCRYPTED = 1


class Part(NamedTuple):
    stream: BinaryIO
    name: str
    """Its suffix tells the format."""
    origin: str


def unpacked(
    stream: BinaryIO, name: str, request: ReadRequest, is_data: Callable[[str], bool], warnings: list[str]
) -> Generator[Part]:
    """The file itself, or what is packed in it."""
    room = min(MAX_UNPACKED_BYTES, max(ANY_RATIO_BYTES, MAX_RATIO * stream.seek(0, io.SEEK_END)))
    stream.seek(0)
    yield from _Unpacker(name, request, is_data, warnings, room).parts(Part(stream, name, name), 0)


@contextmanager
def failing_if_damaged(origin: str) -> Iterator[None]:
    damaged = UnreadableSource(f"{origin} is damaged or was cut short. Get the file again.")
    try:
        yield
    except (BadZipFile, gzip.BadGzipFile, EOFError, zlib.error, lzma.LZMAError, NotImplementedError, ValueError):
        raise damaged from None
    except OSError as error:
        # A wrong offset makes zipfile seek before the file's start. Any other error is the disk's.
        if error.errno == errno.EINVAL:
            raise damaged from None
        raise


class _Unpacker:
    def __init__(
        self, name: str, request: ReadRequest, is_data: Callable[[str], bool], warnings: list[str], room: int
    ) -> None:
        self._name, self._request, self._is_data, self._warnings, self._room = name, request, is_data, warnings, room

    def parts(self, part: Part, layers: int) -> Iterator[Part]:
        start = part.stream.read(512)
        part.stream.seek(0)
        if start[257:262] == b"ustar" and b"\0" in start:
            raise UnreadableSource(f"{part.origin} is a tar archive. Pack the files with zip, or each with gzip.")
        if start.startswith(GZIP):
            name = part.name[:-3] if part.name.lower().endswith(".gz") else part.name
            yield from self._copied(gzip.GzipFile(fileobj=part.stream, mode="rb"), name, part.origin, layers)
        elif start.startswith((ZIP, b"PK\x05\x06")):
            yield from self._members(part, layers)
        elif part.name.lower().endswith(SUFFIXES) and len(start) < len(ZIP):
            raise UnreadableSource(f"{part.origin} is empty or was cut short. Get the file again.")
        else:
            yield part

    def _members(self, part: Part, layers: int) -> Iterator[Part]:
        with failing_if_damaged(part.origin):
            archive = ZipFile(part.stream)
        with archive:
            members = archive.infolist()
            if len(members) > MOST_MEMBERS:
                raise UnreadableSource(f"{part.origin} holds more than {MOST_MEMBERS:,} files, the limit.")
            is_workbook = "[Content_Types].xml" in archive.namelist()
            chosen = members if is_workbook else self._chosen(members, part.origin)
            self._check_room(sum(member.file_size for member in chosen))
            if any(m.flag_bits & _ENCRYPTED or m.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for m in chosen):
                raise UnreadableSource(f"{part.origin} has a password or an unusual method. Pack it as a plain zip.")
            if is_workbook:
                part.stream.seek(0)
                yield part
                return
            for member in chosen:
                with failing_if_damaged(part.origin):
                    packed = archive.open(member)
                assert isinstance(packed, io.BufferedIOBase)
                yield from self._copied(packed, member.filename, f"{part.origin}/{member.filename}", layers)

    def _chosen(self, members: list[ZipInfo], origin: str) -> list[ZipInfo]:
        pattern = self._request.source.member
        files = {
            member.filename: member
            for member in sorted(members, key=lambda member: member.filename)
            if not member.is_dir() and not PurePosixPath(member.filename).name.startswith((".", "~$"))
        }
        if pattern:
            names = [name for name in files if name == pattern or fnmatchcase(name, pattern)]
        else:
            data = list(filter(self._is_data, files))
            names = [name for name in data if not name.lower().endswith(".txt")] or data or list(files)
            if others := [name for name in files if name not in names]:
                self._warnings.append(f"In {origin}, {len(others):,} files such as {others[0]} were not read.")
        if not names:
            held = f"It has: {', '.join(list(files)[:20])}" if files else "It is empty"
            raise UnreadableSource(f'{origin} has no file that matches source.member "{pattern or "*"}". {held}.')
        return [files[name] for name in names]

    def _copied(self, packed: io.BufferedIOBase, name: str, origin: str, layers: int) -> Iterator[Part]:
        with packed, TemporaryFile(dir=self._request.workdir) as copy:
            if layers == MOST_LAYERS:
                raise UnreadableSource(f"{origin} is packed more than {MOST_LAYERS} times over. Unpack it first.")
            with failing_if_damaged(origin):
                while block := packed.read(1 << 20):
                    self._check_room(len(block))
                    self._room -= copy.write(block)
            copy.seek(0)
            yield from self.parts(Part(copy, name, origin), layers + 1)

    def _check_room(self, size: int) -> None:
        if size > self._room:
            raise UnreadableSource(
                f"{self._name} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB, or to more than {MAX_RATIO} times "
                "its size. Those are the limits: unpack it first."
            )
