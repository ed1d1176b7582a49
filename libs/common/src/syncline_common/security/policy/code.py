"""Where a workspace's Python functions are. Only whoever runs the installation can put them there."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from syncline_common.stores.documents import DEFAULT_WORKSPACE

FOLDER = "functions"
"""In a project."""
_IMPORTABLE = (".py", ".pyc", ".so")
_PACKAGE = re.compile(r"(?:([A-Za-z0-9][A-Za-z0-9_.-]*):)?([A-Za-z_][A-Za-z0-9_]*)")


def packages_in(text: str) -> list[tuple[str, str]]:
    """Each workspace and package of `SYNCLINE_FUNCTIONS_PACKAGES`. Raises ValueError."""
    found = [_PACKAGE.fullmatch(entry.strip()) for entry in text.split(",") if entry.strip()]
    if not all(found):
        raise ValueError("write WORKSPACE:PACKAGE, or a PACKAGE for `default`, with commas between. A name has no dot")
    return [(each[1] or DEFAULT_WORKSPACE, each[2]) for each in found if each]


@dataclass(frozen=True)
class Code:
    folders: tuple[Path, ...] = ()
    """The first that exists is used."""
    packages: tuple[str, ...] = ()
    shared: Path | None = None
    """The folder that holds those of all workspaces."""

    @classmethod
    def of(cls, workspace: str, project: Path | None, folder: Path | None, packages: str) -> "Code":
        folders = (project and project / FOLDER, folder and folder / workspace)
        own = dict.fromkeys(name for owner, name in packages_in(packages) if owner == workspace)
        return cls(tuple(each.absolute() for each in folders if each), tuple(own), folder)

    @classmethod
    def of_project(cls, project: Path) -> "Code":
        """For a command that runs a transfer itself."""
        folder, packages = (os.environ.get(f"SYNCLINE_FUNCTIONS_{name}", "") for name in ("FOLDER", "PACKAGES"))
        return cls.of(DEFAULT_WORKSPACE, project, Path(folder) if folder else None, packages)

    @property
    def folder(self) -> Path | None:
        return next(filter(os.path.isdir, self.folders), None)

    def would_import(self, file: Path) -> bool:
        """Then no channel may write it, or whoever can save a task could provide a function."""
        real = Path(os.path.realpath(file).casefold())
        folders = filter(None, (*self.folders, self.shared))
        within = (real.is_relative_to(os.path.realpath(folder).casefold()) for folder in folders)
        return real.suffix in _IMPORTABLE and any(within)
