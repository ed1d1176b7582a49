"""channel test and channel objects."""

from typing import Annotated, Any, Literal

import typer

from syncline.api import route
from syncline.commands.connecting import connect
from syncline.commands.options import AsJson, report, report_list
from syncline.errors import FAILED, WrongCall
from syncline.render import objects as views
from syncline.render.text import complain, done

ChannelId = Annotated[str, typer.Argument(metavar="ID", help="The channel's id.")]
InMode = Annotated[Literal["production", "development"], typer.Option("--mode", help="Whose settings to use.")]
Timeout = Annotated[int, typer.Option(min=1, max=100, metavar="SECONDS", help="How long to wait for the channel.")]
OfFile = Annotated[str | None, typer.Option(metavar="TEXT", help="As in a task's source, for one file.")]


def test_channel(
    channel: ChannelId,
    capture: Annotated[bool, typer.Option("--capture", help="Also check what capture: log needs.")] = False,
    mode: InMode = "production",
    timeout: Timeout = 20,
    as_json: AsJson = False,
) -> None:
    """Connect to a channel and sign in. Exit 1 if that fails."""
    with connect() as api:
        reply = api.post(route("channels", channel, "test"), mode=mode, timeout=timeout, capture=capture or None)
    report(reply, as_json, [done(f"{channel} works.")] if reply["ok"] else [])
    if not reply["ok"]:
        complain(reply["error"]["message"])
        raise typer.Exit(FAILED)


def list_objects(
    channel: ChannelId,
    name: Annotated[str | None, typer.Argument(metavar="OBJECT", help="Describe only this table or file.")] = None,
    format: OfFile = None,
    sheet: OfFile = None,
    records_path: OfFile = None,
    delimiter: OfFile = None,
    encoding: OfFile = None,
    quote: OfFile = None,
    escape: OfFile = None,
    columns: Annotated[
        str | None, typer.Option(metavar="NAME,…", help="The fields of a file without a header.")
    ] = None,
    mode: InMode = "production",
    timeout: Timeout = 20,
    as_json: AsJson = False,
) -> None:
    """List a channel's objects, with their fields, types and keys."""
    options: dict[str, Any] = {"format": format, "sheet": sheet, "records_path": records_path}
    options |= {"delimiter": delimiter, "encoding": encoding, "quote": quote, "escape": escape}
    options |= {"columns": columns and [column.strip() for column in columns.split(",")]}
    if name is None and any(options.values()):
        raise WrongCall("These options describe one file. Name it after the channel.")
    with connect() as api:
        if name is None:
            page = api.get(route("channels", channel, "objects"), mode=mode, timeout=timeout)
            return report_list(page, as_json, views.object_list, f"{channel} has no objects.")
        reply = api.get(route("channels", channel, "objects", name), mode=mode, timeout=timeout, **options)
    return report(reply, as_json, views.object_list([reply]))
