"""Finds the files behind a task that say something other than what was applied."""

from pathlib import Path
from typing import Any

from syncline.api import Api
from syncline.errors import CommandError, Refused
from syncline.project.expressions import keep_expressions_as_typed
from syncline.project.folder import variables_of
from syncline.project.layout import KINDS, files_by_id
from syncline.project.yaml_file import YamlFile, read_yaml

_NAMING = {"channel": "channels", "invoke": "tasks"}
"""The keys under which a task names what it uses."""


def unapplied_files(api: Api, folder: Path, task: str, *, draft: bool) -> list[str]:
    """Of the task, its channels, and the tasks that it invokes. It is advice, so what cannot be told is left out."""
    try:
        files = _files_behind(folder, task)
    except CommandError:
        return []
    # Variables that only the shell of whoever applied it had say nothing about the file.
    known = {key: file for key, file in files.items() if not file.unset}
    changed = {key for key, file in known.items() if file.faults}
    readable = {key: file for key, file in known.items() if key not in changed}
    changed |= _changed(api, folder, readable, draft)
    return sorted(files[key].name for key in changed if key in files)


def _changed(api: Api, folder: Path, files: dict[tuple[str, str], YamlFile], draft: bool) -> set[tuple[str, str]]:
    if not files:
        return set()
    body = {kind: [file.content for (each, _), file in files.items() if each == kind] for kind in KINDS}
    try:
        reply = api.post("/v1/apply", body | {"folder": str(folder.resolve()), "dry_run": True, "draft": draft})
    except Refused as refusal:
        # What was applied would be accepted again, so a file that is refused has changed.
        return {(fault["path"][0], fault["path"][1]) for fault in refusal.faults if len(fault["path"]) > 1}
    except CommandError:
        return set()
    # A task that was never applied is not there to run, which the run says by itself.
    return {(kind, name) for kind in KINDS for name in reply[kind]["changed"]}


def _files_behind(folder: Path, task: str) -> dict[tuple[str, str], YamlFile]:
    names, variables = {kind: files_by_id(folder, kind) for kind in KINDS}, variables_of(folder)
    files: dict[tuple[str, str], YamlFile] = {}
    wanted = [("tasks", task)]
    while wanted:
        kind, name = key = wanted.pop()
        if key in files or name not in names[kind]:
            continue
        files[key] = file = read_yaml(folder, names[kind][name], variables)
        file.content.setdefault("id", name)
        if kind == "tasks":
            keep_expressions_as_typed(file)
            wanted += _named_in(file.content)
    return files


def _named_in(content: Any) -> list[tuple[str, str]]:
    if isinstance(content, list):
        return [named for part in content for named in _named_in(part)]
    if not isinstance(content, dict):
        return []
    own = [(_NAMING[key], name) for key, name in content.items() if key in _NAMING and isinstance(name, str)]
    return own + _named_in(list(content.values()))
