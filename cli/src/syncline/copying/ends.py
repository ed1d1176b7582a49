"""Opens a copy's two sides. A stream becomes a file, and a file for this machine is drafted in the copy's folder."""

import os
import re
import shutil
import sys
import time
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import ValidationError

from syncline.copying.sides import STREAM, Role, Side, side_of
from syncline.copying.sources import ORIGIN, InPython
from syncline.errors import WrongCall
from syncline_common.security.policy.policy import Policy
from syncline_common.service.faults import in_words
from syncline_common.specs.channel import ChannelSpec
from syncline_connectors.protocol import Connection
from syncline_connectors.registry import UnknownChannelType, connector_for, settings_of
from syncline_executor.ports.channels import OpenChannel
from syncline_executor.run.in_memory import channel_of, stand_in

PYTHON = "python"
SHORTEST_SECRET = 4


@dataclass(frozen=True, repr=False)
class End:
    side: Side
    """As it was given."""
    channel: OpenChannel
    """It leads to `connection`."""
    connection: Connection
    name: str
    """For messages."""
    is_stream: bool = False
    drafts: Path | None = None
    """The folder that gets a destination's files first."""

    def is_at(self, other: "End") -> bool:
        """Whether both are one database or folder, by whichever name they call this machine."""
        own, theirs = (re.sub(r"^(127\.0\.0\.1|\[::1\]):", "localhost:", end.name) for end in (self, other))
        return (self.side.type, own) == (other.side.type, theirs)

    def through(self, connection: Connection) -> OpenChannel:
        connector = replace(self.channel.connector, connect=lambda _: nullcontext(connection))
        return replace(self.channel, connector=connector)


def open_source(given: Any, more: dict[str, Any], workdir: Path, held: ExitStack, secrets: list[str]) -> End:
    if not isinstance(given, str | os.PathLike):
        if more:
            raise WrongCall(f"Rows from Python take no source.{next(iter(more))}.")
        rows = InPython(given)
        return End(Side(PYTHON, {}, ORIGIN), stand_in("source", rows), rows, ORIGIN, is_stream=True)
    if given == STREAM and sys.stdin.isatty():
        raise WrongCall("The source is standard input, but nothing is piped in.")
    side = None if given == STREAM else side_of(given, "source", more)
    path = side.local / side.object if side and side.local and side.object else None
    if side is None or (path and path.exists() and not path.is_file()):
        with path.open("rb") if path else nullcontext(sys.stdin.buffer) as stream:
            side = Side("files", {"url": str(_kept(stream, workdir / "in" / "stdin").parent)} | more, "stdin")
        return replace(_opened(side, side, "source", workdir, held, secrets), name="standard input", is_stream=True)
    return _opened(side, side, "source", workdir, held, secrets)


def open_destination(
    given: str | os.PathLike[str],
    more: dict[str, Any],
    workdir: Path,
    held: ExitStack,
    secrets: list[str],
    dry_run: bool,
) -> End:
    drafts = workdir / "out"
    drafts.mkdir()
    is_stream = given in (STREAM, "/dev/stdout")
    side = Side("files", {"url": str(drafts)} | more, "stdout") if is_stream else side_of(given, "destination", more)
    if side.local is None or (side.type == "sqlite" and side.local.exists()):
        return _opened(side, side, "destination", workdir, held, secrets)
    if side.type == "sqlite":
        if not side.local.parent.is_dir():
            raise WrongCall(f"There is no folder {side.local.parent} for the database. Make it first.")
        (reached := drafts / side.local.name if dry_run else side.local).touch()
        held.callback(_remove_if_unused, reached)
    elif side.object and (path := side.local / side.object).exists() and not path.is_file():
        raise WrongCall(f"{path} is not a file. For standard output, write -")
    else:
        reached = drafts
    end = _opened(
        side, replace(side, settings=side.settings | {"url": str(reached)}), "destination", workdir, held, secrets
    )
    name = "standard output" if is_stream else str(side.local)
    return replace(end, name=name, is_stream=is_stream, drafts=drafts if side.type == "files" else None)


def _remove_if_unused(database: Path) -> None:
    if database.is_file() and not database.stat().st_size:
        database.unlink()


def _opened(side: Side, reached: Side, role: Role, workdir: Path, held: ExitStack, secrets: list[str]) -> End:
    folder = os.environ.get("SYNCLINE_SECRETS_FOLDER"), os.environ.get("SYNCLINE_SINGER_FOLDER")
    mounted, programs = (Path(each).absolute() / "default" if each else None for each in folder)
    policy = Policy(own_machine=True, folder=Path.cwd(), secrets=mounted, programs=programs)

    def read_secret(name: str) -> str:
        secrets.append(policy.read_secret(name))
        return secrets[-1]

    try:
        spec = ChannelSpec(id=role, type=side.type, **reached.settings)
        settings = settings_of(spec, read_secret=read_secret).under(policy)
    except UnknownChannelType as error:
        raise WrongCall(f"The {role}: {error}.") from None
    except ValidationError as error:
        secrets += [value for value in side.variables.values() if len(value) >= SHORTEST_SECRET]
        raise WrongCall(f"The {role} cannot be used. {worded(error)}") from None
    secrets += settings.secrets()
    channel = replace(channel_of(role, connector_for(side.type), settings), secrets=secrets)
    connection = held.enter_context(channel.connect(workdir=workdir))
    end = End(side, channel, connection, side.channel or settings.address())
    return replace(end, channel=end.through(connection))


def worded(error: ValidationError) -> str:
    faults = error.errors(include_input=False)
    placed = ((".".join(map(str, fault["loc"])), in_words(fault)) for fault in faults)
    return " ".join(dict.fromkeys(f"{place}: {text}." if place else f"{text}." for place, text in placed))


def _kept(stream: BinaryIO, path: Path) -> Path:
    path.parent.mkdir()
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file, 2**20)
    # A new file would be waited for, as one that may still be growing.
    os.utime(path, (time.time() - 3600,) * 2)
    return path
