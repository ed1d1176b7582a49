"""parked, and replaying or discarding what is parked."""

from collections.abc import Iterator
from typing import Annotated

import typer
from rich.console import RenderableType

from syncline.api import Api, Json, route
from syncline.commands.connecting import connect
from syncline.commands.options import After, AsJson, Limit, Yes, confirm, leads_on, report, report_list
from syncline.errors import FAILED, WrongCall
from syncline.render.text import counted, done, plain, relative, table

parked = typer.Typer(invoke_without_command=True)

Ids = Annotated[list[str] | None, typer.Argument(metavar="ID...", help="The messages' ids.")]
All = Annotated[bool, typer.Option("--all", help="Every parked message.")]
_RESULTS = {
    "published": ("Published again.", "green"),
    "already_handled": ("A sweep has done its work. It is no longer parked.", "green"),
    "unreadable": ("This release cannot read it. It stays parked until you discard it.", "red"),
    "bus_down": ("The bus did not take it. It stays parked.", "red"),
}


@parked.callback()
def list_parked(context: typer.Context, limit: Limit = 50, cursor: After = None, as_json: AsJson = False) -> None:
    """List the bus's messages that could not be handled, or replay or discard them."""
    if leads_on(context):
        return
    with connect() as api:
        page = api.listing("/v1/parked", limit, cursor=cursor)
    report_list(page, as_json, _listed, "No message is parked.")


def _listed(items: list[Json]) -> Iterator[RenderableType]:
    rows = (
        (each["id"], each["topic"], each["task"], each["run_id"], relative(each["parked_at"]), each["error"])
        for each in items
    )
    yield table(["id", "topic", "task", "run", "parked", "error"], rows, prose="error")


@parked.command()
def replay(ids: Ids = None, every: All = False, as_json: AsJson = False) -> None:
    """Publish them again. Exits with 1 if one stays parked."""
    with connect() as api:
        items = [api.post(route("parked", each, "replay")) for each in _chosen(api, ids, every)]
    rows = [(each["id"], plain(*_RESULTS[each["result"]])) for each in items]
    report_list({"items": items, "next": None}, as_json, lambda _: [table(["", ""], rows)], "No message is parked.")
    if any(each["result"] in ("unreadable", "bus_down") for each in items):
        raise typer.Exit(FAILED)


@parked.command()
def discard(ids: Ids = None, every: All = False, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete them. No work is lost: the sweeps find it in MongoDB."""
    with connect() as api:
        chosen = _chosen(api, ids, every)
        confirm(f"Discard {counted(len(chosen), 'message')}?", yes or not chosen)
        for each in chosen:
            api.call("DELETE", route("parked", each))
    report({"discarded": chosen}, as_json, [done(f"Discarded {counted(len(chosen), 'message')}.")])


def _chosen(api: Api, ids: list[str] | None, every: bool) -> list[str]:
    if bool(ids) == every:
        raise WrongCall("Give the ids of messages, or else --all.")
    return list(dict.fromkeys(ids or [each["id"] for each in api.listing("/v1/parked", None)["items"]]))
