"""verify."""

from pathlib import Path
from typing import Annotated

import typer

from syncline.api import route
from syncline.commands.connecting import connect
from syncline.commands.options import AsJson, Data, InMode, Local, NoWait, TaskId, report
from syncline.commands.runs import Params, follow_and_show, params_of
from syncline.errors import FAILED, PARTIAL, CommandError, WrongCall
from syncline.render import runs as views
from syncline.render.differences import differing
from syncline.render.text import hint, line, show


def verify(
    task: TaskId,
    repair: Annotated[bool, typer.Option("--repair", help="Put right what differs, and send what is due.")] = False,
    sample: Annotated[int | None, typer.Option(min=1, metavar="N", help="Look at only this many records.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write all differences to this CSV file.")] = None,
    param: Params = None,
    allow_removals: Annotated[bool, typer.Option("--allow-removals", help="Lift a repair's removal guard.")] = False,
    allow_changes: Annotated[bool, typer.Option("--allow-changes", help="Lift a repair's change guard.")] = False,
    mode: InMode = "production",
    no_wait: NoWait = False,
    local: Local = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Compare a task's destination with its source, and list what is missing, different or extra.

    Exits with 0 if nothing differs or all is repaired, 3 if something differs, and 1 if the run failed.
    """
    params = params_of(param or [])
    if no_wait and (local or output):
        raise WrongCall("--local and --output need the run's end. Leave out --no-wait.")
    if (allow_removals or allow_changes) and not repair:
        raise WrongCall("Only a repair writes, so only a repair has guards to lift. Add --repair.")
    with connect(local=local, data=data) as api:
        queued = api.start_verification(
            task,
            params,
            repair=repair,
            sample=sample,
            allow_removals=allow_removals,
            allow_changes=allow_changes,
            mode=mode,
        )
        if no_wait:
            report(queued, as_json, [*views.summary(queued), hint("Look at it", "runs", queued["id"])])
            return
        ended = follow_and_show(api, queued, local=local, as_json=as_json)
        if output:
            try:
                output.write_bytes(api.download(route("runs", ended["id"], "differences.csv")))
            except OSError as error:
                raise CommandError(f"Cannot write {output}: {error.strerror}.") from None
    if ended["status"] not in ("success", "partial_success"):
        raise typer.Exit(FAILED)
    differs = ended["counts"]["failed"] if repair else differing(ended["counts"])
    if differs and not (repair or as_json):
        show(line("  ", hint("To put them right", "verify", task, "--repair")))
    raise typer.Exit(PARTIAL if differs else 0)
