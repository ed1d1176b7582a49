"""The checks of a project that need no server. Saving runs them, and so does `syncline validate`."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from pydantic import BaseModel, ValidationError

from syncline_common.service.faults import Fault
from syncline_common.specs import expressions, previous
from syncline_common.specs.channel import ChannelSpec
from syncline_common.specs.functions import Offer, path_of
from syncline_common.specs.job import Job
from syncline_common.specs.tables import Tables
from syncline_common.specs.task import TaskSpec, model_for
from syncline_common.specs.transfer import Transfer
from syncline_common.specs.workspace import WorkspaceSpec
from syncline_connectors import registry
from syncline_scheduler.catalog.functions import Offered, function_faults
from syncline_scheduler.catalog.lookups import lookup_faults
from syncline_scheduler.catalog.models import Project
from syncline_scheduler.catalog.queues import queue_faults
from syncline_scheduler.catalog.twoway import sync_faults
from syncline_scheduler.catalog.webhooks import pushed_faults, webhook_faults
from syncline_scheduler.catalog.wording import Path, faults_of, suggestion
from syncline_scheduler.catalog.write_backs import loop_faults
from syncline_scheduler.jobs.checks import new_faults, step_faults
from syncline_scheduler.schedules.continuous import continuous_faults
from syncline_scheduler.schedules.dependencies import dependency_faults
from syncline_scheduler.tables.checks import channel_faults, trials

Model = TypeVar("Model", bound=BaseModel)


@dataclass
class Checked:
    """The specs are complete only if there is no fault."""

    workspace: WorkspaceSpec | None = None
    channels: list[ChannelSpec] = field(default_factory=list)
    tasks: list[TaskSpec] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    """Paths start with `["workspace"]`, `["channels", id]` or `["tasks", id]`; without an id, its position."""


def check_project(
    project: Project,
    saved_channels: Mapping[str, str] | None = None,
    saved_tasks: Collection[TaskSpec] = (),
    offered: Offered = Offer,
) -> Checked:
    """The project may lean on what is saved and stays: channels (their types, by id) and tasks."""
    checked = Checked()
    faults = checked.faults
    if project.workspace is not None:
        checked.workspace = _read(WorkspaceSpec, project.workspace, ("workspace",), faults)

    types: dict[str, str | None] = dict(saved_channels or {})
    for at, written in _entries("channels", project.channels, faults):
        # A faulty channel still exists, so that its tasks are not blamed as well.
        types[str(at[1])] = None
        if channel := _read(ChannelSpec, written, at, faults):
            wrong = _settings_faults(channel)
            faults += wrong
            types[channel.id] = None if wrong else channel.type
            checked.channels.append(channel)

    tasks = [_with_action(written, types) for written in project.tasks]
    read = [_read_task(written, at, faults) for at, written in _entries("tasks", tasks, faults)]
    checked.tasks = [task for task in read if task]
    replaced = {name for task in checked.tasks for name in (task.id, task.renamed_from)}
    others = [task for task in saved_tasks if task.id not in replaced]
    # The record type of a task that cannot be read is unknown, so no reference can be called wrong.
    records = _record_types([*checked.tasks, *others]) if all(read) else None
    for task in checked.tasks:
        faults += [*_relation_faults(task, types, records, offered), *_misread_faults(task)]
        faults += function_faults(task, offered)
    faults += [*_rename_faults(checked.tasks), *loop_faults(checked.tasks, others)]
    named = {task.id for task in others} | {str(written.get("id")) for written in project.tasks}
    faults += dependency_faults(checked.tasks, others, named, {task.id for task in saved_tasks})
    if all(read):
        faults += new_faults([*checked.tasks, *others], saved_tasks, {task.id for task in checked.tasks})

    records_before = _record_types(saved_tasks)
    for task in others:
        before = list(_relation_faults(task, saved_channels or {}, records_before))
        faults += [fault for fault in _relation_faults(task, types, records) if not _among(fault, before)]
    return checked


def _with_action(task: dict[str, Any], types: Mapping[str, str | None]) -> dict[str, Any]:
    """The action is stored with the task, so that a later default cannot change what it does."""
    destination = task.get("destination")
    if model_for(task) is Tables:
        return task
    if not isinstance(destination, dict) or not (channel_type := types.get(str(destination.get("channel")))):
        return task
    return task | {"destination": {"action": registry.connector_for(channel_type).default_action} | destination}


def _read(model: type[Model], written: object, at: Path, faults: list[Fault]) -> Model | None:
    try:
        return model.model_validate(written)
    except ValidationError as error:
        faults += faults_of(error, model, written, at)
        return None


def _read_task(written: object, at: Path, faults: list[Fault]) -> TaskSpec | None:
    return cast(TaskSpec | None, _read(cast(type[BaseModel], model_for(written)), written, at, faults))


def _entries(kind: str, entries: list[dict[str, Any]], faults: list[Fault]) -> Iterator[tuple[Path, object]]:
    seen = set()
    for position, written in enumerate(entries):
        name = written["id"] if isinstance(written.get("id"), str) else position
        if name in seen:
            faults.append(Fault(path=[kind, name, "id"], message=f'two {kind} have the id "{name}". Rename one'))
        else:
            seen.add(name)
            yield (kind, name), written


def _settings_faults(channel: ChannelSpec) -> list[Fault]:
    at = ("channels", channel.id)
    try:
        model = registry.connector_for(channel.type).settings
    except registry.UnknownChannelType as error:
        return [Fault(path=[*at, "type"], message=str(error))]
    try:
        registry.settings_of(channel)
    except ValidationError as error:
        return faults_of(error, model, channel.settings, at, beside=list(ChannelSpec.model_fields))
    try:
        registry.settings_of(channel, development=True)
    except ValidationError as error:
        return faults_of(error, model, channel.settings | (channel.development or {}), (*at, "development"))
    return []


def _record_types(tasks: Iterable[TaskSpec]) -> set[str]:
    return {task.record_type for task in tasks if isinstance(task, Transfer)}


def _among(fault: Fault, faults: list[Fault]) -> bool:
    return any(fault.path == other.path for other in faults)


def _relation_faults(
    task: TaskSpec, types: Mapping[str, str | None], records: set[str] | None, offered: Offered = lambda: None
) -> Iterator[Fault]:
    at = ("tasks", task.id)
    for inside, fault in (
        *webhook_faults(task),
        *pushed_faults(task, types),
        *queue_faults(task, types),
        *continuous_faults(task, types),
    ):
        yield Fault(path=[*at, *inside], message=fault)
    if isinstance(task, Job):
        yield from step_faults(task, types)
        return
    for inside, fault in sync_faults(task, types) if isinstance(task, Transfer) else ():
        yield Fault(path=[*at, *inside], message=fault)
    for end, channel in (("source", task.source.channel), ("destination", task.destination.channel)):
        if channel not in types:
            message = f'there is no channel "{channel}". {suggestion(channel, types, "channels")}'
            yield Fault(path=[*at, end, "channel"], message=message)
    source, destination = types.get(task.source.channel), types.get(task.destination.channel)
    if isinstance(task, Tables):
        unfit = [Fault(path=[*at, *place], message=why) for place, why in channel_faults(task, source, destination)]
        yield from unfit or _table_faults(task, types, offered)
        return
    for place, message in lookup_faults(task, types):
        yield Fault(path=[*at, *place], message=message)
    if source and destination:
        for place, message in sorted(registry.unsupported(task, source, destination).items()):
            yield Fault(path=[*at, *place], message=message)
    if records is None:
        return
    for where, text in task.expression_texts.items():
        for record in sorted({reference.record for reference in expressions.parse(text).references} - records):
            message = f'no task has the record type "{record}". {suggestion(record, records, "record types")}'
            yield Fault(path=[*at, *path_of(where)], message=message)


def _table_faults(task: Tables, types: Mapping[str, str | None], offered: Offered) -> Iterator[Fault]:
    """A fault that all tables share is told once. The record types of tables are not known before a run."""
    told: set[str] = set()
    for at, trial in trials(task):
        faults = trial
        if isinstance(trial, Transfer):
            found = [*_relation_faults(trial, types, None), *_misread_faults(trial), *function_faults(trial, offered)]
            own = (
                fault for fault in found if fault.path[2:] not in (["source", "channel"], ["destination", "channel"])
            )
            faults = [Fault(path=[*at, *fault.path[2:]], message=fault.message) for fault in own]
        assert isinstance(faults, list)
        yield from (fault for fault in faults if fault.message not in told)
        told.update(fault.message for fault in faults if len(at) == 2)


def _misread_faults(task: TaskSpec) -> Iterator[Fault]:
    """No rule of the spec itself, because a saved task that has such an expression must still open."""
    for where, text in task.expression_texts.items() if isinstance(task, Transfer) else ():
        if "mapping." in where and expressions.reads_as_another_number(typed := text.strip()):
            message = f'SQL would make a number of {typed}. For the text itself, write {{value: "{typed}"}}'
            yield Fault(path=["tasks", task.id, *path_of(where)], message=message)
    for number, check in enumerate(task.checks) if isinstance(task, Transfer) else ():
        if isinstance(task, Transfer) and (why := previous.refusal(check, task.destination.action)):
            yield Fault(path=["tasks", task.id, "checks", number], message=why)


def _rename_faults(tasks: list[TaskSpec]) -> Iterator[Fault]:
    claims = Counter(name for task in tasks for name in (task.id, task.renamed_from))
    for task in tasks:
        if task.renamed_from and claims[task.renamed_from] > 1:
            message = f'"{task.renamed_from}" is still in use as an id or as another renamed_from. Remove one of them'
            yield Fault(path=["tasks", task.id, "renamed_from"], message=message)
