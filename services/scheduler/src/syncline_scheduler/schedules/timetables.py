"""Turns a task's schedule, as it was written, into its timetable."""

import hashlib
from calendar import monthrange
from datetime import datetime, time
from typing import Any

from cronsim import CronSim

from syncline_common.specs.basics import TaskBasics
from syncline_common.specs.schedule import Calendar, Every, Nightly, Schedule
from syncline_common.specs.times import Window, in_utc
from syncline_common.specs.workspace import WorkspaceSpec
from syncline_common.stores.tasks import Task
from syncline_common.time import clock
from syncline_common.time.timetable import Timetable

NIGHT_MINUTES = 4 * 60 + 45
"""The night ends at 05:00. Its last slot leaves a run that has to queue some time to start in it."""
CONTINUOUS = Timetable(every_ms=5_000, continuous=True)
"""The end of a run starts the next. This finds a task whose run never began."""
_WORDS = {"hourly": "0 * * * *", "daily": "0 0 * * *", "weekly": "0 0 * * 1", "monthly": "0 0 1 * *"}


def timetable_of(schedule: Schedule, task_id: str, workspace: WorkspaceSpec) -> Timetable | None:
    if schedule == "continuous":
        return CONTINUOUS
    if isinstance(schedule, Every):
        return Timetable(every_ms=schedule.every // clock.MILLISECOND)
    if isinstance(schedule, Calendar):
        return Timetable(cron=schedule.line(), zone=schedule.timezone or workspace.timezone)
    if isinstance(schedule, Nightly) or schedule == "nightly":
        zone = (isinstance(schedule, Nightly) and schedule.timezone) or workspace.timezone
        at = time_of_night(task_id, workspace.maintenance_window if zone == workspace.timezone else None)
        return Timetable(cron=f"{at.minute} {at.hour} * * *", zone=zone, nightly=True)
    return Timetable(cron=_WORDS[schedule], zone=workspace.timezone) if schedule in _WORDS else None


def time_of_night(task_id: str, window: Window | None) -> time:
    """Outside the maintenance window, or else all tasks that it holds would start together at its end."""
    night = [time(*divmod(minute, 60)) for minute in range(NIGHT_MINUTES)]
    free = [at for at in night if not (window and window.covers(at))] or night
    return free[int.from_bytes(hashlib.sha256(task_id.encode()).digest()) % len(free)]


def short_months(timetable: Timetable | None) -> str | None:
    """A warning for a day that some of the schedule's months do not have."""
    if timetable is None or timetable.cron is None:
        return None
    line = CronSim(timetable.cron, clock.EPOCH)
    day = min(line.days)
    if not line.day_and or day <= min(monthrange(clock.EPOCH.year, month)[1] for month in line.months):
        return None
    fields = timetable.cron.split()
    offer = " ".join([*fields[:2], "L", *fields[3:]])
    return f'this does not run in a month without a day {day}. For the last day of the month, write {{cron: "{offer}"}}'


def timer_fields(spec: TaskBasics, workspace: WorkspaceSpec, old: Task | None, now: datetime) -> dict[str, Any]:
    """For a task that is being saved. Its timer keeps running unless its times have changed."""
    timetable = timetable_of(spec.schedule, spec.id, workspace)
    not_before = spec.not_before and in_utc(spec.not_before, workspace.timezone)
    next_due_at = timetable and timetable.first_slot(now, not_before)
    if old and not old.archived and (old.timetable, old.not_before) == (timetable, not_before):
        next_due_at = old.next_due_at
    return {
        "enabled": spec.enabled,
        "not_before": not_before,
        "timetable": timetable,
        "verifies": spec.verify == "nightly",
        "depends_on": spec.depends_on if timetable else [],
        "next_due_at": next_due_at,
        "retry_at": old.retry_at
        if old and not old.archived and spec.schedule not in ("manual", "continuous")
        else None,
    }
