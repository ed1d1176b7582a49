"""Failed records that no later read may give again, and that must be sent with the parameters they were read with."""

from dataclasses import replace

from syncline_common.specs.params import Params
from syncline_executor.engine import open_engine
from syncline_executor.ledger.due import Due
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.store import Unstored
from syncline_executor.source import payloads
from syncline_executor.values.masking import Masking


def leftovers(context: RunContext) -> list[tuple[Params, list[bytes]]]:
    """The payloads that are due and that this run has not tried yet, by their parameters."""
    run, spec, folder = context.run, context.task.transfer, context.workdir / "leftovers"
    due = Due.at(context.now(), spec, run.trigger, context.installation.timezone())
    masking = Masking(context.vault, run.workspace, ())
    head = context.installation.head(run.task_uid)
    if head is None or all(segment.settled for segment in head.segments):
        return []
    folder.mkdir()
    with open_engine(folder, context.settings.engine_memory) as engine:
        waiting = f"payload IS NOT NULL AND present AND token <> {context.token} AND (open OR {due.retry})"
        entries = [
            entry
            for some in Ledger(replace(context, workdir=folder, store=Unstored(head)), engine).unsettled(waiting)
            for entry in some
        ]
    groups: dict[str, tuple[Params, list[bytes]]] = {}
    for entry in sorted(entries, key=lambda entry: entry.attempted_at or 0)[: due.retry_limit]:
        payload = masking.from_ledger(entry.payload or b"")
        # A loop may have been added since.
        if (params := payloads.params_of(payload)) is not None and spec.loop_params <= params.keys():
            groups.setdefault(repr(params), (params, []))[1].append(payload)
    return list(groups.values())
