"""schedule, pause and resume."""

from pathlib import Path
from typing import Annotated

import typer

from syncline.api import route
from syncline.commands.connecting import connect
from syncline.commands.options import AsJson, Data, Local, TaskId, report
from syncline.errors import WrongCall
from syncline.render import schedules as views
from syncline.render.text import warn

OneTask = Annotated[str | None, typer.Argument(metavar="TASK", help="The task's id.")]
Workspace = Annotated[bool, typer.Option("--workspace", help="Every task of the workspace.")]
Executors = Annotated[bool, typer.Option("--executors", help="All executors, and so every workspace.")]


def schedule(task: TaskId, as_json: AsJson = False) -> None:
    """Show when a task runs next, and what holds it up."""
    with connect() as api:
        reply = api.get(route("tasks", task, "schedule"))
    report(reply, as_json, views.preview(task, reply))
    for warning in reply["warnings"]:
        warn(warning)


def pause(
    task: OneTask = None,
    workspace: Workspace = False,
    executors: Executors = False,
    local: Local = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Keep queued runs from starting. Running ones go on, and the queue is kept."""
    _steer("pause", task, workspace, executors, local, data, as_json)


def resume(
    task: OneTask = None,
    workspace: Workspace = False,
    executors: Executors = False,
    local: Local = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """End a pause, so that the queue drains."""
    _steer("resume", task, workspace, executors, local, data, as_json)


def _steer(
    verb: str, task: str | None, workspace: bool, executors: bool, local: bool, data: Path | None, as_json: bool
) -> None:
    if (task is not None) + workspace + executors != 1:
        raise WrongCall(f"Say what to {verb}: a task's id, or --workspace, or --executors.")
    subject = ("tasks", task) if task is not None else ("workspace" if workspace else "executors",)
    with connect(local=local, data=data) as api:
        reply = api.post(route(*subject, verb))
    report(reply, as_json, views.pauses(reply["items"]))
