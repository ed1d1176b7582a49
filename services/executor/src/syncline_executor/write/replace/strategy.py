"""Decides whether the object must be written, swaps it in, and then puts each record's result on record.

The ledger's head says what the object holds. That note is cleared before a swap and set after it, so a crash in
between makes the next run write the object, even if the source has gone back to what it was.
"""

import hashlib
import json
from collections.abc import Generator
from itertools import chain, count

from syncline_common.codes import RunCode
from syncline_common.stores.ledger_heads import Replaced
from syncline_connectors.capabilities import Draft, Replaceable
from syncline_connectors.errors import ConnectionFailed, InvalidTask, TransientError
from syncline_connectors.fields import Description
from syncline_executor.engine import rows, scalar
from syncline_executor.ledger.ledger import NOTHING
from syncline_executor.ledger.update import Update
from syncline_executor.mapping.content import Content
from syncline_executor.plan.changes import ChangeSet
from syncline_executor.plan.guards import too_many_removals
from syncline_executor.plan.previewed import hold_to_preview
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.write.chunk import Chunk
from syncline_executor.write.chunks import Chunks
from syncline_executor.write.one_way import OneWay, Planned
from syncline_executor.write.replace.holding import old_object_stays, unlink_failing, would_lose
from syncline_executor.write.replace.rendering import fields_of, render
from syncline_executor.write.replace.results import Replacing, previewed, repair_of, with_left_out, with_repaired
from syncline_executor.write.strategy import PhaseCounts, TransferRun, Written


class Replace(OneWay):
    def __init__(self, run: TransferRun) -> None:
        super().__init__(run)
        self.destination = run.spec.destination
        if not isinstance(run.destination, Replaceable):
            raise InvalidTask(f"{self.destination.channel} cannot be written to.")
        if self.options.limit is not None and not self.options.dry_run:
            raise InvalidTask(f"--limit would leave only those records in {self.destination.object}. Add --dry-run.")
        self._replacer = run.destination.replacer(self.destination)

    @property
    def description(self) -> Description:
        return Description(name=self.destination.object, fields=[], open_ended=True)

    def before_reading(self, counts: PhaseCounts) -> str | None:
        if self.capture and not self._replacer.exists():
            self.ledger.commit(captured=None)
        return None

    def chunks(self, changes: Planned) -> Generator[tuple[Chunk, Update], None, None]:
        """The object is swapped in before the first. Each only puts its records' results on record."""
        (staged, mapper, plan, _), report, name = changes, self.report, self.destination.object
        content, self._recorder = self.content_for(mapper), self.recorder_for(changes)
        if not content.written:
            raise InvalidTask(f"The source has no fields, so {name} has none. Give a mapping.")
        self.ledger.engine.execute(
            f'CREATE TABLE listed AS SELECT "row", key, print FROM {plan.records} '
            "WHERE verdict = 'send' AND duplicates IS NULL"
        )
        self._verdict, unchanged = Replacing(name), plan.unchanged
        swapped, lost, exists = False, 0, self._replacer.exists()
        if not exists or self._is_stale(plan, content):
            with self._replacer.draft(fields_of(content), self.context.workdir) as draft:
                refusals = render(self.context, self.ledger, staged.spool, content, draft, typed=self._replacer.typed)
                plan, repair = with_left_out(plan), None
                if exists and not self.options.allow_removals:
                    lost = would_lose(plan, keyed=bool(self.spec.key), in_full=staged.in_full)
                if not lost and (not exists or self._is_stale(plan, content)):
                    repair = repair_of(plan, name, exists=exists)
                    plan = with_repaired(plan, repair) if repair else plan
                    swapped = self._swap(plan, draft, self._holding(plan, content))
            self._verdict = Replacing(None if lost else name, refusals, repair)
        report.counts.neutral -= unchanged - plan.unchanged
        chunks = Chunks(plan, staged.spool, mapper, content, self.spec.chunk_size)
        yield from ((chunk, NOTHING) for chunk in chain(chunks, chunks.rest()))
        yield from chunks.missing(self.ledger.head, self.context.token)
        if lost:
            raise old_object_stays(name, lost)
        if swapped:
            unlink_failing(plan)
        report.chunks.completed = max(report.chunks.completed, int(swapped))

    def write(self, chunk: tuple[Chunk, Update]) -> Written:
        records, left = chunk
        self._verdict.judge(records, one_by_one=self.options.dry_run)
        if self.options.dry_run:
            self.report.preview(previewed(self.context, records.changes))
        update, _ = self._recorder.conclude(records.changes, records)
        return Written(update.plus(left) if self._verdict.name else update)

    def _is_stale(self, plan: ChangeSet, content: Content) -> bool:
        asked_for = (
            f"SELECT EXISTS (FROM {plan.due_records} SEMI JOIN listed USING (key) WHERE why IN ('open', 'renewal'))"
        )
        return plan.ledger.head.replaced != self._holding(plan, content) or bool(scalar(plan.ledger.engine, asked_for))

    def _holding(self, plan: ChangeSet, content: Content) -> Replaced:
        """What the object would hold. The order of its records is no part of that."""
        ((records, prints),) = rows(plan.ledger.engine, "SELECT count(*), sum(print) FROM listed")
        options = self.destination.model_dump(mode="json", exclude_defaults=True, exclude={"channel"})
        digest = hashlib.sha256(json.dumps([options, list(content.written), prints], sort_keys=True).encode())
        return Replaced(object=self.destination.object, records=records, digest=digest.hexdigest()[:32])

    def _swap(self, plan: ChangeSet, draft: Draft, holding: Replaced) -> bool:
        context, ledger, spec = self.context, plan.ledger, self.spec
        before, options = ledger.head.replaced, context.run.options
        expects_all = not (options.allow_removals or options.limit is not None or context.task.transfer.reads_a_part)
        if (
            expects_all
            and before is not None
            and before.object == holding.object
            and too_many_removals(before.records - holding.records, before.records, spec.removal_guard)
        ):
            raise RunFailed(
                RunCode.REMOVAL_GUARD,
                f"{holding.object} would shrink from {before.records:,} records to {holding.records:,}, so nothing "
                "was written. Check that the source is complete and that its records do not fail. "
                "If they should go, run once with --allow-removals.",
            )
        lost = f"SELECT key FROM {ledger.sql} ANTI JOIN listed USING (key) WHERE link IS NOT NULL"
        hold_to_preview(ledger, self.report, "remove", lost)
        if options.dry_run:
            return False
        ledger.kept.watch_file(self._replacer, before, self.report.warn)
        ledger.commit(written=True, replaced=(before or holding).model_copy(update={"digest": None}))
        for attempt in count(1):
            context.check_lease()
            try:
                draft.swap_in()
                break
            except (TransientError, ConnectionFailed):
                if attempt > spec.retries:
                    raise
                context.wait(context.settings.delay_before(attempt + 1))
        ledger.commit(replaced=holding)
        return True
