"""What the pipeline asks of an action."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from syncline_common.specs.transfer import Transfer
from syncline_connectors.errors import QuotaExhausted
from syncline_connectors.protocol import Connection
from syncline_executor.ledger.due import Due
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ledger.update import Update
from syncline_executor.mapping.references import Links
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.report import Report

Rows = TypeVar("Rows")
Changes = TypeVar("Changes")
Piece = TypeVar("Piece")
PhaseCounts = dict[str, int]


@dataclass(frozen=True)
class TransferRun:
    context: RunContext
    spec: Transfer
    """With its parameters filled in."""
    source: Connection
    destination: Connection
    held: ExitStack
    """Closes what a strategy opens, when the run ends."""
    ledger: Ledger
    links: Links
    report: Report
    due: Due
    earlier: int
    """How many records a rescued run had written before. It now finds them unchanged."""
    thorough: bool = True
    """False in most batches of a continuous run, which only send what has changed."""

    def count_unchanged(self, unchanged: int, resting: int, resting_failures: int) -> None:
        self.report.counts.neutral += max(0, unchanged - self.earlier) + resting
        self.report.counts.skipped += resting
        if resting_failures:
            self.report.warn(
                f"{resting_failures:,} failed records were not tried again in this run: "
                "they are ignored, set aside, or not yet due."
            )


class Written(NamedTuple):
    """What came of a chunk."""

    update: Update
    lost: str | None = None
    """The error, if a system was lost for some of its records."""
    answered: bool = True
    """False if the chunk did not show whether the destination is there."""
    relinked: bool = False
    """A record's link was lost or replaced."""
    made_again: Sequence[str] = ()
    """The keys whose counterparts were gone, and were created anew."""
    stop: QuotaExhausted | None = None
    """Ends the run once the update is stored."""


class Strategy(Protocol[Rows, Changes, Piece]):
    """It is made from a `TransferRun`. The methods are called in this order, and only `write` changes a system."""

    written_to: str
    """How a message names that system."""

    def stage(self, counts: PhaseCounts) -> Rows | None:
        """Reads into the run's folder. None if that is all of the run."""

    def plan(self, rows: Rows, counts: PhaseCounts) -> Changes: ...

    def guard(self, changes: Changes) -> None:
        """Raises RunFailed if the plan looks like an accident."""

    def chunks(self, changes: Changes) -> Generator[Piece, None, None]:
        """Each is asked for once the one before it is written, and the ledger shows that."""

    def write(self, chunk: Piece) -> Written:
        """Marks each record as in doubt before it writes it."""

    def finish(self, changes: Changes, counts: PhaseCounts) -> None: ...
