"""approve."""

from syncline.commands.connecting import connect
from syncline.commands.options import AsJson, Data, Local, NoWait
from syncline.commands.runs import RunId, require_waiting, see_through


def approve(
    run_id: RunId, no_wait: NoWait = False, local: Local = False, data: Data = None, as_json: AsJson = False
) -> None:
    """Send the preview of a run that a guard has stopped, and nothing else.

    Look at it first, with `syncline runs RUN --preview`. Exits as `run` does.
    """
    require_waiting(local, no_wait)
    with connect(local=local, data=data) as api:
        see_through(api, api.approve(run_id), no_wait=no_wait, as_json=as_json)
