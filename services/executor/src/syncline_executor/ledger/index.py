"""Finds a few entries in a large ledger without a scan, for a run that goes on in small batches.

Each segment gets an Arrow file that is mapped into memory. The pages share two sorted lists of hashes, of keys and of
links. All of it is a cache in the run's folder, and is made again when the pages are rewritten.
"""

import mmap
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.stores.ledger_heads import SegmentRef
from syncline_executor.engine import Engine
from syncline_executor.ledger.entry import SCHEMA
from syncline_executor.ledger.segments import SegmentFolder

By = Literal["key", "link"]
SMALLEST = 100_000
"""With fewer entries, a scan is as quick."""
MOST_WANTED = 50_000


class Index:
    def __init__(self, folder: SegmentFolder, files: Path) -> None:
        files.mkdir(exist_ok=True)
        self._folder, self._files = folder, files
        self._mapped: dict[str, pa.Table] = {}
        self._pages: list[SegmentRef] = []
        self._sorted: dict[By, tuple[memoryview, memoryview]] = {}

    def find(
        self, engine: Engine, segments: Sequence[SegmentRef], by: By, wanted: pa.Array, hashed: list[int]
    ) -> pa.Table:
        """Every entry with one of these keys or links, outdated ones too, oldest first. The segments are fetched.

        `hashed` has the engine's hash of each.
        """
        self._follow(segments)
        found = self._in_pages(engine, by, hashed) if self._pages else []
        if loose := [it for each in segments if each.page is None and by in (it := self._table(each)).column_names]:
            column = pa.chunked_array([chunk for each in loose for chunk in each[by].chunks], pa.string())
            places, start = pc.indices_nonzero(pc.is_in(column, wanted)).to_pylist(), 0
            for each in loose:
                if own := places[bisect_left(places, start) : bisect_left(places, start + len(each))]:
                    found.append(each.take([place - start for place in own]))
                start += len(each)
        entries = pa.concat_tables(found or [SCHEMA.empty_table()], promote_options="default").combine_chunks()
        return entries.filter(pc.is_in(entries[by], wanted))

    def _in_pages(self, engine: Engine, by: By, hashed: list[int]) -> list[pa.Table]:
        if by not in self._sorted:
            self._sorted[by] = self._sort(engine, by)
        (hashes, places), rows = self._sorted[by], defaultdict(list)
        for each in set(hashed):
            at = bisect_left(hashes, each)
            while at < len(hashes) and hashes[at] == each:
                rows[places[at] >> 32].append(places[at] & 0xFFFFFFFF)
                at += 1
        return [self._table(self._pages[page]).take(pa.array(own, pa.int64())) for page, own in rows.items()]

    def _sort(self, engine: Engine, by: By) -> tuple[memoryview, memoryview]:
        place = "(CAST(file_index - 1 AS UBIGINT) << 32) + CAST(file_row_number AS UBIGINT)"
        query = f"SELECT hash({by}), {place} FROM {self._folder.scan(self._pages)} WHERE {by} IS NOT NULL ORDER BY 1"
        paths = [self._files / f"{by}.{part}" for part in ("hashes", "places")]
        with paths[0].open("wb") as hashes, paths[1].open("wb") as places:
            for batch in engine.sql(query).to_arrow_reader():
                for file, column in zip((hashes, places), batch.columns, strict=True):
                    file.write(column.buffers()[1].slice(8 * column.offset, 8 * len(column)))
        return _numbers(paths[0]), _numbers(paths[1])

    def _table(self, segment: SegmentRef) -> pa.Table:
        if segment.id not in self._mapped:
            entries, path = self._folder.read([segment]).combine_chunks(), self._files / segment.id
            with pa.ipc.new_file(str(path), entries.schema) as file:
                file.write_table(entries)
            with pa.memory_map(str(path)) as mapped:
                self._mapped[segment.id] = pa.ipc.open_file(mapped).read_all()
            path.unlink()
        return self._mapped[segment.id]

    def _follow(self, segments: Sequence[SegmentRef]) -> None:
        pages = [each for each in segments if each.page is not None]
        if [each.id for each in pages] != [each.id for each in self._pages]:
            self._pages, self._sorted = pages, {}
        for gone in self._mapped.keys() - {each.id for each in segments}:
            del self._mapped[gone]


def _numbers(path: Path) -> memoryview:
    """The file's room is given back with the last view of it."""
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""
    path.unlink()
    return memoryview(data).cast("Q")
