"""A change stream over the followed collections. MongoDB keeps nothing for it, so there is nothing to drop.

A place is a resume token, and the election of the primary that gave it. After a failover or a restore, documents
that were read before may have been rolled back without an event, so a place from before one counts as lost.
"""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import UTC
from typing import Any
from uuid import UUID

from bson import ObjectId, Timestamp
from pymongo import ReadPreference
from pymongo.database import Database
from pymongo.errors import OperationFailure

from syncline_connectors.errors import InvalidTask, ObjectNotFound
from syncline_connectors.kit.names import object_named
from syncline_connectors.logs import Followed, LogRead, TableChanges, keep_bounded, lost
from syncline_connectors.systems.mongodb.catalog import ID, listing
from syncline_connectors.systems.mongodb.client import Document
from syncline_connectors.systems.mongodb.values import as_read

MOST_EVENTS = 1_000_000
MAJORITY_WITHIN = 2.0
"""A stream gives a write only once most members have it."""
_UNAUTHORIZED, _NOT_RESUMABLE = 13, (260, 280, 286)
_OF_A_DOCUMENT = ("insert", "update", "replace", "delete")
_STANDALONE = "A standalone MongoDB has no change streams. Start it with --replSet rs0, and run: rs.initiate()"


class MongoLog:
    _name: str
    _database: Database[Document]
    _classed_errors: Callable[[], AbstractContextManager[None]]

    def read_log(self, slot: str, tables: Sequence[Followed], place: str | None) -> LogRead:
        with self._classed_errors():
            if (now := self._now()) is None:
                raise InvalidTask(f"{self._name} is not ready for capture: log. {_STANDALONE}")
            (election, end), (changes, followed) = now, self._collections(tables)
            since, _, token = json.loads(place) if place else (None, None, None)
            why = "MongoDB has restarted or failed over" if place else ""
            if since == election:
                try:
                    token, more = self._follow(followed, token, end)
                    keep_bounded(changes)
                    return LogRead(json.dumps([election, _reached(token, end), token]), changes, more)
                except OperationFailure as error:
                    if error.code not in _NOT_RESUMABLE:
                        raise
                    why = "the oplog no longer reaches back to the task's place"
            with self._primary.watch(_stages(followed)) as stream:
                token = stream.resume_token
                while token is None:
                    stream.try_next()
                    token = stream.resume_token
        lost(changes, why)
        return LogRead(json.dumps([election, None, dict(token)]), changes)

    def log_moved(self, place: str) -> bool:
        with self._classed_errors():
            now = self._now()
        return now is None or [now[0], _hex(now[1])] != json.loads(place)[:2]

    def release_log(self, slot: str, place: str) -> None:
        """The oplog has a size of its own."""

    def log_faults(self, tables: Sequence[Followed]) -> list[str]:
        with self._classed_errors():
            if self._now() is None:
                return [_STANDALONE]
            try:
                self._primary.watch().close()
            except OperationFailure as error:
                if error.code != _UNAUTHORIZED:
                    raise
                role = json.dumps({"role": "read", "db": self._database.name})
                return [f"The user may not watch the database. Run: db.grantRolesToUser(USER, [{role}])"]
            return [each.unlogged for each in self._collections(tables)[0].values() if each.unlogged]

    @property
    def _primary(self) -> Database[Document]:
        return self._database.with_options(read_preference=ReadPreference.PRIMARY)

    def _now(self) -> tuple[str, Timestamp] | None:
        """The election, and the time of the last write. A router tells no election."""
        hello = self._database.command("hello")
        if "setName" not in hello and hello.get("msg") != "isdbgrid":
            return None
        written = hello["lastWrite"]["opTime"]["ts"] if "lastWrite" in hello else hello["operationTime"]
        process = hello.get("topologyVersion", {}).get("processId", "") if "setName" in hello else ""
        return f"{hello.get('electionId', '')}{process}", written

    def _collections(
        self, tables: Sequence[Followed]
    ) -> tuple[dict[str, TableChanges], dict[str, list[tuple[TableChanges, Sequence[str]]]]]:
        """The changes by the names that were asked for, and with their keys by the collections' own."""
        entries, changes = listing(self._database), {table.name: TableChanges() for table in tables}
        followed: dict[str, list[tuple[TableChanges, Sequence[str]]]] = {}
        for table in tables:
            own = changes[table.name]
            try:
                name = object_named(table.name, entries, self._name, called="collection")
            except ObjectNotFound as missing:
                own.unlogged = str(missing)
                continue
            entry = entries[name]
            if entry.get("type", "collection") != "collection" or entry.get("options", {}).get("capped"):
                own.unlogged = f"{name} is a view, a time series or capped, so no stream has all of its changes."
            else:
                own.shape = str(entry.get("info", {}).get("uuid"))
                followed.setdefault(name, []).append((own, table.key))
        return changes, followed

    def _follow(
        self, followed: dict[str, list[tuple[TableChanges, Sequence[str]]]], token: Any, end: Timestamp
    ) -> tuple[Document, bool]:
        seen, quiet_since = 0, time.monotonic()
        with self._primary.watch(_stages(followed), start_after=token, max_await_time_ms=10, batch_size=10_000) as it:
            while it.alive and seen < MOST_EVENTS:
                if event := it.try_next():
                    seen, quiet_since = seen + 1, time.monotonic()
                    _note(event, followed)
                    if event["clusterTime"] > end:
                        break
                elif _reached(it.resume_token, end) or time.monotonic() - quiet_since > MAJORITY_WITHIN:
                    break
            return dict(it.resume_token or token), seen >= MOST_EVENTS


def _stages(followed: dict[str, Any]) -> list[Document]:
    names = {"$in": list(followed)}
    about = [{"ns.coll": names}, {"to.coll": names}, {"operationType": {"$in": ["dropDatabase", "invalidate"]}}]
    kept = ("operationType", "ns", "to", "documentKey", "clusterTime", "wallTime")
    return [{"$match": {"$or": about}}, {"$project": dict.fromkeys(kept, 1)}]


def _note(event: Document, followed: dict[str, list[tuple[TableChanges, Sequence[str]]]]) -> None:
    at = (event.get("wallTime") or event["clusterTime"].as_datetime()).astimezone(UTC)
    names = [name for end in ("ns", "to") if (name := event.get(end, {}).get("coll"))] or list(followed)
    for changes, key in (each for name in names for each in followed.get(name, ())):
        identity = event.get("documentKey", {}).get(ID)
        if event["operationType"] not in _OF_A_DOCUMENT:
            changes.everything(at, "it was dropped or renamed")
        elif list(key) == [ID] and isinstance(identity, str | int | ObjectId | UUID):
            changes.add((as_read(identity)[1],), at)
        else:
            other = key and list(key) != [ID]
            changes.everything(at, "a change stream names only _id. Use that as the key" if other else "")


def _hex(moment: Timestamp) -> str:
    return f"{moment.time:08X}{moment.inc:08X}"


def _reached(token: Any, end: Timestamp) -> str | None:
    """That time, if the token is not before it. A token begins with one byte, and then its own time."""
    return _hex(end) if token and token["_data"][2:18] >= _hex(end) else None
