"""Tells the tracer the values of `searchable` fields that the task does not send.

Such a field is no part of a record's content, so it can change, or become searchable, while nothing is written.
"""

import pyarrow as pa
import pyarrow.compute as pc
from duckdb.sqltypes import VARCHAR

from syncline_executor.columns import among, computed, when, with_columns
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.ledger import BATCH
from syncline_executor.ledger.update import Update, outcomes_of
from syncline_executor.mapping.mapper import Mapper, fingerprint
from syncline_executor.mapping.traced import Traced
from syncline_executor.mapping.value import Value
from syncline_executor.plan.changes import ChangeSet
from syncline_executor.source.spool import PART_BYTES, Spool


def note_searched(changes: ChangeSet, mapper: Mapper, spool: Spool) -> None:
    """Once the run's records are written. The first content of a new record has these values already."""
    ledger, values, context = changes.ledger, mapper.values, changes.ledger.context
    if not (mapper.only_searched and context.outcomes.traced and context.store.lasts and ledger.head.segments):
        return
    traced, query = Traced(values, mapper.only_searched), values.query
    digest = fingerprint({name: Value(values.shown(it), VARCHAR) for name, it in mapper.only_searched.items()})
    mapped = f'(FROM {query.whole} WHERE __row IN (SELECT "row" FROM {changes.records}))'
    differing = f"""
        SELECT l.* REPLACE (r.searched AS searched), s."row",
            key IN (SELECT key FROM {changes.due_records} WHERE why = 'new') AS is_new
        FROM {changes.records} s JOIN {ledger.of_keys(f"SELECT key FROM {changes.records}")} l USING (key)
        JOIN (SELECT __row, {digest} AS searched FROM {query.giving(digest, rows=mapped)}) r ON r.__row = s."row"
        WHERE l.present AND l.state IS NOT NULL AND l.searched IS DISTINCT FROM r.searched ORDER BY s."row"
    """
    faded = among("state", "created", "modified") & (pc.field("token") < context.token)
    state = when((faded, "neutral"), otherwise=pc.field("state"))
    kind = when((among("status", "failed", "removed"), "noted"), otherwise=pc.scalar("checked"))
    for batch in ledger.snapshot(differing, BATCH):
        context.checkpoint()
        entries, older = entry_format.whole(batch), pc.invert(batch["is_new"])
        if not older.true_count:
            ledger.commit(Update(entries))
            continue
        texts = [
            traced.objects(query.select(lot, traced.sql), lot.num_rows)
            for lot in spool.lots(batch["row"].filter(older), PART_BYTES // 4)
        ]
        before = entries.filter(older)
        told = computed(before, {"state": state, "kind": kind})
        read = pa.concat_tables(pa.table({"read": each}) for each in texts)["read"]
        given = {"kind": told["kind"], "read": read, "changed": pa.repeat(False, len(before))}
        ledger.commit(Update(entries, outcomes_of(with_columns(before, state=told["state"]), before, given)))
