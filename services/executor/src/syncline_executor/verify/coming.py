"""Which of the source's changes the next run will send. One that a cursor or a log has missed is a difference."""

from dataclasses import replace

from syncline_connectors.protocol import Keys, Readable
from syncline_executor.mapping.query import STAGED
from syncline_executor.ports.context import RunContext
from syncline_executor.source.by_key import as_in_ledger
from syncline_executor.source.capture import Capture, take_changes
from syncline_executor.source.draining import followed_so_far
from syncline_executor.source.file_ends import FileEnds
from syncline_executor.source.stage import Staged, stage
from syncline_executor.write.one_way import OneWay

ALL, _NONE = "true", "false"


def coming(strategy: OneWay, staged: Staged) -> str:
    """A condition on an entry `l`. It is asked after the full read, so it covers whatever has changed during that."""
    spec, head, run = strategy.spec, strategy.ledger.head, strategy.run
    if not (spec.source.incremental or spec.source.capture) or run.links.relinks(spec) != head.followed:
        return ALL
    if strategy.lookups.behind:
        return ALL
    if spec.source.capture:
        return _logged(strategy, staged)
    return ALL if head.cursor is None else _past_the_cursor(strategy, staged)


def _logged(strategy: OneWay, staged: Staged) -> str:
    context, ledger, spec = _as_usual(strategy.context), strategy.ledger, strategy.run.spec
    book = context.installation.log_book(context.task, only_looks=True) if ledger.head.captured else None
    if book is None or not (tables := followed_so_far(book)):
        return ALL
    take_changes(context, book, strategy.run.source, tables)
    if (changed := book.changed(context.task.uid)) is None or changed.unlogged:
        return ALL
    if (keys := Capture(context, spec, changed).keys(ledger.head, strategy.description)) is None:
        return ALL
    if not keys:
        return _NONE
    asked = Keys(spec.key, sorted(keys))
    return f"l.key IN ({as_in_ledger(asked, staged.spool.fields, ledger, strategy.run.links, strategy.masking)})"


def _past_the_cursor(strategy: OneWay, staged: Staged) -> str:
    run, ledger, report = strategy.run, strategy.ledger, strategy.report
    assert isinstance(run.source, Readable)
    counts, given = report.counts.model_copy(), (FileEnds(ledger), run.due, strategy.masking, report)
    next_read = stage(_as_usual(run.context), run.spec, run.source, strategy.description, ledger, *given, again=True)
    try:
        if next_read.in_full or not next_read.spool.size:
            return ALL if next_read.in_full else _NONE
        query = strategy.mapper_for(next_read).query
        keys = f"SELECT __key FROM {query.giving('__key')} WHERE __key IS NOT NULL"
        ledger.engine.execute(f"CREATE OR REPLACE TABLE coming AS {keys}")
        return "l.key IN (FROM coming)"
    finally:
        report.counts = counts
        ledger.engine.register(STAGED, staged.spool)


def _as_usual(context: RunContext) -> RunContext:
    options = context.run.options.model_copy(update={"full": False})
    return replace(context, run=context.run.model_copy(update={"options": options}))
