"""The policy as one workspace meets it. Whatever connects or opens a path for a user asks here first."""

import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

from syncline_common.security.policy.addresses import BUILT_IN, Entry, Range, parse_ranges, refusal
from syncline_common.security.policy.code import Code
from syncline_common.security.policy.stores import servers_of
from syncline_common.service.settings import Settings
from syncline_common.specs.secret_file import SECRET_NAME, SECRET_NAME_RULE
from syncline_common.stores.documents import DEFAULT_WORKSPACE

MAX_SECRET_LENGTH = 65_536


class Denied(Exception):
    """The policy's no. Trying again does not help. The message is for the user."""


@dataclass(frozen=True)
class Policy:
    own_machine: bool = False
    """The user owns the machine, so every local path and socket is open, and so are the machine's own credentials."""
    entries: tuple[Entry, ...] = BUILT_IN
    store_urls: tuple[str, ...] = field(default=(), repr=False)
    folder: Path | None = None
    """Where a relative path starts: the project's folder on the user's own machine, or else the workspace's own."""
    secrets: Path | None = None
    """The folder of the workspace's mounted secrets."""
    programs: Path | None = None
    """The folder of the taps and targets that the workspace may run."""
    code: Code = field(default_factory=Code)
    """Where the workspace's Python functions are."""

    @classmethod
    def of(cls, settings: Settings, workspace: str) -> "Policy":
        # Only the machine's owner has `default`. Another workspace's admin may be anyone.
        own_machine = settings.own_machine and workspace == DEFAULT_WORKSPACE
        stores = () if own_machine else (settings.mongo_url, settings.redis_url, settings.bus_url)
        project = settings.project_folder if own_machine else None
        return cls(
            own_machine=own_machine,
            entries=(
                *BUILT_IN,
                *(Entry(each, "SYNCLINE_OUTBOUND_DENY names it") for each in parse_ranges(settings.outbound_deny)),
                *(Entry(each, None) for each in parse_ranges(settings.outbound_allow)),
            ),
            store_urls=tuple(url.get_secret_value() for url in stores if url),
            folder=project if own_machine else settings.files_folder and settings.files_folder / workspace,
            secrets=settings.secrets_folder and settings.secrets_folder / workspace,
            programs=settings.singer_folder and settings.singer_folder.absolute() / workspace,
            code=Code.of(workspace, project, settings.functions_folder, settings.functions_packages),
        )

    def resolve(self, host: str, port: int) -> list[str]:
        """The host's addresses, all checked. Connect to these, because a second look-up may answer otherwise.

        It blocks. Raises Denied, or OSError if the name is unknown.
        """
        if not 0 < port < 2**16:
            raise Denied(f"{host} has no port {port}. A port is a number from 1 to 65535.")
        addresses = _look_up(host, port)
        entries = [*self.entries, *self._stores_on(port)]
        for address in addresses:
            if reason := refusal(ip_address(address), port, entries):
                named = host if host == address else f"{host} ({address})"
                raise Denied(
                    f"The operator's policy denies connections to {named}, port {port}: {reason}. "
                    "Use another address, or ask the operator to add this one to SYNCLINE_OUTBOUND_ALLOW."
                )
        return addresses

    def local_path(self, path: str | Path) -> Path:
        """The path to open. A relative one starts at `folder`. In a deployment its links are resolved."""
        if self.own_machine:
            return (self.folder or Path()) / os.path.expanduser(path)  # noqa: PTH111 (Path's raises for an unknown user)
        if self.folder is None:
            raise Denied(
                f"The operator's policy denies the local path {path}, because this installation has no folder for "
                "files. Use a remote system, or ask the operator to set SYNCLINE_FILES_FOLDER."
            )
        # Unlike Path.resolve, realpath takes a loop of links without raising.
        real = Path(os.path.realpath(self.folder / path))
        if not real.is_relative_to(os.path.realpath(self.folder)):
            raise Denied(
                f"The operator's policy denies the local path {path}: it leads out of the workspace's folder. "
                f"Use a path under {self.folder}."
            )
        return real

    def require_own_machine(self, what: str) -> None:
        """For what belongs to the machine rather than to a workspace: a Unix socket, an SSH agent, a cloud role."""
        if not self.own_machine:
            raise Denied(f"The operator's policy denies {what}. Give the channel a host and credentials of its own.")

    def program(self, name: str) -> Path:
        """The file to run. Even on the user's own machine, a channel cannot name just any program."""
        if self.programs is None or not SECRET_NAME.fullmatch(name):
            raise Denied(
                f"The operator's policy denies the program {name}. "
                "Ask the operator to install it in SYNCLINE_SINGER_FOLDER, and to set that."
            )
        offered = self.programs / name
        file = offered / "bin" / name if offered.is_dir() else offered
        if not (file.is_file() and os.access(file, os.X_OK)):
            raise Denied(
                f"The operator's policy denies the program {name}, because {file} is not an executable file. "
                "Check the name, or ask the operator to install it there."
            )
        return file

    def read_secret(self, name: str) -> str:
        """What `{secret_file: NAME}` stands for, without the line break that editors leave at the end."""
        if self.secrets is None:
            raise Denied(f'The secret file "{name}" cannot be read, because SYNCLINE_SECRETS_FOLDER is not set.')
        if not SECRET_NAME.fullmatch(name):
            raise Denied(SECRET_NAME_RULE)
        try:
            with (self.secrets / name).open(encoding="utf-8", newline="") as file:
                text = file.read(MAX_SECRET_LENGTH + 1)
        except (OSError, UnicodeError) as error:
            reason = error.strerror if isinstance(error, OSError) else "It is not UTF-8 text"
            raise Denied(f"The secret file {self.secrets / name} cannot be read: {reason}. Mount it there.") from None
        if not text.strip() or len(text) > MAX_SECRET_LENGTH:
            raise Denied(f"The secret file {self.secrets / name} must hold 1 to {MAX_SECRET_LENGTH:,} characters.")
        return text.rstrip("\r\n")

    def _stores_on(self, port: int) -> Iterator[Entry]:
        for url in self.store_urls:
            for host, store_port in servers_of(url):
                for address in _look_up(host, port) if store_port == port else ():
                    yield Entry(Range.of(ip_address(address), port), "it is one of Syncline's own stores")


OWN_MACHINE = Policy(own_machine=True)


def _look_up(host: str, port: int) -> list[str]:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except ValueError:
        raise socket.gaierror(socket.EAI_NONAME, "That is not a host name") from None
    return list(dict.fromkeys(str(address[0]) for *_, address in found))
