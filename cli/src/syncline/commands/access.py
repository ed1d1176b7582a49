"""whoami, workspace, audit and reseal."""

from typing import Annotated

import typer

from syncline.api import route
from syncline.commands.connecting import connect
from syncline.commands.options import After, AsJson, Limit, Yes, confirm, report, report_list
from syncline.errors import CommandError
from syncline.render import access as views
from syncline.render.text import counted, done, err, plain, show

workspace = typer.Typer(help="Create, list or delete workspaces.", no_args_is_help=True)


def whoami(as_json: AsJson = False) -> None:
    """Show your workspace and role, and the admins."""
    with connect() as api:
        reply = api.get("/v1/me")
    report(reply, as_json, views.caller(reply, api.url))


@workspace.command("create")
def create_workspace(
    name: Annotated[str, typer.Argument(metavar="ID", help="Small letters, digits, _ and -.")], as_json: AsJson = False
) -> None:
    """Make a workspace. Only its first admin's token goes to standard output."""
    with connect() as api:
        reply = api.post("/v1/workspaces", {"id": name})
    if not as_json:
        err.print(done(f"Made the workspace {name}. Its admin's token is shown only this once:"), soft_wrap=True)
    report(reply, as_json, [plain(reply["token"]["token"])])


@workspace.command("list")
def list_workspaces(as_json: AsJson = False) -> None:
    """List workspaces."""
    with connect() as api:
        page = api.get("/v1/workspaces")
    report(page, as_json, views.workspace_list(page["items"]))


@workspace.command("delete")
def delete_workspace(
    name: Annotated[str, typer.Argument(metavar="ID", help="The workspace's id.")],
    cascade: Annotated[bool, typer.Option("--cascade", help="Destroy its channels and tasks too.")] = False,
    yes: Yes = False,
) -> None:
    """Destroy a workspace with its tokens and audit log."""
    owned = "channels, tasks, runs, traces, tokens" if cascade else "tokens"
    with connect() as api:
        confirm(f"Delete the workspace {name} for good, with its {owned} and audit log?", yes)
        api.call("DELETE", route("workspaces", name), cascade=cascade)
    show(done(f"Deleted the workspace {name}."))


def audit(
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Only calls by this person or token.")] = None,
    by_id: Annotated[str | None, typer.Option(metavar="ID", help="Only calls by the one with this id.")] = None,
    limit: Limit = 50,
    cursor: After = None,
    as_json: AsJson = False,
) -> None:
    """List who changed what, newest first."""
    with connect() as api:
        page = api.listing("/v1/audit", limit, cursor=cursor, by=by, by_id=by_id)
    report_list(page, as_json, views.audit_list, "There are no such entries.")


def reseal(as_json: AsJson = False) -> None:
    """Encrypt all credentials with the present key."""
    with connect() as api:
        reply = api.post("/v1/reseal")
    report(reply, as_json, views.resealed(reply))
    if reply["unreadable"]:
        raise CommandError(
            f"No given key opens {counted(reply['unreadable'], 'value')}: {', '.join(reply['unreadable_at'])}. "
            "Add the missing key to SYNCLINE_OLD_SECRET_KEYS, or apply these again."
        )
