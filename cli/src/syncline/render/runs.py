"""Runs, with their phases, failed records, previews and samples."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from syncline.api import Json
from syncline.render import differences, jobs, schema_changes, tables
from syncline.render.text import (
    COLOURS,
    DRY_WORDS,
    change,
    counted,
    duration,
    facts,
    fault,
    heading,
    hint,
    indented,
    line,
    moment,
    plain,
    relative,
    state,
    table,
    value,
)

_MARKS = {"success": "✓", "partial_success": "!", "failed": "✗", "cancelled": "✗"}


def is_pending(run: Json) -> bool:
    return bool(run["status"] == "failed" and run["approval"] and run["approval"]["state"] == "pending")


def _approval(approval: Json) -> Text:
    if approval["state"] == "pending":
        counts, words = approval["counts"], DRY_WORDS.items()
        planned = " · ".join(f"{counts[name]:,} {word}" for name, word in words if counts.get(name))
        return line(("waits for approval ", "yellow"), planned)
    if approval["state"] == "expired":
        return line(("Later runs have overtaken its preview.", "dim"))
    return line(
        f"approved by {approval['by']}, {relative(approval['at'])}", f": run {approval['run']}" * bool(approval["run"])
    )


def _name(run: Json) -> str:
    options = run["options"]
    if options["purpose"] == "verify":
        return "verification" if options["dry_run"] else "repair"
    return "dry run" if options["dry_run"] else "run"


def _status(run: Json) -> Text:
    if is_pending(run):
        return line(("needs approval", "yellow"))
    if run["options"]["purpose"] == "verify":
        differs = run["options"]["dry_run"] and differences.differing(run["counts"])
        return line((f"{_name(run)}, ", "dim"), ("differs", "yellow") if differs else state(run["status"]))
    if not run["options"]["dry_run"]:
        return state(run["status"])
    return line(("dry run", "dim")) if run["status"] == "success" else line(("dry, ", "dim"), state(run["status"]))


def _through(run: Json) -> int:
    return 0 if run["options"]["dry_run"] else sum(run["counts"][name] for name in ("created", "modified", "removed"))


def _counts(run: Json) -> Text:
    counts = run["counts"]
    words = DRY_WORDS if run["options"]["dry_run"] else {}
    parts = [Text(f"{counts['read']:,} read"), *differences.counted(counts, has_ended_well=run["status"] == "success")]
    for name in ("created", "modified", "removed", "failed", "neutral"):
        if counts[name]:
            skipped = f" ({counts['skipped']:,} skipped)" if name == "neutral" and counts["skipped"] else ""
            parts.append(Text(f"{counts[name]:,} {words.get(name, name)}{skipped}", COLOURS.get(name, "dim")))
    return Text(" · ").join(parts)


def summary(run: Json, *, in_detail: bool = False) -> Iterator[RenderableType]:
    differs = run["status"] == "success" and _name(run) == "verification" and differences.differing(run["counts"])
    shown = "partial_success" if differs else run["status"]
    colour = COLOURS.get(shown, "dim")
    took = "" if run["duration_ms"] is None else f" in {duration(run['duration_ms'])}"
    yield line(
        (f"{_MARKS.get(shown, '•')} ", colour),
        (run["task"], "bold"),
        "  ",
        ("differs" if differs else run["status"].replace("_", " "), colour),
        (f"{took}  {_name(run)} {run['id']}", "dim"),
    )
    if (run["status"] in ("success", "partial_success") and not run["steps"]) or any(run["counts"].values()):
        yield line("  ", _counts(run))
    yield from jobs.progress(run)
    yield from tables.progress(run)
    if error := fault(run["error"]):
        yield line("  ", error)
    if run["approval"] and run["status"] == "failed":
        yield line("  ", _approval(run["approval"]))
    if run["paused"] and run["status"] in ("failed", "cancelled"):
        yield line("  ", hint("The undo is not complete. To go on", "undo", run["options"]["undoes"]))
    if run["undone_by"]:
        yield line("  ", hint("It has been undone. To see how", "runs", run["undone_by"]))
    for task in run["paused"]:
        yield line("  ", hint(f"{task} is paused. Once the cause is mended", "resume", task))
    for warning in run["warnings"]:
        yield line("  ", ("warning ", "yellow"), warning)
    if not in_detail:
        yield from schema_changes.listed(run["schema_changes"], whole=run["options"]["dry_run"])


def details(run: Json) -> Iterator[RenderableType]:
    chunks = run["chunks"]
    written = f"{chunks['completed']:,} of {chunks['total']:,} completed, {chunks['failed']:,} failed"
    chosen = {name: on for name, on in run["options"].items() if on and (name, on) != ("purpose", "transfer")}
    options = [name.replace("_", "-") if on is True else f"{name} {on}" for name, on in chosen.items()]
    rows = [
        ("trigger", run["trigger"]),
        ("invoked by run", run["parent_run"]),
        ("mode", None if run["mode"] == "production" else run["mode"]),
        ("parameters", jobs.assignments(run["params"]) or None),
        ("options", ", ".join(options) or None),
        ("task version", run["task_version"]),
        *((name, run[f"{name}_at"] and moment(run[f"{name}_at"])) for name in ("queued", "started", "ended")),
        ("chunks", None if run["steps"] or run["tables"] else written),
        ("rescues", run["rescues"] or None),
    ]
    yield Text()
    yield indented(facts(rows))
    yield from schema_changes.listed(run["schema_changes"], whole=True)
    if run["phases"]:
        yield heading("Phases")
        phases = (
            [
                phase["name"],
                state(phase["status"]),
                duration(phase["duration_ms"]),
                ", ".join(f"{name} {number:,}" for name, number in phase["counts"].items() if number),
            ]
            for phase in run["phases"]
        )
        yield indented(table(["phase", "status", "took", "counts"], phases, prose="counts"))


def run_list(reply: Json) -> Iterator[RenderableType]:
    rows = (
        [
            run["id"],
            run["task"],
            _status(run),
            relative(run["started_at"] or run["queued_at"]),
            run["counts"]["read"],
            _through(run),
            run["counts"]["failed"],
        ]
        for run in reply["items"]
    )
    yield table(["run", "task", "status", "started", "read", "through", "failed"], rows, prose="task")
    totals = reply["totals"]
    ends = ", ".join(f"{totals[name]:,} {name}" for name in ("successful", "partial", "failed"))
    yield Text(f"\n{counted(totals['runs'], 'run')}: {ends} · {counted(totals['records_through'], 'record')} through")


def _of_table(record: Json) -> str:
    return f"{name} " if (name := record.get("table") or record.get("task")) else ""


def failed_records(records: list[Json]) -> Iterator[RenderableType]:
    yield heading("Failed records")
    rows = ([_of_table(record) + (record["key"] or record["origin"] or ""), fault(record)] for record in records)
    yield indented(table(["key", "error"], rows, prose="error"))


def preview(records: list[Json]) -> Iterator[RenderableType]:
    yield heading("Preview")
    for record in records:
        reason = f"  {record['reason']}" if record["reason"] else ""
        yield line("  ", state(record["action"]), " ", _of_table(record), (record["key"], "bold"), (reason, "dim"))
        new = record["action"] == "create"
        rows = [
            (field["field"], value(field["new"], "green") if new else change(field["old"], field["new"]))
            for field in record["changes"]
        ]
        if rows:
            yield indented(facts(rows), 4)


def samples(records: list[Json]) -> Iterator[RenderableType]:
    yield heading("Samples")
    for record in records:
        yield line("  ", _of_table(record), (record["key"], "bold"))
        rows = [
            [plain("" if index else side, "dim"), name, value(held)]
            for side in ("read", "written")
            for index, (name, held) in enumerate((record[side] or {}).items())
        ]
        yield indented(table(["", "", ""], rows), 4)
