"""up, serve and demo."""

import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from syncline.client import Client
from syncline.commands.projects import save_and_report
from syncline.errors import CommandError, ProjectFaults, WrongCall
from syncline.render.text import complain, done, line, list_faults, show, warn
from syncline.stack.stopping import interrupt_on_signals, until_stopped, watch

if TYPE_CHECKING:
    from syncline.project.folder import ProjectFolder
    from syncline.stack.machine import Machine

DEFAULT_PORT = 8700
Port = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="The port. 0 takes any that is free.")]


def up(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="FOLDER", help="The project to apply. Default: this folder, if it is one."),
    ] = None,
    port: Port = DEFAULT_PORT,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where state is kept. Default: .syncline in FOLDER.")
    ] = None,
    watch_files: Annotated[bool, typer.Option("--watch", help="Apply the project whenever a file is saved.")] = False,
) -> None:
    """Run every service on this machine, and apply a project."""
    with until_stopped():
        from syncline.project.folder import check_offline, load_project
        from syncline.project.layout import is_project
        from syncline.project.watching import Watcher
        from syncline.stack.data import DEFAULT_NAME, has_been_used
        from syncline.stack.machine import running_machine
        from syncline_common.service.telemetry import configure_logging

        home = folder or Path()
        watcher = Watcher(home) if watch_files else None
        project = load_project(home) if folder or watcher or is_project(home) else None
        data = data or home / DEFAULT_NAME
        # Once there is data, the files may lean on what was made in the console. Only the server can judge that.
        if project and not has_been_used(data):
            check_offline(project)
        configure_logging("syncline", json=False)
        with running_machine(data, port, home if project else None) as machine:
            if project:
                _apply(machine, lambda: project)
            with machine.opened(home):
                show(done(("Syncline is up", "bold"), " at ", (machine.url, "cyan")))
                show(line(("  open  ", "dim"), (machine.sign_in_link, "cyan")))
                show(line(("  data  ", "dim"), str(data.absolute())), line(("  stop  ", "dim"), "Ctrl-C"))

                def check() -> None:
                    machine.check()
                    if watcher and watcher.has_settled_anew():
                        _apply(machine, lambda: load_project(home))

                watch(check)


def _apply(machine: "Machine", project: Callable[[], "ProjectFolder"]) -> None:
    """Some refusals, such as that of a moved channel, can only be settled with a running server, so none stops it."""
    try:
        with Client(machine.url, machine.token) as api:
            save_and_report(api, project())
        return
    except ProjectFaults as faults:
        list_faults(faults.lines, faults.advice, faults.outcome)
    except (CommandError, OSError) as error:
        complain(str(error))
    warn("Syncline runs with what was saved before. Settle this, and use `syncline apply`.")


def serve(
    service: Annotated[
        Literal["scheduler", "executor", "tracer", "webhook-gateway", "console"],
        typer.Argument(metavar="SERVICE", help="scheduler, executor, tracer, webhook-gateway or console."),
    ],
    port: Port = DEFAULT_PORT,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on. In a container, 0.0.0.0.")
    ] = "127.0.0.1",
    size: Annotated[
        int | None, typer.Option(metavar="N", help="The largest resource_size that an executor takes. Default: 0.")
    ] = None,
    slots: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many runs an executor works on at once. Default: 4.")
    ] = None,
) -> None:
    """Run one service, with the servers that SYNCLINE_* variables name."""
    _set_pool(service, size, slots)
    with until_stopped():
        from syncline.stack.hosting import hosted_alone, listen
        from syncline_common.service.telemetry import configure_logging

        configure_logging(service, json=not sys.stderr.isatty())
        with listen(host, port) as listener, hosted_alone(service, listener) as running:
            running.ready = True
            logging.getLogger(__name__).info("The %s listens on %s port %d", service, *listener.getsockname()[:2])
            watch(running.check)


def _set_pool(service: str, size: int | None, slots: int | None) -> None:
    """The options stand for the executor's variables."""
    from syncline_common.specs.basics import SIZES

    given = {name: str(value) for name, value in (("SIZE", size), ("SLOTS", slots)) if value is not None}
    if given and service != "executor":
        raise WrongCall("--size and --slots are for an executor.")
    if size is not None and size not in SIZES:
        raise WrongCall(f"--size must be one of {', '.join(map(str, SIZES))}.")
    os.environ.update({f"SYNCLINE_{name}": value for name, value in given.items()})


def demo(
    then_exit: Annotated[bool, typer.Option("--exit", help="Stop at the end instead of staying up.")] = False,
    port: Port = 0,
) -> None:
    """Play two nights of an example shop, and stay up to be looked at."""
    interrupt_on_signals()
    from syncline.demo.play import play

    play(port, stay_up=not then_exit)
