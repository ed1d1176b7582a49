"""What the operator sees of a run: its span, its log lines and its metrics."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from opentelemetry import trace

from syncline_common.service import spans, telemetry
from syncline_common.stores.run_models import Run, Status
from syncline_common.time import clock
from syncline_executor.host.messages import Assignment, Ending

log = logging.getLogger(__name__)


@contextmanager
def observed(run: Run) -> Iterator[None]:
    """Continues the span tree in which the run was queued."""
    slot = nullcontext() if run.continuous else telemetry.SLOTS_BUSY.track_inprogress()
    with spans.about_run(run.id), spans.span("run", run.traceparent) as span, slot:
        owner = {"syncline.workspace": run.workspace, "syncline.task_uid": run.task_uid}
        span.set_attributes(owner | {"syncline.trigger": run.trigger, "syncline.kind": run.kind})
        yield


def configure_worker() -> None:
    telemetry.configure_process("executor")
    # Below this level, drivers log addresses and requests.
    logging.getLogger().setLevel(logging.WARNING)


@contextmanager
def observed_in_worker(assignment: Assignment) -> Iterator[None]:
    try:
        with spans.about_run(assignment.run.id), spans.span("work", assignment.traceparent):
            yield
    finally:
        # A worker that is not kept warm is killed as soon as it has answered.
        spans.flush()


def note_ending(run: Run, ending: Ending) -> None:
    span = trace.get_current_span()
    span.set_attribute("syncline.status", ending.status.value)
    if ending.error and ending.status == Status.FAILED:
        spans.mark_failed(span, ending.error.code)
    if not ending.status.ended:
        log.info("Run %s is handed back to the queue", run.id)
    elif run.listed and run.started_at:
        telemetry.RUNS_ENDED.labels(ending.status.value).inc()
        telemetry.RUN_WAIT_SECONDS.observe((run.started_at - run.queued_at).total_seconds())
        if not run.continuous:
            telemetry.RUN_SECONDS.observe((clock.now() - run.started_at).total_seconds())
        log.info("Run %s ended as %s%s", run.id, ending.status.value, f" ({ending.error.code})" if ending.error else "")
