"""The tables of a task of many, and those of its run."""

from collections.abc import Iterator

from rich.console import RenderableType

from syncline.api import Json
from syncline.render.text import (
    DRY_WORDS,
    counted,
    duration,
    fault,
    heading,
    indented,
    line,
    plain,
    relative,
    state,
    table,
)


def progress(run: Json) -> Iterator[RenderableType]:
    if (tables := run["tables"]) and tables["total"]:
        parts = [f"{tables[name]:,} {name}" for name in ("unchanged", "failed", "skipped") if tables[name]]
        parts += [f"{left:,} to go"] if (left := tables["total"] - tables["done"]) else []
        yield line("  ", " · ".join([counted(tables["total"], "table"), *parts]))


def of_run(tables: list[Json], *, dry_run: bool) -> Iterator[RenderableType]:
    rows = (
        [
            each["name"],
            state(each["status"]),
            each["counts"]["read"],
            duration(each["duration_ms"]) if each["runs"] else "",
            " ".join(each["runs"]),
            fault(each["error"]) or plain(_outcome(each, DRY_WORDS if dry_run else {})),
        ]
        for each in tables
    )
    yield heading("Tables")
    yield indented(table(["table", "status", "read", "took", "runs", "outcome"], rows, prose="outcome"))


def of_task(tasks: list[Json]) -> Iterator[RenderableType]:
    rows = (
        [
            task["id"],
            task["spec"]["destination"]["object"],
            ", ".join(task["spec"]["key"]) or "none",
            state(task["status"] or "never run"),
            relative(task["last_ended_at"]),
        ]
        for task in tasks
    )
    yield heading("Tables")
    yield indented(table(["task", "destination", "key", "status", "last run"], rows, prose="key"))


def _outcome(row: Json, words: dict[str, str]) -> str:
    counts = {words.get(name, name): row["counts"][name] for name in ("created", "modified", "removed", "failed")}
    counts = {name: row["counts"].get(name) for name in ("missing", "different", "extra")} | counts
    return ", ".join(f"{number:,} {name}" for name, number in (counts | {"waiting": row["waiting"]}).items() if number)
