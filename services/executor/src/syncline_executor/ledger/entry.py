"""One record's entry, and its stored form in Parquet. Columns may be added; none is ever changed."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.bus import tuples
from syncline_common.bus.outcomes import State
from syncline_executor.columns import as_schema, columns_of, constant

Status = Literal["new", "synced", "skipped", "waiting", "excluded", "failed", "removed", "erased"]
Intent = Literal["create", "update", "remove"]


VOUCHED = b"{}"
"""The witness of a link that a person has vouched for. It holds until the next write."""


class Entry(NamedTuple):
    """Times are milliseconds since 1970."""

    key: str
    status: Status = "new"
    """`skipped` rests until its content changes. `waiting` has no counterpart yet, and is looked for again
    like a failed record. `excluded` is not selected by `where`. `erased` hides the key's older entries."""
    present: bool = True
    open: bool = False
    """The next run sends it, changed or not."""
    fingerprint: int | None = None
    """Of the last content reported, whatever came of it."""
    digest: int | None = None
    """Of a source row that is known to give this fingerprint. It is only a cache: see `plan.sifting`."""
    content: int = 0
    link: str | None = None
    transferred_at: int | None = None
    groups: str | None = None
    """JSON: for each field group, the fingerprint and time of its last confirmed transfer. A sync has no
    such groups, and keeps the hashes of its units here: see `write.sync.base`."""
    state: State | None = None
    """As last told to the tracer, with the reason, under the token."""
    reason: str | None = None
    token: int = 0
    version: str | None = None
    """JSON: a pushed record's version field, and the highest value seen in it."""
    slices: str | None = None
    """The slices of the source that hold its record, between spaces: see `plan.vanished`."""
    searched: int | None = None
    """A hash of the values that the tracer was told apart from any content: see `write.searched`."""
    write_back: Literal["due", "held", "refused"] | None = None
    """Set while the source lacks its outcome. `held`: the source record seemed to have changed since it was sent."""

    witness: bytes | None = None
    """The match values that were last written at the link, by which the link is proven. None: it needs no proof."""

    former_link: str | None = None
    former_witness: bytes | None = None
    """Those of the counterpart that was removed, by which a verification knows it if it comes back."""
    found: str | None = None
    """What a verification has found in the destination, until the repair is in the trace."""

    intent: Intent | None = None
    """Set while it is in doubt: this write was begun, and may or may not have landed."""
    intended: int | None = None
    """The fingerprint of what was being written."""
    owed: State | None = None
    """The outcome to report if that write turns out to have landed."""
    match: bytes | None = None
    recheck: bytes | None = None
    """The match values of a write in doubt, kept for one more look: a paused executor's write may land late."""

    error_code: str | None = None
    error_message: str | None = None
    error_field: str | None = None
    error_value: str | None = None
    attempts: int = 0
    failing_since: int | None = None
    attempted_at: int | None = None
    held: Literal["ignored", "set_aside"] | None = None
    payload: bytes | None = None
    """The row as read, where the next read may not hold it."""


_TYPES = (
    dict.fromkeys(("present", "open"), pa.bool_())
    | dict.fromkeys(("fingerprint", "digest", "intended", "searched"), pa.uint64())
    | dict.fromkeys(("content", "transferred_at", "token", "attempts", "failing_since", "attempted_at"), pa.int64())
    | dict.fromkeys(("witness", "former_witness", "match", "recheck", "payload"), pa.binary())
)
SCHEMA = pa.schema([(name, _TYPES.get(name, pa.string())) for name in Entry._fields])


UNSETTLED = (
    "(open OR status IN ('failed', 'waiting') OR intent IS NOT NULL OR recheck IS NOT NULL OR write_back IS NOT NULL)"
)
"""SQL for an entry that a run has to look at even if its record is unchanged, or is not read."""
LINKED = "l.link IS NOT NULL AND (l.status <> 'removed' OR l.open)"
"""SQL for an entry `l` that has a counterpart."""


def are_settled(entries: pa.Table) -> bool:
    """Whether none is UNSETTLED."""
    return (
        not pc.any(entries["open"]).as_py()
        and {"failed", "waiting"}.isdisjoint(pc.unique(entries["status"]).to_pylist())
        and all(entries[name].null_count == entries.num_rows for name in ("intent", "recheck", "write_back"))
    )


_DEFAULTS = {name: default for name, default in Entry._field_defaults.items() if default is not None}


def whole(table: pa.Table | pa.RecordBatch) -> pa.Table:
    """With just an entry's columns, and all of them. One that is lacking or NULL has its default."""
    given = columns_of(table)
    for name in _DEFAULTS.keys() & given.keys():
        given[name] = given[name].fill_null(constant(_DEFAULTS[name], given[name].type))
    return as_schema(SCHEMA, given, _DEFAULTS)


def to_table(entries: Sequence[Entry]) -> pa.Table:
    return tuples.to_table(entries, SCHEMA)


def from_table(table: pa.Table | pa.RecordBatch) -> list[Entry]:
    return tuples.from_table(Entry, whole(table), Entry._fields)
