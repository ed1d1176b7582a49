"""Holds records against what their counterparts have now: for `previous` in checks, and for `changed_percent`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from syncline_connectors.protocol import LINK, Refusal, Writer
from syncline_executor.columns import Column, among, rows_at
from syncline_executor.mapping.comparisons import Comparisons
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.values.comparison import cells, equal
from syncline_executor.write.change import Change, Failure, Result
from syncline_executor.write.chunk import Chunk
from syncline_executor.write.upsert.locating import Locator


@dataclass(frozen=True)
class Comparer:
    mapper: Mapper
    writer: Writer
    checks: Comparisons | None

    def doubted(self, chunk: Chunk, plain: pa.Table) -> Column:
        """Which of these plain records fail a check. Their links are not proven, so `judge` has the last word."""
        assert self.checks is not None
        faults = self.checks.faults(rows_at(chunk.mapped, plain["index"]), plain["link"].to_pylist(), self.writer)
        return pa.array([fault is not None for fault in faults], pa.bool_())

    def judge(self, chunk: Chunk, changes: Sequence[Change], locator: Locator) -> None:
        """Takes the intent from each located change that fails a check. One whose link is wrong is located again.

        A record that its counterpart equals already is no change. So a renewal passes `version > previous.version`,
        and so does a write that has landed before a crash.
        """
        writing = [change for change in changes if change.intent in ("create", "update") and change.result is None]
        if not (self.checks and writing):
            return
        mapped = rows_at(chunk.mapped, [change.index for change in writing])
        faults = self.checks.faults(mapped, [change.link for change in writing], self.writer)
        failing = [(change, fault) for change, fault in zip(writing, faults, strict=True) if fault]
        linked = [change for change, _ in failing if change.link is not None]
        differing = self._differing(rows_at(chunk.values, [c.index for c in linked]), [c.link or "" for c in linked])
        in_step = {id(change) for change, differs in zip(linked, differing, strict=True) if differs is False}
        failing = [(change, fault) for change, fault in failing if id(change) not in in_step]
        locator.verify([change for change, _ in failing])
        for change, fault in failing:
            change.intent = None
            if not change.disproven:
                change.result = Result("failed", Failure(*fault))

    def changes_in(self, chunk: Chunk) -> tuple[int, int]:
        """How many counterparts the chunk would change, and how many it finds of records that have no link yet."""
        records = chunk.plain.filter(among("verdict", "send"))
        indexes, links, found = records["index"].to_pylist(), records["link"].to_pylist(), 0
        if new := pc.indices_nonzero(pc.and_(records["link"].is_null(), records["match"].is_valid())).to_pylist():
            answers = self.writer.find(rows_at(chunk.values.select(self.mapper.match), [indexes[n] for n in new]))
            for place, answer in zip(new, answers, strict=True):
                if not isinstance(answer, Refusal) and len(answer) == 1:
                    links[place], found = answer[0], found + 1
        linked = {index: link for index, link in zip(indexes, links, strict=True) if link is not None}
        differing = self._differing(rows_at(chunk.values, list(linked)), linked.values())
        changed = {index: link for (index, link), differs in zip(linked.items(), differing, strict=True) if differs}
        if not (self.checks and changed):
            return len(changed), found
        faults = self.checks.faults(rows_at(chunk.mapped, list(changed)), list(changed.values()), self.writer)
        return faults.count(None), found

    def _differing(self, values: pa.Table, links: Iterable[str]) -> list[bool | None]:
        """None where the counterpart is gone."""
        if not (links := list(links)):
            return []
        engine, fields = self.mapper.query.engine, list(self.mapper.fields.values())
        held = self.writer.fetch(list(dict.fromkeys(links)), [field.name for field in fields]).rows
        old = dict(zip(held[LINK].to_pylist(), cells(engine, held, fields), strict=True))
        return [
            not all(equal(old[link][name], cell) for name, cell in new.items()) if link in old else None
            for link, new in zip(links, cells(engine, values, fields), strict=True)
        ]
