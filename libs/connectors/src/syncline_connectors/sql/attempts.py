"""Runs a statement for all rows or, if that is refused, for those that the database accepts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from syncline_connectors.protocol import Refusal
from syncline_connectors.sql.isolation import Refused, Result, isolate
from syncline_connectors.sql.table import Cursor, Table


class _AllUndone(Exception):
    """A refusal took the earlier pieces of its transaction along."""

    def __init__(self, refused: Refused) -> None:
        self.refused = refused


def each(
    table: Table[Cursor], count: int, statement: Callable[[Cursor, range], Sequence[Result]], *, writes: bool = True
) -> list[Result | Refusal]:
    """It commits once, unless the commit itself is refused: then each smaller piece has a transaction of its own."""

    def attempt(rows: range) -> list[Result | Refusal]:
        with transaction(table, writes=writes) as cursor:
            return each_within(table, cursor, rows, statement, writes=writes)

    return isolate(range(count), attempt)


@contextmanager
def transaction(table: Table[Cursor], *, writes: bool = True) -> Iterator[Cursor]:
    """Raises Refused if a refusal has undone all of it."""
    try:
        with table.transaction(writes=writes) as cursor:
            table.keep(cursor, first=True)
            yield cursor
    except _AllUndone as undone:
        raise undone.refused from None


def each_within(
    table: Table[Cursor],
    cursor: Cursor,
    rows: range,
    statement: Callable[[Cursor, range], Sequence[Result]],
    *,
    writes: bool = True,
) -> list[Result | Refusal]:
    def piece(some: range) -> Sequence[Result]:
        if writes and len(some) > 1 and not table.rolls_back:
            raise Refused(Refusal("This table is written row by row."))
        try:
            results = statement(cursor, some)
        except Refused as refused:
            if not table.undo(cursor):
                raise _AllUndone(refused) from None
            raise
        table.keep(cursor)
        return results

    return isolate(rows, piece)
