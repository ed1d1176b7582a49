"""Makes records of one side's rows. Most are only compared by their hashes, so the rest is computed when asked for."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import pyarrow as pa
from duckdb.sqltypes import VARCHAR

from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description, Field
from syncline_executor.engine import Engine, lent
from syncline_executor.mapping.comparisons import Comparisons
from syncline_executor.mapping.content import Content
from syncline_executor.mapping.mapper import Mapper, field_of, fingerprint
from syncline_executor.mapping.query import Query
from syncline_executor.mapping.references import Links
from syncline_executor.mapping.traced import Traced
from syncline_executor.mapping.value import Value, key_text
from syncline_executor.mapping.values import Values
from syncline_executor.values.comparison import Cell, column_cells, loosely
from syncline_executor.values.digests import digest_of, salt_of
from syncline_executor.values.masking import Masking
from syncline_executor.values.sql import literal
from syncline_executor.write.change import Failure
from syncline_executor.write.json_marks import marked
from syncline_executor.write.sync.layout import Layout
from syncline_executor.write.sync.units import DESTINATION, SOURCE, Side

_AGAIN = "again"


class Identity(NamedTuple):
    """SQL for what tells one row from another, and from what it was."""

    key: str
    link: str
    hashes: dict[str, str]
    """By unit."""
    digest: str
    """Far cheaper than the hashes, and the same only where they are."""


@dataclass(frozen=True)
class Reader:
    side: Side
    layout: Layout
    other: Description
    engine: Engine
    links: Links
    masking: Masking
    salt: str
    """Keys every hash, so that none gives a masked value away."""

    def values(self, name: str, rows: object, fields: Sequence[Field], size: int = 0) -> Values:
        """A conversion is chosen by the values that it meets, so each set of rows needs its own."""
        source, uses = self.layout.specs[self.side].source, self.layout.traced[self.side]
        return Values(Query(self.engine, name, rows, size), fields, source, self.links, self.masking, {}, uses)

    def mapper(self, values: Values) -> Mapper:
        try:
            return Mapper(self.layout.specs[self.side], values, self.other)
        except InvalidTask as fault:
            raise InvalidTask(self.placed(str(fault))) from None

    def placed(self, message: str) -> str:
        return f"reverse_{message}" if self.side == DESTINATION and message.startswith("mapping") else message

    def identity(self, values: Values) -> Identity:
        """Hashes are of the values as read, because the kind that is inferred for a field depends on other records."""
        side, layout, read = self.side, self.layout, values.as_read
        texts = {name: Value(values.new_column(), VARCHAR) for unit in layout.units for name in unit.inputs[side]}
        values.query.add({text.column: read[name].canonical for name, text in texts.items()})
        hashes = {
            unit.name: fingerprint(
                {name: texts[name] for name in unit.inputs[side]}
                | {"": Value(literal(f"{self.salt}:{side}:{unit.name}"), VARCHAR)}
            )
            for unit in layout.units
        }
        digest = digest_of({text.column: VARCHAR for text in texts.values()}, salt_of(self.salt, side, *hashes))
        return Identity(
            key_text([values.source_field(name, "key").canonical for name in layout.specs[side].key]),
            key_text([read[values.name_of(name, "The id")].canonical for name in layout.link_fields[side]]),
            hashes,
            # Hashed once more, or the same edit of both sides' last field would cancel out.
            f"hash({digest})",
        )

    def records(self, rows: pa.Table, fields: Sequence[Field]) -> list["Record"]:
        """`rows` are as a spool has them."""
        if not rows.num_rows:
            return []
        with lent(self.engine, _AGAIN, rows):
            values = self.values(_AGAIN, rows, fields)
        (key, link, hashes, digest), traced = self.identity(values), Traced(values, values.as_read)
        listed = [key, link, digest, *hashes.values()]
        found = values.query.select(rows, [*listed, *traced.sql])
        keys, links, digests, *prints = (column.to_pylist() for column in found[: len(listed)])
        read = traced.objects(found[len(listed) :], rows.num_rows).to_pylist()
        lot, times = Lot(self, rows, values), Counter(links)
        if self.layout.specs[self.side].checks:
            lot.column("fault")  # a check that cannot be computed must stop the run before any write
        return [
            Record(key, link, dict(zip(hashes, units, strict=True)), digest, text, times[link] > 1, lot, index)
            for index, (key, link, digest, text, units) in enumerate(
                zip(keys, links, digests, read, zip(*prints, strict=True), strict=True)
            )
        ]


class _Mapped(NamedTuple):
    content: pa.Table
    values: pa.Table
    """For a writer, by the other side's fields."""
    fields: dict[str, Field]
    comparisons: Comparisons | None


class Lot:
    """Rows that were read together. What one record is asked for is computed for them all."""

    def __init__(self, reader: Reader, rows: pa.Table, values: Values) -> None:
        self.reader, self._rows, self._values = reader, rows, values
        self.used = {name: field for name, field in values.fields.items() if name in reader.layout.fields[reader.side]}
        self._own: dict[str, list[Cell]] = {}
        self._sent: dict[str, list[Cell]] = {}
        self._columns: dict[str, list[Any]] = {}

    def own(self, name: str) -> list[Cell]:
        if name not in self._own:
            fields = self._values.fields
            column = self._rows.select([f"__f{list(fields).index(name)}"])
            self._own[name] = column_cells(self.reader.engine, column, fields[name])
        return self._own[name]

    def sent(self, name: str) -> list[Cell]:
        if name not in self._sent:
            _, values, fields, _ = self.mapped
            self._sent[name] = column_cells(self.reader.engine, values.select([name]), fields[name])
        return self._sent[name]

    def column(self, name: str) -> list[Any]:
        """One of `Content.map`."""
        if name not in self._columns:
            self._columns[name] = self.mapped.content[name].to_pylist()
        return self._columns[name]

    @cached_property
    def mapped(self) -> _Mapped:
        reader, rows = self.reader, self._rows
        mapper = reader.mapper(self._values)
        content = Content(mapper, reader.masking)
        found = content.map(rows.append_column("__planned", pa.nulls(rows.num_rows, pa.uint64())))
        fields = {name: field_of(reader.other, name, "mapping") for name in content.written}
        for name, field in fields.items():
            if field.kind == "any" and str(mapper.mapped[name].type) == "JSON":
                fields[name] = field.model_copy(update={"kind": "json"})
        values = found.select([f"w{number}" for number in range(len(fields))]).rename_columns(list(fields))
        return _Mapped(found, marked(values, mapper.mapped), fields, content.comparisons)


@dataclass(slots=True)
class Record:
    """As it was read just now, and as it would be written to the other side."""

    key: str | None
    """In the destination, its link."""
    link: str
    hashes: Mapping[str, int]
    """Of each unit's inputs."""
    digest: int
    read: str
    twice: bool
    """Another record has the same link."""
    lot: Lot
    index: int

    @property
    def own(self) -> Mapping[str, Cell]:
        return _Cells(self.lot.own, self.lot.used, self.index)

    @property
    def mapped(self) -> Mapping[str, Cell]:
        """By the other side's fields."""
        return _Cells(self.lot.sent, self.lot.mapped.fields, self.index)

    @property
    def fault(self) -> Failure | None:
        """Why it cannot be written to the other side."""
        fault = self.lot.column("fault")[self.index]
        return Failure(fault[0], self.lot.reader.placed(fault[1]), *fault[2:]) if fault else None

    @property
    def written(self) -> str:
        return cast("str", self.lot.column("written")[self.index])

    @property
    def hidden(self) -> list[str] | None:
        return self.lot.column("hidden")[self.index] if self.lot.reader.masking else None

    @property
    def witness(self) -> bytes | None:
        """The match values that it gives its counterpart, by which other tasks prove the link."""
        return cast("bytes | None", self.lot.column("match")[self.index])

    @property
    def match_text(self) -> tuple[str, ...]:
        """The same for a record and its counterpart, in the usual spellings of a value."""
        reader = self.lot.reader
        cells = self.mapped if reader.side == SOURCE else self.own
        return tuple(loosely(cells[name]).casefold() for name in reader.layout.match[DESTINATION])


class _Cells(Mapping[str, Cell]):
    __slots__ = ("_column", "_index", "_names")

    def __init__(self, column: Callable[[str], list[Cell]], names: Collection[str], index: int) -> None:
        self._column, self._names, self._index = column, names, index

    def __getitem__(self, name: str) -> Cell:
        if name not in self._names:
            raise KeyError(name)
        return self._column(name)[self._index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def rows_of(records: Sequence[Record], names: Sequence[str]) -> pa.Table:
    """For a writer. The records are of one lot."""
    return records[0].lot.mapped.values.select(names).take([record.index for record in records])


def hashed(cells: Mapping[str, Cell], names: Iterable[str], masking: Masking) -> dict[str, str]:
    """For `Sent.values`."""
    return {name: masking.hashed(loosely(cells[name])).partition(":")[2] for name in names}
