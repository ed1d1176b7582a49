"""What saving checks of a task that reads a queue."""

from collections.abc import Iterator, Mapping

from syncline_common.specs.job import Job
from syncline_common.specs.task import TaskSpec
from syncline_common.specs.transfer import Transfer
from syncline_connectors import registry
from syncline_scheduler.catalog.wording import Path


def reads_a_queue(task: TaskSpec, types: Mapping[str, str | None]) -> bool:
    kind = None if isinstance(task, Job) else types.get(task.source.channel)
    return kind is not None and registry.connector_for(kind).queue is not None


def queue_faults(task: TaskSpec, types: Mapping[str, str | None]) -> Iterator[tuple[Path, str]]:
    if not reads_a_queue(task, types):
        return
    if not isinstance(task, Transfer):
        yield ("source", "objects"), "give each topic or queue a task of its own, with source.object"
        return
    if task.destination.action in ("replace", "sync"):
        yield ("destination", "action"), f'a queue is never read as a whole, so it cannot "{task.destination.action}"'
    if task.read_params:
        yield ("source",), "each message is read once, so no parameter can say what is read or selected"
    for key in ("loop_by", "transform", "renew"):
        if getattr(task, key):
            yield (key,), "each message is read once, as it arrives. Remove this"
    for name in [name for name, group in task.field_groups.items() if group.renew]:
        yield ("field_groups", name, "renew"), "each message is read once, as it arrives. Remove this"
    if task.on_missing != "keep":
        advice = 'A tombstone removes its record, and so does "delete_when"'
        yield ("on_missing",), f"a queue is never read as a whole, so no record can be missing. {advice}"
    if "duplicates" in task.model_fields_set and task.duplicates != "last":
        yield ("duplicates",), 'of a key\'s messages the last wins, or the highest "source.version". Remove this'
    if any(hasattr(each, "min_rows") for each in task.assertions):
        yield ("assertions",), "a queue may well be empty, so it takes no min_rows"
