"""A question about a channel. The scheduler stores it and waits; an executor, which alone reaches channels, answers."""

from datetime import datetime
from typing import Literal

from pydantic import Field
from pymongo import IndexModel

from syncline_common.specs.source import Source
from syncline_common.stores.documents import Document, Mode
from syncline_common.stores.run_models import Error
from syncline_common.stores.store import Backup, Erasure, Store


class Probe(Document):
    id: str = Field(alias="_id")
    channel_uid: str = ""
    mode: Mode = "production"
    kind: Literal["test", "objects", "describe", "survey", "tend", "functions"]
    """`survey` describes as many of its sources as exist. `describe` fails for one that does not.
    `functions` is about no channel: it asks for the workspace's Python functions.
    `tend` is an executor's own, and is never stored: it looks after the log slot with this id."""
    capture: bool = False
    """A test also checks what `capture: log` needs, as it does anyway if a task uses that on the channel."""
    sources: list[Source] = []
    seconds: float
    """The time limit."""
    asked_at: datetime
    state: Literal["waiting", "taken", "answered"] = "waiting"
    error: Error | None = None
    answer: bytes | None = None
    """The descriptions or functions, as JSON compressed with zlib."""


class Probes(Store[Probe]):
    name = "probes"
    backup = Backup.FIRST
    sealed = []
    erasure = Erasure.EXPIRES
    deleted_with = ["workspace"]
    indexes = [
        # Whoever asked deletes the probe. This is for one whose scheduler died.
        IndexModel("asked_at", expireAfterSeconds=3600),
    ]

    async def is_answered(self, probe: Probe) -> bool:
        return await self._has({"_id": probe.id, "state": "answered"})

    async def withdraw(self, probe: Probe) -> Probe:
        """Gives it as it was at the end."""
        return Probe.load(await self._docs.find_one_and_delete({"_id": probe.id}) or probe.dump())

    async def take_next(self) -> Probe | None:
        return await self._change({"state": "waiting"}, {"$set": {"state": "taken"}}, sort={"asked_at": 1})

    async def give_up(self, probe: Probe, error: Error) -> None:
        await self._set({"_id": probe.id, "state": "taken"}, {"state": "answered", "error": error.model_dump()})

    def answer(self, probe: Probe, answer: bytes | Error) -> None:
        outcome = {"error": answer.model_dump()} if isinstance(answer, Error) else {"answer": answer}
        self._blocking.update_one({"_id": probe.id}, {"$set": {"state": "answered", **outcome}})
