"""What the operator sets for an executor."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ByteSize, Field

from syncline_common.service.settings import EnvSettings
from syncline_common.specs.basics import known_size
from syncline_common.specs.values import Duration

SAFE_SHARE = 0.8
"""Of a lease. The worker stops writing this early, so that it has stopped when the database ends the lease."""


class ExecutorSettings(EnvSettings):
    slots: int = Field(4, ge=1, description="How many runs work at once.")
    continuous_slots: int = Field(8, ge=1, description="How many continuous runs work beside those. More take turns.")
    size: Annotated[int, AfterValidator(known_size)] = Field(0, description="The largest resource_size that it takes.")
    memory_per_cpu: ByteSize = Field(ByteSize(8 * 2**30), gt=0, description="A run that holds more is stopped.")
    engine_memory: str = Field(
        "200MB",
        pattern=r"^[0-9]+(\.[0-9]+)? ?([KMGT]i?)?B$",
        description="What the SQL engine of a run of size 0 may hold before it spills to disk. It grows with the size.",
    )
    work_folder: Path | None = Field(None, description="Where runs stage. Unset: the system's temporary folder.")
    look_every: Duration = Field(timedelta(seconds=1), description="How often a free slot looks for a run unasked.")
    retry_delay: Duration = Field(timedelta(seconds=1), description="The first wait before a chunk is sent again.")
    longest_retry_delay: Duration = Field(timedelta(minutes=5), description="Caps that wait, and a Retry-After.")
    lost_after_chunks: int = Field(3, ge=1, description="So many chunks in a row without an answer fail the run.")
    republish_after: Duration = Field(timedelta(seconds=10), description="When unfolded outcomes count as lost.")
    stop_within: Duration = Field(timedelta(seconds=20), description="How long a run has to hand itself back.")

    def delay_before(self, attempt: int, asked: float | None = None) -> float:
        """The seconds to wait before this attempt at a chunk, from the second on. `asked` is a Retry-After."""
        doubled = self.retry_delay.total_seconds() * 2.0 ** (attempt - 2)
        return min(self.longest_retry_delay.total_seconds(), doubled if asked is None else asked)
