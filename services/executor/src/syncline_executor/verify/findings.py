"""What a verification has found: counted, listed, and for a repair noted in the ledger."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

import pyarrow as pa
from pydantic_core import to_json

from syncline_common.stores.run_items import Difference
from syncline_executor.engine import lent
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.mapping.faults import SHOWN_LENGTH
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.ports.report import Report

MOST_LISTED = 100_000
"""Of each kind."""
LONGEST_NOTE = 2_000
_MARKS = pa.schema([(name, pa.string()) for name in ("key", "note", "mend", "link")] + [("witness", pa.binary())])
_MARKED = """
    m.mend <> 'append' AS open,
    if(m.mend = 'append', 'new', l.status) AS status,
    if(m.mend = 'restart' OR l.status = 'removed', l.fingerprint, NULL) AS fingerprint,
    if(m.mend = 'restart', l.digest, NULL) AS digest,
    if(m.mend = 'relink', m.link, l.link) AS link,
    if(m.mend = 'relink', m.witness, l.witness) AS witness,
    m.note AS found"""


class Finding(NamedTuple):
    difference: Difference
    mend: Literal["send", "relink", "append", "restart"] | None = "send"
    """What the record's entry needs, so that the plan takes it up. `relink` gives it the link and witness below,
    `append` makes it new again, and `restart` only opens it. None: it has no entry."""
    link: str | None = None
    witness: bytes | None = None


def note_of(difference: Difference) -> str:
    """For the record's trace."""
    held = (f"{each.field} {_quoted(each.found)}" for each in difference.fields)
    said = {
        "missing": "Found missing from the destination.",
        "different": f"Found in the destination: {', '.join(held)}.",
        "extra": "Found in the destination, though it should be gone.",
    }[difference.kind]
    return f"{said} {difference.reason or ''}".strip()[:LONGEST_NOTE]


def _quoted(value: object) -> str:
    return "empty" if value is None else to_json(value).decode()[:SHOWN_LENGTH]


class Findings:
    def __init__(self, ledger: Ledger, report: Report, *, repairs: bool) -> None:
        self._ledger, self._engine, self._report, self.repairs = ledger, ledger.engine, report, repairs
        self.counts = Counter[str]()
        self.count(matching=0, missing=0, different=0, extra=0, excused=0)
        with lent(self._engine, "no_marks", _MARKS.empty_table()):
            self._engine.execute("CREATE OR REPLACE TABLE marks AS FROM no_marks")

    @property
    def differing(self) -> int:
        return sum(self.counts[kind] for kind in ("missing", "different", "extra"))

    def count(self, **more: int) -> None:
        counts = self._report.counts
        for name, number in more.items():
            self.counts[name] += number
            setattr(counts, name, (getattr(counts, name) or 0) + number)

    def add(self, findings: Sequence[Finding]) -> None:
        listed = []
        for difference, *_ in findings:
            self.count(**{difference.kind: 1})
            if self.counts[difference.kind] <= MOST_LISTED:
                listed.append(difference)
            elif self.counts[difference.kind] == MOST_LISTED + 1:
                self._report.warn(f"The first {MOST_LISTED:,} {difference.kind} records are listed. All are counted.")
        self._report.add("differences", listed)
        if self.repairs and (marks := [(it.key, note_of(it), *rest) for it, *rest in findings if rest[0]]):
            with lent(self._engine, "new_marks", pa.table(list(map(list, zip(*marks, strict=True))), schema=_MARKS)):
                self._engine.execute("INSERT INTO marks FROM new_marks")

    @contextmanager
    def marked(self) -> Iterator[None]:
        """Makes the records due, for the plan and its guards. A repair that they stop must not stop later runs too."""
        ledger = self._ledger
        if not self.differing:
            yield
            return
        self._engine.execute(f"CREATE OR REPLACE TABLE unmarked AS FROM {ledger.of_keys('SELECT key FROM marks')}")
        ledger.store(f"SELECT l.* REPLACE ({_MARKED}) FROM unmarked l JOIN marks m USING (key)")
        try:
            yield
        except RunFailed:
            ledger.store("FROM unmarked")
            raise
