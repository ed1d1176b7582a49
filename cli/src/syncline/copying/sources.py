"""Sources that are no channel: Python's tables and dicts, and a read that is looked at before the run takes it."""

import math
import sys
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import chain, islice
from pathlib import PurePath
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from syncline.copying.call import REASON_COLUMNS
from syncline.errors import WrongCall
from syncline_common.ids import new_uid
from syncline_connectors.errors import UnreadableSource
from syncline_connectors.fields import Description, Field, Kind
from syncline_connectors.json_records import Tabulator
from syncline_connectors.kit import formats
from syncline_connectors.protocol import BadRow, Batch, Readable, Reading, ReadRequest

ORIGIN = "rows"
AT_ONCE = 20_000


class _Given:
    def test(self) -> None:
        """It is at hand."""

    def objects(self) -> list[Description]:
        return []


class InPython(_Given):
    """An Arrow table, a frame, or dicts. They are read once, so a generator will do."""

    def __init__(self, data: Any) -> None:
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(data, pandas.DataFrame):
            data = _from_pandas(data)
        elif (polars := sys.modules.get("polars")) and isinstance(data, polars.LazyFrame):
            data = data.collect()
        if isinstance(data, Mapping | bytes) or not (hasattr(data, "__arrow_c_stream__") or isinstance(data, Iterable)):
            raise WrongCall(
                f"A {type(data).__name__} cannot be a source. Give a path, a URL, an Arrow table, a pandas or Polars "
                "frame, or an iterable of dicts."
            )
        self._data = data

    def read(self, request: ReadRequest) -> AbstractContextManager[Reading]:
        if hasattr(self._data, "__arrow_c_stream__"):
            try:
                reader = pa.RecordBatchReader.from_stream(self._data)
            except pa.ArrowInvalid:
                raise WrongCall(
                    f"A {type(self._data).__name__} has no columns. Make a table or a frame of it."
                ) from None
            return nullcontext(Reading(_arrow_batches(reader)))
        return nullcontext(Reading(self._dict_batches(), open_ended=True))

    def _dict_batches(self) -> Iterator[Batch]:
        tabulator, records, before = Tabulator(), iter(self._data), 0
        kinds: dict[str, set[Kind | None]] = {}
        while (some := list(islice(records, AT_ONCE))) or not before:
            plain = [_plain(record, kinds) if isinstance(record, Mapping) else record for record in some]
            batch = tabulator.batch(plain, ORIGIN, range(before + 1, before + len(some) + 1))
            yield _with_kinds(batch, kinds)
            before += len(some) or 1


def _from_pandas(frame: Any) -> pa.Table:
    """An index counts as columns if it has a name."""
    try:
        named = frame.reset_index() if all(frame.index.names) else frame
        return pa.Table.from_pandas(named, preserve_index=False)
    except (pa.ArrowException, ValueError) as error:
        cause = "; ".join(map(str, error.args))[:300]
        raise WrongCall(f"The frame cannot be read ({cause}). Give each column one type and its own name.") from None


def _arrow_batches(reader: pa.RecordBatchReader) -> Iterator[Batch]:
    from syncline_connectors.kit.formats.parquet import plain

    names, before = reader.schema.names, 0
    if len(set(names)) < len(names):
        raise UnreadableSource("Two columns of the source have the same name. Rename one.")
    pieces = (whole.slice(start, AT_ONCE) for whole in reader for start in range(0, len(whole), AT_ONCE))
    nothing = pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in reader.schema], schema=reader.schema)
    for rows in chain([nothing], pieces):
        columns = [plain(_decoded(column)) for column in rows.columns]
        fields = [Field(name=name, kind=kind, inferred=True) for name, (_, kind) in zip(names, columns, strict=True)]
        table = pa.table([values for values, _ in columns], names=names)
        yield Batch(table, fields, ORIGIN, pa.arange(before + 1, before + len(rows) + 1))
        before += len(rows)


def _decoded(column: pa.Array) -> pa.Array:
    """Polars' categories are of a type of text from which Arrow cannot take."""
    if pa.types.is_dictionary(column.type) and pa.types.is_string_view(column.type.value_type):
        return column.dictionary.cast(pa.string()).take(column.indices)
    return column


def _plain(record: Mapping[Any, Any], kinds: dict[str, set[Kind | None]]) -> dict[str, Any]:
    """With the values that JSON has. `kinds` gets each field's that JSON lacks, and None for any other."""
    plain: dict[str, Any] = {}
    for name, value in record.items():
        kind: Kind | None = None
        if type(value) not in (str, int, bool):
            value = value.item() if type(value).__module__ == "numpy" and not value.shape else value
            if value is None or (isinstance(value, float | datetime) and value != value):  # NaN and NaT
                plain[str(name)] = None
                continue
            if isinstance(value, float):
                value, kind = Decimal(repr(value)) if math.isfinite(value) else str(Decimal(value)), "float"
            elif isinstance(value, datetime) and value.utcoffset() is not None:
                value, kind = value.isoformat(), "timestamptz"
            elif isinstance(value, bytes):
                value, kind = b64encode(value).decode(), "binary"
            elif isinstance(value, Mapping | tuple):
                value = dict(value) if isinstance(value, Mapping) else list(value)
            elif type(value) not in (Decimal, list, date, time, datetime, int, bool):
                value = _of_a_subclass(value)
        plain[str(name)] = value
        kinds.setdefault(str(name), set()).add(kind)
    return plain


def _of_a_subclass(value: object) -> object:
    """Such as an enum's member, a UUID, or pandas' Timestamp."""
    if isinstance(value, Enum):
        return value.value if type(value.value) in (str, int) else value.name
    if isinstance(value, datetime):
        return (
            datetime.combine(value.date(), value.time()) if not getattr(value, "nanosecond", 0) else value.isoformat()
        )
    if isinstance(value, int | list):
        return int(value) if isinstance(value, int) else list(value)
    if isinstance(value, str | UUID | PurePath | timedelta):
        return str(value)
    raise WrongCall(f"The source has a {type(value).__name__}, which no column can hold. Make it text or a number.")


def _with_kinds(batch: Batch, kinds: Mapping[str, set[Kind | None]]) -> Batch:
    rows, fields = batch.rows, list(batch.fields)
    for place, field in enumerate(fields):
        seen = kinds.get(field.name, set())
        if len(seen) == 1 and (kind := next(iter(seen))):
            fields[place] = field.model_copy(update={"kind": kind})
            if kind == "binary":
                data = [None if text is None else b64decode(text) for text in rows[place].to_pylist()]
                rows = rows.set_column(place, field.name, pa.array(data, pa.binary()))
    return replace(batch, rows=rows, fields=fields)


def _as_rejected(batch: Batch) -> Batch:
    """A CSV file of rejects gives its rows as they were first read, without the apostrophes for a spreadsheet."""
    is_rejects = {field.name for field in batch.fields}.issuperset(REASON_COLUMNS)
    if not is_rejects or formats.by_suffix(batch.origin) not in ("csv", "tsv"):
        return batch
    rows = pa.table(batch.rows)
    columns = [pc.replace_substring_regex(it, r"^'([=@+\-\t\r])", r"\1") for it in rows.columns]
    return replace(batch, rows=pa.table(columns, schema=rows.schema))


class Begun(_Given):
    """A read that has begun before the run. What has been looked at waits in a file, so the source is read once."""

    def __init__(self, source: Readable, request: ReadRequest, held: ExitStack) -> None:
        self._source, self._folder = source, request.workdir
        self._open = held.enter_context(ExitStack())
        self._reading: Reading | None = self._open.enter_context(source.read(request))
        self._batches: Iterator[Batch] = map(_as_rejected, self._reading.batches)
        self._seen = [next(self._batches)]
        self.open_ended = self._reading.open_ended
        """A later record may bring another field."""

    @property
    def fields(self) -> dict[str, Field]:
        return {field.name: field for batch in self._seen for field in batch.fields}

    @property
    def first_bad_row(self) -> BadRow | None:
        return next((row for batch in self._seen for row in batch.bad_rows), None)

    def read_all(self) -> Iterator[int]:
        """Gives the number of rows so far, after each batch."""
        count = sum(batch.rows.num_rows for batch in self._seen)
        for batch in self._batches:
            path = str(self._folder / f"{new_uid()}.arrow")
            with pa.ipc.new_file(path, batch.rows.schema) as file:
                file.write(batch.rows)
            with pa.memory_map(path) as mapped:
                self._seen.append(replace(batch, rows=pa.ipc.open_file(mapped).read_all()))
            count += batch.rows.num_rows
            yield count

    def texts(self, *, is_xml: bool) -> dict[str, pa.ChunkedArray]:
        """The columns to which their format gives no type."""
        fields = (field for batch in self._seen for field in batch.fields)
        typed = {it.name for it in fields if it.kind != "text" or it.repeatable or (it.inferred and not is_xml)}
        parts: dict[str, list[pa.Array]] = {name: [] for name in self.fields if name not in typed}
        for batch in self._seen:
            for field, column in zip(batch.fields, pa.table(batch.rows).columns, strict=True):
                if field.name in parts:
                    parts[field.name] += column.cast(pa.string()).chunks
        return {name: pa.chunked_array(chunks, pa.string()) for name, chunks in parts.items()}

    @contextmanager
    def read(self, request: ReadRequest) -> Iterator[Reading]:
        """It ends before the writing begins, which its locks might hold up."""
        reading, self._reading = self._reading, None
        with self._open:
            if reading is None:
                reading = self._open.enter_context(self._source.read(request))
            else:
                reading.batches = chain(self._replayed(), self._batches)
            yield reading

    def _replayed(self) -> Iterator[Batch]:
        self._seen.reverse()
        while self._seen:
            yield self._seen.pop()
