"""How much one workspace may ask of the installation."""

from pydantic import BaseModel, ConfigDict, Field


class Limits(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    calls_per_second: float = Field(500, gt=0, allow_inf_nan=False)
    """To `/v1`, on each scheduler and each tracer."""
    running_runs: int = Field(1_000, ge=1)
    """That hold an executor's ordinary slot. Further ones wait."""
    queued_runs: int = Field(50_000, ge=1, le=2**53)
    tasks: int = Field(20_000, ge=0)
    """Without archived ones, and without the transfers of a task's tables."""
