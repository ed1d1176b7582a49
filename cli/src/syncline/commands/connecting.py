"""Which Syncline a command talks to."""

import re
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from syncline.client import Client
from syncline.errors import Refused, WrongCall
from syncline.project.layout import files_by_id, is_project
from syncline.render.text import warn
from syncline.stack.stopping import interruptible

_UNKNOWN = re.compile(r'There is no (task|channel) "([^"]+)"')


@contextmanager
def connect(
    near: Path = Path(), *, local: bool = False, data: Path | None = None, makes_data: bool = False
) -> Iterator[Client]:
    """To SYNCLINE_URL, or else to this machine's `up`. With `local`, to services that are started for it."""
    with ExitStack() as stack:
        if local:
            from syncline.stack.on_demand import require_data

            if not makes_data:
                require_data(near, data)
            stack.enter_context(interruptible())
            client = stack.enter_context(Client.local(near, data=data))
        elif data is not None:
            raise WrongCall("--data goes with --local.")
        else:
            client = stack.enter_context(Client(near=near))
            home = client.folder
            if home and not near.resolve().is_relative_to(home) and is_project(near) and is_project(home):
                warn(f"This goes to the Syncline at {client.url}, which was started for another project: {home}")
        try:
            yield client
        except Refused as refusal:
            unknown = _UNKNOWN.match(str(refusal)) if refusal.status == 404 else None
            folder = project_of(client, near)
            if unknown and folder and (file := files_by_id(folder, f"{unknown[1]}s").get(unknown[2])):
                advice = f"Its file {file} is not applied. Save it with `{apply_command(folder, local)}`."
                raise WrongCall(f"{unknown[0]}. {advice}") from None
            raise


def project_of(client: Client, near: Path = Path()) -> Path | None:
    """The project that the user is in, or else the one that the `up` was started for."""
    return next((folder for folder in (near, client.folder) if folder and is_project(folder)), None)


def apply_command(folder: Path, local: bool = False) -> str:
    named = [] if folder.resolve() == Path.cwd() else [str(folder)]
    return shlex.join(["syncline", "apply", *named, *(["--local"] if local else [])])
