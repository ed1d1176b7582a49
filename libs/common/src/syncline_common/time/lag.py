"""How far a continuous task's destination is behind its source."""

from datetime import datetime, timedelta

from pydantic import BaseModel

NOTE_EVERY = timedelta(seconds=5)
"""How often a run that has nothing to do says so."""


class Following(BaseModel):
    """What a continuous run last knew of its source."""

    checked_at: datetime
    behind_since: datetime | None = None
    """When the oldest change that is not yet sent was made. None: there was none."""


def lag_of(last: Following | None, known_until: datetime, now: datetime) -> timedelta:
    """All that was changed before `known_until` has been sent. While nobody looks, any later change may be waiting."""
    if last and last.behind_since is None and now - last.checked_at <= 3 * NOTE_EVERY:
        return timedelta()
    since = (last.behind_since or last.checked_at) if last and last.checked_at >= known_until else known_until
    return max(timedelta(), now - since)
