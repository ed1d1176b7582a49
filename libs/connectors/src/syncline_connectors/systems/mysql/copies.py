"""For a task of many tables: whether a table has changed."""

from hashlib import blake2b

from pymysql.cursors import Cursor

from syncline_connectors.systems.mysql.catalog import Relation
from syncline_connectors.systems.mysql.columns import Column

_SHORT = 1000


def signature(cursor: Cursor, relation: Relation) -> str:
    """The server sums a hash of every row, so that their order does not count, and only one number is sent."""
    row = f"CONCAT_WS(',', {', '.join(map(_spelled, relation.columns.values()))})"
    summed = f"SUM(CAST(CONV(LEFT(SHA2({row}, 256), 16), 16, 10) AS UNSIGNED))"
    cursor.execute(f"SELECT COUNT(*), {summed} FROM {relation.sql} t")
    ((count, total),) = cursor.fetchall()
    return f"{count}:{total}:{blake2b(repr(list(relation.columns)).encode(), digest_size=8).hexdigest()}"


def _spelled(column: Column) -> str:
    """A text that is longer than the server's largest packet would be NULL."""
    field, value = column.field, f"CAST({column.as_read} AS BINARY)"
    if field.kind in ("text", "json", "binary", "other") and (field.max_length or _SHORT) >= _SHORT:
        return f"IFNULL(SHA2({value}, 256), '')"
    # MySQL refuses to quote bytes that are no UTF-8.
    return f"IFNULL(HEX({value}), '-')"
