"""Gathers a folder's files into what `apply` sends, and leads each fault back to its file and line."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from syncline.errors import CommandError, ProjectFaults, WrongCall
from syncline.project.expressions import keep_expressions_as_typed
from syncline.project.layout import KINDS, files_in, is_project, settings_files
from syncline.project.yaml_file import Fault, YamlFile, read_yaml
from syncline_common.security.redaction import redact

SHORTEST_SECRET = 4
"""Hiding a value such as `1` would garble a message, and protect nothing."""


@dataclass
class ProjectFolder:
    path: Path
    workspace: YamlFile | None = None
    entries: dict[str, dict[str, YamlFile]] = field(default_factory=dict)
    """By kind, and then by id."""

    def body(self) -> dict[str, Any]:
        listed = {kind: [file.content for file in files.values()] for kind, files in self.entries.items()}
        return {"folder": str(self.path), "workspace": self.workspace.content if self.workspace else None, **listed}

    def explain(self, faults: Iterable[Mapping[str, Any]]) -> list[str]:
        """The API's faults as `file:line: message`, in the order of the files."""
        placed, others = [], []
        for fault in faults:
            file, place = self._find(fault["path"])
            dotted = ".".join(map(str, place))
            message = f"{dotted}: {fault['message']}" if dotted else fault["message"]
            if file is None:
                others.append(message)
            else:
                placed.append(Fault(file.name, file.line_of(place), _redacted(message, file)))
        return [*map(str, sorted(placed)), *others]

    def without_variables(self, difference: dict[str, Any]) -> dict[str, Any]:
        """One of the API's differences, without what its file takes from variables."""
        file = self.file_of(difference["kind"], difference["id"])
        return difference | {side: _redacted(difference[side], file) for side in ("saved", "file") if file}

    def file_of(self, kind: str, name: str) -> YamlFile | None:
        return self.workspace if kind in ("settings", "rule") else self.entries[f"{kind}s"].get(name)

    def _find(self, path: Sequence[str | int]) -> tuple[YamlFile | None, Sequence[str | int]]:
        match path:
            case ["workspace", *place] if self.workspace:
                return self.workspace, place
            case [str(kind), str(name), *place] if name in self.entries.get(kind, {}):
                return self.entries[kind][name], place
        return None, path


def _redacted(value: Any, file: YamlFile) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(part, file) for key, part in value.items()}
    if isinstance(value, list):
        return [_redacted(part, file) for part in value]
    secrets = [secret for secret in file.filled_in.values() if len(secret) >= SHORTEST_SECRET]
    return redact(value, secrets) if isinstance(value, str) else value


def load_project(folder: Path) -> ProjectFolder:
    """Raises ProjectFaults if a file cannot be read. What the files say is checked by `check_offline`, or on saving."""
    require_project(folder)
    variables = variables_of(folder)
    files = [read_yaml(folder, name, variables) for name in settings_files(folder)]
    for other in files[1:]:
        other.refuse(1, f"{files[0].name} is here too. Keep one of them.")
    project = ProjectFolder(folder.resolve(), files[0] if files else None)
    for kind in KINDS:
        read = [read_yaml(folder, name, variables) for name in files_in(folder, kind)]
        project.entries[kind] = _by_id(read)
        files += read
    for task in project.entries["tasks"].values():
        keep_expressions_as_typed(task)
    if faults := sorted({fault for file in files for fault in file.faults}):
        raise ProjectFaults([str(fault) for fault in faults])
    return project


def read_channels(folder: Path) -> dict[str, YamlFile]:
    """By id. Each has its own faults, so that one with an unset variable keeps no other from being used."""
    variables = variables_of(folder)
    return _by_id([read_yaml(folder, name, variables) for name in files_in(folder, "channels")])


def require_project(folder: Path) -> None:
    if not is_project(folder):
        raise WrongCall(
            f"{folder.absolute()} is not a project: it has no syncline.yaml, channels/*.yaml or tasks/*.yaml. "
            "Name a project's folder, or make one with `syncline init`."
        )


def check_offline(project: ProjectFolder) -> None:
    from syncline.project.functions import offered_in
    from syncline_scheduler.catalog.checks import check_project
    from syncline_scheduler.catalog.models import MAX_ENTRIES, Project

    if any(len(files) > MAX_ENTRIES for files in project.entries.values()):
        raise CommandError(f"A project has at most {MAX_ENTRIES:,} channels and as many tasks. Split this one.")
    if faults := check_project(Project(**project.body()), offered=offered_in(project.path)).faults:
        raise ProjectFaults(project.explain(fault.model_dump() for fault in faults))


def variables_of(folder: Path) -> dict[str, str]:
    try:
        # Without `interpolate=False`, a password with `${` in it would be altered.
        in_file = dotenv_values(folder / ".env", interpolate=False, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise CommandError(f"{folder / '.env'} is not UTF-8. Save it so.") from None
    return {name: value for name, value in in_file.items() if value is not None} | dict(os.environ)


def _by_id(files: list[YamlFile]) -> dict[str, YamlFile]:
    found: dict[str, YamlFile] = {}
    for file in files:
        name = file.content.setdefault("id", Path(file.name).stem)
        if not isinstance(name, str):
            file.refuse(file.line_of(["id"]), "id: this must be text. Put quotes around it.")
        elif name in found:
            file.refuse(file.line_of(["id"]), f"{found[name].name} has the same id. Rename one of them.")
        else:
            found[name] = file
    return found
