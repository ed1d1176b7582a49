"""Makes records of the staged rows: sifts them, maps those that are left, and keeps one row for each key."""

from contextlib import nullcontext
from typing import NamedTuple

import pyarrow as pa

from syncline_common.specs.transfer import Transfer
from syncline_executor.columns import Column
from syncline_executor.engine import Engine, lent, rows, scalar
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.mapping.versions import keep_newest
from syncline_executor.plan.sifting import Digests, Sifted, Sifter
from syncline_executor.source.spool import PART_BYTES, Spool
from syncline_executor.source.stage import Staged

_LEFT = "unsifted_rows"
_VERDICTS = "ENUM('send', 'remove', 'excluded', 'invalid', 'unkeyed')"


class Records(NamedTuple):
    sifted: Sifted
    """Those that were not mapped, and the entries of the others."""
    total: int
    """Of the mapped ones, those included that are older than what the ledger has."""
    complete: bool
    """Whether a record that is not among them has left the source."""
    salt: int | None
    """Of their digests, if they have any."""
    vanished: str | None = None
    """Of a slice: a query for the keys that have left the source."""
    asked: bool = False
    """They were read by key, and `sifted.entries` are those of the keys: any without a record has left the source."""
    mapped: str = "(FROM seen LEFT JOIN disagreeing USING (key))"
    """A subquery: each `key`, `row`, `print`, `row_digest` and `verdict`. If the key's rows differ, also how many
    `duplicates` they are, and the fingerprint that they have `shared`."""


def map_rows(
    staged: Staged,
    mapper: Mapper,
    ledger: Ledger,
    digests: Digests | None,
    sieve: Sifter | None,
    vanished: str | None = None,
    asked: str | None = None,
) -> Records:
    """`asked` is a query for the keys of a read by key."""
    engine, query = ledger.engine, mapper.query
    judged = (
        f'SELECT __row AS "row", __key AS key, __fingerprint AS print, CAST(__verdict AS {_VERDICTS}) AS verdict, '
        f"CAST({digests.sql if digests else 'NULL'} AS UBIGINT) AS row_digest "
        f"FROM {query.over(_LEFT if sieve else None)}"
    )
    with lent(engine, _LEFT, _rows_of(staged.spool, sieve.rows())) if sieve else nullcontext():
        engine.execute(f"CREATE OR REPLACE TABLE seen AS {judged}")
    if sieve and (rivals := sieve.rivals_of("SELECT key FROM seen")) is not None:
        with lent(engine, _LEFT, _rows_of(staged.spool, rivals)):
            engine.execute(f"INSERT INTO seen {judged}")
    outdated = keep_newest(ledger, query.over(), staged.read, mapper.spec.source.version) if staged.pushed else 0
    if vanished:  # a failed record's payload is not to be tried again
        engine.execute(f"DELETE FROM seen WHERE key IN ({vanished}) AND verdict <> 'excluded'")
    _settle_duplicates(engine, mapper.spec, staged.read)
    ((count, unkeyed),) = rows(engine, "SELECT count(*), count(*) FILTER (verdict = 'unkeyed') FROM seen")
    sound = not ((staged.complete or asked) and unkeyed and mapper.has_unreadable_key())
    complete, asked = staged.complete and sound, asked if sound else None
    absent = vanished or asked
    sifted = sieve.sifted() if sieve else Sifted(ledger.sql if staged.in_full else _entries_of_seen(ledger, absent))
    return Records(sifted, count + outdated, complete, digests.salt if digests else None, vanished, bool(asked))


def _rows_of(spool: Spool, numbers: Column) -> pa.RecordBatchReader:
    batches = (batch for lot in spool.lots(numbers, PART_BYTES // 4) for batch in lot.to_batches())
    return pa.RecordBatchReader.from_batches(pa.schema(spool), batches)


def _entries_of_seen(ledger: Ledger, absent: str | None) -> str:
    """A partial read goes through the ledger once, and only through the pages that it needs."""
    if not ledger.head.segments:
        return ledger.sql
    keys = " UNION ALL ".join(filter(None, ["SELECT key FROM seen", absent]))
    ledger.engine.execute(f"CREATE OR REPLACE TABLE known AS FROM {ledger.of_keys(keys)}")
    return "known"


def _settle_duplicates(engine: Engine, spec: Transfer, read: int) -> None:
    """Leaves one row for each key in `seen`. A row that was read wins over a stored payload, and a selected row
    over one that is not. Keys whose rows differ, where the task does not choose, go into `disagreeing`.
    """
    # Keys whose hashes all differ do so too, and that is quicker to find out.
    if scalar(engine, "SELECT count(*) = count(DISTINCT hash(key)) FROM seen WHERE key IS NOT NULL"):
        engine.execute("CREATE OR REPLACE TABLE disagreeing (key VARCHAR, duplicates BIGINT, shared UBIGINT)")
        return
    engine.execute(
        f"CREATE OR REPLACE TABLE doubled AS SELECT *, (\"row\" >= {read}, verdict = 'excluded') AS rank FROM seen "
        "WHERE key IN (SELECT key FROM seen WHERE key IS NOT NULL GROUP BY key HAVING count(*) > 1)"
    )
    pick = "max" if spec.duplicates == "last" else "min"
    engine.execute(
        f'CREATE OR REPLACE TABLE chosen AS SELECT key, {pick}("row") AS "row", count(*) AS duplicates, '
        "bit_xor(DISTINCT print) AS shared, count(DISTINCT print) > 1 AND any_value(verdict) <> 'excluded' AS differ "
        "FROM (FROM doubled QUALIFY rank = min(rank) OVER (PARTITION BY key)) GROUP BY key"
    )
    engine.execute('DELETE FROM seen WHERE "row" IN (SELECT "row" FROM doubled EXCEPT SELECT "row" FROM chosen)')
    failing = "differ" if spec.duplicates == "fail" else "false"
    engine.execute(f"CREATE OR REPLACE TABLE disagreeing AS SELECT key, duplicates, shared FROM chosen WHERE {failing}")
