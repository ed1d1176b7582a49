"""What a database gives so that a run can be undone: its rows before and after each write, and a way to put them back.

An *image* is a table of texts, one column for each of the table's, in a spelling of the database's own that loses
nothing. Only that database's `Images` can make sense of them.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, Self, runtime_checkable

import pyarrow as pa

OWNER = "__owner"
"""An image's further column: the place of the record to which the row belongs, or of the values that found it."""
WHOLE = "$"
"""The one column in which a document is kept with all its fields."""
Row = Mapping[str, str | None]


class TableChange(NamedTuple):
    """What one write did to one table."""

    table: str
    address: Sequence[str]
    """The columns that find a row, or else all rows of one parent. None at all: the table has no key."""
    before: pa.Table
    after: pa.Table
    given: pa.Table | None = None
    """Values as they were written, where reading them back would cost too much. They complete `after`, row by row."""


class Step(NamedTuple):
    """One write. It is handed over before it is committed, so it may never have taken effect."""

    changes: Sequence[TableChange]
    """The written table first, and then those that depend on it, each after the one that it refers to."""
    owners: Sequence[str] | range | None
    """The links that were written to, or the places of the new rows in their call. None: the rows have no links."""
    written: Sequence[str] = ()
    match: Sequence[str] = ()
    moved: Mapping[str, str] = {}
    """The new link of each row whose link has changed."""
    complete: bool = True
    """False if a removal took something along that could not be read."""


Keep = Callable[[Step], None]


class Reference(NamedTuple):
    """A foreign key that points at a table."""

    table: str
    columns: Sequence[str]
    parent_columns: Sequence[str]
    on_delete: Literal["refuses", "removes", "changes"]
    readable: bool = True

    @staticmethod
    def effect_of(rule: str) -> Literal["refuses", "removes", "changes"]:
        return "removes" if rule == "CASCADE" else "changes" if rule.startswith("SET") else "refuses"


BEHIND_A_VIEW = Reference("", (), (), "removes", readable=False)
"""Whatever a removal through a view takes along that the view does not show."""


class Images(Protocol):
    """One table, in images. A write raises Refused, and leaves the undoing to its transaction."""

    name: str
    columns: list[str]
    """Those that hold a row's own data, and can be read."""
    is_readable: bool
    """Whether `columns` has all of a row."""
    address: list[str]
    """Its primary key."""
    stamps: list[str]
    """The columns in which a trigger may note the time of any write, an undo's too."""

    def transaction(self, *, writes: bool) -> AbstractContextManager[Any]:
        """Gives the `cursor` for this table, and for any `other`."""

    def other(self, cursor: Any, name: str) -> Self: ...

    def has(self, column: str) -> bool: ...

    def references(self, cursor: Any) -> Sequence[Reference]: ...

    def read(self, cursor: Any, by: pa.Table | None, columns: Sequence[str], *, lock: bool = False) -> pa.Table:
        """The rows that have the values of a row of `by`, or all. OWNER is the place of that row.

        A lock on all rows also keeps new ones out.
        """

    def spelled(self, cursor: Any, given: pa.Table) -> pa.Table:
        """The image that these values of a writer's have once they are stored."""

    def insert(self, cursor: Any, rows: pa.Table) -> None: ...

    def update(self, cursor: Any, address: Sequence[str], was: pa.Table, rows: pa.Table) -> None:
        """`was` has the rows as they were just read."""

    def delete(self, cursor: Any, address: Sequence[str], was: pa.Table) -> None:
        """Without an address, all rows."""

    def shown(self, row: Row) -> dict[str, Any]:
        """By field, as JSON can hold it."""


@runtime_checkable
class Restorable(Protocol):
    """A connection."""

    def keep_images(self, keep: Keep | None) -> None:
        """The writers that are opened from now on, and `refill`, hand each of their writes to it."""

    def images(self, name: str) -> Images: ...


@runtime_checkable
class RestorableFile(Protocol):
    """A `Replacer`."""

    def keep_files(self, keep: Callable[[Path | None, Path], None]) -> None:
        """It gets the old content, if there is one, and the new, just before each swap."""

    def content(self, workdir: Path) -> Path | None: ...

    def put_back(self, content: Path | None) -> None:
        """None removes the file."""


def image(columns: Mapping[str, Sequence[str | None] | pa.Array], owners: Sequence[int] | pa.Array = ()) -> pa.Table:
    texts = {name: pa.array(values, pa.string()) for name, values in columns.items()}
    return pa.table(texts | {OWNER: pa.array(owners, pa.int64())})


def image_of_rows(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> pa.Table:
    """Each row has its owner first."""
    owners, *columns = list(zip(*rows, strict=True)) or [()] * (len(names) + 1)
    return image(dict(zip(names, columns, strict=True)), list(map(int, owners)))


NO_ROWS = image({})
