"""A run's hold on its task's ledger."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import count, cycle
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from syncline_common.bus import outcomes as outcome_format
from syncline_common.bus.events import MAX_EVENT_BYTES, RecordOutcomes
from syncline_common.ids import new_uid
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.ledger_heads import Head, SegmentRef
from syncline_common.stores.recipes import Recipe
from syncline_executor.columns import among
from syncline_executor.engine import Engine, rows, scalar, table
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger import index as indexing
from syncline_executor.ledger import write_backs
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.keeping import Keeper
from syncline_executor.ledger.merging import to_merge
from syncline_executor.ledger.sealing import opened, sealed
from syncline_executor.ledger.segments import (
    MAX_SEGMENT_BYTES,
    SegmentFolder,
    encode,
    newest_of,
    page_of,
    split_by_bytes,
)
from syncline_executor.ledger.update import Note, Update
from syncline_executor.ports.context import RunContext
from syncline_executor.values.masking import Masking
from syncline_executor.values.sql import literal

BATCH = 20_000
NOTHING = Update()
_LEFT = among("kind", "noted") & ~pc.field("present")


Rule = Callable[[Entry], tuple[Entry, Note | None]]


class Ledger:
    """Leaving it as a context waits for a commit that is still being stored."""

    def __init__(self, context: RunContext, engine: Engine) -> None:
        self.context, self.engine, self._store = context, engine, context.store
        self.folder = SegmentFolder(context.workdir / "ledger")
        self.kept = Keeper(context)
        self._in_doubt: set[str] = set()
        self.warm = False
        """It serves many small batches, so an index of it pays."""
        self._names = cycle(f"found_{number}" for number in range(8))
        self._thread = ThreadPoolExecutor(1)
        self._storing: Future[Any] | None = None
        self._head = self._store.take_over()
        spec = context.task.spec
        # Upkeep opens no channel, so it cannot know which fields those mask by default.
        stays_secret = context.run.kind == "upkeep" and any(segment.sealed for segment in self._head.segments)
        self.is_secret = stays_secret or (isinstance(spec, Transfer) and bool(spec.mask or spec.personal))
        self._writes_back = isinstance(spec, Transfer) and bool(spec.write_back)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._thread:
            self.wait()

    @property
    def head(self) -> Head:
        """Whatever reads or writes the ledger comes through here, and so after the last commit."""
        self.wait()
        return self._head

    @property
    def has_marks(self) -> bool:
        """Whether a chunk is in doubt, whose commit has to be the next."""
        self.wait()
        return bool(self._in_doubt)

    @property
    def sql(self) -> str:
        """A subquery for the entries as they are now."""
        return self.where("true")

    def where(self, condition: str) -> str:
        """The same for those that meet a condition, which is tried before anything else is done with an entry."""
        return f"({self.fetched(self.head.segments).current(self.head.segments, condition=condition)})"

    def of_keys(self, keys: str) -> str:
        """A subquery for the entries of the keys that a query gives. It fetches only the pages that can hold them."""
        if (found := self._indexed("key", keys)) is not None:
            return f"(FROM {self._lend(newest_of(found))} WHERE status <> 'erased')"
        paged = f"SELECT DISTINCT {page_of('key', self.head.pages)} FROM ({keys}) AS wanted (key)"
        pages = {None, 0} if self.head.pages == 1 else {None, *(page for (page,) in rows(self.engine, paged))}
        segments = [segment for segment in self.head.segments if segment.page in pages]
        return f"({self.fetched(segments).current(segments, f'key IN ({keys})')})"

    def with_links(self, links: str) -> str | None:
        """A table with the `key` and `link` of at least the entries that have these links. None if it takes a scan."""
        found = self._indexed("link", links)
        return None if found is None else self._lend(found.select(["key", "link"]))

    def _indexed(self, by: indexing.By, wanted: str) -> pa.Table | None:
        segments = self.head.segments
        if not self.warm or sum(segment.entries for segment in segments) < indexing.SMALLEST:
            return None
        distinct = f"SELECT DISTINCT it FROM ({wanted}) AS wanted (it) WHERE it IS NOT NULL"
        texts = table(self.engine, f"SELECT it, hash(it) AS hashed FROM ({distinct} LIMIT {indexing.MOST_WANTED})")
        if len(texts) == indexing.MOST_WANTED:
            return None
        self.fetched(segments)
        return self._index.find(self.engine, segments, by, texts["it"].combine_chunks(), texts["hashed"].to_pylist())

    @cached_property
    def _index(self) -> indexing.Index:
        return indexing.Index(self.folder, self.context.workdir / "index")

    def _lend(self, entries: pa.Table) -> str:
        """Callers use a subquery at once, so a few names can take turns."""
        self.engine.register(name := next(self._names), entries)
        return name

    def at_least(self, condition: str) -> int:
        """A low estimate of how many entries meet the condition, from one page. Any loose entry may hide one."""
        turn, segments = self.context.token % self.head.pages, self.head.segments
        page = [segment for segment in segments if segment.page == turn]
        found = scalar(self.engine, f"SELECT count(*) FROM ({self.fetched(page).current(page, condition=condition)})")
        return max(0, self.head.pages * int(found) - sum(each.entries for each in segments if each.page is None))

    def one_page(self, condition: str) -> str:
        """A subquery for a fair share of the entries that meet the condition, and for the newest of all."""
        turn, segments = self.context.token % self.head.pages, self.head.segments
        chosen = [segment for segment in segments if segment.page in (None, turn)]
        return f"(FROM ({self.fetched(chosen).current(chosen)}) WHERE {condition})"

    def begin_fetching(self) -> None:
        """Downloads all of it in a thread, while the caller reads the source."""
        segments = self.head.segments
        self._storing = self._thread.submit(self.fetched, segments)

    def fetched(self, segments: Sequence[SegmentRef]) -> SegmentFolder:
        context, folder = self.context, self.folder
        wanted = {segment.id: segment.sealed for segment in segments if not folder.has(segment.id)}
        for segment_id, stored in context.installation.segments(wanted) if wanted else ():
            folder.put(
                segment_id, opened(stored, context.vault, context.run.workspace) if wanted[segment_id] else stored
            )
        if lost := [segment_id for segment_id in wanted if not folder.has(segment_id)]:
            raise LookupError(f"The ledger segment {lost[0]} is not in MongoDB. Restore the database from a backup.")
        return folder

    def select(self, condition: str, size: int = BATCH) -> Iterator[list[Entry]]:
        """The entries that meet the condition now. Committing while they are read is safe."""
        return self._select(self.head.segments, condition, size)

    def unsettled(self, condition: str = "true", size: int = BATCH) -> Iterator[list[Entry]]:
        """Like `select`, among the entries that are open, failed, waiting or in doubt."""
        segments = self.head.segments
        # A page hides no other entry, but a loose segment does.
        needed = [segment for segment in segments if segment.page is None or not segment.settled]
        nothing = all(segment.settled for segment in segments)
        return self._select([] if nothing else needed, f"{entry_format.UNSETTLED} AND ({condition})", size)

    def _select(self, segments: Sequence[SegmentRef], condition: str, size: int) -> Iterator[list[Entry]]:
        if segments:
            entries = self.fetched(segments).current(segments)
            for batch in self.snapshot(f"SELECT * FROM ({entries}) WHERE {condition}", size):
                yield entry_format.from_table(batch)

    def snapshot(self, query: str, size: int) -> Iterator[pa.RecordBatch]:
        """A query's result by way of a file, which frees the engine for other queries meanwhile."""
        path = self.context.workdir / f"{new_uid()}.parquet"
        self.engine.execute(
            f"COPY ({query}) TO {literal(str(path))} (FORMAT parquet, ROW_GROUP_SIZE 32768, COMPRESSION uncompressed)"
        )
        with pq.ParquetFile(path, pre_buffer=False) as file:
            yield from file.iter_batches(size, use_threads=False)
        path.unlink()

    def change(self, rule: Rule, condition: str) -> None:
        for entries in self.select(condition):
            self.commit(Update.of_each([rule(entry) for entry in entries]))

    def store(self, query: str) -> None:
        """Commits the entries that a query gives."""
        for batch in self.snapshot(query, BATCH):
            self.context.checkpoint()
            self.commit(Update(entry_format.whole(batch)))

    def mark_in_doubt(self, entries: pa.Table) -> None:
        """The next commit replaces these marks, so it must hold an entry for each of their keys."""
        if not self._store.lasts:
            return
        marks = self.add_segments(entries)
        self._swap([*self.head.segments, *marks], [], {"written": True, "last_read": None})
        self._in_doubt |= {segment.id for segment in marks}

    def commit(self, update: Update = NOTHING, **head: Any) -> None:
        """Stores entries, outcomes and fields of the head as one step, and then publishes the outcomes."""
        self.wait()
        self._commit(update, head)

    def begin_commit(self, update: Update, **head: Any) -> None:
        """The same in a thread, while the caller looks the next chunk up. Its marks wait, and so does its write."""
        self.wait()
        self._storing = self._thread.submit(self._commit, update, head)

    def replace_segments(self, segments: list[SegmentRef], pages: int) -> None:
        self._swap(segments, [], {"pages": pages})

    def add_segments(self, entries: pa.Table, page: int | None = None) -> list[SegmentRef]:
        """They count once the head lists them."""
        added, settled = [], not entries.num_rows or entry_format.are_settled(entries)
        for size, parquet in split_by_bytes(entries, encode, MAX_SEGMENT_BYTES):
            added.append(SegmentRef(id=new_uid(), entries=size, size=len(parquet), page=page, settled=settled))
            added[-1].sealed = self.is_secret
            self.folder.put(added[-1].id, parquet)
            stored = sealed(parquet, self.context.vault, self.context.run.workspace) if self.is_secret else parquet
            self._store.put_segment(added[-1].id, stored)
        return added

    def shown_link(self, link: str | None, hidden: Collection[str] | None = None) -> str | None:
        """As a trace or a list may show it. `hidden` has the texts of its record's masked values."""
        if link and (self._head.hides_links or link in (hidden or ())) and not Masking.is_hash(link):
            return self._masking.hashed(link)
        return link

    @cached_property
    def _masking(self) -> Masking:
        return Masking(self.context.vault, self.context.run.workspace, ())

    def wait(self) -> None:
        """Until the last commit is stored."""
        storing, self._storing = self._storing, None
        if storing:
            storing.result()

    def _commit(self, update: Update, head: dict[str, Any]) -> None:
        entries, kept = update.entries, [each for each in self._head.segments if each.id not in self._in_doubt]
        if self._writes_back and update.outcomes.num_rows:
            entries = write_backs.marked(update)
        if entries["link"].null_count < entries.num_rows:
            head["written"] = True
        if entries.num_rows:
            head["last_read"] = None
        events = (
            list(self._events(update.outcomes)) if update.outcomes.num_rows and self.context.outcomes.traced else []
        )
        self._swap([*kept, *self.add_segments(entries)], events, head)
        self._in_doubt = set()
        for event in events:
            self.context.outcomes.publish(event)
        while newest := to_merge(self._head.segments):
            merged = self.add_segments(newest_of(self.fetched(newest).read(newest)))
            self._swap([*self._head.segments[: -len(newest)], *merged], [], {})

    def _swap(self, segments: list[SegmentRef], events: list[RecordOutcomes], changes: dict[str, Any]) -> None:
        replaced = {segment.id for segment in self._head.segments} - {segment.id for segment in segments}
        changes = changes | {"segments": segments, "sequence": self._head.sequence + len(events)}
        head = self._head.model_copy(update=changes)
        self._store.commit(head.model_dump(include=set(changes)), events, list(replaced))
        self._head = head

    def _events(self, outcomes: pa.Table) -> Iterator[RecordOutcomes]:
        context, head = self.context, self._head
        if head.hides_links:
            links = pa.array(map(self.shown_link, outcomes["link"].to_pylist()), pa.string())
            outcomes = outcomes.set_column(outcomes.schema.get_field_index("link"), "link", links)
        batches = [(context.now(), outcomes)]
        if head.complete_runs and not pc.all(outcomes["present"]).as_py():
            # A record that has left the source was last checked by the last run that read all of it.
            batches = [(context.now(), outcomes.filter(~_LEFT)), (head.complete_runs[-1].at, outcomes.filter(_LEFT))]
        recipe, sequence = Recipe.of(context.task.transfer).model_dump_json(), count(head.sequence + 1)
        room = max(MAX_EVENT_BYTES - len(recipe.encode()), MAX_EVENT_BYTES // 10)
        for at, batch in batches:
            for _, records in split_by_bytes(batch, outcome_format.pack, room):
                yield RecordOutcomes(
                    id=new_uid(),
                    workspace=context.run.workspace,
                    task_uid=context.run.task_uid,
                    run_id=context.run.id,
                    mode=context.run.mode,
                    task_version=context.task.version,
                    token=context.token,
                    sequence=next(sequence),
                    at=at,
                    records=records,
                    recipe=recipe,
                )
