"""One connection to the server, made again when it is lost. Values come back as the server's text."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import pymysql
from pymysql.cursors import Cursor, SSCursor

from syncline_common.security.redaction import redact
from syncline_connectors.errors import ConnectionFailed, TransientError
from syncline_connectors.shared import Shared
from syncline_connectors.systems.mysql.errors import classed, reason_of
from syncline_connectors.systems.mysql.route import Connection, open_socket, tls_arguments
from syncline_connectors.systems.mysql.settings import MysqlSettings

_SETTINGS = "SET SESSION lock_wait_timeout = 30, net_write_timeout = 3600"
_EXACT_MODE = "'STRICT_ALL_TABLES,NO_ZERO_DATE,NO_ZERO_IN_DATE,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'"
"""Without strictness the server cuts a value to fit. Without the fourth, an id of 0 becomes the next id."""


def _is_read_only(error: pymysql.MySQLError) -> bool:
    """1290 stands for any option of the server that forbids a statement, and names it."""
    number = error.args[0] if error.args else 0
    return number in (1792, 1836) or (number == 1290 and bool(re.search("read[-_]only", reason_of(error))))


class Session:
    def __init__(self, settings: MysqlSettings, shared: Shared, *, for_users_sql: bool = False) -> None:
        """A user's SQL keeps the server's own `sql_mode`, which decides what it means."""
        self._settings, self._mode = settings, "DEFAULT" if for_users_sql else _EXACT_MODE
        self.name, self.database = f"MySQL at {settings.address()}", settings.parts.database
        self._shared = shared
        # While a write waits for one row, all others of its chunk wait too.
        self._row_lock_seconds = 30 if for_users_sql else 1
        self.met_a_lock = False
        """Whether a statement of this transaction has waited for a lock in vain."""
        self._stream: SSCursor | None = None
        self._in_utc = False
        self._connect()

    def close(self) -> None:
        # Left alone, the driver would read the rest of an abandoned result.
        if self._stream and (result := self._stream._result):  # type: ignore[attr-defined]
            result.unbuffered_active = False
        if self._connection.open:
            self._connection.close()

    @contextmanager
    def transaction(self, *, writes: bool = False) -> Iterator[Cursor]:
        self.met_a_lock = False
        if not self._connection.open:
            self._connect()
        with self.classed_errors(), self._under_lease() if writes else nullcontext():
            cursor = self._connection.cursor()
            try:
                cursor.execute(f"START TRANSACTION {'' if writes else 'READ ONLY'}")
                yield cursor
                if writes:
                    # Frozen before the check, this process fails it. Frozen after it, it loses its connection.
                    self._end_if_idle(self._shared.grace_seconds)
                    self._shared.check_lease()
                if self._stream is None:
                    self._connection.commit()
            except BaseException as error:
                if writes and isinstance(error, pymysql.MySQLError) and _is_read_only(error):
                    # After a failover, the same name leads to another server.
                    self.close()
                    raise TransientError(f"{self.name} takes no writes now: {reason_of(error)}.") from None
                self._abandon()
                raise

    def stream(self, select: str) -> SSCursor:
        """It takes the connection up for good."""
        self._stream = self._connection.cursor(SSCursor)
        self._stream.execute(select)
        return self._stream

    def binary_log(self, file: str, position: int) -> Iterator[bytes]:
        """The events from there to the end. As the server 0, it displaces no replica. It takes the connection up."""
        connection: Any = self._connection
        connection.cursor().execute(
            "SET @master_binlog_checksum = @@global.binlog_checksum, "
            "@source_binlog_checksum = @@global.binlog_checksum, @mariadb_slave_capability = 4"
        )
        dump, without_waiting = 0x12, 1
        connection._execute_command(dump, struct.pack("<IHI", position, without_waiting, 0) + file.encode())
        while not (packet := connection._read_packet()).is_eof_packet():
            yield packet.get_all_data()[1:]

    def set_zone(self, cursor: Cursor, *, utc: bool) -> None:
        """Defaults such as NOW() depend on the zone, so it is the server's unless a TIMESTAMP column is given."""
        if utc != self._in_utc:
            cursor.execute("SET time_zone = '+00:00'" if utc else "SET time_zone = DEFAULT")
            self._in_utc = utc

    @contextmanager
    def classed_errors(self) -> Iterator[None]:
        try:
            yield
        except pymysql.MySQLError as error:
            raise classed(error, f"{self.name}: {redact(reason_of(error), self._settings.secrets())}.") from None

    @contextmanager
    def _under_lease(self) -> Iterator[None]:
        """The locks of a frozen executor would hold up the one that takes its run over."""
        self._end_if_idle(self._shared.lease_seconds)
        try:
            yield
        finally:
            # A connection that is lost now must not put a commit in doubt.
            with suppress(pymysql.MySQLError):
                self._end_if_idle(0)

    def _end_if_idle(self, seconds: float) -> None:
        """The server counts whole seconds."""
        self._connection.cursor().execute(
            f"SET SESSION wait_timeout = {max(1, int(seconds)) if seconds else 'DEFAULT'}"
        )

    def _abandon(self) -> None:
        if self._stream is None:
            with suppress(pymysql.MySQLError):
                return self._connection.rollback()
        return self.close()

    def _connect(self) -> None:
        settings, url = self._settings, self._settings.parts
        timeout, path = int(settings.options["connect-timeout"]), settings.options.get("socket")
        if path:
            settings.require_own_machine("a connection through a Unix socket")
        connection: Any = Connection(
            host=settings.server[0],
            unix_socket=path,
            user=url.user,
            password=url.password.encode(),
            database=url.database,
            charset="utf8mb4",
            conv={},
            autocommit=True,
            program_name="syncline",
            init_command=f"{_SETTINGS}, innodb_lock_wait_timeout = {self._row_lock_seconds}, sql_mode = {self._mode}",
            connect_timeout=timeout,
            read_timeout=timeout,
            defer_connect=True,
            **tls_arguments(settings),
        )
        try:
            connection.connect(None if path else open_socket(settings, timeout))
            cursor = connection.cursor()
            cursor.execute("SELECT @@max_allowed_packet, @@auto_increment_increment, @@version")
        except (pymysql.MySQLError, OSError) as error:
            reason = reason_of(error) if isinstance(error, pymysql.MySQLError) else error.strerror or str(error)
            reason = redact(reason, settings.secrets())
            raise ConnectionFailed(f"Cannot connect to {self.name}: {reason}. Check the channel's url.") from None
        # The driver has no time limit for the greeting alone, and a query may rightly take long.
        connection._read_timeout = None
        packet, step, version = cursor.fetchone()
        self.most_bytes, self.id_step, self.is_mariadb = int(packet) - 1024, int(step), "MariaDB" in version
        self._connection: pymysql.Connection[Cursor] = connection
        self._in_utc = False
