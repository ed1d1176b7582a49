"""When a task whose run failed is tried again."""

from datetime import datetime, timedelta

from syncline_common.stores.run_models import Run, Status
from syncline_common.stores.tasks import LastRun
from syncline_scheduler.settings import SchedulerSettings

SHORTEST_REST = timedelta(seconds=2)


def next_attempt(last_run: LastRun, settings: SchedulerSettings) -> datetime | None:
    """Slows down after a day, so that a broken system is not hammered. A partial success is not a failure."""
    if last_run.status != Status.FAILED:
        return None
    persistent = last_run.ended_at - last_run.since >= settings.backoff_slow_after
    return last_run.ended_at + (settings.backoff_slow_delay if persistent else settings.backoff_delay)


def next_start(last_run: LastRun, run: Run, settings: SchedulerSettings, *, has_tables: bool) -> datetime:
    """Of a continuous task. It rests for as long as it has been failing, so a short outage costs little."""
    rest = timedelta()
    if run.status == Status.CANCELLED:
        rest = settings.backoff_delay
    elif run.backs_off:
        # One table may have been failing for long. The run that lists them all comes next, and tells.
        failing = timedelta() if has_tables and run.continuous else last_run.ended_at - last_run.since
        rest = min(max(failing, SHORTEST_REST), settings.backoff_delay)
    return last_run.ended_at + rest
