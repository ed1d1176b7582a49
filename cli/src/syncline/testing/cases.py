"""Reads a project's `tests/*.yaml`, and the tasks that they name. No channel's settings or variables are needed."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from syncline.errors import ProjectFaults, WrongCall
from syncline.project.expressions import keep_expressions_as_typed
from syncline.project.folder import ProjectFolder, read_channels, require_project, variables_of
from syncline.project.functions import code_in, offered_in
from syncline.project.layout import TESTS, files_in, settings_files
from syncline.project.yaml_file import Fault, YamlFile, read_yaml
from syncline.testing.comparing import expectation_fault
from syncline.testing.literals import Unquoted, plain
from syncline.testing.spec import CaseSpec
from syncline_common.names import folded
from syncline_common.security.policy.code import Code
from syncline_common.specs import expressions
from syncline_common.specs import params as placeholders
from syncline_common.specs.parameters import DATES, ParamValues
from syncline_common.specs.run_params import as_declared
from syncline_common.specs.transfer import Transfer
from syncline_connectors import registry
from syncline_scheduler.catalog.checks import check_project
from syncline_scheduler.catalog.models import Project
from syncline_scheduler.catalog.wording import faults_of, suggestion


@dataclass(frozen=True)
class Case:
    file: YamlFile
    spec: CaseSpec
    task: Transfer
    others: list[Transfer]
    types: dict[str, str]
    """Of the channels, by id."""
    timezone: str
    code: Code


def load_cases(folder: Path, only: str | None) -> list[Case]:
    require_project(folder)
    files = [read_yaml(folder, name, None, Unquoted.read) for name in files_in(folder, TESTS)]
    files = [file for file in files if only is None or file.faults or file.content.get("task") == only]
    if not files:
        raise WrongCall(
            f"{folder.absolute() / TESTS} has no test{f' of {only}' if only else ''}. "
            "Write one as tests/NAME.yaml, with task, given and expect."
        )
    tasks = _Tasks(folder)
    cases = [case for file in files if not file.faults and (case := _case(file, tasks))]
    if faults := [*map(str, sorted(fault for file in files for fault in file.faults)), *tasks.faults]:
        raise ProjectFaults(list(dict.fromkeys(faults)), outcome="No test was run.")
    return cases


class _Tasks:
    def __init__(self, folder: Path) -> None:
        variables = variables_of(folder)
        types = {name: str(file.content.get("type")) for name, file in read_channels(folder).items()}
        self.types = {name: kind for name, kind in types.items() if kind in registry.channel_types()}
        tasks = [_task(folder, name, variables) for name in files_in(folder, "tasks")]
        self._files = {_id_of(file): file for file in tasks}
        settings = [read_yaml(folder, name, variables).content for name in settings_files(folder)]
        workspace = {key: content[key] for content in settings for key in ("timezone",) if key in content}
        written = [file.content for file in self._files.values()]
        self._checked = check_project(Project(workspace=workspace, tasks=written), self.types, (), offered_in(folder))
        self.code = code_in(folder)
        self._project = ProjectFolder(folder, entries={"tasks": self._files})
        self.transfers = {task.id: task for task in self._checked.tasks if isinstance(task, Transfer)}
        self.timezone = self._checked.workspace.timezone if self._checked.workspace else "UTC"
        self.faults = self._explained(["workspace"])

    def transfer(self, name: str, test: YamlFile) -> Transfer | None:
        """Only the faults of a task that is tested count."""
        if name not in self._files:
            test.refuse(test.line_of(["task"]), f'there is no task "{name}". {suggestion(name, self._files, "tasks")}')
        elif faults := [*map(str, self._files[name].faults)] or self._explained(["tasks", name]):
            self.faults += faults
        elif name not in self.transfers:
            test.refuse(test.line_of(["task"]), f"{name} has no mapping of its own. Name a task that moves one object.")
        else:
            return self.transfers[name]
        return None

    def _explained(self, at: list[str]) -> list[str]:
        return self._project.explain(f.model_dump() for f in self._checked.faults if f.path[: len(at)] == at)


def _id_of(file: YamlFile) -> str:
    return str(file.content.setdefault("id", Path(file.name).stem))


def _task(folder: Path, name: str, variables: dict[str, str]) -> YamlFile:
    keep_expressions_as_typed(file := read_yaml(folder, name, variables))
    return file


def _case(file: YamlFile, tasks: _Tasks) -> Case | None:
    written = file.content | {"params": plain(file.content.get("params", {}))}
    try:
        spec = CaseSpec.model_validate(written)
    except ValidationError as error:
        for fault in faults_of(error, CaseSpec, written, ()):
            _refuse(file, fault.path, fault.message)
        return None
    if (task := tasks.transfer(spec.task, file)) is None:
        return None
    if not task.transform and len(spec.given) != len(spec.expect):
        _refuse(file, ["expect"], f"this needs one entry for each of the {len(spec.given)} given, in their order.")
    for number, expected in enumerate(spec.expect):
        if why := expectation_fault(expected, task):
            _refuse(file, ["expect", number], why)
    used = (call.record for text in task.expression_texts.values() for call in expressions.parse(text).references)
    records = {*used, *(other.record_type for other in tasks.transfers.values())}
    for record in spec.refs.keys() - records:
        _refuse(file, ["refs", record], f'no task makes "{record}". {suggestion(record, records, "record types")}')
    for number, held in enumerate(spec.previous):
        if lacking := [name for name in task.match_fields if folded(name) not in map(folded, held)]:
            _refuse(file, ["previous", number], f'it is found by "{lacking[0]}". Give that field too.')
    for name in sorted(spec.lookups.keys() - task.lookups.keys()):
        _refuse(file, ["lookups", name], f"{task.id} has no such lookup. {suggestion(name, task.lookups, 'lookups')}")
    for name, lookup in task.lookups.items():
        if lookup.channel and name not in spec.lookups:
            _refuse(
                file, ["lookups"], f"a test reads no channel, so give the rows of {name}: lookups: {{{name}: […]}}."
            )
    if spec.key and not task.lacks_key:
        _refuse(file, ["key"], "this is only for a task that takes its source's key. Remove it.")
    others = [other for other in tasks.transfers.values() if other is not task]
    spec = spec.model_copy(update={"params": _params(file, spec, task)})
    return Case(file, spec, task, others, tasks.types, tasks.timezone, tasks.code)


def _params(file: YamlFile, spec: CaseSpec, task: Transfer) -> ParamValues:
    defaults, values = task.static_params(False), {}
    known = {*defaults, *DATES, *(name for text in task.templates.values() for name in placeholders.names_in(text))}
    for name, value in spec.params.items():
        try:
            values[name] = as_declared(name, value, defaults.get(name))
        except placeholders.ParamError as error:
            _refuse(file, ["params", name], f"{error}.")
        if name not in known:
            _refuse(file, ["params", name], f"{task.id} does not use this. {suggestion(name, known, 'parameters')}")
    return values


def _refuse(file: YamlFile, place: list[str | int], message: str) -> None:
    dotted = ".".join(map(str, place))
    file.faults.append(Fault(file.name, file.line_of(place), f"{dotted}: {message}" if dotted else message))
