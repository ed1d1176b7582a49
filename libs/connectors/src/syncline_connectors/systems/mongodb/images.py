"""Documents and their fields as BSON, in base64. A field that a document lacks is NULL.

A server on its own has no transactions and no locks. So a write is conditional on what was read, and one that has to
be taken back is followed by its opposite.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from typing import Any, Self

import bson
import pyarrow as pa
from pymongo import DeleteOne, InsertOne, UpdateOne
from pymongo.collection import Collection
from pymongo.errors import BulkWriteError

from syncline_connectors.errors import TransientError
from syncline_connectors.images import NO_ROWS, WHOLE, Keep, Reference, Row, Step, TableChange, image_of_rows
from syncline_connectors.json_records import MISSING
from syncline_connectors.kit.records.isolation import Refused, sliced
from syncline_connectors.kit.records.links import DROPPED
from syncline_connectors.systems.mongodb.catalog import ID
from syncline_connectors.systems.mongodb.client import Document
from syncline_connectors.systems.mongodb.refusals import refusal_for
from syncline_connectors.systems.mongodb.values import as_read, decoded, encoded

_AT_ONCE = 2_000
Opposites = list[list[Any]]
"""Of a transaction's writes so far."""


def _text(value: object) -> str | None:
    return None if value is MISSING else b64encode(encoded(value)).decode()


def _value(text: str | None) -> Any:
    return MISSING if text is None else decoded(b64decode(text))


def _image(documents: Iterable[tuple[int, Mapping[str, Any]]], names: Sequence[str]) -> pa.Table:
    """The server puts the id first."""
    return image_of_rows(
        names,
        [
            (owner, *(_text({ID: each[ID], **each} if name == WHOLE else each.get(name, MISSING)) for name in names))
            for owner, each in documents
        ],
    )


class MongoRecording:
    """Each method is called just before the write. Documents come by their places in the call."""

    def __init__(self, name: str, match: Sequence[str], keep: Keep, *, linked: bool = True) -> None:
        self._name, self._match, self._keep, self._linked = name, match, keep, linked

    def create(self, documents: Mapping[int, Document], count: int, written: Sequence[str]) -> None:
        change = TableChange(self._name, [ID], NO_ROWS, _image(documents.items(), [ID, WHOLE]))
        self._keep(Step([change], range(count) if self._linked else None, written, self._match))

    def update(
        self,
        links: Sequence[str],
        stored: Mapping[int, Document],
        changes: Mapping[int, Document],
        written: Sequence[str],
    ) -> None:
        names = list(dict.fromkeys([ID, *written]))
        after = _image(((row, stored[row] | changed) for row, changed in changes.items()), names)
        change = TableChange(self._name, [ID], _image(((row, stored[row]) for row in changes), names), after)
        self._keep(Step([change], links, written, self._match))

    def delete(self, links: Sequence[str], documents: Mapping[int, Document]) -> None:
        names = list(dict.fromkeys([ID, WHOLE, *self._match]))
        self._keep(
            Step([TableChange(self._name, [ID], _image(documents.items(), names), NO_ROWS)], links, (), self._match)
        )

    def empty(self, documents: Iterator[Document]) -> None:
        numbered = enumerate(documents)
        while some := list(islice(numbered, _AT_ONCE)):
            self._keep(Step([TableChange(self._name, (), _image(some, [ID, WHOLE]), NO_ROWS)], None))


class MongoImages:
    is_readable = True

    def __init__(self, collection: Collection[Document], classed_errors: Callable[[], AbstractContextManager[None]]):
        self._collection, self._classed_errors, self.name = collection, classed_errors, collection.name
        self.columns, self.address, self.stamps = [ID, WHOLE], [ID], list[str]()

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[Opposites]:
        opposites: Opposites = []
        with self._classed_errors():
            try:
                yield opposites
            except Exception:
                for operations in reversed(opposites):
                    with suppress(BulkWriteError):
                        self._collection.bulk_write(operations, ordered=False)
                raise

    def other(self, cursor: Opposites, name: str) -> Self:
        return self

    def has(self, column: str) -> bool:
        return True

    def references(self, cursor: Opposites) -> Sequence[Reference]:
        return ()

    def read(self, cursor: Opposites, by: pa.Table | None, columns: Sequence[str], *, lock: bool = False) -> pa.Table:
        if by is None:
            return _image(((0, each) for each in self._collection.find()), columns)
        names, places = by.column_names, dict[tuple[str | None, ...], list[int]]()
        for place, row in enumerate(by.to_pylist()):
            if None not in row.values():
                places.setdefault(tuple(row.values()), []).append(place)
        found, projection = [], None if WHOLE in columns else [ID, *names, *columns]
        for some in sliced(list(places), _AT_ONCE):
            wanted = [{name: {"$eq": _value(text)} for name, text in zip(names, texts, strict=True)} for texts in some]
            by_id = names == [ID] and not any(isinstance(each[ID]["$eq"], dict) for each in wanted)
            query = {ID: {"$in": [each[ID]["$eq"] for each in wanted]}} if by_id else {"$or": wanted}
            for document in self._collection.find(query, projection):
                texts = tuple(_text(document.get(name, MISSING)) for name in names)
                found += [(place, document) for place in places.get(texts, ())]
        return _image(found, columns)

    def spelled(self, cursor: Opposites, given: pa.Table) -> pa.Table:
        raise AssertionError("what a document will be is known before it is written")

    def insert(self, cursor: Opposites, rows: pa.Table) -> None:
        documents = list(map(_value, rows[WHOLE].to_pylist()))
        there = {row[ID] for row in self.read(cursor, rows.select([ID]), [ID]).to_pylist()}
        new = [each for each in documents if _text(each[ID]) not in there]
        self._write(cursor, list(map(InsertOne, documents)), [DeleteOne(_exactly(each)) for each in new])

    def update(self, cursor: Opposites, address: Sequence[str], was: pa.Table, rows: pa.Table) -> None:
        pairs = [
            (_value(old[ID]), {name: _value(old[name]) for name in new}, {name: _value(new[name]) for name in new})
            for old, new in zip(was.to_pylist(), rows.to_pylist(), strict=True)
        ]
        self._write(cursor, [_moving(*pair) for pair in pairs], [_moving(id, new, old) for id, old, new in pairs])

    def delete(self, cursor: Opposites, address: Sequence[str], was: pa.Table) -> None:
        documents = list(map(_value, was[WHOLE].to_pylist()))
        self._write(cursor, [DeleteOne(_exactly(each)) for each in documents], list(map(InsertOne, documents)))

    def shown(self, row: Row) -> dict[str, Any]:
        fields = _value(row[WHOLE]) if row.get(WHOLE) else {name: _value(text) for name, text in row.items()}
        return {name: _plain(value) for name, value in fields.items()}

    def _write(self, cursor: Opposites, operations: list[Any], opposites: list[Any]) -> None:
        if not operations:
            return
        cursor += [opposites] if opposites else []
        try:
            done = self._collection.bulk_write(operations, ordered=False)
        except BulkWriteError as error:
            if unsure := error.details["writeConcernErrors"]:
                raise TransientError(f"MongoDB did not confirm the write: {unsure[0]['errmsg']}") from None
            raise Refused(refusal_for(error.details["writeErrors"][0])) from None
        if done.inserted_count + done.matched_count + done.deleted_count < len(operations):
            raise Refused(DROPPED)


def _exactly(document: Document) -> Document:
    return {ID: {"$eq": document[ID]}, "$expr": {"$eq": ["$$ROOT", {"$literal": document}]}}


def _moving(identity: object, old: Document, new: Document) -> UpdateOne:
    same = [{"$eq": [f"${name}", "$$REMOVE" if it is MISSING else {"$literal": it}]} for name, it in old.items()]
    operators = {
        "$set": {name: value for name, value in new.items() if value is not MISSING},
        "$unset": {name: "" for name, value in new.items() if value is MISSING},
    }
    return UpdateOne({ID: {"$eq": identity}, "$expr": {"$and": same}}, {op: it for op, it in operators.items() if it})


def _plain(value: object) -> object:
    if value is MISSING or value is None or type(value) in (bool, int):
        return None if value is MISSING else value
    try:
        return as_read(value)[1]
    except (ValueError, TypeError, bson.errors.BSONError):
        return repr(value)
