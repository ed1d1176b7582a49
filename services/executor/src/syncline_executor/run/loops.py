"""Runs a transfer with its parameters: once, or once for each slice of its loop."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from syncline_common.specs import expressions, params
from syncline_common.specs.params import Params
from syncline_common.specs.run_params import RunParams
from syncline_common.specs.source import Source
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.ledger_heads import CutLoop
from syncline_common.stores.run_models import Chunks, Counts, Loop, Round
from syncline_common.time.loops import Slice, slices_of
from syncline_connectors.capabilities import Listable
from syncline_connectors.errors import InvalidTask, QuotaExhausted
from syncline_executor.engine import open_engine
from syncline_executor.ports.context import RunContext, Turn
from syncline_executor.ports.parameters import bind, filled, params_of, with_tmp_dir
from syncline_executor.ports.report import Report
from syncline_executor.run.defaults import with_defaults
from syncline_executor.run.leftovers import leftovers
from syncline_executor.run.pipeline import run_transfer
from syncline_executor.run.resuming import cut_at, identity_of, resumed_at

LONGEST_DRAIN = timedelta(minutes=5)
"""A queue that is filled as fast as it is read must not keep a run from ending."""


def run_slices(context: RunContext, report: Report) -> None:
    context = with_defaults(context, report)
    spec, whole = context.task.transfer, params_of(context)
    _require_development_settings(context, spec)
    if spec.loop_by is None:
        turn = Turn(Round(id=context.run.id))
        _run_once(replace(context, turn=turn), spec, with_tmp_dir(context, whole.values()), report)
        _end_turn(context, turn, "The source", report)
        until = context.now() + LONGEST_DRAIN
        while report.more_waits and context.now() < until:
            values = with_tmp_dir(context, whole.values())
            _run_again(replace(context, workdir=context.workdir / "again"), spec, values, report, thorough=False)
    else:
        _run_loop(context, spec, whole, report)
    options = context.run.options
    if spec.retries_apart and options.limit is None and not (options.dry_run or context.run.exact):
        for stored, payloads in leftovers(context):
            values = with_tmp_dir(context, {**whole.values(), **stored, "run_id": context.run.id})
            _run_again(replace(context, leftovers=payloads, workdir=context.workdir / "again"), spec, values, report)


def _run_again(context: RunContext, spec: Transfer, values: Params, report: Report, *, thorough: bool = True) -> None:
    """The run keeps the phases of its read, and adds these counts to that read's."""
    context.checkpoint()
    context.store.clear_tally()
    context.workdir.mkdir()
    counts, chunks, phases = report.counts, report.chunks, report.phases
    report.counts, report.chunks, report.phases = Counts(), Chunks(), []
    try:
        _run_once(context, spec.model_copy(update={"assertions": []}), values, report, thorough=thorough)
        report.phases = phases
    finally:
        report.counts, report.chunks = counts + report.counts, chunks + report.chunks
    shutil.rmtree(context.workdir)


def _run_loop(context: RunContext, spec: Transfer, whole: RunParams, report: Report) -> None:
    files = []
    if spec.loop_by == "file":
        files = matching(context, context.task.source_channel_uid, spec.source, whole.values(), report)
    slices, limit = slices_of(spec, whole, files), context.run.options.limit
    identity, head = identity_of(context.task.version, whole, slices), context.installation.head(context.run.task_uid)
    # What is consumed is not there the next time.
    goes_on = limit is None and not spec.source.consume
    cut = head.cut_loop if head and head.cut_loop and head.cut_loop.identity == identity and goes_on else None
    loop = report.loop = context.run.loop or Loop()
    if cut and loop.value is None and not context.run.options.full and (done := resumed_at(cut, slices, identity)):
        loop.done, loop.total, loop.value, loop.round = done, len(slices), str(slices[done].value), cut.round
        report.warn(f"A quota cut the loop at {loop.value}, so it goes on there. To read all, run with --full.")
    round = loop.round = loop.round or Round(id=context.run.id, whole=not loop.done)
    left, unstored = remaining(slices, loop, by_name=spec.loop_by == "file"), dict[str, str]()
    loop.total = loop.done + len(left)
    if spec.loop_by == "file" and not loop.total and spec.source.consume and _has_failures(context):
        # The inbox is empty, but the records that failed in earlier files are due all the same.
        _run_once(context, spec, with_tmp_dir(context, whole.values()), report)
    for part in left:
        loop.value, report.phases = str(part.value), []
        report.save()
        context.checkpoint()
        options = context.run.options.model_copy(update={"limit": limit and limit - loop.counts.read})
        turn = Turn(round, part is left[-1], loop.value if files else None, unstored)
        run = context.run.model_copy(update={"options": options})
        own = replace(context, run=run, workdir=context.workdir / "slice", turn=turn)
        own.workdir.mkdir()
        values = with_tmp_dir(context, part.enter(whole, loop.done).values())
        try:
            _run_once(own, spec, values, report, file=turn.file)
        except QuotaExhausted as fault:
            if goes_on:
                _keep_cut(context, cut_at(len(slices) - (loop.total - loop.done), slices, identity, round))
            raise QuotaExhausted(
                f"{fault} The loop got as far as {loop.value}, and the next run goes on there."
            ) from None
        _end_turn(context, turn, f"The slice {loop.value}", report)
        shutil.rmtree(own.workdir)
        context.store.clear_tally()
        report.end_slice()
        if turn.stays and not turn.is_last:
            report.warn(f"{loop.value} stays for the next run. The later files wait, so that it cannot overwrite them.")
            break
        if limit is not None and loop.counts.read >= limit:
            break
    if cut:
        _keep_cut(context, None)
    elif spec.loop_by == "file" and not (limit or spec.source.consume or spec.source.incremental or spec.read_params):
        report.read_all = True


def _end_turn(context: RunContext, turn: Turn, what: str, report: Report) -> None:
    turn.round.whole &= bool(turn.whole)
    turn.round.given += turn.given
    if turn.whole is False and context.task.transfer.on_missing != "keep" and context.run.options.limit is None:
        report.warn(f"{what} was not read in full, so no record counts as missing, and none is removed.")


def _keep_cut(context: RunContext, cut: CutLoop | None) -> None:
    context.store.take_over()
    context.store.commit({"cut_loop": cut and cut.model_dump()}, [], [])


def _has_failures(context: RunContext) -> bool:
    head = context.installation.head(context.run.task_uid)
    return head is not None and not all(segment.settled for segment in head.segments)


def _require_development_settings(context: RunContext, spec: Transfer) -> None:
    run, task = context.run, context.task
    writes_back = spec.source.consume or spec.write_back or spec.destination.action == "sync"
    if run.mode == "development":
        for uid in (task.channel_uid, *([task.source_channel_uid] if writes_back else [])):
            context.installation.channel(uid).require_writable(run)


def remaining(slices: Sequence[Slice], loop: Loop, *, by_name: bool) -> Sequence[Slice]:
    """Where a rescued run goes on. Files may have come or gone meanwhile, and the task may have been edited."""
    if loop.value is None:
        return slices
    if loop.done == loop.total:
        return []
    if by_name:
        return [part for part in slices if str(part.value) >= loop.value]
    if loop.done >= len(slices) or str(slices[loop.done].value) != loop.value:
        loop.done = 0
    return slices[loop.done :]


def matching(context: RunContext, channel_uid: str | None, source: Source, values: Params, report: Report) -> list[str]:
    """The files that a loop goes over."""
    channel = context.installation.channel(channel_uid)
    report.secrets += channel.secrets
    with channel.connect(context) as connection:
        if not isinstance(connection, Listable):
            raise InvalidTask(f"loop_by: file needs a channel of files, and {channel.id} is none.")
        names = connection.matching(source.model_copy(update={"object": params.path(source.object or "", values)}))
    if not names and not source.consume:
        report.warn(f'No file matches "{source.object}", so the loop has no slice.')
    return sorted(names)


def _run_once(
    context: RunContext,
    spec: Transfer,
    values: Params,
    report: Report,
    file: str | None = None,
    *,
    thorough: bool = True,
) -> None:
    spec = filled(spec, values)
    if file is not None:
        spec = spec.model_copy(update={"source": spec.source.model_copy(update={"object": file})})
    with open_engine(context.workdir, context.settings.engine_memory) as engine:
        for text in spec.expression_texts.values():
            bind(engine, values, expressions.parse(text).placeholders)
        run_transfer(replace(context, params=values), spec, engine, report, thorough=thorough)
