"""run, runs and cancel."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import RenderableType

from syncline.api import Api, Json, route
from syncline.commands.connecting import connect
from syncline.commands.options import (
    After,
    AsJson,
    Data,
    InMode,
    Limit,
    Local,
    NoWait,
    OfTask,
    TaskId,
    report,
    report_list,
)
from syncline.commands.projects import apply_before_run, warning_if_not_applied
from syncline.errors import FAILED, PARTIAL, WrongCall
from syncline.render import differences as difference_views
from syncline.render import runs as views
from syncline.render import tables as table_views
from syncline.render.text import err, hint, line, show, show_json
from syncline.replies import Run, Status

if TYPE_CHECKING:
    from syncline.client import Client

RunId = Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")]
Params = Annotated[list[str] | None, typer.Option(metavar="K=V", help="Set a parameter. Repeat it for more.")]
EXIT_CODES = {"success": 0, "partial_success": PARTIAL}
_LISTINGS: dict[str, Callable[[list[Json]], Iterator[RenderableType]]] = {
    "preview": views.preview,
    "failures": views.failed_records,
    "samples": views.samples,
    "differences": difference_views.listed,
}
_FIRST_RECORDS = 10
_FIRST_TABLES = 30


def run(
    task: TaskId,
    param: Params = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and write nothing.")] = False,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Take only this many records.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Read the whole source, whatever the cursor says.")] = False,
    allow_removals: Annotated[bool, typer.Option("--allow-removals", help="Lift the removal guard once.")] = False,
    allow_changes: Annotated[bool, typer.Option("--allow-changes", help="Lift the change guard once.")] = False,
    repeat: Annotated[
        str | None, typer.Option(metavar="RUN", help="With this run's parameters. After a dry run: do what it showed.")
    ] = None,
    mode: InMode = "production",
    no_wait: NoWait = False,
    local: Local = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Run a task, and wait until its traces can be read.

    Exits with 0 on success, 1 if the run failed, 2 on a wrong call, and 3 if only some records failed.
    """
    params = params_of(param or [])
    if local and no_wait:
        raise WrongCall("With --local nothing would be left to carry the run out. Leave out --no-wait.")
    draft = mode == "development"
    with apply_before_run(data, draft=draft, dry_run=dry_run) if local else connect(data=data) as api:
        with nullcontext() if local else warning_if_not_applied(api, task, draft=draft):
            queued = api.start(
                task,
                params,
                dry_run=dry_run,
                limit=limit,
                full=full,
                allow_removals=allow_removals,
                allow_changes=allow_changes,
                repeat=repeat,
                mode=mode,
            )
        if no_wait:
            report(queued, as_json, [*views.summary(queued), hint("Look at it", "runs", queued["id"])])
            return
        ended = follow_and_show(api, queued, local=local, as_json=as_json)
    raise typer.Exit(EXIT_CODES.get(ended["status"], FAILED))


def follow_and_show(api: "Client", queued: Run, *, local: bool, as_json: bool) -> Run:
    from syncline.waiting import follow_run

    try:
        ended = follow_run(api, queued)
    except KeyboardInterrupt:
        cancelling = line(f"Cancelling the run {queued['id']}. What it has not sent stays due.")
        err.print(cancelling if local else hint("The run goes on. To stop it", "cancel", queued["id"]))
        raise
    report(ended, as_json, views.summary(ended))
    if not as_json:
        show_first_records(api, ended)
    return ended


def params_of(pairs: list[str]) -> dict[str, str]:
    params: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or name in params:
            raise WrongCall(f"Give each parameter once, with its value: --param {name or 'region'}=…")
        params[name] = value
    return params


def show_first_records(api: Api, run: Json, limit: int = _FIRST_RECORDS, *, samples: bool = False) -> None:
    if run["tables"]:
        listed = api.listing(route("runs", run["id"], "tables"), None)["items"]
        notable = [each for each in listed if each["status"] != "unchanged"]
        first = sorted(notable, key=lambda each: each["status"] == "success")[:_FIRST_TABLES]
        show(*table_views.of_run(first, dry_run=run["options"]["dry_run"]) if first else ())
        if len(first) < len(notable):
            show(line("  ", hint("More", "runs", run["id"], "--tables")))
    wanted = {
        "differences": difference_views.differing(run["counts"]),
        "preview": run["options"]["dry_run"] or views.is_pending(run),
        "failures": run["counts"]["failed"],
        "samples": samples,
    }
    for name in filter(wanted.get, wanted):
        page = api.listing(route("runs", run["id"], name), limit)
        if page["items"]:
            show(*_LISTINGS[name](page["items"]))
        if page["next"]:
            show(line("  ", hint("More", "runs", run["id"], f"--{name}")))
    if views.is_pending(run):
        show(line(""), hint("To send exactly this", "approve", run["id"]))


def _time(text: str) -> datetime:
    from syncline_common.specs.values import parse_duration

    with suppress(ValueError, OverflowError):
        return datetime.now(UTC) - parse_duration(text)
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).astimezone(UTC)
    raise typer.BadParameter("write a time, such as 2026-12-24 or 2026-12-24T18:00, or how long ago, such as 2h or 7d.")


def runs(
    run_id: Annotated[str | None, typer.Argument(metavar="RUN", help="Show this one run.")] = None,
    task: OfTask = None,
    status: Annotated[
        Status | None, typer.Option(metavar="NAME", help="Only with this status, such as failed.")
    ] = None,
    since: Annotated[
        datetime | None, typer.Option(parser=_time, metavar="TIME", help="From this time on, such as 2026-12-24 or 7d.")
    ] = None,
    until: Annotated[datetime | None, typer.Option(parser=_time, metavar="TIME", help="Before this time.")] = None,
    parent: Annotated[str | None, typer.Option(metavar="RUN", help="Only those that this job's run invoked.")] = None,
    failures: Annotated[bool, typer.Option("--failures", help="List the run's failed records.")] = False,
    preview: Annotated[bool, typer.Option("--preview", help="List what a dry or stopped run would do.")] = False,
    samples: Annotated[bool, typer.Option("--samples", help="List the run's debug samples.")] = False,
    differences: Annotated[bool, typer.Option("--differences", help="List what a verification found.")] = False,
    tables: Annotated[bool, typer.Option("--tables", help="List the run's tables.")] = False,
    limit: Limit = 50,
    cursor: After = None,
    local: Local = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """List runs with their totals, or show one."""
    asked = {"failures": failures, "preview": preview, "samples": samples, "differences": differences, "tables": tables}
    listings = [name for name, on in asked.items() if on]
    if len(listings) > 1 or (listings and run_id is None):
        raise WrongCall("Give a run's id and one of --failures, --preview, --samples, --differences and --tables.")
    if run_id is not None and (any((task, status, since, until, parent)) or (cursor and not listings)):
        raise WrongCall(
            "--task, --status, --since, --until, --parent and --cursor are for a list. Leave out the run's id."
        )
    with connect(local=local, data=data) as api:
        if run_id is None:
            found = api.runs(
                task=task, status=status, since=since, until=until, parent=parent, limit=limit, cursor=cursor
            )
            report_list(found, as_json, lambda _: views.run_list(found), "There are no such runs.")
        elif listings:
            page = api.listing(route("runs", run_id, listings[0]), limit, cursor=cursor)
            if (view := _LISTINGS.get(listings[0])) is None:
                view = partial(table_views.of_run, dry_run=api.get_run(run_id)["options"]["dry_run"])
            report_list(page, as_json, view, f"This run has no {listings[0]}.")
        elif as_json:
            show_json(api.get_run(run_id))
        else:
            one = api.get_run(run_id)
            show(*views.summary(one, in_detail=True), *views.details(one))
            show_first_records(api, one, min(limit, _FIRST_RECORDS), samples=True)


def approve(
    run_id: RunId, no_wait: NoWait = False, local: Local = False, data: Data = None, as_json: AsJson = False
) -> None:
    """Send the preview of a run that a guard has stopped, and nothing else.

    Look at it first, with `syncline runs RUN --preview`. Exits as `run` does.
    """
    if local and no_wait:
        raise WrongCall("With --local nothing would be left to carry the run out. Leave out --no-wait.")
    with connect(local=local, data=data) as api:
        queued = api.approve(run_id)
        if no_wait:
            report(queued, as_json, [*views.summary(queued), hint("Look at it", "runs", queued["id"])])
            return
        ended = follow_and_show(api, queued, local=local, as_json=as_json)
    raise typer.Exit(EXIT_CODES.get(ended["status"], FAILED))


def cancel(run_id: RunId, local: Local = False, data: Data = None, as_json: AsJson = False) -> None:
    """Stop a run. What it has not sent stays due."""
    with connect(local=local, data=data) as api:
        reply = api.cancel(run_id)
    stopping = [line(f"Run {reply['id']} is told to stop."), hint("Look at it", "runs", reply["id"])]
    report(reply, as_json, stopping if reply["status"] == "running" else views.summary(reply))
