"""Puts a replaced file back, byte for byte."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from syncline_common.stores.before_images import Part
from syncline_connectors.images import RestorableFile
from syncline_executor.ledger.keeping import digest_of
from syncline_executor.ledger.kept import About
from syncline_executor.ports.shelf import Shelf
from syncline_executor.write.change import Failure
from syncline_executor.write.undo.books import BY_SOMEONE, Books, cannot


class Swap(NamedTuple):
    part: Part
    about: About


def take_back(file: RestorableFile, swaps: Sequence[Swap], shelf: Shelf, books: Books) -> Failure | bool:
    """Whether it was written, or why it is left alone. `swaps` has all of one file, the oldest first."""
    context, (part, first) = books.context, swaps[0]
    present = digest_of(file.content(context.workdir))
    if present == first.old:
        return False
    if present not in {swap.about.new for swap in swaps}:
        return BY_SOMEONE._replace(message=f"{first.object} has been changed since the run, so it is left alone.")
    if first.erased and first.old:
        return cannot(f"The old {first.object} was deleted when a record of the task was erased.")
    if not first.complete:
        return cannot(f"The old {first.object} was too large to be kept.")
    if books.dry_run:
        return True
    old, pieces = context.workdir / "old", shelf.pieces(part)
    next(pieces)
    with old.open("wb") as content:
        for piece in pieces:
            content.write(pa.CompressedInputStream(pa.BufferReader(piece), "zstd").read())
    if replaced := books.ledger.head.replaced:
        books.ledger.commit(replaced=replaced.model_copy(update={"digest": None}), captured=None, last_read=None)
    context.check_lease()
    file.put_back(old if first.old else None)
    return True
