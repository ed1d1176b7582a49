"""The binary log, read as a replica would. The server keeps nothing for a task, so there is nothing to drop.

A place is a server, a file, the time at which that file was begun, and a position. The first and the third tell
another server's file, or one that was begun again after a restore.
"""

import json
import struct
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import NamedTuple

import pymysql
from pymysql.constants import ER
from pymysql.cursors import Cursor

from syncline_connectors.errors import InvalidTask, ObjectNotFound, TransientError
from syncline_connectors.logs import Followed, LogRead, TableChanges, keep_bounded, lost, within
from syncline_connectors.shared import Shared
from syncline_connectors.systems.mysql.catalog import about, relation_named, rows_of, table_called
from syncline_connectors.systems.mysql.columns import Column
from syncline_connectors.systems.mysql.events import FORMAT, HEADER, ROTATE, Decoder, Name, Watched
from syncline_connectors.systems.mysql.literals import literal
from syncline_connectors.systems.mysql.session import Session
from syncline_connectors.systems.mysql.settings import MysqlSettings

VISIBLE_WITHIN = 30.0
_NOT_IN_THE_LOG = 1236
_COMMITTING = """
    SELECT id FROM information_schema.processlist WHERE state LIKE '%handler commit%' OR state LIKE '%semi-sync ACK%'
"""
_REFERENCES = """
    SELECT k.table_name, k.referenced_table_schema, k.referenced_table_name, k.referenced_column_name,
           COALESCE(r.delete_rule, 'CASCADE'), COALESCE(r.update_rule, 'CASCADE')
    FROM information_schema.key_column_usage k LEFT JOIN information_schema.referential_constraints r
      ON r.constraint_schema = {0} AND r.table_name = k.table_name AND r.constraint_name = k.constraint_name
    WHERE k.table_schema = {0} AND k.referenced_table_name IS NOT NULL
"""
_VIEWS = "SELECT table_name FROM information_schema.tables WHERE table_schema = {} AND table_type = 'VIEW'"
_SETTINGS = """SHOW GLOBAL VARIABLES WHERE variable_name IN (
    'log_bin', 'binlog_format', 'binlog_transaction_compression', 'log_bin_compress', 'binlog_row_value_options')"""


class Place(NamedTuple):
    server: str
    file: str
    position: int
    begun: int = 0


class _Reference(NamedTuple):
    parent: Name
    column: str
    on_delete: bool
    on_update: bool


class _Catalog:
    """Asks once, and is kept until the log shows a statement that may have changed it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._names: dict[str, Name] = {}
        self._columns: dict[Name, list[Column]] = {}
        self._references: dict[str, dict[str, list[_Reference]]] = {}
        self._views: dict[str, set[str]] = {}

    def watch(self, cursor: Cursor, table: Followed, changes: TableChanges, watched: dict[Name, Watched]) -> None:
        def of(name: Name) -> Watched:
            if name not in self._columns:
                columns = list(relation_named(cursor, self._session, ".".join(name)).columns.values())
                # The log numbers the columns, so one that the user cannot see would make it name the wrong keys.
                last = rows_of(
                    cursor, f"SELECT MAX(ordinal_position) FROM information_schema.columns WHERE {about(*name)}"
                )
                self._columns[name] = columns if last == [[str(len(columns))]] else []
            return watched.setdefault(name, Watched(self._columns[name]))

        def numbers(within_table: Watched, names: Sequence[str]) -> list[int]:
            held = [column.field.name.casefold() for column in within_table.columns]
            return [held.index(name.casefold()) for name in names] if {*map(str.casefold, names)} <= {*held} else []

        try:
            name = self._names.get(table.name) or table_called(cursor, self._session, table.name)
            own, self._names[table.name] = of(name), name
        except ObjectNotFound as missing:
            changes.unlogged = str(missing)
            return
        self._learn(cursor, name[0])
        if name[1] in self._views[name[0]]:
            changes.unlogged = f"{table.name} is a view, which has no log. Read the tables behind it."
        own.listeners.append((changes, numbers(own, table.key)))
        # InnoDB logs nothing of what a foreign key does to the rows that refer to another.
        below, seen = [name], {name}
        for schema, child in below:
            self._learn(cursor, schema)
            for parent, column, on_delete, on_update in self._references[schema].get(child, ()):
                try:
                    above = of(parent)
                except (ObjectNotFound, InvalidTask):
                    changes.unlogged = f"{table.name} follows {'.'.join(parent)} by a cascade. Grant SELECT on that."
                    continue
                above.on_delete += [changes] * on_delete
                above.on_update += [(changes, numbers(above, [column]))] * on_update
                below += [parent] * (parent not in seen)
                seen.add(parent)

    def _learn(self, cursor: Cursor, schema: str) -> None:
        if schema not in self._references:
            found: dict[str, list[_Reference]] = {}
            for child, database, parent, column, *rules in rows_of(cursor, _REFERENCES.format(literal(schema))):
                acts = [rule not in ("RESTRICT", "NO ACTION") for rule in rules]
                if any(acts):
                    found.setdefault(child, []).append(_Reference((database, parent), column, *acts))
            self._views[schema] = {name for (name,) in rows_of(cursor, _VIEWS.format(literal(schema)))}
            self._references[schema] = found


class MysqlLog:
    _session: Session
    _settings: MysqlSettings
    _shared: Shared
    _catalog: _Catalog | None = None

    def read_log(self, slot: str, tables: Sequence[Followed], place: str | None) -> LogRead:
        """The catalog is asked before the log's end is, so any later change of it is among the events."""
        if (place is None or self._catalog is None) and (faults := self._faults(grave=True)):
            raise InvalidTask(f"{self._session.name} is not ready for capture: log. {' · '.join(faults)}")
        catalog, self._catalog = self._catalog or _Catalog(self._session), None
        changes, watched = {table.name: TableChanges() for table in tables}, dict[Name, Watched]()
        with self._session.transaction() as cursor:
            for table in tables:
                catalog.watch(cursor, table, changes[table.name], watched)
            folds = rows_of(cursor, "SELECT @@lower_case_table_names") != [["0"]]
        if folds:
            watched = {(schema.lower(), name.lower()): each for (schema, name), each in watched.items()}
        decoder, end = Decoder(watched, folds_names=folds), self._visible_end()
        start = Place(*json.loads(place)) if place else None
        reached = start if start and start[:3] == end[:3] else start and self._replay(start, end, decoder)
        if reached is None:
            lost(changes, "the binary log no longer has the task's place" if place else "")
            if (reached := self._replay(end, end, decoder)) is None:
                raise TransientError(f"{self._session.name} has replaced its binary log {end.file} just now.")
        elif not decoder.has_definitions:
            self._catalog = catalog
        keep_bounded(changes)
        return LogRead(json.dumps(reached), changes)

    def log_moved(self, place: str) -> bool:
        with self._session.transaction() as cursor:
            return self._end(cursor) != Place(*json.loads(place))[1:3]

    def release_log(self, slot: str, place: str) -> None:
        """The server removes its files by their age."""

    def log_faults(self, tables: Sequence[Followed]) -> list[str]:
        changes, catalog = [TableChanges() for _ in tables], _Catalog(self._session)
        with self._session.transaction() as cursor:
            for table, own in zip(tables, changes, strict=True):
                catalog.watch(cursor, table, own, {})
        return self._faults(grave=False) + [each.unlogged for each in changes if each.unlogged]

    def _faults(self, *, grave: bool) -> list[str]:
        """With a fault that is not grave, the log still shows that something has changed."""
        mariadb, faults = self._session.is_mariadb, []
        with self._session.transaction() as cursor:
            settings = {name: value.upper() for name, value in rows_of(cursor, _SETTINGS)}
            if settings["log_bin"] != "ON":
                faults.append("The binary log is off. Put log_bin into the server's options, and restart it.")
            wanted = {"binlog_format": "ROW", "binlog_row_value_options": ""}
            wanted |= {"binlog_transaction_compression": "OFF", "log_bin_compress": "OFF"}
            for name, value in wanted.items():
                if settings.get(name, value) != value and (name == "binlog_format" or not grave):
                    statement = f"SET {'GLOBAL' if mariadb else 'PERSIST'} {name} = '{value}'"
                    faults.append(f"{name} is {settings[name]}. Run: {statement}")
            grants = [text for (text,) in rows_of(cursor, "SHOW GRANTS") if " ON *.* " in text]
            needed = ["REPLICATION SLAVE", *(["BINLOG MONITOR"] if mariadb else ["REPLICATION CLIENT", "PROCESS"])]
            lacking = [name for name in needed if not any(name in text or "ALL PRIV" in text for text in grants)]
            user, _, host = rows_of(cursor, "SELECT CURRENT_USER()")[0][0].rpartition("@")
            if lacking:
                statement = f"GRANT {', '.join(lacking)} ON *.* TO {literal(user)}@{literal(host)}"
                faults.append(f"The user may not read the log. Run: {statement}")
            elif settings["log_bin"] == "ON":
                logged, ignored = (names.split(",") for names in self._status(cursor)[2:4])
                if self._session.database in ignored or (logged != [""] and self._session.database not in logged):
                    faults.append("binlog_do_db or binlog_ignore_db keeps this database out of the log. Remove it.")
        return faults

    def _status(self, cursor: Cursor) -> list[str]:
        """MySQL 8.2 has renamed the statement."""
        if not self._session.is_mariadb:
            try:
                return next(iter(rows_of(cursor, "SHOW BINARY LOG STATUS")), ["", "0"])
            except pymysql.MySQLError as error:
                if error.args[0] != ER.PARSE_ERROR:
                    raise
        return next(iter(rows_of(cursor, "SHOW MASTER STATUS")), ["", "0"])

    def _end(self, cursor: Cursor) -> tuple[str, int]:
        file, position = self._status(cursor)[:2]
        return file, int(position)

    def _visible_end(self) -> Place:
        """A commit is logged before it is visible. MariaDB tells how far a reader sees, and MySQL who is between."""
        with self._session.transaction() as cursor:
            if self._session.is_mariadb:
                cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                cursor.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT")
                status = {name.lower(): value for name, value in rows_of(cursor, "SHOW STATUS LIKE 'binlog_snap%'")}
                server = rows_of(cursor, "SELECT @@server_id")[0][0]
                return Place(server, status["binlog_snapshot_file"], int(status["binlog_snapshot_position"]))
            end = Place(rows_of(cursor, "SELECT @@server_uuid")[0][0], *self._end(cursor))
            committing = {thread for (thread,) in rows_of(cursor, _COMMITTING)}

            def are_through() -> bool:
                committing.intersection_update(thread for (thread,) in rows_of(cursor, _COMMITTING))
                return not committing

            if committing and not within(VISIBLE_WITHIN, are_through):
                raise TransientError(
                    f"{self._session.name} has logged a commit that it does not show yet. "
                    "It may be waiting for a semi-synchronous replica."
                )
            return end

    def _replay(self, start: Place, end: Place, decoder: Decoder) -> Place | None:
        """Feeds the events between two places. None if the first is not in this server's log."""
        if start.server != end.server or _order(start.file, start.position) > _order(end.file, end.position):
            return None
        with closing(Session(self._settings, self._shared)) as session, session.classed_errors():
            try:
                return _replayed(session, start, end, decoder)
            except pymysql.MySQLError as error:
                if error.args[0] != _NOT_IN_THE_LOG:
                    raise
                return None


def _replayed(session: Session, start: Place, end: Place, decoder: Decoder) -> Place | None:
    file, begun, checksum, following = start.file, 0, 0, start.file
    for event in session.binary_log(start.file, start.position):
        seconds, kind, _, _, position, _ = HEADER.unpack_from(event)
        if kind == FORMAT:
            if not begun and start.begun not in (0, seconds):
                return None
            if begun and struct.unpack_from("<I", event, HEADER.size + 52)[0]:
                # A crash may have undone commits that were read.
                decoder.everything(datetime.fromtimestamp(seconds, UTC), "the server has restarted")
            file, begun, checksum = following, seconds, 4 * (event[-5] == 1)
            position = start.position if file == start.file else position
        elif kind == ROTATE:
            with suppress(UnicodeError):
                following = event[HEADER.size + 8 : len(event) - checksum].decode() if begun else following
            continue
        else:
            decoder.feed(kind, seconds, event[HEADER.size : len(event) - checksum])
        if file == end.file and position >= end.position:
            return end._replace(begun=begun)
    raise TransientError(f"{session.name} ended its binary log before {end.file}:{end.position}.")


def _order(file: str, position: int) -> tuple[int, int]:
    return int(file.rpartition(".")[2] or 0), position
