"""Rules for reading Google's errors. Their status alone does not tell a rate limit from a denial or a day's quota."""

import re
from typing import Any

from syncline_connectors.json_records import at
from syncline_connectors.kit.http.replies import Meaning, Reply
from syncline_connectors.kit.records.matching import Record

LONGEST_DELAY = 600
"""In seconds. A quota that is back only later ends the run."""
_TOO_FAST = frozenset({"rateLimitExceeded", "userRateLimitExceeded", "quotaExceeded"})
_DAILY = re.compile(r"per[ _]?day|daily ?limit|tokens .{0,40}per hour", re.IGNORECASE)


def objects_at(document: Any, path: str) -> list[Record]:
    """Google leaves an empty list out."""
    found = at(document, path)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def details_of(status: Any, name: str) -> list[Record]:
    """What the details of a `google.rpc.Status` list under this name."""
    return [each for detail in objects_at(status, "details") for each in objects_at(detail, name)]


def reasons_in(reply: Reply) -> set[str]:
    told = [*objects_at(reply.document, "error.errors"), *objects_at(reply.document, "error.details")]
    return {str(each["reason"]) for each in told if "reason" in each}


def delay_in(reply: Reply) -> float | None:
    """The seconds that an error asks to wait."""
    delays = re.findall(r'"retryDelay":\s*"([0-9]{1,9}(?:\.[0-9]+)?)s"', reply.opening) if reply.status >= 400 else []
    return max(map(float, delays), default=None)


def meaning_of(reply: Reply) -> Meaning:
    if reply.status == 308 and "location" not in reply.headers:
        return "ok"  # an upload asks for its next piece
    if reply.status == 429 or (reply.status == 403 and reasons_in(reply) & {*_TOO_FAST, "dailyLimitExceeded"}):
        lasts = _DAILY.search(reply.opening) or (delay_in(reply) or 0) > LONGEST_DELAY
        return "over_quota" if lasts else "throttled"
    return reply.meaning


def worded(fault: Record) -> str:
    """One of Google Ads' errors, or one field violation."""
    code = fault.get("errorCode")
    named = next(iter(code.values()), None) if isinstance(code, dict) else fault.get("reason")
    words = str(fault.get("message") or fault.get("description") or "").rstrip(".")
    return f"{words} ({named})." if named else f"{words}."


def explained(reply: Reply) -> str:
    """Often the message only says that an argument is invalid, and the details say which."""
    status = at(reply.document, "error")
    if not isinstance(status, dict) or not status.get("message"):
        return reply.explained()
    violations = [f"{each.get('field')}: {worded(each)}" for each in details_of(status, "fieldViolations")]
    said = [*map(worded, details_of(status, "errors")), *violations] or [status["message"]]
    return f"{reply.call} answered {reply.status}: {reply.quote(' '.join(map(str, said[:5])))}"
