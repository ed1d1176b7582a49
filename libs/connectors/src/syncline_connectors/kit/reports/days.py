"""The days that a report is asked for. They are the calendar's, so a system takes them in its account's time zone."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from syncline_common.specs.params import Params
from syncline_common.time import clock
from syncline_connectors.errors import InvalidTask

MOST_DAYS = 7_500
_DAY = timedelta(days=1)


class Days(NamedTuple):
    first: date
    last: date
    """Included."""

    def each(self) -> Iterator[date]:
        return (self.first + number * _DAY for number in range((self.last - self.first).days + 1))

    def split(self, most: int) -> Iterator["Days"]:
        """For a system that gives only so many days in one call."""
        for start in list(self.each())[::most]:
            yield Days(start, start + min(most - 1, (self.last - start).days) * _DAY)


def days_of(params: Params, report: str) -> Days:
    """Every day that the run's period touches, up to today if it has no end. Half a day's figures would replace the
    whole day's.
    """
    if params.get("start_date") is None:
        raise InvalidTask(
            f'{report} is read by day, so the task needs its dates, such as start_date: "yesterday -7 days" and '
            "end_date: yesterday."
        )
    first, end = _moment(params["start_date"]).date(), params.get("end_date")
    if end is None:
        last = _moment(params.get("trigger_date") or clock.now().isoformat()).date()
    else:
        last = _moment(end).date() - (_DAY if _moment(end).time() == time() else timedelta())
    if (last - first).days >= MOST_DAYS:
        raise InvalidTask(f"{report} is asked for more than {MOST_DAYS:,} days. Check start_date and end_date.")
    return Days(first, last)


def _moment(given: object) -> datetime:
    return datetime.fromisoformat(str(given))
