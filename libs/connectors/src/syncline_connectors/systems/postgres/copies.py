"""For a task of many tables: whether a table has changed, and lifting its foreign keys."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from syncline_connectors.errors import ConnectionFailed, ConnectorError
from syncline_connectors.kit.records.isolation import sliced
from syncline_connectors.systems.postgres.session import Cursor, Session

_AT_ONCE = 50
"""Tables in one statement. Each takes a lock until its transaction ends."""
_SIGNABLE = """
    SELECT n.nspname || '.' || c.relname, CASE WHEN pg_table_is_visible(c.oid) THEN c.relname END,
           c.oid::regclass::text,
           (SELECT md5(string_agg(concat_ws(' ', attname, atttypid, atttypmod), ',' ORDER BY attnum))
            FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relname = ANY($1::name[]) AND c.relkind IN ('r', 'p', 'm') AND has_table_privilege(c.oid, 'SELECT')
      AND NOT (c.relhassubclass AND EXISTS (SELECT FROM pg_inherits JOIN pg_foreign_table ON ftrelid = inhrelid))
"""
_FOREIGN_KEYS = """
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
           format('ALTER TABLE %s ADD CONSTRAINT %I %s NOT VALID; COMMENT ON CONSTRAINT %2$I ON %1$s IS %4$L',
                  conrelid::regclass, conname, pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint'))
    FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 AND $1::regclass IN (conrelid, confrelid) ORDER BY oid
"""


def signatures(session: Session, names: Sequence[str]) -> dict[str, str]:
    """A table that is locked or cannot be read takes its neighbours' signatures along. They are then simply read."""
    signed: dict[str, str] = {}
    for some in sliced(list(names), _AT_ONCE):
        try:
            with session.transaction() as cursor:
                cursor.execute("SET LOCAL lock_timeout = '1s'")
                signed |= signatures_within(cursor, some)
        except ConnectionFailed:
            raise
        except ConnectorError:
            continue
    return signed


def signatures_within(cursor: Cursor, names: Sequence[str]) -> dict[str, str]:
    """Every write gives its row the id of its transaction, so no value has to be looked at. A view has no such id."""
    bare = [part for name in names for part in (name, name.partition(".")[2])]
    found = cursor.execute(_SIGNABLE, [bare]).fetchall()
    tables = {name: (sql, columns) for *spellings, sql, columns in found for name in spellings if name in names}
    selects = (
        f"SELECT {place}, count(*), sum(hashint8extended(t.xmin::text::int8, t.tableoid::int8)) FROM {sql} t"
        for place, (sql, _) in enumerate(tables.values())
    )
    sums = sorted(cursor.execute(" UNION ALL ".join(selects))) if tables else []
    return {
        name: f"{count}:{total}:{columns}"
        for (name, (_, columns)), (_, count, total) in zip(tables.items(), sums, strict=True)
    }


@contextmanager
def without_foreign_keys(session: Session, table: str) -> Iterator[None]:
    """Only a superuser may switch their checks off. If the run dies meanwhile, the next adds them as missing ones."""
    with session.transaction(writes=True) as cursor:
        keys = cursor.execute(_FOREIGN_KEYS, [table]).fetchall()
        for drop, _ in keys:
            cursor.execute(drop)
    try:
        yield
    finally:
        with session.transaction(writes=True) as cursor:
            for _, add in keys:
                cursor.execute(add)
