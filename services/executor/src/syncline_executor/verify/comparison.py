"""What the comparisons of all one-way tasks share."""

from collections.abc import Iterable, Iterator, Sequence
from math import ceil

from syncline_executor.engine import scalar
from syncline_executor.mapping.content import Content
from syncline_executor.mapping.equal_rows import number_equal_rows
from syncline_executor.plan.records import Records, map_rows
from syncline_executor.source.stage import Staged
from syncline_executor.verify.findings import Findings
from syncline_executor.verify.pairing import AT_ONCE, SETTLED, Expected, Pairing, expected, named
from syncline_executor.write.one_way import OneWay


class Comparison:
    """The table `rest` has the entries of the records that were not set aside as the same."""

    def __init__(self, strategy: OneWay, staged: Staged, entries: str, coming: str, findings: Findings) -> None:
        """`entries` are those with which the run began. `coming`: a run will send a change of the entry `l`."""
        self.strategy, self.staged, self.entries, self.coming, self.findings = (
            strategy,
            staged,
            entries,
            coming,
            findings,
        )
        self.spec, self.ledger, self.report = strategy.spec, strategy.ledger, strategy.report
        self.engine, self.mapper = strategy.ledger.engine, strategy.mapper_for(staged)
        if not self.spec.key:
            number_equal_rows(self.mapper.query, self.ledger, staged.read, by_origin=False)

    def without_stamps(self, names: Iterable[str]) -> list[str]:
        """The source notes each write-back in some fields, and the destination is never told."""
        stamped, mapped = set(self.ledger.head.stamped if self.spec.write_back else ()), self.mapper.mapped
        left = [name for name in mapped if stamped.intersection(mapped[name].inputs) and name not in self.mapper.match]
        if left:
            self.report.warn(f"These fields change with each write-back, and were not compared: {', '.join(left)}.")
        return [name for name in names if name not in left]

    def pairing(self, names: Sequence[str], *, as_text: bool = False) -> Pairing:
        return Pairing(self.ledger, self.mapper, self.staged.read, names, as_text=as_text)

    def sift(self, pairing: Pairing, among: str = "true") -> Records:
        """`among` is a condition on an entry `l`."""
        rest = f"FROM {self.entries} l ANTI JOIN same_rows ON name = {named('l.key')} WHERE {among}"
        self.engine.execute(f"CREATE OR REPLACE TABLE rest AS {rest}")
        self.findings.count(matching=self.number("same_rows"))
        return map_rows(self.staged, self.mapper, self.ledger, None, pairing)

    def suspects(self, records: Records, condition: str = "true") -> Iterator[Expected]:
        """The records that have arrived, are not due, and were not set aside. All other such rows are excused."""
        self.engine.execute(
            f'CREATE OR REPLACE TABLE suspects AS SELECT s."row", s.print, l.* FROM {records.mapped} s '
            f"JOIN rest l USING (key) WHERE s.verdict = 'send' AND s.duplicates IS NULL AND {SETTLED} "
            f"AND (s.print = l.fingerprint OR NOT {self.coming}) AND {condition}"
        )
        left = self.number("seen WHERE verdict IN ('send', 'invalid', 'unkeyed')")
        if count := self.number("suspects"):
            content, chunks = Content(self.mapper, self.strategy.masking, traced=False), self.report.chunks
            chunks.total = ceil(count / AT_ONCE)
            for some in expected(self.ledger, self.staged.spool, self.mapper, content, "FROM suspects"):
                left -= len(some.entries)
                yield some
                self.report.end_chunk(failed=False)
        self.findings.count(excused=left)

    def number(self, rows: str) -> int:
        return int(scalar(self.engine, f"SELECT count(*) FROM {rows}"))
