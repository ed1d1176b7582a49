"""Sets aside, as columns, the records that the destination has exactly. Only the others are looked at one by one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
from duckdb.sqltypes import VARCHAR

from syncline_executor.columns import Column, columns_of
from syncline_executor.engine import scalar, table
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.mapping.columns import origin_of
from syncline_executor.mapping.content import Content
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.mapping.value import key_text
from syncline_executor.names import find_name
from syncline_executor.plan.sides import VERDICTS, Sides
from syncline_executor.plan.sifting import Sifted
from syncline_executor.source.spool import Spool
from syncline_executor.source.stage import add_unread
from syncline_executor.values.digests import digest_of
from syncline_executor.write.chunks import MAPPED_AT_ONCE_BYTES
from syncline_executor.write.json_marks import marked

AT_ONCE = 2_000
_SPELLED_ALIKE = ("text", "decimal", "date", "time", "timestamp", "timestamptz", "other", "json", "list")
SETTLED = "l.status = 'synced' AND l.present AND NOT l.open AND l.intent IS NULL"
"""SQL for an entry `l` whose record has arrived, and for which no run has anything left to do."""


def named(key: str) -> str:
    """SQL for a key's digest. A million of them are joined sooner than the keys."""
    return digest_of({key: VARCHAR}, 0)


class Expected(NamedTuple):
    """Some records, as they should be in the destination."""

    entries: list[Entry]
    values: pa.Table
    hidden: Sequence[Sequence[str] | None]


class Pairing(Sides):
    """It stands in for a `Sieve`. `same_rows` has the `row` and `name` of each record that is set aside."""

    def __init__(self, ledger: Ledger, mapper: Mapper, read: int, names: Sequence[str], *, as_text: bool = False):
        super().__init__(mapper, read, names, as_text=as_text)
        self._ledger = ledger
        self._engine.execute('CREATE OR REPLACE TABLE same_rows ("row" BIGINT, name UBIGINT, held_row BIGINT)')

    def take_as_read(self, held: Spool) -> None:
        """Between systems of one kind, a column that is copied to one of its own type needs no conversion."""
        spec, values = self._mapper.spec, self._mapper.values
        types = {field.name: pa.schema(held).field(f"__f{number}").type for number, field in enumerate(held.fields)}
        for field in held.fields:
            is_mapped = field.name in self._names and field.name not in spec.children
            origin = origin_of(field.name, values, spec.mapping) if is_mapped else None
            if origin is None or find_name(origin, spec.source.types) or field.kind not in _SPELLED_ALIKE:
                continue
            own, read = values.fields[origin], values.as_read[origin]
            is_text = pa.types.is_string(types[field.name]) and str(read.type) == "VARCHAR"
            if is_text and field.native_type and (own.kind, own.native_type) == (field.kind, field.native_type):
                self._as_read[field.name] = read

    def list_own(self, *, digested: bool) -> None:
        """A verdict takes every conversion, so a task that sends all its rows is spared it."""
        spec = self._mapper.spec
        beside = f"{VERDICTS}, __verdict = 'remove' AS removes"
        if not (spec.where or spec.delete_when or spec.destination.action == "delete"):
            beside = "false AS excluded, __key IS NOT NULL AS sent, false AS removes"
        beside += f", {named('__key')} AS name"
        if digested:
            self._digest_own(beside)
            return
        listed = f'__row AS "row", {beside}'
        over = self._mapper.values.query.giving(listed)
        self._engine.execute(f"CREATE OR REPLACE TABLE own_rows AS SELECT {listed} FROM {over}")

    def list_held(self, held: Spool, owner: str) -> None:
        known = [field.name for field in held.fields]
        add_unread(held, [name for name in self._names if find_name(name, known, self._names) is None])
        held.flush()
        self._digest_held(held, owner)

    def pair_by_match(self) -> None:
        """Rows that share a key or their match values are left to the ledger's links."""
        self._engine.execute(
            'INSERT INTO same_rows SELECT "row", name, NULL FROM (FROM own_rows WHERE sent) '
            "SEMI JOIN held_rows USING (content)"
        )
        identity = "id" if self._mapper.match else "content"
        for rows, column in (("own_rows", "name"), ("own_rows", identity), ("held_rows", identity)):
            if scalar(self._engine, f"SELECT count({column}) > count(DISTINCT {column}) FROM {rows}"):
                twice = f"SELECT {column} FROM {rows} GROUP BY 1 HAVING count(*) > 1"
                shared = f'SELECT "row" FROM own_rows WHERE {column} IN ({twice})'
                self._engine.execute(f'DELETE FROM same_rows WHERE "row" IN ({shared})')

    def pair_by_content(self) -> None:
        """Equal rows are so many records, and each takes one row of the destination."""
        nth = 'row_number() OVER (PARTITION BY content ORDER BY "row") AS nth'
        twice = "SELECT name FROM own_rows GROUP BY 1 HAVING count(*) > 1"
        self._engine.execute(
            f'INSERT INTO same_rows SELECT own."row", name, held."row" '
            f"FROM (SELECT *, {nth} FROM own_rows WHERE sent AND name NOT IN ({twice})) own "
            f"JOIN (SELECT *, {nth} FROM held_rows) held USING (content, nth)"
        )

    def held_links(self, linked_by: Sequence[str]) -> str:
        """A query for the links of the destination's rows. A system may spell a link of times or bytes otherwise."""
        names = [find_name(name, self._values.as_read) for name in linked_by]
        if not names or None in names:
            return "SELECT '' AS link WHERE false"
        link = key_text([self._values.as_read[name or ""].canonical for name in names])
        return f"SELECT {link} AS link FROM {self._values.query.giving(link)}"

    def rows(self) -> Column:
        return table(self._engine, 'SELECT "row" FROM own_rows ANTI JOIN same_rows USING ("row") ORDER BY 1')["row"]

    def rivals_of(self, keys: str) -> None:
        """Rows that share a key are never set aside."""

    def sifted(self) -> Sifted:
        return Sifted(self._ledger.sql)


def expected(ledger: Ledger, spool: Spool, mapper: Mapper, content: Content, query: str) -> Iterator[Expected]:
    """The query gives each record's `row` and `print`, and its entry. Those that would now fail are left out."""
    for batch in ledger.snapshot(f'FROM ({query}) ORDER BY "row"', AT_ONCE):
        for rows in spool.lots(batch["row"], MAPPED_AT_ONCE_BYTES):
            ledger.context.checkpoint()
            some, batch = batch[: len(rows)], batch[len(rows) :]
            mapped = content.map(rows.append_column("__planned", some["print"]))
            sound = mapped["fault"].is_null()
            columns = columns_of(mapped.filter(sound))
            values = pa.table({name: columns[f"w{number}"] for number, name in enumerate(content.written)})
            entries = entry_format.from_table(entry_format.whole(some).filter(sound))
            if entries:
                yield Expected(entries, marked(values, mapper.mapped), columns["hidden"].to_pylist())
