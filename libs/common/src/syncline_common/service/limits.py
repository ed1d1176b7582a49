"""How much one workspace may ask of the installation, and how a call past that is refused."""

from math import ceil

from pydantic import BaseModel, ConfigDict, Field

from syncline_common.service import telemetry
from syncline_common.service.problems import Problem


class Limits(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    calls_per_second: float = Field(500, gt=0, allow_inf_nan=False)
    """To `/v1`, on each scheduler and each tracer."""
    running_runs: int = Field(1_000, ge=1)
    """That hold an executor's ordinary slot. Further ones wait."""
    queued_runs: int = Field(50_000, ge=1, le=2**53)
    tasks: int = Field(20_000, ge=0)
    """Without archived ones, and without the transfers of a task's tables."""


def past_limit(name: str, detail: str, *, wait: float | None = None) -> Problem:
    """429 if waiting helps, and else 422."""
    telemetry.LIMITS_REACHED.labels(name).inc()
    headers = None if wait is None else {"Retry-After": str(max(1, ceil(wait)))}
    return Problem(422 if wait is None else 429, f"{detail} This is the limit {name}.", headers=headers, limit=name)


def queue_is_full(workspace: str, limits: Limits) -> Problem:
    detail = f'The workspace "{workspace}" may have {limits.queued_runs:,} queued runs. Wait, or cancel some.'
    return past_limit("queued_runs", detail, wait=10)
