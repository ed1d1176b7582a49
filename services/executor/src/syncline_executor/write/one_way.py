"""How the actions that write only to the destination read and plan."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from math import ceil
from typing import Any, NamedTuple

from syncline_common.specs.masking import masked_fields
from syncline_common.stores.ledger_heads import Filled, KnownFiles
from syncline_connectors.capabilities import Queue, SignsItems
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description
from syncline_connectors.protocol import Keys, Readable
from syncline_connectors.systems.webhook import Sender
from syncline_executor.ledger.complete_runs import with_this_run
from syncline_executor.mapping.content import Content
from syncline_executor.mapping.equal_rows import number_equal_rows
from syncline_executor.mapping.made_from import made_from
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.mapping.query import Query
from syncline_executor.mapping.usage import Uses, used
from syncline_executor.mapping.values import Values
from syncline_executor.mapping.versions import remember_versions
from syncline_executor.plan.approved import approved_part
from syncline_executor.plan.assertions import assert_destination, assert_source
from syncline_executor.plan.change_guard import check_filled, empty_fields, filled_now
from syncline_executor.plan.changed_share import check_by_ledger, may_change_too_many
from syncline_executor.plan.changes import ChangeSet, plan
from syncline_executor.plan.held import Held, compared
from syncline_executor.plan.known_files import FEWEST_FILES, MOST_FILES, Parsed, Tally, known_files, tallies_of
from syncline_executor.plan.previewed import hold_to_preview
from syncline_executor.plan.records import map_rows
from syncline_executor.plan.sifting import Sieve, Sifter, digests_for
from syncline_executor.plan.vanished import Vanishing
from syncline_executor.ports.context import RunContext
from syncline_executor.source import by_key
from syncline_executor.source.absences import has_absences, read_again
from syncline_executor.source.capture import MOST_FIELDS, Capture
from syncline_executor.source.file_ends import FileEnds
from syncline_executor.source.inbox import Inbox
from syncline_executor.source.incremental import highest_position
from syncline_executor.source.lookups import Lookups
from syncline_executor.source.queues import acknowledge
from syncline_executor.source.stage import Staged, fail_cut_rows, stage
from syncline_executor.source.transform import Transformed
from syncline_executor.source.unchanged import circumstances, remembered, repeated_read, signature_of
from syncline_executor.values.digests import salt_of
from syncline_executor.values.masking import Masking
from syncline_executor.write.correcting import Corrector
from syncline_executor.write.recorder import Recorder
from syncline_executor.write.searched import note_searched
from syncline_executor.write.strategy import PhaseCounts, TransferRun

FEWEST_TO_SIFT = 100
"""Fewer rows are mapped sooner than the sieve's queries are planned."""


class Planned(NamedTuple):
    staged: Staged
    mapper: Mapper
    changes: ChangeSet
    position: str | None
    """The highest value of the cursor's field."""


class OneWay(ABC):
    """All of a `Strategy` but its chunks and their writing."""

    written_to = "The destination"

    def __init__(self, run: TransferRun) -> None:
        self.run, self.context, self.spec, self.ledger, self.report = run, run.context, run.spec, run.ledger, run.report
        self.masking = Masking(run.context.vault, run.context.run.workspace, masked_fields(run.spec))
        self.options, self._inbox, self._ends = run.context.run.options, Inbox(run.context), FileEnds(run.ledger)
        self.passing_warnings: list[str] = []
        """They are about this run alone, and not about what it read."""
        self.held: Held | None = None
        self.leaves_records = False
        """An approved run has left some for the next, which must read all that this one did."""
        self._signature: str | None = None
        self._unparsed: dict[str, Tally] = {}
        self._filled: Filled | None = None
        self._vanishing: Vanishing | None = None
        self.capture = Capture.of(run.context, run.spec, run.source, has_waited=not run.thorough)
        source = self._inbox if isinstance(run.source, Sender) else run.source
        if not isinstance(source, Readable):
            raise InvalidTask(f"{run.spec.source.channel} cannot be read.")
        self._follows = bool(run.spec.source.incremental or self.capture)
        self.lookups = Lookups(run.context, run.spec, run.ledger, run.report, run.held)
        transformed = Transformed(source, run.context, run.links, self.masking, self._ends, self.lookups)
        self._source: Readable = transformed if run.spec.transform else source

    @property
    @abstractmethod
    def description(self) -> Description: ...

    def before_reading(self, counts: PhaseCounts) -> str | None:
        """Gives the source's signature, if an unchanged source need not be parsed."""
        return None

    def signature(self) -> str | None:
        return (
            signature_of(self.context, self.spec, self._source, self.description) if self.context.store.lasts else None
        )

    def stage(self, counts: PhaseCounts) -> Staged | None:
        """None if the source is as it was, or nothing waits in it."""
        context, spec, ledger, report, run = self.context, self.spec, self.ledger, self.report, self.run
        self._signature = self.before_reading(counts)
        self._followed = run.links.relinks(spec) if self._follows else 0
        catches_up = self._follows and run.thorough and context.keys is None and self.options.limit is None
        if (catches_up and self.lookups.have_changed()) or self._followed != ledger.head.followed:
            # Records that have not changed may refer to a link, or to a looked-up row, that has.
            options = self.options.model_copy(update={"full": True})
            context = replace(context, run=context.run.model_copy(update={"options": options}))
        keys = None if context.run.options.full else self._keys()
        if keys and not keys.values:
            counts["by_key"] = 0
            return None
        if not run.earlier and (last := repeated_read(context, self._signature, ledger, run.due)):
            report.counts, report.warnings, counts["not_parsed"] = last.counts, last.warnings, last.counts.read
            ledger.commit(complete_runs=with_this_run(context, ledger.head))
            assert_destination(spec, run.destination, context.params)
            return None
        if self.capture and not keys:
            report.warn(*self.capture.warnings(ledger.head))
        staged = self._staged(context, keys)
        if staged.asked:
            counts["by_key"] = len(staged.asked.values)
        if unparsed := sum(tally.rows for tally in self._unparsed.values()):
            counts["not_parsed"] = unparsed
        counts["read"] = report.counts.read = report.counts.read + unparsed
        if self.options.limit is None and (staged.in_full or not keys):
            assert_source(spec, staged.read + unparsed)
        if staged.idle or (self._ends.warnings and not self._can_go_on_in_doubt(staged)):
            counts |= staged.work_list.settle(ledger, None, staged.spool, staged.read)
            self._inbox.discard_read()
            if isinstance(run.source, Queue):
                # Messages that gave no record are not to be read again.
                if staged.bookmark not in (None, ledger.head.cursor):
                    ledger.commit(cursor=staged.bookmark)
                report.more_waits = acknowledge(run.source, ledger, None)
            return None
        return staged

    def plan(self, rows: Staged, counts: PhaseCounts) -> Planned:
        spec, report, staged, mapper = self.spec, self.report, rows, self.mapper_for(rows)
        self._vanishing = vanishing = self._vanishing_of(staged, mapper)
        if has_absences(staged, mapper, self.ledger) or (staged.paged and vanishing and vanishing.lacks_any()):
            staged = read_again(self.context, self._source, staged, self.ledger)
            mapper = self.mapper_for(staged)
            self._vanishing = self._vanishing_of(staged, mapper)
        report.warn(*mapper.warnings)
        self.before_planning(mapper)
        changes = self._changes(staged, mapper)
        run, task = self.run, self.context.task
        corrector = Corrector({task.source_channel_uid: run.source, task.channel_uid: run.destination}, self.ledger)
        while changes.due and run.links.prove(f'SELECT "row" FROM {changes.due_records}', corrector):
            mapper = self.mapper_for(staged)
            changes = self._changes(staged, mapper)
        if self.context.run.exact:
            whole, changes = changes, approved_part(changes, mapper, report, is_live=self._is_live(staged))
            self.leaves_records = changes is not whole
        if self._vanishing and self.context.store.lasts:
            changes = replace(changes, amended=self._vanishing.joined)
        counts |= {"looked_up": self.lookups.rows_read} if spec.lookups else {}
        counts |= changes.reasons | {"unchanged": changes.unchanged, "missing": changes.missing}
        return Planned(staged, mapper, changes, highest_position(spec, mapper.values, staged.present_time))

    def before_planning(self, mapper: Mapper) -> None:  # noqa: B027
        """The last chance to correct the ledger."""

    def guard(self, changes: Planned) -> None:
        staged, mapper, planned, _ = changes
        spec, report = self.spec, self.report
        self.guard_changes(changes)
        if not self.options.allow_changes and may_change_too_many(spec.change_guard, planned, report):
            self.guard_share(changes)
        if self.options.allow_changes and spec.change_guard.changed_percent is not None:
            changed = f"SELECT key FROM {planned.due_records} WHERE why = 'changed'"
            hold_to_preview(self.ledger, report, "change", changed)
        if self.options.allow_changes and mapper.mapped:
            # A field that was empty already does no harm, even if its record has become due since the dry run.
            emptied = empty_fields(planned, mapper, only_due=not self.options.dry_run)
            hold_to_preview(self.ledger, report, "empty", emptied)
        if (staged.in_full or staged.request.keys) and not planned.sees_absences and spec.on_missing != "keep":
            report.warn("Some rows could not be read, so no record counts as missing, and none is removed.")
        self.run.count_unchanged(planned.unchanged, planned.resting, planned.resting_failures)
        report.chunks.total = ceil(planned.due / spec.chunk_size) + ceil(planned.missing / spec.chunk_size)

    def guard_changes(self, planned: Planned) -> None:
        """Where the destination cannot be asked, the ledger counts the filled fields."""
        staged, mapper, changes, _ = planned
        before = self.ledger.head.filled
        if staged.in_full and (not before or changes.due or changes.missing):
            self._filled = filled_now(changes, mapper)
            if before and not self.options.allow_changes:
                check_filled(self.spec.change_guard, before, self._filled, changes.missing)

    def guard_share(self, planned: Planned) -> None:
        check_by_ledger(self.spec.change_guard, planned.changes, self.report, keyed=bool(self.spec.key))

    def content_for(self, mapper: Mapper) -> Content:
        is_read = self.context.outcomes.traced or self.options.dry_run or self.spec.debug
        return Content(mapper, self.masking, traced=is_read)

    def recorder_for(self, planned: Planned) -> Recorder:
        staged = planned.staged
        return Recorder(self.ledger, planned.mapper, staged.spool, self.masking, self.report, staged.keeps_payloads)

    def finish(self, changes: Planned, counts: PhaseCounts) -> None:
        staged, mapper, planned, position = changes
        spec, ledger, report = self.spec, self.ledger, self.report
        if self.leaves_records:
            return
        note_searched(planned, mapper, staged.spool)
        planned.store_digests()
        if self._vanishing:
            report.warn(*self._vanishing.store(spec.removal_guard, report.loop.value if report.loop else None))
        head: dict[str, Any] = {"last_read": None} | made_from(ledger.head, self.context.task.version, mapper)
        # Only a read can list a row that failed without a key, so a run with failures is never remembered.
        if self._signature and planned.complete and not (report.counts.failed or planned.resting_failures):
            records, excluded = (count + staged.skipped for count in planned.counted())
            head["last_read"] = remembered(self._signature, records, excluded, report, self.passing_warnings)
        if (salt := planned.source.salt) is not None:
            head["salts"] = [*(other for other in ledger.head.salts if other != salt), salt][-2:]
        if known := self._known_files(staged):
            head["known_files"] = known
        if staged.cursor and self.options.limit is None:
            head |= staged.cursor.after(position, staged.present_time)
        if self.options.limit is None:
            head |= {"followed": self._followed, "filled": self._filled or ledger.head.filled}
        if staged.bookmark is not None:
            head["cursor"] = staged.bookmark
        if planned.complete:
            head["complete_runs"] = with_this_run(self.context, ledger.head)
        if self.capture and self.context.keys is None and not self.postpones:
            head["captured"] = self.capture.after(ledger.head, staged, self.description, sound=planned.sees_absences)
        if staged.pushed and spec.mapping is None:
            head["message_fields"] = [field.name for field in staged.spool.fields][:MOST_FIELDS]
        if spec.source.version:
            report.warn(*remember_versions(ledger, spec.source.version))
        ledger.commit(**head, **self.lookups.after(in_full=staged.in_full))
        if isinstance(self.run.source, Queue):
            report.more_waits = acknowledge(self.run.source, ledger, mapper)
        self._inbox.discard_read()
        counts |= staged.work_list.settle(ledger, mapper, staged.spool, staged.read)
        report.read_all = staged.in_full

    @property
    def postpones(self) -> bool:
        """Whether removals are left to a later pass, which then needs the same keys from the log."""
        return False

    def mapper_for(self, staged: Staged) -> Mapper:
        return Mapper(self.spec, self.values_of(staged), self.description)

    def remapper_for(self, staged: Staged) -> Mapper:
        """For rows that are only judged, and so shape no table."""
        return self.mapper_for(staged)

    def _uses(self, staged: Staged) -> Uses:
        return used(self.spec, self.description) if self.spec.write_back else staged.request.uses

    def values_of(self, staged: Staged) -> Values:
        query = Query(self.ledger.engine, data=staged.spool, size=staged.spool.size)
        fields, uses = staged.spool.fields, self._uses(staged)
        values = Values(
            query,
            fields,
            self.spec.source,
            self.run.links,
            self.masking,
            staged.lacking,
            uses,
            keeps_codes=self.context.keeps_codes,
        )
        self.lookups.join(values, staged.spool.size)
        return values

    def _is_live(self, staged: Staged) -> bool:
        source = self.spec.source
        moves_on = source.incremental or source.capture or source.consume or staged.pushed or self.context.task.table
        return bool(moves_on and self.spec.key) and self.spec.destination.action != "replace"

    def _vanishing_of(self, staged: Staged, mapper: Mapper) -> Vanishing | None:
        turn = self.context.turn
        return Vanishing(self.ledger, mapper, staged.slice, turn) if staged.slice and turn else None

    def _keys(self) -> Keys | None:
        """Those to read. None: all."""
        context, spec, capture = self.context, self.run.spec, self.capture
        if context.keys is not None:
            asked = by_key.parts_of(context.keys, spec) if by_key.can_read_by_key(spec) else None
        else:
            asked = capture.keys(self.ledger.head, self.description) if capture else None
        return None if asked is None else by_key.with_due(asked, spec, self.ledger, self.run.due)

    def _staged(self, context: RunContext, keys: Keys | None) -> Staged:
        """Without the files that need not be parsed, if that proves to make no difference."""
        ledger, report, files, known = self.ledger, self.report, self._files(), self.ledger.head.known_files
        read = partial(stage, context, self.spec, self._source, self.description, ledger, keys=keys)
        unparsed, warnings = {} if self.options.full else tallies_of(files, known), report.warnings
        if len(unparsed) == len(files):
            unparsed.pop(next(iter(files), ""), None)  # one file has to tell the fields
        if self._signature:
            ledger.begin_fetching()
        staged = read(self._ends, self.run.due, self.masking, report, unparsed)
        if not (known and unparsed):
            return staged
        parsed = self._parsed(staged)
        if parsed and parsed.shape == known.shape and parsed.are_completed_by(unparsed):
            self._unparsed = unparsed
            self._ends.remember(files)
            return staged
        self._ends, report.warnings = FileEnds(ledger), warnings
        return read(self._ends, self.run.due, self.masking, report, again=True)

    def _files(self) -> Mapping[str, bytes]:
        """The signature of each, if the task can leave some unparsed. A count of filled fields takes all rows."""
        counts_filled = self.spec.destination.action in ("upsert", "update") and not self.description.can_fetch
        if counts_filled or not (self._signature and isinstance(self._source, SignsItems)):
            return {}
        files = self._source.signed_items()
        if not FEWEST_FILES <= len(files) <= MOST_FILES:
            return {}
        # Under other settings, the same bytes may hold bad rows.
        salt = salt_of(circumstances(self.spec, self.description)).to_bytes(8)
        return {name: blake2b(signed, digest_size=16, salt=salt).digest() for name, signed in files.items()}

    def _parsed(self, staged: Staged) -> Parsed | None:
        """It has a mapper of its own, which makes no table or column."""
        if not staged.items:
            return None
        with suppress(InvalidTask):
            mapper = Mapper(self.spec, self.values_of(staged), self.description)
            Content(mapper, self.masking)  # adds the checks to the query
            for name, value in mapper.mapped.items():
                mapper.values.written(mapper.fields[name], value, hasty=False)
            if digests := digests_for(mapper, self.context.params):
                task = circumstances(self.spec, self.description)
                return Parsed(task, staged, mapper, digests, self.ledger, self.run.due)
        return None

    def _known_files(self, staged: Staged) -> KnownFiles | None:
        parsed = self._parsed(staged) if (files := self._files()) else None
        if parsed is None or parsed.shape is None:
            return None
        return known_files(parsed.shape, files, self._unparsed | parsed.tallies())

    def _can_go_on_in_doubt(self, staged: Staged) -> bool:
        """Fails what a cut may have hit. `replace` would drop it and all after it from the object, and so waits."""
        query = self.mapper_for(staged).query
        if not self.spec.key:
            number_equal_rows(query, self.ledger, staged.read, by_origin=False)
        cut = self._ends.changed_last_rows(query.over())
        fail_cut_rows(staged, cut, self.report)
        return self.spec.destination.action != "replace" or not (cut or self._ends.hides_records(query.over()))

    def _changes(self, staged: Staged, mapper: Mapper) -> ChangeSet:
        if not self.spec.key:
            if self.spec.secret_keys != self.ledger.head.secret_keys:
                self.ledger.commit(secret_keys=self.spec.secret_keys)
            number_equal_rows(mapper.query, self.ledger, staged.read, by_origin=staged.pushed)
        ledger, due = self.ledger, self.run.due
        if self.context.compares:
            self.held = compared(ledger, mapper, staged, self.run.destination, can_fetch=self.description.can_fetch)
        if self.held:
            self.report.warn(*self.held.warnings)
        sieve: Sifter | None = self.held
        # A replaced object is rendered from all rows.
        sifts = staged.in_full and self.spec.destination.action != "replace" and not self.context.compares
        digests = digests_for(mapper, self.context.params) if sifts else None
        pays = staged.read >= FEWEST_TO_SIFT or staged.request.left_out or self.context.library.digest
        if digests and pays and digests.salt in ledger.head.salts and not self.options.full:
            sieve = Sieve(ledger, mapper, digests, due)
        if staged.request.left_out:
            assert isinstance(sieve, Sieve), (
                "without one, the records of the files that were left out would count as missing"
            )
            sieve.add_unparsed()
        guard = None if self.options.allow_removals else self.spec.removal_guard
        vanished = self._vanishing.to_remove(guard) if self._vanishing else None
        asked = staged.asked and by_key.as_in_ledger(
            staged.asked, staged.spool.fields, ledger, self.run.links, self.masking
        )
        return plan(
            map_rows(staged, mapper, ledger, digests, sieve, vanished, asked), ledger, self.spec, due, self.options
        )
