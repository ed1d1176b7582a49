"""What saving checks of a task with `schedule: continuous`."""

from collections.abc import Iterator, Mapping

from syncline_common.specs.job import Job
from syncline_common.specs.task import TaskSpec
from syncline_common.specs.transfer import Transfer
from syncline_scheduler.catalog.queues import reads_a_queue
from syncline_scheduler.catalog.wording import Path

_INSTEAD = "Use an interval, such as {every: 10s}"


def continuous_faults(task: TaskSpec, types: Mapping[str, str | None]) -> Iterator[tuple[Path, str]]:
    if task.schedule != "continuous":
        return
    if isinstance(task, Job):
        yield ("schedule",), f"a job has no source to follow, so it cannot run continuously. {_INSTEAD}"
        return
    if types.get(task.source.channel) and not (getattr(task.source, "capture", None) or reads_a_queue(task, types)):
        why = 'a continuous task needs a source that tells of its changes: "capture: log", or a queue'
        yield ("schedule",), f"{why}. {_INSTEAD}"
    elif isinstance(task, Transfer) and (task.transform or task.destination.action == "replace"):
        yield ("schedule",), f'with a transform or the action "replace", each change would read all rows. {_INSTEAD}'
    if task.depends_on:
        yield ("depends_on",), "a continuous task waits for no other. Remove this"
    for name in ("start_date", "end_date"):
        if task.static_params().get(name) is not None:
            yield (name,), "a continuous task follows all changes, and has no period. Remove this"
