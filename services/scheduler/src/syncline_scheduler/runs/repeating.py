"""Runs that are like an earlier one: the real run after a dry run, another try, a retry of failed records."""

from collections.abc import Iterable
from typing import Any

from syncline_common.service.problems import Problem
from syncline_common.specs import params
from syncline_common.specs.parameters import DATES
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.run_models import Run, RunOptions, Status
from syncline_scheduler.runs.models import StartRun

_GUARDS = ("allow_removals", "allow_changes")


def same_parameters(before: Run) -> dict[str, Any]:
    """Fields of a run. Relative dates count from the trigger date, so that is a parameter too."""
    return {"given": before.given, "trigger_date": before.triggered_at, "mode": before.mode}


def repeated(before: Run, asked: StartRun) -> dict[str, Any]:
    """Fields of the new run. A guard that was lifted stays so only for a dry run, or for what a dry run has shown."""
    if asked.params or ("mode" in asked.model_fields_set and asked.mode != before.mode):
        raise Problem(422, "A repeat takes its parameters and its mode from the earlier run. Leave them out.")
    if before.options.purpose != "transfer":
        raise Problem(422, f'The run "{before.id}" was started by `{before.options.purpose}`. Use that again.')
    carries_out = before.options.dry_run and not asked.dry_run
    if carries_out and before.status not in (Status.SUCCESS, Status.PARTIAL_SUCCESS):
        raise Problem(409, f'The dry run "{before.id}" has not finished, so it has not shown what would change.')
    kept = before.options.model_dump(exclude={"dry_run", *(() if carries_out or asked.dry_run else _GUARDS)})
    options = RunOptions(**kept | asked.model_dump(include=set(RunOptions.model_fields), exclude_defaults=True))
    return same_parameters(before) | {"options": options, "previewed": before.id if carries_out else None}


def distinct_parameters(runs: Iterable[Run], spec: Transfer) -> list[Run]:
    """The last of the runs with each set of parameters, oldest first."""
    named = {name for text in spec.templates.values() for name in params.names_in(text)}
    by_date = "trigger_date" in named or bool(spec.start_date or spec.end_date)
    last = {}
    for run in sorted(runs, key=lambda run: run.number):
        values = run.given.static | run.given.assigned
        dated = by_date or not values.keys().isdisjoint(DATES)
        last[repr(sorted(values.items())), run.triggered_at if dated else None] = run
    return sorted(last.values(), key=lambda run: run.number)
