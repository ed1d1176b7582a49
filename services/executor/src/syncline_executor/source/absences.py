"""Confirms what a paged read seems to lack.

A list that changes between two pages shifts, and a record slips through the gap although it is still there.
So if a linked record is absent, the source is read once more, and only what both reads lack is missing.
"""

from dataclasses import replace

from syncline_connectors.protocol import Readable
from syncline_executor.engine import scalar
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.mapping.query import STAGED
from syncline_executor.ports.context import RunContext
from syncline_executor.source.stage import Staged


def has_absences(staged: Staged, mapper: Mapper, ledger: Ledger) -> bool:
    if staged.paged and staged.complete and ledger.context.compares:
        return mapper.spec.on_missing != "keep"
    if not (staged.paged and staged.complete and ledger.head.segments):
        return False
    staged_keys = f"(SELECT __key AS key FROM {mapper.query.over()})"
    absent = f"FROM {ledger.sql} l ANTI JOIN {staged_keys} s USING (key) WHERE l.present"
    return bool(scalar(ledger.engine, f"SELECT EXISTS ({absent})"))


def read_again(context: RunContext, source: Readable, staged: Staged, ledger: Ledger) -> Staged:
    """Its rows come after `staged.read`, so the plan takes them only for keys that the first read lacks."""
    whole = True
    with source.read(staged.request) as reading:
        for batch in reading.batches:
            context.checkpoint()
            staged.spool.add(batch)
            whole = whole and not batch.bad_rows
    staged.spool.flush()
    ledger.engine.register(STAGED, staged.spool)
    whole = whole and reading.complete
    part = staged.slice and staged.slice._replace(whole=whole)
    return replace(staged, complete=whole and staged.complete, slice=part)
