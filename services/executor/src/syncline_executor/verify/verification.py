"""A verification's place in the pipeline: between the read of the source and the plan."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from syncline_common.codes import RunCode
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.run_models import Chunks
from syncline_connectors.capabilities import Blind
from syncline_connectors.errors import ConnectionFailed, ConnectorError, InvalidTask, TransientError
from syncline_connectors.registry import why_unverifiable
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.source.stage import Staged
from syncline_executor.verify import coming
from syncline_executor.verify.findings import Findings
from syncline_executor.verify.linked import Linked
from syncline_executor.verify.reading import Holding, reading_ahead
from syncline_executor.verify.two_way import TwoWay
from syncline_executor.verify.unlinked import Unlinked
from syncline_executor.write.one_way import OneWay
from syncline_executor.write.strategy import Strategy, TransferRun
from syncline_executor.write.upsert.keyless import Keyless
from syncline_executor.write.upsert.strategy import Upsert


def refusal(context: RunContext, spec: Transfer) -> str | None:
    task = context.task
    source, destination = map(context.installation.channel, (task.source_channel_uid, task.channel_uid))
    return why_unverifiable(spec, source.connector, destination.connector)


def mends_itself(context: RunContext) -> bool:
    """Only a task that keeps its destination like its source. What `create` or `append` wrote may well be gone."""
    spec, table = context.task.transfer, context.task.table
    mirrors = spec.destination.action in ("upsert", "update", "replace", "sync") or bool(table and table.mirrors)
    # A preview must show the repair, or its approval would not cover it.
    has_ledger = context.store.lasts or (context.run.options.dry_run and not context.compares)
    is_whole = has_ledger and context.run.options.limit is None and not context.leftovers
    return mirrors and is_whole and not spec.destination.drained and refusal(context, spec) is None


def reading_all(context: RunContext, ledger: Ledger) -> RunContext:
    """A run that is to verify reads its whole source."""
    run = context.run
    if run.options.purpose == "verify" and (why := refusal(context, context.task.transfer)):
        raise InvalidTask(why)
    if run.options.purpose != "verify" and not (ledger.head.unverified and mends_itself(context)):
        return context
    return replace(context, run=run.model_copy(update={"options": run.options.model_copy(update={"full": True})}))


class Verification:
    """It is made before the strategy, which may open entries that this is to judge as they were."""

    def __init__(self, run: TransferRun) -> None:
        self._run, self._context, self._options = run, run.context, run.context.run.options
        part = run.context.run.part
        # A table's later passes only write what its first has left.
        is_first = part is None or (part.round == 1 and part.removals != "marked")
        self._asked = self._options.purpose == "verify" and is_first
        self._restored = run.ledger.head.unverified and mends_itself(run.context)
        self._segments = list(run.ledger.head.segments)
        self._holding: Future[Holding | None] | None = None
        self._findings: Findings | None = None
        self._saw_all = False
        self.only_looks = self._asked and self._options.dry_run

    def begin(self, strategy: Strategy[Any, Any, Any]) -> None:
        self._strategy = strategy
        if self._asked or self._restored:
            self._begin_reading()

    def compare(self, rows: Any) -> None:
        """`rows` are what the strategy has staged."""
        run, report, strategy = self._run, self._run.report, self._strategy
        lost = isinstance(strategy, Upsert) and strategy.found_loss and mends_itself(self._context)
        if self._asked and rows is None:
            raise InvalidTask("The source has nothing that can be read just now, so there is nothing to compare.")
        if rows is None or not (self._asked or self._restored or lost):
            return
        if lost and not self._restored:
            # The links are mended by now. If a guard or a crash ends this run, the next one's sample shows nothing.
            run.ledger.commit(unverified=True)
        with report.phase("compare") as counts:
            findings = Findings(run.ledger, report, repairs=not self.only_looks)
            try:
                self._begin_reading()
                self._compare(rows, findings)
            except ConnectorError as fault:
                if self._asked or isinstance(fault, TransientError | ConnectionFailed):
                    raise
                report.warn(f"The destination could not be verified. {fault}")
            counts |= findings.counts
        self._findings = findings
        # After a cursor's read, the rest is left to the next run.
        self._saw_all = not self._options.sample and (self._asked or self._restored or rows.in_full)
        if self.only_looks:
            findings.count(excused=report.counts.failed)
            report.counts.failed = report.counts.neutral = report.counts.skipped = 0
            return
        report.chunks = Chunks()
        if findings.differing and self._restored and not self._asked:
            report.warn(f"After a restore, a verification has found records that differ: {findings.differing:,}.")

    @contextmanager
    def repairing(self) -> Iterator[None]:
        """Around the plan and its guards."""
        with ExitStack() as stack:
            if self._findings:
                stack.enter_context(self._findings.marked())
            try:
                yield
            except RunFailed as stop:
                if self._asked and stop.code in (RunCode.REMOVAL_GUARD, RunCode.CHANGE_GUARD):
                    stop.args = (f"{stop} Add that to the repair.",)
                raise

    def finish(self) -> None:
        ledger, turn = self._run.ledger, self._context.turn
        if self._saw_all and (turn is None or turn.is_last) and ledger.head.unverified:
            ledger.commit(unverified=False)

    def _begin_reading(self) -> None:
        run, strategy = self._run, self._strategy
        if self._holding or not isinstance(strategy, OneWay):
            return
        # Each slice would read all of it again.
        in_part = self._options.sample or self._context.task.transfer.reads_a_part
        if not (in_part and self._has_links and strategy.description.can_fetch):
            self._holding = run.held.enter_context(reading_ahead(run, strategy.description))

    @property
    def _has_links(self) -> bool:
        return self._run.spec.destination.action not in ("append", "replace")

    def _compare(self, rows: Any, findings: Findings) -> None:
        run, strategy, sample = self._run, self._strategy, self._options.sample
        if not isinstance(strategy, OneWay):
            TwoWay(run, rows, findings).compare(sample)
            return
        held, name = self._holding.result() if self._holding else None, run.spec.destination.object
        is_blind = isinstance(strategy, Upsert) and isinstance(strategy.prover.writer, Blind)
        if is_blind or (held is None and not (self._has_links and strategy.description.can_fetch)):
            raise InvalidTask(f"{name} does not show what it holds, so it cannot be verified.")
        entries = f"({run.ledger.fetched(self._segments).current(self._segments)})"
        due = coming.coming(strategy, rows) if self._asked else coming.ALL
        if isinstance(strategy, Upsert) and self._has_links:
            Linked(strategy, rows, entries, due, findings).compare(strategy.prover, held, sample)
        else:
            assert held is not None
            self._compare_contents(Unlinked(strategy, rows, entries, due, findings), held, rows)

    def _compare_contents(self, unlinked: Unlinked, held: Holding, staged: Staged) -> None:
        run, strategy, name = self._run, self._strategy, self._run.spec.destination.object
        replaced, is_file = run.ledger.head.replaced, run.spec.destination.action == "replace"
        if not held.whole:
            raise InvalidTask(f"{name} could not be read in full, so it cannot be verified.")
        if is_file and (replaced is None or replaced.object != name or replaced.digest is None):
            raise InvalidTask(f"The task has yet to write {name}, so there is nothing to verify.")
        if held.fault:
            run.report.warn(f"{name} cannot be read back, so its records count as missing. {held.fault}")
        if self._options.sample:
            run.report.warn(f"{name} can only be read as a whole, so all its records were compared.")
        mirrors = isinstance(strategy, Keyless) and strategy.role.mirrors
        unlinked.compare(held, owns_all=is_file or (mirrors and staged.complete))
        if unlinked.findings.repairs and unlinked.findings.counts["extra"]:
            if isinstance(strategy, Keyless):
                strategy.distrust()
            elif replaced:
                run.ledger.commit(replaced=replaced.model_copy(update={"digest": None}))
