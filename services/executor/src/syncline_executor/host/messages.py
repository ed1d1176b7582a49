"""What an executor and its worker processes say to each other, pickled over the worker's standard streams."""

import pickle
import struct
from dataclasses import dataclass, field
from pathlib import Path

from syncline_common.service import spans
from syncline_common.service.settings import Settings
from syncline_common.stores.run_models import Error, Run, Status
from syncline_executor.settings import ExecutorSettings

LENGTH = struct.Struct("!I")


@dataclass(frozen=True)
class Assignment:
    settings: Settings
    executor: ExecutorSettings
    run: Run
    token: int
    workdir: Path
    traceparent: str | None = field(default_factory=spans.current)


@dataclass(frozen=True)
class LeaseHolds:
    until: float
    """By time.monotonic(), which all processes of a machine share."""


@dataclass(frozen=True)
class PleaseStop:
    """Hand the run back after the present chunk."""


@dataclass(frozen=True)
class GiveWay:
    """A continuous run is to stop after its present batch: for good, or until its next turn."""

    ends: bool


@dataclass(frozen=True)
class BetweenBatches:
    """From a continuous run, whose timeout is for each batch."""


@dataclass(frozen=True)
class Ending:
    status: Status
    """QUEUED hands the run back."""
    error: Error | None = None
    idle: bool = False


def framed(message: object) -> bytes:
    body = pickle.dumps(message)
    return LENGTH.pack(len(body)) + body
