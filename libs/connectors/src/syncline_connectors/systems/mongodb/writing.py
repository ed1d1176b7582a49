"""Writes a chunk as one unordered bulk, in which the server refuses each document alone."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import repeat
from typing import Any

import bson
import pyarrow as pa
from bson import Timestamp
from bson.errors import InvalidDocument
from pymongo import DeleteOne, InsertOne, UpdateOne
from pymongo.errors import BulkWriteError

from syncline_common.codes import RecordCode
from syncline_connectors.errors import InvalidTask, TransientError
from syncline_connectors.fields import BSON, Description, Field
from syncline_connectors.json_records import MISSING
from syncline_connectors.kit.records.isolation import sliced
from syncline_connectors.kit.records.lists import Adopted
from syncline_connectors.protocol import LINK, Answer, Batch, Refusal
from syncline_connectors.proving import NO_WITNESS
from syncline_connectors.systems.mongodb.catalog import ID, Described
from syncline_connectors.systems.mongodb.client import TEMPORARY, Document
from syncline_connectors.systems.mongodb.images import MongoRecording
from syncline_connectors.systems.mongodb.lists import as_written, merged
from syncline_connectors.systems.mongodb.refusals import refusal_for
from syncline_connectors.systems.mongodb.tabulating import Tabulator
from syncline_connectors.systems.mongodb.values import (
    comparable,
    decoded,
    encoded,
    ids_of,
    link_of,
    suits,
    to_store,
    with_json_within,
)
from syncline_connectors.watching import Watch

LARGEST_DOCUMENT = 16 * 2**20 - 1024
VALUES_AT_ONCE = 2_000
_FILLED_IN = "is an empty timestamp, which MongoDB would replace with the present time"
_AMBIGUOUS = Refusal("Several documents have an _id that is spelled so.", ID, RecordCode.AMBIGUOUS_MATCH)
_LIST_EDITED = Refusal("Another program changed the list meanwhile.", code=RecordCode.DESTINATION_UNAVAILABLE)
_OTHER_TYPE = Refusal(
    'A document has these match values, but as a number where the record has text, or the reverse, as 7 and "7". '
    "A new one would be its duplicate. Give the field the documents' type, in source.types or the mapping.",
    code=RecordCode.AMBIGUOUS_MATCH,
)


class MongoWriter:
    def __init__(
        self,
        described: Described,
        classed_errors: Callable[[], AbstractContextManager[None]],
        recording: MongoRecording | None = None,
    ) -> None:
        self._recording = recording
        self._collection, self.description = described.collection, described.description
        self._has_collation, self._classed_errors = described.has_collation, classed_errors
        self._fields = {field.name: field for field in self.description.fields}
        self._watch = Watch()
        self._lists: dict[str, Adopted] = {}

    def describe_child(self, name: str) -> Description:
        return Description(name=_storable_name(name), fields=[], open_ended=True)

    def adopt(self, name: str, parent: Sequence[str], fields: Sequence[str], key: Sequence[str] = ()) -> None:
        self._lists[name] = Adopted(parent, [_storable_name(field) for field in fields], key)

    def watch(self, fields: Sequence[str]) -> Watch:
        self._watch = Watch(fields, is_sure=True)
        return self._watch

    def find(self, match: pa.Table) -> Sequence[Sequence[str] | Refusal]:
        names = match.column_names
        given = [row if isinstance(row, Refusal) else dict.fromkeys(names) | row for row in self._documents(match)]
        asked = [row for row in given if not isinstance(row, Refusal) and None not in row.values()]
        links: dict[Hashable, list[str]] = defaultdict(list)

        def key(row: Document) -> Hashable:
            return tuple(link_of(row[ID]) if n == ID else comparable(row.get(n), exactly=False) for n in names)

        def spelling(row: Document) -> Hashable:
            return tuple(comparable(_forms(row.get(name))[-1], exactly=False) for name in names)

        def select(rows: Sequence[Document], *, alike: bool = False) -> list[Document]:
            wanted = {
                name: [form for row in rows for form in (_forms(row[name]) if alike else [row[name]])] for name in names
            }
            wanted |= {ID: [each for row in rows for each in ids_of(link_of(row[ID]))]} if ID in names else {}
            # $in would read a document whose first key starts with $ as an operator, and $eq does not.
            nested = any(isinstance(value, dict) for values in wanted.values() for value in values)
            literal = {"$or": [{name: {"$eq": row[name]} for name in names} for row in rows]}
            return list(self._collection.find(literal if nested else {n: {"$in": v} for n, v in wanted.items()}, names))

        distinct = list({key(row): row for row in asked}.values())
        with self._classed_errors():
            if self._has_collation:
                links |= {key(row): [link_of(found[ID]) for found in select([row])] for row in distinct}
            near = {link_of(d[ID]): d for some in sliced(distinct, VALUES_AT_ONCE) for d in select(some, alike=True)}
        for identity, found in () if self._has_collation else near.items():
            links[key(found)].append(identity)
        spelled = set(map(spelling, near.values()))

        def answer(row: Document) -> Sequence[str] | Refusal:
            return [] if None in row.values() else links[key(row)] or (_OTHER_TYPE if spelling(row) in spelled else [])

        return [row if isinstance(row, Refusal) else answer(row) for row in given]

    def fetch(self, links: Sequence[str], fields: Sequence[str]) -> Batch:
        documents = [
            {name: document.get(name) for name in fields} | {LINK: link}
            for link, found in self.held(links, fields).items()
            for document in found
        ]
        for document in documents if set(self._watch.fields) <= set(fields) else ():
            self._watch.read(str(document[LINK]), document)
        for name in self._lists.keys() & set(fields):
            documents = [each | {name: as_written(each[name], self._lists[name].fields)} for each in documents]
        wanted = [*(self._fields.get(name, Field(name=name, kind="any")) for name in fields), Field(name=LINK)]
        return Tabulator(wanted, self.description.name).batch(documents)[0]

    def create(self, rows: pa.Table, tokens: Sequence[str]) -> Sequence[Answer]:
        answers, new, documents = [], {}, list(self._documents(rows))
        for row, document in enumerate(documents):
            if isinstance(document, Refusal):
                answers.append(Answer("refused", refusal=document))
                continue
            identity = bson.ObjectId() if document.get(ID) is None else document[ID]
            new[row] = document | {ID: identity}
            answers.append(Answer("created", link_of(identity)))
        if self._recording and new:
            self._recording.create(new, len(rows), rows.column_names)
        written = self._write({row: InsertOne(document) for row, document in new.items()}, answers)
        for answer, document in zip(written, documents, strict=True):
            if answer.link and not isinstance(document, Refusal):
                self._watch.wrote(answer.link, document)
        return written

    def prove(self, links: Sequence[str], witness: pa.Table) -> Sequence[Answer]:
        proven = self._proven(links, [], witness)
        return [p if isinstance(p, Answer) else Answer("equal", link) for link, p in zip(links, proven, strict=True)]

    def update(self, links: Sequence[str], rows: pa.Table, witness: pa.Table = NO_WITNESS) -> Sequence[Answer]:
        answers, operations, changes = [], {}, {}
        exact = [column.name for column in rows.schema if _carries_bson(column)]
        proven = self._proven(links, rows.column_names, witness)
        keyed = {name: own.key for name, own in self._lists.items() if own.key and name in rows.column_names}
        for row, (link, stored, given) in enumerate(zip(links, proven, self._documents(rows), strict=True)):
            if isinstance(given, Refusal):
                answers.append(Answer("refused", refusal=given))
            elif isinstance(stored, Answer):
                answers.append(stored)
            else:
                lists = {name: merged(given[name] or [], stored.get(name), key) for name, key in keyed.items()}
                changed = _differing(given | lists, stored, link, exact)
                answers.append(Answer("modified" if changed else "equal", link))
                if changed:
                    operations[row], changes[row] = (
                        UpdateOne(self._as_found(stored, witness, keyed), _operators(changed)),
                        changed,
                    )
        if self._recording and changes:
            found = {row: each for row, each in enumerate(proven) if isinstance(each, dict)}
            self._recording.update(links, found, changes, rows.column_names)
        written = self._write(operations, answers)
        # A bulk's reply only counts, so a document that was deleted or edited in between is told by looking again.
        guarded = [*witness.column_names, *self._watch.fields]
        still = self.held([links[row] for row in operations], [*rows.column_names, *guarded])
        for row, changed in changes.items():
            after, before = still[links[row]], proven[row]
            if written[row].effect == "modified" and not after:
                written[row] = Answer("absent")
            elif written[row].effect == "modified" and _differing(
                changed, after[0], links[row], [name for name in exact if name in changed]
            ):
                assert not isinstance(before, Answer)
                written[row] = written[row] if _agree(before, after[0], guarded) else Answer("changed")
                if written[row].effect == "modified" and keyed:
                    written[row] = Answer("unconfirmed", refusal=_LIST_EDITED)
            elif written[row].effect == "modified":
                self._watch.wrote(links[row], dict.fromkeys(self._watch.fields) | after[0])
        return written

    def delete(self, links: Sequence[str], witness: pa.Table = NO_WITNESS) -> Sequence[Answer]:
        proven = self._proven(links, [], witness)
        operations = {row: DeleteOne(self._as_found(p, witness)) for row, p in enumerate(proven) if isinstance(p, dict)}
        if self._recording and operations:
            whole = self.held([links[row] for row in operations], None)
            self._recording.delete(links, {row: each for row in operations for each in whole[links[row]]})
        written = self._write(operations, [p if isinstance(p, Answer) else Answer("removed") for p in proven])
        still = self.held([links[row] for row in operations] if witness.num_columns or self._watch.fields else [], [])
        pairs = zip(links, written, strict=True)
        return [Answer("changed") if a.effect == "removed" and still.get(link) else a for link, a in pairs]

    def all_or_nothing(self) -> None:
        """A server on its own has no transactions."""

    def _proven(self, links: Sequence[str], fields: Sequence[str], witness: pa.Table) -> list[Document | Answer]:
        """The document at each link, or why it must not be written."""
        names = witness.column_names
        held = self.held(links, [*fields, *names, *self._watch.fields])
        expected = self._documents(witness) if names else repeat({})

        def proven(link: str, values: Document | Refusal) -> Document | Answer:
            if len(held[link]) != 1:
                return _unfit(held[link])
            holds = not isinstance(values, Refusal) and _agree(values, held[link][0], names)
            return held[link][0] if holds and not self._watch.differences(link, held[link][0]) else Answer("changed")

        return list(map(proven, links, expected))

    def _as_found(self, stored: Document, witness: pa.Table, lists: Iterable[str] = ()) -> Document:
        """A filter that misses the document once what proved its link, is watched, or was merged, has changed."""
        proof = {name: {"$eq": stored.get(name)} for name in (ID, *witness.column_names)}
        # A plain $eq would also fit an array that has the value among others.
        names = [*self._watch.fields, *lists]
        same = [{"$eq": [{"$ifNull": [f"${name}", None]}, {"$literal": stored.get(name)}]} for name in names]
        return proof | ({"$expr": {"$and": same}} if same else {})

    def held(self, links: Sequence[str], fields: Sequence[str] | None) -> dict[str, list[Document]]:
        """The documents at each link, with these fields or else whole."""
        held: dict[str, list[Document]] = {link: [] for link in links}
        projection = None if fields is None else [ID, *map(_storable_name, fields)]
        with self._classed_errors():
            for some in sliced(list(held), VALUES_AT_ONCE):
                for found in self._collection.find(
                    {ID: {"$in": [i for link in some for i in ids_of(link)]}}, projection
                ):
                    held.get(link_of(found[ID]), []).append(found)
        return held

    def _write(self, operations: dict[int, Any], answers: list[Answer]) -> list[Answer]:
        rows = list(operations)
        with self._classed_errors():
            try:
                if operations:
                    self._collection.bulk_write(list(operations.values()), ordered=False)
            except BulkWriteError as error:
                if unsure := error.details["writeConcernErrors"]:
                    raise TransientError(f"MongoDB did not confirm the write: {unsure[0]['errmsg']}") from None
                for fault in error.details["writeErrors"]:
                    temporary = fault["code"] in TEMPORARY
                    answers[rows[fault["index"]]] = Answer(
                        "unconfirmed" if temporary else "refused", None, refusal_for(fault)
                    )
        return answers

    def _documents(self, rows: pa.Table) -> Iterator[Document | Refusal]:
        fields = [self._fields.get(name) or Field(name=_storable_name(name), kind="any") for name in rows.column_names]
        marks = [(column.metadata, _carries_bson(column)) for column in rows.schema]
        columns = [(field, field.as_marked(mark), exact) for field, (mark, exact) in zip(fields, marks, strict=True)]
        marked = {column.name: (column.metadata or {}).get(b"json_within") for column in rows.schema}
        shapes = {name: json.loads(mark) for name, mark in marked.items() if mark}
        for row in rows.to_pylist(maps_as_pydicts="lossy"):
            yield self._document(row, columns, shapes)

    def _document(
        self, given: Document, columns: Sequence[tuple[Field, Field, bool]], shapes: Document
    ) -> Document | Refusal:
        """Each column is its field as declared, as marked, and whether it carries BSON. Some have JSON within."""
        row = {}
        for field, marked, carries_bson in columns:
            value, data = given[field.name], None
            if carries_bson:
                value, data = value["value"], value[BSON]
            if carries_bson and value is None and data is None and not field.required:
                continue  # The source's document lacks the field.
            try:
                if field.name in shapes and isinstance(value, list | dict):
                    value = with_json_within(value, shapes[field.name])
                row[field.name] = decoded(data) if data and suits(data, field) else to_store(value, marked)
            except ValueError as error:
                return Refusal(f"{field.name} {error}.", field.name, RecordCode.INVALID_VALUE)
            if row[field.name] == Timestamp(0, 0):
                return Refusal(f"{field.name} {_FILLED_IN}.", field.name, RecordCode.INVALID_VALUE)
        try:
            size = len(bson.encode(row, codec_options=self._collection.codec_options))
        except (InvalidDocument, UnicodeError, RecursionError) as error:
            return Refusal(f"MongoDB cannot hold this document: {error}.", code=RecordCode.INVALID_VALUE)
        too_large = Refusal("The document is larger than MongoDB's 16 MB.", code=RecordCode.INVALID_VALUE)
        return too_large if size > LARGEST_DOCUMENT else row


def _carries_bson(column: pa.Field) -> bool:
    return bool(pa.types.is_struct(column.type) and column.type.names == ["value", BSON])


def _differs(value: object, stored: Document, name: str, *, exactly: bool) -> bool:
    if value is MISSING:
        return name in stored
    if exactly:
        return name not in stored or encoded(value) != encoded(stored[name])
    return comparable(value, exactly=True) != comparable(stored.get(name), exactly=True)


def _forms(value: Any) -> list[Any]:
    """A whole number as text and as a number, whichever it came as. Any other value alone."""
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    if isinstance(whole, str | int) and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", str(whole)):
        return [str(whole), int(whole)]
    return [value]


def _storable_name(name: str) -> str:
    if not name or "." in name or name.startswith("$") or "\0" in name:
        raise InvalidTask(
            f'MongoDB reads the field name "{name}" as a path or an operator. Map it to a name without "." and '
            "without a leading $. For a nested document, map a struct such as {'city': city}."
        )
    return name


def _differing(given: Document, stored: Document, link: str, exact: Sequence[str]) -> Document:
    """The `exact` fields come from MongoDB. They differ by their type too, and are to go if `given` lacks them."""
    return {
        name: value
        for name, value in (dict.fromkeys(exact, MISSING) | given).items()
        if _differs(value, stored, name, exactly=name in exact)
        and not (name == ID and (value is MISSING or link_of(value) == link))
    }


def _operators(changed: Document) -> Document:
    gone = {name: "" for name, value in changed.items() if value is MISSING}
    operators = {"$set": {name: value for name, value in changed.items() if name not in gone}, "$unset": gone}
    return {operator: fields for operator, fields in operators.items() if fields}


def _agree(one: Document, other: Document, names: Sequence[str]) -> bool:
    return all(
        comparable(one.get(n), exactly=False) == comparable(other.get(n), exactly=False) for n in names if n != ID
    )


def _unfit(found: Sequence[Document]) -> Answer:
    return Answer("refused", refusal=_AMBIGUOUS) if found else Answer("absent")
