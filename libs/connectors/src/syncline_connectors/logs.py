"""What a database offers for `capture: log`. Its log only names keys: the ordinary reader gives the values."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Protocol, runtime_checkable

MOST_KEYS = 200_000
"""Of one table. With more, comparing all of it is about as quick, and memory stays bounded."""
MOST_KEYS_IN_ALL = 500_000
Key = tuple[str, ...]
"""A text for each of its fields, as in `ReadRequest.keys`."""


class Followed(NamedTuple):
    name: str
    """As `source.object` takes it."""
    key: Sequence[str] = ()
    """Empty: it is enough to know whether the table has changed."""
    shape: str = ""
    """As the last `TableChanges` had it."""


@dataclass
class TableChanges:
    shape: str = ""
    """Changes when rows can have changed without a word in the log, as by a new column or a swapped table."""
    keys: set[Key] | None = field(default_factory=set)
    """Those before a change and those after it. None: any row may have changed."""
    why: str = ""
    """The reason for None, if a person should hear of it."""
    oldest: datetime | None = None
    """When the first of the changes was committed."""
    unlogged: str | None = None
    """Why the log has none of its changes, and what to do about that."""

    def add(self, key: Key, at: datetime | None) -> None:
        self.oldest = self.oldest or at
        if self.keys is not None:
            self.keys.add(key)
            if len(self.keys) > MOST_KEYS:
                self.keys = None

    def everything(self, at: datetime | None = None, why: str = "") -> None:
        self.keys, self.oldest, self.why = None, self.oldest or at, self.why or why


class LogRead(NamedTuple):
    place: str
    """Where the next read begins. Every commit before it is visible to a reader."""
    tables: dict[str, TableChanges]
    """By name, each that was asked for."""
    more: bool = False
    """It stopped before the log's end."""


def lost(tables: dict[str, TableChanges], why: str) -> None:
    for changes in tables.values():
        changes.everything(why=why)


def keep_bounded(tables: dict[str, TableChanges]) -> None:
    """Gives the keys of the busiest tables up."""
    while sum(len(each.keys or ()) for each in tables.values()) > MOST_KEYS_IN_ALL:
        max(tables.values(), key=lambda each: len(each.keys or ())).everything()


def within(seconds: float, holds: Callable[[], bool]) -> bool:
    """Waits until something holds in a database, and says whether it did in time."""
    deadline, pause = time.monotonic() + seconds, 0.002
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
        pause = min(0.1, 2 * pause)
    return True


@runtime_checkable
class Logged(Protocol):
    """`slot` is the name of whatever the database keeps for one task: lower-case letters, digits and `_`."""

    def read_log(self, slot: str, tables: Sequence[Followed], place: str | None) -> LogRead:
        """Without a place, or with one that is no longer there, it takes a new one, and any row may have changed."""

    def log_moved(self, place: str) -> bool:
        """Cheap enough to be asked many times a second. False: there is nothing to read."""

    def release_log(self, slot: str, place: str) -> None:
        """What lies before this place is no longer needed."""

    def log_faults(self, tables: Sequence[Followed]) -> list[str]:
        """Each setting or grant that is missing, with the statement to run. It changes nothing."""


@runtime_checkable
class HoldsLog(Logged, Protocol):
    """The database keeps its log for a slot. Such a connector takes `source.max_log_size`."""

    def tend_log(self, slot: str) -> int:
        """Undoes what has come to harm the database, and tells how many bytes it keeps for the slot."""

    def drop_log(self, slot: str) -> None:
        """Leaves nothing of the slot in the database. There may be nothing to drop."""
