"""What a run tells about itself while it works: phases, counts, and its lists."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pydantic import BaseModel

from syncline_common.security.redaction import redact
from syncline_common.service import spans
from syncline_common.stores.run_items import FailedRecord, Previewed
from syncline_common.stores.run_models import Approval, Chunks, Counts, Loop, Phase, PhaseName
from syncline_common.stores.schema_changes import SchemaChange
from syncline_common.stores.unkeyed_rows import MOST_UNKEYED, unkeyed_id
from syncline_common.time.clock import MILLISECOND
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.outcomes import Listing, Progress

SAVE_EVERY_SECONDS = 0.25
MOST_WARNINGS = 50
MOST_SCHEMA_CHANGES = 2_000
MOST_PREVIEWED = 10_000
"""Of each action, so that no kind of change is pushed out by another."""
PAGE_ITEMS = 1000
PAGE_BYTES = 4 * 2**20


class Report:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._saved_at = 0.0
        self._pages: Counter[str] = Counter()
        self._previewed: Counter[str] = Counter()
        self._unkeyed: Counter[tuple[str | None, str]] = Counter()
        self.read_all = False
        """Whether the run has met every row that the source has."""
        self.more_waits = False
        """A queue gives only so much at a time, and may have more."""
        self.counts, self.chunks = Counts(), Chunks()
        self.phases: list[Phase] = []
        self.warnings: list[str] = []
        self.schema_changes = [each for each in context.run.schema_changes if each.state == "done"]
        """A rescued run does not make those again."""
        self.secrets: list[str] = []
        """What must not appear in anything that the run reports."""
        self.approval: Approval | None = None
        self.following = context.run.following
        self.loop = context.run.loop
        """With a loop, the counts, chunks and phases above are those of the present slice."""
        # A rescued run lists its records afresh, from the slice at which it goes on.
        self._pages.update(self.loop.pages if self.loop else {})
        context.outcomes.keep_only_pages(self.page_ids)

    @property
    def page_ids(self) -> list[str]:
        return [self._page_id(listing, number) for listing, count in self._pages.items() for number in range(count)]

    @property
    def totals(self) -> tuple[Counts, Chunks]:
        earlier = self.loop or Loop()
        return earlier.counts + self.counts, earlier.chunks + self.chunks

    def end_slice(self) -> None:
        """The next save stores this, together with the slice that then begins."""
        assert self.loop is not None
        self.loop.counts, self.loop.chunks = self.totals
        self.loop.done, self.loop.pages = self.loop.done + 1, dict(self._pages)
        self.counts, self.chunks = Counts(), Chunks()

    @contextmanager
    def phase(self, name: PhaseName) -> Iterator[dict[str, int]]:
        """Yields the phase's counts, to fill in."""
        phase = Phase(name=name, started_at=self._context.now())
        self.phases.append(phase)
        self.save()
        try:
            with spans.span(name):
                yield phase.counts
            phase.status = "success"
        except BaseException:
            phase.status = "failed"
            raise
        finally:
            phase.duration_ms = (self._context.now() - phase.started_at) // MILLISECOND

    def warn(self, *warnings: str) -> None:
        redacted = (redact(warning, self.secrets) for warning in warnings)
        self.warnings = list(dict.fromkeys([*self.warnings, *redacted]))[:MOST_WARNINGS]

    def changed_schema(self, *changes: SchemaChange) -> None:
        """Stored at once, because the next run will not know of a change that is made."""
        told = [each.model_copy(update={"message": redact(each.message, self.secrets)}) for each in changes]
        if new := [each for each in told if each not in self.schema_changes]:
            self.schema_changes = [*self.schema_changes, *new][:MOST_SCHEMA_CHANGES]
            self.save()

    def end_chunk(self, *, failed: bool) -> None:
        self.chunks.failed += failed
        self.chunks.completed += not failed
        self.chunks.total = max(self.chunks.total, self.chunks.completed + self.chunks.failed)
        self.save_now_and_then()

    def fail(self, records: Sequence[FailedRecord]) -> None:
        self.counts.failed += len(records)
        self.add("failures", records)
        if unkeyed := [each for each in records if each.key is None]:
            self._keep_unkeyed(unkeyed[: MOST_UNKEYED - self._unkeyed.total()])

    def forget_mended_rows(self) -> None:
        if self.read_all:
            self._context.check_lease()
            self._context.outcomes.forget_other_unkeyed()

    def preview(self, items: Sequence[Previewed]) -> None:
        """Skipped records are listed after all changes."""
        kept = []
        for item in items:
            self._previewed[item.action] += 1
            if self._previewed[item.action] <= MOST_PREVIEWED:
                kept.append(item)
        self.add("preview", [item for item in kept if item.action != "skip"])
        self.add("preview", [item for item in kept if item.action == "skip"], part="~skipped")
        for action, count in self._previewed.items():
            if count > MOST_PREVIEWED:
                self.warn(f"The preview lists the first {MOST_PREVIEWED:,} records to {action}. The counts cover all.")

    def add(self, listing: Listing, items: Sequence[BaseModel], part: str = "") -> None:
        """The parts of a listing are read in the order of their names."""
        page: list[BaseModel] = []
        size = 0
        for item in items:
            page.append(item)
            size += len(item.model_dump_json())
            if len(page) == PAGE_ITEMS or size > PAGE_BYTES or item is items[-1]:
                self._store_page(listing, part, page)
                page, size = [], 0

    def save_now_and_then(self) -> None:
        if time.monotonic() - self._saved_at >= SAVE_EVERY_SECONDS:
            self.save()

    def save(self) -> None:
        context = self._context
        counts, chunks = self.totals
        progress: Progress = {
            "task_version": context.task.version,
            "counts": counts,
            "chunks": chunks,
            "loop": self.loop,
            "following": self.following,
            "phases": self.phases,
            "warnings": self.warnings,
            "schema_changes": self.schema_changes,
            "approval": self.approval,
        }
        context.outcomes.save(progress)
        self._saved_at = time.monotonic()

    def _page_id(self, listing: str, number: int) -> str:
        return f"{self._context.run.id}:{listing}:{number:08d}"

    def _keep_unkeyed(self, rows: Sequence[FailedRecord]) -> None:
        run, met = self._context.run, {}
        for row in rows:
            self._unkeyed[row.origin, row.message] += 1
            met[unkeyed_id(run.scope, row, self._unkeyed[row.origin, row.message])] = row
        self._context.outcomes.put_unkeyed(met)

    def _store_page(self, listing: Listing, part: str, items: Sequence[BaseModel]) -> None:
        self._context.check_lease()
        self._context.outcomes.put_page(self._page_id(listing + part, self._pages[listing + part]), listing, items)
        self._pages[listing + part] += 1
