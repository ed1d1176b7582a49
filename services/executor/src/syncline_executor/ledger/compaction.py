"""Rewrites a ledger as pages, so that a run can load just those of its keys.

The entries are dealt out to a file for each page. One sort of them all would need memory that grows with the ledger.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc

from syncline_executor.engine import scalar
from syncline_executor.ledger.entry import SCHEMA
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ledger.merging import page_count, pages_are_stale

DEALT_AT_ONCE = 65_536


def compact(ledger: Ledger) -> None:
    segments = ledger.head.segments
    if pages_are_stale(segments) or (ledger.is_secret and not all(segment.sealed for segment in segments)):
        rewrite_pages(ledger)


def rewrite_pages(ledger: Ledger) -> None:
    """Leaves one entry for each key, and none for an erased one."""
    stored, segments = ledger.head.segments, []
    folder = ledger.fetched(stored)
    pages = page_count(scalar(ledger.engine, folder.about_how_many(stored)))
    with TemporaryDirectory(dir=ledger.context.workdir) as dealt:
        entries = ledger.engine.sql(folder.every_entry(stored, pages)).to_arrow_reader(DEALT_AT_ONCE)
        for page, path in sorted(_deal(entries, Path(dealt)).items()):
            segments += ledger.add_segments(_current(pa.ipc.open_stream(path.read_bytes()).read_all()), page)
    ledger.replace_segments(segments, pages)


def _deal(entries: pa.RecordBatchReader, folder: Path) -> dict[int, Path]:
    """By page, an Arrow stream. There may be more of them than a process can keep open."""
    paths: dict[int, Path] = {}
    for batch in entries:
        ordered, start = batch.sort_by("page"), 0
        runs = pc.run_end_encode(ordered["page"])
        for page, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            if page not in paths:
                paths[page] = folder / str(page)
                paths[page].write_bytes(entries.schema.serialize())
            with paths[page].open("ab") as file:
                file.write(ordered[start:end].serialize())
            start = end
    return paths


def _current(entries: pa.Table) -> pa.Table:
    ordered = entries.combine_chunks().sort_by([("key", "ascending"), ("segment", "descending")])
    keys = ordered["key"].combine_chunks()
    newest = pa.concat_arrays([pa.array([True]), pc.not_equal(keys[1:], keys[:-1])])
    return ordered.filter(pc.and_(newest, pc.not_equal(ordered["status"], "erased"))).select(SCHEMA.names)
