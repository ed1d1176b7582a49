"""What a connection may be able to do with whole objects, beyond reading and writing records."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import pyarrow as pa

from syncline_common.specs.destination import Destination
from syncline_common.specs.source import Source
from syncline_connectors.fields import Field
from syncline_connectors.protocol import Answer, ReadRequest, Refusal


class Settled(NamedTuple):
    """What came of one item of a work list: a file, a row, a member of a list."""

    item: str
    """As the read named it in `Batch.items`."""
    failures: Sequence[str] = ()
    """A message for each of its records that failed. Empty: all went through."""


@runtime_checkable
class Consumable(Protocol):
    """For `source.consume`. Its reads set `Batch.items`, and an empty work list is not an error."""

    def consume(self, source: Source, items: Iterable[Settled]) -> Iterable[str] | None:
        """Removes or archives the items that went through, and puts the others in the error place.

        It is called on the connection that read them, once the ledger has their results, and never in a dry or
        limited run. An item that has changed or gone since the read is left alone. One that is not listed stays
        for the next run, as do all if the run dies first.

        It returns the listed items that stay with values it has read, such as a locked row. Later items with the
        same keys are listed in a further call, and only if the earlier ones have gone.
        """


DELETED, MESSAGE, SENT_AT = "__deleted", "__message", "__sent_at"
"""A queue's records have these fields: whether it is removed, its message's id, and when that was sent, in ms."""


@runtime_checkable
class Queue(Protocol):
    """A read gives the messages that are new since `ReadRequest.bookmark`, or that are not yet acknowledged."""

    def oldest(self, name: str, bookmark: str | None) -> datetime | None:
        """When the first of those was sent. It waits a few seconds at most for one."""

    def acknowledge(self, but_rows: Collection[int]) -> bool:
        """The ledger has the last read's rows, but for those with these numbers. True: another read may find more."""


class Horizon(NamedTuple):
    """What a source says just before a read with a cursor. A row up to the ceiling that this read will not see belongs
    to one of the open transactions.
    """

    ceiling: str | None = None
    """The source's clock, or the field's highest number, taken before the transactions are listed."""
    open: frozenset[str] | None = frozenset()
    """Names that stay the same for as long as a transaction is open. None: it cannot be told this time."""


@runtime_checkable
class Transactional(Protocol):
    def horizon(self, request: ReadRequest, known: Collection[str]) -> Horizon:
        """`known`: the names that were open the last time."""


@runtime_checkable
class Signable(Protocol):
    def signature(self, request: ReadRequest) -> str | None:
        """A hash of the names and contents that `read` would parse, or None if the read must not be skipped.

        The next `read` on this connection gives exactly what was signed, or fails. The request's options are not
        part of it.
        """


@runtime_checkable
class SignsItems(Signable, Protocol):
    def signed_items(self) -> Mapping[str, bytes]:
        """16 bytes for each item of the last signature, in order. A read gives the item's name as `Batch.items`.

        A read with `ReadRequest.left_out` does not use the signature up: the next one gives what was signed too.
        """


@runtime_checkable
class Listable(Protocol):
    def matching(self, source: Source) -> list[str]:
        """The objects that a read would take, in order. Each can be read alone, as `source.object`."""


class Draft(Protocol):
    """An object's next content. Nobody else sees it before `swap_in`."""

    def add(self, rows: pa.Table) -> Mapping[int, Refusal]:
        """Leaves out the rows that the object cannot hold, and returns why, by their position."""

    def swap_in(self) -> None:
        """All or nothing. It may be called again after a TransientError or ConnectionFailed."""


class Replacer(Protocol):
    """Writes one object as a whole."""

    @property
    def typed(self) -> bool:
        """Whether values come as their Arrow types. Otherwise they are text, as in a read, and binary is base64."""

    def exists(self) -> bool: ...

    def draft(self, fields: Sequence[Field], workdir: Path) -> AbstractContextManager[Draft]: ...


@runtime_checkable
class Replaceable(Protocol):
    def replacer(self, destination: Destination) -> Replacer:
        """For the action `replace`. It writes nothing."""


@runtime_checkable
class Appender(Protocol):
    """A writer for the action `append`."""

    def append(self, rows: pa.Table, keys: Sequence[str], tokens: Sequence[str]) -> Sequence[Answer]:
        """Answers as `create` does, without links. A token is the same whenever one message is sent again."""


@runtime_checkable
class SignsTables(Protocol):
    """With it at both ends, a task of many tables passes over those that have not changed."""

    def table_signatures(self, names: Sequence[str]) -> dict[str, str]:
        """For each, a text that changes with any of its rows, at far less cost than a read. It may leave any out."""

    def sign_reads(self) -> Mapping[str, str]:
        """From now on, the read of an object notes here the signature of the very rows that it gives."""


class Blind:
    """A base for a writer whose system never shows what it was sent, so that nothing can be verified."""


@runtime_checkable
class Triggered(Protocol):
    def has_trigger_for(self, name: str, field: str) -> bool:
        """Whether the table may store another value in that field than it is given."""


@runtime_checkable
class Refillable(Protocol):
    def refill(self, name: str, lots: Iterable[pa.Table]) -> None:
        """Replaces all of a table's rows, in one transaction where there is such a thing. Any refusal raises."""


@runtime_checkable
class ChecksReferences(Protocol):
    """Of a connection whose writers answer `Orphan`."""

    def unchecked(self, name: str) -> AbstractContextManager[None]:
        """Within it, no foreign key from or to this table refuses or follows this connection's writes."""
