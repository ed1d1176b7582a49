"""A task's schedule, with all that its workspace adds to it, and the times at which it falls due."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim
from pydantic import BaseModel, ConfigDict

from syncline_common.time.clock import MILLISECOND

_SECOND = timedelta(seconds=1)


class Timetable(BaseModel):
    """It has an interval or a cron line. It is stored, so that the timer need not read a whole spec."""

    model_config = ConfigDict(frozen=True)

    every_ms: int | None = None
    cron: str | None = None
    zone: str = "UTC"
    nightly: bool = False
    continuous: bool = False
    """A slot then makes a run only if the task has none."""

    def first_slot(self, now: datetime, not_before: datetime | None) -> datetime:
        if not_before is None or not_before <= now:
            return now if self.continuous else self.next_slot(now, now)
        return not_before if self.every_ms else self.next_slot(not_before, not_before - _SECOND)

    def next_slot(self, last: datetime, now: datetime) -> datetime:
        """The first slot after `now`, in step with the slot `last`. So missed slots make one run, and none drifts."""
        if self.every_ms:
            every = self.every_ms * MILLISECOND
            return last + every * ((now - last) // every + 1)
        # In the hour that is repeated in autumn, cronsim offers a time of the first pass, which is over.
        slots = (slot.astimezone(UTC) for slot in CronSim(str(self.cron), now.astimezone(ZoneInfo(self.zone))))
        return next(slot for slot in slots if slot > now)

    def latest_slot(self, first: datetime, now: datetime) -> datetime:
        """Of those from the slot `first` up to `now`."""
        if self.every_ms:
            return self.next_slot(first, now) - self.every_ms * MILLISECOND
        # Looks back ever further. cronsim can walk backwards, but passes over a slot that the clocks have moved.
        reach = timedelta(minutes=1)
        while now - reach > first and self.next_slot(first, now - reach) > now:
            reach *= 2
        latest = first
        while (following := self.next_slot(first, max(latest, now - reach))) <= now:
            latest = following
        return latest
