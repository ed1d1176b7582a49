"""tasks, channel and token."""

from collections.abc import Iterable
from typing import Annotated, Literal

import typer

from syncline.api import Json, route
from syncline.commands import channels
from syncline.commands.connecting import connect
from syncline.commands.jobs import discard
from syncline.commands.options import AsJson, TaskId, Yes, confirm, leads_on, report, report_list
from syncline.render import catalog as views
from syncline.render import tables as table_views
from syncline.render.text import done, err, plain, show, warn

tasks = typer.Typer(invoke_without_command=True)
channel = typer.Typer(help="List, test, describe or delete channels.", no_args_is_help=True)
token = typer.Typer(help="Create, list or revoke tokens.", no_args_is_help=True)

Archived = Annotated[bool, typer.Option("--archived", help="List the archived ones instead.")]


def _warn_of(entries: Iterable[Json]) -> None:
    for entry in entries:
        for warning in entry["warnings"]:
            warn(f"{entry['id']}: {warning}")


@tasks.callback()
def list_tasks(context: typer.Context, archived: Archived = False, as_json: AsJson = False) -> None:
    """List tasks, or show or delete one."""
    if leads_on(context):
        return
    with connect() as api:
        page = api.tasks(archived=archived)
    report_list(page, as_json, views.task_list, "There are no such tasks. `syncline apply` saves a project's.")
    _warn_of(page["items"])


@tasks.command("show")
def show_task(task: TaskId, as_json: AsJson = False) -> None:
    """Show one task, with its webhook URL."""
    with connect() as api:
        reply = api.task(task)
        tables = api.listing(route("tasks", task, "tables"), None)["items"] if reply["has_tables"] else []
    report(reply, as_json, [*views.one_task(reply), *(table_views.of_task(tables) if tables else ())])
    _warn_of([reply])


@tasks.command("new-url")
def replace_webhook_url(task: TaskId, yes: Yes = False, as_json: AsJson = False) -> None:
    """Give a task a new webhook URL."""
    with connect() as api:
        confirm(f"Give {task} a new webhook URL? The present one stops working at once.", yes)
        reply = api.post(route("tasks", task, "webhook-url"))
    report(reply, as_json, views.one_task(reply))


tasks.command("discard")(discard)


@tasks.command("delete")
def delete_task(task: TaskId, yes: Yes = False) -> None:
    """Destroy a task with its runs, ledger and traces."""
    with connect() as api:
        confirm(f"Delete {task} for good, with its runs, ledger and traces?", yes)
        api.call("DELETE", route("tasks", task))
    show(done(f"Deleted the task {task}."))


@channel.command("list")
def list_channels(archived: Archived = False, as_json: AsJson = False) -> None:
    """List channels, without their credentials."""
    with connect() as api:
        page = api.listing("/v1/channels", None, archived=archived)
    report_list(page, as_json, views.channel_list, "There are no such channels. `syncline apply` saves a project's.")
    _warn_of(page["items"])


channel.command("test")(channels.test_channel)
channel.command("objects")(channels.list_objects)


@channel.command("delete")
def delete_channel(
    name: Annotated[str, typer.Argument(metavar="ID", help="The channel's id.")],
    cascade: Annotated[bool, typer.Option("--cascade", help="Destroy the tasks that use it too.")] = False,
    yes: Yes = False,
) -> None:
    """Destroy a channel."""
    with connect() as api:
        confirm(f"Delete the channel {name}{' and its tasks' if cascade else ''} for good?", yes)
        api.call("DELETE", route("channels", name), cascade=cascade)
    show(done(f"Deleted the channel {name}."))


@token.command("create")
def create_token(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Who or what it is for.")] = "unnamed",
    role: Annotated[Literal["viewer", "operator", "admin"], typer.Option(help="What it may do.")] = "viewer",
    expires_in: Annotated[str | None, typer.Option(metavar="DURATION", help="Such as 90d. Default: never.")] = None,
    workspace: Annotated[
        str | None, typer.Option(metavar="ID", help="For another workspace. It needs an admin of default.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a token. Only the token goes to standard output."""
    with connect() as api:
        path = "/v1/tokens" if workspace is None else route("workspaces", workspace, "tokens")
        reply = api.post(path, {"name": name, "role": role, "expires_in": expires_in})
    if not as_json:
        err.print(done(f"Made the {role} token {reply['id']}. It is shown only this once:"), soft_wrap=True)
    report(reply, as_json, [plain(reply["token"])])


@token.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List tokens."""
    with connect() as api:
        page = api.listing("/v1/tokens", None)
    report_list(
        page, as_json, views.token_list, "There are no tokens but the first. `syncline token create` makes one."
    )


@token.command("revoke")
def revoke_token(token_id: Annotated[str, typer.Argument(metavar="ID", help="As `token list` shows it.")]) -> None:
    """End a token at once."""
    with connect() as api:
        api.call("DELETE", route("tokens", token_id))
    show(done(f"Revoked the token {token_id}."))
