"""Finds a program on PATH, or else installs it once from conda-forge into the user's cache."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from syncline.errors import CommandError
from syncline.stack.locks import open_private, try_lock, wait_for_lock

_FINISHED = ".finished"


@dataclass(frozen=True)
class Program:
    command: str
    package: str
    """What conda-forge is asked for, such as `mongodb=8.0`."""
    oldest: tuple[int, ...] = ()
    """The oldest version on PATH that will do."""
    version_option: str = "--version"


MONGOD = Program("mongod", "mongodb=8.0", oldest=(7, 0))
# The bus reclaims a dead consumer's messages with XREADGROUP's CLAIM, which came with Redis 8.4.
REDIS_SERVER = Program("redis-server", "redis-server=8.8", oldest=(8, 4))


class ProgramMissing(CommandError):
    """It is not on PATH and could not be installed."""


def locate(program: Program) -> Path:
    """The program's file. An installation reports its progress on standard error."""
    return _on_path(program) or _installed(program) / "bin" / program.command


def own_servers() -> dict[str, Path]:
    """The programs of the servers that no variable names, by their setting. It tells of all that is missing at once."""
    found, missing = {}, []
    for setting, program in (("mongo_url", MONGOD), ("redis_url", REDIS_SERVER)):
        if not os.environ.get(variable := f"SYNCLINE_{setting.upper()}"):
            try:
                found[setting] = locate(program)
            except ProgramMissing as error:
                missing.append(f"{error} Or set {variable}, and `up` and `--local` use that server.")
    if missing:
        raise CommandError("\n".join(missing))
    return found


def _on_path(program: Program) -> Path | None:
    for folder in os.get_exec_path():
        found = shutil.which(program.command, path=folder)
        if found and (version := _version(found, program.version_option)) and version >= program.oldest:
            return Path(found).absolute()
    return None


def _version(command: str, option: str) -> tuple[int, ...] | None:
    try:
        answer = subprocess.run([command, option], capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    number = re.search(r"\d+(\.\d+)+", answer.stdout + answer.stderr)
    return tuple(map(int, number[0].split("."))) if number else None


def _installed(program: Program) -> Path:
    prefix = user_cache_path("syncline") / "programs" / re.sub(r"[^\w.]+", "-", program.package)
    if (prefix / _FINISHED).exists():
        return prefix
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open_private(prefix.with_name(f"{prefix.name}.lock")) as lock:
        if not try_lock(lock):
            print(f"Waiting for another process to install {program.package}", file=sys.stderr)
            wait_for_lock(lock)
        if not (prefix / _FINISHED).exists():
            _install(program, prefix, lock.fileno())
    return prefix


def _install(program: Program, prefix: Path, lock: int) -> None:
    # A conda environment cannot be moved into place, so a mark that is written last tells a finished one.
    downloads = prefix.with_name(f"{prefix.name}.downloads")
    for left in (prefix, downloads):
        shutil.rmtree(left, ignore_errors=True)
    print(f"Installing {program.package} from conda-forge into {prefix}. This happens once.", file=sys.stderr)
    command = [sys.executable, "-P", "-m", "syncline.stack.installer", program.package, str(prefix), str(downloads)]
    # The installer shares the lock, so that nobody starts afresh while it outlives a killed parent.
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, pass_fds=[lock]) as run:
        try:
            reason = run.communicate()[0].strip()
        finally:
            run.terminate()
            run.wait()
            shutil.rmtree(downloads, ignore_errors=True)
    if run.returncode or not (prefix / "bin" / program.command).exists():
        version = f" {'.'.join(map(str, program.oldest))} or later" if program.oldest else ""
        raise ProgramMissing(
            f"{program.package} could not be installed: {reason or f'the installer left no {program.command}.'}\n"
            f"To do without the download, put {program.command}{version} on PATH."
        )
    (prefix / _FINISHED).touch()
