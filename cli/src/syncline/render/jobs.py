"""A job's steps, a loop's progress, and how tasks relate."""

import json
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from syncline.api import Json
from syncline.render.text import facts, heading, indented, line, plain, state, table


def assignments(values: Json) -> str:
    return ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in values.items())


def _outcome(step: Json) -> Text:
    if step["stopped"]:
        return plain("false, so the job ended here")
    if step["rows"] is not None:
        return plain(f"rows changed: {step['rows']:,}")
    counts = [f"{number:,} {name}" for name, number in step["counts"].items() if number and name != "skipped"]
    return plain(assignments(step["assigned"]) or ", ".join(counts))


def progress(run: Json) -> Iterator[RenderableType]:
    if loop := run["loop"]:
        at = f", at {loop['value']}" if loop["done"] < loop["total"] and loop["value"] else ""
        yield line("  ", f"{loop['done']:,} of {loop['total']:,} slices done{at}")
    if run["steps"]:
        rows = ([s["place"], s["label"], state(s["status"]), s["run"] or "", _outcome(s)] for s in run["steps"])
        yield indented(table(["step", "does", "status", "run", "outcome"], rows, prose="outcome"))


def relations(reply: Json) -> Iterator[RenderableType]:
    yield line((reply["task"], "bold"))
    kinds = ("invokes", "invoked_by", "depends_on", "dependents")
    yield indented(facts([(kind.replace("_", " "), ", ".join(reply[kind]) or "none") for kind in kinds]))
    if reply["passed_params"]:
        yield heading("Parameters from its parents")
        rows = (
            [one["name"], ", ".join(one["passed_by"]), "" if one["debug_value"] is None else str(one["debug_value"])]
            for one in reply["passed_params"]
        )
        yield indented(table(["name", "passed by", "debug value"], rows, prose="passed by"))
