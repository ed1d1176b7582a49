"""The action `replace`: a file is written whole in the run's folder, and then put in place at once."""

import gzip
import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa

from syncline_common.specs.destination import Destination
from syncline_connectors.capabilities import Draft
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Field
from syncline_connectors.kit import formats
from syncline_connectors.kit.charsets import encoding_named
from syncline_connectors.kit.formats.writers import FormatWriter
from syncline_connectors.protocol import Refusal
from syncline_connectors.systems.files.places.tree import Tree

_WRITERS = {
    "csv": "delimited",
    "tsv": "delimited",
    "xlsx": "xlsx",
    "json": "json_records",
    "jsonl": "json_records",
    "xml": "xml",
    "parquet": "parquet",
}
_OPTIONS = ("delimiter", "encoding", "decimal", "sheet", "escape_formulas")


class FileReplacer:
    def __init__(self, place: Tree, name: PurePosixPath, destination: Destination) -> None:
        self.place, self.name = place, name
        self.packing = name.suffix.lower() if name.suffix.lower() in formats.packing.SUFFIXES else None
        chosen = destination.format or formats.by_suffix(name.stem if self.packing else name.name)
        if chosen not in _WRITERS or (name.suffix.lower() == ".xlsm" and not destination.format):
            raise InvalidTask(
                f"{name} is in no format that can be written. End its name in one of these, or set "
                f"destination.format: {', '.join(_WRITERS)}."
            )
        self._destination = destination.model_copy(update={"format": chosen})
        self._writer: type[FormatWriter] = import_module(f"{formats.__name__}.writers.{_WRITERS[chosen]}").Writer
        for option in _OPTIONS:
            if getattr(destination, option) is not None and option not in self._writer.options:
                raise InvalidTask(f"destination.{option} does not go with {name}, which is {chosen}. Remove it.")
        if "encoding" in self._writer.options and not destination.encoding and place.settings.encoding:
            codec = encoding_named(place.settings.encoding).codec_info.name
            self._destination = self._destination.model_copy(update={"encoding": codec})
        self.typed = self._writer.typed
        self.keep: Callable[[Path | None, Path], None] | None = None

    def keep_files(self, keep: Callable[[Path | None, Path], None]) -> None:
        self.keep = keep

    def content(self, workdir: Path) -> Path | None:
        file = self.place.stat(str(self.name))
        return file and self.place.fetch(file, workdir)

    def put_back(self, content: Path | None) -> None:
        if content:
            self.place.put(content, str(self.name))
        else:
            self.place.remove(str(self.name))

    def exists(self) -> bool:
        self.place.close()  # a server drops a connection that was idle for a long read
        return self.place.stat(str(self.name)) is not None

    @contextmanager
    def draft(self, fields: Sequence[Field], workdir: Path) -> Iterator[Draft]:
        with TemporaryDirectory(dir=workdir) as folder, ExitStack() as open_writer:
            path = Path(folder) / "content"
            writer = open_writer.enter_context(closing(self._writer(path, fields, self._destination)))
            yield _Draft(self, writer, open_writer, path)


class _Draft:
    def __init__(self, replacer: FileReplacer, writer: FormatWriter, open_writer: ExitStack, path: Path) -> None:
        self._replacer, self._writer, self._open_writer, self._path = replacer, writer, open_writer, path

    def add(self, rows: pa.Table) -> Mapping[int, Refusal]:
        for place, field in enumerate(self._writer.fields):
            if field.kind == "json" and field.inferred and not self._writer.holds_json:
                rows = rows.set_column(
                    place, field.name, pa.array(map(_unquoted, rows[place].to_pylist()), pa.string())
                )
        return self._writer.add(rows)

    def swap_in(self) -> None:
        self._open_writer.close()
        content, place = self._packed(), self._replacer.place
        place.close()
        if self._replacer.keep:
            self._replacer.keep(self._replacer.content(self._path.parent), content)
        place.put(content, str(self._replacer.name))

    def _packed(self) -> Path:
        packed, inner = self._path.with_name("packed"), self._replacer.name.stem
        if self._replacer.packing == ".gz":
            with self._path.open("rb") as plain, packed.open("wb") as file, gzip.GzipFile(inner, "wb", 6, file) as out:
                shutil.copyfileobj(plain, out)
        elif self._replacer.packing == ".zip":
            with ZipFile(packed, "w", ZIP_DEFLATED) as archive:
                archive.write(self._path, inner)
        return packed if self._replacer.packing else self._path


def _unquoted(text: str | None) -> str | None:
    return json.loads(text) if text and (text == "null" or text.startswith('"')) else text
