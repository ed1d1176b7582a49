"""Runs a transfer with its parameters: once, or once for each slice of its loop."""

import shutil
from collections.abc import Sequence
from dataclasses import replace

from syncline_common.specs import expressions, params
from syncline_common.specs.params import Params
from syncline_common.specs.run_params import RunParams
from syncline_common.specs.source import Source
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.runs import Chunks, Counts, Loop
from syncline_common.time.loops import Slice, slices_of
from syncline_connectors.capabilities import Listable
from syncline_connectors.errors import InvalidTask, QuotaExhausted
from syncline_executor.engine import open_engine
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.parameters import bind, filled, params_of, with_tmp_dir
from syncline_executor.ports.report import Report
from syncline_executor.run.defaults import with_defaults
from syncline_executor.run.leftovers import leftovers
from syncline_executor.run.pipeline import run_transfer


def run_slices(context: RunContext, report: Report) -> None:
    context = with_defaults(context, report)
    spec, whole = context.task.transfer, params_of(context)
    _require_development_settings(context, spec)
    if spec.loop_by is None:
        _run_once(context, spec, with_tmp_dir(context, whole.values()), report)
    else:
        _run_loop(context, spec, whole, report)
    options = context.run.options
    if spec.retries_apart and options.limit is None and not options.dry_run:
        for stored, payloads in leftovers(context):
            values = with_tmp_dir(context, {**whole.values(), **stored, "run_id": context.run.id})
            _run_again(replace(context, leftovers=payloads, workdir=context.workdir / "again"), spec, values, report)


def _run_again(context: RunContext, spec: Transfer, values: Params, report: Report) -> None:
    """The run keeps the phases of its read, and adds these counts to that read's."""
    context.checkpoint()
    context.store.clear_tally()
    context.workdir.mkdir()
    counts, chunks, phases = report.counts, report.chunks, report.phases
    report.counts, report.chunks, report.phases = Counts(), Chunks(), []
    try:
        _run_once(context, spec.model_copy(update={"assertions": []}), values, report)
        report.phases = phases
    finally:
        report.counts, report.chunks = counts + report.counts, chunks + report.chunks
    shutil.rmtree(context.workdir)


def _run_loop(context: RunContext, spec: Transfer, whole: RunParams, report: Report) -> None:
    files = []
    if spec.loop_by == "file":
        files = matching(context, context.task.source_channel_uid, spec.source, whole.values(), report)
    loop = report.loop = context.run.loop or Loop()
    left = remaining(slices_of(spec, whole, files), loop, by_name=spec.loop_by == "file")
    loop.total = loop.done + len(left)
    limit = context.run.options.limit
    if spec.loop_by == "file" and not loop.total and spec.source.consume and _has_failures(context):
        # The inbox is empty, but the records that failed in earlier files are due all the same.
        _run_once(context, spec, with_tmp_dir(context, whole.values()), report)
    for part in left:
        loop.value, report.phases = str(part.value), []
        report.save()
        context.checkpoint()
        options = context.run.options.model_copy(update={"limit": limit and limit - loop.counts.read})
        own = replace(
            context, run=context.run.model_copy(update={"options": options}), workdir=context.workdir / "slice"
        )
        own.workdir.mkdir()
        values = with_tmp_dir(context, part.enter(whole, loop.done).values())
        try:
            _run_once(own, spec, values, report, file=loop.value if files else None)
        except QuotaExhausted as fault:
            raise QuotaExhausted(
                f"{fault} The loop got as far as {loop.value}, and the next run begins with the first slice again. "
                "If no run gets through all slices, give it fewer."
            ) from None
        shutil.rmtree(own.workdir)
        context.store.clear_tally()
        report.end_slice()
        if limit is not None and loop.counts.read >= limit:
            break
    if spec.loop_by == "file" and not (limit or spec.source.consume or spec.source.incremental or spec.read_params):
        report.read_all = True


def _has_failures(context: RunContext) -> bool:
    head = context.installation.head(context.run.task_uid)
    return head is not None and not all(segment.settled for segment in head.segments)


def _require_development_settings(context: RunContext, spec: Transfer) -> None:
    run, task = context.run, context.task
    writes_back = spec.source.consume or spec.destination.action == "sync"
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


def _run_once(context: RunContext, spec: Transfer, values: Params, report: Report, file: str | None = None) -> None:
    spec = filled(spec, values)
    if file is not None:
        spec = spec.model_copy(update={"source": spec.source.model_copy(update={"object": file})})
    with open_engine(context.workdir, context.settings.engine_memory) as engine:
        for text in spec.expression_texts.values():
            bind(engine, values, expressions.parse(text).placeholders)
        run_transfer(replace(context, params=values), spec, engine, report)
