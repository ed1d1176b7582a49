"""What came of one record, as the executor tells the tracer."""

from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.bus import tuples

State = Literal["neutral", "created", "modified", "removed", "failed"]
Detail = Literal["skipped", "disabled"]
FailureStatus = Literal["pending", "resolved", "ignored"]
MAX_CONTENT_BYTES = 64 * 1024
HISTORY_LENGTH = 5


class Outcome(NamedTuple):
    """Each outcome gives a record's whole present state, so the latest alone decides the trace's.

    Only the history, `changed_at` and the last failure build up over several.
    """

    key: str
    kind: Literal["checked", "noted", "erased"]
    """`checked`: a run dealt with the record, so `executed_at` moves.
    `noted`: it left the source, or a person acted on its failure; nothing was checked.
    `erased`: forget everything about it up to this batch. The other fields mean nothing."""
    state: State
    detail: Detail | None = None
    reason: str | None = None
    link: str | None = None
    present: bool = True
    """False once it has left the source."""
    first: bool = False
    """The ledger had not reported this key before, so most likely there is no trace yet."""
    changed: bool = False
    """The counterpart was altered, so `changed_at` moves."""
    content: int | None = None
    """The content's number, when this outcome sets the history's entry of that number."""
    read: str | None = None
    """JSON. Past MAX_CONTENT_BYTES it is `{"$cut": {"start", "bytes", "sha256"}}`.
    Without a `content`, it has just the `searchable` fields that the task does not send."""
    written: str | None = None
    origin: str | None = None
    error_code: str | None = None
    error_message: str | None = None
    error_field: str | None = None
    error_value: str | None = None
    failure: FailureStatus | None = None
    """Set while the record is failed, and on the one outcome that resolves the failure."""
    attempts: int = 0
    set_aside: bool = False
    """No run tries it again until a person restarts it or its content changes."""
    found: str | None = None
    """With the content of a repair: what a verification found in the destination."""


_TYPES = {"content": pa.int64(), "attempts": pa.int32()} | dict.fromkeys(
    ("present", "first", "changed", "set_aside"), pa.bool_()
)
_BOTH, _BETWEEN = "read_and_written", "\0"
"""JSON has no such character."""
SCHEMA = pa.schema([(name, _TYPES.get(name, pa.string())) for name in Outcome._fields])


def pack(table: pa.Table) -> bytes:
    """What was written is much like what was read. As one text, the two compress sooner and to half the size."""
    if not (table["read"].null_count or table["written"].null_count):
        both = pc.binary_join_element_wise(table["read"], table["written"], _BETWEEN)
        table = table.drop_columns(["read", "written"]).append_column(_BOTH, both)
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def unpack(records: bytes) -> pa.Table:
    table = pa.ipc.open_stream(records).read_all()
    if _BOTH in table.column_names:
        halves = pc.split_pattern(table[_BOTH], _BETWEEN, max_splits=1)
        for place, name in enumerate(("read", "written")):
            table = table.append_column(name, pc.list_element(halves, place))
    if "found" not in table.column_names:  # format 1
        table = table.append_column("found", pa.nulls(len(table), pa.string()))
    return table.select(SCHEMA.names)


def to_table(outcomes: list[Outcome]) -> pa.Table:
    return tuples.to_table(outcomes, SCHEMA)
