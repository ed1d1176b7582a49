"""The arguments and options that several commands share, and how they act."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import RenderableType
from rich.text import Text

from syncline.api import Json
from syncline.errors import CommandError, WrongCall
from syncline.project.layout import files_by_id
from syncline.render.text import show, show_json
from syncline.replies import Mode, State
from syncline_common.codes import RecordCode


def _task_ids(incomplete: str) -> list[str]:
    """From the files here, because asking a server would make Tab slow."""
    return [name for name in files_by_id(Path(), "tasks") if name.startswith(incomplete)]


AsJson = Annotated[bool, typer.Option("--json", help="Print only the API's JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Return as soon as it is queued.")]
Local = Annotated[bool, typer.Option("--local", help="Start what this needs on the project's data, and stop it.")]
Data = Annotated[Path | None, typer.Option(metavar="DIR", help="With --local: the data. Default: .syncline here.")]
Limit = Annotated[int, typer.Option(min=1, metavar="N", help="List at most this many.")]
After = Annotated[str | None, typer.Option("--cursor", metavar="NEXT", help='Go on from the "next" of a JSON listing.')]
Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="The project's folder.")]
TaskId = Annotated[str, typer.Argument(metavar="TASK", help="The task's id.", autocompletion=_task_ids)]
RecordType = Annotated[str, typer.Argument(metavar="TYPE", help="The record type, such as product.")]
Key = Annotated[str, typer.Argument(metavar="KEY", help="The record's key. A composite key is a JSON array.")]
Keys = Annotated[list[str] | None, typer.Argument(metavar="KEY...", help="The records' keys.")]
OfTask = Annotated[
    str | None, typer.Option("--task", metavar="ID", help="Only of this task.", autocompletion=_task_ids)
]
WithCode = Annotated[
    RecordCode | None, typer.Option("--code", metavar="CODE", help="Only failures with this error code.")
]
InMode = Annotated[
    Mode,
    typer.Option("--mode", metavar="MODE", help="production, or development: drafts, with traces of their own."),
]
InState = Annotated[State | None, typer.Option("--state", metavar="STATE", help="Only in this state, such as failed.")]


def report(reply: Json, as_json: bool, view: Iterable[RenderableType]) -> None:
    if as_json:
        show_json(reply)
    else:
        show(*view)


def report_list(page: Json, as_json: bool, view: Callable[[list[Any]], Iterable[RenderableType]], empty: str) -> None:
    report(page, as_json, view(page["items"]) if page["items"] else [Text(empty, "dim")])
    if page["next"] and not as_json:
        show(Text("There are more. Raise --limit to see them.", "dim"))


def confirm(question: str, yes: bool) -> None:
    """A person at a terminal is asked. A script has said what it wants."""
    if not yes and sys.stdin.isatty() and not typer.confirm(question, err=True):
        raise CommandError("Nothing was changed.")


def leads_on(context: typer.Context) -> bool:
    """Whether a listing command is only the way to one of its subcommands, on which its options would not act."""
    if context.invoked_subcommand is None:
        return False
    if any(context.params.get(str(option.name)) != option.default for option in context.command.params):
        raise WrongCall(f'Put the options after "{context.invoked_subcommand}".')
    return True
