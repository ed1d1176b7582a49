"""A run that undoes another: it goes through what that one kept, from its last write to its first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, groupby
from typing import TypeVar

import pyarrow as pa

from syncline_common.bus.outcomes import State
from syncline_common.codes import RunCode
from syncline_common.specs import write_back
from syncline_common.stores.before_images import Part
from syncline_common.stores.run_items import FailedRecord
from syncline_connectors.capabilities import ChecksReferences, Replaceable
from syncline_connectors.errors import ConnectionFailed, InvalidTask, TransientError
from syncline_connectors.images import Restorable, RestorableFile
from syncline_connectors.protocol import Connection, Writable, Writer
from syncline_executor.engine import open_engine
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.compaction import compact
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.kept import WAS, About, Kept, Side, unpack
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ledger.update import Update
from syncline_executor.ports.channels import OpenChannel
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.ports.parameters import offer
from syncline_executor.ports.report import Report
from syncline_executor.ports.shelf import Shelf
from syncline_executor.run.requests import apply_requests
from syncline_executor.write.change import Failure
from syncline_executor.write.proof import Prover
from syncline_executor.write.undo import files, tables
from syncline_executor.write.undo.books import Books, Undone, cannot
from syncline_executor.write.undo.rows import Reversal
from syncline_executor.write.undo.traced import Traced, Written
from syncline_executor.write.upsert.neighbours import Neighbours

BATCH = 2_000
"""Small chunks are taken together, up to this many records."""
TRACER_SECONDS = 120
_OPPOSITE: dict[str, State] = {"created": "removed", "modified": "modified", "removed": "created"}
Result = TypeVar("Result")
Results = Mapping[str, Undone | Failure]


def run_undo(context: RunContext, report: Report) -> None:
    task, shelf = context.task, context.installation.shelf(context.token)
    channels: dict[Side, OpenChannel] = {
        "source": context.installation.channel(task.source_channel_uid),
        "destination": context.installation.channel(task.channel_uid),
    }
    spec = task.transfer.masking(*(channel.connector.personal for channel in channels.values()))
    context = replace(context, task=task.model_copy(update={"spec": spec}))
    report.secrets += [secret for channel in channels.values() for secret in channel.secrets]
    with ExitStack() as held:
        with report.phase("start"):
            engine = held.enter_context(open_engine(context.workdir, context.settings.engine_memory))
            ledger = held.enter_context(Ledger(context, engine))
            apply_requests(context, ledger)
            original = shelf and shelf.run(context.run.options.undoes or "")
            parts = shelf.parts(original.id) if shelf and original else []
            if not (shelf and original) or (parts[0].expires_at <= context.now() if parts else original.counts.written):
                raise RunFailed(
                    RunCode.NOTHING_KEPT, "What the run overwrote is no longer kept, so nothing was undone."
                )
        with report.phase("apply") as counts:
            undo = _Undo(Books(ledger, report, original), shelf, channels, held)
            undo.take_back(parts)
            undo.take_back_write_backs(parts)
            counts["chunks"] = report.chunks.total = report.chunks.completed
        with report.phase("finish"):
            if any(change.state == "done" and change.kind != "not_copied" for change in original.schema_changes):
                report.warn("The tables and columns that the run made or changed stay as they are.")
            if context.store.lasts:
                compact(ledger)


@dataclass
class _Undo:
    books: Books
    shelf: Shelf
    channels: Mapping[Side, OpenChannel]
    held: ExitStack
    _connections: dict[Side, Connection] = field(default_factory=dict)
    _reversals: dict[tuple[Side, str], Reversal] = field(default_factory=dict)
    _wholes: dict[str, Failure | bool] = field(default_factory=dict)
    """By name, what has come of each object that goes back as a whole."""
    _marked: set[str] = field(default_factory=set)
    """The records that were put back, and that a written-back field may keep from being sent again."""

    def take_back(self, parts: Sequence[Part]) -> None:
        books, self._parts = self.books, parts
        books.report.chunks.total = books.original.chunks.completed
        swaps: dict[str, list[files.Swap]] = {}
        for part in (part for part in parts if part.kind == "file"):
            about = unpack([next(self.shelf.pieces(part))]).about
            swaps.setdefault(about.object, []).append(files.Swap(part, about))
        for name, its in swaps.items():
            self._wholes[name] = self._patiently(partial(self._file, its))
        listed: set[str] = set()
        for batch in self._batches([part for part in parts if part.kind in ("rows", "records")]):
            books.context.checkpoint()
            listed |= {kept.about.object for kept in batch if len(kept.records)}
            self._batch(batch)
        for name, result in self._wholes.items():
            if isinstance(result, Failure) and name not in listed:
                books.report.add("failures", [FailedRecord(chunk=0, key=None, origin=name, **result._asdict())])
                books.report.counts.failed += 1
        if swaps and not any(isinstance(result, Failure) for result in self._wholes.values()):
            books.ledger.commit(replaced=next(iter(swaps.values()))[0].about.replaced, captured=None, last_read=None)

    def take_back_write_backs(self, parts: Sequence[Part]) -> None:
        """Last, because a record that is left alone keeps its outcome."""
        books = self.books
        for batch in self._batches([] if books.dry_run else [part for part in parts if part.kind == "write_back"]):
            books.context.checkpoint()
            books.open([was.key for kept in batch for was in _entries(kept.records)])
            due = {key: entry for key, entry in books.entries.items() if not books.is_left(key)}
            results = self._patiently(partial(self._reversal(batch[0].about).take_back, batch, {}, due, ()))
            back = [due[key] for key, it in results.items() if isinstance(it, Undone)]
            books.ledger.commit(Update.of([it._replace(write_back=None if it.open else "due") for it in back]))
            self._marked -= {entry.key for entry in back}
        if self._marked:
            books.report.warn(
                f"Records that keep what write_back wrote to the source: {len(self._marked):,}. "
                "The task selects by that, so clear it there to have them sent again."
            )

    def _batches(self, parts: Sequence[Part]) -> Iterator[list[Kept]]:
        """A chunk stays together, because its records may have swapped values."""
        batch, size = list[Kept](), 0
        for part in reversed(parts):
            kept = unpack(self.shelf.pieces(part))
            kept = kept._replace(changes=()) if kept.about.way == "table" else kept
            # An API is asked about each record's one write.
            is_full = size >= BATCH or kept.about.way == "traces"
            if batch and is_full and kept.about.chunk != batch[-1].about.chunk:
                yield batch
                batch, size = [], 0
            batch.append(kept)
            size += len(kept.records)
        yield from [batch] if batch else []

    def _batch(self, batch: Sequence[Kept]) -> None:
        books = self.books
        told = [(kept, written) for kept in batch if not kept.changes for written in _written(kept.records)]
        names = {
            alias: key
            for kept in batch
            if "alias" in kept.records.column_names
            for key, alias in zip(kept.records["key"].to_pylist(), kept.records["alias"].to_pylist(), strict=True)
            if alias
        }
        # The entry before a record's first write comes last, and so stays.
        were = {it.was.key: it.was for kept, it in told if it.state and kept.about.way != "rows"}
        for was in (was for kept in batch if kept.changes for was in _entries(kept.records)):
            were[names.get(was.key, was.key)] = Entry(names[was.key], present=False) if was.key in names else was
        linked = [it.was for _, it in told if not it.state and it.was.key not in were and not books.two_way]
        books.open([*were, *(was.key for was in linked)])
        for about in (kept.about for kept in batch if kept.about.way == "table"):
            if about.object not in self._wholes:
                self._wholes[about.object] = self._patiently(partial(self._table, about))
        due, undone = books.due(were), dict[str, Undone]()
        for _, some in groupby(batch, lambda kept: (bool(kept.changes), kept.about.side, kept.about.object)):
            results = self._patiently(partial(self._some, list(some), names, due, undone))
            books.leave({key: it for key, it in results.items() if isinstance(it, Failure)})
            for key, it in results.items():
                if isinstance(it, Failure):
                    del due[key]
                elif it.wrote or key not in undone:
                    undone[key] = it
        undone = {key: it for key, it in undone.items() if key in due}
        self._tell_neighbours({key: it for key, it in undone.items() if it.state == "removed"})
        books.close(undone, linked)
        if not books.dry_run and write_back.selects_by_it(books.spec):
            self._marked |= {key for key, it in undone.items() if it.wrote and it.state != "created"}

    def _tell_neighbours(self, removed: Mapping[str, Undone]) -> None:
        """Another task may have linked a row that the run created. It then sends its record again."""
        books, context = self.books, self.books.context
        gone = {key: it for key, it in removed.items() if it.about.side == "destination" and it.about.way not in _WHOLE}
        links = [link for key in gone if key in books.entries and (link := books.entries[key].link)]
        if links and not books.dry_run and context.installation.writers_to_system(context.task.channel_uid)[1:]:
            with self._writer(next(iter(gone.values())).about) as writer:
                Neighbours(books.ledger, Prover(books.ledger.engine, writer)).removed(links)

    def _some(
        self, parts: Sequence[Kept], names: Mapping[str, str], due: Mapping[str, Entry], undone: Mapping[str, Undone]
    ) -> Results:
        books, about = self.books, parts[0].about
        if parts[0].changes:
            if not all(kept.about.complete for kept in parts):
                books.report.warn(
                    "Some of what the removals took along may stay lost: what the channel's user could not read, "
                    "what a view does not show, or a reference that was emptied in a table without a key."
                )
            met = {key for key in due if books.is_met(key) or (key in undone and undone[key].about.side == about.side)}
            return self._reversal(about).take_back(parts, names, due, met)
        found = [(kept, it) for kept in parts for it in _written(kept.records) if it.state and it.was.key in due]
        if whole := {
            it.was.key: self._with_whole(kept.about, it, due) for kept, it in found if kept.about.way in _WHOLE
        }:
            return whole
        records = {it.was.key: it for kept, it in found if kept.about.way == "traces"}
        return self._traced(parts[0], records) if records else {}

    def _with_whole(self, about: About, written: Written, due: Mapping[str, Entry]) -> Undone | Failure:
        result = self._wholes[about.object]
        if isinstance(result, Failure):
            return result
        return Undone(due[written.was.key], about, _OPPOSITE[written.state], wrote=result)

    def _reversal(self, about: About) -> Reversal:
        connection, run = self._connection(about), self.books.context.run
        if (about.side, about.object) not in self._reversals:
            assert isinstance(connection, Restorable)
            part = self.books.original.part
            if part and part.unchecked and isinstance(connection, ChecksReferences) and not run.options.dry_run:
                self.held.enter_context(connection.unchecked(about.object))
            reversal = Reversal(connection.images(about.object), run.options.dry_run, is_alone=run.parent is None)
            self._reversals[about.side, about.object] = reversal
        return self._reversals[about.side, about.object]

    def _table(self, about: About) -> Failure | bool:
        connection = self._connection(about)
        assert isinstance(connection, Restorable)
        kept = (unpack(self.shelf.pieces(part)) for part in reversed(self._parts) if part.kind == "rows")
        own = (each for each in kept if (each.about.way, each.about.object) == ("table", about.object))
        return tables.take_back(connection.images(about.object), own, self.books)

    def _file(self, swaps: Sequence[files.Swap]) -> Failure | bool:
        about = swaps[0].about
        connection, destination = self._connection(about), self.books.spec.destination
        assert isinstance(connection, Replaceable)
        file = connection.replacer(destination.model_copy(update={"object": about.object}))
        assert isinstance(file, RestorableFile)
        return files.take_back(file, swaps, self.shelf, self.books)

    def _traced(self, kept: Kept, records: Mapping[str, Written]) -> Results:
        spec, about = self.books.spec, kept.about
        if why := _BEYOND_TRACES.get(spec.destination.action):
            return dict.fromkeys(records, cannot(why))
        results: dict[str, Undone | Failure] = {}
        if "delete" not in self.channels["destination"].connector.actions:
            why = "This destination does not let records be deleted."
            results = {key: cannot(why) for key, it in records.items() if it.state == "created"}
        self._await_traces()
        with self._writer(about) as writer:
            traced = Traced(Prover(self.books.ledger.engine, writer), self.books, about, kept.values)
            return results | traced.take_back({key: it for key, it in records.items() if key not in results})

    def _writer(self, about: About) -> AbstractContextManager[Writer]:
        connection, spec = self._connection(about), self.books.spec
        assert isinstance(connection, Writable)
        offer(about.params, connection)
        return connection.writer(spec.destination.model_copy(update={"object": about.object}), spec.match_fields)

    def _await_traces(self) -> None:
        context, run_id = self.books.context, self.books.original.id
        for _ in range(TRACER_SECONDS):
            head = context.installation.head(context.run.task_uid)
            if head is None or all(batch.run_id != run_id for batch in head.outbox):
                return
            context.wait(1)
        raise InvalidTask(
            "The traces do not show the run yet, and its undo needs them. Check the tracer, and try again."
        )

    def _connection(self, about: About) -> Connection:
        context, channel = self.books.context, self.channels[about.side]
        if channel.settings.address() != about.address:
            raise InvalidTask(
                f"The channel {channel.id} leads elsewhere than it did for that run, so nothing was undone."
            )
        if about.side not in self._connections:
            channel.require_writable(context.run)
            self._connections[about.side] = self.held.enter_context(channel.connect(context))
        return self._connections[about.side]

    def _patiently(self, attempt: Callable[[], Result]) -> Result:
        """Each attempt looks first at what the one before it has done."""
        context = self.books.context
        for number in count(1):
            try:
                return attempt()
            except (TransientError, ConnectionFailed) as fault:
                if number > self.books.spec.retries:
                    raise
                context.wait(context.settings.delay_before(number + 1, getattr(fault, "retry_after", None)))
        raise AssertionError


_WHOLE = ("table", "file")
_BEYOND_TRACES = {
    "append": "What was sent cannot be taken back from this destination.",
    "replace": "The object was replaced as a whole, and only a file's old content is kept.",
    "sync": "A two-way task can only be undone between two databases.",
}


def _entries(records: pa.Table) -> list[Entry]:
    return entry_format.from_table(records.select(WAS).filter(records["key"].is_valid()))


def _written(records: pa.Table) -> list[Written]:
    if not len(records):
        return []
    known = records.filter(records["key"].is_valid())
    came = (known[name].to_pylist() for name in ("state", "new_link", "new_content"))
    return list(map(Written, _entries(known), *came))
