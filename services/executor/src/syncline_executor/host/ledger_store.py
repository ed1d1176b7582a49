"""The ledger in MongoDB. A commit is one update of the head, conditional on the fencing token.

Segments and outcome batches are stored first, and mean nothing until the head lists them. So a crash at any
point leaves either the whole commit or none of it, without a transaction.
"""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from syncline_common.bus.events import RecordOutcomes
from syncline_common.stores.ledger_heads import Head, Heads, Waiting
from syncline_common.stores.ledger_segments import Segment, Segments
from syncline_common.stores.mongo import BlockingDatabase
from syncline_common.stores.outbox import OutboxBatch, OutboxBatches
from syncline_common.stores.run_models import Run
from syncline_common.time import clock
from syncline_executor.ports.interruptions import LeaseLost


class LedgerStore:
    lasts = True

    def __init__(self, db: BlockingDatabase, run: Run, token: int, republish_after: timedelta) -> None:
        self._db, self._run, self._token, self._republish_after = db, run, token, republish_after
        self._owner = {"workspace": run.workspace, "task_uid": run.task_uid, "scope": run.scope, "token": token}

    def take_over(self) -> Head:
        """Fences every earlier holder out, and lets go of the segments that they stored and never committed."""
        if (head := Heads(self._db).take_over(Head.load(self._owner | {"token": 0}), self._token)) is None:
            raise LeaseLost
        Segments(self._db).retire_unlisted(head)
        return head

    def put_segment(self, segment_id: str, parquet: bytes) -> None:
        segment = Segment.load(self._owner | {"id": segment_id, "parquet": parquet})
        Segments(self._db).put(segment)

    def commit(self, changes: Mapping[str, Any], events: Sequence[RecordOutcomes], replaced: Sequence[str]) -> None:
        publish_at = clock.now() + self._republish_after
        for event in events:
            batch = OutboxBatch.load(self._owner | {"id": event.id, "event": event.encode(), "publish_at": publish_at})
            OutboxBatches(self._db).put(batch)
        waiting = [Waiting(id=event.id, run_id=event.run_id, token=event.token) for event in events]
        if Heads(self._db).commit(self._run.scope, self._token, changes, waiting) is None:
            raise LeaseLost
        if replaced:
            Segments(self._db).retire(self._run.task_uid, self._run.scope, replaced)

    def clear_tally(self) -> None:
        Heads(self._db).commit(self._run.scope, self._token, {"tally": None})
