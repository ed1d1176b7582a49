"""Carries a claimed run out, and says how it ended."""

from dataclasses import replace

from syncline_common.service.outages import is_outage
from syncline_common.stores.run_models import Status
from syncline_executor.engine import open_engine
from syncline_executor.host.approvals import after_a_stop, run_exactly
from syncline_executor.host.following import follow_tables
from syncline_executor.host.messages import Ending
from syncline_executor.host.steps import run_step
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.interruptions import HandBack, LeaseLost
from syncline_executor.ports.report import Report
from syncline_executor.run.continuous import Batches, run_continuously
from syncline_executor.run.faults import stored_error
from syncline_executor.run.loops import run_slices
from syncline_executor.run.pipeline import run_upkeep
from syncline_executor.run.undoing import run_undo


def execute(context: RunContext) -> Ending:
    try:
        return _execute(replace(context, task=context.task.in_mode(context.run.mode)))
    except Exception as fault:
        if isinstance(fault, HandBack | LeaseLost) or is_outage(fault):
            return Ending(Status.QUEUED)
        raise


def _execute(context: RunContext) -> Ending:
    report = Batches(context) if context.run.continuous else Report(context)
    error = None
    try:
        if context.run.kind == "upkeep":
            with open_engine(context.workdir, context.settings.engine_memory) as engine:
                run_upkeep(context, engine)
        elif isinstance(report, Batches):
            # The task may have been edited while the run waited.
            if context.task.spec.schedule == "continuous":
                (follow_tables if context.task.has_tables else run_continuously)(context, report)
        elif context.run.options.purpose == "undo":
            run_undo(context, report)
        elif context.run.kind == "step":
            run_step(context, report)
        else:
            (run_exactly if context.run.exact else run_slices)(context, report)
            report.forget_mended_rows()
    except (HandBack, LeaseLost):
        raise
    except Exception as fault:
        error = stored_error(fault, context.run.id, report.secrets)
    if error:
        after_a_stop(context, report, error)
    report.save()
    if error:
        return Ending(Status.FAILED, error)
    counts, chunks = report.totals
    if counts.failed:
        return Ending(Status.PARTIAL_SUCCESS)
    busy = chunks.total or counts.created or counts.modified or counts.removed or counts.matching is not None
    return Ending(Status.SUCCESS, idle=not busy)
