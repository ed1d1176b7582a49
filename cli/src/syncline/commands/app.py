"""Every command, in the order of the help."""

from collections.abc import Callable
from typing import Annotated

import typer

from syncline.commands import (
    access,
    catalog,
    copies,
    functions,
    jobs,
    ledgers,
    notifications,
    operations,
    parked,
    projects,
    runs,
    scheduling,
    servers,
    sessions,
    testing,
    traces,
    undo,
    usage,
    verifying,
)

_PANELS: dict[str, dict[str, Callable[..., None] | typer.Typer]] = {
    "Start": {
        "copy": copies.copy,
        "demo": servers.demo,
        "init": projects.init,
        "up": servers.up,
        "serve": servers.serve,
    },
    "Save and run": {
        "validate": projects.validate,
        "test": testing.run_tests,
        "apply": projects.apply,
        "pull": projects.pull,
        "publish": jobs.publish,
        "run": runs.run,
    },
    "Look": {
        "runs": runs.runs,
        "traces": traces.traces,
        "trace": traces.trace,
        "record": traces.record,
        "tasks": catalog.tasks,
        "relations": jobs.relations,
        "failures": ledgers.failures,
        "notifications": notifications.notifications,
    },
    "Steer": {
        "verify": verifying.verify,
        "restart": ledgers.restart,
        "cursor": ledgers.cursor,
        "approve": runs.approve,
        "cancel": runs.cancel,
        "undo": undo.undo,
        "pause": scheduling.pause,
        "resume": scheduling.resume,
        "erase": ledgers.erase,
    },
    "Set up": {
        "channel": catalog.channel,
        "functions": functions.functions,
        "schedule": scheduling.schedule,
        "schemas": projects.schemas,
        "token": catalog.token,
    },
    "Administer": {
        "login": sessions.login,
        "logout": sessions.logout,
        "whoami": access.whoami,
        "session": sessions.session,
        "workspace": access.workspace,
        "usage": usage.usage,
        "audit": access.audit,
        "reseal": access.reseal,
    },
    "Operate": {
        "doctor": operations.doctor,
        "parked": parked.parked,
        "setup": operations.setup,
        "backup": operations.backup,
        "restore": operations.restore,
    },
}

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"syncline {version('syncline')}")
        raise typer.Exit


@app.callback()
def _syncline(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Keeps records in step between systems, and sends only what changed."""


for _panel, _commands in _PANELS.items():
    for _name, _command in _commands.items():
        if isinstance(_command, typer.Typer):
            app.add_typer(_command, name=_name, rich_help_panel=_panel)
        else:
            app.command(_name, rich_help_panel=_panel)(_command)
