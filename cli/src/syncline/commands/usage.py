"""usage."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.filesize import decimal
from rich.text import Text

from syncline.api import Json
from syncline.commands.connecting import connect
from syncline.commands.options import AsJson, Data, Limit, Local, OfTask, report
from syncline.render.text import counted, facts, line, table

_PARTS = ("ledger", "traces", "runs", "undo", "other")


def usage(
    task: OfTask = None, limit: Limit = 50, local: Local = False, data: Data = None, as_json: AsJson = False
) -> None:
    """Show the workspace's limits, and what each task stores in MongoDB."""
    with connect(local=local, data=data) as api:
        reply = api.get("/v1/usage", task=task)
    report(reply, as_json, _view(reply, limit))


def _view(reply: Json, limit: int) -> Iterator[RenderableType]:
    limits, items = reply["limits"], reply["items"]
    used = [(name.replace("_", " "), f"{count:,} of {limits[name]:,}") for name, count in reply["used"].items()]
    yield facts(
        [
            ("workspace", reply["workspace"]),
            ("stored", decimal(reply["bytes"])),
            *used,
            ("calls a second", f"up to {limits['calls_per_second']:g}"),
        ]
    )
    if items:
        yield Text()
        rows = (
            [each["task"], each["records"], *(decimal(each[part]) if each[part] else "" for part in (*_PARTS, "bytes"))]
            for each in items[:limit]
        )
        yield table(["task", "records", *_PARTS, "total"], rows, prose="task")
    if rest := items[limit:]:
        yield Text()
        yield line((f"And {counted(len(rest), 'smaller task')}. Raise --limit to see them.", "dim"))
