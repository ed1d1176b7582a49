"""The stored form of the index's entries, and the rule for merging runs.

Entries are in the order of their *places*: the term, a mark that is lower than any letter, and the trace's id.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from os.path import commonprefix

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.ids import TRACE_ID_BYTES
from syncline_common.stores.store import Stored
from syncline_tracer.search.terms import ENTRIES

PAGE_ENTRIES = 512
LONGEST_TERM = 100
"""Of a longer one, the index holds the start."""
LARGEST_RUN = 500_000
"""In entries. A merge holds that many in memory."""
FEWEST_MERGED = 4
MARK = "\x01"
_ID = pa.binary(TRACE_ID_BYTES)


def place_of(term: str, trace: bytes) -> str:
    return f"{term[:LONGEST_TERM]}{MARK}{trace.hex()}"


def pack(entries: pa.Table, shared: Stored) -> list[Stored]:
    """The pages of one run, without repeats. Each has the fields `shared`."""
    terms = entries["term"]
    if (pc.max(pc.binary_length(terms)).as_py() or 0) > LONGEST_TERM:
        terms = pc.utf8_slice_codeunits(terms, 0, LONGEST_TERM)
    ordered = pa.table([terms, entries["trace"]], ENTRIES).combine_chunks()
    ordered = ordered.sort_by([("term", "ascending"), ("trace", "ascending")])
    if len(ordered) > 1:
        differs = pc.or_(*(pc.not_equal(column[1:], column[:-1]) for column in ordered.columns))
        ordered = pa.concat_tables([ordered[:1], ordered[1:].filter(differs)])
    terms, traces = (column.combine_chunks() for column in ordered.columns)
    starts = range(0, len(terms), PAGE_ENTRIES)
    offsets = pa.array([*starts, len(terms)], pa.int32())
    lines = pc.binary_join(pa.ListArray.from_arrays(offsets, terms), "\n").to_pylist()
    ids = pc.binary_join(pa.ListArray.from_arrays(offsets, traces), pa.scalar(b"", pa.binary())).to_pylist()
    pages = []
    for text, own in zip(lines, ids, strict=True):
        first = place_of(text.partition("\n")[0], own[:TRACE_ID_BYTES])
        last = place_of(text.rpartition("\n")[2], own[-TRACE_ID_BYTES:])
        ends = {"first": first, "last": last, "stem": commonprefix([first, last])}  # noqa: RUF071 - no paths
        pages.append(shared | ends | {"count": len(own) // TRACE_ID_BYTES, "terms": f"\n{text}\n", "traces": own})
    return pages


def unpack(pages: Sequence[Stored]) -> pa.Table:
    terms = pc.split_pattern(pa.array([page["terms"][1:-1] for page in pages], pa.string()), "\n").flatten()
    return pa.table([terms, traces_of(pages)], ENTRIES)


def count_of(page: Stored) -> int:
    return len(page["traces"]) // TRACE_ID_BYTES


def traces_of(pages: Sequence[Stored]) -> pa.Array:
    joined = b"".join(page["traces"] for page in pages)
    return pa.Array.from_buffers(_ID, len(joined) // TRACE_ID_BYTES, [None, pa.py_buffer(joined)]).cast(pa.binary())


def places(page: Stored, low: str, high: str) -> Iterator[str]:
    """In order, from `low` up to but not including `high`."""
    terms, traces = page["terms"][1:-1].split("\n"), page["traces"]

    def at(number: int) -> str:
        return place_of(terms[number], traces[number * TRACE_ID_BYTES : (number + 1) * TRACE_ID_BYTES])

    numbers = range(len(terms))
    return map(at, numbers[bisect_left(numbers, low, key=at) : bisect_left(numbers, high, key=at)])


def to_merge(sizes: Mapping[str, int]) -> list[str]:
    """Runs of like size, so that an entry is rewritten only when its run grows by half. None if there are too few."""
    group, total = list[str](), 0
    for run in sorted(sizes, key=sizes.__getitem__):
        size = sizes[run]
        if size > max(2 * total, PAGE_ENTRIES) or total + size > LARGEST_RUN:
            if len(group) >= FEWEST_MERGED:
                break
            group, total = [], 0
        group.append(run)
        total += size
    return group if len(group) >= FEWEST_MERGED else []
