"""The files that a workspace's functions are made of. Nothing here runs them."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from syncline_common.security.policy.code import FOLDER, Code
from syncline_common.specs.functions import CodeFault

MOST_FILES = 5_000
_DEFINITION = re.compile(rb"^[ \t]*def[ \t]+(\w+)", re.MULTILINE)
_IMPORT = re.compile(rb"^[ \t]*(?:from|import)[ \t]+(\w+(?:[ \t]*,[ \t]*\w+)*)", re.MULTILINE)
_TEST = re.compile(r"(^|/)(tests/|test_[^/]*$|conftest\.py$)")


class Files(NamedTuple):
    digest: str
    """Of all that could change a function's result: each file, and the version of each library that they import."""
    folder: Path | None
    modules: dict[str, str]
    """The files to import, by their modules' names. They are those that mention Syncline."""
    defined: frozenset[str]
    """Whatever those define with `def`, in lower case."""
    faults: list[CodeFault]


def files_of(code: Code) -> Files:
    roots = {FOLDER: folder} if (folder := code.folder) else {}
    digest, modules, defined, imported, faults = hashlib.sha256(), {}, set[str](), set[str](), []
    for package in code.packages:
        if root := _installed(package):
            roots[package] = root
        else:
            faults.append(CodeFault(file=package, message="this package is not installed"))
    for package, root in roots.items():
        files = list(islice(_under(root), MOST_FILES + 1)) if root.is_dir() else [root]
        if len(files) > MOST_FILES:
            message = f"it has over {MOST_FILES:,} files. Keep only the functions and their data there"
            faults.append(CodeFault(file=package, message=message))
            continue
        for file in files:
            name = root.name if file == root else f"{package}/{file.relative_to(root).as_posix()}"
            try:
                status = file.stat()
                content = _read(file, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            except OSError as error:
                faults.append(CodeFault(file=name, message=f"it cannot be read: {error.strerror}"))
                continue
            digest.update(repr((name, content.digest)).encode())
            imported |= content.imported
            if content.defined is not None and not _TEST.search(name):
                modules[name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")] = name
                defined |= content.defined
    if modules:
        digest.update(repr(_libraries(imported - {*code.packages})).encode())
    return Files(digest.hexdigest()[:24], folder, modules, frozenset(defined), faults)


def _installed(package: str) -> Path | None:
    spec = find_spec(package)
    place = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
    return Path(place) if place else None


def _under(folder: Path) -> Iterator[Path]:
    """Links count, since Kubernetes mounts each file of a ConfigMap as one."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__pycache__")
        files = (Path(parent, name) for name in sorted(names) if not name.startswith(".") and not name.endswith("~"))
        yield from filter(os.path.isfile, files)


class _Content(NamedTuple):
    digest: str
    defined: frozenset[str] | None = None
    """None unless the file is to be imported."""
    imported: frozenset[str] = frozenset()


@lru_cache(maxsize=2 * MOST_FILES)
def _read(file: Path, *_version: int) -> _Content:
    with file.open("rb") as opened:
        if file.suffix != ".py":
            return _Content(hashlib.file_digest(opened, "sha256").hexdigest())
        text = opened.read()
    defined = frozenset(name.decode().lower() for name in _DEFINITION.findall(text)) if b"syncline" in text else None
    imported = frozenset(name.decode() for names in _IMPORT.findall(text) for name in re.findall(rb"\w+", names))
    return _Content(hashlib.sha256(text).hexdigest(), defined, imported)


def _libraries(imported: set[str]) -> list[tuple[str, str]]:
    """Their versions. The names of the folders of metadata tell cheaply that nothing has been installed since."""
    if not (foreign := imported - sys.stdlib_module_names - {"syncline", FOLDER}):
        return []
    installed = _installed_libraries(*(path for place in filter(None, sys.path) for path in Path(place).glob("*-info")))
    return sorted(library for name in foreign for library in installed.get(name, ()))


@lru_cache(maxsize=1)
def _installed_libraries(*_folders: Path) -> dict[str, list[tuple[str, str]]]:
    found = packages_distributions()
    versions = {name: version(name) for names in found.values() for name in names if name}
    return {module: [(name, versions[name]) for name in names if name] for module, names in found.items()}
