"""When a task runs by itself. Every schedule that follows the calendar comes down to a cron line."""

import re
from abc import abstractmethod
from datetime import UTC, datetime
from typing import Annotated, Literal

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, StrictInt, field_validator

from syncline_common.specs.times import TimeOfDay, Zone, parse_time_of_day
from syncline_common.specs.values import Duration, Spec, between

_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_WEEKDAYS = {name: number for number, day in enumerate(_DAYS) for name in (day, day[:3])}
_KINDS = ("every", "nightly", "hourly", "daily", "weekly", "monthly", "cron")


class Every(Spec):
    every: Annotated[Duration, between("1s", "3660d")]


class Calendar(Spec):
    timezone: Zone | None = None
    """Unset: the workspace's."""

    @abstractmethod
    def line(self) -> str: ...


class Nightly(Spec):
    """Once a night, at a minute that is drawn from the task's id."""

    nightly: Literal[True]
    timezone: Zone | None = None


class Hourly(Calendar):
    hourly: StrictInt = Field(ge=0, le=59)
    """The minute."""

    def line(self) -> str:
        return f"{self.hourly} * * * *"


class Daily(Calendar):
    daily: TimeOfDay

    def line(self) -> str:
        return f"{self.daily.minute} {self.daily.hour} * * *"


def _days_and_time(text: str) -> tuple[list[str], str]:
    """The time is given as the first two fields of a cron line."""
    days, _, clock = text.strip().rpartition(" ") if ":" in text else (text, "", "00:00")
    at = parse_time_of_day(clock)
    return [day.strip().lower() for day in days.split(",")], f"{at.minute} {at.hour}"


class Weekly(Calendar):
    weekly: str = Field(max_length=100)
    """Days and a time, such as `mon 08:00` or `mon,thu 08:00`. Without a time, midnight."""

    def line(self) -> str:
        days, at = _days_and_time(self.weekly)
        return f"{at} * * {','.join(map(str, sorted({_WEEKDAYS[day] for day in days})))}"

    @field_validator("weekly")
    @classmethod
    def _names_days(cls, text: str) -> str:
        if not all(day in _WEEKDAYS for day in _days_and_time(text)[0]):
            raise ValueError('write days of the week and a time, such as "mon 08:00" or "mon,thu 08:00"')
        return text


class Monthly(Calendar):
    monthly: str = Field(max_length=100, coerce_numbers_to_str=True)
    """Days and a time, such as `1,15 08:00` or `last 18:00`. Without a time, midnight."""

    def line(self) -> str:
        days, at = _days_and_time(self.monthly)
        return f"{at} {','.join(dict.fromkeys('L' if day == 'last' else str(int(day)) for day in days))} * *"

    @field_validator("monthly")
    @classmethod
    def _names_days(cls, text: str) -> str:
        if not all(re.fullmatch("last|0?[1-9]|[12][0-9]|3[01]", day) for day in _days_and_time(text)[0]):
            raise ValueError('write days from 1 to 31 or last, and a time, such as "1,15 08:00" or "last 18:00"')
        return text


def _possible(text: str) -> str:
    fields = text.split()
    if len(fields) != 5:
        raise ValueError('a cron line has five fields (minute, hour, day, month, weekday), such as "0 8 * * 1"')
    try:
        times = CronSim(text, datetime(2000, 1, 1, tzinfo=UTC))
        next(times)
        times.explain()
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        never = field == "day-of-month" and fields[2] in ("30", "31")
        cause = f"none of its months has a day {fields[2]}. L is the last day" if never else f"its {field} is not valid"
        raise ValueError(f"this cron line can never run: {cause}") from None
    except StopIteration:
        raise ValueError("this cron line can never run: no date fits its day, month and weekday") from None
    except (TypeError, ValueError, LookupError, AssertionError):
        # cronsim takes some nonsense, such as a step on "the last Friday", and only then stumbles over it.
        raise ValueError("this cron line cannot be read. Check where it has L, # or /") from None
    return " ".join(fields)


class Cron(Calendar):
    cron: Annotated[str, Field(max_length=300), AfterValidator(_possible)]

    def line(self) -> str:
        return self.cron


def _of_one_kind(value: object) -> object:
    if isinstance(value, dict):
        kinds = [kind for kind in _KINDS if kind in value]
        if len(kinds) > 1:
            raise ValueError(f"a schedule is of one kind, and this has {' and '.join(kinds)}. Keep one of them")
        if kinds == ["every"] and "timezone" in value:
            raise ValueError("an interval is the same in every time zone. Remove timezone, or use cron")
        if not kinds and set(value) <= {"timezone"}:
            raise ValueError(f"say when it runs, with one of: {', '.join(_KINDS)}")
    return value


Word = Literal["manual", "webhook", "continuous", "nightly", "hourly", "daily", "weekly", "monthly"]
Schedule = Annotated[Word | Every | Nightly | Hourly | Daily | Weekly | Monthly | Cron, BeforeValidator(_of_one_kind)]
