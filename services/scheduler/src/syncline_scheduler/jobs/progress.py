"""Where a job stands, given what has come of its steps so far. It reads and writes nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from syncline_common.specs.job import Step
from syncline_common.specs.run_params import RunParams
from syncline_common.stores.run_models import StepRun


class Ready(NamedTuple):
    place: str
    step: Step
    params: RunParams


@dataclass(frozen=True)
class JobProgress:
    """With none of these set, every step is through."""

    ready: Sequence[Ready] = ()
    """The steps to start now."""
    waiting: bool = False
    failed: StepRun | None = None
    stopped: bool = False
    """A `continue_if` was false."""


def numbered(steps: Sequence[Step], prefix: str = "") -> Iterator[tuple[str, Step]]:
    """Every step with its place: `2` is the second step, and `2.1.3` the third in its first branch."""
    for number, step in enumerate(steps, 1):
        yield f"{prefix}{number}", step
        for branch, inner in enumerate(step.branches, 1):
            yield from numbered(inner, f"{prefix}{number}.{branch}.")


def follow(steps: Sequence[Step], params: RunParams, begun: Mapping[str, StepRun], prefix: str = "") -> JobProgress:
    for number, step in enumerate(steps, 1):
        place = f"{prefix}{number}"
        if step.parallel:
            branches = enumerate(step.branches, 1)
            progress = _joined([follow(inner, params, begun, f"{place}.{branch}.") for branch, inner in branches])
        elif (run := begun.get(place)) is None:
            progress = JobProgress(ready=[Ready(place, step, params)])
        else:
            progress = JobProgress(
                waiting=not run.status.ended, failed=run if run.error else None, stopped=run.result.stops
            )
            params = params.assigning(run.result.assigned)
        if progress.failed and step.on_failure == "continue":
            progress = JobProgress(stopped=progress.stopped)
        if progress.ready or progress.waiting or progress.failed or progress.stopped:
            return progress
    return JobProgress()


def _joined(branches: list[JobProgress]) -> JobProgress:
    """Every branch runs to its own end before one's failure or stop counts, so none is cut off halfway."""
    ready, waiting = [step for progress in branches for step in progress.ready], any(c.waiting for c in branches)
    if ready or waiting:
        return JobProgress(ready, waiting)
    failed = next((progress.failed for progress in branches if progress.failed), None)
    return JobProgress(failed=failed, stopped=any(progress.stopped for progress in branches))
