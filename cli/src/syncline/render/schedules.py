"""A schedule's preview, and pauses."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from rich.console import RenderableType

from syncline.api import Json
from syncline.render.text import Cell, command, done, facts, indented, line, plain, relative, table


def preview(task: str, shown: Json) -> Iterator[RenderableType]:
    """The times are in the schedule's zone, so that they can be held against its words."""
    yield line((task, "bold"), "  ", shown["words"])
    rows: list[tuple[Cell, Cell]] = [("cron", shown["cron"]), ("time zone", shown["timezone"])]
    for place, stamp in enumerate(shown["next"]):
        local = datetime.fromisoformat(stamp).astimezone(ZoneInfo(shown["timezone"]))
        rows.append(("" if place else "next", line(f"{local:%a %Y-%m-%d %H:%M:%S %Z}  ", (relative(stamp), "dim"))))
    yield indented(facts(rows))
    yield from (plain(note, "yellow") for note in shown["notes"])


def pauses(items: list[Json]) -> Iterator[RenderableType]:
    if not items:
        yield done("Nothing is paused.")
        return
    rows = (
        [
            f"task {pause['task']}" if pause["task"] else pause["level"],
            relative(pause["since"]),
            command("resume", pause["task"] or f"--{pause['level']}"),
        ]
        for pause in items
    )
    yield table(["paused", "since", "to resume"], rows)
