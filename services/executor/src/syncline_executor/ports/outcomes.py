"""Where a run's outcomes go: those of its records, for their traces, and its own report."""

from collections.abc import Mapping, Sequence
from typing import Literal, Protocol, TypedDict

from pydantic import BaseModel

from syncline_common.bus.events import RecordOutcomes
from syncline_common.stores.run_items import FailedRecord
from syncline_common.stores.run_models import Approval, Chunks, Counts, Loop, Phase
from syncline_common.stores.schema_changes import SchemaChange
from syncline_common.time.lag import Following

Listing = Literal["failures", "preview", "samples", "differences", "shown"]


class Rejected(FailedRecord):
    rows: list[tuple[str, dict[str, str | None]]]
    """Each with its origin."""


class Progress(TypedDict):
    task_version: int
    counts: Counts
    chunks: Chunks
    loop: Loop | None
    following: Following | None
    phases: list[Phase]
    warnings: list[str]
    schema_changes: list[SchemaChange]
    approval: Approval | None


class Outcomes(Protocol):
    @property
    def traced(self) -> bool:
        """Whether anyone reads what is published. If nobody does, no event is made."""

    def publish(self, event: RecordOutcomes) -> None: ...

    def save(self, progress: Progress) -> None:
        """Raises LeaseLost."""

    def put_page(self, page_id: str, listing: Listing, items: Sequence[BaseModel]) -> None: ...

    def keep_only_pages(self, page_ids: list[str]) -> None: ...

    def put_unkeyed(self, rows: Mapping[str, FailedRecord]) -> None:
        """Rows that failed without a key, and so have no trace, by their ids."""

    def forget_other_unkeyed(self) -> None:
        """Those that this run has not met are mended."""
