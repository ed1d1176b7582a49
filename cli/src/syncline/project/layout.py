"""Which of a folder's files make a project. Every command may ask, so this imports nothing heavy."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

KINDS = ("channels", "tasks")
TESTS = "tests"
SUFFIXES = (".yaml", ".yml")


def is_project(folder: Path) -> bool:
    return any(settings_files(folder)) or any(name for kind in KINDS for name in files_in(folder, kind))


def files_by_id(folder: Path, kind: str) -> dict[str, str]:
    """At a glance, without parsing them. A file's id is its `id`, or else its name."""
    return {_id_in(folder / file) or Path(file).stem: file for file in files_in(folder, kind)}


def _id_in(file: Path) -> str | None:
    with suppress(OSError):
        found = re.search(r"""^id: +["']?([^\s"'#]+)""", file.read_text("utf-8-sig", "replace"), re.MULTILINE)
        return found[1] if found else None
    return None


def settings_files(folder: Path) -> Iterator[str]:
    return (name for suffix in SUFFIXES if os.path.lexists(folder / (name := f"syncline{suffix}")))


def files_in(folder: Path, kind: str) -> Iterator[str]:
    """Subfolders count too. Hidden files, such as an editor's, do not."""
    for path in sorted((folder / kind).rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.suffix.lower() in SUFFIXES and not re.search(r"/\.", name):
            yield name
