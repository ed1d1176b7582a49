"""What all runs of one channel share, whichever executor has them: its rate limit, and a little secret state."""

import re
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Generic, NamedTuple, Protocol

from pydantic import AfterValidator, BeforeValidator

from syncline_common.specs.values import parse_duration
from syncline_connectors.protocol import Connection, Settings

MOST_CALLS = 1_000_000


class Rate(NamedTuple):
    """At most so many calls in any span of so many seconds."""

    calls: int
    seconds: float

    @classmethod
    def parse(cls, text: str) -> "Rate":
        found = re.fullmatch(r"(\d{1,7})\s*/\s*+(\d{0,4})\s*(s|m|min|h|d)", text.strip())
        if not found or not 0 < int(found[1]) <= MOST_CALLS or not int(found[2] or 1):
            raise ValueError(f"write a rate such as 20/s, 100/20s, 600/m or 5000/h, of 1 to {MOST_CALLS:,} calls")
        return cls(int(found[1]), parse_duration(f"{found[2] or 1}{found[3][0]}").total_seconds())

    @property
    def window(self) -> float:
        """A little longer than the span, because the other side counts a call when it arrives."""
        return self.seconds + min(self.seconds * 0.05, 1)

    @property
    def gap(self) -> float:
        """A burst is spread over a second. An hour's allowance is not spread over the hour."""
        return min(self.window, 1.05) / self.calls


def _is_rate(text: str) -> str:
    Rate.parse(text)
    return text


RateText = Annotated[str, BeforeValidator(str), AfterValidator(_is_rate)]


class Limiter(Protocol):
    def reserve(self, rate: Rate) -> float:
        """Takes the next free turn, and gives the seconds until it comes."""

    def hold_off(self, seconds: float) -> None:
        """No turn that is taken from now on comes sooner than this."""

    def tally(self, name: str, change: int, keep_seconds: float) -> int:
        """Adds to a counter that starts at 0, and gives its new value. One that is left alone may be forgotten."""


class State(Protocol):
    """One text, kept encrypted until the channel is deleted."""

    def read(self) -> str | None: ...

    def write(self, text: str) -> None: ...

    def lock(self) -> AbstractContextManager[object]:
        """Excludes every other run of the channel, for a minute at most."""


class LocalLimiter:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._turns: deque[float] = deque()
        self._not_before = clock()
        self._tallies: Counter[str] = Counter()

    def reserve(self, rate: Rate) -> float:
        with self._lock:
            now = self._clock()
            turn = max(now, self._not_before)
            if len(self._turns) >= rate.calls:
                turn = max(turn, self._turns.popleft() + rate.window)
            self._turns.append(turn)
            self._not_before = turn + rate.gap
            return turn - now

    def hold_off(self, seconds: float) -> None:
        with self._lock:
            self._not_before = max(self._not_before, self._clock() + seconds)

    def tally(self, name: str, change: int, keep_seconds: float) -> int:
        with self._lock:
            self._tallies[name] += change
            return self._tallies[name]


class LocalState:
    def __init__(self) -> None:
        self._text: str | None = None
        self._lock = threading.Lock()

    def read(self) -> str | None:
        return self._text

    def write(self, text: str) -> None:
        self._text = text

    @contextmanager
    def lock(self) -> Iterator[None]:
        with self._lock:
            yield


@dataclass(frozen=True)
class Shared:
    """Safe to use from several threads. The defaults serve a connector that is used outside an executor."""

    limiter: Limiter = field(default_factory=LocalLimiter)
    state: State = field(default_factory=LocalState)
    wait: Callable[[float], object] = time.sleep
    """A wait after a fault. It raises if the run has to stop."""
    check_lease: Callable[[], object] = lambda: None
    """To be called before each call, because one chunk can take minutes. It raises if the run is another's."""
    lease_seconds: float = 0
    """How long a silent executor keeps its run. 0 outside a run."""
    grace_seconds: float = 0
    """After a `check_lease` that has passed, no other executor takes the run over for so long."""
    workdir: Path | None = None
    """A folder that is deleted afterwards, even if this process is killed."""


@dataclass(frozen=True)
class Sharing(Generic[Settings]):
    """Marks a `Connector.connect` that takes the channel's `Shared` as well."""

    connect: Callable[[Settings, Shared], AbstractContextManager[Connection]]

    def __call__(self, settings: Settings, shared: Shared | None = None) -> AbstractContextManager[Connection]:
        return self.connect(settings, shared or Shared())
