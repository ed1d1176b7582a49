"""A run that finds its rows by key. A key that it asks for, and does not find, has left the source."""

import json
from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa

from syncline_common.names import folded
from syncline_common.specs.source import Source
from syncline_common.specs.transfer import Transfer
from syncline_connectors.fields import Field
from syncline_connectors.logs import MOST_KEYS, Key
from syncline_connectors.protocol import Keys
from syncline_executor.engine import lent, rows
from syncline_executor.ledger.due import Due
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.mapping.query import Query
from syncline_executor.mapping.references import Links
from syncline_executor.mapping.value import key_text
from syncline_executor.mapping.values import Values
from syncline_executor.names import find_name
from syncline_executor.values.masking import Masking

FEW = 20_000
"""Beyond so many keys, and a fifth of the ledger, reading all rows is quicker."""
_SPELLED_ANEW = ("decimal", "date", "timestamp", "timestamptz", "boolean")


def can_read_by_key(spec: Transfer) -> bool:
    """Not if a record depends on other rows, or if the source does not spell its key as the ledger does."""
    retyped = set(map(folded, spec.source.types)) & set(map(folded, spec.key))
    in_parts = spec.source.incremental or spec.source.consume or spec.reads_a_part
    whole = spec.transform or spec.destination.action in ("replace", "sync")
    return bool(spec.key and spec.source.object) and not (retyped or in_parts or whole)


def parts_of(keys: Iterable[str], spec: Transfer) -> set[Key]:
    """From keys as the ledger has them."""
    return {(key,) if len(spec.key) == 1 else tuple(json.loads(key)) for key in keys}


def with_due(asked: Collection[Key], spec: Transfer, ledger: Ledger, due: Due) -> Keys | None:
    """With those that the ledger has to send whether or not they have changed. None: all rows are to be read."""
    most = min(MOST_KEYS, max(FEW, sum(segment.entries for segment in ledger.head.segments) // 5))
    owed: list[str] = []
    unwritten = "write_back = 'due'" if due == Due.nothing() else "write_back IS NOT NULL"
    for entries in ledger.unsettled(f"open OR status IN ('failed', 'waiting') AND {due.retry} OR {unwritten}"):
        owed += [entry.key for entry in entries]
        if len(owed) > most:
            return None
    if due.renews_any(ledger):
        oldest = f"FROM {ledger.sql} WHERE present AND {due.renewal} ORDER BY transferred_at LIMIT {spec.renew_limit}"
        owed += [key for (key,) in rows(ledger.engine, f"SELECT key {oldest}")]
    if not (asked or owed):
        return Keys(spec.key, [])
    if not can_read_by_key(spec) or len(keys := {*asked, *parts_of(owed, spec)}) > most:
        return None
    return Keys(spec.key, sorted(keys))


def as_in_ledger(asked: Keys, read: Sequence[Field], ledger: Ledger, links: Links, masking: Masking) -> str:
    """A query for the keys that were asked for. They go through the conversion that the rows' own keys do."""
    kinds = {field.name: field.kind for field in read if field.kind in _SPELLED_ANEW and not field.inferred}
    fields = [Field(name=name, kind=kinds.get(find_name(name, kinds) or "", "text")) for name in asked.fields]
    parts = {f"__f{n}": pa.array([key[n] for key in asked.values], pa.string()) for n in range(len(fields))}
    with lent(ledger.engine, "asked_parts", pa.table(parts)) as name:
        query, source = Query(ledger.engine, whole=name), Source(channel="log", object="the key")
        values = Values(query, fields, source, links, masking, {})
        key = key_text([values.source_field(field.name, "key").canonical for field in fields])
        spelled = f"SELECT DISTINCT {key} AS key FROM {query.over()}"
        ledger.engine.execute(f"CREATE OR REPLACE TABLE asked AS FROM ({spelled}) WHERE key IS NOT NULL")
    return "SELECT key FROM asked"
