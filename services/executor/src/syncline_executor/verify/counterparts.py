"""The second look: fetches the counterparts of some records, and compares them field by field."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa

from syncline_common.stores.run_items import FieldDifference
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Field
from syncline_connectors.protocol import LINK
from syncline_connectors.proving import ProvingItems
from syncline_executor.mapping.mapper import Mapper, field_of
from syncline_executor.schema.target import Target
from syncline_executor.values.comparison import Cell, column_cells, is_blank
from syncline_executor.values.masking import Masking
from syncline_executor.verify.values import Spelling, as_stored, field_difference, has_same_items, is_same
from syncline_executor.write.proof import Prover

_JUDGED_BY_THE_SYSTEM = ("other", "time", "list", "json", "float", "timestamp", "timestamptz", "any")
"""Only a database knows that `1 day` is `24:00:00`, or how much of a time it keeps."""


@dataclass
class Counterparts:
    prover: Prover
    mapper: Mapper
    masking: Masking
    triggered: Callable[[str, str], bool]
    """Whether a trigger of that table may change that field."""
    shown: set[str]
    """The fields of which an API has shown a value. It may take others, such as a password, and never show them."""
    unshown: set[str] = field(default_factory=set)
    respelled: set[str] = field(default_factory=set)
    """The fields in which a trigger is taken to have changed only spaces or letter case."""

    def compare(self, links: Sequence[str], values: pa.Table) -> list[list[FieldDifference] | None]:
        """For each link and its row of values. None: it leads to nothing."""
        if not links:
            return []
        batch = self.prover.writer.fetch(list(dict.fromkeys(links)), values.column_names)
        places = {link: place for place, link in enumerate(batch.rows[LINK].to_pylist())}
        differences: list[list[FieldDifference] | None] = [[] if link in places else None for link in links]
        there = {row: places[link] for row, link in enumerate(links) if link in places}
        for number, name in enumerate(values.column_names if there else ()):
            held, column = batch.rows.select([number]), values.select([name])
            for row, pair in self._differing(links, column, held, batch.fields[number], there).items():
                differing = field_difference(name, *pair, self.masking, self._is_masked)
                differences[row] = [*(differences[row] or ()), differing]
        return differences

    def _differing(
        self, links: Sequence[str], column: pa.Table, held: pa.Table, as_read: Field, there: Mapping[int, int]
    ) -> dict[int, tuple[Cell, Cell]]:
        engine, name = self.prover.engine, column.column_names[0]
        own = self.mapper.fields.get(name) or field_of(self.prover.writer.description, name, "on_missing")
        written = column_cells(engine, column, own)
        found = column_cells(engine, held, as_read if own.kind == "any" else own)
        if self.prover.database is None and name not in self.shown:
            if all(map(is_blank, found)):
                self.unshown.update([] if all(map(is_blank, written)) else [name])
                return {}
            self.shown.add(name)
        pairs = {row: (written[row], found[place]) for row, place in there.items()}
        if name in self.mapper.spec.children:
            return self._other_items(links, column, pairs)
        spelling = self._spelling(own, column, as_read)
        pairs = {row: pair for row, pair in pairs.items() if not is_same(*pair, spelling)}
        if own.kind == "text":
            pairs = _without(pairs, [row for row, pair in pairs.items() if _only_lost_padding(*pair, own)])
        alike = [row for row, pair in pairs.items() if is_same(*pair, "caseless")]
        if alike and self.triggered(self.mapper.spec.destination.object, name):
            self.respelled.add(name)
            pairs = _without(pairs, alike)
        is_text = own.kind == "any" and spelling == "exact"
        if pairs and own.kind in _JUDGED_BY_THE_SYSTEM and not is_text:
            pairs = _without(pairs, self._equal_there(links, column, list(pairs)))
        return pairs

    def _other_items(
        self, links: Sequence[str], column: pa.Table, pairs: dict[int, tuple[Cell, Cell]]
    ) -> dict[int, tuple[Cell, Cell]]:
        name, target, database = column.column_names[0], self.prover.writer, self.prover.database
        if not (isinstance(database, ProvingItems) and isinstance(target, Target) and (table := target.child(name))):
            return {row: pair for row, pair in pairs.items() if not has_same_items(*pair)}
        written = {member.name for member in column.field(0).type.value_type}
        fields = [it for it in table.fields if it.name in written]
        exact = [it for it in fields if it.kind == "text" and not self.triggered(name, it.name)]
        pairs = {row: pair for row, pair in pairs.items() if not has_same_items(*pair, exact)}
        judged = [it.name for it in fields if it.kind in ("other", "time")]
        by_respelled: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for row, pair in pairs.items():
            if judged and has_same_items(*pair, exact, judged):
                respelled = [it for it in judged if not has_same_items(*pair, exact, set(judged) - {it})]
                by_respelled[tuple(respelled or judged)].append(row)
        telling = [it.name for it in fields if it in exact or it.kind == "integer"]
        for names, rows in by_respelled.items():
            with suppress(InvalidTask):  # a type of the user's own may have no equality
                held = database.holds_items([links[row] for row in rows], column.take(rows), [*names, *telling])
                pairs = _without(pairs, [row for row, holds in zip(rows, held, strict=True) if holds])
        return pairs

    def _spelling(self, own: Field, column: pa.Table, as_read: Field) -> Spelling:
        if self.prover.database is None:
            return "caseless" if own.name in self.mapper.match else "loose"
        if own.kind != "any":
            return "exact"
        is_text = pa.types.is_string(column.field(0).type) and not column.field(0).metadata
        return "exact" if is_text and as_read.kind == "text" else "typed"

    def _equal_there(self, links: Sequence[str], column: pa.Table, rows: list[int]) -> list[int]:
        if database := self.prover.database:
            with suppress(InvalidTask):  # a type of the user's own may have no equality
                answers = database.prove([links[row] for row in rows], column.take(rows))
                return [row for row, answer in zip(rows, answers, strict=True) if answer.effect == "equal"]
        return []

    def _is_masked(self, name: str) -> bool:
        return self.masking.covers([name, *(self.mapper.mapped[name].inputs if name in self.mapper.mapped else ())])


def _only_lost_padding(written: Cell, found: Cell, field: Field) -> bool:
    return isinstance(written.comparable, str) and as_stored(written.comparable, field) == found.comparable


def _without(pairs: dict[int, tuple[Cell, Cell]], rows: Collection[int]) -> dict[int, tuple[Cell, Cell]]:
    gone = set(rows)
    return {row: pair for row, pair in pairs.items() if row not in gone}
