"""Takes back the writes to a table without a key. Nothing addresses one of its rows, so it is filled again."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from syncline_connectors.images import OWNER, Images, Row
from syncline_connectors.kit.records.isolation import Refused, sliced
from syncline_executor.ledger.kept import Kept
from syncline_executor.write.change import Failure
from syncline_executor.write.undo.books import BY_SOMEONE, LOCKED, RENAMED, Books, cannot
from syncline_executor.write.undo.moves import Address, address_of, may_be_renamed, owned_rows, to_image

MOST_ROWS = 1_000_000
_AT_ONCE = 5_000
_EDITED = BY_SOMEONE._replace(message="Rows that the run wrote have changed, and without a key all are left alone.")
_TOO_LARGE = cannot(f"A table without a key is filled again for an undo, which takes {MOST_ROWS:,} rows at most.")


def without(rows: Sequence[Row], written: Sequence[Row]) -> tuple[list[Row], int]:
    """Takes one row out for each that was written, the last of equal ones. Also counts those that are not there."""
    names = list(written[0]) if written else []
    wanted, kept = Counter(address_of(row, names) for row in written), []
    for row in reversed(rows):
        if wanted[values := address_of(row, names)]:
            wanted[values] -= 1
        else:
            kept.append(row)
    return kept[::-1], wanted.total()


def take_back(images: Images, parts: Iterable[Kept], books: Books) -> Failure | bool:
    """Whether it was written, or why it is left alone. `parts` has the newest first."""
    try:
        with images.transaction(writes=not books.dry_run) as cursor:
            return _take_back(images, cursor, parts, books)
    except Refused as refused:
        if refused.refusal.code == LOCKED.code:
            return LOCKED
        return cannot("The table refuses a row that it had before. Look for a new constraint.")


def _take_back(images: Images, cursor: Any, parts: Iterable[Kept], books: Books) -> Failure | bool:
    if any(reference.on_delete != "refuses" for reference in images.references(cursor)):
        return cannot("The table has no key and would be filled again, which would reach the rows that refer to it.")
    if not images.is_readable:
        return cannot("The table has no key and would be filled again, which takes SELECT on all its columns.")
    present = images.read(cursor, None, images.columns, lock=not books.dry_run)
    if len(present) > MOST_ROWS:
        return _TOO_LARGE
    rows = [row for _, row in owned_rows(present)]
    # Its rows do not tell whether an attempt that has died got as far as its commit.
    if books.ledger.head.undone_to == _digest(books.original.id, rows, images.columns):
        return False
    written: list[Row] = []
    emptied: list[Row] = []
    for part in parts:
        if part.about.erased:
            return cannot("Its old rows were deleted when a record of the task was erased.")
        _, _, before, after, given = part.changes[0]
        if any(it and may_be_renamed(set(it.column_names) - {OWNER}, images) for it in (before, given)):
            return RENAMED
        written += (after.drop_columns(OWNER) if given is None else _spelled(images, cursor, given)).to_pylist()
        emptied[:0] = ({name: row.get(name) for name in images.columns} for row in before.to_pylist())
        if len(before) and before[OWNER][0].as_py() == 0:
            rows, missing = without(rows, written)
            if missing:
                return _EDITED
            # If the filling was rolled back, the old rows are still there.
            rows, written, emptied = emptied + without(rows, emptied)[0], [], []
    rows, missing = without(rows, written)
    if missing:
        return _EDITED
    if not books.dry_run:
        books.ledger.commit(undone_to=_digest(books.original.id, rows, images.columns))
        images.delete(cursor, (), present)
        for some in sliced(rows, _AT_ONCE):
            images.insert(cursor, to_image(some, images.columns))
    return True


def _spelled(images: Images, cursor: Any, given: pa.Table) -> pa.Table:
    return images.spelled(cursor, given.select(list(filter(images.has, given.column_names)))) if len(given) else given


def _digest(run_id: str, rows: Iterable[Row], names: Sequence[str]) -> str:
    """In any order."""

    def number(values: Address) -> int:
        return int.from_bytes(hashlib.blake2b(repr(values).encode(), digest_size=16).digest())

    return f"{run_id}:{sum(number(address_of(row, names)) for row in rows) % 2**128:x}"
