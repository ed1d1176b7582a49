"""Which entries owe their source a write-back. The mark is committed with the outcome, so no crash parts them."""

import pyarrow as pa
import pyarrow.compute as pc

from syncline_executor.columns import among, constant, with_columns
from syncline_executor.ledger.update import Update

OWED = "write_back IS NOT NULL AND NOT open"
"""SQL. An open entry is about to get a newer outcome."""
_LEFT = among("kind", "noted") & ~pc.field("present")


def marked(update: Update) -> pa.Table:
    """Its entries. A record that is not selected, or has just left, keeps what its source has, but for an error."""
    entries, told = update.entries, update.outcomes.filter(~_LEFT & ~among("kind", "erased"))
    mended = told.filter(among("failure", "resolved"))
    selected = pc.not_equal(entries["status"], constant("excluded", pa.string()))
    owes = pc.or_(
        pc.and_(selected, pc.is_in(entries["key"], told["key"].combine_chunks())),
        pc.is_in(entries["key"], mended["key"].combine_chunks()),
    )
    return with_columns(entries, write_back=pc.if_else(owes, constant("due", pa.string()), entries["write_back"]))
