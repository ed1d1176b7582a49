"""Where a run's ledger lives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from syncline_common.bus.events import RecordOutcomes
from syncline_common.stores.ledger_heads import Head
from syncline_common.stores.run_models import Run


class Store(Protocol):
    @property
    def lasts(self) -> bool:
        """Whether a later run reads it. If none does, work that only helps later runs is left undone."""

    def take_over(self) -> Head:
        """Fences every earlier holder out."""

    def put_segment(self, segment_id: str, parquet: bytes) -> None: ...

    def commit(self, changes: Mapping[str, Any], events: Sequence[RecordOutcomes], replaced: Sequence[str]) -> None:
        """Sets these fields of the head and fills its outbox, in one step. Raises LeaseLost."""

    def clear_tally(self) -> None:
        """The tally lets a rescued slice keep its counts. The next slice must not take it for its own."""


def blank_head(run: Run) -> Head:
    return Head(workspace=run.workspace, scope=run.scope, task_uid=run.task_uid)


@dataclass(frozen=True)
class Unstored:
    """A ledger on it starts from `head`, and its commits reach only the run's own folder."""

    head: Head
    lasts = False

    def take_over(self) -> Head:
        return self.head

    def put_segment(self, segment_id: str, parquet: bytes) -> None:
        """The run's folder has it."""

    def commit(self, changes: Mapping[str, Any], events: Sequence[RecordOutcomes], replaced: Sequence[str]) -> None:
        """The ledger keeps its own head."""

    def clear_tally(self) -> None:
        """It has kept none."""
