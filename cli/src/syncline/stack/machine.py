"""Starts everything that one machine needs, and stops it in the reverse order."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from syncline.errors import CommandError
from syncline.stack import servers
from syncline.stack.data import claimed
from syncline.stack.discovery import Local, announced
from syncline.stack.hosting import PACKAGES, Host, hosted, listen, load_services, read_settings
from syncline.stack.programs import MONGOD, REDIS_SERVER, Program, ProgramMissing, locate
from syncline.stack.stopping import watch

LOOPBACK = "127.0.0.1"
_SERVERS = {"mongo_url": (MONGOD, servers.mongod), "redis_url": (REDIS_SERVER, servers.redis_server)}


@dataclass(frozen=True)
class Machine:
    url: str
    token: str = field(repr=False)
    sign_in_link: str = field(repr=False)
    """Opens the console as the admin, for as long as this process lives."""
    host: Host
    children: list[servers.Server]

    @contextmanager
    def opened(self, folder: Path) -> Iterator[None]:
        """Lets the other commands find it."""
        with announced(Local(self.url, str(folder.resolve()), self.token)):
            self.host.ready = True
            yield

    def stay_up(self) -> None:
        watch(self._check)

    def _check(self) -> None:
        for child in self.children:
            child.check()
        self.host.check()


@contextmanager
def running_machine(data_path: Path, port: int, project: Path | None = None) -> Iterator[Machine]:
    with ExitStack() as stack:
        data = stack.enter_context(claimed(data_path))
        listener = stack.enter_context(listen(LOOPBACK, port))
        url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        token = _configured("admin_token") or data.secret("token")
        given = {
            "admin_token": token,
            "secret_key": _configured("secret_key") or data.secret("secret-key"),
            "public_url": _configured("public_url") or url,
            "own_machine": _configured("own_machine") or "true",
            "project_folder": _configured("project_folder") or str(data.project(project)),
            "files_folder": _configured("files_folder") or str(data.part("files")),
        }
        programs = _locate_all({name: _SERVERS[name][0] for name in _SERVERS if not _configured(name)})
        sockets = stack.enter_context(servers.socket_folder(data))
        children = []
        for name, program in programs.items():
            launch = _SERVERS[name][1](program, data, sockets)
            children.append(stack.enter_context(servers.started(launch, data)))
            given[name] = launch.url
        settings = read_settings(**given)
        services = load_services(list(PACKAGES))  # slow, so it happens while the servers start
        for child in children:
            child.wait_until_listening()
        code = secrets.token_urlsafe(18)
        host = stack.enter_context(hosted(settings, services, listener, {code: token}))
        yield Machine(url, token, f"{url}/signin#{code}", host, children)


def _configured(setting: str) -> str | None:
    return os.environ.get(f"SYNCLINE_{setting.upper()}")


def _locate_all(programs: dict[str, Program]) -> dict[str, Path]:
    """Names all that is missing at once."""
    found, missing = {}, []
    for setting, program in programs.items():
        try:
            found[setting] = locate(program)
        except ProgramMissing as error:
            missing.append(f"{error} Or set SYNCLINE_{setting.upper()}, and `syncline up` uses that server.")
    if missing:
        raise CommandError("\n".join(missing))
    return found
