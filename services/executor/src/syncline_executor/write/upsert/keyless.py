"""The strategy for a table without a key. A row's content is its key, and equal rows are numbered.

New rows are appended. Nothing addresses one row in the destination, so when some must go, the table is filled again
with those that stay, in one transaction.
"""

from collections.abc import Generator, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from syncline_common.codes import RunCode
from syncline_common.specs.source import Source
from syncline_common.stores.ledger_heads import TableRead
from syncline_common.stores.run_items import Previewed
from syncline_common.stores.run_models import Counts
from syncline_connectors.capabilities import Refillable
from syncline_connectors.errors import InvalidTask, ObjectNotFound
from syncline_connectors.protocol import Readable, ReadRequest
from syncline_connectors.structure import Defining
from syncline_executor.columns import repeated
from syncline_executor.engine import scalar
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.ledger import NOTHING
from syncline_executor.ledger.update import Update
from syncline_executor.plan.changes import ChangeSet
from syncline_executor.plan.guards import too_many_removals
from syncline_executor.plan.previewed import hold_to_preview
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.write.change import Change, Result
from syncline_executor.write.chunk import Chunk
from syncline_executor.write.chunks import MAPPED_AT_ONCE_BYTES
from syncline_executor.write.json_marks import marked
from syncline_executor.write.one_way import Planned
from syncline_executor.write.strategy import PhaseCounts, Written
from syncline_executor.write.upsert.table import TableUpsert

_REFILLING = "refilling"
"""In place of the destination's signature, so that a run which breaks off is followed by another filling."""


class Keyless(TableUpsert):
    _edited = _has_strangers = _refills = False

    def before_reading(self, counts: PhaseCounts) -> str | None:
        signature, ledger = super().before_reading(counts), self.ledger
        if self._edited or not ledger.head.written or any(ledger.unsettled("open", size=1)):
            if not self._is_empty():
                self._has_strangers = not (ledger.head.written or self.context.compares)
            elif ledger.head.written:
                ledger.change(lambda it: (it._replace(status="new", open=it.present), None), "status = 'synced'")
                self._edited = False
        return None if self._edited or self._has_strangers else signature

    def distrust(self) -> None:
        """The table has rows that do not belong there."""
        self._edited = True

    def after_looking(self, last: TableRead, *, edited: bool) -> None:
        self._edited = edited
        if not edited:
            super().after_looking(last, edited=False)

    def guard_changes(self, planned: Planned) -> None:
        super().guard_changes(planned)
        changes, name = planned.changes, self.spec.destination.object
        self._has_strangers |= bool(self.held and self.held.replaced)
        if self._has_strangers and not (changes.complete and (self.options.allow_removals or self._is_ours())):
            raise RunFailed(
                RunCode.REMOVAL_GUARD,
                f"{name} has rows already, and without a key they cannot be matched, so nothing was written. "
                "Name a key, or empty it. To replace its rows, run once with --allow-removals.",
            )
        if not changes.complete:
            return
        gone = self._count(_gone(changes))
        unsure = self._has_strangers or bool(changes.reasons.get("open"))
        if self.role.mirrors:
            self._refills = unsure or self._edited or bool(gone)
            self._guard_size(changes, gone)
        else:
            self._refills = self._has_strangers or self._can_refill_and_keep(planned, gone, unsure=unsure)
        if self._refills:
            hold_to_preview(self.ledger, self.report, "remove", _gone(changes))

    def chunks(self, changes: Planned) -> Generator[tuple[Chunk, Update], None, None]:
        if self._refills:
            self.report.counts.removed += self.held.replaced if self.held else 0
            self._prepare(changes)
            if not self.options.dry_run:
                self._refill(changes)
            for batch in changes.changes.missing_entries(self.spec.chunk_size):
                gone = [entry for entry in entry_format.from_table(batch) if entry.status == "synced"]
                if self.options.dry_run:
                    self.report.preview([Previewed(key=entry.key, action="remove") for entry in gone])
                if gone:
                    yield Chunk.of([Change(entry, "missing", result=Result("removed")) for entry in gone]), NOTHING
        yield from super().chunks(changes)

    def write(self, chunk: tuple[Chunk, Update]) -> Written:
        """A record that was written is there, even if it was restarted, or has come back to the source."""
        records, left = chunk
        if records.changes and all(change.verdict == "missing" for change in records.changes):
            return Written(self._recorder.conclude(records.changes)[0].plus(left))
        if len(records.plain):
            was_written = pc.equal(records.before["status"], "synced").fill_null(False).take(records.plain["index"])
            there = records.split(pc.and_(was_written, pc.equal(records.plain["verdict"], "send")))
            records.settle(there, repeated("equal", pa.string(), len(there)))
        return super().write(chunk)

    def _guard_size(self, changes: ChangeSet, gone: int) -> None:
        """A row that has changed is one that is gone and one that is new."""
        replaced = self.held.replaced if self.held else 0
        held = replaced or self._count(f"FROM {changes.entries} WHERE status = 'synced'")
        after = self._count(f"FROM {changes.records} WHERE verdict = 'send'")
        if (
            (gone or replaced)
            and not self.options.allow_removals
            and too_many_removals(held - after, held, self.spec.removal_guard)
        ):
            raise RunFailed(
                RunCode.REMOVAL_GUARD,
                f"{self.spec.destination.object} would shrink from {held:,} rows to {after:,}, so nothing was written. "
                "Check that the source is complete. If they should go, run once with --allow-removals.",
            )

    def _can_refill_and_keep(self, planned: Planned, gone: int, *, unsure: bool) -> bool:
        """Only the destination has the rows that have left the source. Other columns give every row another key."""
        changes, last, name = planned.changes, self.ledger.head.table, self.spec.destination.object
        reshaped = last is not None and set(last.fields) != set(planned.mapper.mapped)
        kept = self._count(f"FROM {changes.entries} WHERE status = 'synced' AND NOT present")
        if reshaped and gone > kept:
            if (kept or gone > changes.reasons.get("new", 0)) and not self.options.allow_removals:
                raise RunFailed(
                    RunCode.REMOVAL_GUARD,
                    f"The columns of {name} have changed. It has no key, so it must be loaded again, and would lose "
                    "the rows that have left the source. To go ahead, run once with --allow-removals.",
                )
            return True
        if gone and self._count(f"FROM {changes.entries} WHERE open AND status = 'new'"):
            self.report.warn(f"{name} has no key, so after an interrupted write it may hold some rows twice.")
        return not gone and (unsure or (last is not None and last.destination == _REFILLING))

    def _refill(self, planned: Planned) -> None:
        destination, last = self.run.destination, self.ledger.head.table
        if not isinstance(destination, Refillable):
            raise InvalidTask(f"{self.spec.destination.channel} cannot remove rows without a key. Name one.")
        fields = last.fields if last else list(planned.mapper.mapped)
        note = TableRead(token=0, shape="", source=None, destination=_REFILLING, fields=fields, counts=Counts())
        self.ledger.commit(written=True, table=note, last_read=None)
        self.context.check_lease()
        destination.refill(self.spec.destination.object, self._staying(planned))

    def _staying(self, planned: Planned) -> Iterator[pa.Table]:
        staged, mapper, changes, _ = planned
        content, written = self._content_of(mapper), f"SELECT key FROM {changes.entries} WHERE status = 'synced'"
        query = f"""SELECT "row", print FROM {changes.records} WHERE verdict = 'send' AND key IN ({written})"""
        size = min(self.spec.chunk_size * 4, max(1, staged.spool.rows_in(MAPPED_AT_ONCE_BYTES)))
        for batch in self.ledger.snapshot(f'{query} ORDER BY "row"', size):
            self.context.checkpoint()
            mapped = content.map(staged.spool.take(batch["row"].to_pylist()).append_column("__planned", batch["print"]))
            if mapped["fault"].null_count < len(mapped):
                message = next(filter(None, mapped["fault"].to_pylist()))[1]
                raise RunFailed(RunCode.RECORDS_FAILED, f"A row that was written before now fails: {message}")
            values = {name: mapped[f"w{number}"] for number, name in enumerate(content.written)}
            yield marked(pa.table(values), mapper.mapped)

    def _is_empty(self) -> bool:
        destination, to = self.run.destination, self.spec.destination
        if not isinstance(destination, Readable):
            return True
        request = ReadRequest(Source(channel=to.channel, object=to.object), self.context.workdir, uses=lambda _: False)
        try:
            with destination.read(request) as reading:
                return not any(batch.rows.num_rows or batch.bad_rows for batch in reading.batches)
        except ObjectNotFound:
            return True

    def _is_ours(self) -> bool:
        """Then its rows are an earlier copy's."""
        destination = self.run.destination
        made = isinstance(destination, Defining) and destination.definition(self.spec.destination.object).made
        return self.role.mirrors and made

    def _count(self, query: str) -> int:
        return int(scalar(self.ledger.engine, f"SELECT count(*) FROM ({query})"))


def _gone(changes: ChangeSet) -> str:
    """A query for the keys of the destination's rows that do not belong there any more."""
    belonging = f"SELECT key FROM {changes.records} WHERE verdict = 'send'"
    return f"SELECT key FROM {changes.entries} WHERE status = 'synced' AND key NOT IN ({belonging})"
