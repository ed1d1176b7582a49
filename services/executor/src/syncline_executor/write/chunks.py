"""Maps the planned rows, and cuts them into chunks."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.codes import RecordCode
from syncline_common.specs import expressions
from syncline_common.stores.ledger_heads import Head
from syncline_executor.columns import columns_of, constant, only_where, with_columns
from syncline_executor.engine import Engine
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger import transitions
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.update import Update
from syncline_executor.mapping.content import Content
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.plan.changes import PLANNED, ChangeSet
from syncline_executor.ports.parameters import bind
from syncline_executor.source.spool import Spool
from syncline_executor.write.change import Change
from syncline_executor.write.chunk import Chunk
from syncline_executor.write.json_marks import marked

MAPPED_AT_ONCE_BYTES = 4 * 2**20
"""Of rows as read. Mapped, with their contents for the traces, they take about five times as much."""
MOST_TANGLED = 100_000
"""Blocked records are ordered among this many, as they are held in memory."""
Item = TypeVar("Item")


class _Lot(NamedTuple):
    planned: pa.Table
    rows: pa.Table
    mapped: pa.Table


class Chunks:
    """A record that refers to one of its own type waits until that has a link, so a tree arrives parents first."""

    def __init__(
        self,
        changes: ChangeSet,
        spool: Spool,
        mapper: Mapper,
        content: Content,
        size: int,
        *,
        witnessed: bool = False,
        scarce: bool = False,
    ) -> None:
        """`scarce`: each chunk costs so much time that it is worth more memory to keep it whole."""
        self._most_bytes = MAPPED_AT_ONCE_BYTES * (8 if scarce else 2)
        self._changes, self._spool, self._mapper, self._content = changes, spool, mapper, content
        self._witnessed, self._size = witnessed, size
        self._origins = pa.array(spool.origins, pa.string())
        self._kept: list[pa.Table] = []
        """What the plan says of the records that wait. A record's number is its place in all of these together."""
        self._orphans: dict[str, list[int]] = {}
        self._ready: list[int] = []
        self._blocked: list[int] = []
        self.blocked_at: set[str] = set()
        """The fields that the destination has named for blocked records."""
        self.relinked: dict[str, Entry] = {}
        """Entries whose link has changed after the plan was made."""

    def __iter__(self) -> Generator[Chunk, None, None]:
        if self._content.refers_to_itself:
            for batch in self._changes.batches(self._size):
                yield from self._cut(self._lots(batch), may_wait=True)
        else:
            yield from self._cut(_one_ahead(self._all_lots()), may_wait=True)
        yield from self._children()

    def missing(self, head: Head, token: int) -> Iterator[tuple[Chunk, Update]]:
        """The missing records whose counterparts are to go, each lot with the new standing of the others."""
        last_token = head.complete_runs[-1].token if head.complete_runs else 0
        for batch in self._changes.missing_entries(self._size):
            changes, left = [], []
            for entry, removing in zip(entry_format.from_table(batch), batch["removing"].to_pylist(), strict=True):
                now = self.relinked.get(entry.key, entry)
                if removing:
                    changes.append(Change(entry, "missing", link=now.link, witness=now.witness))
                else:
                    left.append(transitions.left(entry, last_token, token))
            yield Chunk.of(changes), Update.of_each(left)

    def rest(self) -> Iterator[Chunk]:
        """What has waited, once the removals have freed their unique values."""
        while self._blocked:
            blocked, self._blocked = self._blocked[:MOST_TANGLED], self._blocked[MOST_TANGLED:]
            (lot,) = self._lots(self._taken(blocked), most_bytes=2**31)
            yield self._chunk(lot, may_wait=False, was_blocked=True)
            yield from self._children()
        if rest := [number for waiting in self._orphans.values() for number in waiting]:
            yield from self._cut(self._lots(self._taken(rest)), may_wait=False)

    def hold_back(self, chunk: Chunk, changes: Sequence[Change]) -> None:
        entries = [change.entry._replace(link=change.link, witness=change.witness) for change in changes]
        planned = chunk.mapped.select(PLANNED).take([change.index for change in changes])
        self._blocked += self._keep(with_columns(planned, **columns_of(entry_format.to_table(entries))))
        for change in changes:
            self.relinked.pop(change.entry.key, None)
            if change.result and change.result.failure and change.result.failure.field:
                self.blocked_at.add(change.result.failure.field)

    def arrived(self, entries: pa.Table) -> None:
        if self._orphans:
            for key in entries["key"].filter(entries["link"].is_valid()).to_pylist():
                self._ready += self._orphans.pop(key, ())

    def _children(self) -> Iterator[Chunk]:
        while self._ready:
            ready, self._ready = self._ready[: self._size], self._ready[self._size :]
            yield from self._cut(self._lots(self._taken(ready)), may_wait=True)

    def _keep(self, planned: pa.Table) -> range:
        start = sum(map(len, self._kept))
        self._kept.append(planned)
        return range(start, start + len(planned))

    def _taken(self, numbers: Sequence[int]) -> pa.Table:
        if len(self._kept) > 1:
            self._kept = [pa.concat_tables(self._kept).combine_chunks()]
        return self._kept[0].take(pa.array(numbers, pa.int64())).sort_by("row")

    def _all_lots(self) -> Iterator[_Lot]:
        """For another thread. Planning the SQL takes long, so one query maps several chunks."""
        context = self._changes.ledger.context
        with self._changes.ledger.engine.cursor() as engine:
            for text in self._mapper.spec.expression_texts.values():
                bind(engine, context.params, expressions.parse(text).placeholders)
            at_once = max(1, self._spool.rows_in(MAPPED_AT_ONCE_BYTES) // self._size)
            for number, batch in enumerate(self._changes.batches(self._size * at_once)):
                # The destination is idle until the first chunk is ready.
                for some in filter(len, (batch[: self._size], batch[self._size :]) if number == 0 else (batch,)):
                    yield from self._lots(some, engine)

    def _lots(
        self,
        planned: pa.Table | pa.RecordBatch,
        engine: Engine | None = None,
        most_bytes: int | None = None,
    ) -> Iterator[_Lot]:
        whole = pa.table(columns_of(planned.select(PLANNED)) | columns_of(entry_format.whole(planned)))
        for rows in self._spool.lots(whole["row"], most_bytes or self._most_bytes):
            some, whole = whole[: len(rows)], whole[len(rows) :]
            yield _Lot(some, rows, self._content.map(rows.append_column("__planned", some["print"]), engine))

    def _cut(self, lots: Iterator[_Lot], *, may_wait: bool) -> Iterator[Chunk]:
        for lot in lots:
            for start in range(0, len(lot.rows), self._size):
                piece = _Lot(*(table.slice(start, self._size) for table in lot))
                piece = self._without_orphans(piece) if may_wait and self._content.refers_to_itself else piece
                if len(piece.rows):
                    yield self._chunk(piece, may_wait=may_wait)

    def _without_orphans(self, lot: _Lot) -> _Lot:
        if lot.mapped["fault"].null_count == len(lot.rows):
            return lot
        columns = (
            lot.mapped["fault"],
            lot.mapped["parents"],
            lot.mapped["verdict"],
            lot.planned["link"],
            lot.planned["duplicates"],
        )
        parents = [
            next(filter(None, parents or ()), None)
            if fault and fault[0] == RecordCode.MISSING_REFERENCE and not twice and (verdict != "remove" or not link)
            else None
            for fault, parents, verdict, link, twice in zip(*(column.to_pylist() for column in columns), strict=True)
        ]
        waits = pa.array(parents, pa.string()).is_valid()
        for parent, number in zip(filter(None, parents), self._keep(lot.planned.filter(waits)), strict=True):
            self._orphans.setdefault(parent, []).append(number)
        return _Lot(*(table.filter(pc.invert(waits)) for table in lot))

    def _chunk(self, lot: _Lot, *, may_wait: bool, was_blocked: bool = False) -> Chunk:
        planned, rows, mapped = lot
        others = columns_of(mapped)
        values = pa.table({name: others.pop(f"w{number}") for number, name in enumerate(self._content.written)})
        place = self._origins.take(mapped["origin"]), mapped["line"].cast(pa.string()), constant(":", pa.string())
        derived = {
            "origin": pc.binary_join_element_wise(*place, null_handling="skip"),
            "match": only_where(mapped["matchable"], mapped["match"]),
            "next_witness": mapped["match"] if self._witnessed else pa.nulls(len(rows), pa.binary()),
            # A link that has arrived since the plan has changed the fingerprint, and so the digest.
            "digest": only_where(pc.equal(mapped["fingerprint"], planned["print"]), planned["row_digest"]),
        }
        return Chunk(
            planned.select(entry_format.SCHEMA.names),
            pa.table(others | columns_of(planned.select(PLANNED)) | derived),
            marked(values, self._mapper.mapped),
            rows,
            self._mapper.spec.where,
            may_wait,
            was_blocked,
            self.relinked,
        )


def _one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """A thread makes the next item while the caller works on this one."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
