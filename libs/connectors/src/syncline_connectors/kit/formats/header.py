"""Finds and names a table's header among its first rows, in any format that has rows of cells."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from syncline_common.names import caseless, folded
from syncline_connectors.errors import UnreadableSource

Row = Sequence[str]


class Header(NamedTuple):
    position: int
    """Among the rows given."""
    merit: tuple[int, bool, float, int]
    """Tells the better of two ways to split a file into cells."""


def filled(row: Row) -> int:
    return len(list(filter(None, map(str.strip, row))))


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> Header:
    """The row with the most wanted names. Failing that, the first that is about as full as the table's rows.

    `rows` has no blank ones.
    """
    names = {folded(name) for name in wanted}
    widths = Counter(len(row) for row in rows)
    usual = max(widths, key=lambda width: (widths[width], width))
    fullest = max(filled(row) for row in rows if len(row) == usual)

    def rank(position: int) -> tuple[int, bool, int]:
        row = rows[position]
        # pandas and R give the column of row numbers no name.
        has_index = position == 0 and len(row) == usual == 2 and not row[0].strip()
        return len(names.intersection(map(folded, row))), has_index or filled(row) > fullest / 2, -position

    position = 0 if rank(0)[:2] == (len(names), True) else max(range(len(rows)), key=rank)
    table = [len(row) for row in rows[position:]]
    return Header(position, (rank(position)[0], table[0] > 1, table.count(table[0]) / len(rows), table[0]))


def may_hide_rows(above: Sequence[Row], columns: int, wanted: Sequence[str]) -> bool:
    """Whether the rows above a header may be more than a title: they are as full, or no name confirms the header."""
    return any(not wanted or filled(row) >= columns > 1 for row in above)


def column_names(header: Row, rows: Sequence[Row]) -> list[str | None]:
    """One for each cell of a row. None is a column at the end that has neither a name nor values."""
    names = [" ".join(cell.split()) for cell in header]
    while not names[-1]:
        names.pop()
    # Some programs end the header with a delimiter and not the rows, or the rows and not the header.
    width = len(header)
    if len({len(row) for row in rows}) == 1 and len(names) <= len(rows[0]):
        spare_cells_empty = not any(filled(row[width:]) for row in rows)
        if len(rows[0]) < width or (spare_cells_empty and len(rows) > 1):
            width = len(rows[0])
    whole = [row for row in rows if len(row) == width]
    used = [at + 1 for at in range(len(names), width) if filled([row[at] for row in whole]) > len(whole) / 2]
    names += [""] * (max(used, default=0) - len(names))
    return [name or f"column_{place}" for place, name in enumerate(names, 1)] + [None] * (width - len(names))


def distinct(names: Sequence[str], wanted: Sequence[str], where: str, warnings: list[str]) -> list[str]:
    """Columns that share a name are all numbered, so that none is taken for the other."""
    taken = Counter(map(caseless, names))
    renamed: dict[str, list[str]] = {}
    result = []
    for name in names:
        if taken[caseless(name)] > 1:
            twins = renamed.setdefault(caseless(name), [])
            number = len(twins) + 1
            while caseless(f"{name}_{number}") in taken:
                number += 1
            name = f"{name}_{number}"
            taken[caseless(name)] = 1
            twins.append(name)
        result.append(name)
    for name, twins in renamed.items():
        fact = f'{where}: {len(twins)} columns are called "{name}". They are read as {" and ".join(twins)}.'
        if folded(name) in map(folded, wanted):
            raise UnreadableSource(f"{fact} Use one of those names in the task.")
        warnings.append(fact)
    return result
