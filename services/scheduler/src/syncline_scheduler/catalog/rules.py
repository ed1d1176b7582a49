"""What may change in a saved task, who may change it, and what a change brings with it."""

import json
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from syncline_common.service.faults import Fault
from syncline_common.specs.job import Job
from syncline_common.specs.schedule import Every
from syncline_common.specs.tables import Tables
from syncline_common.specs.task import TaskSpec
from syncline_common.specs.transfer import Transfer
from syncline_common.specs.values import format_duration

LARGE_READ = 100_000
FREQUENT = timedelta(minutes=15)
_OPERATORS_MAY_EDIT: dict[str, Any] = {
    "schedule": True,
    "enabled": True,
    "not_before": True,
    "verify": True,
    "renew": True,
    "renew_limit": True,
    "field_groups": {"__all__": {"renew"}},
    "mapping": True,
    "reverse_mapping": True,
    "destination": {"comments"},
    "children": {"__all__": {"mapping"}},
    "on_mapping_change": True,
}


def differs(old: TaskSpec, new: TaskSpec, **which: Any) -> bool:
    """Compared as JSON text, because in Python the constants 1, 1.0 and true are equal."""
    before, after = (json.dumps(spec.model_dump(mode="json", **which), sort_keys=True) for spec in (old, new))
    return before != after


def needs_admin(old: TaskSpec, new: TaskSpec) -> bool:
    return differs(old, new, exclude=_OPERATORS_MAY_EDIT)


def target_faults(old: TaskSpec, new: TaskSpec) -> Iterator[Fault]:
    """For a task that has written: its ledger describes that one target."""
    if isinstance(old, Job) or isinstance(new, Job):
        return
    fixed: dict[str, tuple[object, object]] = {
        "source.channel": (old.source.channel, new.source.channel),
        "destination.channel": (old.destination.channel, new.destination.channel),
    }
    if isinstance(old, Tables) and isinstance(new, Tables):
        fixed["destination.schema"] = old.destination.in_schema, new.destination.in_schema
        fixed["destination.prefix"] = old.destination.prefix, new.destination.prefix
    elif isinstance(old, Transfer) and isinstance(new, Transfer):
        fixed["destination.object"] = old.destination.object, new.destination.object
        fixed["destination.action"] = old.destination.action, new.destination.action
        # Only a run knows the source's own key, and it fails if that is not the one of the ledger.
        if not (old.lacks_key or new.lacks_key):
            fixed["key"] = old.key, new.key
        if old.destination.action == "sync":
            fixed["source.object"] = old.source.object, new.source.object
    for place, (before, after) in fixed.items():
        if before != after:
            yield Fault(
                path=["tasks", new.id, *place.split(".")],
                message=f"{place} cannot change from {json.dumps(before, ensure_ascii=False)}, because the task has "
                "already written. Create a new task, with another id",
            )


def resends_everything(old: TaskSpec, new: TaskSpec) -> bool:
    resends = isinstance(new, Transfer) and new.on_mapping_change == "resend"
    return resends and differs(old, new, include={"mapping", "reverse_mapping", "children"})


def heavy_read(spec: TaskSpec, last_read: int) -> str | None:
    if not isinstance(spec, Transfer):
        return None
    schedule = spec.schedule
    if spec.source.incremental or spec.source.capture or last_read < LARGE_READ:
        return None
    if not isinstance(schedule, Every) or schedule.every > FREQUENT:
        return None
    advice = 'Set "source.cursor" to read only what has changed, or run it less often'
    advice = "Run it less often" if spec.destination.action == "sync" else advice
    return f"this reads all {last_read:,} records every {format_duration(schedule.every)}. {advice}"
