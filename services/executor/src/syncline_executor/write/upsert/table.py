"""The strategy for one table of many. It keeps to the foreign keys, and notes how it left both sides."""

from collections.abc import Generator, Mapping
from dataclasses import replace

from syncline_common.stores.ledger_heads import TableRead
from syncline_common.stores.run_models import Counts
from syncline_common.tables import order
from syncline_common.tables.parts import Pass
from syncline_connectors.capabilities import ChecksReferences, SignsItems, SignsTables
from syncline_connectors.structure import Defining
from syncline_executor.ledger import transitions
from syncline_executor.ledger.update import Update
from syncline_executor.source.stage import Staged
from syncline_executor.write.change import Change, Result
from syncline_executor.write.chunk import Chunk
from syncline_executor.write.one_way import Planned
from syncline_executor.write.strategy import PhaseCounts, TransferRun
from syncline_executor.write.upsert.strategy import Upsert

_FOR_A_PARENT = Result("absent", reason="It waits for a row that it refers to, or for one to stop referring to it.")
_FOR_A_REMOVAL = Result("absent", reason="It waits for the removal of a row that has one of its unique values.")


def signature_of_file(source: SignsItems) -> str:
    """Of what the connection has signed last."""
    return b"".join(source.signed_items().values()).hex()


class TableUpsert(Upsert):
    def __init__(self, run: TransferRun) -> None:
        assert run.context.task.table is not None
        self.role, self.part = run.context.task.table, run.context.run.part or Pass()
        if any(run.ledger.unsettled("status = 'waiting'", size=1)):
            # The next pass depends on every one of them having had its turn.
            run = replace(run, due=replace(run.due, retry=f"(status = 'waiting' OR {run.due.retry})", retry_limit=None))
        super().__init__(run)
        if self.spec.removal_guard.percent == 100:  # a work table may well be emptied
            self.options = self.options.model_copy(update={"allow_removals": True})
        self._left = dict.fromkeys((order.WAITING, order.STUCK, order.POSTPONED), 0)
        # A signature takes a scan of the table, which following the log is there to spare.
        self._signs = bool(self.role.shape) and self.context.store.lasts and not self.capture
        self._read: Mapping[str, str] = {}
        self._leaves_removals = False
        if self._signs and isinstance(run.source, SignsTables):
            self._read = run.source.sign_reads()

    def before_reading(self, counts: PhaseCounts) -> str | None:
        signature, last = super().before_reading(counts), self.ledger.head.table
        if last and last.destination and self.role.shape and not self.capture:
            self.after_looking(last, edited=last.destination != self._destination_signature())
        return signature

    def after_looking(self, last: TableRead, *, edited: bool) -> None:
        """A few rows that are edited, or gone by a cascade, escape the sample of links."""
        destination = self.spec.destination
        verifies_all = self.options.purpose == "verify" and not self.options.sample
        if edited and not verifies_all and destination.action == "upsert" and not destination.drained:
            self.ledger.change(transitions.restarted, "present AND NOT open AND held IS NULL AND status = 'synced'")
            self.report.warn(f"Something else has changed {destination.object}, so every row is compared again.")
        # If this run breaks off, its own writes must not look like another's.
        self.ledger.commit(table=last.model_copy(update={"source": None, "destination": None}))

    def stage(self, counts: PhaseCounts) -> Staged | None:
        staged = super().stage(counts)
        if staged is None and (last := self.ledger.head.table):
            self._remember(last.fields, self.report.counts, whole="not_parsed" in counts or "by_key" in counts)
        return staged

    def chunks(self, changes: Planned) -> Generator[tuple[Chunk, Update], None, None]:
        if self.part.unchecked:
            # Any other may have a parent that is not there yet.
            planned = changes.changes
            stuck = f"why = 'retry' AND key IN (SELECT key FROM {planned.entries} WHERE status = 'waiting')"
            self.ledger.engine.execute(f"DELETE FROM {planned.due_records} WHERE ({stuck}) IS NOT TRUE")
            self._lift_foreign_keys()
        for chunk, left in super().chunks(changes):
            yield chunk, left.plus(self._postponed(chunk))

    def judged(self, changes: list[Change]) -> list[Change]:
        """A removal that is left out keeps the entry that it had."""
        kept, patient = [], not self.part.last
        for change in changes:
            result, entry = change.result, change.entry
            again = entry.status if entry.fingerprint == change.fingerprint else None
            if result and result.orphan and patient and change.verdict == "missing" and self.part.removals == "marked":
                self._left[order.POSTPONED] += 1
                continue
            # Run alone, the table has no last pass.
            may_wait = again != "failed" and (again != "waiting" or self.context.run.part is not None)
            passes = result and ((result.orphan and patient) or (result.blocked and self._left[order.POSTPONED]))
            if result and passes and may_wait and change.verdict == "send":
                change.result = _FOR_A_PARENT if result.orphan else _FOR_A_REMOVAL
                self._left[order.WAITING] += 1
                self._left[order.STUCK] += again == "waiting"
            kept.append(change)
        return kept

    def finish(self, changes: Planned, counts: PhaseCounts) -> None:
        # An unchecked pass has left records out, so neither the cursor nor the read counts.
        if not self.part.unchecked:
            super().finish(changes, counts)
        counts |= {what: count for what, count in self._left.items() if count}
        if waiting := self._left[order.WAITING]:
            self.report.warn(f"Records that wait for rows of other tables, and are tried by the next run: {waiting:,}.")
        whole = changes.changes.sees_absences and not (
            self.part.unchecked or self.leaves_records or any(self._left.values())
        )
        records, excluded = changes.changes.counted()
        read = Counts(read=self.report.counts.read, neutral=records, skipped=excluded)
        self._remember(list(changes.mapper.mapped), read, whole=whole)

    @property
    def postpones(self) -> bool:
        return self._leaves_removals or bool(self._left[order.POSTPONED])

    def _postponed(self, chunk: Chunk) -> Update:
        """Takes out the removals that must wait. A row that was missing before the children were read has none."""
        if self.part.removals == "now":
            return Update()
        missing = [change for change in chunk.changes if change.verdict == "missing"]
        later = [change.entry for change in missing if self.part.removals == "later" or change.entry.present]
        if not later:
            return Update()
        keys, head = {entry.key for entry in later}, self.ledger.head
        chunk.changes = [change for change in chunk.changes if change.entry.key not in keys]
        # One that went missing after the children were read is the next run's.
        self._left[order.POSTPONED] += len(later) * (self.part.removals == "later")
        last_token = head.complete_runs[-1].token if head.complete_runs else 0
        self._leaves_removals = True
        return Update.of_each(
            [transitions.left(each, last_token, self.context.token) for each in later if each.present]
        )

    def _lift_foreign_keys(self) -> None:
        """Only where Syncline has made every table that is concerned."""
        destination, name = self.run.destination, self.spec.destination.object
        if isinstance(destination, ChecksReferences) and isinstance(destination, Defining):
            own = destination.definition(name)
            referring = [it for it in destination.definitions() if any(k.parent == own.name for k in it.foreign_keys)]
            if all(table.made for table in (own, *referring)):
                self.run.held.enter_context(destination.unchecked(name))

    def _remember(self, fields: list[str], counts: Counts, *, whole: bool) -> None:
        source = self._read.get(self.spec.source.object or "")
        if self._signature and isinstance(self.run.source, SignsItems):
            source = signature_of_file(self.run.source)
        if self.capture and (captured := self.ledger.head.captured):
            source, counts = None if captured.compare_at else captured.stamp, Counts()
        undone = self._leaves_removals or self.report.counts.failed or any(self.ledger.unsettled(size=1))
        # Only a run can tell that a lookup has changed.
        undone = undone or any(lookup.channel for lookup in self.spec.lookups.values())
        undone = undone or any(
            change.state != "done" for change in self.report.schema_changes if change.kind != "not_copied"
        )
        read = TableRead(
            token=self.context.token,
            shape=self.role.shape,
            source=source if whole and not undone else None,
            destination=self._destination_signature() if self._signs else None,
            fields=fields,
            counts=counts,
        )
        self.ledger.commit(table=read)

    def _destination_signature(self) -> str | None:
        destination, name = self.run.destination, self.spec.destination.object
        return destination.table_signatures([name]).get(name) if isinstance(destination, SignsTables) else None
