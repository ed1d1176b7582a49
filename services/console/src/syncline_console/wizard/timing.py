"""A schedule as the inputs of a form, and back."""

from typing import Any

from syncline_console.apis import Json
from syncline_console.forms import Input, scalar

KINDS = {
    "manual": "Only when it is started",
    "continuous": "All the time, from a log or a queue",
    "every": "At an interval",
    "hourly": "Every hour",
    "daily": "Every day",
    "nightly": "Once a night",
    "weekly": "Every week",
    "monthly": "Every month",
    "cron": "By a cron line",
    "webhook": "When its webhook is called",
}
_WEEKDAYS = {day: day.title() for day in ("mon", "tue", "wed", "thu", "fri", "sat", "sun")}
_START = {"every": "10m", "minute": "0", "time": "00:00", "weekdays": ["mon"], "days": "1", "cron": "0 8 * * 1-5"}


def unfold(schedule: Any) -> Json:
    if not isinstance(schedule, dict):
        return _START | {"kind": schedule or "manual"}
    kind = next(key for key in schedule if key != "timezone")
    given = str(schedule[kind]).strip()
    days, _, time = given.rpartition(" ") if ":" in given else (given, "", "00:00")
    parts: dict[str, Json] = {
        "hourly": {"minute": given},
        "daily": {"time": given.zfill(5)},
        "weekly": {"weekdays": [day.strip().lower()[:3] for day in days.split(",")], "time": time.zfill(5)},
        "monthly": {"days": days, "time": time.zfill(5)},
    }
    zone = {"timezone": schedule["timezone"]} if schedule.get("timezone") else {}
    return _START | {"kind": kind} | parts.get(kind, {kind: given}) | zone


def fold(parts: Json) -> Any:
    kind, time = parts.get("kind", "manual"), parts.get("time", "00:00")
    if kind in ("manual", "webhook", "continuous") or (kind == "nightly" and "timezone" not in parts):
        return kind
    details = {
        "nightly": True,
        "hourly": scalar(parts.get("minute", "0").lstrip("0") or "0"),
        "daily": time,
        "weekly": f"{','.join(parts.get('weekdays', ()))} {time}",
        "monthly": f"{parts.get('days', '')} {time}",
    }
    zone = {"timezone": parts["timezone"]} if "timezone" in parts and kind != "every" else {}
    return {kind: details.get(kind, parts.get(kind, ""))} | zone


def inputs(parts: Json, zones: list[str]) -> list[Input]:
    def part(name: str, *described: Any, **more: Any) -> Input:
        return Input(("schedule", name), *described, **more)

    time = part("time", "At", "time")
    zone = part("timezone", "Time zone", "code", options={each: each for each in zones}, placeholder="The workspace's")
    of_kind = {
        "every": [part("every", "Interval", "code", "Such as 30s, 10m, 2h or 1d.")],
        "hourly": [part("minute", "At minute", "code"), zone],
        "daily": [time, zone],
        "nightly": [zone],
        "weekly": [part("weekdays", "On", "choices", options=_WEEKDAYS), time, zone],
        "monthly": [part("days", "On the days", "code", "Such as 1, or 1,15, or last."), time, zone],
        "cron": [part("cron", "Cron line", "code", "Minute, hour, day, month and weekday."), zone],
    }
    return [part("kind", "Runs", "choice", options=KINDS, refreshes=True), *of_kind.get(parts.get("kind", ""), ())]
