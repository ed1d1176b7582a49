"""Writes a chunk's plain records to a database, as columns. Whatever does not simply succeed is taken apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from syncline_connectors.protocol import Answer, Refusal
from syncline_connectors.proving import NO_WITNESS, Answers
from syncline_executor.columns import (
    Column,
    as_schema,
    columns_of,
    computed,
    differs,
    is_repeated,
    repeated,
    rows_at,
    when,
    with_columns,
)
from syncline_executor.ledger.entry import Intent
from syncline_executor.ledger.witnesses import NEEDS_PROOF
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.write.change import Change
from syncline_executor.write.chunk import Chunk
from syncline_executor.write.conclusion import MARKS
from syncline_executor.write.proof import Prover
from syncline_executor.write.upsert.comparing import Comparer
from syncline_executor.write.upsert.locating import Locator

Unsettled = list[tuple[Change, Answer]]
_LINKED = pc.field("link").is_valid()
_THROUGH = pa.array(["created", "modified", "equal"])
_OWED: dict[Intent, pc.Expression] = {
    "create": pc.scalar("created"),
    "update": when((pc.field("was_link").is_valid() & differs("intended", "was_fingerprint"), "modified")),
}


@dataclass(frozen=True)
class Bulk:
    mapper: Mapper
    prover: Prover
    locator: Locator
    mark: Callable[[pa.Table, pa.Table], None]
    check_lease: Callable[[], None]
    comparer: Comparer

    @property
    def is_possible(self) -> bool:
        by_record = self.mapper.groups or self.prover.writer.description.idempotent_create
        spec = self.mapper.spec
        unlinked = spec.destination.action == "append" and not (spec.key or self.prover.writer.description.primary_key)
        writes = unlinked or spec.destination.action in ("upsert", "create", "update")
        return writes and self.prover.database is not None and not by_record

    def update(self, chunk: Chunk) -> Unsettled:
        """Deals with some of the linked records. A witness is the record's own match values, or it is taken apart."""
        database, match = self.prover.database, self.mapper.match
        assert database is not None
        any_kind = any(self.mapper.fields[name].kind == "any" for name in match)
        unusual = NEEDS_PROOF if any_kind else NEEDS_PROOF & differs("witness", "next_witness")
        chunk.take_apart(chunk.split(_LINKED if self.mapper.spec.destination.action == "create" else unusual))
        proven = chunk.split(NEEDS_PROOF)
        some = self._checked(chunk, proven if len(proven) else chunk.split(_LINKED))

        def update(values: pa.Table) -> Sequence[Answer]:
            return database.update(
                some["link"].to_pylist(), values, values.select(match) if len(proven) else NO_WITNESS
            )

        return self._write(chunk, some, "update", update)

    def find_or_create(self, chunk: Chunk) -> Unsettled:
        """For records without a link. They are created once it is known that none of them has a counterpart."""
        if self.mapper.match and "looked_for" not in chunk.plain.column_names:
            self._find(chunk)
            return []
        if self.mapper.spec.destination.action == "update":
            for change in chunk.take_all_apart():
                change.verified = True
            return []
        some, chunk.plain = chunk.plain, chunk.plain[:0]
        some = self._checked(chunk, some)
        return self._write(chunk, some, "create", lambda values: self.prover.writer.create(values, [""] * len(some)))

    def _checked(self, chunk: Chunk, some: pa.Table) -> pa.Table:
        """Takes apart those that fail a check with `previous`."""
        if not (self.comparer.checks and len(some)):
            return some
        doubted = self.comparer.doubted(chunk, some)
        chunk.take_apart(some.filter(doubted))
        return some.filter(pc.invert(doubted))

    def _find(self, chunk: Chunk) -> None:
        """Records that want the same counterpart are taken apart, and the first of them gets it."""
        if chunk.take_apart(chunk.split(self._is_contested(chunk.plain["match"], or_empty=True))):
            return
        found = self.prover.writer.find(rows_at(chunk.values.select(self.mapper.match), chunk.plain["index"]))
        chunk.plain = with_columns(chunk.plain, looked_for=repeated(True, pa.bool_(), len(found)))
        if not any(found):
            return
        links = pa.array([each[0] if len(each) == 1 else None for each in found], pa.string())
        unclear = pa.array([len(each) > 1 or isinstance(each, Refusal) for each in found], pa.bool_())
        held = self.locator.holders.others(pa.table({"key": chunk.plain["key"], "link": links}).drop_null())
        unclear = pc.or_(
            pc.or_(unclear, self._is_contested(links)), pc.is_in(chunk.plain["key"], pa.array(held, pa.string()))
        )
        chunk.take_apart(chunk.split(unclear))
        links = links.filter(pc.invert(unclear))
        chunk.plain = with_columns(chunk.plain, link=links, witness=chunk.plain["next_witness"])

    def _is_contested(self, wanted: Column, *, or_empty: bool = False) -> Column:
        kind = bytes if or_empty else str
        claimed = pa.array([what for what in self.locator.claimed if isinstance(what, kind)], wanted.type)
        contested = pc.or_(is_repeated(wanted), pc.is_in(wanted, claimed))
        return pc.or_(contested, wanted.is_null()) if or_empty else contested

    def _write(
        self, chunk: Chunk, some: pa.Table, intent: Intent, write: Callable[[pa.Table], Sequence[Answer]]
    ) -> Unsettled:
        def apart(records: pa.Table) -> list[Change]:
            changes = chunk.take_apart(records)
            for change in changes:
                change.intent, change.verified = intent, "looked_for" in some.column_names
            return changes

        if not len(some):
            return []
        before, intended = rows_at(chunk.before, some["index"]), chunk.mapped["fingerprint"].take(some["index"])
        was = columns_of(before.select(["link", "fingerprint"]), "was_")
        marks = computed(with_columns(some, intended=intended, **was), {"owed": _OWED[intent]})
        self.mark(before, as_schema(MARKS, columns_of(marks), {"intent": intent}))
        try:
            self.check_lease()
            answers = write(rows_at(chunk.values, some["index"]))
        except Exception:
            apart(some)
            raise
        effects, links = Answers.columns(answers)
        through = pc.is_in(effects, _THROUGH)
        written = with_columns(some, link=pc.coalesce(links, some["link"]), witness=some["next_witness"])
        if pc.all(through).as_py():
            chunk.settle(written, effects)
            return []
        chunk.settle(written.filter(through), effects.filter(through))
        others = pc.indices_nonzero(pc.invert(through))
        return list(zip(apart(some.take(others)), (answers[place] for place in others.to_pylist()), strict=True))
