"""Waits for what the API does in the background: a run, or a request to change a ledger."""

import math
import time

from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn

from syncline.api import Json, route
from syncline.client import Client
from syncline.render.text import err, warn
from syncline.replies import Run

SLOW_SECONDS = 30
_PHASES = {
    "connect_source": "connecting",
    "connect_destination": "connecting",
    "stage": "reading",
    "compare": "verifying",
    "plan": "comparing",
    "apply": "writing",
    "finish": "finishing",
}
_SLOW = {
    "queued": "The run is still queued. It waits for the task's earlier runs, for the end of any pause, "
    "and for a free slot in an executor of its size.",
    "tracing": "The run has ended, but its traces are not complete yet. The tracer is behind, or is not running.",
}


def _doing(run: Json) -> str:
    if run["status"] == "queued":
        return "queued"
    if run["status"] != "running":
        return "tracing"
    if run["tables"]:
        return str(run["tables"]["stage"])
    if run["steps"]:
        return next(
            (f"step {step['place']}" for step in run["steps"] if step["status"] in ("queued", "running")), "starting"
        )
    return _PHASES.get(run["phases"][-1]["name"], "starting") if run["phases"] else "starting"


def follow_run(api: Client, queued: Run) -> Run:
    """Shows a progress bar until the run has ended and its traces can be read."""
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description:10}"),
        BarColumn(30),
        TaskProgressColumn(),
        TextColumn("{task.fields[read]}"),
        TimeElapsedColumn(),
    )
    slow, doing, since = dict(_SLOW), "", 0.0
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task("queued", total=None, read="")

        def show(run: Json) -> None:
            nonlocal doing, since
            if _doing(run) != doing:
                doing, since = _doing(run), time.monotonic()
            if doing in slow and time.monotonic() - since > SLOW_SECONDS:
                warn(slow.pop(doing))
            chunks, read = run["chunks"], run["counts"]["read"]
            if loop := run["loop"] or run["tables"]:
                chunks = {"total": loop["total"], "completed": loop["done"], "failed": 0}
            progress.update(
                bar,
                description=doing,
                total=chunks["total"] or None,
                completed=chunks["completed"] + chunks["failed"],
                read=f"{read:,} read" if read else "",
            )

        return api.wait(queued["id"], watch=show)


def follow_request(api: Client, request: Json) -> Json:
    """Waits until it is applied, but not for long: behind a running run that can take hours.

    Services that were started for it would stop with the waiting, so there it goes on.
    """
    deadline = math.inf if api.is_local else time.monotonic() + SLOW_SECONDS
    states = api.polled(route("requests", request["id"]))
    with err.status("waiting for an executor"):
        while request["status"] == "pending" and time.monotonic() < deadline:
            request = next(states)
    return request
