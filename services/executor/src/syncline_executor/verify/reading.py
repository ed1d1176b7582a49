"""Reads all of the destination, on a connection of its own, while the run reads its source."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

from syncline_common.ids import new_uid
from syncline_common.specs.source import Source
from syncline_connectors.errors import InvalidTask, ObjectNotFound, UnreadableSource
from syncline_connectors.fields import Description
from syncline_connectors.protocol import Readable, ReadRequest, every_field
from syncline_executor.mapping.usage import among
from syncline_executor.ports.parameters import offer
from syncline_executor.source.spool import Spool
from syncline_executor.write.strategy import TransferRun

_HOW_IT_IS_WRITTEN = {"channel", "object", "format", "delimiter", "encoding", "sheet"}


class Holding(NamedTuple):
    """What the destination holds."""

    spool: Spool
    whole: bool = True
    """False if the read has passed something over."""
    unreadable: int = 0
    fault: str | None = None
    """Why a file that the task has written cannot be read any more."""


@contextmanager
def reading_ahead(run: TransferRun, described: Description) -> Iterator[Future[Holding | None]]:
    """None for an API that finds its records one by one, and has no list of them."""
    given_up = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        try:
            yield thread.submit(_read, run, described, given_up)
        finally:
            given_up.set()


def _read(run: TransferRun, described: Description, given_up: threading.Event) -> Holding | None:
    context, spec = run.context, run.spec
    where = Source(**spec.destination.model_dump(include=_HOW_IT_IS_WRITTEN))
    if spec.destination.action == "replace":
        # Syncline has written it whole, and without a row of totals.
        where = where.model_copy(update={"min_age": timedelta(), "footer_rows": 0})
    names = [*spec.mapping, *described.primary_key] if spec.mapping else []
    uses = among(names) if names else every_field
    spool, unreadable = Spool(context.workdir / new_uid()), 0
    request = ReadRequest(where, context.workdir, names, params=context.params, uses=uses)
    with context.installation.channel(context.task.channel_uid).connect(context) as connection:
        if not isinstance(connection, Readable):
            return None
        offer(context.params, connection)
        try:
            with connection.read(request) as reading:
                for batch in reading.batches:
                    context.checkpoint()
                    if given_up.is_set():
                        return None
                    spool.add(batch)
                    unreadable += len(batch.bad_rows)
        except ObjectNotFound:
            # An API may have the object, and no list of it.
            is_gone = spec.destination.create_table or spec.destination.action == "replace"
            return Holding(Spool(context.workdir / new_uid())) if is_gone else None
        except UnreadableSource as fault:
            if spec.destination.action != "replace":
                raise
            return Holding(Spool(context.workdir / new_uid()), fault=str(fault))
        except InvalidTask:
            if spool.size:
                raise
            return None
    return Holding(spool, reading.complete and not reading.by_params, unreadable)
