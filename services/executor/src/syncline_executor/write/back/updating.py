"""Writes some entries' outcomes into their source records: fetch, map, update, and note what that has stirred."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from syncline_common.ids import new_uid
from syncline_common.specs import expressions, write_back
from syncline_connectors.fields import Field
from syncline_connectors.protocol import LINK, Answer, Batch, Refusal, Writer
from syncline_connectors.proving import Proving
from syncline_connectors.watching import Values, Watch, Watching
from syncline_executor.engine import lent, table
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.mapping.faults import first_of
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.mapping.query import STAGED
from syncline_executor.source.spool import Spool
from syncline_executor.source.stage import Staged, add_unread
from syncline_executor.values.comparison import cells, equal
from syncline_executor.write.back import echo
from syncline_executor.write.back.finding import links_of
from syncline_executor.write.back.values import COLUMNS, OUTCOMES, written_values
from syncline_executor.write.json_marks import marked

_SEVERAL = Refusal("Several source records have this key, so none of them was updated.")


class Done(NamedTuple):
    """What came of one entry's write-back."""

    answer: Answer | None
    """None: it is held back, because the source record is no longer the one that was sent."""
    fingerprint: int | None = None
    """That of the record as the write has left it, if the source has stamped it."""


class _Judged(NamedTuple):
    key: str | None
    excluded: bool
    fingerprint: int
    fault: list[str] | None = None


@dataclass
class Updater:
    ledger: Ledger
    writer: Writer
    key: Sequence[Field]
    fields: Mapping[str, Field]
    """By their names in the task."""
    staged: Staged
    mapper: Mapper
    """The run's own, which tells the fields that make a record."""
    mapper_for: Callable[[Staged], Mapper]

    def __post_init__(self) -> None:
        self._engine, spec = self.ledger.engine, self.mapper.spec
        self.stamped = set(self.ledger.head.stamped)
        self._written = [field.name for field in self.fields.values()]
        own = [name for name in self.mapper.values.as_read if name in self.mapper.values.fields]  # not looked up
        self._read = list(dict.fromkeys([*own, *self._written]))
        self._inputs = {name for value in self.mapper.mapped.values() for name in value.inputs} & set(self._read)
        self._holders = {name for name in self._inputs if any(it.startswith(f"{name}.") for it in self._written)}
        """Those of which a part is written, as `meta` is by `meta.erp_id`."""
        self._cursor = spec.source.cursor.field if spec.source.cursor else None
        used = {name for given in spec.write_back.values() for name in write_back.names_in(given)}
        repeats = not any(expressions.parse(text).reads_the_clock for text in spec.expression_texts.values())
        self._careful = repeats and (write_back.selects_by_it(spec) or not used.issubset(write_back.OUTCOME))
        """An edited record would get values that were never sent, or be marked as done and never be sent."""

    def update(self, entries: Sequence[Entry]) -> dict[str, Done]:
        """By key."""
        done = {entry.key: Done(Answer("absent")) for entry in entries}
        watch = self.writer.watch(self._read) if isinstance(self.writer, Watching) else Watch()
        links, refused = links_of(self._engine, self.writer, self.key, list(done))
        done |= {key: Done(Answer("refused", refusal=refusal)) for key, refusal in refused.items()}
        before = self.writer.fetch(links, self._read) if links else None
        if before is None or not before.rows.num_rows:
            return done
        with lent(self._engine, "owed", entry_format.to_table(entries)):
            self._engine.execute(f"CREATE OR REPLACE TABLE {OUTCOMES} AS SELECT {COLUMNS} FROM owed")
        with self._mapped(before) as mapper:
            judged, values = self._judged(mapper, self.fields)
        by_key, going = {entry.key: entry for entry in entries}, dict[str, int]()
        links, unneeded = before.rows[LINK].to_pylist(), self._equal(before, values)
        for key, places in _places(judged, by_key).items():
            entry, row = by_key[key], judged[places[0]]
            if len(places) > 1:
                done[key] = Done(Answer("refused", refusal=_SEVERAL))
            elif self._careful and entry.write_back != "held" and _has_moved_on(entry, row):
                done[key] = Done(None)
            elif row.fault:
                done[key] = Done(Answer("refused", refusal=Refusal(row.fault[1], row.fault[2])))
            elif places[0] in unneeded:
                done[key] = Done(Answer("equal"))
            else:
                going[key] = places[0]
        if not going:
            return done
        self.ledger.context.check_lease()
        written = [links[place] for place in going.values()]
        self.ledger.kept.about_rows([by_key[key] for key in going], written)
        answers = self.writer.update(written, values.take(list(going.values())))
        done |= {key: Done(answer) for key, answer in zip(going, answers, strict=True)}
        sent = {
            links[place]: key
            for (key, place), answer in zip(going.items(), answers, strict=True)
            if answer.effect == "modified" and judged[place].fingerprint == by_key[key].fingerprint
        }
        for link, fingerprint in self._stamped(before, list(sent), watch).items():
            done[sent[link]] = done[sent[link]]._replace(fingerprint=fingerprint)
        return done

    def _judged(self, mapper: Mapper, fields: Mapping[str, Field]) -> tuple[list[_Judged], pa.Table]:
        written = written_values(mapper, fields) if fields else {}
        fault = first_of([fault for value in written.values() for fault in value.faults])
        asked = ["__key", "__verdict = 'excluded'", "__fingerprint", fault, *(it.column for it in written.values())]
        listed = ", ".join(f"{sql} AS c{number}" for number, sql in enumerate(asked))
        found = table(self._engine, f"SELECT {listed} FROM {mapper.values.query.giving(listed)} ORDER BY __row")
        judged = list(map(_Judged, *(column.to_pylist() for column in found.columns[:4])))
        return judged, marked(pa.table(dict(zip(written, found.columns[4:], strict=True))), written)

    def _equal(self, before: Batch, values: pa.Table) -> set[int]:
        """A database sees to this itself."""
        if isinstance(self.writer, Proving):
            return set()
        fields = list(self.fields.values())
        held, wanted = (cells(self._engine, rows.select(self._written), fields) for rows in (before.rows, values))
        pairs = enumerate(zip(held, wanted, strict=True))
        return {place for place, (old, new) in pairs if all(equal(old[name], new[name]) for name in new)}

    def _stamped(self, before: Batch, links: Sequence[str], watch: Watch) -> dict[str, int]:
        """The new fingerprints of the records in which the source has noted the write, and nothing else has changed.

        A transaction shows what the write itself has changed. Elsewhere, only a field's name tells that.
        """
        exact = watch.is_sure and isinstance(self.writer, Proving) and self.writer.all_or_nothing() is not None
        stamps = {name for name in self._inputs if exact or echo.is_named_as_stamp(name, self._cursor)}
        old = _by_link(before) if stamps or self._holders else {}
        links = [link for link in links if old and not (exact and not self._moved(old[link], watch.seen[link]))]
        if not links:
            return {}
        after = self.writer.fetch(links, self._read)
        echoes = {
            link: self._moved(old[link], new)
            for link, new in _by_link(after).items()
            if not (exact and watch.overtaken(link))
            and all(name in stamps and echo.ticked(old[link][name], new[name]) for name in self._moved(old[link], new))
        }
        if not echoes:
            return {}
        self.stamped.update(self._holders, *echoes.values())
        with self._mapped(after) as mapper:
            rows = zip(after.rows[LINK].to_pylist(), self._judged(mapper, {})[0], strict=True)
        return {link: row.fingerprint for link, row in rows if link in echoes}

    def _moved(self, old: Values, new: Values) -> list[str]:
        return [name for name in self._inputs if self._compared(name, old) != self._compared(name, new)]

    def _compared(self, name: str, row: Values) -> str:
        return repr(echo.beside(self._written, name, row.get(name)) if name in self._holders else row.get(name))

    @contextmanager
    def _mapped(self, batch: Batch) -> Iterator[Mapper]:
        """These rows stand in for the source."""
        folder, staged = self.ledger.context.workdir / new_uid(), self.staged
        spool = Spool(folder)
        spool.add(replace(batch, rows=batch.rows.drop_columns([LINK]), fields=batch.fields[:-1]))
        add_unread(spool, [field.name for field in staged.spool.fields])
        spool.flush()
        self._engine.register(STAGED, spool)
        try:
            yield self.mapper_for(replace(staged, spool=spool, read=spool.size, in_full=False, lacking={}))
        finally:
            self._engine.register(STAGED, staged.spool)
            shutil.rmtree(folder)


def _places(judged: Sequence[_Judged], wanted: Mapping[str, Entry]) -> dict[str, list[int]]:
    """Each key's rows. As in the plan, a selected row wins over those that are not."""
    places: dict[str, list[int]] = defaultdict(list)
    for place, row in enumerate(judged):
        if row.key is not None and row.key in wanted:
            places[row.key].append(place)
    return {key: [place for place in own if not judged[place].excluded] or own for key, own in places.items()}


def _has_moved_on(entry: Entry, row: _Judged) -> bool:
    return entry.status == "synced" and row.fingerprint != entry.fingerprint


def _by_link(batch: Batch) -> dict[str, Values]:
    return {row[LINK]: row for row in batch.rows.to_pylist()}
