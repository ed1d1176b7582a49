"""The continuous run of many tables. It follows their one log, and carries their passes out itself, in their order.

An ordinary run goes before it, which lists the tables, loads them side by side and adds their foreign keys. Whatever
needs those steps again ends this run.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from dataclasses import replace
from datetime import datetime

from syncline_common.codes import RunCode
from syncline_common.stores.counters import Counters
from syncline_common.stores.ledger_heads import Heads
from syncline_common.stores.run_models import Counts, Error, Parent, Status
from syncline_common.stores.tasks import Task, Tasks
from syncline_common.tables import order
from syncline_common.tables.parts import Pass
from syncline_executor.engine import Engine, open_engine
from syncline_executor.host.ledger_store import LedgerStore
from syncline_executor.host.stored import StoredInstallation
from syncline_executor.host.surveys import present_tables
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.interruptions import HandBack, LeaseLost, RunFailed
from syncline_executor.ports.parameters import offer
from syncline_executor.run.continuous import CALM, Batches, follow, run_batch, with_params
from syncline_executor.run.defaults import with_defaults
from syncline_executor.run.faults import stored_error
from syncline_executor.run.pipeline import Ends, Kept
from syncline_executor.source.capture import await_changes

MOST_KEPT = 32
"""Tables whose ledgers stay open. Each has a thread."""


def follow_tables(context: RunContext, report: Batches) -> None:
    with (
        open_engine(context.workdir, context.settings.engine_memory) as engine,
        closing(_Tables(with_params(context), engine, report)) as tables,
    ):
        follow(context, tables, report)


class _Tables:
    def __init__(self, context: RunContext, engine: Engine, report: Batches) -> None:
        assert isinstance(context.installation, StoredInstallation), "only the service runs continuously"
        self._context, self._engine, self._report, self._installation = context, engine, report, context.installation
        book = context.installation.log_book(context.task)
        assert book is not None
        self._book, self._db, self._ends, self._began = book, book.db, Ends(), context.now()
        self._tasks = {each.uid: each for each in Tasks(self._db).read_tables(context.task.uid)}
        self._tables: list[order.Table] = []
        self._listing: Mapping[str, object] | None = None
        self._open: dict[str, tuple[RunContext, Kept]] = {}
        self._errors: dict[str, Error] = {}
        """By name. These tables rest until the next thorough batch."""
        self.is_outdated = False

    @property
    def trouble(self) -> RunFailed | None:
        for name, error in self._errors.items():
            more = f" Other tables that did not go through: {len(self._errors) - 1:,}." * (len(self._errors) > 1)
            return RunFailed(RunCode(error.code), f"{name}: {error.message}{more}")
        return None

    def send(self, *, thorough: bool) -> int:
        if thorough:
            self._ends.close()
            self._list()
        if self.is_outdated:
            return 0
        due = self._due(thorough=thorough)
        tables = [it.model_copy(update={"unchanged": None if it.uid in due else Counts()}) for it in self._tables]
        results: dict[str, order.Result] = {}
        while ready := order.advance(tables, results).ready:
            for table, part in ready:
                results[part.place(table.name)] = self._pass(table, part, thorough=thorough)
                if self.is_outdated:
                    return 0
        return sum(each.counts.failed for each in results.values())

    def wait(self, seconds: float, pause: Callable[[float], object]) -> datetime | None:
        resting = self._tasks.keys() - {table.uid for table in self._tables if table.name not in self._errors}
        logged = self._book.tables() if self._errors else {}
        stuck = [logged[it.uid].oldest for it in self._tables if it.name in self._errors and it.uid in logged]
        self._report.stuck_since = min(filter(None, stuck), default=None)
        return await_changes(replace(self._context, wait=pause), self._connected().source, seconds, but=resting)

    def close(self) -> None:
        with self._ends:
            while self._open:
                self._open.popitem()[1][1].close_ledger()

    def _connected(self) -> Ends:
        context, ends = self._context, self._ends
        if ends.source is None or ends.destination is None:
            ends.close()
            reading, writing = map(
                context.installation.channel, (context.task.source_channel_uid, context.task.channel_uid)
            )
            self._report.secrets = list({*self._report.secrets, *reading.secrets, *writing.secrets})
            ends.source = ends.enter_context(reading.connect(context))
            ends.destination = ends.enter_context(writing.connect(context))
            offer(context.params, ends.source, ends.destination)
        return ends

    def _list(self) -> None:
        context, ends = self._context, self._connected()
        assert ends.source and ends.destination
        chosen = present_tables(context, self._db, self._report, ends.source, ends.destination)
        listing = {each.table.name: (each.role, each.table.parents, each.table.error) for each in chosen}
        known = {each.table.name: each for each in self._tasks.values() if each.table and not each.archived}
        fitting = {it.table.name for it in chosen if it.table.name in known and known[it.table.name].table == it.role}
        # A difference that the last run has left may be one that it cannot settle.
        left = {it.table.name for it in chosen if it.transfer} != fitting and context.now() - self._began >= CALM
        edited = any(each.version != context.task.version for each in known.values())
        self.is_outdated = edited or left or self._listing not in (None, listing)
        self._listing, self._errors = listing, {it.table.name: it.table.error for it in chosen if it.table.error}
        names = known.keys() & listing.keys() - self._errors.keys()
        self._tables = [
            it.model_copy(update={"uid": known[it.name].uid, "parents": [up for up in it.parents if up in names]})
            for it in (each.table for each in chosen)
            if it.name in names
        ]

    def _due(self, *, thorough: bool) -> Collection[str]:
        stamps = {uid: each.stamp for uid, each in self._book.tables().items() if not each.unlogged}
        uids = [table.uid for table in self._tables if table.name not in self._errors]
        if thorough:
            reads = Heads(self._db).read_tables(uids)
            return {uid for uid in uids if not ((read := reads.get(uid)) and read.source == stamps.get(uid, ""))}
        applied = self._book.applied(stamps)
        return {uid for uid in uids if uid in stamps and applied.get(uid) != stamps[uid]}

    def _pass(self, table: order.Table, part: Pass, *, thorough: bool) -> order.Result:
        report = self._report
        self._context.checkpoint()
        report.table = {"table": table.name, "task": self._tasks[table.uid].id}
        try:
            context, kept = self._opened(self._tasks[table.uid])
            context = replace(context, run=context.run.model_copy(update={"part": part}))
            run_batch(context, self._engine, kept, report, thorough=thorough)
        except HandBack:
            raise
        except LeaseLost:
            # If the lease still holds, a run of the table's own has taken its ledger over.
            self._context.check_lease()
            self.is_outdated = True
            return order.Result(Status.CANCELLED)
        except Exception as fault:
            error = self._errors[table.name] = stored_error(fault, self._context.run.id, report.secrets)
            self._ends.close()
            if table.uid in self._open:
                self._open.pop(table.uid)[1].close_ledger()
            return order.Result(Status.FAILED, error=error)
        status = Status.PARTIAL_SUCCESS if report.counts.failed else Status.SUCCESS
        return order.Result(status, report.counts, report.phases[-1].counts)

    def _opened(self, task: Task) -> tuple[RunContext, Kept]:
        known = self._open.pop(task.uid, None)
        self._open[task.uid] = known or (self._context_of(task), Kept(self._ends))
        if len(self._open) > MOST_KEPT:
            self._open.pop(next(iter(self._open)))[1].close_ledger()
        return self._open[task.uid]

    def _context_of(self, task: Task) -> RunContext:
        """As a run of the table's transfer would have it, but for the report."""
        whole, db = self._context, self._db
        above = Parent(run_id=whole.run.id, slice=0, place=task.id, runs=[whole.run.id], tasks=[whole.task.uid])
        run = whole.run.model_copy(update={"task_uid": task.uid, "parent": above, "part": Pass()})
        token, folder = Counters(db).draw_token(run.workspace, task.uid), whole.workdir / task.uid
        folder.mkdir(exist_ok=True)
        store = LedgerStore(db, run, token, whole.settings.republish_after)
        own = replace(whole, run=run, token=token, task=task, workdir=folder, store=store)
        return with_defaults(replace(own, installation=replace(self._installation, run=run)), self._report)
