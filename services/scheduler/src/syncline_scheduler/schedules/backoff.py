"""When a task whose run failed is tried again."""

from datetime import datetime

from syncline_common.stores.run_models import Status
from syncline_common.stores.tasks import LastRun
from syncline_scheduler.settings import SchedulerSettings


def next_attempt(last_run: LastRun, settings: SchedulerSettings) -> datetime | None:
    """Slows down after a day, so that a broken system is not hammered. A partial success is not a failure."""
    if last_run.status != Status.FAILED:
        return None
    persistent = last_run.ended_at - last_run.since >= settings.backoff_slow_after
    return last_run.ended_at + (settings.backoff_slow_delay if persistent else settings.backoff_delay)
