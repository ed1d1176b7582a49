"""Rules for when a record that has not changed is due again."""

from datetime import datetime, time
from typing import NamedTuple
from zoneinfo import ZoneInfo

from syncline_common.specs.policies import FailurePolicy, Renewal
from syncline_common.stores.run_models import Trigger

NIGHT_ENDS = time(5)


def renew_before(renewal: Renewal | None, trigger: Trigger, now: datetime, zone: str) -> datetime | None:
    """A record last transferred before this time is due for renewal. None: this run renews nothing."""
    if renewal is None or trigger == "manual":
        return None
    if renewal != "nightly":
        return now - renewal
    local = now.astimezone(ZoneInfo(zone))
    return datetime.combine(local.date(), time(0), local.tzinfo) if local.time() < NIGHT_ENDS else None


class RetryWindow(NamedTuple):
    """A failure is tried again if it began after the one time, or was last tried up to the other."""

    failing_after: datetime
    attempted_until: datetime
    limit: int


def retry_window(policy: FailurePolicy, trigger: Trigger, now: datetime) -> RetryWindow | None:
    """Slows down after a day, so that a broken system is not hammered. None: every failure is tried again."""
    if trigger == "manual":
        return None
    return RetryWindow(now - policy.every_run_for, now - policy.then_every, policy.limit)
