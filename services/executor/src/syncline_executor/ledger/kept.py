"""The parts that a run keeps for its undo, and their stored form: a header in JSON, and tables."""

import json
import struct
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from syncline_common.specs.values import Scalar
from syncline_common.stores.ledger_heads import Replaced
from syncline_connectors.images import OWNER, TableChange
from syncline_connectors.kit.records.lists import Adopted
from syncline_executor.columns import only_where
from syncline_executor.ports.shelf import PIECE_BYTES, Shelf

Side = Literal["source", "destination"]
WAS = ["key", "link", "witness", "status", "present", "groups", "fingerprint", "content"]
"""What is kept of a record's entry."""
_LENGTH = struct.Struct("<Q")
_OPTIONS = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 1), use_threads=False)


class About(BaseModel):
    chunk: str
    side: Side = "destination"
    address: str
    """The channel's."""
    object: str
    fields: list[str] = []
    """Those that the task writes there. No other is ever shown."""
    masked: list[str] = []
    lists: dict[str, Adopted] = {}
    """The task's `children`."""
    match: list[str] = []
    complete: bool = True
    erased: bool = False
    """It could not be told which of its data is an erased record's, so all of that is gone."""

    way: Literal["rows", "table", "traces", "file"]
    """How its records are put back: by their rows, with all of a table that has no key, or with their file."""
    params: dict[str, Scalar] = {}
    old: str | None = None
    new: str | None = None
    """Digests of a file. It may not have been there."""
    replaced: Replaced | None = None


class Kept(NamedTuple):
    about: About
    records: pa.Table
    """Their entries before the write. The OWNER of a row is a place here. An erased record has no key.

    Without `changes`, also what came of each: `state` unless it was only linked, `new_link`, `new_content`, and the
    `alias` under which its rows were kept.
    """
    changes: Sequence[TableChange] = ()
    values: pa.Table | None = None
    """It has no rows, but the types that were written."""


def pack(kept: Kept) -> list[bytes]:
    tables = [kept.records, kept.values, *(table for change in kept.changes for table in change[2:])]
    header = {"about": kept.about.model_dump(mode="json"), "changes": [change[:2] for change in kept.changes]}
    blocks = [json.dumps(header).encode(), *map(_stream, tables)]
    whole = b"".join(part for block in blocks for part in (_LENGTH.pack(len(block)), block))
    return [whole[start : start + PIECE_BYTES] for start in range(0, len(whole), PIECE_BYTES)]


def unpack(pieces: Iterable[bytes]) -> Kept:
    whole, blocks = memoryview(b"".join(pieces)), []
    while whole:
        (length,), whole = _LENGTH.unpack_from(whole), whole[_LENGTH.size :]
        blocks.append(bytes(whole[:length]))
        whole = whole[length:]
    header = json.loads(blocks[0])
    records, values, *tables = (pa.ipc.open_stream(block).read_all() if block else None for block in blocks[1:])
    changes = [TableChange(*named, *tables[3 * n : 3 * n + 3]) for n, named in enumerate(header["changes"])]
    return Kept(About(**header["about"]), records, changes, values)


def erase(shelf: Shelf, keys: Collection[str]) -> None:
    """From all that the task's runs have kept."""
    shelf.tidy()
    erased = pa.array(list(keys), pa.string())
    # A record's other name is told after its rows, so the newest part comes first.
    for part in reversed(shelf.parts()):
        with suppress(LookupError):  # it has expired meanwhile
            pieces = shelf.pieces(part)
            kept = unpack([next(pieces)] if part.kind == "file" else pieces)
            if part.kind == "file" or (kept.changes and kept.about.way == "table"):
                if not kept.about.erased:
                    shelf.rewrite(part, pack(Kept(kept.about.model_copy(update={"erased": True}), kept.records)))
                continue
            gone = pc.is_in(kept.records["key"], erased)
            if "alias" in kept.records.column_names:
                erased = pa.concat_arrays([erased, kept.records["alias"].filter(gone).drop_null().combine_chunks()])
            if pc.any(gone).as_py():
                shelf.rewrite(part, pack(_without(kept, gone)))


def _without(kept: Kept, gone: pa.ChunkedArray) -> Kept:
    owners = pc.indices_nonzero(gone).cast(pa.int64())

    def staying(rows: pa.Table) -> Any:
        return pc.invert(pc.is_in(rows[OWNER], owners))

    changes = [
        change._replace(
            before=change.before.filter(staying(change.before)),
            after=change.after.filter(staying(change.after)),
            given=None if change.given is None else change.given.filter(staying(change.after)),
        )
        for change in kept.changes
    ]
    columns = [only_where(pc.invert(gone), column) for column in kept.records.columns]
    return kept._replace(records=pa.table(columns, kept.records.column_names), changes=changes)


def _stream(table: pa.Table | None) -> bytes:
    if table is None:
        return b""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=_OPTIONS) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())
