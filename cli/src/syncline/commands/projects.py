"""init, schemas, validate, apply and pull."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from syncline.api import Api
from syncline.client import Client
from syncline.commands.connecting import apply_command, connect, project_of
from syncline.commands.options import AsJson, Data, Folder, Local, report
from syncline.errors import Refused, WrongCall
from syncline.render import catalog
from syncline.render.text import command, done, err, heading, plain, show, suggestions, warn

if TYPE_CHECKING:
    from syncline.project.folder import ProjectFolder


def init(folder: Folder = Path()) -> None:
    """Write a small project that works as it is."""
    from syncline.project.starter import FIRST_KEY, PRICE_LIST, TASK, write_starter

    names = write_starter(folder)
    show(done(f"Wrote a project into {folder.absolute()}"), *(plain(f"  {n}", "dim") for n in names))
    show(heading("Start Syncline"))
    if folder.resolve() != Path.cwd():
        show(plain(f"  cd {shlex.quote(str(folder))}", "cyan"))
    steps = [
        (command("run", TASK), "sends the price list to the shop"),
        (command("run", TASK), f"after you edit {PRICE_LIST}"),
        (command("trace", TASK, FIRST_KEY), "shows what changed, and when"),
    ]
    show(Text("  ") + command("up"), heading("Then, in another terminal"), suggestions(steps))


def schemas(folder: Folder = Path(), as_json: AsJson = False) -> None:
    """Write JSON Schemas of a project's files, for editors."""
    from syncline.project.schemas import modeline, write_schemas

    if not folder.is_dir():
        raise WrongCall(f"{folder.absolute()} is not a folder. Name a project's, or make one with `syncline init`.")
    names = write_schemas(folder)
    kinds = ("tasks/*.yaml", "channels/*.yaml", "tests/*.yaml", "syncline.yaml")
    firsts = [plain(f"  {name:<16} {modeline(name)}") for name in kinds]
    report({"files": names}, as_json, [done(f"Wrote {', '.join(names)}"), heading("Begin each file with"), *firsts])


def validate(folder: Folder = Path(), as_json: AsJson = False) -> None:
    """Check a project, without a server."""
    from syncline.project.folder import check_offline, load_project

    project = load_project(folder)
    check_offline(project)
    ids = {kind: list(files) for kind, files in project.entries.items()}
    report(ids, as_json, [catalog.validated(len(ids["channels"]), len(ids["tasks"]))])


def apply(
    folder: Folder = Path(),
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and save nothing.")] = False,
    draft: Annotated[bool, typer.Option("--draft", help="Save the tasks as drafts, for --mode development.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Archive what the folder no longer has.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Show each value that would change, and save nothing.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Let the files win over the console's edits.")] = False,
    same_system: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="This channel has only moved: keep its links.")
    ] = None,
    drop_links: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="This channel is now another system: forget its links.")
    ] = None,
    local: Local = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Save a project's channels and tasks: all or nothing. The console's edits stay."""
    from syncline.project.folder import load_project

    project = load_project(folder)
    moved = {"same_system": same_system or [], "drop_links": drop_links or []}
    options = {"dry_run": dry_run or diff, "draft": draft, "prune": prune, "diff": diff, "force": force}
    with connect(folder, local=local, data=data, makes_data=True) as api:
        save_and_report(api, project, as_json, **options, **moved)


def pull(
    folder: Folder = Path(),
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say which files would change, and write none.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Where a file has changed too, let the console win.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write the console's edits into a project's files. A folder without a project gets everything."""
    from syncline.project.folder import load_project
    from syncline.project.layout import is_project
    from syncline.project.pulling import rewrite_for, rewrite_of_export
    from syncline.project.saving import send

    with connect(folder) as api:
        if is_project(folder):
            project = load_project(folder)
            reply = send(api, "/v1/pull", project, dry_run=dry_run, force=force)
            rewrite = rewrite_for(project, reply["changes"])
        else:
            reply = api.post("/v1/export", {"folder": str(folder.resolve())})
            rewrite = rewrite_of_export(folder, reply)
    effects = {
        name: "deleted" if text is None else "changed" if (folder / name).exists() else "created"
        for name, text in rewrite.texts.items()
    }
    if not dry_run:
        rewrite.write(folder)
    pulled = {"dry_run": dry_run, "files": effects, "variables": rewrite.variables}
    report(pulled, as_json, catalog.pulled(pulled))
    for warning in reply["warnings"]:
        warn(warning)


def save_and_report(api: Api, project: "ProjectFolder", as_json: bool = False, **options: object) -> None:
    from syncline.project.saving import save

    reply = save(api, project, **options)
    report(reply, as_json, catalog.applied(reply))
    for warning in project.explain(reply["warnings"]):
        warn(warning)


@contextmanager
def apply_before_run(data: Path | None, *, draft: bool, dry_run: bool) -> Iterator[Client]:
    """For `run --local`. It says nothing if nothing has changed, and leaves standard output to the run."""
    from syncline.project.folder import load_project
    from syncline.project.saving import save

    project = load_project(Path())
    with connect(local=True, data=data, makes_data=True) as api:
        # An `up` would go on to run the edits for real, on its schedules.
        only_looks = dry_run and not draft and api.runs_schedules
        reply = save(api, project, draft=draft, dry_run=only_looks)
        changed = (reply[kind][effect] for kind in ("channels", "tasks") for effect in ("created", "changed"))
        differs = any(changed) or reply["workspace"] == "changed"
        if differs and only_looks:
            raise WrongCall(
                "The project's files have changed, and `syncline up` would run them for real if this dry run applied "
                "them. Try them as drafts with --mode development, or stop `up`, or run `syncline apply` first."
            )
        if differs or reply["kept"]:
            for part in catalog.applied(reply):
                err.print(part, soft_wrap=True)
        for warning in project.explain(reply["warnings"]):
            warn(warning)
        yield api


@contextmanager
def warning_if_not_applied(api: Client, task: str, *, draft: bool) -> Iterator[None]:
    """Around the start of a run, which the look at the files must not delay. They may also explain a refusal."""
    try:
        yield
    except Refused as refusal:
        if refusal.status != 404:
            _warn_of_unapplied(api, task, draft=draft)
        raise
    _warn_of_unapplied(api, task, draft=draft)


def _warn_of_unapplied(api: Client, task: str, *, draft: bool) -> None:
    if folder := project_of(api):
        from syncline.project.unapplied import unapplied_files

        for file in unapplied_files(api, folder, task, draft=draft):
            command = apply_command(folder) + (" --draft" if draft else "")
            warn(f"{file} has changed since it was applied, and this run does not use it. Save it with `{command}`.")
