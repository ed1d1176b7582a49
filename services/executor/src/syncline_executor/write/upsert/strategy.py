"""The strategy of the actions that write record by record."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from math import ceil

import pyarrow.compute as pc

from syncline_common.specs.policies import Disable
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description
from syncline_connectors.protocol import Writable
from syncline_executor.columns import among, columns_of, differs, with_columns
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.ledger import NOTHING
from syncline_executor.ledger.update import Update
from syncline_executor.mapping.content import Content
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.mapping.shaping import mapper_with_children, shaped_mapper
from syncline_executor.plan.change_guard import Emptying, may_reach
from syncline_executor.plan.changed_share import check_by_comparing
from syncline_executor.plan.previewed import hold_to_preview
from syncline_executor.schema.target import Target, open_writer
from syncline_executor.source.stage import Staged
from syncline_executor.write.change import Change
from syncline_executor.write.chunk import Chunk
from syncline_executor.write.chunks import Chunks
from syncline_executor.write.disabling import disabling_row
from syncline_executor.write.holders import Holders
from syncline_executor.write.one_way import OneWay, Planned
from syncline_executor.write.proof import Prover
from syncline_executor.write.strategy import PhaseCounts, TransferRun, Written
from syncline_executor.write.upsert.comparing import Comparer
from syncline_executor.write.upsert.delivery import Delivery
from syncline_executor.write.upsert.doubts import settle_doubts
from syncline_executor.write.upsert.keeper import LinkKeeper
from syncline_executor.write.upsert.locating import Locator
from syncline_executor.write.upsert.neighbours import Neighbours
from syncline_executor.write.upsert.preview import Preview
from syncline_executor.write.upsert.review import told_of_links

LOAD = 100_000
"""With more records for a database, the round trips of chunks of the usual size would take a quarter of the time."""


class Upsert(OneWay):
    def __init__(self, run: TransferRun) -> None:
        super().__init__(run)
        if not isinstance(run.destination, Writable):
            raise InvalidTask(f"{run.spec.destination.channel} cannot be written to.")
        writer = open_writer(run.held, run.source, run.destination, run.spec, run.ledger, run.report)
        if (usual := writer.description.usual_chunk) and "chunk_size" not in run.spec.model_fields_set:
            self.spec = self.spec.model_copy(update={"chunk_size": usual})
        if limit := writer.description.chunk_limit:
            self.spec = self.spec.model_copy(update={"chunk_size": min(limit, self.spec.chunk_size)})
        self._prover = Prover(run.ledger.engine, writer)
        self._keeper = LinkKeeper(run.spec, run.ledger, self._prover, run.report, self.passing_warnings)
        self._content: Content | None = None
        self._is_new = isinstance(writer, Target) and not writer.exists

    @property
    def description(self) -> Description:
        return self._prover.writer.description

    @property
    def prover(self) -> Prover:
        return self._prover

    @property
    def found_loss(self) -> bool:
        """Whether the sample of links has shown that the destination was emptied or restored."""
        return bool(self._keeper.warnings)

    def before_reading(self, counts: PhaseCounts) -> str | None:
        thorough = self.run.thorough
        counts["in_doubt"] = settle_doubts(
            self.context, self.ledger, self._prover, self.masking, self.report, again=thorough
        )
        if not thorough:
            return None
        # A source's files are hashed while the destination is asked.
        with ThreadPoolExecutor(1) as thread:
            signing = thread.submit(self.signature)
            self._keeper.before_reading()
        return signing.result()

    def mapper_for(self, staged: Staged) -> Mapper:
        if isinstance(writer := self._prover.writer, Target):
            return shaped_mapper(self.spec, lambda: self.values_of(staged), writer, in_full=staged.in_full)
        return super().mapper_for(staged)

    def remapper_for(self, staged: Staged) -> Mapper:
        if isinstance(writer := self._prover.writer, Target):
            return mapper_with_children(self.spec, self.values_of(staged), writer, creates=False, in_full=False)
        return super().mapper_for(staged)

    def before_planning(self, mapper: Mapper) -> None:
        self._keeper.before_planning(mapper, self.masking)

    def guard_changes(self, planned: Planned) -> None:
        (staged, mapper, changes, _), guard = planned, self.spec.change_guard
        if self.spec.destination.action in ("upsert", "update"):
            if not self.description.can_fetch:
                super().guard_changes(planned)
            elif not (self.options.allow_changes or self._is_new) and may_reach(guard, changes):
                Emptying(changes, staged.spool, mapper, self._content_of(mapper), self._prover.writer).check(guard)
        hold_to_preview(self.ledger, self.report, "remove", changes.removals)

    def guard_share(self, planned: Planned) -> None:
        (staged, mapper, changes, _), size = planned, self.spec.chunk_size
        if self.spec.destination.action == "append" or not self.description.can_fetch:
            super().guard_share(planned)
        elif not self._is_new:
            comparer = self._comparer(mapper)
            chunks = Chunks(changes, staged.spool, mapper, self._content_of(mapper), size)
            with closing(iter(chunks)) as each:
                compared = ((len(chunk.before), *comparer.changes_in(chunk)) for chunk in each)
                check_by_comparing(self.spec.change_guard, changes, self.report, compared)

    def chunks(self, changes: Planned) -> Generator[tuple[Chunk, Update], None, None]:
        """Each with entries that go into the same commit. Removals come late: a renamed key may take a link over."""
        staged, mapper, planned, _ = changes
        if not (planned.due or planned.missing):
            return
        self._prepare(changes)
        content, witnessed = self._content_of(mapper), self._keeper.witnessed
        size = self.spec.chunk_size
        if self._prover.database and planned.due > LOAD and "chunk_size" not in self.spec.model_fields_set:
            size *= 4
            self.report.chunks.total = ceil(planned.due / size) + ceil(planned.missing / size)
        self._chunks = chunks = Chunks(
            planned, staged.spool, mapper, content, size, witnessed=witnessed, scarce=bool(self.description.usual_chunk)
        )
        yield from ((chunk, NOTHING) for chunk in chunks)
        yield from chunks.missing(self.ledger.head, self.context.token)
        yield from ((chunk, NOTHING) for chunk in chunks.rest())

    def write(self, chunk: tuple[Chunk, Update]) -> Written:
        (records, left), locator, dry_run = chunk, self._locator, self.options.dry_run
        locator.begin_chunk()
        if dry_run:
            self._preview.deliver(records)
            lost = None
        elif records.was_blocked:
            lost = self._delivery.untangle(records, self._chunks.blocked_at)
        else:
            lost = self._delivery.deliver(records)
        changes, stop = records.changes, self._delivery.over_quota
        if stop:
            left = left.plus(Update(self._delivery.in_doubt([change for change in changes if change.result is None])))
            changes = [change for change in changes if change.result]
        blocked = [change for change in changes if _is_blocked(change)] if records.may_wait and not dry_run else []
        if blocked:
            self._chunks.hold_back(records, blocked)
        update, before = self._recorder.conclude(
            self.judged([c for c in changes if not (blocked and _is_blocked(c))]), records
        )
        was = columns_of(before.select(["link", "transferred_at"]), "was_")
        moves = with_columns(update.entries.select(["key", "state", "link"]), **was)
        locator.evict_stale_holders(moves.filter(_HAS_NEW_LINK).select(["key", "link"]))
        if not dry_run:
            self._neighbours.removed([change.entry.link or "" for change in changes if _went_missing(change)])
        self.report.counts.created += pc.sum(left.outcomes["changed"]).as_py() or 0
        waiting = [change.entry._replace(link=change.link, witness=change.witness) for change in blocked]
        update = self._with_evicted(update.plus(Update.of(waiting)).plus(left), records)
        self._holders.learn(update.entries)
        self.run.links.learn(update.entries)
        self._chunks.arrived(update.entries)
        return Written(
            update,
            lost,
            answered=self._delivery.answered or any(change.verified or change.link for change in changes),
            relinked=bool(locator.evicted or len(moves.filter(_IS_RELINKED)) or any(map(_is_relinked, blocked))),
            made_again=moves.filter(_WAS_MADE_AGAIN)["key"].to_pylist(),
            stop=stop,
        )

    def judged(self, changes: list[Change]) -> list[Change]:
        """The last word on the results, before they are put on record."""
        return changes

    def finish(self, changes: Planned, counts: PhaseCounts) -> None:
        if isinstance(writer := self._prover.writer, Target):
            writer.complete()
        super().finish(changes, counts)

    def _prepare(self, planned: Planned) -> None:
        spec, ledger, prover, self._mapper = self.spec, self.ledger, self._prover, planned.mapper
        mapper, disabling = planned.mapper, None
        if isinstance(spec.on_missing, Disable):
            disabling = disabling_row(ledger.engine, spec.on_missing.disable, self.description, mapper.values.notation)
        self._recorder = self.recorder_for(planned)
        self._holders, self._neighbours = Holders(ledger, planned.changes.is_selected), Neighbours(ledger, prover)
        self._locator = Locator(prover, spec.destination, mapper.match, self._holders, self._neighbours, self._hidden)
        self._delivery = Delivery(
            ledger, mapper, prover, self._locator, self.run.due, disabling, self._comparer(mapper)
        )
        self._preview = Preview(self._delivery, mapper, self.masking, self.report)

    def _comparer(self, mapper: Mapper) -> Comparer:
        return Comparer(mapper, self._prover.writer, self._content_of(mapper).comparisons)

    def _content_of(self, mapper: Mapper) -> Content:
        self._content = self._content or self.content_for(mapper)
        return self._content

    def _hidden(self, name: str, text: str) -> str:
        """A witness may be of a field that is no longer mapped."""
        inputs = self._mapper.mapped[name].inputs if name in self._mapper.mapped else ()
        return self.masking.hashed(text) if self.masking.covers([name, *inputs]) else text

    def _with_evicted(self, update: Update, chunk: Chunk) -> Update:
        """A record of this chunk that still has a link which another has taken over must lose it too."""
        if not (evicted := self._locator.evicted):
            return update
        before = dict(zip(chunk.before["key"].to_pylist(), chunk.before["link"].to_pylist(), strict=True))
        before |= {change.entry.key: change.entry.link for change in chunk.changes}
        by_key = dict(evicted) | {entry.key: entry for entry in entry_format.from_table(update.entries)}
        for key, now in evicted.items():
            entry = by_key[key]
            if entry is not now and entry.link == before.get(key, entry.link):
                by_key[key] = entry._replace(link=now.link, witness=now.witness, open=entry.present and now.open)
        self._chunks.relinked |= {key: by_key[key] for key in evicted}
        told = set(update.outcomes["key"].to_pylist()) | before.keys()
        notes = told_of_links(self.ledger, [entry for key, entry in evicted.items() if key not in told])
        return Update.of(list(by_key.values()), notes).plus(Update(outcomes=update.outcomes))


_LINKED, _WAS_SENT = pc.field("link").is_valid(), pc.field("was_transferred_at").is_valid()
_HAS_NEW_LINK = _LINKED & (
    among("state", "created")
    | among("state", "modified") & pc.field("was_link").is_valid() & differs("link", "was_link")
)
"""It was created, or its link is made of values that it has changed."""
_IS_RELINKED = _WAS_SENT & _LINKED & differs("link", "was_link")
_WAS_MADE_AGAIN = _WAS_SENT & among("state", "created")


def _is_blocked(change: Change) -> bool:
    """Not while an earlier attempt at it is in doubt, which only its failure can put on record."""
    return bool(change.result and change.result.blocked) and change.owed == change.entry.owed


def _is_relinked(change: Change) -> bool:
    return change.entry.transferred_at is not None and change.link not in (None, change.entry.link)


def _went_missing(change: Change) -> bool:
    return change.verdict == "missing" and bool(change.result and change.result.effect in ("removed", "disabled"))
