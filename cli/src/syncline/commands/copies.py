"""copy."""

import gc
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from syncline.errors import FAILED, PARTIAL, WrongCall
from syncline.render.text import err, out, show_json

_EXIT_CODES = {"success": 0, "partial_success": PARTIAL}
_DOING = {"stage": "reading", "plan": "comparing", "apply": "writing", "finish": "finishing"}


def _flag(name: str, does: str) -> Any:
    return typer.Option(name, help=does)


def _option(name: str, metavar: str, does: str) -> Any:
    return typer.Option(name, metavar=metavar, help=does, show_default=False)


def copy(
    places: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE DESTINATION",
            help="Each is a path, a URL, a channel of the project, or - for standard input or output.",
        ),
    ],
    table: Annotated[
        str | None, _option("--table", "NAME", "The destination's table. Default: the source's name.")
    ] = None,
    objects: Annotated[
        list[str] | None,
        _option("--object", "NAME", "The source's table. Repeat it, or use *, for several. Default: all."),
    ] = None,
    exclude: Annotated[list[str] | None, _option("--exclude", "NAME", "Leave these tables out.")] = None,
    query: Annotated[str | None, _option("--query", "SQL", "Read this SELECT instead of a table.")] = None,
    key: Annotated[
        list[str] | None, _option("--key", "A,B", "The columns that identify a row. Default: a primary key.")
    ] = None,
    mapping: Annotated[
        list[str] | None, _option("--map", "COLUMN=SQL", "Write this column. Repeat it for more; '*' adds the rest.")
    ] = None,
    where: Annotated[str | None, _option("--where", "SQL", "Copy only the rows for which this is true.")] = None,
    types: Annotated[list[str] | None, _option("--types", "A=TYPE,…", "Types for columns, such as zip=text.")] = None,
    file_format: Annotated[str | None, _option("--format", "FORMAT", "Of a stream, or a folder's new files.")] = None,
    delete: Annotated[bool, _flag("--delete", "Remove the rows that the source lacks.")] = False,
    append: Annotated[bool, _flag("--append", "Add every row, without looking for it.")] = False,
    dry_run: Annotated[bool, _flag("--dry-run", "Show what would change, and write nothing.")] = False,
    allow_removals: Annotated[bool, _flag("--allow-removals", "Lift the removal guard.")] = False,
    allow_changes: Annotated[bool, _flag("--allow-changes", "Lift the change guard.")] = False,
    rejects: Annotated[
        Path | None, _option("--rejects", "FILE", "Keep the rows that fail, with their reasons.")
    ] = None,
    save: Annotated[str | None, _option("--save", "NAME", "Also write it as a task of the project here.")] = None,
    settings: Annotated[
        list[str] | None, _option("--set", "KEY=VALUE", "Any other setting, such as source.delimiter=';'.")
    ] = None,
    as_json: Annotated[bool, _flag("--json", "Print only the result, as JSON.")] = False,
) -> None:
    """Copy a file, a table or a whole database, and write only what differs. It needs no service.

    Exits with 0 on success, 1 if the copy failed, 2 on a wrong call, and 3 if only some rows failed.
    """
    # They are counted here, because Click would quote an extra one, password and all.
    if len(places) != 2:
        raise WrongCall("Give one source and one destination. Put quotes around a glob, or a path with spaces.")
    source, destination = places
    to_stream = destination in ("-", "/dev/stdout")
    if to_stream and as_json:
        raise WrongCall("Standard output cannot hold both the rows and --json. For rows as JSON, use --format jsonl.")
    with _loading_quickly(described=save is not None):
        from syncline.copying.api import carry_out
        from syncline.copying.call import Call
        from syncline.render import copies

    with _ending_cleanly(), _progress(shown=err.is_terminal and not (to_stream and out.is_terminal)) as on_progress:
        call = Call(
            table=table,
            objects=objects or (),
            exclude=exclude or (),
            query=query,
            key=_listed(key),
            map=_pairs("--map", [each if "=" in each else f"{each}={_quoted(each)}" for each in mapping or ()]),
            where=where,
            types=_pairs("--types", _listed(types)),
            format=file_format,
            delete=delete,
            append=append,
            dry_run=dry_run,
            allow_removals=allow_removals,
            allow_changes=allow_changes,
            rejects=rejects,
            save=save,
            settings={name: _setting(text) for name, text in _pairs("--set", settings or []).items()},
            on_progress=on_progress,
        )
        result = carry_out(source, destination, call)
    if as_json:
        show_json(result.model_dump(mode="json"))
    else:
        copies.show(result, call, err if to_stream else out)
    raise typer.Exit(_EXIT_CODES.get(result.status, FAILED))


alone = typer.Typer(
    add_completion=False, pretty_exceptions_enable=False, context_settings={"help_option_names": ["--help", "-h"]}
)
"""The command line of `syncline` with this command only."""
alone.callback()(lambda: None)
alone.command("copy")(copy)


def _listed(given: list[str] | None) -> list[str]:
    return [part.strip() for text in given or () for part in text.split(",") if part.strip()]


def _pairs(flag: str, given: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in given:
        name, equals, value = pair.partition("=")
        if not (equals and name.strip()) or name.strip() in pairs:
            raise WrongCall(f"{flag} takes NAME=VALUE, and each name once.")
        pairs[name.strip()] = value
    return pairs


def _quoted(name: str) -> str:
    return name if name == "*" else '"' + name.replace('"', '""') + '"'


def _setting(text: str) -> Any:
    """A list or a mapping is written as JSON. Each setting reads its own numbers."""
    with suppress(ValueError, RecursionError):
        if text.startswith(("[", "{")):
            return json.loads(text)
    return "\t" if text == r"\t" else text


@contextmanager
def _loading_quickly(*, described: bool) -> Iterator[None]:
    """Most of a small copy's time is its start. This acts only in a process that has loaded no model yet.

    A copy uses few of the models, and only an editor's schemas need their fields `described`. What imports make lasts
    to the end, so neither a collection nor the exit need go over it.
    """
    if "syncline_common.specs.values" in sys.modules:
        yield
        return
    gc.disable()
    from syncline_common.specs.values import Spec
    from syncline_common.stores.documents import Document

    for base in () if described else (Spec, Document):
        base.model_config.update({"use_attribute_docstrings": False, "defer_build": True})
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    """A scheduler's SIGTERM leaves no staged rows behind, and a reader that has had enough is no fault."""

    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # `timeout` sends two, and the second would break off the tidying
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit from None
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _progress(*, shown: bool) -> Iterator[Callable[[str, str, int, float | None], None]]:
    if not shown:
        yield lambda *_: None
        return
    from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn

    from syncline.render.text import plain

    doing, rows = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[read]}"))
    columns = SpinnerColumn(), doing, BarColumn(30), TaskProgressColumn(), rows, TimeElapsedColumn()
    with Progress(*columns, console=err, transient=True, redirect_stdout=False) as progress:
        bar = progress.add_task("connecting", total=None, read="")

        def update(table: str, phase: str, read: int, share: float | None) -> None:
            progress.tasks[0].total = None if share is None else 1.001  # a bar that is full stops its clock
            description = f"{_DOING.get(phase, 'connecting')} {plain(table).plain}"
            progress.update(bar, description=description, completed=share or 0, read=f"{read:,} read" if read else "")

        yield update
