"""Serves services on a socket. They run in a thread, so that the command stays free to act as their client."""

import asyncio
import os
import re
import socket
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module

import uvicorn
from fastapi import FastAPI, Response
from pydantic import BaseModel, SecretStr, ValidationError
from starlette.types import Receive, Scope, Send

from syncline.errors import CommandError
from syncline_common.security.redaction import redact
from syncline_common.service.app import Service, create_app
from syncline_common.service.settings import Settings
from syncline_common.stores.migrations import UnusableData

PACKAGES = {
    "scheduler": "syncline_scheduler",
    "executor": "syncline_executor",
    "tracer": "syncline_tracer",
    "webhook-gateway": "syncline_gateway",
}
_POLL_SECONDS = 0.02
_PASSWORD = re.compile(r"://[^:]*:(.*)@")


def read_settings(**given: str) -> Settings:
    try:
        return Settings(**given)  # type: ignore[arg-type]
    except ValidationError as error:
        raise wrong_settings(error) from None


def wrong_settings(error: ValidationError, model: type[BaseModel] = Settings) -> CommandError:
    lines = ["The settings are incomplete or wrong:"]
    for fault in error.errors():
        name = str(fault["loc"][0]) if fault["loc"] else None
        if name is None:
            lines.append(f"  {fault['msg'].removeprefix('Value error, ')}")
        elif fault["type"] == "missing" and name in model.model_fields:
            lines.append(f"  SYNCLINE_{name.upper()} is not set: {model.model_fields[name].description}")
        elif fault["type"] == "too_short":
            lines.append(f"  SYNCLINE_{name.upper()} needs at least {fault['ctx']['min_length']} characters.")
        else:
            lines.append(f"  SYNCLINE_{name.upper()}: {fault['msg'].removeprefix('Value error, ')}")
    return CommandError("\n".join(lines))


def without_passwords(error: Exception | None, urls: Iterable[SecretStr | None]) -> str:
    passwords = [found for url in urls if url for found in _PASSWORD.findall(url.get_secret_value())]
    # PyMongo follows its reason with a dump of all that it knows about the servers.
    return redact(str(error), passwords).partition(" (configured timeouts")[0].rstrip(".")


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise CommandError(
            f"Cannot listen on port {port} of {host}: {reason.lower()}. "
            "If another program or Syncline has it, stop that or give another --port."
        ) from None
    # asyncio sets this only on sockets that it made. Without it, a reply in two parts waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Host:
    def __init__(self, app: FastAPI, listener: socket.socket, servers: Sequence[SecretStr | None] = ()) -> None:
        self.ready = False
        """Until this is set /readyz says no, so that whoever waits for it finds the project applied."""
        self._app, self._listener, self._servers = app, listener, servers
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="services", daemon=True)
        # There is no access log, because a webhook's URL is its secret.
        config = uvicorn.Config(
            self._answer,
            interface="asgi3",
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=10,
        )
        self._server = uvicorn.Server(config)

    def start(self) -> None:
        self._thread.start()
        while not self._server.started:
            self._thread.join(_POLL_SECONDS)
            self.check()

    def stop(self) -> None:
        self._server.should_exit = True
        if self._server.started:
            self._thread.join()

    def check(self) -> None:
        if self._thread.is_alive():
            return
        if isinstance(self._failure, ValidationError):
            raise wrong_settings(self._failure)
        if isinstance(self._failure, UnusableData):
            raise CommandError(str(self._failure))
        reason = without_passwords(self._failure, self._servers)
        raise CommandError(
            f"The services cannot run: {reason} ({type(self._failure).__name__}). "
            "Check the servers that SYNCLINE_MONGO_URL, SYNCLINE_REDIS_URL and SYNCLINE_BUS_URL name."
        )

    def _run(self) -> None:
        try:
            asyncio.run(self._serve())
        except Exception as error:
            self._failure = error

    async def _serve(self) -> None:
        # uvicorn would answer a failed start with a traceback, so the lifespan is entered here.
        async with self._app.router.lifespan_context(self._app):
            await self._server.serve([self._listener])

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        held_back = not self.ready and scope["path"] == "/readyz"
        await (Response(status_code=503) if held_back else self._app)(scope, receive, send)


def load_services(names: Sequence[str]) -> list[Service]:
    return [import_module(f"{PACKAGES[name]}.service").SERVICE for name in names]


def hosted(
    settings: Settings,
    services: Sequence[Service],
    listener: socket.socket,
    invitations: Mapping[str, str] | None = None,
    on_demand: bool = False,
) -> AbstractContextManager[Host]:
    """With `invitations`, which are codes that sign in as tokens, the console is served beside the services."""
    app = create_app(settings, services, on_demand=on_demand)
    if invitations is not None:
        from syncline_console.app import add_console

        add_console(app, invitations, settings.public_url)
    return _running(Host(app, listener, (settings.mongo_url, settings.redis_url, settings.bus_url)))


def hosted_alone(name: str, listener: socket.socket) -> AbstractContextManager[Host]:
    """The console has settings of its own, because it needs no server and must be given no secret."""
    if name != "console":
        return hosted(read_settings(), load_services([name]), listener)
    from syncline_console.app import standalone
    from syncline_console.settings import ConsoleSettings

    try:
        return _running(Host(standalone(ConsoleSettings()), listener))
    except ValidationError as error:
        raise wrong_settings(error, ConsoleSettings) from None


@contextmanager
def _running(host: Host) -> Iterator[Host]:
    try:
        host.start()
        yield host
    finally:
        host.stop()
