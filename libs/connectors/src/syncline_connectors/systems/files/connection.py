"""An open files channel."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import xxhash

from syncline_common.specs.destination import Destination
from syncline_common.specs.source import Source
from syncline_connectors.capabilities import Replacer, Settled
from syncline_connectors.errors import ConnectorError, InvalidTask
from syncline_connectors.fields import Description
from syncline_connectors.kit import formats
from syncline_connectors.protocol import Reading, ReadRequest
from syncline_connectors.systems.files.places.place import File, Place, WorkPlace, inside
from syncline_connectors.systems.files.places.tree import Tree
from syncline_connectors.systems.files.reading import FileReader
from syncline_connectors.systems.files.selection import Selection, consume_folders, select

MOST_DESCRIBED = 50
"""Files whose fields `objects` tells. Each must be fetched for that."""


class FilesConnection:
    def __init__(self, place: Place) -> None:
        self._place = place
        self._signed: tuple[Source, Selection, dict[str, Path]] | None = None
        self._signed_items: dict[str, bytes] = {}
        self._items: dict[str, File] = {}

    def close(self) -> None:
        self._place.close()

    def test(self) -> None:
        self._place.test()

    def objects(self) -> list[Description]:
        files = self._place.find("*") if isinstance(self._place, WorkPlace) else []
        known = [file for file in files if formats.is_known(file.name)]
        others = [Description(name=file.name, fields=[]) for file in known[MOST_DESCRIBED:]]
        return [*map(self._describe, known[:MOST_DESCRIBED]), *others]

    def matching(self, source: Source) -> list[str]:
        files = select(self._place, source, may_be_empty=True).files
        return list(dict.fromkeys(file.item for file in files))

    def signature(self, request: ReadRequest) -> str | None:
        if request.source.consume:
            return None
        selection, fetched = select(self._place, request.source), dict[str, Path]()
        self._signed = request.source, selection, fetched
        if selection.left:
            return None
        fetched |= {file.name: self._place.fetch(file, request.workdir) for file in selection.files}
        # The first file decides how the fields are spelled and ordered.
        digests = {file.item: xxhash.xxh3_128(seed=file.item == selection.files[0].item) for file in selection.files}
        for file in selection.files:
            try:
                content = _digest(fetched[file.name])
            except OSError:
                return None
            digests[file.item].update(json.dumps([file.name, content, self._place.encoding_of(file)]).encode())
        if any(map(self._place.has_changed, selection.files)):
            return None
        self._signed_items = {item: digest.digest() for item, digest in digests.items()}
        return xxhash.xxh3_128_hexdigest(b"".join(self._signed_items.values()))

    def signed_items(self) -> dict[str, bytes]:
        return self._signed_items

    @contextmanager
    def read(self, request: ReadRequest) -> Iterator[Reading]:
        signed, self._signed = self._signed, self._signed if request.left_out else None
        if signed and signed[0] == request.source:
            _, selection, fetched = signed
        else:
            selection, fetched = select(self._place, request.source), {}
        files = [file for file in selection.files if file.item not in request.left_out]
        self._items = {file.item: file for file in selection.files}
        reading = Reading(iter(()), warnings=list(selection.left), complete=not selection.left)
        with closing(FileReader(self._place, request, reading, fetched).batches(files)) as batches:
            reading.batches = batches
            yield reading
        if request.source.consume:
            self._place.close()  # a server drops a connection that is idle for a long run

    def consume(self, source: Source, items: Iterable[Settled]) -> list[str]:
        assert isinstance(self._place, WorkPlace), "reading refuses to consume any other place"
        archive, errors = consume_folders(source)
        stayed = []
        for item, failures in items:
            note = "".join(f"{failure}\n" for failure in failures)
            if not self._place.put_away(self._items[item], errors if failures else archive, note or None):
                stayed.append(item)
        return stayed

    def replacer(self, destination: Destination) -> Replacer:
        from syncline_connectors.systems.files.writing import FileReplacer

        if not isinstance(self._place, Tree):
            raise InvalidTask(f"{self._place} can only be read. Write to a local folder, S3, Drive, SFTP or FTP.")
        return FileReplacer(self._place, PurePosixPath(inside(destination.object, "destination.object")), destination)

    def _describe(self, file: File) -> Description:
        with TemporaryDirectory() as workdir:
            request = ReadRequest(Source(channel="files", object=file.name), Path(workdir))
            try:
                with closing(FileReader(self._place, request, Reading(iter(())), {}).batches([file])) as batches:
                    return Description(name=file.name, fields=list(next(batches).fields))
            except ConnectorError as error:
                return Description(name=file.name, description=str(error), fields=[])


def _digest(path: Path) -> str:
    """It only has to notice a change, and is five times as fast as SHA-256."""
    digest = xxhash.xxh3_128()
    with path.open("rb", buffering=0) as content:
        while block := content.read(1 << 18):
            digest.update(block)
    return digest.hexdigest()
