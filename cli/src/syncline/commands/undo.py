"""undo."""

from typing import Annotated

import typer

from syncline.commands.connecting import connect
from syncline.commands.options import AsJson, Data, Local, NoWait, report
from syncline.commands.runs import EXIT_CODES, RunId, follow_and_show
from syncline.errors import FAILED, WrongCall
from syncline.render import runs as views
from syncline.render.text import hint, show


def undo(
    run_id: RunId,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be put back, and write nothing.")] = False,
    no_wait: NoWait = False,
    local: Local = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Put the destination back as it was before a run, and pause the task.

    Exits with 0 if all is back, 1 if the undo failed, 2 on a wrong call, and 3 if some records were left alone.
    """
    if local and no_wait:
        raise WrongCall("With --local nothing would be left to carry the undo out. Leave out --no-wait.")
    with connect(local=local, data=data) as api:
        queued = api.undo(run_id, dry_run=dry_run)
        if no_wait:
            report(queued, as_json, [*views.summary(queued), hint("Look at it", "runs", queued["id"])])
            return
        ended = follow_and_show(api, queued, local=local, as_json=as_json)
    if dry_run and not (as_json or ended["error"]):
        show(hint("To do it", "undo", run_id))
    raise typer.Exit(EXIT_CODES.get(ended["status"], FAILED))
