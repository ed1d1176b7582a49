"""When a rule has something to say."""

import hashlib
from collections.abc import Collection
from datetime import UTC, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from syncline_common.codes import RunCode
from syncline_common.specs.notifications import EventName
from syncline_common.stores.run_models import Run, Status
from syncline_common.stores.schema_changes import SchemaChange

State = Literal["success", "partial_success", "failure", "connection_error"]
_FAILING = ("failure", "connection_error")


def state_of(run: Run) -> State:
    if run.status == Status.FAILED:
        unreachable = run.error and run.error.code in (RunCode.CONNECTION_FAILED, RunCode.DESTINATION_LOST)
        return "connection_error" if unreachable else "failure"
    return "partial_success" if run.status == Status.PARTIAL_SUCCESS else "success"


def state_after(run: Run, last_busy: Run | None) -> State:
    """`last_busy` is the last run before it that was not idle.

    Failed records rest between attempts, so a run with nothing to do does not say that they are through.
    """
    if run.idle and last_busy and last_busy.status == Status.PARTIAL_SUCCESS:
        return "partial_success"
    return state_of(run)


def events_for(
    wanted: Collection[EventName], before: State | None, state: State, *, idle: bool, was_overdue: bool
) -> list[EventName]:
    """A state is told when it begins. Each run that succeeds and has done something is news of its own."""

    def heard_as(state: State | None) -> State | None:
        return "failure" if state == "connection_error" and state not in wanted else state

    events: list[EventName] = []
    was_told = was_overdue or (before == "partial_success" and state == "success" and before in wanted)
    if state not in _FAILING and (before in _FAILING or was_told):
        events.append("recovery")
    if heard_as(state) != heard_as(before) or (state == "success" and not idle):
        events.append(heard_as(state) or state)
    return [event for event in events if event in wanted]


def schema_news(run: Run, last: Run | None) -> list[SchemaChange]:
    """A change that waits for a person is on every run until it is made, and is told once."""
    known = [each for each in (last.schema_changes if last else ()) if each.state == "needed"]
    return [each for each in run.schema_changes if each.is_news and each not in known]


def is_overdue(
    since: datetime, limit: timedelta, pauses: Collection[tuple[datetime, datetime | None]], now: datetime
) -> bool:
    """Time under a pause does not count, or the mail would come as soon as the pause ends."""
    awake, reached = now - since, since
    for start, end in sorted(pauses, key=lambda pause: pause[0]):
        if end is None:
            return False
        awake -= max(end - max(start, reached), timedelta())
        reached = max(reached, end)
    return awake >= limit


def digest_period(at: str, zone: str, now: datetime) -> tuple[datetime, datetime]:
    """From the last but one time that the zone's clocks showed `at`, to the last."""
    today = now.astimezone(ZoneInfo(zone)).date()
    days = (today - timedelta(days=ago) for ago in range(3))
    slots = (datetime.combine(day, time.fromisoformat(at), ZoneInfo(zone)).astimezone(UTC) for day in days)
    end, start, *_ = (slot for slot in slots if slot <= now)
    return start, end


def notification_id(workspace: str, rule: str, via: str, occasion: str) -> str:
    return hashlib.sha256("\0".join((workspace, rule, via, occasion)).encode()).hexdigest()[:32]


def retry_delay(attempts: int) -> timedelta:
    return min(timedelta(seconds=5) * (1 << min(attempts - 1, 10)), timedelta(minutes=15))
