"""How a call past one of a workspace's limits is refused."""

from math import ceil

from syncline_common.service import telemetry
from syncline_common.service.limits import Limits
from syncline_common.service.problems import Problem


def past_limit(name: str, detail: str, *, wait: float | None = None) -> Problem:
    """429 if waiting helps, and else 422."""
    telemetry.LIMITS_REACHED.labels(name).inc()
    headers = None if wait is None else {"Retry-After": str(max(1, ceil(wait)))}
    return Problem(422 if wait is None else 429, f"{detail} This is the limit {name}.", headers=headers, limit=name)


def queue_is_full(workspace: str, limits: Limits) -> Problem:
    detail = f'The workspace "{workspace}" may have {limits.queued_runs:,} queued runs. Wait, or cancel some.'
    return past_limit("queued_runs", detail, wait=10)
