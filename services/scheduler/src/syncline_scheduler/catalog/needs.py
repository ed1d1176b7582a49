"""What a task cannot run without: its channels, the tasks that it invokes or waits for, and those that it refers to."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from syncline_common.service.faults import Fault
from syncline_common.specs import expressions
from syncline_common.specs.job import Job
from syncline_common.specs.task import TaskSpec
from syncline_common.specs.transfer import Transfer
from syncline_scheduler.jobs.family import Family, invoked_by


def channels_of(task: TaskSpec) -> set[str]:
    if isinstance(task, Job):
        return set(task.channels)
    looked_up = (lookup.channel for lookup in task.lookups.values() if lookup.channel)
    return {task.source.channel, task.destination.channel, *looked_up}


def _referred_records(task: TaskSpec) -> set[str]:
    texts = task.expression_texts.values() if isinstance(task, Transfer) else ()
    return {use.record for text in texts if "ref" in text.lower() for use in expressions.parse(text).references}


def stranding(tasks: Collection[TaskSpec], channels: Collection[str], staying: Collection[TaskSpec]) -> Iterator[Fault]:
    """A fault for each of these tasks and channels that a staying task needs."""
    ids = {task.id for task in tasks}
    still_moved = {task.record_type for task in staying if isinstance(task, Transfer)}
    movers = {t.record_type: t.id for t in tasks if isinstance(t, Transfer) and t.record_type not in still_moved}
    users: dict[tuple[str, str], set[str]] = defaultdict(set)
    for task in staying:
        for name in channels_of(task).intersection(channels):
            users["channels", name].add(f'"{task.id}" uses it')
        for name in ids.intersection(invoked_by(task)):
            users["tasks", name].add(f'"{task.id}" invokes it')
        for name in ids.intersection(task.depends_on):
            users["tasks", name].add(f'"{task.id}" depends on it')
        for record in _referred_records(task) & movers.keys() if movers else ():
            users["tasks", movers[record]].add(f'"{task.id}" refers to its records')
    for (kind, name), uses in sorted(users.items()):
        which = "that task" if len(uses) == 1 else "those tasks"
        message = f'the {kind[:-1]} "{name}" is still needed: {", ".join(sorted(uses))}. Edit or delete {which} first'
        yield Fault(path=[kind, name], message=message)


def with_all_they_need(chosen: Collection[TaskSpec], saved: Collection[TaskSpec]) -> tuple[list[TaskSpec], set[str]]:
    """The tasks and the channels' ids. A job that passes parameters to a task counts, because it declares them."""
    family = Family([*saved, *chosen])
    movers = defaultdict(list)
    for task in family.tasks.values():
        if isinstance(task, Transfer):
            movers[task.record_type].append(task.id)
    found: dict[str, TaskSpec] = {}
    waiting = [task.id for task in chosen]
    while waiting:
        if (name := waiting.pop()) in family.tasks and name not in found:
            task = found[name] = family.tasks[name]
            waiting += [*invoked_by(task), *task.depends_on, *(job for job, ps in family.passed[name].items() if ps)]
            waiting += [mover for record in _referred_records(task) for mover in movers[record]]
    return [found[name] for name in sorted(found)], {name for task in found.values() for name in channels_of(task)}
