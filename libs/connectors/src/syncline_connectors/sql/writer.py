"""The writer of every SQL database. One refused row fails alone, and a row's children share its fate."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from typing import Generic

import pyarrow as pa

from syncline_connectors.errors import TransientError
from syncline_connectors.fields import Description, Field
from syncline_connectors.kit.records.isolation import Refused, as_answers, as_refusals
from syncline_connectors.protocol import LINK, Answer, Batch, Refusal
from syncline_connectors.proving import NO_WITNESS
from syncline_connectors.sql.attempts import each, each_within, transaction
from syncline_connectors.sql.children import ChildTable
from syncline_connectors.sql.recording import Recording
from syncline_connectors.sql.table import Cursor, Table
from syncline_connectors.sql.watching import Pin, WatchedWrite, by_link, no_pin
from syncline_connectors.watching import Watch

Write = Callable[[Cursor, Sequence[str], pa.Table, pa.Table], Sequence[Answer]]
_UNLINKED = Refusal("The new row's key cannot be told, so its children could not refer to it. Map the key.")


class SqlWriter(Generic[Cursor]):
    def __init__(self, table: Table[Cursor], pin: Pin = no_pin, recording: Recording | None = None) -> None:
        self._pin, self._watch, self._recording = pin, Watch(), recording
        self._table, self.description = table, table.description
        self._children: dict[str, ChildTable[Cursor]] = {}
        self._child_fields: dict[str, Sequence[str]] = {}
        self._within: list[Cursor] = []
        """The cursor of `all_or_nothing`, while that lasts."""

    def describe_child(self, name: str) -> Description:
        with self._table.transaction(writes=False) as cursor:
            return self._table.other(cursor, name).description

    def adopt(self, name: str, parent: Sequence[str], fields: Sequence[str], key: Sequence[str] = ()) -> None:
        with self._table.transaction(writes=False) as cursor:
            self._children[name] = ChildTable(name, self._table.other(cursor, name), parent, self._table, key)
            if self._recording:
                self._recording.adopt(cursor, name, parent)
        self._child_fields[name] = fields

    def watch(self, fields: Sequence[str]) -> Watch:
        self._watch = Watch(fields, is_sure=self._table.rolls_back)
        return self._watch

    def find(self, match: pa.Table) -> Sequence[Sequence[str] | Refusal]:
        return each(self._table, match, self._table.find, as_refusals, writes=False)

    def fetch(self, links: Sequence[str], fields: Sequence[str]) -> Batch:
        own = [name for name in fields if name not in self._children]
        with self._table.transaction(writes=False) as cursor:
            batch = self._table.fetch(cursor, links, own)
            rows, described = batch.rows, list(batch.fields)
            for place, name in enumerate(fields):
                if child := self._children.get(name):
                    lists = child.fetch(cursor, rows[LINK].to_pylist(), self._child_fields[name])
                    rows = rows.add_column(place, name, lists)
                    described.insert(place, Field(name=name, kind="any"))
        if self._watch.fields and set(self._watch.fields) <= set(own):
            for link, values in by_link(batch).items():
                self._watch.read(link, values)
        return Batch(rows, described, batch.origin)

    def create(self, rows: pa.Table, tokens: Sequence[str]) -> Sequence[Answer]:
        (own, children), watched = self._apart(rows), WatchedWrite(self._table, self._watch, self._pin)

        def create(cursor: Cursor, some: range) -> list[Sequence[Answer]]:
            answers = self._table.insert(cursor, _some(own, some))
            for name, child in children.items():
                links = [answer.link for answer in answers if answer.link is not None]
                if len(links) < len(answers):
                    raise Refused(_UNLINKED)
                # An earlier row with this key may have left its children behind.
                child.clear(cursor, links)
                child.fill(cursor, links, _some(rows, some)[name])
            if self._recording:
                self._recording.create(cursor, some, _some(rows, some), answers)
            return [watched.noting(cursor, answers)]

        return watched.ended(_joined(each(self._table, range(len(tokens)), create, _refused)))

    def prove(self, links: Sequence[str], witness: pa.Table) -> Sequence[Answer]:
        def prove(cursor: Cursor, some: range) -> Sequence[Answer]:
            return self._look(cursor, links[some.start : some.stop], _some(witness, some))

        return each(self._table, range(len(links)), prove, as_answers, writes=False)

    def holds_items(self, links: Sequence[str], lists: pa.Table, fields: Sequence[str]) -> list[bool]:
        child = self._children[lists.column_names[0]]

        def holds(cursor: Cursor, some: range) -> list[bool]:
            return child.holds(cursor, links[some.start : some.stop], _some(lists, some)[0], fields)

        return each(self._table, range(len(links)), holds, lambda some, _: [False] * len(some), writes=False)

    def update(self, links: Sequence[str], rows: pa.Table, witness: pa.Table = NO_WITNESS) -> Sequence[Answer]:
        def update(cursor: Cursor, these: Sequence[str], given: pa.Table, expected: pa.Table) -> Sequence[Answer]:
            own, children = self._apart(given)
            cleared = self._clear(cursor, [each for each in children.values() if not each.item_key], these, expected)
            self._require_free_links(cursor, these, own)
            answers = self._table.update(cursor, these, own, expected)
            _require_all_proven(these, answers, cleared)
            self._require_distinct_links(cursor, these, answers)
            return _with_children(cursor, children, these, given, answers) if children else answers

        return self._write(links, rows, witness, self._recorded(update))

    def delete(self, links: Sequence[str], witness: pa.Table = NO_WITNESS) -> Sequence[Answer]:
        def delete(cursor: Cursor, these: Sequence[str], _: pa.Table, expected: pa.Table) -> list[Answer]:
            cleared = self._clear(cursor, list(self._children.values()), these, expected)
            answers = self._table.delete(cursor, these, expected)
            _require_all_proven(these, answers, cleared)
            return answers

        return self._write(links, pa.table({LINK: links}), witness, self._recorded(delete, removes=True))

    def all_or_nothing(self) -> AbstractContextManager[None] | None:
        return self._transaction() if self._table.has_transactions else None

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._watch.undone_on_error(), transaction(self._table) as cursor:
            self._within = [cursor]
            try:
                yield
            finally:
                self._within = []

    def _recorded(self, write: Write[Cursor], *, removes: bool = False) -> Write[Cursor]:
        if (recording := self._recording) is None:
            return write
        return lambda cursor, links, rows, witness: recording.change(
            cursor, links, None if removes else rows, lambda: write(cursor, links, rows, witness)
        )

    def _write(self, links: Sequence[str], rows: pa.Table, witness: pa.Table, write: Write[Cursor]) -> Sequence[Answer]:
        """A watch stands in for the witness, since it covers more."""
        watched = WatchedWrite(self._table, self._watch, self._pin)

        def piece(cursor: Cursor, some: range) -> list[Sequence[Answer]]:
            these, given = links[some.start : some.stop], _some(rows, some)
            if not self._watch.fields:
                return [write(cursor, these, given, _some(witness, some))]

            def unedited(going: list[int], pinned: pa.Table) -> Sequence[Answer]:
                return write(cursor, [these[n] for n in going], given.take(going), pinned)

            return [watched.unless_edited(cursor, these, unedited)]

        if self._within:
            return watched.ended(_joined(each_within(self._table, self._within[0], range(len(links)), piece, _refused)))
        return watched.ended(_joined(each(self._table, range(len(links)), piece, _refused)))

    def _look(self, cursor: Cursor, links: Sequence[str], witness: pa.Table) -> Sequence[Answer]:
        return self._table.update(cursor, links, pa.table({"link": pa.nulls(len(links))}).select([]), witness)

    def _clear(
        self, cursor: Cursor, children: Sequence[ChildTable[Cursor]], links: Sequence[str], witness: pa.Table
    ) -> set[str]:
        """Deletes the children of these rows, but not a stranger's. Returns the links of those rows."""
        if not children:
            return set()
        if witness.num_columns:
            answers = self._look(cursor, links, witness)
            links = [link for link, answer in zip(links, answers, strict=True) if answer.effect != "changed"]
        for child in children if links else ():
            child.clear(cursor, links)
        return set(links)

    def _require_distinct_links(self, cursor: Cursor, links: Sequence[str], answers: Sequence[Answer]) -> None:
        """Without a primary key, nothing else keeps a row from moving to another row's link."""
        if self.description.primary_key:
            return
        moved = {a.link for link, a in zip(links, answers, strict=True) if a.link is not None and a.link != link}
        if moved and self._table.fetch(cursor, list(moved), []).rows.num_rows > len(moved):
            raise Refused(self._table.key.taken)

    def _require_free_links(self, cursor: Cursor, links: Sequence[str], rows: pa.Table) -> None:
        """The same beforehand, where a statement cannot be undone."""
        names = self._table.key.names
        if not (self._table.rolls_back or self.description.primary_key) and set(names) <= set(rows.column_names):
            found = self._table.find(cursor, rows.select(names))
            if any(set(others) - {link} for link, others in zip(links, found, strict=True)):
                raise Refused(self._table.key.taken)

    def _apart(self, rows: pa.Table) -> tuple[pa.Table, dict[str, ChildTable[Cursor]]]:
        children = {name: child for name, child in self._children.items() if name in rows.column_names}
        return rows.drop_columns(list(children)), children


def _with_children(
    cursor: Cursor,
    children: Mapping[str, ChildTable[Cursor]],
    links: Sequence[str],
    rows: pa.Table,
    answers: Sequence[Answer],
) -> list[Answer]:
    """Writes those of the rows that were updated. A row counts as modified if one of its children may be."""
    now = [answer.link for answer in answers]
    given_up = list({link for link, new in zip(links, now, strict=True) if new is not None}.difference(now))
    changed: set[str | None] = set()
    for name, child in children.items():
        if child.item_key:
            if given_up:
                child.clear(cursor, given_up)
            changed.update(child.merge(cursor, now, rows[name]))
        else:
            child.fill(cursor, now, rows[name])
            changed.update(now)
    return [a._replace(effect="modified") if a.effect == "equal" and a.link in changed else a for a in answers]


def _require_all_proven(links: Sequence[str], answers: Sequence[Answer], cleared: set[str]) -> None:
    if cleared and any(
        answer.effect == "changed" and link in cleared for link, answer in zip(links, answers, strict=True)
    ):
        raise TransientError("Another program changed a row while its children were being replaced.")


def _some(rows: pa.Table, some: range) -> pa.Table:
    return rows.slice(some.start, len(some))


def _refused(some: range, refusal: Refusal) -> list[Sequence[Answer]]:
    return [as_answers(some, refusal)]


def _joined(pieces: Sequence[Sequence[Answer]]) -> Sequence[Answer]:
    """Answers in columns stay so, unless a row was refused."""
    return pieces[0] if len(pieces) == 1 else list(chain(*pieces))
