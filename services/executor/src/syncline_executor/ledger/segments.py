"""Segments as files in the run's folder, and the SQL that reads them as one ledger."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from syncline_common.stores.ledger_heads import SegmentRef
from syncline_executor.ledger.entry import SCHEMA, whole
from syncline_executor.values.sql import literal

MAX_SEGMENT_BYTES = 8 * 2**20
"""Half of what a MongoDB document may hold. Sealing adds up to seven ninths."""
MERGED_BEFOREHAND = 2_000
"""So few entries are merged sooner than DuckDB plans the query that would do it."""
_RANDOM = ("fingerprint", "digest", "intended")
_REPEATING = ["status", "state", "reason", "intent", "owed", "error_code", "error_message", "error_field", "held"]


def encode(entries: pa.Table, metadata: Mapping[bytes, bytes] | None = None) -> bytes:
    """Most columns of most segments hold nothing, and are left out."""
    held = entries.select(
        [name for name in SCHEMA.names if entries[name].null_count < len(entries) or not len(entries)]
    )
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        held.schema,
        compression={name: "none" if name in _RANDOM else "zstd" for name in held.column_names},
        use_dictionary=[*_REPEATING, "content", "token", "attempts", "transferred_at"],
        write_statistics=["open", "present"],
        store_schema=False,
    ) as writer:
        writer.write_table(held)
        if metadata:
            writer.add_key_value_metadata(metadata)
    return bytes(sink.getvalue())


def newest_of(entries: pa.Table) -> pa.Table:
    """Each key's last entry. They stay in their order."""
    numbered = pa.table({"key": entries["key"], "place": pa.arange(0, entries.num_rows)})
    places = numbered.group_by("key", use_threads=False).aggregate([("place", "max")])["place_max"]
    return whole(entries if len(places) == entries.num_rows else entries.take(places.sort()))


def page_of(key: str, pages: int) -> str:
    """DuckDB's own hash() changes between versions, and a key's page is stored."""
    return f"(CAST('0x' || left(md5({key}), 8) AS BIGINT) % {pages})"


def split_by_bytes(table: pa.Table, encoder: Callable[[pa.Table], bytes], limit: int) -> Iterator[tuple[int, bytes]]:
    """Encodes the rows in as many pieces as the limit needs, each with its number of rows."""
    step = max(1, table.num_rows * 4 * limit // max(1, table.nbytes))
    while table.num_rows:
        piece = table[:step]
        encoded = encoder(piece)
        if len(encoded) <= limit or len(piece) == 1:
            yield len(piece), encoded
            table = table[len(piece) :]
        step = max(1, len(piece) * limit * 9 // (10 * len(encoded)))


_EMPTY = encode(SCHEMA.empty_table())


class SegmentFolder:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._small = lru_cache(maxsize=64)(self._read)
        self.put("empty", _EMPTY)

    def put(self, segment_id: str, parquet: bytes) -> None:
        self._path(segment_id).write_bytes(parquet)

    def has(self, segment_id: str) -> bool:
        return self._path(segment_id).exists()

    def keep_only(self, segments: Sequence[SegmentRef]) -> None:
        kept = {self._path(each) for each in ("empty", *(segment.id for segment in segments))}
        for path in set(self._folder.iterdir()) - kept:
            path.unlink()

    def current(self, segments: Sequence[SegmentRef], keys: str = "true", condition: str = "true") -> str:
        """A query for each key's latest entry in these segments, if it meets the condition. `keys` is one on keys."""
        wanted = f"WHERE {keys} AND ({condition}) AND status <> 'erased'"
        if sum(segment.entries for segment in segments) <= MERGED_BEFOREHAND:
            return f"SELECT * FROM read_parquet({literal(str(self._merged(segments)))}) {wanted}"
        pages = f"SELECT * FROM {self.scan([s for s in segments if s.page is not None])} {wanted}"
        changes = [segment for segment in segments if segment.page is None]
        if not changes:
            return pages
        # The narrow aggregate and join stay within the memory limit, which a window over whole entries does not.
        scan = self.scan(changes)
        newest = f"SELECT key, max(file_index) AS file_index FROM {scan} WHERE {keys} GROUP BY key"
        return (
            f"SELECT * FROM ({pages}) ANTI JOIN (SELECT key FROM {scan} WHERE {keys}) USING (key) UNION ALL "
            f"SELECT * EXCLUDE (file_index) FROM (SELECT *, file_index FROM {scan} {wanted}) "
            f"SEMI JOIN ({newest}) USING (key, file_index)"
        )

    def read(self, segments: Sequence[SegmentRef]) -> pa.Table:
        """All their entries, oldest first. Columns that hold nothing are lacking."""
        tables = [(self._small if each.entries <= MERGED_BEFOREHAND else self._read)(each.id) for each in segments]
        return pa.concat_tables(tables or [SCHEMA.empty_table()], promote_options="default")

    def about_how_many(self, segments: Sequence[SegmentRef]) -> str:
        """A query for the number of keys."""
        return f"SELECT approx_count_distinct(key) FROM {self.scan(segments)}"

    def _read(self, segment_id: str) -> pa.Table:
        return pq.ParquetFile(self._path(segment_id)).read(use_threads=False)

    def _merged(self, segments: Sequence[SegmentRef]) -> Path:
        name = hashlib.sha256(" ".join(segment.id for segment in segments).encode()).hexdigest()[:24]
        if not self.has(name):
            pq.write_table(newest_of(self.read(segments)), self._path(name), compression="none", store_schema=False)
        return self._path(name)

    def scan(self, segments: Sequence[SegmentRef]) -> str:
        """The empty segment gives the columns that the others lack."""
        paths = [literal(str(self._path(each))) for each in ("empty", *(segment.id for segment in segments))]
        return f"read_parquet([{', '.join(paths)}], union_by_name = true)"

    def _path(self, segment_id: str) -> Path:
        return self._folder / f"{segment_id}.parquet"
