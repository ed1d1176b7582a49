"""Rules for one kept write: what it did to each record's rows, and whether those are still as it left them."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from syncline_connectors.images import OWNER, Images, Row

Address = tuple[str | None, ...]


class Move(NamedTuple):
    """Of one row, or of all rows of one parent in a table without a key."""

    before: Sequence[Row]
    after: Sequence[Row]

    @property
    def is_update(self) -> bool:
        return len(self.before) == len(self.after) == 1

    def changes(self, names: Collection[str]) -> bool:
        """Any of these columns, as far as is known."""
        pairs = zip(self.before, self.after, strict=False)
        return any(name not in new or old.get(name) != new[name] for old, new in pairs for name in names)


def may_be_renamed(kept: Collection[str], images: Images) -> bool:
    """`kept` names all columns that the table had. One that is gone while none has come was dropped."""
    return not all(map(images.has, kept)) and any(name not in kept for name in images.columns)


def address_of(row: Row, address: Sequence[str]) -> Address:
    return tuple(row[name] for name in address)


def owned_rows(image: pa.Table) -> Iterable[tuple[int, Row]]:
    owners, rows = image[OWNER].to_pylist(), image.drop_columns(OWNER)
    return zip(owners, rows.to_pylist() if rows.num_columns else [{}] * len(owners), strict=True)


def to_image(rows: Sequence[Row], names: Iterable[str]) -> pa.Table:
    return pa.table({name: pa.array([row[name] for row in rows], pa.string()) for name in names})


def moves_of(before: pa.Table, after: pa.Table, address: Sequence[str] | None) -> dict[int, list[Move]]:
    """By owner. Without an address, an owner has one row, whose key may have changed."""
    found: dict[object, tuple[int, list[Row], list[Row]]] = {}
    for side, image in enumerate((before, after)):
        for owner, row in owned_rows(image):
            group = found.setdefault(owner if address is None else address_of(row, address), (owner, [], []))
            (group[2] if side else group[1]).append(row)
    moves: dict[int, list[Move]] = {}
    for owner, were, are in found.values():
        if address is None or not are_same(were, are, (were or are)[0]):
            moves.setdefault(owner, []).append(Move(were, are))
    return moves


def are_same(some: Sequence[Row], others: Sequence[Row], names: Collection[str]) -> bool:
    """In these columns, and in any order."""
    if len(some) != len(others):
        return False
    ours, theirs = ([tuple(row[name] for name in names) for row in rows] for rows in (some, others))
    return ours == theirs or Counter(ours) == Counter(theirs)


def taken_back(move: Move, now: Row) -> Mapping[str, str | None]:
    """A column that a trigger had set, and that someone has set again since, keeps its present value."""
    (before,), (after,) = move
    return {name: before[name] if value == after[name] else value for name, value in now.items()}
