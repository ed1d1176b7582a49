"""What one commit stores: entries, and the outcomes that tell the tracer of them."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.bus import outcomes as outcome_format
from syncline_executor.columns import Column, among, as_schema, columns_of, computed, when
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.entry import Entry

_FAILED, _SET_ASIDE = among("status", "failed"), among("held", "set_aside")
_OUTCOME = {
    "state": pc.coalesce(pc.field("state"), pc.scalar("neutral")),
    "detail": when(
        (among("state", "neutral") & pc.field("reason").is_valid(), "skipped"),
        (among("state", "removed") & pc.field("link").is_valid(), "disabled"),
    ),
    "first": pc.field("was_state").is_null(),
    "failure": when(
        (_FAILED & among("held", "ignored"), "ignored"),
        (_FAILED, "pending"),
        (among("was_status", "failed"), "resolved"),
    ),
    "attempts": when((pc.field("attempts") > 0, pc.field("attempts")), otherwise=pc.field("was_attempts")),
    "set_aside": _SET_ASIDE,
}
_SHOWN = [name for name in Entry._fields if name in outcome_format.SCHEMA.names and name not in ("content", "found")]


class Note(NamedTuple):
    """Tells the tracer of an entry that has changed without a write."""

    entry: Entry
    before: Entry
    kind: Literal["checked", "noted", "erased"] = "noted"
    changed: bool = False


class Update(NamedTuple):
    entries: pa.Table = entry_format.SCHEMA.empty_table()
    outcomes: pa.Table = outcome_format.SCHEMA.empty_table()

    @classmethod
    def of(cls, entries: Sequence[Entry], notes: Sequence[Note] = ()) -> "Update":
        if not notes:
            return cls(entry_format.to_table(entries)) if entries else cls()
        after, before, kinds, changed = zip(*notes, strict=True)
        told = {"kind": pa.array(kinds, pa.string()), "changed": pa.array(changed, pa.bool_())}
        outcomes = outcomes_of(entry_format.to_table(after), entry_format.to_table(before), told)
        return cls(entry_format.to_table(entries), outcomes)

    @classmethod
    def of_each(cls, moves: Sequence[tuple[Entry, Note | None]]) -> "Update":
        return cls.of([entry for entry, _ in moves], [note for _, note in moves if note])

    def plus(self, other: "Update") -> "Update":
        """The two must have no key in common."""
        return Update(*(pa.concat_tables([a, b]) if b.num_rows else a for a, b in zip(self, other, strict=True)))


def outcomes_of(after: pa.Table, before: pa.Table, told: Mapping[str, Column]) -> pa.Table:
    """Each has its record's whole standing. `told` has what entries lack: `kind`, `changed`, and any contents."""
    earlier = columns_of(before.select(["status", "state", "attempts"]), "was_")
    given = pa.table(columns_of(after.select([*_SHOWN, "status", "held"])) | earlier)
    return as_schema(outcome_format.SCHEMA, columns_of(computed(given, _OUTCOME)) | dict(told))
