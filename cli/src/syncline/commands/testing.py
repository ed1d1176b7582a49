"""test."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from rich.text import Text

from syncline.api import Json
from syncline.commands.options import AsJson, Folder, OfTask, report
from syncline.errors import FAILED
from syncline.render.text import counted, done, fault, line

if TYPE_CHECKING:
    from syncline.testing.running import Verdict


def run_tests(folder: Folder = Path(), task: OfTask = None, as_json: AsJson = False) -> None:
    """Check a project's mappings against tests/*.yaml, with no server and no channel. Exit 1 if any differs."""
    from syncline.testing.cases import load_cases
    from syncline.testing.running import run_case

    tests = [_as_json(run_case(case)) for case in load_cases(folder, task)]
    failed = sum(not test["passed"] for test in tests)
    total = line((f"{counted(len(tests), 'test')}: ", "bold"), f"{len(tests) - failed} passed, {failed} failed.")
    view = [*(part for test in tests for part in _shown(test)), total]
    report({"passed": len(tests) - failed, "failed": failed, "items": tests}, as_json, view)
    if failed:
        raise typer.Exit(FAILED)


def _as_json(verdict: "Verdict") -> Json:
    differences = [
        {"record": each.record, "line": each.line, **difference._asdict()}
        for each in verdict.mismatches
        for difference in each.differences
    ]
    about = {"file": verdict.file, "task": verdict.task, "records": verdict.records, "passed": verdict.passed}
    return about | {"error": verdict.error and verdict.error.model_dump(), "differences": differences}


def _shown(test: Json) -> Iterator[Text]:
    title = line(test["file"], (f"  {test['task']}, {counted(test['records'], 'record')}", "dim"))
    yield done(title) if test["passed"] else line(("✗ ", "red"), title)
    if error := fault(test["error"]):
        yield line("  ", error)
    record = None
    for each in test["differences"]:
        if record != (record := each["record"]):
            yield line("  ", (f"{test['file']}:{each['line']}:", "bold"), f" record {record}")
        name = f"{each['field']}: " if each["field"] else ""
        for sign, colour, side in (("-", "red", "expected"), ("+", "green", "actual")):
            if each[side] is not None:
                yield line((f"    {sign} {name}{each[side]}", colour))
