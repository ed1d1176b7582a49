"""Writes many rows with one or two statements. They travel as one array a column, so no temporary table is needed.

The arrays hold text, and are named `k0`, `k1` … for the link, `v0`, `v1` … for the values, and
`w0`, `w1` … for the witness.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import psycopg
import pyarrow as pa

from syncline_common.codes import RecordCode
from syncline_connectors.fields import Field
from syncline_connectors.kit.names import quote
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.records.links import DROPPED, LinkKey
from syncline_connectors.protocol import LINK, Answer, Batch, Refusal
from syncline_connectors.proving import NO_WITNESS, Answers
from syncline_connectors.sql.attempts import LOCKED
from syncline_connectors.systems.postgres.catalog import Relation, relation_named
from syncline_connectors.systems.postgres.columns import Column
from syncline_connectors.systems.postgres.literals import as_csv, as_text, has_nul, text_arrays
from syncline_connectors.systems.postgres.reading import Operands, copy_out
from syncline_connectors.systems.postgres.refusals import is_about_a_row, refusal_for
from syncline_connectors.systems.postgres.sequences import move_past
from syncline_connectors.systems.postgres.session import Cursor, Session, is_a_rows_lock

FEWEST_TO_COPY = 500
"""Fewer rows are mostly pieces of a refused chunk, and COPY would cost each of them another round trip."""
COPIED_AT_ONCE = 1024
"""The server stores these while the next are spelled out."""
_CREATED, _MODIFIED = pa.scalar("created"), pa.scalar("modified")
_SHORT_WAIT = """
    SELECT set_config('lock_timeout', least(extract(epoch FROM usual::interval), 2) || 's', true)
    FROM current_setting('lock_timeout') usual
"""
_NO_WAIT = "SET LOCAL lock_timeout = '1ms'"


class PostgresTable:
    rolls_back = has_transactions = True

    def __init__(self, session: Session, relation: Relation, key: LinkKey) -> None:
        self._session, self._relation, self.description, self.key = session, relation, relation.description, key
        self.sql = relation.sql
        self._key_columns = [relation.columns[name] for name in key.names]
        self._link_parts = ", ".join(column.as_link for column in self._key_columns) or "NULL"
        self._linked = " AND ".join(c.equals(f"g.k{place}") for place, c in enumerate(self._key_columns)) or "false"

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[Cursor]:
        with self._session.transaction(writes=writes) as cursor:
            if writes:
                # A change to the table is waited for as long as usual. A wait for one row would hold up all others.
                cursor.execute(f"SELECT FROM {self.sql} LIMIT 0; {_SHORT_WAIT}")
            yield cursor
            # Deferred constraints are checked here, where a failure still counts as a refusal.
            with self._refusals():
                cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")

    def keep(self, cursor: Cursor, *, first: bool = False) -> None:
        cursor.execute("SAVEPOINT piece" if first else "RELEASE piece; SAVEPOINT piece")

    def undo(self, cursor: Cursor) -> bool:
        cursor.execute(f"ROLLBACK TO piece; {_NO_WAIT * self._session.met_a_lock}")
        return True

    def other(self, cursor: Cursor, name: str) -> Self:
        relation = relation_named(cursor, name, self._session.name)
        return type(self)(self._session, relation, LinkKey(relation.description, []))

    def keyed(self, key: LinkKey) -> Self:
        return type(self)(self._session, self._relation, key)

    def find(self, cursor: Cursor, match: pa.Table) -> list[list[str]]:
        columns, texts = self._values(match)
        equal = " AND ".join(column.equals(f"g.v{place}") for place, column in enumerate(columns))
        join, rows = self._lookup(self._link_parts, equal, [c.field.name for c in columns]), pa.table(texts)
        links: list[list[str]] = [[] for _ in range(len(rows))]
        for row in self._run(cursor, f"SELECT g.n, found.* FROM {given_rows(rows)}, {join}", rows, columns):
            links[row[0] - 1].append(self.key.link(row[1:]) or "")
        return links

    def fetch(self, cursor: Cursor, links: Sequence[str], fields: Sequence[str], *, lock: bool = False) -> Batch:
        columns, operands = [self._relation.column(name) for name in fields], Operands(self._relation)
        if lock:
            given = pa.table(self._keys(links))
            self._run(
                cursor, f"SELECT FROM {given_rows(given)} JOIN {self.sql} t ON {self._linked} FOR UPDATE OF t", given
            )
        keys = self._keys(links) | {"link": pa.array(links, pa.string())}
        arrays = ", ".join(f"{operands.text(array)}::text[]" for array in text_arrays(pa.table(keys)))
        select = (
            f"SELECT {', '.join([*(column.as_read for column in columns), 'g.link'])} "
            f"FROM unnest({arrays}) AS g ({', '.join(keys)}) JOIN {self.sql} t ON {self._linked}"
        )
        described = [*(column.field for column in columns), Field(name=LINK)]
        operands.bind(cursor)
        return Batch(pa.concat_tables(copy_out(cursor, select, described)), described, self.description.name)

    def insert(self, cursor: Cursor, rows: pa.Table) -> Sequence[Answer]:
        columns, texts = self._values(rows)
        given = pa.table(texts or {"nothing": pa.nulls(len(rows), pa.string())})
        self._require_unaltered(cursor, given, columns)
        copies = len(rows) >= FEWEST_TO_COPY and self._can_copy(columns)
        keys = self._copy_in(cursor, given, columns) if copies else self._inserted(cursor, given, columns)
        if cursor.rowcount != len(rows):
            raise Refused(DROPPED)
        for column, values in zip(columns, texts.values(), strict=True):
            if column.sequence:
                move_past(cursor, column, values.to_pylist())
        return Answers(pa.repeat(_CREATED, len(rows)), keys)

    def update(self, cursor: Cursor, links: Sequence[str], rows: pa.Table, witness: pa.Table) -> Sequence[Answer]:
        (columns, texts), (proven, expected) = self._values(rows), self._proof(witness)
        given = pa.table(texts | self._keys(links) | expected)
        self._require_unaltered(cursor, given, columns)
        differs = " OR ".join(column.differs(f"g.v{place}") for place, column in enumerate(columns)) or "false"
        with self._assignable(cursor, given, columns) as assignments:
            statement = (
                f"UPDATE {self.sql} t SET {assignments} FROM {given_rows(given)} "
                f"WHERE {self._linked} AND {proven} AND ({differs}) RETURNING g.n, {self._link_parts}"
            )
            returned = self._run(cursor, statement, given, columns) if assignments else []
        if (
            len(self._key_columns) == 1
            and not any(column.sequence for column in columns)
            and sorted(returned) == list(enumerate(links, 1))
        ):
            return Answers(pa.repeat(_MODIFIED, len(links)), given["k0"].combine_chunks())
        changed = self.key.by_row(returned)
        answers = {row: Answer("modified", self.key.link(key)) for row, key in changed.items()}
        for column, values in zip(columns, texts.values(), strict=True):
            if column.sequence:
                is_key = column in self._key_columns
                rewritten = (row for row, answer in answers.items() if not is_key or answer.link != links[row])
                move_past(cursor, column, (values[row].as_py() for row in rewritten))
        return self._with_untouched(cursor, given, answers, proven, differs)

    def delete(self, cursor: Cursor, links: Sequence[str], witness: pa.Table = NO_WITNESS) -> list[Answer]:
        proven, expected = self._proof(witness)
        given = pa.table(self._keys(links) | expected)
        removed = self.key.by_row(self._deleted(cursor, given, proven))
        return self._with_untouched(cursor, given, dict.fromkeys(removed, Answer("removed")), proven, "true")

    def clear(self, cursor: Cursor, links: Sequence[str]) -> None:
        self._deleted(cursor, pa.table(self._keys(links)))

    def copy(self, cursor: Cursor, links: Sequence[str], target: Self, names: Sequence[str], notes: pa.Table) -> None:
        noted, texts = target._values(notes)
        given, into = pa.table(texts | self._keys(links)), [*map(target._relation.column, names), *noted]
        values = [*(self._relation.column(name).stored for name in names), *(f"g.{name}" for name in texts)]
        select = f"SELECT {', '.join(values)} FROM {given_rows(given)} JOIN {self.sql} t ON {self._linked}"
        copied = self._run(cursor, f"INSERT INTO {target.sql} ({_names(into)}) {select} RETURNING 1", given)
        if len(copied) < len(links):
            raise Refused(DROPPED)

    @contextmanager
    def _assignable(self, cursor: Cursor, rows: pa.Table, columns: Sequence[Column]) -> Iterator[str]:
        """The assignments of an UPDATE. None can name a copy's GENERATED ALWAYS column, so one whose number differs
        is BY DEFAULT for a moment.
        """
        named, opened = [], []
        for place, column in enumerate(columns):
            if column.always and column.field.writable:
                differing = f"{self.sql} t WHERE {self._linked} AND {column.differs(f'g.v{place}')}"
                if not self._run(cursor, f"SELECT FROM {given_rows(rows)}, {differing} LIMIT 1", rows, columns):
                    continue
                opened.append(f"ALTER TABLE {self.sql} ALTER {quote(column.field.name)} SET GENERATED")
                cursor.execute(f"{opened[-1]} BY DEFAULT")
            named.append(f"{quote(column.field.name)} = {column.parsed(f'g.v{place}')}")
        yield ", ".join(named)
        for statement in opened:
            cursor.execute(f"{statement} ALWAYS")

    def _require_unaltered(self, cursor: Cursor, rows: pa.Table, columns: Sequence[Column]) -> None:
        for place, column in enumerate(columns):
            alters = column.alters(f"g.v{place}")
            if alters and self._run(cursor, f"SELECT FROM {given_rows(rows)} WHERE {alters} LIMIT 1", rows, columns):
                message = f"A column of type {column.field.native_type} would cut or round this value."
                raise Refused(Refusal(message, column.field.name, RecordCode.INVALID_VALUE))

    def _deleted(self, cursor: Cursor, keys: pa.Table, proven: str = "true") -> list[Any]:
        statement = f"DELETE FROM {self.sql} t USING {given_rows(keys)} WHERE {self._linked} AND {proven} RETURNING g.n"
        return self._run(cursor, statement, keys)

    def _proof(self, witness: pa.Table) -> tuple[str, dict[str, pa.Array]]:
        """The condition that a row has the witness's values, and their arrays."""
        columns, texts = self._values(witness)
        arrays = {f"w{place}": values for place, values in enumerate(texts.values())}
        same = [
            f"coalesce({column.equals(f'g.{name}')}, {column.stored} IS NULL AND g.{name} IS NULL)"
            for column, name in zip(columns, arrays, strict=True)
        ]
        return " AND ".join(same) or "true", arrays

    def _inserted(self, cursor: Cursor, rows: pa.Table, columns: Sequence[Column]) -> pa.Array:
        """Their links. INSERT takes rows one by one and returns each as it goes, so the order ties them."""
        target = f"{self.sql} AS t" + (f" ({_names(columns)})" if columns else "")
        target += " OVERRIDING SYSTEM VALUE" * any(column.always and column.field.writable for column in columns)
        values = ", ".join(column.parsed(f"g.v{place}") for place, column in enumerate(columns))
        select = f"SELECT {values} FROM {given_rows(rows)} ORDER BY g.n"
        keys = self._run(cursor, f"INSERT INTO {target} {select} RETURNING {self._link_parts}", rows, columns)
        return pa.array(map(self.key.link, keys), pa.string())

    def _copy_in(self, cursor: Cursor, rows: pa.Table, columns: Sequence[Column]) -> pa.Array:
        """Their links."""
        statement = f"COPY {self.sql} ({_names(columns)}) FROM STDIN (FORMAT csv)"
        with self._refusals(rows, columns), cursor.copy(statement) as stream:
            for batch in rows.to_batches(COPIED_AT_ONCE):
                stream.write(as_csv(batch))
        parts = [rows.column(columns.index(key)).combine_chunks() for key in self._key_columns]
        if len(parts) == 1 and not parts[0].null_count:
            return parts[0]
        return pa.array(map(self.key.link, zip(*(part.to_pylist() for part in parts), strict=True)), pa.string())

    def _with_untouched(
        self, cursor: Cursor, rows: pa.Table, answers: dict[int, Answer], proven: str, due: str
    ) -> list[Answer]:
        """A row that a statement left alone is gone, another's or equal, or was shielded by a trigger or a policy."""
        if untouched := [row for row in range(len(rows)) if row not in answers]:
            rest = rows.take(pa.array(untouched, pa.int64()))
            join = self._lookup(f"{proven}, {due}, {self._link_parts}", self._linked, self.key.names)
            found = self.key.by_row(self._run(cursor, f"SELECT g.n, found.* FROM {given_rows(rest)}, {join}", rest))
            for place, (is_proven, is_due, *key) in found.items():
                if is_proven and is_due:
                    raise Refused(DROPPED)
                answers[untouched[place]] = Answer("equal", self.key.link(key)) if is_proven else Answer("changed")
        absent = Answer("absent")
        return [answers.get(row, absent) for row in range(len(rows))]

    def _run(self, cursor: Cursor, statement: str, rows: pa.Table, columns: Sequence[Column] = ()) -> list[Any]:
        with self._refusals(rows, columns):
            return cursor.execute(statement, text_arrays(rows)).fetchall()

    @contextmanager
    def _refusals(self, rows: pa.Table = None, columns: Sequence[Column] = ()) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if is_a_rows_lock(error):
                self._session.met_a_lock = True
                raise Refused(LOCKED) from None
            if not is_about_a_row(error):
                raise
            first = {column.field.name: rows.column(place)[0].as_py() for place, column in enumerate(columns)}
            raise Refused(refusal_for(error, self._relation, first)) from None

    def _can_copy(self, columns: Sequence[Column]) -> bool:
        """COPY returns nothing, so the key must be among the values, and be spelled as PostgreSQL would spell it."""
        return (
            self._relation.stores_as_given
            and bool(self._key_columns)
            and all(column.field.writable and column.type.name != "money" for column in columns)
            and all(
                key in columns and key.type.unlimited in ("text", "character varying", "smallint", "integer", "bigint")
                for key in self._key_columns
            )
        )

    def _lookup(self, select: str, condition: str, names: Sequence[str]) -> str:
        """With an index to use, OFFSET 0 keeps the planner from scanning the whole table for every chunk."""
        indexed = any(set(unique) <= set(names) for unique in self.description.unique)
        return f"LATERAL (SELECT {select} FROM {self.sql} t WHERE {condition}{' OFFSET 0' * indexed}) found"

    def _values(self, rows: pa.Table) -> tuple[list[Column], dict[str, pa.Array]]:
        columns = [self._relation.column(name) for name in rows.column_names]
        texts = {f"v{place}": as_text(rows.column(place), column.type) for place, column in enumerate(columns)}
        for column, values in zip(columns, texts.values(), strict=True):
            # The driver cannot even send these.
            if has_nul(values):
                message = "PostgreSQL cannot store a NUL character. Remove it."
                raise Refused(Refusal(message, column.field.name, RecordCode.INVALID_VALUE))
        return columns, texts

    def _keys(self, links: Sequence[str]) -> dict[str, pa.Array]:
        return {f"k{place}": pa.array(part, pa.string()) for place, part in enumerate(self.key.columns(links))}


def _names(columns: Sequence[Column]) -> str:
    return ", ".join(quote(column.field.name) for column in columns)


def given_rows(rows: pa.Table) -> str:
    arrays = ", ".join(f"${place + 1}::text[]" for place in range(rows.num_columns))
    return f"unnest({arrays}) WITH ORDINALITY AS g ({', '.join(rows.column_names)}, n)"
