"""Writes what the API says that a project's files lack. No credential comes from there, only a name for it."""

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from syncline.api import Json
from syncline.project.folder import SHORTEST_SECRET, ProjectFolder
from syncline.project.schemas import FOLDER, modeline
from syncline.project.yaml_edit import edited
from syncline.project.yaml_file import VARIABLE, YamlFile, as_typed
from syncline_console.yaml_text import escaped, project_files
from syncline_scheduler.projects.trees import ABSENT, Place, at, replaced, same

_SETTINGS = "syncline.yaml"
_PASSWORD = re.compile(r":\$\{\w+\}@")


@dataclass
class Rewrite:
    texts: dict[str, str | None] = field(default_factory=dict)
    """By the file's name. None deletes it."""
    variables: dict[str, str] = field(default_factory=dict)
    """Those that must be given a credential, each with where it is used."""

    def write(self, folder: Path) -> None:
        for name, text in self.texts.items():
            path = folder / name
            if text is None:
                path.unlink()
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            before = path.read_bytes() if path.exists() else b""
            encoding = "utf-8-sig" if before.startswith(codecs.BOM_UTF8) else "utf-8"
            path.write_text(text, encoding=encoding, newline="\r\n" if b"\r\n" in before else "\n")


def rewrite_for(project: ProjectFolder, changes: list[Json]) -> Rewrite:
    rewrite, documents = Rewrite(), dict[str, _Document]()
    for change in changes:
        kind, name, content = change["kind"], change["id"], change["content"]
        shared = kind in ("settings", "rule")
        file = project.file_of(kind, name)
        if file and content is None and not shared:
            rewrite.texts[file.name] = None
            continue
        file = file or YamlFile(_SETTINGS if shared else _free_name(project.path, f"{kind}s/{name}"))
        if file.name not in documents:
            documents[file.name] = _Document.of(project.path, file, rewrite.variables)
        if not shared and not file.content and Path(file.name).stem != name:
            content = {"id": name} | content
        within = ("notifications", name) if kind == "rule" else ()
        source = replaced({}, within, ABSENT if content is None else content)
        for path in change["paths"]:
            documents[file.name].take((*within, *path), source)
    for name, document in documents.items():
        if (text := edited(document.text, document.wanted)) != document.text or not document.file.content:
            rewrite.texts[name] = text
    return rewrite


def _free_name(folder: Path, stem: str) -> str:
    """A file of that name may set another id."""
    names = (f"{stem}{'' if number == 1 else f'-{number}'}.yaml" for number in count(1))
    return next(name for name in names if not os.path.lexists(folder / name))


@dataclass
class _Document:
    file: YamlFile
    text: str
    wanted: dict[str, Any]
    """With its variables as they are typed."""
    variables: dict[str, str]

    @classmethod
    def of(cls, folder: Path, file: YamlFile, variables: dict[str, str]) -> "_Document":
        if (folder / file.name).exists():
            text = (folder / file.name).read_text(encoding="utf-8-sig")
        else:
            text = f"{modeline(file.name)}\n" if (folder / FOLDER).is_dir() else ""
        return cls(file, text, as_typed(text), variables)

    def take(self, place: Place, source: dict[str, Any]) -> None:
        # The file may lack what holds the key, or have a short form of it.
        while place and not isinstance(at(self.wanted, place[:-1]), dict):
            place = place[:-1]
        new = self._as_the_file_has_it(at(source, place), at(self.wanted, place), at(self.file.content, place), place)
        is_added = place and new is not ABSENT and at(self.wanted, place) is ABSENT
        self.wanted = replaced(self.wanted, place, new)
        if is_added:
            holder = _in_order(at(self.wanted, place[:-1]), place[-1], list(at(source, place[:-1])))
            self.wanted = replaced(self.wanted, place[:-1], holder)

    def _as_the_file_has_it(self, new: Any, typed: Any, filled: Any, place: Place) -> Any:
        """What the file takes from a variable may be a secret, so it goes on doing that."""
        if filled is not ABSENT and typed is not ABSENT and same(new, escaped(filled)):
            return typed
        if isinstance(new, dict):
            return {
                key: self._as_the_file_has_it(part, at(typed, (key,)), at(filled, (key,)), (*place, key))
                for key, part in new.items()
            }
        if isinstance(new, list):
            olds = list(zip(typed, filled, strict=True)) if isinstance(typed, list) and isinstance(filled, list) else []
            pairs = (next((old for old in olds if same(item, escaped(old[1]))), (ABSENT, ABSENT)) for item in new)
            return [self._as_the_file_has_it(item, *old, place) for item, old in zip(new, pairs, strict=True)]
        if not isinstance(new, str):
            return new
        return self._credential(new, typed, place) if any(_names_in(new)) else self._with_its_variables(new)

    def _credential(self, new: str, typed: Any, place: Place) -> str:
        where = f"{self.file.name}: {'.'.join(place)}"
        if isinstance(typed, str) and VARIABLE.fullmatch(typed) and any(_names_in(typed)):
            where += "" if VARIABLE.fullmatch(new) else f", now {VARIABLE.sub('***', new)}"
            new = typed
        elif isinstance(typed, str) and (password := _PASSWORD.search(typed)):
            new = _PASSWORD.sub(password[0], new)
        self.variables |= dict.fromkeys(_names_in(new), where)
        return new

    def _with_its_variables(self, text: str) -> str:
        names = {value: name for name, value in self.file.filled_in.items() if len(value) >= SHORTEST_SECRET}
        values = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        # After a dollar, `${` would be read as those very characters.
        return re.sub(rf"(?<![$\w])(?:{values})(?!\w)", lambda use: f"${{{names[use[0]]}}}", text) if names else text


def _names_in(text: str) -> Iterator[str]:
    return (inside.partition(":-")[0] for doubled, inside in VARIABLE.findall(text) if not doubled)


def _in_order(holder: dict[str, Any], added: str, order: list[str]) -> dict[str, Any]:
    """A mapping's order is that of the columns that it makes."""
    keys = [key for key in holder if key != added]
    earlier = [key for key in order[: order.index(added)] if key in keys]
    keys.insert(keys.index(earlier[-1]) + 1 if earlier else len(keys), added)
    return {key: holder[key] for key in keys}


def rewrite_of_export(folder: Path, exported: Json) -> Rewrite:
    """For a folder that is no project yet. Its own `.gitignore` and `.env.example` stay."""
    texts = {name: text for name, text in project_files(dict(exported)).items() if not os.path.lexists(folder / name)}
    uses = ((variable, name) for name, text in texts.items() if name.endswith(".yaml") for variable in _names_in(text))
    return Rewrite(dict(texts), {variable: name for variable, name in uses if variable in exported["variables"]})
