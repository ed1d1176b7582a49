"""A run that carries out a dry run does no more harm than that showed, whatever the source holds by now.

Each dry run stores a digest of every record that it would remove or empty. Counts would not do: as many records, but
others, may be missing by the time of the real run.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from syncline_common.codes import RunCode
from syncline_common.stores.run_items import FieldChange
from syncline_executor.engine import lent, scalar
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.ports.previews import Harm, Shown, outdated
from syncline_executor.ports.report import Report
from syncline_executor.values.comparison import EMPTY, Cell, equal
from syncline_executor.values.masking import Masking
from syncline_executor.values.sql import literal

_AT_ONCE = 50_000
_REFUSALS: dict[Harm, tuple[RunCode, str]] = {
    "remove": (RunCode.REMOVAL_GUARD, "Records that would now be removed"),
    "empty": (RunCode.CHANGE_GUARD, "Fields that would now be written empty"),
    "change": (RunCode.CHANGE_GUARD, "Records that would now be changed"),
}


def field_changes(
    old: Mapping[str, Cell], new: Mapping[str, Cell], masking: Masking, is_masked: Callable[[str], bool]
) -> list[FieldChange]:
    """What a dry run lists of a write. `old` is empty for a record that would be created."""

    def shown(name: str, cell: Cell) -> Any:
        return masking.hashed(str(cell.shown)) if cell.shown is not None and is_masked(name) else cell.shown

    both = ((name, old[name] if old else EMPTY, cell) for name, cell in new.items())
    return [FieldChange(field=n, old=shown(n, was), new=shown(n, now)) for n, was, now in both if not equal(was, now)]


def hold_to_preview(ledger: Ledger, report: Report, harm: Harm, harmed: str) -> None:
    """`harmed` is a query for one text, such as the key, for each thing that the run would harm. Call it before any
    write, once the task's own guard has let the run pass.
    """
    run = ledger.context.run
    if run.options.dry_run:
        note_shown(ledger, report, harm, harmed)
    elif run.previewed is not None:
        with unshown(ledger, harm, harmed) as others:
            count = scalar(ledger.engine, f"SELECT count(*) FROM {others}")
        if count and run.exact:
            raise outdated(ledger.context, "What would be written has changed")
        if count:
            code, what = _REFUSALS[harm]
            raise RunFailed(
                code,
                f"{what}, and that the dry run {run.previewed} did not show: {count:,}. Nothing was written. "
                "Check that the source is complete, and make another dry run.",
            )


def note_shown(ledger: Ledger, report: Report, harm: Harm, harmed: str) -> None:
    for batch in ledger.snapshot(f"SELECT digest FROM {_digested(ledger.context, harm, harmed)}", _AT_ONCE):
        report.add("shown", [Shown(harm=harm, digests=batch["digest"].to_pylist())])


@contextmanager
def unshown(ledger: Ledger, harm: Harm, harmed: str) -> Iterator[str]:
    """A subquery for the rows of `harmed` whose first column the preview did not have."""
    parts = (part for part in ledger.context.installation.shown() if part["harm"] == harm)
    digests = pa.chunked_array([pa.array(part["digests"], pa.uint64()) for part in parts], pa.uint64())
    with lent(ledger.engine, "shown", pa.table({"digest": digests})):
        yield f"(FROM {_digested(ledger.context, harm, harmed)} ANTI JOIN shown USING (digest))"


def _digested(context: RunContext, harm: Harm, harmed: str) -> str:
    """A digest of values is keyed, or it would confirm a guess at a masked one."""
    key = literal(context.vault.keyed_hash(context.run.workspace, "preview") if harm == "send" else "")
    return f"(SELECT *, md5_number_lower({key} || it) AS digest FROM ({harmed}) AS harmed (it))"
