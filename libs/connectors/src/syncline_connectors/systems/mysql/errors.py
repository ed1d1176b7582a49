"""Tells an error that a row caused from a temporary one, and from one that any row would meet."""

import re
from collections.abc import Mapping

import pymysql
from pymysql.constants import ER

from syncline_common.codes import RecordCode
from syncline_connectors.errors import ConnectorError, InvalidTask, ObjectNotFound, TransientError
from syncline_connectors.protocol import Orphan, Refusal, Taken

_TEMPORARY = {
    *(ER.LOCK_WAIT_TIMEOUT, ER.LOCK_DEADLOCK, ER.SERVER_SHUTDOWN, ER.QUERY_INTERRUPTED, ER.CON_COUNT_ERROR),
    *(ER.DISK_FULL, ER.RECORD_FILE_FULL, ER.OUTOFMEMORY, ER.OUT_OF_RESOURCES, ER.CHECKREAD),
    *(1412, 1927, 1969, 3024, 3101, 4031),  # A changed table, a kill, two time-outs, a cluster's conflict, idleness.
}
_OF_THE_CLIENT = range(2000, 3000)
_DENIED = {ER.DBACCESS_DENIED_ERROR, ER.TABLEACCESS_DENIED_ERROR, ER.COLUMNACCESS_DENIED_ERROR}
_BAD_VALUE = {ER.WARN_DATA_TRUNCATED, ER.TRUNCATED_WRONG_VALUE_FOR_FIELD, ER.TOO_BIG_ROWSIZE, 3854, 3988}
_REFUSED = {ER.NO_DEFAULT_FOR_FIELD, ER.VIEW_CHECK_FAILED, 1423, 1526, 1644, 3819}
"""The last four: a view's missing default, no partition for the value, a trigger's SIGNAL, and a check."""


def _parts(error: pymysql.MySQLError) -> tuple[int, str, str]:
    """The number, the message and the SQLSTATE. The driver's own errors have the number 0."""
    number = error.args[0] if error.args and isinstance(error.args[0], int) else 0
    return number, str(error.args[-1] if error.args else ""), getattr(error, "sqlstate", None) or ""


def reason_of(error: pymysql.MySQLError) -> str:
    return _parts(error)[1].rstrip(".") or "the connection was lost"


def classed(error: pymysql.MySQLError, message: str) -> ConnectorError:
    number, _, state = _parts(error)
    if not number or number in _TEMPORARY or number in _OF_THE_CLIENT or state.startswith(("08", "40")):
        return TransientError(message)
    if number in _DENIED:
        return InvalidTask(f"{message} Grant the channel's user that privilege.")
    return ObjectNotFound(message) if number == ER.NO_SUCH_TABLE else InvalidTask(message)


def is_a_lock(error: pymysql.MySQLError) -> bool:
    """The second is MySQL's answer to NOWAIT."""
    return _parts(error)[0] in (ER.LOCK_WAIT_TIMEOUT, 3572)


def refusal_for(error: pymysql.MySQLError, constrained: Mapping[str, str]) -> Refusal | None:
    """None unless a row is to blame. `constrained` gives the column by its own name, or by a constraint's."""
    number, message, state = _parts(error)
    bad_value = state.startswith("22") or number in _BAD_VALUE
    if not (bad_value or state.startswith("23") or number in _REFUSED):
        return None
    # Only the message names the column or constraint, after any value that it quotes.
    subject = re.search(r"(?s).*(?:[Cc]olumn|Field|for key|[Cc]onstraint|CONSTRAINT) (['`].*?['`])(?: |\.?$)", message)
    name = re.sub("['`]", "", subject[1]) if subject else ""
    field = constrained.get(name) or constrained.get(name.rpartition(".")[2])
    # The row's number within one piece of a chunk would mislead.
    message = re.sub(r" at row \d+$", "", message)
    code = RecordCode.INVALID_VALUE if bad_value else RecordCode.REFUSED
    if number in (ER.NO_REFERENCED_ROW, ER.NO_REFERENCED_ROW_2, ER.ROW_IS_REFERENCED, ER.ROW_IS_REFERENCED_2):
        return Orphan(message, field, code)
    return (Taken if number == ER.DUP_ENTRY else Refusal)(message, field, code)
