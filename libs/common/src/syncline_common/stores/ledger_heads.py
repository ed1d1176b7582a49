"""A ledger's head, its segments and its outbox. Only the lease holder writes a head, with one exception:
the tracer takes folded batches off `outbox`.
"""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from pymongo import IndexModel, ReturnDocument
from pymongo.errors import DuplicateKeyError

from syncline_common.stores.documents import Document
from syncline_common.stores.run_models import Counts, Round
from syncline_common.stores.store import Backup, Erasure, Snapshot, Store, Stored, among, given


class SegmentRef(BaseModel):
    id: str
    entries: int
    size: int
    """In bytes."""
    page: int | None = None
    """Set on a compacted segment, which holds only keys of that page. Others may hold any key."""
    settled: bool = False
    """None of its entries is open, failed, waiting or in doubt, so a run need not look for such in it."""
    sealed: bool = False
    """Its links and witnesses are encrypted, because they may hold masked values."""


class Waiting(BaseModel):
    """An outcome batch that is committed and not yet folded."""

    id: str
    run_id: str
    token: int


class CompleteRun(BaseModel):
    """A run that read the whole source, and so checked every record that is present."""

    run_id: str
    token: int
    at: datetime


class Tally(BaseModel):
    """What a run has written so far, so that its counts outlive a rescue."""

    run_id: str
    counts: Counts


class LastRead(BaseModel):
    """A complete read after which nothing was left to do. The same read again would find every record unchanged."""

    signature: str
    """Of the source's bytes, and of all else that decides what becomes of them."""
    counts: Counts
    warnings: list[str] = []


class KnownFiles(BaseModel):
    """The files of a glob that need not be parsed again. It is only a cache: a run checks it against the entries."""

    shape: int
    """A hash of the task, and of the fields, types and notation that all the files gave together."""
    tallies: bytes


class Replaced(BaseModel):
    """What the action `replace` last wrote."""

    object: str
    records: int
    digest: str | None
    """Of its content. None while a swap may or may not have landed."""


class FileEnd(BaseModel):
    """How the last version of a source's file ended."""

    name: str
    line_break: bool
    doubted: str | None = None
    """The version that lost the line break. It counts as possibly cut short however often it is read."""
    size: int = 0
    whole_size: int = 0
    """That of the last version that ended in a line break, for as long as the doubt lasts."""


class Awaited(BaseModel):
    """A transaction that was open in the source during the last read."""

    transaction: str
    position: str | None
    """How far the reads had come before it began. None: it is older than the first."""


class CursorMark(BaseModel):
    at: datetime
    position: str | None
    """How far the reads had come until then."""


class CursorHistory(BaseModel):
    """What the runs know of a cursor beside its value."""

    reached: str | None = None
    """How far the reads have come. The cursor is behind it while a transaction is open."""
    awaited: list[Awaited] = []
    marks: list[CursorMark] = []
    """One for the first run and each recheck, oldest first."""
    floor: str | None = None
    """The value that a person set. No recheck starts before it."""


class Filled(BaseModel):
    """How many records had a value in each field, for a destination that cannot be asked."""

    records: int
    fields: list[tuple[str, int]]


class CutLoop(BaseModel):
    """Where a quota has cut a loop."""

    identity: str
    """A digest of the task's version and parameters."""
    done: str
    """The start of its first slice of time, or a digest of the items or files that are done."""
    next: str
    round: Round


class TableRead(BaseModel):
    """How the last run of a table's transfer left both sides."""

    token: int
    """Any later holder of the ledger may have changed it."""
    shape: str
    source: str | None
    """The signature of the rows that were read. None if something is left to do."""
    destination: str | None
    fields: list[str]
    counts: Counts


class Captured(BaseModel):
    """How far the ledger has followed its source's log."""

    stamp: str
    """Of the logged changes that it has all of."""
    under: str
    """A digest of all else that decides what becomes of a row."""
    fields: list[str] = []
    """Where records have no fixed fields: those that any has had."""
    compare_at: datetime | None = None
    """Set while removals may be owed, because a row that could not be read kept any from counting as missing."""


class LookedUp(BaseModel):
    """What the last runs found in a lookup."""

    digest: str = ""
    """Of the content that every record was last mapped with. Empty if there is no one such."""
    signature: str = ""
    """Of a table that had that content."""
    rows: int = 0
    """It had at least so many."""
    matched: int = 0
    """If those were few: about how many records had a match."""


class MadeFrom(BaseModel):
    """Each written field with those that it is made from, spelled as their systems spell them."""

    task_version: int = 0
    forward: list[tuple[str, list[str]]] = []
    back: list[tuple[str, list[str]]] = []
    """What a two-way sync writes to its source."""


class Head(Document):
    scope: str = Field(alias="_id")
    task_uid: str
    token: int = 0
    sequence: int = 0
    """Rises with each outcome batch."""
    segments: list[SegmentRef] = []
    """Oldest first: a later entry for a key replaces an earlier one."""
    pages: int = 1
    written: bool = False
    """Whether the task has ever begun to write, after which its target is fixed."""
    target: str | None = None
    """A digest of the source channel, destination, action and key that the entries describe."""
    cursor: str | None = None
    cursor_history: CursorHistory | None = None
    """Void without a cursor."""
    mapping: str | None = None
    """Digests of the mapping, and of what selects records, as the last run had them."""
    object: str | None = None
    """The destination's own name for the object, by which tasks that share it know each other."""
    witnessed: list[str] | None = None
    """The match fields under which links that lacked a witness were last given one."""
    stamped: list[str] = []
    """The source's fields in which it notes a write-back. Such a change is never sent."""
    unverified: bool = False
    """It comes from a backup, so the destination may hold writes that it does not know of."""
    hides_links: bool = False
    """A link holds a masked value, so traces get its hash."""
    write_back: str | None = None
    """A digest of what the task writes back. When it changes, every record owes that again."""
    secret_keys: bool = False
    """The task has no key, and had personal fields when it got its first entries."""
    relinks: int = 0
    """Rises when a record's link is lost or replaced, so that tasks which refer to it can follow."""
    followed: int = 0
    """The sum of `relinks` over the tasks that this one refers to, when it last read all of its source."""
    looked_up: dict[str, LookedUp] = {}
    filled: Filled | None = None
    design: list[tuple[str, str, int]] | None = None
    """With `create_table`: a digest for each aspect of the table that the task last wanted."""
    made_from: str | None = None
    """A `MadeFrom` as JSON, for lineage. It is text, because a head is read far more often than this is."""
    salts: list[int] = []
    """Those under which the last two full reads made their rows' digests, the newest last."""

    outbox: list[Waiting] = []
    """Each batch is stored before it is listed here; one that is not listed is never published."""
    complete_runs: list[CompleteRun] = []
    """Oldest first. It keeps the newest one whose outcomes are all folded, and all after that."""
    tally: Tally | None = None
    cut_loop: CutLoop | None = None
    replaced: Replaced | None = None
    undone_to: str | None = None
    """A run's id, and a digest of what its undo was about to leave in a table without a key."""
    last_read: LastRead | None = None
    """Every change of an entry clears it."""
    known_files: KnownFiles | None = None
    table: TableRead | None = None
    captured: Captured | None = None
    message_fields: list[str] = []
    """Of a queue or a webhook: those that any of its records has had."""
    file_ends: list[FileEnd] = []
    """The one that was read last comes last."""

    @property
    def last_folded_run(self) -> CompleteRun | None:
        """The last complete run before and in which every outcome is folded."""
        behind = min((batch.token for batch in self.outbox), default=None)
        return next((run for run in reversed(self.complete_runs) if behind is None or run.token < behind), None)


class Heads(Store[Head]):
    name = "ledger_heads"
    backup = Backup.HEADS
    sealed = []
    erasure = Erasure.NO_RECORDS
    deleted_with = ["task"]
    indexes = [IndexModel("task_uid")]

    async def written(self, task_uids: Collection[str]) -> frozenset[str]:
        """Those of the tasks that have begun to write in production."""
        return frozenset(await self._docs.distinct("task_uid", {"_id": among(task_uids), "written": True}))

    async def with_entries(self, task_uids: Collection[str]) -> list[str]:
        return await self._docs.distinct("task_uid", {"_id": among(task_uids), "segments.0": {"$exists": True}})

    async def scopes(self, task_uid: str) -> list[str]:
        return await self._docs.distinct("_id", {"task_uid": task_uid})

    async def cursor(self, scope: str) -> str | None:
        return (await self._docs.find_one({"_id": scope}, ["cursor"]) or {}).get("cursor")

    async def made_from(self, scope: str) -> MadeFrom | None:
        text = (await self._docs.find_one({"_id": scope}, ["made_from"]) or {}).get("made_from")
        return MadeFrom.model_validate_json(text) if text else None

    async def unfolded_batches(self, scopes: Collection[str]) -> list[str]:
        return await self._docs.distinct("outbox.id", {"_id": among(scopes)})

    async def unfolded_runs(self, workspace: str, scopes: Collection[str] | None = None) -> set[str]:
        """The ids of the runs whose outcomes are not all in the traces yet."""
        query = given(workspace=workspace, _id=None if scopes is None else among(scopes))
        return set(await self._docs.distinct("outbox.run_id", query))

    async def without_segments(self, scopes: Collection[str]) -> dict[str, Head]:
        return {head.scope: head for head in await self._many({"_id": among(scopes)}, projection={"segments": 0})}

    async def has_folded(self, workspace: str, scope: str, batch_id: str, sequence: int) -> bool:
        """A head that has counted the batch and no longer lists it shows that."""
        counted = {"_id": scope, "workspace": workspace, "sequence": {"$gte": sequence}}
        return await self._has(counted | {"outbox.id": {"$ne": batch_id}})

    async def mark_folded(self, workspace: str, scope: str, batch_id: str) -> None:
        await self._docs.update_one({"_id": scope, "workspace": workspace}, {"$pull": {"outbox": {"id": batch_id}}})

    async def lists_batch(self, workspace: str, scope: str, batch_id: str) -> tuple[bool, int | None]:
        """Whether it does, and its fencing token, which is None without a head."""
        listing = {"token": True, "outbox": {"$elemMatch": {"id": batch_id}}}
        head = await self._docs.find_one({"_id": scope, "workspace": workspace}, listing) or {}
        return bool(head.get("outbox")), head.get("token")

    async def lists_segment(self, scope: str, segment_id: str) -> bool:
        return await self._has({"_id": scope, "segments.id": segment_id})

    async def unsettled(self, scopes: Collection[str]) -> set[str]:
        """The uids of the tasks whose ledgers may hold failures."""
        return set(await self._docs.distinct("task_uid", {"_id": among(scopes), "segments.settled": False}))

    def read_tables(self, scopes: Collection[str]) -> dict[str, TableRead | None]:
        """By task, of those that have written or finished. None if the ledger may have changed since."""
        found = self._blocking.find({"_id": among(scopes)}, ["task_uid", "token", "table", "written"])
        return {
            it["task_uid"]: TableRead(**read) if (read := it.get("table")) and read["token"] == it["token"] else None
            for it in found
            if it["written"] or it.get("table")
        }

    def read_stamps(self, scopes: Collection[str]) -> dict[str, str]:
        found = self._blocking.find({"_id": among(scopes)}, ["captured.stamp"])
        return {it["_id"]: it["captured"]["stamp"] for it in found if it.get("captured")}

    def take_over(self, blank: Head, token: int) -> Head | None:
        """Fences every earlier holder out. None if a later one has been here. `blank` is stored if there is no head."""
        with suppress(DuplicateKeyError):
            self.put(blank)
        stored = self._blocking.find_one_and_update(
            {"_id": blank.scope, "token": {"$lte": token}},
            {"$set": {"token": token}},
            return_document=ReturnDocument.AFTER,
        )
        return Head.load(stored) if stored else None

    def commit(
        self, scope: str, token: int, changes: Mapping[str, Any], batches: Sequence[Waiting] = ()
    ) -> Head | None:
        """Gives the head without its segments, or None if it is no longer held under this fencing token."""
        stored = self._blocking.find_one_and_update(
            {"_id": scope, "token": token},
            {"$set": changes, "$push": {"outbox": {"$each": [batch.model_dump() for batch in batches]}}},
            projection={"segments": False},
            return_document=ReturnDocument.AFTER,
        )
        return Head.load(stored) if stored else None

    async def keep_doubting_file_ends(self) -> None:
        """Whatever version of such a file is read next is doubted too, unless it ends in a line break."""
        await self._docs.update_many(
            {"file_ends.doubted": {"$type": "string"}},
            {"$set": {"file_ends.$[end].line_break": True}},
            array_filters=[{"end.doubted": {"$type": "string"}}],
        )

    async def after_restore(self) -> None:
        """Each task's next run verifies its destination, so no table may be passed over as unchanged."""
        await self._docs.update_many({"written": True}, {"$set": {"unverified": True}})
        await self._docs.update_many({"table": {"$ne": None}}, {"$set": {"table.source": None}})

    async def read_into(self, snapshot: Snapshot) -> None:
        snapshot.heads = await self._docs.find().to_list(None)

    async def for_backup(self, snapshot: Snapshot) -> AsyncIterator[Stored]:
        for head in snapshot.heads:
            yield head
