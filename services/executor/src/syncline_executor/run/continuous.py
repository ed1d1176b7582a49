"""`schedule: continuous`: one run that goes through the pipeline again and again, whenever its source has changed.

It ends when there is something to tell, so that its task's status and the notifications follow from ended runs as
they always do. The scheduler then starts the next.
"""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Protocol

from syncline_common.specs import expressions
from syncline_common.stores.run_items import FailedRecord
from syncline_common.stores.run_models import Chunks, Counts, Status
from syncline_common.time.lag import NOTE_EVERY, Following
from syncline_connectors.capabilities import Queue
from syncline_executor.engine import Engine, open_engine, rows
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.parameters import bind, filled, params_of, with_tmp_dir
from syncline_executor.ports.report import Report
from syncline_executor.run.defaults import with_defaults
from syncline_executor.run.pipeline import Kept, run_transfer
from syncline_executor.source.capture import await_changes
from syncline_executor.source.queues import await_messages
from syncline_executor.values.sql import identifier

THOROUGH_EVERY = timedelta(seconds=30)
"""Such a batch also connects anew, samples the links, retries and renews. The others only send what has changed."""
CALM = timedelta(minutes=5)
LONGEST = timedelta(hours=1)
SAVE_EVERY = timedelta(seconds=1)
MOST_LISTED = 100_000


def is_over(told: Status | None, state: Status, age: timedelta, *, mended: bool) -> bool:
    """`told` is how the task's last run ended, and `state` how this one would. `mended`: its failures are through.

    Bad news is told at once. Good news has to last, or a fault that comes and goes would make a run each time.
    """
    ranks = [Status.SUCCESS, Status.PARTIAL_SUCCESS, Status.FAILED]
    if told is None or told not in ranks or ranks.index(state) > ranks.index(told):
        return True
    if state != told:
        return age >= (THOROUGH_EVERY if told == Status.FAILED else CALM)
    return age >= (CALM if mended else LONGEST)


class Batches(Report):
    """The phases see the counts of their batch, and people those of all."""

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self.table: dict[str, str] = {}
        """Of many: the one that is being written, and its transfer."""
        self.stuck_since: datetime | None = None
        """The time of the oldest change in a table that fails."""
        self._earlier = context.run.counts.model_copy(update={"failed": 0}), context.run.chunks
        self._failed: set[int] = set()
        self._stored: tuple[datetime, int] | None = None
        self._in_batch = self._stored_idle = False

    @property
    def totals(self) -> tuple[Counts, Chunks]:
        counts = (self._earlier[0] + self.counts).model_copy(update={"failed": len(self._failed)})
        return counts, self._earlier[1] + self.chunks

    @contextmanager
    def batch(self) -> Iterator[None]:
        self._earlier, self._in_batch, self._stored_idle = self.totals, True, False
        self.counts, self.chunks, self.phases, self.read_all = Counts(), Chunks(), [], False
        try:
            yield
        finally:
            self._in_batch = False

    def fail(self, records: Sequence[FailedRecord]) -> None:
        """A record that fails in every try is listed once."""
        records = [each.model_copy(update=self.table) for each in records] if self.table else records
        names = [hash((each.task, each.key, each.code, None if each.key else each.origin)) for each in records]
        new = [each for each, name in zip(records, names, strict=True) if name not in self._failed]
        self._failed.update(names)
        self.counts.failed += len(records) - len(new)
        super().fail(new)

    @property
    def is_full(self) -> bool:
        return len(self._failed) >= MOST_LISTED

    def note(self, behind_since: datetime | None) -> None:
        now = self._context.now()
        behind_since = min(filter(None, [behind_since, self.stuck_since]), default=None)
        self.following = Following(checked_at=now, behind_since=behind_since and min(behind_since, now))
        is_news = behind_since or not self._stored_idle
        if not self._stored or now - self._stored[0] >= (SAVE_EVERY if is_news else NOTE_EVERY):
            self.save()
            self._stored_idle = behind_since is None

    def save(self) -> None:
        now, changes = self._context.now(), len(self.schema_changes)
        if self._in_batch and self._stored and now - self._stored[0] < SAVE_EVERY and changes == self._stored[1]:
            return
        self._stored = now, changes
        super().save()


class Follower(Protocol):
    @property
    def trouble(self) -> Exception | None:
        """What the run will fail with, though it can go on."""

    @property
    def is_outdated(self) -> bool:
        """It takes another run to go on."""

    def send(self, *, thorough: bool) -> int:
        """Sends one batch. Returns how many records failed."""

    def wait(self, seconds: float, pause: Callable[[float], object]) -> datetime | None:
        """When the oldest change that is not yet sent was made. None if there is none in that time."""


class _Leave(Exception):
    pass


def follow(context: RunContext, follower: Follower, report: Batches) -> None:
    began = thorough_at = context.now()
    told, known = context.task.last_run.status if context.task.last_run else None, list(report.schema_changes)

    def rest(seconds: float) -> None:
        context.wait(seconds)
        if context.between_batches():
            raise _Leave

    def pause(seconds: float) -> None:
        """Between two looks that have found nothing."""
        report.note(None)
        rest(seconds)

    oldest, stalls = None, 0
    with suppress(_Leave):
        while True:
            started, chunks = context.now(), report.totals[1]
            failed = follower.send(thorough=(thorough := started >= thorough_at))
            now, any_failed = context.now(), bool(report.totals[0].failed)
            if thorough:
                # However slow the retries are, most of the time is left for what is new.
                thorough_at = now + max(THOROUGH_EVERY, min(CALM, 5 * (now - started)))
            state = Status.FAILED if follower.trouble else Status.PARTIAL_SUCCESS if any_failed else Status.SUCCESS
            news = any(each.is_news and each.state == "done" and each not in known for each in report.schema_changes)
            over = is_over(told, state, now - began, mended=thorough and any_failed and not failed)
            if over or news or report.is_full or follower.is_outdated or context.between_batches():
                break
            context.checkpoint()
            before, oldest = oldest, follower.wait(max(0, (thorough_at - context.now()).total_seconds()), pause)
            report.note(oldest)
            # A change that no batch gets through, such as a row that cannot be read, must not keep the run spinning.
            stalls = stalls + 1 if oldest and oldest == before and report.totals[1] == chunks else 0
            for _ in range(stalls and min(stalls, 6) + min(now - started, CALM) // timedelta(seconds=0.25)):
                rest(0.5)
    if trouble := follower.trouble:
        raise trouble


def run_continuously(context: RunContext, report: Batches) -> None:
    context = with_defaults(context, report)
    with open_engine(context.workdir, context.settings.engine_memory) as engine, closing(Kept()) as kept:
        follow(context, _OneTransfer(context, engine, kept, report), report)


class _OneTransfer:
    trouble, is_outdated = None, False

    def __init__(self, context: RunContext, engine: Engine, kept: Kept, report: Batches) -> None:
        self._context, self._engine, self._kept, self._report = with_params(context), engine, kept, report

    def send(self, *, thorough: bool) -> int:
        if thorough:
            self._kept.ends.close()
        run_batch(self._context, self._engine, self._kept, self._report, thorough=thorough)
        return self._report.counts.failed

    def wait(self, seconds: float, pause: Callable[[float], object]) -> datetime | None:
        if isinstance(source := self._kept.ends.source, Queue) and self._kept.ledger:
            return await_messages(source, self._kept.ledger, seconds, pause)
        return await_changes(replace(self._context, wait=pause), self._kept.ends.source, seconds)


def with_params(context: RunContext) -> RunContext:
    return replace(context, params=with_tmp_dir(context, params_of(context).values()))


def run_batch(context: RunContext, engine: Engine, kept: Kept, report: Batches, *, thorough: bool) -> None:
    spec = filled(context.task.transfer, context.params)
    for text in spec.expression_texts.values():
        bind(engine, context.params, expressions.parse(text).placeholders)
    try:
        with report.batch():
            run_transfer(context, spec, engine, report, kept, thorough=thorough)
    finally:
        with suppress(Exception):  # an engine that is broken has raised already
            _empty(engine)
    _tidy(context.workdir)
    if kept.ledger:
        kept.ledger.folder.keep_only(kept.ledger.head.segments)


def _empty(engine: Engine) -> None:
    """No phase may meet what an earlier batch has left."""
    made = rows(engine, "SELECT table_type = 'VIEW', table_name FROM information_schema.tables")
    if drops := [f"DROP {'VIEW' if is_view else 'TABLE'} {identifier(name)}" for is_view, name in made]:
        engine.execute(";".join(drops))


def _tidy(workdir: Path) -> None:
    for path in workdir.iterdir():
        if path.name not in ("ledger", "index", "spill", "tmp"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
