"""Sets aside the rows that the ledger knows, before they are converted or mapped.

An entry's digest says: these source values give this key and this fingerprint. It is salted with the SQL that maps
them, which has the mapping, the types and the notation in it, and with the parameters. It covers the links that `ref`
finds for the row, what its lookups do, and its mapped `children`. So whatever could give another result gives another
digest, and the row is mapped as if it were new.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from syncline_common.specs import expressions
from syncline_common.specs.params import Params
from syncline_common.specs.transfer import Transfer
from syncline_executor.columns import Column
from syncline_executor.engine import rows, scalar, table
from syncline_executor.ledger.due import Due
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.mapping.children import gathered_columns
from syncline_executor.mapping.lookups import JOINED_COLUMN
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.mapping.query import STAGED
from syncline_executor.values.digests import digest_of, salt_of

UNPARSED = "unparsed"
"""A table with the `key` of each record whose file was not parsed: see `known_files`."""
_SOURCE_COLUMN = re.compile(r"\b__[ft]\d+\b")


class Digests(NamedTuple):
    salt: int
    sql: str
    """Over the mapper's query."""


def digests_for(mapper: Mapper, params: Params) -> Digests | None:
    """None if what becomes of a row depends on the time, or on other rows."""
    spec, query = mapper.spec, mapper.query
    parsed = [expressions.parse(text) for text in spec.expression_texts.values()]
    lacks_children = not spec.children.keys() <= mapper.mapped.keys()
    if not spec.key or lacks_children or any(each.reads_the_clock for each in parsed):
        return None
    searched = [value.column for value in mapper.only_searched.values()]
    mapping = " ".join([query.giving("__key", "__verdict", "__fingerprint", *searched, rows=query.whole), *searched])
    links = [name for name in mapper.values.references if name in mapping]
    inputs = [*sorted(set(_SOURCE_COLUMN.findall(mapping)) & set(query.engine.sql(f"FROM {STAGED}").columns)), *links]
    inputs += sorted(set(JOINED_COLUMN.findall(mapping)))
    inputs += [column for name in spec.children for column in gathered_columns(mapper.mapped[name])]
    types = query.types(*inputs)
    values = [placeholder.value(params) for each in parsed for placeholder in each.placeholders]
    salt = salt_of(mapping, list(map(str, types)), values)
    return Digests(salt, digest_of(dict(zip(inputs, types, strict=True)), salt))


def should_store(salt: int, salts: Sequence[int]) -> bool:
    """Whether unchanged records get digests under this salt. One that changes with each run is not worth it."""
    return not salts or salts[-1] == salt


def settled(spec: Transfer, due: Due) -> str:
    """SQL for an entry that needs nothing as long as its row stays as it is."""
    stays = "true" if spec.on_missing == "keep" else "link IS NULL"
    resting = f"status = 'synced' AND ({due.renewal}) IS NOT TRUE OR status = 'excluded' AND {stays}"
    return f"present AND NOT open AND ({resting})"


class Sifted(NamedTuple):
    """Each attribute that is text can follow FROM."""

    entries: str
    """The entries that no sifted row accounts for."""
    unchanged: int = 0
    excluded: int = 0
    """Sifted records that `where` does not select."""
    sent: str = '(SELECT 0 AS "row" WHERE false)'
    """A `row` for each sifted record that is selected."""
    unlisted: int = 0
    """The counterparts of which the ledger has no entry. The guards count them too."""


class Sifter(Protocol):
    def rows(self) -> Column: ...

    def rivals_of(self, keys: str) -> Column | None: ...

    def sifted(self) -> Sifted: ...


class Sieve:
    """It joins only digests with digests. Whole entries are read for the few that are left."""

    def __init__(self, ledger: Ledger, mapper: Mapper, digests: Digests, due: Due) -> None:
        self._ledger, self._engine, self._entries = ledger, ledger.engine, ledger.sql
        trusted = f"if({settled(mapper.spec, due)}, digest, NULL)"
        unmatched = f"{trusted} IS NULL OR digest IN (SELECT trusted FROM unmatched)"
        self._engine.execute(f"""
            CREATE OR REPLACE TABLE digests AS
                SELECT __row AS "row", {digests.sql} AS known FROM {mapper.query.giving(digests.sql)};
            CREATE OR REPLACE TABLE remembered AS
                SELECT {trusted} AS trusted, status = 'excluded' AS excluded FROM {self._entries};
            CREATE OR REPLACE TABLE unmatched AS SELECT "row", trusted
                FROM digests FULL JOIN remembered ON known = trusted WHERE "row" IS NULL OR excluded IS NULL;
            CREATE OR REPLACE TABLE unsifted AS FROM {ledger.where(unmatched)}""")

    def add_unparsed(self) -> None:
        self._engine.execute(f"DELETE FROM unsifted WHERE key IN (SELECT key FROM {UNPARSED})")

    def rows(self) -> Column:
        """The numbers of the staged rows that are left to map."""
        return table(self._engine, 'SELECT "row" FROM unmatched WHERE "row" IS NOT NULL ORDER BY 1')["row"]

    def rivals_of(self, keys: str) -> Column | None:
        """The sifted rows that have one of these keys too, if there are any. They no longer count as sifted."""
        unknown = f"SELECT key FROM ({keys}) ANTI JOIN unsifted USING (key) WHERE key IS NOT NULL"
        if not scalar(self._engine, f"SELECT EXISTS ({unknown})"):
            return None
        self._engine.execute(f"CREATE OR REPLACE TABLE doubly_keyed AS FROM {self._ledger.of_keys(unknown)}")
        if not scalar(self._engine, "INSERT INTO unsifted FROM doubly_keyed"):
            return None
        rivals = 'SELECT "row" FROM digests WHERE known IN (SELECT digest FROM doubly_keyed) ORDER BY 1'
        return table(self._engine, rivals)["row"]

    def sifted(self) -> Sifted:
        signed = "SELECT 1 AS sign, excluded FROM remembered UNION ALL SELECT -1, status = 'excluded' FROM unsifted"
        counts = dict(rows(self._engine, f"SELECT excluded, sum(sign) FROM ({signed}) GROUP BY 1"))
        self._engine.execute("DROP TABLE remembered; DROP TABLE unmatched")
        entries = f"(FROM {self._entries} ANTI JOIN unsifted USING (key) WHERE status = 'synced')"
        sent = f'(SELECT min("row") AS "row" FROM digests SEMI JOIN {entries} ON known = digest GROUP BY known)'
        return Sifted("unsifted", counts.get(False, 0), counts.get(True, 0), sent)
