"""Traces, their diffs, the record view and failures."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from rich.console import RenderableType
from rich.text import Text

from syncline.api import Json
from syncline.render.text import (
    Cell,
    change,
    counted,
    facts,
    fault,
    flow,
    heading,
    indented,
    line,
    moment,
    plain,
    relative,
    state,
    table,
    value,
)
from syncline_common.codes import RecordCode

_PROVENANCES = {
    "source": "it began here",
    "task": "written by a task below",
    "edited": "not what was last written there, so it was edited",
    "sync": "synced both ways, so it may have been entered on either side",
    "transform": "a transform may have computed it",
    "query": "a query may have computed it",
    "forgotten": "the history of the task that writes there no longer holds it",
    "lookup": "a task writes there, but no trace was found by these fields",
}


def _state_of(trace: Json) -> Text:
    notes = [trace["detail"], None if trace["present"] else "gone from the source"]
    return line(state(trace["state"]), *((f", {note}", "dim") for note in notes if note))


def trace_list(traces: list[Json]) -> Iterator[RenderableType]:
    """In the API's order. The task heads each stretch, because a column for it would leave messages no room."""
    for number, (task, stretch) in enumerate(groupby(traces, itemgetter("task"))):
        listed = list(stretch)
        yield (heading(task) if number else plain(task, "bold")) + plain(f"  {flow(listed[0])}", "not bold dim")
        rows = [_trace_row(trace) for trace in listed]
        headers = ["key", "state", "executed", "changed", "message" if any(row[-1] for row in rows) else ""]
        yield table(headers, rows, prose="message")


def still_indexing(tasks: list[str]) -> Text:
    return plain(f"There may be more: the traces of {counted(len(tasks), 'task')} are still being indexed.", "dim")


def _trace_row(trace: Json) -> list[Cell]:
    note = trace["error"]["message"] if trace["error"] else trace["reason"] or ""
    return [trace["key"], _state_of(trace), relative(trace["executed_at"]), relative(trace["changed_at"]), note]


def one_trace(trace: Json, diff: Json) -> Iterator[RenderableType]:
    yield line((f"{trace['record']} {trace['key']}", "bold"), "  ", _state_of(trace))
    yield indented(
        facts(
            [
                ("task", f"{trace['task']} ({flow(trace)})"),
                ("link", trace["link"]),
                *((name, value(held)) for name, held in (trace.get("searchable") or {}).items()),
                ("executed", _when(trace["executed_at"])),
                ("changed", _when(trace["changed_at"])),
                ("reason", trace["reason"]),
                ("error", fault(trace["error"])),
            ]
        )
    )
    if not trace["history"]:
        return
    yield heading("History")
    rows = (
        [content["number"], moment(content["at"]), content["run"], fault(content["error"]) or content["origin"]]
        for content in trace["history"]
    )
    yield indented(table(["#", "at", "run", "origin or error"], rows, prose="origin or error"))
    for repair in (content for content in trace["history"] if "found" in content):
        yield line("  ", (f"#{repair['number']} is a repair. ", "dim"), repair["found"])
    yield Text()
    yield from diff_view(trace, diff)


def _when(stamp: str | None) -> Text | None:
    return line(moment(stamp), (f"  {relative(stamp)}", "dim")) if stamp else None


def diff_view(trace: Json, diff: Json) -> Iterator[RenderableType]:
    if diff["to"] is None:
        yield Text("This trace has no content.", "dim")
        return
    title = "Content" if diff["from"] is None else f"Changes from #{diff['from']} to"
    yield Text(f"{title} #{diff['to']}", "bold")
    sides = _side_labels(next((each["error"] for each in trace["history"] if each["number"] == diff["to"]), None))
    rows = [
        [plain("" if index else label, "dim"), changed["field"], _field_change(changed)]
        for side, label in sides.items()
        for index, changed in enumerate(diff[side])
    ]
    yield indented(table(["", "", ""], rows) if rows else Text("No field differs.", "dim"))


def _side_labels(error: Json | None) -> dict[str, str]:
    """A conflict shows what each side holds. Any other failure shows what was to be written."""
    if error and error["code"] == RecordCode.CONFLICT:
        return {"read": "source", "written": "destination"}
    return {"read": "read", "written": "not written" if error else "written"}


def _field_change(changed: Json) -> Text:
    if changed["change"] == "added":
        return line(("+ ", "green"), value(changed["new"], "green"))
    if changed["change"] == "removed":
        return line(("- ", "red"), value(changed["old"], "red"))
    return change(changed["old"], changed["new"])


def record_view(record: Json) -> Iterator[RenderableType]:
    hops = record["tasks"]
    yield line((f"{record['record']} {record['key']}", "bold"), (f"  {counted(len(hops), 'task')}", "dim"))
    for number, hop in enumerate(hops, 1):
        trace = hop["trace"]
        yield Text()
        yield line((f"{number}. {trace['task']}", "bold"), (f"  {flow(trace)}  ", "dim"), _state_of(trace))
        times = f"executed {relative(trace['executed_at'])}, changed {relative(trace['changed_at'])}"
        link = f", link {trace['link']}" if trace["link"] else ""
        yield indented(plain(times + link, "dim"), 3)
        if note := fault(trace["error"]) or trace["reason"]:
            yield indented(line(note), 3)
        told = {story["field"] for story in hop["fields"]}
        stories = sorted(hop["fields"], key=lambda story: not story["changed"])
        rows = [(plain(story["field"], "not dim bold"), _story(story)) for story in stories]
        rows += [(plain(name), value(held)) for name, held in (hop["written"] or {}).items() if name not in told]
        yield indented(facts(rows), 3)


def _story(story: Json) -> Text:
    """The value, what it is made from, and since when and why it is so."""
    lines = [change(story["previous"], story["value"]) if story["cause"] else value(story["value"])]
    if story["cause"] == "undo":
        lines[0] += Text("  put back by an undo", "dim")
    elif story["cause"] == "task":
        lines[0] += Text("  ◀ changed by this task", "bold yellow")
    elif story["cause"] == "source":
        lines[0] += Text("  came from its source", "dim")
    if story["expression"]:
        inputs = Text(", ").join(line(f"{name} = ", value(held)) for name, held in story["inputs"].items())
        lines.append(line(("= ", "dim"), (story["expression"], "cyan"), (" with " if inputs else "", "dim"), inputs))
    if not story["expression_exact"]:
        lines.append(plain("by today's mapping; the task has been edited since", "dim"))
    since = "since" if story["since_exact"] else "at least since"
    lines.append(plain(f"{since} {moment(story['since'])}, run {story['since_run']}", "dim"))
    return Text("\n").join(lines)


def way_view(steps: list[Json]) -> Iterator[RenderableType]:
    for step in steps:
        story, is_other = step["story"], (step["record"], step["key"]) != (steps[0]["record"], steps[0]["key"])
        other = f", {step['record']} {step['key']}" if is_other else ""
        yield line((f"{step['channel']} {step['object']}", "bold"), (f"  by {step['task']}{other}", "dim"))
        yield indented(facts([(plain(story["field"], "not dim bold"), _story(story))]), 3)
        if later := step["overwritten"]:
            overwrote = f"{later['task']} overwrote it at {moment(later['at'])} with "
            yield indented(line((overwrote, "yellow"), value(later["value"])), 3)
        place = " ".join(filter(None, (step["source_channel"], step["origin"])))
        yield indented(plain(f"read from {place} at {moment(step['at'])}, run {step['run']}", "dim"), 3)
        for read in step["inputs"]:
            gone = read["provenance"] == "source" and step["displaced"]
            said = "the value that was replaced came from here" if gone else _PROVENANCES[read["provenance"]]
            yield indented(line(f"{read['field']} = ", value(read["value"]), (f"  ◀ {said}", "yellow")), 3)
            if read["lookup"]:
                yield indented(plain(_looked_up(read["lookup"]), "dim"), 5)
        yield Text()


def _looked_up(lookup: Json) -> str:
    place = f"{lookup['channel']} {lookup['object'] or 'by a query'}" if lookup["channel"] else "the task's values"
    row = " and ".join(f"{name} is {held}" for name, held in lookup["row"].items())
    return f"looked up in {place}, where {row}" if row else f"looked up in {place}"


def failure_list(failures: list[Json]) -> Iterator[RenderableType]:
    for number, task in enumerate(dict.fromkeys(failure["task"] for failure in failures)):
        yield heading(task) if number else plain(task, "bold")
        rows = (
            [
                failure["key"] or failure["origin"],
                line(state(failure["status"]), (", set aside" if failure["set_aside"] else "", "dim")),
                failure["attempts"],
                fault(failure),
            ]
            for failure in failures
            if failure["task"] == task
        )
        yield table(["key", "status", "tries", "error"], rows, prose="error")
