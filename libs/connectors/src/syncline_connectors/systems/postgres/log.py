"""Logical replication in plain SQL. A task has one slot, and one publication of the same name.

A place is a position, and the time at which the server started. After a restart, a restore or a failover, rows that
were read before may be gone without a word in the log, so a place from before one counts as lost.
"""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import psycopg

from syncline_connectors.errors import InvalidTask, TransientError
from syncline_connectors.kit.names import quote
from syncline_connectors.logs import Followed, LogRead, TableChanges, keep_bounded, lost, within
from syncline_connectors.shared import Shared
from syncline_connectors.systems.postgres import publication
from syncline_connectors.systems.postgres.pgoutput import Decoder, Listener
from syncline_connectors.systems.postgres.publication import Table
from syncline_connectors.systems.postgres.session import Cursor, Session

MOST_MESSAGES = 1_000_000
"""In one read, for which the server needs temporary files. A transaction is never cut."""
VISIBLE_WITHIN, WRITERS_END_WITHIN, FLUSHED_WITHIN = 30.0, 10.0, 0.7
_FLUSHED = "pg_current_wal_flush_lsn() - '0/0'"
_STARTED = "extract(epoch FROM pg_postmaster_start_time())::text"
_SLOT = """
    SELECT confirmed_flush_lsn - '0/0', restart_lsn IS NOT NULL AND wal_status IS DISTINCT FROM 'lost', active_pid
    FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database()
"""
_CHANGES = """
    SELECT data FROM pg_logical_slot_peek_binary_changes(
        $1::text::name, $2::text::pg_lsn, $3::int, 'proto_version', '1', 'publication_names', $1::text)
"""
_WRITERS = """
    SELECT DISTINCT virtualtransaction FROM pg_locks WHERE relation = ANY($1::oid[]) AND mode = 'RowExclusiveLock'
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_SETTINGS = """
    SELECT current_user, current_database(), current_setting('wal_level'), pg_is_in_recovery(),
           current_setting('server_version_num')::int, current_setting('max_replication_slots')::int,
           (SELECT count(*) FROM pg_replication_slots), has_database_privilege(current_database(), 'CREATE'),
           (SELECT rolsuper OR rolreplication FROM pg_roles WHERE rolname = current_user)
           OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE'))
"""


class _Unusable(Exception):
    """The slot has just been dropped or invalidated, or is older than its publication."""


class PostgresLog:
    _session: Session
    _shared: Shared

    def read_log(self, slot: str, tables: Sequence[Followed], place: str | None) -> LogRead:
        with self._session.transaction() as cursor:
            ((started,),) = cursor.execute(f"SELECT {_STARTED}")
            # The server may still be decoding for an executor that was killed.
            if (state := cursor.execute(_SLOT, [slot]).fetchone()) and state[2]:
                within(WRITERS_END_WITHIN, lambda: not any(pid for *_, pid in cursor.execute(_SLOT, [slot])))
                state = cursor.execute(_SLOT, [slot]).fetchone()
            whole = bool(state and state[0] is not None and state[1]) and publication.exists(cursor, slot)
        since, _, position = (place or "/0").partition("/")
        why = None
        if place is None or not whole or (state and state[0] > int(position)):
            why = "the replication slot was lost" if place else ""
        elif since != started:
            why = "PostgreSQL has restarted or failed over"
        if why is not None:
            self._start_afresh(slot)
        found = self._published(slot, tables)
        changes = {each.followed.name: TableChanges(each.shape, unlogged=each.unlogged) for each in found}
        if why is not None:
            lost(changes, why)
            return LogRead(f"{started}/{self._new_slot(slot)}", changes)
        self._await_earlier_writers(found, changes)
        try:
            end, more = self._decode(slot, found, changes, int(position))
        except _Unusable:
            self._shared.check_lease()
            self.drop_log(slot)
            return self.read_log(slot, tables, place)
        return LogRead(f"{started}/{end}", changes, more)

    def log_moved(self, place: str) -> bool:
        return str(self._session.value(f"SELECT {_STARTED} || '/' || ({_FLUSHED})")) != place

    def release_log(self, slot: str, place: str) -> None:
        behind = "FROM pg_replication_slots WHERE slot_name = $1 AND confirmed_flush_lsn < $2::text::pg_lsn"
        # If another session has the slot, or has dropped it, the next read deals with that.
        with (
            self._session.transaction() as cursor,
            suppress(psycopg.errors.ObjectInUse, psycopg.errors.UndefinedObject),
        ):
            position = _spelled(int(place.partition("/")[2]))
            cursor.execute(
                f"SELECT pg_replication_slot_advance(slot_name, $2::text::pg_lsn) {behind}", [slot, position]
            )

    def tend_log(self, slot: str) -> int:
        with self._session.transaction() as cursor:
            unpublishing = publication.alterations(cursor, slot)
            held = f"SELECT {_FLUSHED} - (restart_lsn - '0/0') FROM pg_replication_slots WHERE slot_name = $1"
            (size,) = cursor.execute(held, [slot]).fetchone() or [0]
        with suppress(TransientError):  # a locked table must not keep the size from being told
            self._alter(unpublishing)
        return int(size or 0)

    def drop_log(self, slot: str) -> None:
        def is_gone() -> bool:
            with self._session.transaction() as cursor, suppress(psycopg.errors.ObjectInUse):
                if (state := cursor.execute(_SLOT, [slot]).fetchone()) and state[2]:
                    cursor.execute("SELECT pg_terminate_backend($1)", [state[2]])
                    return False
                with suppress(psycopg.errors.UndefinedObject):
                    cursor.execute("SELECT pg_drop_replication_slot($1)", [slot])
                return True
            return False

        with self._session.transaction() as cursor:
            has_slot, published = cursor.execute(_SLOT, [slot]).fetchone(), publication.exists(cursor, slot)
        if has_slot and not within(WRITERS_END_WITHIN, is_gone):
            raise TransientError(f"{self._session.name}: another session keeps using the slot {slot}.")
        self._alter([f"DROP PUBLICATION IF EXISTS {slot}"] * published)

    def log_faults(self, tables: Sequence[Followed]) -> list[str]:
        with self._session.transaction() as cursor:
            faults = _server_faults(cursor, needs_a_slot=not tables)
            for table in publication.tables_of(cursor, tables, "", self._session.name):
                keyless = table.keyless and f"Every change has {table.followed.name} read in full: {table.keyless}"
                faults += filter(None, [table.unlogged, keyless])
        return faults

    def _start_afresh(self, slot: str) -> None:
        """The publication comes first: the slot looks it up as it was at the time of each change."""
        self._shared.check_lease()
        self.drop_log(slot)
        with self._session.transaction() as cursor:
            if faults := _server_faults(cursor, needs_a_slot=True):
                raise InvalidTask(f"{self._session.name} is not ready for capture: log. {' · '.join(faults)}")
        self._alter([f"CREATE PUBLICATION {slot}"])

    def _new_slot(self, slot: str) -> int:
        """It waits for the transactions that are open, so all that it will not give is visible."""
        self._shared.check_lease()
        with self._session.transaction() as cursor:
            try:
                creating = "SELECT lsn - '0/0' FROM pg_create_logical_replication_slot($1, 'pgoutput')"
                return int(cursor.execute(creating, [slot]).fetchall()[0][0])
            except psycopg.errors.LockNotAvailable:
                raise TransientError(
                    f"{self._session.name} makes a replication slot only once the transactions that are open have "
                    "ended, and one goes on. Look for it in pg_stat_activity."
                ) from None

    def _published(self, slot: str, followed: Sequence[Followed]) -> list[Table]:
        with self._session.transaction() as cursor:
            tables = publication.tables_of(cursor, followed, slot, self._session.name)
            statements = publication.alterations(cursor, slot, [each for table in tables for each in table.holders])
        if not statements:
            return tables
        self._alter(statements)
        with self._session.transaction() as cursor:
            return publication.tables_of(cursor, followed, slot, self._session.name)

    def _alter(self, statements: Sequence[str]) -> None:
        for statement in statements:
            with self._session.transaction(writes=True) as cursor:
                cursor.execute(statement)

    def _await_earlier_writers(self, tables: Sequence[Table], changes: dict[str, TableChanges]) -> None:
        """What a transaction wrote before its table was published never comes through the slot."""
        new = [table for table in tables if table.shape != table.followed.shape and table.holders]

        def writers() -> set[str]:
            with self._session.transaction() as cursor:
                oids = [member.oid for table in new for member in table.holders]
                return {name for (name,) in cursor.execute(_WRITERS, [oids])}

        if new and (earlier := writers()) and not within(WRITERS_END_WITHIN, lambda: not earlier & writers()):
            for table in new:
                changes[table.followed.name].shape = f"unsettled {time.time()}"

    def _decode(
        self, slot: str, tables: Sequence[Table], changes: dict[str, TableChanges], start: int
    ) -> tuple[int, bool]:
        listeners: dict[int, list[Listener]] = {}
        for table in tables:
            for member in table.holders:
                listeners.setdefault(member.oid, []).append(Listener(changes[table.followed.name], table.key))
        if (end := self._end_of_log()) <= start:
            return start, False
        decoder = Decoder(listeners, self._visibility())
        with self._session.transaction() as cursor:
            cursor.execute("SET LOCAL TimeZone = 'UTC'")
            size = 500 if psycopg.capabilities.has_stream_chunked() else 1
            rows = cursor.stream(_CHANGES, [slot, _spelled(end), MOST_MESSAGES], binary=True, size=size)
            try:
                decoder.feed(data for (data,) in rows)
            except (psycopg.errors.UndefinedObject, psycopg.errors.ObjectNotInPrerequisiteState):
                raise _Unusable from None
            state = cursor.execute(_SLOT, [slot]).fetchone()
        if state is None or state[0] is None or state[0] > start:
            raise TransientError(f"{self._session.name}: another session has moved the slot {slot}.")
        self._await_visible(decoder.unseen)
        keep_bounded(changes)
        for table in tables:
            if table.keyless and changes[table.followed.name].keys is None:
                changes[table.followed.name].everything(why=table.keyless)
        more = decoder.messages >= MOST_MESSAGES
        return max(start, decoder.end) if more else end, more

    def _end_of_log(self) -> int:
        """Only what is flushed can be decoded, and without synchronous_commit a commit is flushed a moment later."""
        hasty = "current_setting('synchronous_commit') = 'off'"
        if written := self._session.value(f"SELECT CASE WHEN {hasty} THEN pg_current_wal_insert_lsn() - '0/0' END"):
            within(FLUSHED_WITHIN, lambda: self._session.value(f"SELECT {_FLUSHED}") >= written)
        return int(self._session.value(f"SELECT {_FLUSHED}"))

    def _visibility(self) -> Callable[[int], bool]:
        """Whether a reader that begins now sees a transaction that has committed. The log has 32 bits of its id."""
        _, first_unborn, listed = self._session.value("SELECT pg_current_snapshot()::text").split(":")
        running, unborn = {int(xid) % 2**32 for xid in listed.split(",") if xid}, int(first_unborn)
        return lambda xid: (xid - unborn) % 2**32 >= 2**31 and xid not in running

    def _await_visible(self, xids: Collection[int]) -> None:
        if xids and not within(VISIBLE_WITHIN, lambda: all(map(self._visibility(), xids))):
            raise TransientError(
                f"{self._session.name} has logged a commit that it does not show yet. "
                "It may be waiting for a synchronous standby."
            )


def _server_faults(cursor: Cursor, *, needs_a_slot: bool) -> list[str]:
    ((user, database, level, standby, version, slots, used, creates, replicates),) = cursor.execute(_SETTINGS)
    then = ", and restart the server"
    faults = {
        "The log is read from PostgreSQL 13 or later.": version < 130000,
        "This server is a standby. Point the channel at the primary.": standby,
        f"wal_level is {level}. Run: ALTER SYSTEM SET wal_level = logical{then}": level != "logical",
        f"No replication slot is free. Run: ALTER SYSTEM SET max_replication_slots = {slots + 10}{then}": (
            needs_a_slot and used >= slots
        ),
        f"The user may not use replication slots. Run: ALTER ROLE {quote(user)} REPLICATION": not replicates,
        f"The user may not make a publication. Run: GRANT CREATE ON DATABASE {quote(database)} TO {quote(user)}": (
            not creates
        ),
    }
    return [fault for fault, holds in faults.items() if holds]


def _spelled(position: int) -> str:
    return f"{position >> 32:X}/{position & 0xFFFFFFFF:X}"
