"""Notices a file that was cut off in its last cell. All that shows it is the lost line break at its end."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from syncline_common.stores.ledger_heads import FileEnd
from syncline_connectors.protocol import BadRow, Batch, Ending
from syncline_executor.engine import rows, scalar
from syncline_executor.ledger.ledger import Ledger

MOST_REMEMBERED = 2000
_CAUSE = "it used to end in a line break, and this version does not"
_ADVICE = "Get the file again, or end it with a line break if it is whole."
CUT_SHORT = f"This row is possibly cut short, with the file: {_CAUSE}. {_ADVICE}"
_DATE = re.compile(r"\d{4}[\d_.:T-]*\d")


def end_of(name: str, ending: Ending, known: Sequence[FileEnd]) -> FileEnd:
    """A file with a new date in its name is a version of the one before.

    An upload may stall more than once, so a doubted file stays so while it grows towards the size that it had.
    """
    if ending.line_break:
        return FileEnd(name=name, line_break=True, size=ending.size, whole_size=ending.size)
    before = next((end for end in known if end.name == name), None)
    before = before or next((end for end in reversed(known) if _undated(end.name) == _undated(name)), None)
    if before and (
        before.line_break or before.doubted == ending.version or before.size < ending.size < before.whole_size
    ):
        return FileEnd(
            name=name, line_break=False, doubted=ending.version, size=ending.size, whole_size=before.whole_size
        )
    return FileEnd(name=name, line_break=False)


@lru_cache(maxsize=2 * MOST_REMEMBERED)
def _undated(name: str) -> str:
    return _DATE.sub("*", name)


class FileEnds:
    def __init__(self, ledger: Ledger, prefix: str = "") -> None:
        """`prefix` keeps a lookup's files apart from the source's."""
        self._ledger, self._known, self._prefix = ledger, ledger.head.file_ends, prefix
        self._seen: dict[str, FileEnd] = {}
        self._last_rows: list[int] = []
        self.warnings: list[str] = []
        """One for each file in doubt."""

    def note(self, batch: Batch, first_row: int) -> None:
        if self._doubts(batch):
            self.warnings.append(
                f"{batch.origin} is possibly cut short: {_CAUSE}. No record counts as missing. {_ADVICE}"
            )
            self._last_rows += (
                [first_row + batch.rows.num_rows - 1] if batch.ending and batch.ending.in_last_row else []
            )

    def sifted(self, batch: Batch) -> Batch:
        """For a transform or a lookup, where nothing tells whether the last row has changed. It fails in any case."""
        if not (self._doubts(batch) and batch.ending and batch.lines is not None):
            return batch
        self.remember()
        kept = batch.rows.num_rows - batch.ending.in_last_row
        origin = f"{batch.origin}:{batch.lines[-1].as_py()}" if batch.ending.in_last_row else batch.origin
        bad_rows = [*batch.bad_rows, BadRow(origin, CUT_SHORT)]
        return replace(batch, rows=batch.rows[:kept], lines=batch.lines[:kept], bad_rows=bad_rows)

    def remember(self, order: Iterable[str] = ()) -> None:
        """`order` has the names of all files, if some were not read."""
        stored = {end.name: end for end in self._ledger.head.file_ends}
        if any(stored.get(name) != end for name, end in self._seen.items()):
            others = [end for end in stored.values() if end.name not in self._seen]
            places = {name: place for place, name in enumerate(order)}
            ends = sorted([*others, *self._seen.values()], key=lambda end: places.get(end.name, -1))
            self._ledger.commit(file_ends=ends[-MOST_REMEMBERED:])

    def changed_last_rows(self, mapped: str) -> list[tuple[int, int, int]]:
        """The row, origin and line of each that is new or has changed. `mapped` is the mapper's query."""
        known = f"(SELECT key AS __key, fingerprint AS __fingerprint FROM {self._ledger.sql} WHERE present)"
        last = f"(FROM {mapped} WHERE __row IN ({', '.join(map(str, self._last_rows)) or 'NULL'}))"
        query = f"SELECT __row, __origin, __line FROM {last} ANTI JOIN {known} USING (__key, __fingerprint) ORDER BY 1"
        return rows(self._ledger.engine, query)

    def hides_records(self, mapped: str) -> bool:
        """Whether a record of the last run is not among the rows."""
        absent = f"FROM {self._ledger.sql} l ANTI JOIN {mapped} s ON s.__key = l.key WHERE l.present"
        return bool(scalar(self._ledger.engine, f"SELECT EXISTS ({absent})"))

    def _doubts(self, batch: Batch) -> bool:
        if batch.ending is None:
            return False
        name = self._prefix + batch.origin
        self._seen[name] = end = end_of(name, batch.ending, self._known)
        return end.doubted is not None
