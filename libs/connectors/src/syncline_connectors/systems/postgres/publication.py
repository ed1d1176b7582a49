"""Which tables a task's publication holds.

Publishing a table that has no replica identity makes its own UPDATE and DELETE fail. So partitions are published one
by one, and never through their parent, which would bring in later ones unseen.
"""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from syncline_connectors.errors import ObjectNotFound
from syncline_connectors.kit.names import quote
from syncline_connectors.logs import Followed
from syncline_connectors.systems.postgres.catalog import table_called
from syncline_connectors.systems.postgres.session import Cursor

# PostgreSQL 18 also refuses those statements if the identity has a generated column.
_IDENTITY = """
    SELECT CASE WHEN NOT bool_or(a.attgenerated <> '') THEN array_agg(a.attname::text) END FROM pg_attribute a
    WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped AND (c.relreplident = 'f' OR EXISTS (
        SELECT FROM pg_index i
        WHERE i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
          AND a.attnum = ANY((i.indkey::int2[])[0:i.indnkeyatts - 1])
          AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END))
"""
_MEMBERS = f"""
    WITH RECURSIVE tree (root, oid) AS (
        SELECT oid, oid FROM unnest($1::oid[]) oid
        UNION SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = oid)
    SELECT root, c.oid, c.oid::regclass::text, c.relkind::text, c.relpersistence = 'p', ({_IDENTITY}),
           pg_has_role(c.relowner, 'USAGE'), c.relowner::regrole::text,
           ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
           concat_ws(' ', c.oid, c.relfilenode,
               (SELECT r.oid FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid
                WHERE r.prrelid = c.oid AND p.pubname = $2),
               (SELECT string_agg(concat_ws(' ', attnum, attname, atttypid, atttypmod, (
                    SELECT string_agg(enumlabel, ' ' ORDER BY oid) FROM pg_enum WHERE enumtypid = atttypid
                )), ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0))
    FROM tree JOIN pg_class c USING (oid) ORDER BY 1, 2
"""
_PUBLISHED = f"""
    SELECT c.oid, c.oid::regclass::text, ({_IDENTITY}) IS NOT NULL
    FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid JOIN pg_class c ON c.oid = r.prrelid
    WHERE p.pubname = $1
"""
_NAMED = """
    SELECT name, c.oid FROM unnest($1::text[]) name JOIN pg_class c ON c.relname = name AND pg_table_is_visible(c.oid)
    WHERE c.relkind IN ('r', 'p') AND strpos(name, '.') = 0
"""


class Member(NamedTuple):
    """A followed table, or one of its partitions or heirs."""

    oid: int
    sql: str
    kind: str
    is_logged: bool
    identity: list[str] | None
    is_own: bool
    owner: str
    columns: list[str]
    shape: str

    def obstacle(self, user: str) -> str | None:
        if self.kind not in ("r", "p"):
            return f"{self.sql} is a view or a foreign table, which has no log. Read the tables behind it."
        if self.kind == "p":
            return None
        if not self.is_logged:
            return f"{self.sql} is unlogged. Run: ALTER TABLE {self.sql} SET LOGGED"
        if self.identity is None:
            return (
                f"{self.sql} has no replica identity, or one with a generated column, so it is not published. "
                f"Give it a primary key, or run: ALTER TABLE {self.sql} REPLICA IDENTITY FULL"
            )
        return None if self.is_own else f"Only its owner can publish {self.sql}. Run: GRANT {self.owner} TO {user}"


@dataclass
class Table:
    followed: Followed
    members: list[Member] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    """As the table spells it."""
    unlogged: str | None = None

    @property
    def holders(self) -> list[Member]:
        """Those to publish."""
        return [] if self.unlogged else [member for member in self.members if member.kind == "r"]

    @property
    def shape(self) -> str:
        return hashlib.sha256("\0".join(member.shape for member in self.members).encode()).hexdigest()[:24]

    @property
    def keyless(self) -> str | None:
        """Why the log cannot name the key of a row that is deleted."""
        for member in self.holders if self.key else ():
            if not set(self.key) <= set(member.identity or ()):
                return (
                    f"the replica identity of {member.sql} lacks the task's key. "
                    f"Use the primary key, or run: ALTER TABLE {member.sql} REPLICA IDENTITY FULL"
                )
        return None


def tables_of(cursor: Cursor, followed: Sequence[Followed], publication: str, database: str) -> list[Table]:
    oids = dict(cursor.execute(_NAMED, [[each.name for each in followed]]).fetchall())
    ((user,),) = cursor.execute("SELECT current_user")
    tables = [Table(each) for each in followed]
    for table in tables:
        try:
            oids[table.followed.name] = (
                oids.get(table.followed.name) or table_called(cursor, table.followed.name, database)[0]
            )
        except ObjectNotFound as missing:
            table.unlogged = str(missing)
    members: dict[int, list[Member]] = {}
    for root, *member in cursor.execute(_MEMBERS, [list(oids.values()), publication]):
        members.setdefault(root, []).append(Member(*member))
    for table in tables:
        table.members = members.get(oids.get(table.followed.name, 0), [])
        obstacles = (member.obstacle(quote(user)) for member in table.members)
        table.unlogged = table.unlogged or next(filter(None, obstacles), None)
        columns = [name for member in table.members[:1] for name in member.columns]
        spelled = {name.casefold(): name for name in columns} | {name: name for name in columns}
        table.key = [spelled.get(name) or spelled.get(name.casefold(), name) for name in table.followed.key]
    return tables


def exists(cursor: Cursor, publication: str) -> bool:
    return bool(cursor.execute("SELECT 1 FROM pg_publication WHERE pubname = $1", [publication]).fetchall())


def alterations(cursor: Cursor, publication: str, wanted: Collection[Member] | None = None) -> list[str]:
    """The statements that leave just these in it. None: those that still have their identity."""
    held = cursor.execute(_PUBLISHED, [publication]).fetchall()
    kept = {oid for oid, _, identified in held if identified} if wanted is None else {each.oid for each in wanted}
    dropped = [sql for oid, sql, _ in held if oid not in kept]
    had = {oid for oid, *_ in held}
    added = list(dict.fromkeys(each.sql for each in wanted or () if each.oid not in had))
    return [
        f"ALTER PUBLICATION {publication} {verb} TABLE {', '.join(f'ONLY {sql}' for sql in names[first : first + 50])}"
        for verb, names in (("DROP", dropped), ("ADD", added))
        for first in range(0, len(names), 50)
    ]
