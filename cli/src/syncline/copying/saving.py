"""Writes a copy's channels and its task into the project in the present folder, and their secrets into its .env."""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from dotenv import dotenv_values, set_key
from ruamel.yaml import YAML

from syncline.copying.ends import End
from syncline.errors import WrongCall
from syncline.project.folder import read_channels
from syncline.project.layout import files_in, is_project
from syncline.project.schemas import modeline, write_schemas
from syncline_common.service.faults import ID_PATTERN, ID_RULE

ENV = Path(".env")


@dataclass
class Saving:
    name: str
    reading: End
    writing: End

    def check(self) -> None:
        """Before anything is copied."""
        if not re.fullmatch(ID_PATTERN, self.name) or len(self.name) > 80:
            raise WrongCall(f"--save takes the task's id, of at most 80 characters: {ID_RULE}.")
        if self.reading.is_stream or self.writing.is_stream:
            raise WrongCall("A task cannot read or write a stream, or rows from Python. Remove --save.")
        if self.name in (Path(file).stem for file in files_in(Path(), "tasks")):
            raise WrongCall(f'This project has a task "{self.name}" already. Give --save another name.')

    def write(self, task: dict[str, Any]) -> list[str]:
        files: dict[str, Any] = {} if is_project(Path()) else {"syncline.yaml": {"version": 1}}
        self._secrets: dict[str, str] = {}
        task = _escaped(task)
        for role, end in (("source", self.reading), ("destination", self.writing)):
            task[role] |= {"channel": end.side.channel or self._channel(role, end, files)}
        files[f"tasks/{self.name}.yaml"] = task | {"schedule": "manual"}
        for name, content in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            with Path(name).open("x", encoding="utf-8") as file:
                file.write(f"{modeline(name)}\n{_as_yaml(content)}")
        write_schemas(Path())
        _ignore(".env", ".syncline/")
        if self._secrets:
            ENV.touch(0o600)
        for variable, secret in self._secrets.items():
            set_key(ENV, variable, secret)
        return [*files, *([str(ENV)] if self._secrets else [])]

    def _channel(self, role: str, end: End, files: dict[str, Any]) -> str:
        """The id of the project's channel with these very settings, or else of a new one."""
        side, known = end.side, read_channels(Path())
        settings = {"type": side.type} | {name: value for name, value in side.settings.items() if value is not None}
        if side.local and side.local.is_relative_to(Path.cwd()):
            settings["url"] = f"./{side.local.relative_to(Path.cwd())}".removesuffix("/.")
        for name, file in known.items():
            if {key: value for key, value in file.content.items() if key not in ("id", "name")} == settings:
                return name
        taken = {*known, *(Path(file).stem for file in files_in(Path(), "channels"))}
        name = next(each for each in _numbered(f"{self.name}-{role}", "-") if each not in taken)
        files[f"channels/{name}.yaml"] = {key: self._hidden(f"{name}_{key}", it, end) for key, it in settings.items()}
        return name

    def _hidden(self, called: str, value: Any, end: End) -> Any:
        """What came from the environment goes on coming from there. Any other secret goes into .env."""
        if not isinstance(value, str):
            return _escaped(value)
        text = _escaped(value)
        for variable, filled in end.side.variables.items():
            if filled and text.count(filled) == 1:
                text = text.replace(filled, f"${{{variable}}}")
        if not any(secret in text for secret in end.channel.secrets):
            return text
        taken = {*os.environ, *(dotenv_values(ENV) if ENV.is_file() else ()), *self._secrets}
        wanted = re.sub(r"^(?=\d)|\W", "_", called).upper()
        variable = next(each for each in _numbered(wanted, "_") if each not in taken)
        self._secrets[variable] = value
        return f"${{{variable}}}"


def _numbered(name: str, between: str) -> Iterator[str]:
    yield name
    yield from (f"{name}{between}{number}" for number in count(2))


def _escaped(value: Any) -> Any:
    """In a project's file, `${` starts a variable."""
    if isinstance(value, dict):
        return {name: _escaped(part) for name, part in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return value.replace("${", "$${") if isinstance(value, str) else value


def _as_yaml(content: dict[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 1000
    yaml.dump(content, text)
    return text.getvalue()


def _ignore(*names: str) -> None:
    path = Path(".gitignore")
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    if lacking := [name for name in names if name not in text.splitlines()]:
        with path.open("a", encoding="utf-8") as file:
            file.write("\n" * (text[-1:] not in ("", "\n")) + "".join(f"{name}\n" for name in lacking))
