"""An open MongoDB channel."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice

import pyarrow as pa
from pymongo import ReadPreference

from syncline_common.specs.destination import Destination
from syncline_common.specs.source import Source
from syncline_common.stores.durability import lasting
from syncline_connectors.capabilities import Settled
from syncline_connectors.definitions import TableDefinition
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description, Field
from syncline_connectors.images import Keep
from syncline_connectors.kit.names import object_named
from syncline_connectors.kit.records.batches import guarded, in_batches
from syncline_connectors.protocol import Batch, Reading, ReadRequest, Writer
from syncline_connectors.systems.mongodb import work_list
from syncline_connectors.systems.mongodb.catalog import ID, Described, definition, describe, listing
from syncline_connectors.systems.mongodb.client import Document, classed_errors, open_client
from syncline_connectors.systems.mongodb.images import MongoImages, MongoRecording
from syncline_connectors.systems.mongodb.log import MongoLog
from syncline_connectors.systems.mongodb.selection import ids_asked, match_stages, parsed_query
from syncline_connectors.systems.mongodb.settings import MongoSettings
from syncline_connectors.systems.mongodb.tabulating import Tabulator
from syncline_connectors.systems.mongodb.writing import MongoWriter

SAMPLED = 100
"""The documents whose fields a description lists. A read takes no sample."""


class MongoConnection(MongoLog):
    _keep: Keep | None = None

    def __init__(self, settings: MongoSettings) -> None:
        self._name, self._classed_errors = f"MongoDB at {settings.address()}", partial(classed_errors, settings)
        self._client = open_client(settings)
        self._database = self._client.get_default_database()
        try:
            self.test()
            with self._classed_errors():
                concern = lasting(self._database.command("hello"), self._database.write_concern)
            self._database = self._database.with_options(write_concern=concern)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._client.close()

    def test(self) -> None:
        """A ping would pass without credentials."""
        with self._classed_errors():
            self._database.list_collection_names(authorizedCollections=True)

    def objects(self) -> list[Description]:
        with self._classed_errors():
            return [self._sampled(describe(self._database, *entry)) for entry in listing(self._database).items()]

    def describe(self, name: str) -> Description:
        with self._classed_errors():
            return self._sampled(self._existing(name))

    def definitions(self) -> list[TableDefinition]:
        with self._classed_errors():
            return [definition(describe(self._database, *entry)) for entry in listing(self._database).items()]

    def definition(self, name: str) -> TableDefinition:
        with self._classed_errors():
            return definition(self._existing(name))

    def extras(self) -> list[str]:
        return []

    @contextmanager
    def read(self, request: ReadRequest) -> Iterator[Reading]:
        source = request.source
        name, stages = (source.object, []) if source.object else parsed_query(source.query or "", request.params)
        with self._classed_errors():
            described = self._existing(name)
            if source.consume:
                work_list.require_consumable(source, described)
            now = self._database.command("hello")["localTime"]
            collection, ids = described.collection, ids_asked(request)
            if source.capture or ids is not None:
                # A secondary may not have a change yet that the stream has named.
                collection = collection.with_options(read_preference=ReadPreference.PRIMARY)
            by_key = [] if ids is None else [{"$match": {ID: {"$in": ids}}}]
            documents = collection.aggregate([*by_key, *stages, *match_stages(request)], allowDiskUse=True)
        tabulator = Tabulator([] if stages else described.description.fields, source.object or "query")

        def to_batch(some: Sequence[Document]) -> Batch:
            batch, kept = tabulator.batch(some)
            items = pa.array(map(work_list.item_of, kept), pa.string()) if source.consume else None
            return replace(batch, items=items)

        def batches() -> Iterator[Batch]:
            yield from in_batches(lambda size: list(islice(documents, size)), to_batch)
            kinds = {field.name: field.kind for field in tabulator.fields}
            if source.cursor and kinds.get(source.cursor.field) == "timestamptz":
                classed.present_time = now.isoformat()

        reading = Reading(batches(), open_ended=True, by_key=bool(by_key))
        with documents, guarded(reading, self._classed_errors()) as classed:
            yield classed

    @contextmanager
    def writer(self, destination: Destination, match: Sequence[str]) -> Iterator[Writer]:
        """As everywhere in MongoDB, the first document makes a collection that is missing."""
        with self._classed_errors():
            entry = listing(self._database).get(destination.object)
            creates = entry is None and destination.action in ("create", "upsert", "append")
            described = (
                describe(self._database, destination.object, None) if creates else self._existing(destination.object)
            )
        if described.is_view and destination.action != "link":
            raise InvalidTask(
                f'"{destination.object}" is a view, which cannot be written. Name its collection instead.'
            )
        recording = self._keep and MongoRecording(described.collection.name, match, self._keep)
        yield MongoWriter(described, self._classed_errors, recording)

    def keep_images(self, keep: Keep | None) -> None:
        self._keep = keep

    def images(self, name: str) -> MongoImages:
        return MongoImages(self._database[name], self._classed_errors)

    def build(self, name: str, fields: Sequence[Field], key: Sequence[str] = (), index: Sequence[str] = ()) -> None:
        """A collection has no columns to make, but a new one gets a unique index on the key."""
        with self._classed_errors():
            if key and list(key) != [ID] and name not in listing(self._database):
                self._database[name].create_index(list(key), unique=True)

    def refill(self, name: str, lots: Iterable[pa.Table]) -> None:
        with self._classed_errors():
            described = self._existing(name)
            if recording := self._keep and MongoRecording(described.collection.name, (), self._keep, linked=False):
                recording.empty(described.collection.find())
            described.collection.delete_many({})
        writer = MongoWriter(described, self._classed_errors, recording)
        for rows in lots:
            if any(answer.refusal for answer in writer.create(rows, [""] * len(rows))):
                raise InvalidTask(f"{name} refuses a document that it took before. Look for a new index or validator.")

    def consume(self, source: Source, items: Iterable[Settled]) -> None:
        with self._classed_errors():
            described = self._existing(source.object or "")
            work_list.settle(described.collection, MongoWriter(described, self._classed_errors), source, items)

    def _existing(self, name: str) -> Described:
        entries = listing(self._database)
        meant = object_named(name, entries, self._name, called="collection")
        return describe(self._database, meant, entries[meant])

    @staticmethod
    def _sampled(described: Described) -> Description:
        description = described.description
        tabulator = Tabulator(description.fields, description.name)
        if not tabulator.batch(list(described.collection.find(limit=SAMPLED)))[1]:
            return description
        return description.model_copy(update={"fields": tabulator.fields})
