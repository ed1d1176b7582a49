"""A task's stored webhook calls, as a source.

A call's body stays until the ledger has its records. So after a run that failed, died or was cancelled, the
next one reads them again.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

from syncline_connectors import json_records
from syncline_connectors.protocol import Batch, Reading, ReadRequest
from syncline_executor.ports.context import RunContext


class Inbox:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._read: list[str] = []

    def read(self, request: ReadRequest) -> AbstractContextManager[Reading]:
        return nullcontext(Reading(self._batches(), open_ended=True, complete=False))

    def discard_read(self) -> None:
        """Oldest first, so that a crash cannot leave an old call to be read again without the newer ones."""
        run = self._context.run
        if self._read and run.mode == "production" and run.options.limit is None:
            self._context.installation.discard_calls(self._read)

    def _batches(self) -> Iterator[Batch]:
        tabulator = json_records.Tabulator()
        yield tabulator.batch([], "the webhook")
        for call in self._context.installation.calls():
            records = json_records.at(json_records.parse(call.body), call.records_path)
            yield tabulator.batch(records if isinstance(records, list) else [records], f"call {call.id}")
            self._read.append(call.id)
