"""setup, backup, restore and doctor."""

from pathlib import Path
from typing import Annotated

import typer

from syncline.api import Json
from syncline.commands.connecting import connect
from syncline.commands.options import AsJson, report
from syncline.errors import FAILED, CommandError, WrongCall
from syncline.render.text import counted, done, hint, moment, plain, table
from syncline.stack.stopping import interrupt_on_signals

_VERDICTS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "failed": ("✗", "red")}


def setup(
    shard: Annotated[bool, typer.Option("--shard", help="Shard the large collections. Needs mongos.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make topics and indexes, and migrate the data, on the servers that SYNCLINE_* variables name."""
    from syncline.operations.servers import on_database
    from syncline.operations.setup import prepare
    from syncline.stack.hosting import read_settings

    settings = read_settings()
    prepared = on_database(lambda db: prepare(db, settings, shard=shard))
    migrated = "" if prepared.version_before == prepared.version else f", migrated from {prepared.version_before}"
    view = [
        done(f"The bus is ready for {', '.join(prepared.topics)}."),
        done(f"The data has version {prepared.version}{migrated}, and its indexes."),
        *(done(f"{collection} is sharded.") for collection in prepared.sharded),
    ]
    report(prepared.model_dump(), as_json, view)


def backup(
    target: Annotated[Path, typer.Argument(metavar="PATH", help="A new file, or a folder for one with a dated name.")],
    keep: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Then delete all but the folder's newest N dated backups.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Copy the database that SYNCLINE_MONGO_URL names into a file. The services may keep running."""
    from syncline.operations.backup import back_up, dated_name, drop_older
    from syncline.operations.servers import on_database
    from syncline_common.time import clock

    interrupt_on_signals()
    path = target / dated_name(clock.now()) if target.is_dir() else target
    if keep and not target.is_dir():
        raise WrongCall(f"--keep needs a folder, and {target} is none.")
    if not path.parent.is_dir():
        raise WrongCall(f"The folder {path.parent} does not exist.")
    if path.exists():
        raise WrongCall(f"{path} exists. Name a new file, or a folder.")
    manifest = on_database(lambda db: back_up(db, path))
    if keep:
        drop_older(target, keep)
    view = [
        done(f"Wrote {counted(sum(manifest.documents.values()), 'document')} to {path}."),
        plain("It does not hold SYNCLINE_SECRET_KEY, without which its channels cannot be opened.", "dim"),
    ]
    report({"path": str(path)} | manifest.model_dump(mode="json"), as_json, view)


def restore(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="What `syncline backup` wrote.")], as_json: AsJson = False
) -> None:
    """Load a backup into the empty database that SYNCLINE_MONGO_URL names. Start the services afterwards."""
    from syncline.operations import restore as restoring
    from syncline.operations.archive import verified
    from syncline.operations.servers import on_database

    with verified(path) as archive:
        on_database(lambda db: restoring.restore(db, archive))
    manifest = archive.manifest.model_dump(mode="json")
    view = [
        done(f"Restored the state of {moment(manifest['taken_at'])}."),
        hint("Once the services run", "doctor"),
        hint("To see what a task's first run will repair", "run", "TASK", "--dry-run"),
    ]
    report(manifest, as_json, view)


def doctor(
    direct: Annotated[
        bool, typer.Option("--direct", help="Ask the servers that SYNCLINE_* variables name, not the scheduler.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the servers, the data and the queues, and say what to do. Exits with 1 if a check fails."""
    findings = _from_servers() if direct else _from_services()
    rows = ((plain(*_VERDICTS[each["status"]]), each["check"], each["message"]) for each in findings)
    report({"items": findings}, as_json, [table(["", "check", "finding"], rows, prose="finding")])
    if any(each["status"] == "failed" for each in findings):
        raise typer.Exit(FAILED)


def _from_services() -> list[Json]:
    findings: list[Json] = []
    with connect() as api:
        for service, path in (("scheduler", "/v1/checkup"), ("tracer", "/v1/traces")):
            try:
                items = api.get(path, limit=1)["items"]
            except CommandError as error:
                findings.append({"check": service, "status": "failed", "message": str(error)})
            else:
                findings.append({"check": service, "status": "ok", "message": "It answers."})
                findings += items if service == "scheduler" else []
    return findings


def _from_servers() -> list[Json]:
    from syncline.operations.doctor import examine
    from syncline.operations.servers import on_database
    from syncline.stack.hosting import read_settings

    settings = read_settings()
    return [finding.model_dump() for finding in on_database(lambda db: examine(db, settings)).items]
