"""The source's rows, as read, in Arrow files in the run's folder.

SQL scans them in place, and a chunk takes just its own rows, so memory does not grow with the source.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from syncline_connectors.fields import Field, widest_kind
from syncline_connectors.protocol import Batch
from syncline_executor.names import find_spelled

PART_BYTES = 8 * 2**20
_BOOKKEEPING = [("__row", pa.int64()), ("__origin", pa.int32()), ("__line", pa.int64())]
_WRITERS = ThreadPoolExecutor(2, "spool")

Rows: TypeAlias = pa.Array | pa.ChunkedArray | Sequence[int]
"""Row numbers, each higher than the one before."""


class Spool:
    """Field number N is the column `__fN`, because users' names may differ only in case, which SQL ignores.

    `__tN` is its `Batch.own_types`, if it has any.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self._schema = pa.schema(_BOOKKEEPING)
        self._starts: list[int] = []
        self._unwritten: list[pa.Table] = []
        self._writing: Future[None] | None = None
        self._origins: dict[str, int] = {}
        self.origins: list[str] = []
        self.fields: list[Field] = []
        self.left_out: list[int] = []
        """Rows that have turned out not to be records. SQL does not see them."""
        self.size = self._bytes = self._unwritten_bytes = 0

    def add(self, batch: Batch) -> None:
        count = batch.rows.num_rows
        if batch.origin not in self._origins:
            self._origins[batch.origin] = len(self.origins)
            self.origins.append(batch.origin)
        columns = {
            "__row": pa.arange(self.size, self.size + count),
            "__origin": pa.repeat(pa.scalar(self._origins[batch.origin], pa.int32()), count),
            "__line": pa.nulls(count, pa.int64()) if batch.lines is None else batch.lines,
        }
        for number, field, values in zip(self._numbers(batch.fields), batch.fields, batch.rows.columns, strict=True):
            columns[f"__f{number}"] = values
            if field.name in batch.own_types:
                columns[f"__t{number}"] = batch.own_types[field.name]
        part = pa.table(columns)
        self._schema = _widened(self._schema, part.schema)
        self._unwritten.append(part)
        self.size += count
        self._unwritten_bytes += part.get_total_buffer_size()
        if len(self._unwritten) >= 1000 or self._unwritten_bytes >= PART_BYTES:
            self._begin_writing()

    def flush(self) -> None:
        """The rows can be read once this has been called."""
        self._begin_writing()
        self._wait()

    def _begin_writing(self) -> None:
        """In a thread, while the source goes on."""
        part = pa.concat_tables([self._schema.empty_table(), *map(self._conformed, self._unwritten)])
        self._unwritten, self._unwritten_bytes, self._bytes = [], 0, self._bytes + self._unwritten_bytes
        if part.num_rows:
            self._wait()
            self._writing = _WRITERS.submit(_write, part, self._path(len(self._starts)))
            self._starts.append(self.size - part.num_rows)

    def _wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def take(self, rows: Rows) -> pa.Table:
        return self._joined(self._pieces(rows))

    def lots(self, rows: Rows, most_bytes: int) -> Iterator[pa.Table]:
        """What `take` gives, cut into tables of at most that many bytes. A row that is larger comes alone."""
        held: list[pa.Table] = []
        size = 0
        for whole in self._pieces(rows):
            for piece in _halved(whole, most_bytes):
                more = piece.nbytes
                if held and size + more > most_bytes:
                    lot, held, size = self._joined(held), [], 0
                    yield lot
                held.append(piece)
                size += more
        if held:
            yield self._joined(held)

    def rows_in(self, size: int) -> int:
        """How many average rows fit into that many bytes."""
        return size * self.size // max(1, self._bytes)

    @property
    def text_columns(self) -> list[str]:
        return [field.name for field in self._schema if pa.types.is_string(field.type)]

    def origin_of(self, origin: int, line: int | None) -> str:
        return self.origins[origin] if line is None else f"{self.origins[origin]}:{line}"

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__(requested_schema)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        for number in range(len(self._starts)):
            part = self._conformed(self._part(number))
            if self.left_out:
                part = part.filter(pc.invert(pc.is_in(part["__row"], pa.array(self.left_out, pa.int64()))))
            yield from part.to_batches()

    def _pieces(self, rows: Rows) -> Iterator[pa.Table]:
        """Batch by batch, because `Table.take` first copies all of them into one."""
        numbers = rows.combine_chunks() if isinstance(rows, pa.ChunkedArray) else pa.array(rows, pa.int64())
        data = memoryview(numbers.buffers()[1] or b"").cast("B")
        listed, done = data[8 * numbers.offset :][: 8 * len(numbers)].cast("q"), 0
        while done < len(listed):
            number = bisect_right(self._starts, listed[done]) - 1
            start, before = self._starts[number], done
            for batch in self._part(number).to_batches():
                if count := bisect_left(listed, start + batch.num_rows, done) - done:
                    # A slice keeps its whole file in memory.
                    if listed[done + count - 1] - listed[done] == count - 1 > 100:
                        piece = batch.slice(listed[done] - start, count)
                    else:
                        piece = batch.take(pc.subtract(numbers.slice(done, count), pa.scalar(start, pa.int64())))
                    yield self._conformed(pa.Table.from_batches([piece]))
                    done += count
                start += batch.num_rows
            if done == before:
                raise IndexError(f"The spool has no row {listed[done]}.")

    def _joined(self, pieces: Iterable[pa.Table]) -> pa.Table:
        return pa.concat_tables([self._schema.empty_table(), *pieces]).combine_chunks()

    def _numbers(self, fields: Sequence[Field]) -> list[int]:
        known = {field.name: number for number, field in enumerate(self.fields)}
        unclaimed = known.keys() - {field.name for field in fields}
        numbers = []
        for field in fields:
            name = field.name if field.name in known else find_spelled(field.name, unclaimed)
            if name is None:
                self.fields.append(field)
            elif (before := self.fields[known[name]]).kind != field.kind and (field.inferred or before.inferred):
                widened = {"kind": widest_kind(before.kind, field.kind), "inferred": True}
                self.fields[known[name]] = before.model_copy(update=widened)
            if name is not None and field.repeatable and not self.fields[known[name]].repeatable:
                self.fields[known[name]] = self.fields[known[name]].model_copy(update={"repeatable": True})
            unclaimed -= {name}
            numbers.append(len(self.fields) - 1 if name is None else known[name])
        return numbers

    def _path(self, number: int) -> str:
        return str(self._folder / f"{number}.arrow")

    def _part(self, number: int) -> pa.Table:
        with pa.memory_map(self._path(number)) as mapped:
            return pa.ipc.open_file(mapped).read_all()

    def _conformed(self, part: pa.Table) -> pa.Table:
        if part.schema == self._schema:
            return part
        held = set(part.column_names)
        columns = [
            _cast(part[field.name], field.type) if field.name in held else pa.nulls(part.num_rows, field.type)
            for field in self._schema
        ]
        return pa.table(columns, schema=self._schema)


def _write(part: pa.Table, path: str) -> None:
    with pa.ipc.new_file(path, part.schema) as file:
        file.write_table(part.combine_chunks() if part["__row"].num_chunks > 16 else part)


def _cast(values: pa.ChunkedArray, to: pa.DataType) -> pa.ChunkedArray | pa.Array:
    """Binary data that has to become text is spelled as in a key, because it need not be UTF-8."""
    if pa.types.is_binary(values.type) and pa.types.is_string(to):
        return pa.array([None if data is None else f"\\x{data.hex()}" for data in values.to_pylist()], to)
    return values.cast(to)


def _halved(rows: pa.Table, most_bytes: int) -> Iterator[pa.Table]:
    if rows.num_rows == 1 or rows.nbytes <= most_bytes:
        yield rows
    else:
        yield from _halved(rows.slice(0, rows.num_rows // 2), most_bytes)
        yield from _halved(rows.slice(rows.num_rows // 2), most_bytes)


def _widened(schema: pa.Schema, other: pa.Schema) -> pa.Schema:
    """A field that arrives with two types becomes text, which loses nothing."""
    if schema == other:
        return schema
    types = {field.name: field.type for field in schema}
    for field in other:
        known = types.get(field.name, pa.null())
        if known != field.type and not pa.types.is_null(field.type):
            types[field.name] = field.type if pa.types.is_null(known) else pa.string()
        types.setdefault(field.name, field.type)
    return pa.schema(types.items())
