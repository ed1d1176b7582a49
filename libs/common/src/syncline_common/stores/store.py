"""What every store declares, and what the jobs that walk the declarations ask of it.

A store is the only code that queries its collection. Its `async` methods are for the services. The others block, and
are for a run's own process, which has no event loop.
"""

import asyncio
import importlib
import logging
import pkgutil
from collections.abc import AsyncIterable, AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, IntEnum, auto
from functools import cache
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeAlias, TypeVar, cast, get_args

import bson
from bson.raw_bson import RawBSONDocument
from pydantic import ValidationError
from pymongo import IndexModel, ReturnDocument
from pymongo.collection import Collection as PyMongoCollection
from pymongo.errors import BulkWriteError, DuplicateKeyError

from syncline_common.stores.documents import Document
from syncline_common.stores.mongo import BlockingDatabase, Database
from syncline_common.time import clock

log = logging.getLogger(__name__)

Doc = TypeVar("Doc")
Loaded = TypeVar("Loaded")
Stored: TypeAlias = dict[str, Any]
Owner = Literal["task", "channel", "workspace"]

RAW = bson.CodecOptions(document_class=RawBSONDocument)
MEASURED = 5_000
_DUPLICATE_KEY = 11000
_DECLARED = ("name", "indexes", "backup", "sealed", "erasure", "deleted_with")


class Backup(IntEnum):
    """When a backup reads a collection.

    A standalone MongoDB has no snapshots, and a replica set keeps one for minutes only. So the order does the work:
    whatever is deleted or marked once it has had its effect is read *before* the place of that effect.
    """

    FIRST = auto()
    """A request or a delivery is read before the ledger or the run that it becomes."""
    RUNS = auto()
    """A run is read before its ledger, so the ledger has all that an ended run did."""
    LEDGERS = auto()
    """The segments and outcome batches that the heads list. The heads are read just before."""
    HEADS = auto()
    """They are written afterwards, without the batches that were folded meanwhile."""
    TRACES = auto()
    """After the outbox, so each committed outcome is in one of the two."""
    LAST = auto()
    """So that the counters are past every number in the copy, and every deletion is known."""


class Erasure(Enum):
    """What becomes of an erased record in a collection."""

    NO_RECORDS = auto()
    LEDGER = auto()
    """The run that applies the erasure rewrites the ledger, and its outcomes clear the traces."""
    BY_KEY = auto()
    """That run calls the store's `erase`."""
    EXPIRES = auto()
    """It cannot be found by its key, or is only on its way. It goes when its document does."""


@dataclass
class Snapshot:
    """What a backup has read so far."""

    began: datetime
    task_uids: list[str]
    heads: list[Stored]


class SealedValue(NamedTuple):
    key: Any
    field: str
    value: bytes
    workspace: str
    id: str
    """As a person knows its document."""


class Changed(Exception):
    """Something changed during a backup that its order does not cover, so it starts again."""


class WriteRefused(Exception):
    def __init__(self, collection: str, error: BulkWriteError) -> None:
        """PyMongo's own message quotes the documents, which would put records into the log."""
        codes = {fault["code"] for fault in (*error.details["writeErrors"], *error.details["writeConcernErrors"])}
        super().__init__(f"MongoDB refused to write {collection}, with the codes {sorted(codes)}")


class Store(Generic[Doc]):
    name: ClassVar[str]
    indexes: ClassVar[Sequence[IndexModel]]
    backup: ClassVar[Backup]
    sealed: ClassVar[Sequence[str]]
    """The top-level fields that hold what `Vault.seal` gave. A key rotation seals these again, and no others."""
    erasure: ClassVar[Erasure]
    deleted_with: ClassVar[Sequence[Owner]]
    """By `task_uid`, `channel_uid` or `workspace`. A workspace's tasks and channels go with it, and all of theirs."""
    sharded: ClassVar[bool] = False
    """For what grows with the number of records. A sharded collection can have no unique index."""

    _model: ClassVar[Any]

    def __init_subclass__(cls, abstract: bool = False) -> None:
        super().__init_subclass__()
        if abstract:
            return
        cls._model = get_args(cls.__orig_bases__[0])[0]  # type: ignore[attr-defined]
        if missing := [name for name in _DECLARED if not hasattr(cls, name)]:
            raise TypeError(f"The store {cls.__name__} must declare: {', '.join(missing)}")
        if (cls.erasure is Erasure.BY_KEY) != ("erase" in vars(cls)):
            raise TypeError(f"The store {cls.__name__} must have both Erasure.BY_KEY and `erase`, or neither")

    def __init__(self, db: Database | BlockingDatabase) -> None:
        self._db = cast(Database, db)
        self._docs = self._db[self.name]

    @property
    def _blocking(self) -> PyMongoCollection[Stored]:
        return cast("PyMongoCollection[Stored]", self._docs)

    # What the jobs that walk all stores call.

    async def create_indexes(self) -> None:
        if self.indexes:
            await self._docs.create_indexes(list(self.indexes))

    async def shard(self) -> None:
        await self._docs.create_index([("_id", "hashed")])
        await self._db.client.admin.command("shardCollection", self._docs.full_name, key={"_id": "hashed"})

    def for_backup(self, snapshot: Snapshot) -> AsyncIterable[Mapping[str, Any]]:
        return self._raw({"task_uid": {"$in": snapshot.task_uids}} if self.backup is Backup.TRACES else {})

    async def restore(self, documents: Sequence[Any]) -> None:
        await self._docs.insert_many(documents, ordered=False)

    async def after_restore(self) -> None:
        """Once all collections are loaded."""

    async def is_empty(self) -> bool:
        return not await self._has({})

    async def clear(self) -> None:
        await self._docs.delete_many({})

    async def sealed_values(self) -> AsyncIterator[SealedValue]:
        for field in self.sealed:
            async for it in self._docs.find({field: {"$type": "binData"}}, ["workspace", "id", field]):
                yield SealedValue(it["_id"], field, it[field], it["workspace"], it.get("id", it["_id"]))

    async def reseal(self, old: SealedValue, fresh: bytes) -> None:
        """If it misses, the value was saved anew meanwhile, and so with the present key."""
        await self._set({"_id": old.key, old.field: old.value}, {old.field: fresh})

    def erase(self, task_uid: str, keys: Collection[str]) -> None:
        raise NotImplementedError

    async def delete_owned(self, workspace: str, **owner: str) -> None:
        """All of the workspace's, or only those of a `task_uid` or a `channel_uid`."""
        await self._docs.delete_many({"workspace": workspace} | owner)

    async def held_by(self, task_uids: Collection[str]) -> dict[str, tuple[int, int]]:
        """By task, how many documents it has, and their bytes. Of more than MEASURED, only so many are read."""

        async def by_task(uids: Collection[str], value: object, *between: Stored) -> dict[str, int]:
            steps = [{"$match": {"task_uid": among(uids)}}, *between, {"$group": {"_id": "$task_uid", "it": value}}]
            return {group["_id"]: group["it"] async for group in self._docs.aggregate(steps)} if uids else {}

        counts, size = await by_task(task_uids, {"$sum": 1}), {"$avg": {"$bsonSize": "$$ROOT"}}
        means = await by_task([uid for uid, count in counts.items() if count <= MEASURED], size)
        for uid in [uid for uid, count in counts.items() if count > MEASURED]:
            means |= await by_task([uid], size, {"$limit": MEASURED})
        return {uid: (count, round(count * means.get(uid, 0))) for uid, count in counts.items()}

    async def save_revision(self, workspace: str, key: str, revision: int, fields: Stored, new: bool) -> None:
        """For the catalog's journal. A change that is made twice or late never undoes a newer one."""
        older = {"_id": key, "workspace": workspace, "revision": {"$not": {"$gte": revision}}}
        with suppress(DuplicateKeyError):
            await self._docs.update_one(older, {"$set": fields | {"revision": revision}}, upsert=new)

    # What most stores offer.

    async def get(self, key: object, workspace: str | None = None) -> Doc | None:
        return await self._one({"_id": key} | given(workspace=workspace))

    async def exists(self, key: object, workspace: str | None = None) -> bool:
        return await self._has({"_id": key} | given(workspace=workspace))

    async def existing(self, keys: Collection[str]) -> set[str]:
        return set(await self._docs.distinct("_id", {"_id": among(keys)}))

    async def add(self, document: Document) -> bool:
        """False if a unique index refuses it."""
        with suppress(DuplicateKeyError):
            return bool(await self._docs.insert_one(document.dump()))
        return False

    async def delete(self, key: object, workspace: str | None = None) -> bool:
        return bool((await self._docs.delete_one({"_id": key} | given(workspace=workspace))).deleted_count)

    def read(self, key: object, workspace: str | None = None) -> Doc | None:
        stored = self._blocking.find_one({"_id": key} | given(workspace=workspace))
        return self._load(stored) if stored else None

    def put(self, document: Document) -> None:
        self._blocking.insert_one(document.dump())

    # What a store builds its own methods from.

    def _read_many(self, query: Stored, **options: Any) -> Iterator[Doc]:
        with self._blocking.find(query, **options) as found:
            yield from map(self._load, found)

    def _load(self, stored: Stored) -> Doc:
        return cast(Doc, self._model.model_validate(stored))

    async def _one(self, query: Stored, **options: Any) -> Doc | None:
        stored = await self._docs.find_one(query, **options)
        return self._load(stored) if stored else None

    async def _many(self, query: Stored, **options: Any) -> list[Doc]:
        return [self._load(stored) async for stored in self._docs.find(query, **options)]

    async def _readable(self, query: Stored, **options: Any) -> AsyncIterator[Doc]:
        async for stored in self._docs.find(query, **options):
            if document := self._tried(self._load, stored):
                yield document

    def _tried(self, load: Callable[[Stored], Loaded], stored: Stored) -> Loaded | None:
        """For a sweep, in which one bad document must not hold up the others."""
        try:
            return load(stored)
        except ValidationError:
            log.exception("Could not read %s in %s; the next pass tries again", stored["_id"], self.name)
            return None

    def _raw(self, query: Stored) -> AsyncIterable[Mapping[str, Any]]:
        # In the order of `_id`, no document comes twice, however it is changed meanwhile.
        return self._db.get_collection(self.name, codec_options=RAW).find(query).sort("_id")

    async def _has(self, query: Stored) -> bool:
        return await self._docs.find_one(query, {"_id": 1}) is not None

    async def _set(self, query: Stored, fields: Stored) -> bool:
        return bool((await self._docs.update_one(query, {"$set": fields})).matched_count)

    async def _change(self, query: Stored, update: Any, **options: Any) -> Doc | None:
        """Gives the document as it is afterwards."""
        stored = await self._docs.find_one_and_update(query, update, return_document=ReturnDocument.AFTER, **options)
        return self._load(stored) if stored else None

    async def _add_many(self, documents: Sequence[Stored]) -> dict[int, Stored]:
        """For each that a unique index refused, by its position, that index's keys. All others are stored."""
        try:
            if documents:
                await self._docs.insert_many(documents, ordered=False)
        except BulkWriteError as error:
            faults = error.details["writeErrors"]
            if error.details["writeConcernErrors"] or any(fault["code"] != _DUPLICATE_KEY for fault in faults):
                raise WriteRefused(self.name, error) from None
            return {fault["index"]: fault.get("keyPattern", {}) for fault in faults}
        return {}

    async def _owners(self, query: Stored) -> list[tuple[str, str]]:
        """The workspace and uid of each task that has such a document."""
        by_task = {"_id": "$task_uid", "workspace": {"$first": "$workspace"}}
        return [
            (it["workspace"], it["_id"]) async for it in self._docs.aggregate([{"$match": query}, {"$group": by_task}])
        ]

    async def _per_workspace(self, query: Stored) -> dict[str, int]:
        groups = self._docs.aggregate([{"$match": query}, {"$sortByCount": "$workspace"}])
        return {group["_id"]: group["count"] async for group in groups}

    async def _page_by_id(self, query: Stored, after: str | None, limit: int) -> list[Doc]:
        return await self._many(query | ({} if after is None else {"id": {"$gt": after}}), sort={"id": 1}, limit=limit)

    async def _backlog(self, query: Stored, since: str) -> tuple[int, datetime | None]:
        """How many wait, and since when. Counting without a filter would read every document."""
        oldest = await self._docs.find_one(query, [since], sort={since: 1}) or {}
        count = self._docs.count_documents(query) if query else self._docs.estimated_document_count()
        return await count, oldest.get(since)


def undeclared(name: str) -> type[Store[Any]]:
    """For a collection that someone else has put into the database. A backup copies it as it is."""
    declaration = {"indexes": (), "backup": Backup.FIRST, "sealed": (), "erasure": Erasure.NO_RECORDS}
    return type("Undeclared", (Store,), declaration | {"name": name, "deleted_with": ()})


@cache
def declared(package: str = "syncline_common.stores") -> list[type[Store[Any]]]:
    """The stores of a package. They are found, and not listed, so that none can be forgotten."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    return [
        each
        for module in modules
        for each in vars(importlib.import_module(module.name)).values()
        if isinstance(each, type)
        and issubclass(each, Store)
        and each.__module__ == module.name
        and hasattr(each, "name")
    ]


async def create_indexes(db: Database, stores: Iterable[type[Store[Any]]]) -> None:
    await asyncio.gather(*(store(db).create_indexes() for store in stores))


def erase_by_key(db: BlockingDatabase, task_uid: str, keys: Collection[str]) -> None:
    for store in declared():
        if store.erasure is Erasure.BY_KEY:
            store(db).erase(task_uid, keys)


def given(**fields: object) -> Stored:
    """A filter on those that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def among(values: Iterable[object]) -> Stored:
    return {"$in": list(values)}


def from_now(delay: timedelta) -> Stored:
    """By the database's clock, the only one that all services share."""
    return {"$add": ["$$NOW", delay // clock.MILLISECOND]}


def has_passed(field: str) -> Stored:
    """By the database's clock. A time that is not set has passed too. `distinct` does not know that clock."""
    return {"$expr": {"$lt": [f"${field}", "$$NOW"]}}
