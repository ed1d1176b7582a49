"""A schedule as a cron line, in words, and as its next times."""

import re
from datetime import datetime

from cronsim import CronSim
from pydantic import BaseModel

from syncline_common.specs.schedule import Schedule
from syncline_common.specs.values import format_duration
from syncline_common.specs.workspace import WorkspaceSpec
from syncline_common.stores.tasks import Timer
from syncline_common.time import clock
from syncline_common.time.timetable import Timetable
from syncline_scheduler.schedules.timetables import short_months

SHOWN = 5


class Preview(BaseModel):
    cron: str | None
    """Null for an interval, and for a task without a timetable."""
    words: str
    timezone: str
    next: list[datetime]
    """When the next five runs are queued, if all succeed: after the maintenance window, and with a pending retry."""
    notes: list[str]
    """What holds the task up at present."""
    warnings: list[str]


def preview(schedule: Schedule, timer: Timer, workspace: WorkspaceSpec, now: datetime) -> Preview:
    timetable, warning = timer.timetable, short_months(timer.timetable)
    due = _due_times(timer, workspace, now)
    if schedule == "continuous":
        due = [moment for moment in due[:1] if moment > now and (timer.retry_at or moment == timer.not_before)]
    times, notes = [workspace.after_maintenance(moment) for moment in due], _notes(timer, now)
    if (window := workspace.maintenance_window) and times != due:
        span = f"{window.start:%H:%M} to {window.end:%H:%M} {workspace.timezone}"
        notes.append(f"What falls due in the maintenance window ({span}) starts at its end.")
    return Preview(
        cron=timetable and timetable.cron,
        words=_words(schedule, timetable),
        timezone=timetable.zone if timetable and timetable.cron else workspace.timezone,
        next=times,
        notes=notes,
        warnings=[warning] if warning else [],
    )


def _due_times(timer: Timer, workspace: WorkspaceSpec, now: datetime) -> list[datetime]:
    """Plays the timer forward, so that the preview cannot differ from it."""
    times: list[datetime] = []
    while len(times) < SHOWN and timer.due_at:
        times.append(max(timer.due_at, now))
        firing = timer.firing(workspace.after_maintenance(times[-1]))
        timer = timer.model_copy(update={"next_due_at": firing.next_due_at, "retry_at": None})
    return times


def _words(schedule: Schedule, timetable: Timetable | None) -> str:
    if timetable is None:
        return "When its webhook is called" if schedule == "webhook" else "Only when it is started"
    if timetable.continuous:
        return "All the time, as changes come"
    if timetable.every_ms:
        return f"Every {format_duration(timetable.every_ms * clock.MILLISECOND)}"
    words = CronSim(str(timetable.cron), clock.EPOCH).explain()
    # cronsim writes "31th".
    return re.sub(r"(?<=[2-5])([123])th\b", lambda found: ("1st", "2nd", "3rd")[int(found[1]) - 1], words)


def _notes(timer: Timer, now: datetime) -> list[str]:
    failed = timer.last_run is None or timer.last_run.status == "failed"
    notes = {
        "The task is archived.": timer.archived,
        "The task is disabled, so it runs only when it is started.": not timer.enabled,
        "Its not_before is still to come.": timer.not_before and timer.not_before > now,
        "Its last run failed, so a retry takes the place of the schedule.": timer.retry_at and failed,
    }
    return [note for note, applies in notes.items() if applies]
