"""A queue as a source. Its messages count like pushed records: each comes once, and the last for a key wins."""

import time
from collections.abc import Callable
from datetime import datetime

from syncline_common.specs.transfer import Transfer
from syncline_connectors.capabilities import DELETED, MESSAGE, SENT_AT, Queue
from syncline_executor.engine import rows
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.mapping.usage import columns_of


def for_a_queue(spec: Transfer, *, ordered: bool) -> Transfer:
    """What the fields that every message has mean for a task, in the task's own keys."""
    action, where, delete_when = spec.destination.action, spec.where, spec.delete_when
    if action in ("create", "upsert", "update"):
        # A tombstone has nothing but its key, so no condition would select it.
        where = where and f'"{DELETED}" OR ({where}\n)'
        delete_when = f'"{DELETED}"' + (f" OR ({delete_when}\n)" if delete_when else "")
    elif action != "delete" and DELETED not in columns_of(spec.expression_texts.values()):
        where = f'NOT "{DELETED}"' + (f" AND ({where}\n)" if where else "")
    version = spec.source.version or (None if ordered or not spec.key else SENT_AT)
    return spec.model_copy(
        update={
            "source": spec.source.model_copy(update={"version": version}),
            "key": spec.key or [MESSAGE],
            "where": where,
            "delete_when": delete_when,
            "exclude_fields": [*spec.exclude_fields, DELETED, MESSAGE, SENT_AT],
            # A failed record is stored with the fields that are traced.
            "trace_fields": [
                *spec.trace_fields,
                DELETED,
                *([] if spec.key else [MESSAGE]),
                *[SENT_AT] * (version == SENT_AT),
            ],
        }
    )


def acknowledge(queue: Queue, ledger: Ledger, mapper: Mapper | None) -> bool:
    """Once the ledger has the records. One without a key is not there, so its message stays. True: more may wait."""
    context, run = ledger.context, ledger.context.run
    if run.mode != "production" or not context.store.lasts or run.options.limit is not None:
        return False
    unkeyed = mapper and rows(ledger.engine, f"SELECT __row FROM {mapper.query.over()} WHERE __verdict = 'unkeyed'")
    context.check_lease()
    return queue.acknowledge({row for (row,) in unkeyed or ()})


def await_messages(queue: Queue, ledger: Ledger, seconds: float, pause: Callable[[float], object]) -> datetime | None:
    """When the oldest message that the ledger lacks was sent. None if there is none in that time."""
    deadline, name = time.monotonic() + seconds, ledger.context.task.transfer.source.object or ""
    while (oldest := queue.oldest(name, ledger.head.cursor)) is None and time.monotonic() < deadline:
        pause(0)
    return oldest
