"""Starts everything that one machine needs, and stops it in the reverse order."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from syncline.stack import servers
from syncline.stack.data import DataFolder, claimed
from syncline.stack.discovery import Local, address_file, announced, write_address
from syncline.stack.hosting import PACKAGES, Host, hosted, listen, load_services, read_settings
from syncline.stack.programs import own_servers
from syncline.stack.stopping import watch

LOOPBACK = "127.0.0.1"
_SERVERS = {"mongo_url": servers.mongod, "redis_url": servers.redis_server}


@dataclass(frozen=True)
class Machine:
    url: str
    token: str = field(repr=False)
    sign_in_link: str = field(repr=False)
    """Opens the console as the admin, for as long as this process lives."""
    data: DataFolder
    host: Host
    children: list[servers.Server]

    @contextmanager
    def opened(self, folder: Path) -> Iterator[None]:
        """Lets the other commands find it."""
        local = Local(self.url, str(folder.resolve()), self.token)
        with announced(local), address_file(self.data) as address:
            write_address(address, local)
            self.host.ready = True
            yield

    def stay_up(self) -> None:
        watch(self.check)

    def check(self) -> None:
        for child in self.children:
            child.check()
        self.host.check()


@contextmanager
def running_machine(data_path: Path, port: int, project: Path | None = None) -> Iterator[Machine]:
    with claimed(data_path) as data, machine_on(data, port, project) as machine:
        yield machine


@contextmanager
def machine_on(data: DataFolder, port: int, project: Path | None, *, on_demand: bool = False) -> Iterator[Machine]:
    """On demand, it has neither the gateway nor the console, and runs only what it is asked to."""
    with ExitStack() as stack:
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
        programs = own_servers()
        sockets = stack.enter_context(servers.socket_folder(data))
        children = []
        for name, program in programs.items():
            launch = _SERVERS[name](program, data, sockets)
            children.append(stack.enter_context(servers.started(launch, data)))
            given[name] = launch.url
        settings = read_settings(**given)
        names = [name for name in PACKAGES if not (on_demand and name == "webhook-gateway")]
        services = load_services(names)  # slow, so it happens while the servers start
        for child in children:
            child.wait_until_listening()
        code = secrets.token_urlsafe(18)
        host = stack.enter_context(
            hosted(settings, services, listener, None if on_demand else {code: token}, on_demand)
        )
        yield Machine(url, token, f"{url}/signin#{code}", data, host, children)


def _configured(setting: str) -> str | None:
    return os.environ.get(f"SYNCLINE_{setting.upper()}")
