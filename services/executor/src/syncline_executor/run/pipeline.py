"""The one pipeline that every transfer goes through."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from syncline_common.specs.destination import Destination
from syncline_common.specs.functions import called_by
from syncline_common.specs.masking import masked_fields
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.ledger_heads import Head
from syncline_connectors.errors import ObjectNotFound
from syncline_connectors.protocol import Connection
from syncline_executor.engine import Engine
from syncline_executor.functions.library import library_for
from syncline_executor.ledger.compaction import compact
from syncline_executor.ledger.due import Due
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ledger.revision import adopt_revision
from syncline_executor.mapping.references import Links
from syncline_executor.plan.assertions import assert_destination
from syncline_executor.ports.channels import OpenChannel
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.parameters import offer
from syncline_executor.ports.report import Report
from syncline_executor.run.requests import apply_requests
from syncline_executor.verify.verification import Verification, reading_all
from syncline_executor.write.back.writing import WriteBack
from syncline_executor.write.loop import write_chunks
from syncline_executor.write.one_way import OneWay
from syncline_executor.write.replace.strategy import Replace
from syncline_executor.write.strategy import Strategy, TransferRun
from syncline_executor.write.sync.strategy import Sync
from syncline_executor.write.upsert.keyless import Keyless
from syncline_executor.write.upsert.strategy import Upsert
from syncline_executor.write.upsert.table import TableUpsert

_FILLING = ("create", "upsert", "append")
"""The actions that have something to put into a new table."""
_STRATEGIES: dict[str, Callable[[TransferRun], Strategy[Any, Any, Any]]] = {"replace": Replace, "sync": Sync}


class Ends(ExitStack):
    """A transfer's connections. Once they are closed, the next batch makes new ones."""

    source: Connection | None = None
    destination: Connection | None = None

    def close(self) -> None:
        self.source = self.destination = None
        super().close()


@dataclass
class Kept:
    """What a continuous run keeps open from one batch to the next."""

    ends: Ends = field(default_factory=Ends)
    ledger: Ledger | None = None

    def close_ledger(self) -> None:
        if self.ledger:
            self.ledger.__exit__()

    def close(self) -> None:
        try:
            self.ends.close()
        finally:
            self.close_ledger()


def run_transfer(
    context: RunContext,
    spec: Transfer,
    engine: Engine,
    report: Report,
    kept: Kept | None = None,
    *,
    thorough: bool = True,
) -> None:
    with ExitStack() as held:
        kept = kept or held.enter_context(closing(Kept()))
        ends, due = kept.ends, Due.nothing()
        with report.phase("start"):
            context = held.enter_context(_with_functions(context, spec, engine))
            is_new, ledger = kept.ledger is None, kept.ledger or Ledger(context, engine)
            # The first batch is most often a load, for which an index would be made in vain.
            kept.ledger, ledger.warm = ledger, not is_new
            earlier = 0 if context.run.continuous else _earlier_attempts(context, ledger.head, report)
            if is_new or thorough:
                apply_requests(context, ledger)
            if is_new or thorough or context.library.digest:
                adopt_revision(ledger, context.task, context.params, context.library.digest)
            context = reading_all(context, ledger)
            if thorough:
                # A preview and its approved run must find the same records due, whenever each of them runs.
                trigger = "manual" if context.run.exact else context.run.trigger
                due = Due.at(context.now(), spec, trigger, context.installation.timezone())
            channels = [] if ends.source and ends.destination else _channels(context, report)
        with report.phase("connect_source"):
            source = ends.source = ends.source or ends.enter_context(channels[0].connect(context))
        with report.phase("connect_destination"):
            destination = ends.destination = ends.destination or ends.enter_context(channels[1].connect(context))
            offer(context.params, source, destination)
            ledger.kept.watch(spec, source, destination)
            links = Links(context, ledger)
            run = TransferRun(context, spec, source, destination, held, ledger, links, report, due, earlier, thorough)
            verification = Verification(run)
            try:
                strategy = _strategy(run)
            except ObjectNotFound as missing:
                writing = context.installation.channel(context.task.channel_uid)
                raise _with_way_to_make_it(missing, spec.destination, writing) from None
        _transfer(run, strategy, verification)


@contextmanager
def _with_functions(context: RunContext, spec: Transfer, engine: Engine) -> Iterator[RunContext]:
    # What a function prints may be a masked value.
    called, silent = called_by(context.task.transfer), bool(masked_fields(spec))
    with library_for(context.code, called, silent=silent) as library, library.within(engine):
        yield replace(context, library=library)


def _with_way_to_make_it(missing: ObjectNotFound, destination: Destination, channel: OpenChannel) -> ObjectNotFound:
    can = "create_table" in channel.connector.destination_options and destination.action in _FILLING
    if not can or destination.create_table or "create_table" in str(missing):
        return missing
    return ObjectNotFound(f"{missing} To have it made, add create_table: true to the task's destination.")


def _strategy(run: TransferRun) -> Strategy[Any, Any, Any]:
    upsert = Upsert if run.context.task.table is None else TableUpsert if run.spec.key else Keyless
    return _STRATEGIES.get(run.spec.destination.action, upsert)(run)


def _transfer(run: TransferRun, strategy: Strategy[Any, Any, Any], verification: Verification) -> None:
    report = run.report
    with report.phase("stage") as counts:
        verification.begin(strategy)
        rows = strategy.stage(counts)
    verification.compare(rows)
    if rows is None or verification.only_looks:
        return
    with report.phase("plan") as counts, verification.repairing():
        changes = strategy.plan(rows, counts)
        back = WriteBack(strategy, changes) if run.spec.write_back and isinstance(strategy, OneWay) else None
        strategy.guard(changes)
    with report.phase("apply") as counts, back.even_if_cut_short(counts) if back else nullcontext():
        counts["chunks"] = write_chunks(run, strategy, changes)
    with report.phase("finish") as counts:
        strategy.finish(changes, counts)
        if back:
            back.mark_emptied()
            back.write(counts)
        verification.finish()
        if run.context.store.lasts:
            compact(run.ledger)
        if not run.context.run.options.dry_run:
            assert_destination(run.spec, run.destination, run.context.params)


def run_upkeep(context: RunContext, engine: Engine) -> None:
    with Ledger(context, engine) as ledger:
        apply_requests(context, ledger)
        compact(ledger)


def _channels(context: RunContext, report: Report) -> list[OpenChannel]:
    channels = [
        context.installation.channel(uid) for uid in (context.task.source_channel_uid, context.task.channel_uid)
    ]
    report.secrets += [secret for channel in channels for secret in channel.secrets if secret not in report.secrets]
    return channels


def _earlier_attempts(context: RunContext, head: Head, report: Report) -> int:
    """Carries a rescued run's writes over into its counts. Returns how many of them it will now find unchanged."""
    counted = report.counts.created or report.counts.modified or report.counts.removed
    if head.tally is None or head.tally.run_id != context.run.id or counted:
        return 0
    written = head.tally.counts
    report.counts.created, report.counts.modified = written.created, written.modified
    report.counts.removed = written.removed
    return written.created + written.modified
