"""What runs have overwritten or removed, encrypted, for as long as they can be undone."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import Field
from pymongo import IndexModel

from syncline_common.stores.documents import Document
from syncline_common.stores.store import Backup, Erasure, Store, Stored, among, given

Kind = Literal["rows", "records", "file", "write_back"]


class Piece(Document):
    """Of a part, which is about one write. A part counts once all its pieces are stored."""

    id: str = Field(alias="_id")
    task_uid: str
    run_id: str
    kind: Kind
    part: str
    """A run's parts are in the order of these."""
    version: int
    """An erasure stores a part anew, and only then deletes the old one."""
    number: int
    pieces: int
    key: bytes
    data: bytes
    expires_at: datetime
    """The same for all of a run, so that none is undone in part."""


class Part(NamedTuple):
    run_id: str
    part: str
    version: int
    kind: Kind
    expires_at: datetime


class BeforeImages(Store[Piece]):
    name = "before_images"
    backup = Backup.TRACES
    sealed = ["key"]
    erasure = Erasure.LEDGER
    deleted_with = ["task"]
    sharded = True
    indexes = [IndexModel(["task_uid", "run_id", "part"]), IndexModel("expires_at", expireAfterSeconds=0)]

    async def kept_until(self, task_uid: str, run_id: str) -> datetime | None:
        found = await self._docs.find_one({"task_uid": task_uid, "run_id": run_id}, ["expires_at"])
        return found["expires_at"] if found else None

    async def runs_with_any(self, task_uids: Collection[str], run_ids: Collection[str], now: datetime) -> set[str]:
        kept = {"task_uid": among(task_uids), "run_id": among(run_ids), "expires_at": {"$gt": now}}
        return set(await self._docs.distinct("run_id", kept))

    def read_parts(self, task_uid: str, run_id: str | None = None) -> list[Part]:
        """In their order, each in its newest version that is whole."""
        counted: dict[Part, int] = {}
        for it in self._blocking.find(given(task_uid=task_uid, run_id=run_id), [*Part._fields, "pieces"]):
            part = Part(*(it[name] for name in Part._fields))
            counted[part] = counted.get(part, int(it["pieces"])) - 1
        return list({part[:2]: part for part in sorted(counted) if not counted[part]}.values())

    def read_pieces(self, task_uid: str, part: Part) -> Iterator[Piece]:
        # The ids are sorted here, so that MongoDB need not sort whole pieces.
        for piece_id in sorted(self._blocking.distinct("_id", _of(task_uid, part) | {"version": part.version})):
            if piece := self.read(piece_id):
                yield piece

    def keep_only(self, task_uid: str, part: Part) -> None:
        """This version of it."""
        self._blocking.delete_many(_of(task_uid, part) | {"version": {"$ne": part.version}})

    def delete_broken(self, task_uid: str) -> None:
        """What a crash has left of parts and versions that do not count."""
        whole = {part[:3] for part in self.read_parts(task_uid)}
        found = self._blocking.find({"task_uid": task_uid}, Part._fields)
        if broken := [it["_id"] for it in found if (it["run_id"], it["part"], it["version"]) not in whole]:
            self._blocking.delete_many({"_id": among(broken)})


def _of(task_uid: str, part: Part) -> Stored:
    return {"task_uid": task_uid, "run_id": part.run_id, "part": part.part}
