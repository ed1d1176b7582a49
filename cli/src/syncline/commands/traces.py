"""traces, trace and record."""

from typing import Annotated, cast

import typer

from syncline.commands.connecting import connect
from syncline.commands.options import (
    After,
    AsJson,
    Data,
    InMode,
    InState,
    Key,
    Limit,
    Local,
    OfTask,
    RecordType,
    TaskId,
    report,
    report_list,
)
from syncline.render import traces as views
from syncline.render.text import show


def traces(
    text: Annotated[
        str | None,
        typer.Argument(
            metavar="[TEXT]", help="Search for the start of a key, a link, or a match or searchable field's value."
        ),
    ] = None,
    task: OfTask = None,
    channel: Annotated[str | None, typer.Option(metavar="ID", help="Only from or to this channel.")] = None,
    record: Annotated[str | None, typer.Option(metavar="TYPE", help="Only of this record type.")] = None,
    key: Annotated[str | None, typer.Option("--key", metavar="KEY", help="Only with this key.")] = None,
    state: InState = None,
    mode: InMode = "production",
    limit: Limit = 50,
    cursor: After = None,
    local: Local = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """List what happened to records, newest first, or search for a record."""
    with connect(local=local, data=data) as api:
        page = api.traces(
            text, task=task, channel=channel, record=record, key=key, state=state, mode=mode, limit=limit, cursor=cursor
        )
    report_list(page, as_json, views.trace_list, "There are no such traces.")
    if (indexing := dict(page).get("indexing")) and not as_json:
        show(views.still_indexing(cast(list[str], indexing)))


def trace(
    task: TaskId,
    key: Key,
    earlier: Annotated[
        int | None, typer.Option("--from", metavar="N", help="Compare from this content. Default: the one before --to.")
    ] = None,
    later: Annotated[
        int | None, typer.Option("--to", metavar="N", help="Compare to this one. Default: the newest.")
    ] = None,
    only_diff: Annotated[bool, typer.Option("--diff", help="Show only the diff.")] = False,
    mode: InMode = "production",
    local: Local = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Show one record's trace in one task, with a diff."""
    with connect(local=local, data=data) as api:
        found = api.trace(task, key, mode=mode)
        diff = api.diff(found["id"], earlier, later)
    wants_diff = only_diff or earlier is not None or later is not None
    view = views.diff_view(found, diff) if only_diff else views.one_trace(found, diff)
    report(diff if wants_diff else found, as_json, view)


def record(
    record_type: RecordType,
    key: Key,
    task: Annotated[str | None, typer.Option(metavar="ID", help="With --field: the task that wrote the value.")] = None,
    field: Annotated[str | None, typer.Option(metavar="NAME", help="Follow this field back to its origin.")] = None,
    mode: InMode = "production",
    local: Local = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Follow one record through every task: which changed what, and since when."""
    with connect(local=local, data=data) as api:
        reply = api.record(record_type, key, task=task, field=field, mode=mode)
    report(reply, as_json, views.way_view([*reply["way"]]) if field else views.record_view(reply))
