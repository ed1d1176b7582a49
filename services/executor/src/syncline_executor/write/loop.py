"""The chunk loop: (a) mark a chunk's keys in doubt, (b) write, (c) commit results and outcomes, (d) publish.

Without (a), a crash after writing B over A, and then a source that goes back to A, would leave B in the
destination for good: the ledger would still say A, and see no change.
"""

from contextlib import closing
from typing import Any

from syncline_common.codes import RunCode
from syncline_common.stores.ledger_heads import Tally
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.write.strategy import Changes, Strategy, TransferRun


def write_chunks(run: TransferRun, strategy: Strategy[Any, Changes, Any], changes: Changes) -> int:
    """Returns how many there were."""
    context, ledger, report, lost_in_a_row = run.context, run.ledger, run.report, 0
    with closing(strategy.chunks(changes)) as chunks:
        for chunk in chunks:
            context.checkpoint()
            written = strategy.write(chunk)
            run.links.made_again(written.made_again)
            tally = Tally(run_id=context.run.id, counts=report.counts.model_copy())
            ledger.begin_commit(written.update, tally=tally, relinks=ledger.head.relinks + written.relinked)
            report.end_chunk(failed=written.lost is not None)
            if written.stop:
                ledger.wait()
                raise written.stop
            lost_in_a_row = lost_in_a_row + 1 if written.lost else 0 if written.answered else lost_in_a_row
            if lost_in_a_row >= context.settings.lost_after_chunks:
                what = f"{strategy.written_to} was lost for {lost_in_a_row} chunks in a row."
                raise RunFailed(RunCode.DESTINATION_LOST, f"{what} The rest stays due. {written.lost}")
            del chunk, written  # or they hold on to all that was mapped with them, while the next lot is mapped
    ledger.wait()
    report.chunks.total = report.chunks.completed + report.chunks.failed
    return report.chunks.total
