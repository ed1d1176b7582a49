"""The writer of every API that keeps records. A `RecordStore` supplies the calls."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import pyarrow as pa

from syncline_common.codes import RecordCode
from syncline_connectors.errors import ConnectionFailed, QuotaExhausted, TransientError, UnreadableSource
from syncline_connectors.fields import Description, Field
from syncline_connectors.json_records import Tabulator, records_of
from syncline_connectors.kit.http.faults import Broken
from syncline_connectors.kit.names import spelled_as_in
from syncline_connectors.kit.records.calls import answered, refused, unconfirmed, write_each
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.records.matching import Found, Record
from syncline_connectors.kit.records.nesting import picked
from syncline_connectors.protocol import LINK, Answer, Batch, Refusal
from syncline_connectors.watching import Watch

Write = Literal["create", "update", "delete"]


class Rejected(UnreadableSource):
    """The system has turned a whole call away for what it carried."""


@dataclass(frozen=True)
class Item:
    record: Record
    link: str | None = None
    token: str = ""
    around: Record | None = None
    """The counterpart's objects of which the record has only some members."""
    tag: str | None = None
    """The ETag that the counterpart must still have."""


def refusal_of(message: str, item: Item) -> Answer:
    """It blames a field if the API's message names exactly one."""
    said = message.partition(": ")[2]
    words = {*re.findall(r"\w+", said), *re.findall(r"\w+(?:\.\w+)+", said)}
    named = [name for name in item.record if name in words]
    return refused(message, named[0] if len(named) == 1 else None)


class Calls(NamedTuple):
    """How some records are written."""

    send: Callable[[Sequence[Item]], Sequence[Answer]]
    """An answer for each item. Raises Rejected, or what a session raises."""
    size: int = 1
    """The most records in one call."""
    halvings: int | None = None
    """How often a call that fails as a whole is halved. None: its records are sent one by one."""
    atomic: bool = True
    """A call that is rejected has stored nothing."""


class RecordStore(ABC):
    """One object of an API."""

    description: Description
    concurrency: int

    @abstractmethod
    def find(self, wanted: Sequence[Record]) -> Sequence[Found | Refusal]:
        """For each row, the records that have its values."""

    @abstractmethod
    def fetch(self, links: Sequence[str], fields: Sequence[str]) -> Found:
        """Those that exist, with at least these fields."""

    @abstractmethod
    def plan(self, write: Write, items: Sequence[Item], match: Sequence[str]) -> Sequence[Item | Answer]:
        """For each item, what to send, or its answer if it needs no call."""

    @abstractmethod
    def calls(self, write: Write, items: Sequence[Item]) -> Calls: ...

    def outgoing(self, record: Record) -> Record:
        """A mapped record as the system would hold it."""
        return record

    def checked_deletions(self, links: Sequence[str], answers: list[Answer]) -> list[Answer]:
        return answers

    def watch(self, fields: Sequence[str]) -> Watch:
        """See `Watching`. By default, no write is conditional."""
        return Watch()


class StoreWriter:
    def __init__(self, store: RecordStore, match: Sequence[str]) -> None:
        self._store, self.description, self.watch = store, store.description, store.watch
        self._match = spelled_as_in(store.description, match)

    def find(self, match: pa.Table) -> Sequence[Sequence[str] | Refusal]:
        answers = self._store.find(self._records(match))
        return [found if isinstance(found, Refusal) else list(found) for found in answers]

    def fetch(self, links: Sequence[str], fields: Sequence[str]) -> Batch:
        records = [picked(record, fields) | {LINK: link} for link, record in self._fetched(links, fields).items()]
        declared = {field.name: field.kind for field in self.description.fields if field.name in fields}
        batch, origin = Tabulator(declared).batch(records, ""), self.description.name
        if batch.bad_rows:
            raise UnreadableSource(f"{origin} holds a value that cannot be read. {batch.bad_rows[0].message}")
        names, kinds = [*fields, LINK], {field.name: field for field in batch.fields}
        rows = batch.rows.select(names) if records else pa.table({name: pa.array([], pa.string()) for name in names})
        return Batch(rows, [kinds.get(name, Field(name=name)) for name in names], origin)

    def create(self, rows: pa.Table, tokens: Sequence[str]) -> Sequence[Answer]:
        return self.write("create", [Item(r, token=t) for r, t in zip(self._records(rows), tokens, strict=True)])

    def update(self, links: Sequence[str], rows: pa.Table) -> Sequence[Answer]:
        return self.write("update", [Item(r, link) for r, link in zip(self._records(rows), links, strict=True)])

    def delete(self, links: Sequence[str]) -> Sequence[Answer]:
        return self._store.checked_deletions(links, self.write("delete", [Item({}, link) for link in links]))

    def write(self, write: Write, items: Sequence[Item]) -> list[Answer]:
        return answered(self._store.plan(write, items, self._match), partial(self._send, write))

    def _fetched(self, links: Sequence[str], fields: Sequence[str]) -> Found:
        return self._store.fetch(links, fields)

    def _records(self, rows: pa.Table) -> list[Record]:
        return list(map(self._store.outgoing, records_of(rows, self.description.fields)))

    def _send(self, write: Write, items: Sequence[Item]) -> list[Answer]:
        calls = self._store.calls(write, items)
        # The creations that a failed call may have stored, by their places. They are not sent again.
        settled: dict[int, Answer] = {}

        def attempt(places: Sequence[int]) -> list[Answer]:
            due = {place: items[place] for place in places if place not in settled}
            try:
                sent = dict(zip(due, calls.send(list(due.values())) if due else (), strict=True))
            except (Rejected, Broken) as fault:
                rejected = isinstance(fault, Rejected)
                if len(due) == 1:
                    (item,) = due.values()
                    sent = dict.fromkeys(due, refusal_of(str(fault), item) if rejected else unconfirmed(str(fault)))
                else:
                    if write == "create" and not (rejected and calls.atomic):
                        settled.update(self._stored(due, fault))
                    code = RecordCode.REFUSED if rejected else RecordCode.DESTINATION_UNAVAILABLE
                    raise Refused(Refusal(str(fault), code=code)) from None
            return [sent.get(place) or settled[place] for place in places]

        def failed(places: Sequence[int], why: Refusal) -> list[Answer]:
            if why.code == RecordCode.DESTINATION_UNAVAILABLE:
                return [unconfirmed(why.message)] * len(places)
            return [refusal_of(why.message, items[place]) for place in places]

        answers = write_each(attempt, range(len(items)), self._store.concurrency, calls.size, failed, calls.halvings)
        return [settled.get(place, answer) for place, answer in enumerate(answers)]

    def _stored(self, items: dict[int, Item], fault: Exception) -> dict[int, Answer]:
        """The answers for those that a failed call has created, or may have."""
        doubt = unconfirmed(f"Its batch failed. {fault}")
        can_find = self._match and self.description.can_find
        rows = {place: {name: item.record.get(name) for name in self._match} for place, item in items.items()}
        asked = {place: row for place, row in rows.items() if can_find and None not in row.values()}
        # Where nothing can be looked up, only a rejection is reason enough to send a record again.
        answers = {} if isinstance(fault, Rejected) else {place: doubt for place in items if place not in asked}
        try:
            found = self._store.find(list(asked.values()))
        except (TransientError, ConnectionFailed, QuotaExhausted):
            return dict.fromkeys(items, doubt)
        return answers | {
            place: Answer("created", next(iter(there))) if isinstance(there, dict) and len(there) == 1 else doubt
            for place, there in zip(asked, found, strict=True)
            if there
        }
