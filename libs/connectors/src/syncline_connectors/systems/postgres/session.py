"""One connection to the server, made again when it is lost, and the classes of its errors."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import ceil
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.pq import TransactionStatus

from syncline_common.security.redaction import redact
from syncline_connectors.errors import (
    ConnectionFailed,
    ConnectorError,
    InvalidTask,
    ObjectNotFound,
    TransientError,
    UnreadableSource,
)
from syncline_connectors.shared import Shared
from syncline_connectors.systems.postgres.route import checked_parameters
from syncline_connectors.systems.postgres.settings import PostgresSettings

Cursor = psycopg.RawCursor[Any]
"""Its placeholders are `$1`, so a `%` in a name or a user's query needs no escaping."""

_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
    "application_name": "syncline",
}
# Set for each transaction, so that they hold behind a pooler. The time zone stays the database's own,
# because defaults such as now() on a TIMESTAMP column, triggers and users' queries depend on it.
_SETTINGS = """
    SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3;
    SET LOCAL bytea_output = hex; SET LOCAL array_nulls = on; SET LOCAL jit = off;
    SELECT set_config('lock_timeout', '30s', true) WHERE current_setting('lock_timeout') = '0'
"""
_TEMPORARY = ("08", "40", "53", "57", "58", "55P03", "55006", "25P03", "25P04")
"""Connection, deadlock or conflict, resources, shutdown or time-out, I/O, and locks."""


def is_temporary(error: psycopg.Error) -> bool:
    return error.sqlstate.startswith(_TEMPORARY) if error.sqlstate else isinstance(error, psycopg.OperationalError)


def is_a_rows_lock(error: psycopg.Error) -> bool:
    """A wait for the whole table points at its name in the statement."""
    return isinstance(error, psycopg.errors.LockNotAvailable) and error.diag.statement_position is None


def _end_if_idle(seconds: float) -> str:
    return f"SET LOCAL idle_in_transaction_session_timeout = {ceil(seconds * 1000) or 'DEFAULT'}"


class Session:
    def __init__(self, settings: PostgresSettings, shared: Shared) -> None:
        self._settings, self._shared = settings, shared
        self.name = f"PostgreSQL at {settings.address()}"
        self._connection = self._connect()
        self.met_a_lock = False
        """Whether a statement of this transaction has waited for a row's lock in vain."""

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self, *, writes: bool = False, snapshot: bool = False) -> Iterator[Cursor]:
        """With `snapshot`, all statements of a read see the same rows."""
        self.met_a_lock = False
        if self._connection.closed:
            self._connection = self._connect()
        with self.classed_errors(), psycopg.RawCursor(self._connection) as cursor:
            try:
                # The locks of a frozen executor would hold up the one that takes its run over.
                begin = f"BEGIN; {_end_if_idle(self._shared.lease_seconds)}" if writes else "BEGIN READ ONLY"
                cursor.execute(f"{begin}{' ISOLATION LEVEL REPEATABLE READ' * snapshot}; {_SETTINGS}")
                yield cursor
                if writes:
                    self._commit()
            except psycopg.errors.ReadOnlySqlTransaction as error:
                if not writes:
                    raise
                # After a failover, the same name leads to another server.
                self.close()
                raise TransientError(f"{self.name} takes no writes now: {error.diag.message_primary}.") from None
            finally:
                self._end_transaction()

    def value(self, select: str) -> Any:
        """In one round trip, and without a transaction's settings."""
        if self._connection.closed:
            self._connection = self._connect()
        with self.classed_errors():
            return self._connection.execute(select).fetchall()[0][0]

    @contextmanager
    def classed_errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._classed(error) from None

    def _commit(self) -> None:
        """If this process freezes before the check, the check fails. If it freezes after it, the server rolls back.

        So no commit begins once another executor may have looked for the same records.
        """
        self._connection.execute(_end_if_idle(self._shared.grace_seconds))
        self._shared.check_lease()
        self._connection.commit()

    def _end_transaction(self) -> None:
        if self._connection.info.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            with suppress(psycopg.OperationalError):
                self._connection.rollback()
        if self._connection.info.transaction_status != TransactionStatus.IDLE:
            self.close()

    def _connect(self) -> psycopg.Connection[Any]:
        try:
            conninfo = make_conninfo(
                "", **(_DEFAULTS | checked_parameters(self._settings) | {"client_encoding": "UTF8"})
            )
            # A prepared statement's generic plan does not know how many rows an array holds.
            return psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)
        except (psycopg.Error, UnicodeError) as error:
            reason = str(error).partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:").strip()
            reason = redact(reason, self._settings.secrets())
            raise ConnectionFailed(f"Cannot connect to {self.name}: {reason}. Check the channel's url.") from None

    def _classed(self, error: psycopg.Error) -> ConnectorError:
        reason = error.diag.message_primary or str(error).partition("\n")[0]
        message = f"{self.name}: {redact(reason, self._settings.secrets())}."
        if is_temporary(error):
            return TransientError(message)
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            return InvalidTask(f"{message} Grant the channel's user that privilege.")
        if isinstance(error, psycopg.errors.UndefinedTable):
            return ObjectNotFound(message)
        if isinstance(error, psycopg.InternalError) and str(error.sqlstate).startswith("XX"):
            return UnreadableSource(message)
        return InvalidTask(f"{message} {error.diag.message_hint or ''}".strip())
