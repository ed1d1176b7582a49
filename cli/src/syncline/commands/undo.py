"""undo."""

from typing import Annotated

import typer

from syncline.commands.connecting import connect
from syncline.commands.options import AsJson, Data, Local, NoWait
from syncline.commands.runs import RunId, see_through
from syncline.errors import WrongCall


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
        see_through(api, api.undo(run_id, dry_run=dry_run), no_wait=no_wait, local=local, as_json=as_json)
