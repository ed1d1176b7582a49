"""`capture: log`: which records a run reads by key, and when it has to compare all of them instead."""

import hashlib
import json
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from syncline_common.specs import expressions
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.ledger_heads import Captured, Head
from syncline_common.stores.logged_changes import Changed
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description
from syncline_connectors.logs import Followed, HoldsLog, Key, Logged
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.logs import LogBook
from syncline_executor.source.by_key import can_read_by_key
from syncline_executor.source.draining import drain, followed_so_far, keys_of
from syncline_executor.source.stage import Staged
from syncline_executor.source.unchanged import circumstances

LOOK_SECONDS, LONGEST_PAUSE = 0.05, 0.5
MOST_FIELDS = 2_000
UNREADABLE_AGAIN = timedelta(hours=1)


def followed(spec: Transfer) -> Followed:
    return Followed(spec.source.object or "", spec.key if can_read_by_key(spec) else ())


def take_changes(context: RunContext, book: LogBook, source: object, tables: Mapping[str, Followed]) -> str:
    if not isinstance(source, Logged):
        raise InvalidTask("The source has no log that Syncline can read. Remove source.capture.")
    while (slot := book.slot()).lent:
        context.wait(LONGEST_PAUSE)
        context.checkpoint()
    return drain(book, slot, source, tables, context.checkpoint)


def await_changes(context: RunContext, source: object, seconds: float, but: Collection[str] = ()) -> datetime | None:
    """When the oldest change that a ledger of the task lacks was committed. None if there is none in that time."""
    book, deadline, pause = context.installation.log_book(context.task), time.monotonic() + seconds, LOOK_SECONDS
    if book is None or not (tables := followed_so_far(book)):
        return context.now()
    place = None
    while True:
        if place is None or (isinstance(source, Logged) and source.log_moved(place)):
            place, logged = take_changes(context, book, source, tables), book.tables()
            logged = {uid: each for uid, each in logged.items() if uid not in but}
            applied = book.applied(logged)
            lacking = [each for uid, each in logged.items() if not each.unlogged and applied.get(uid) != each.stamp]
            if lacking:
                return min(each.oldest or context.now() for each in lacking)
            # Other tables keep the log moving, and reading it costs more than asking where it ends.
            pause = min(LONGEST_PAUSE, 2 * pause)
        else:
            pause = max(2 * LOOK_SECONDS, pause / 2)
        if (left := deadline - time.monotonic()) <= 0:
            return None
        context.wait(min(pause, left))
        context.checkpoint()


@dataclass(frozen=True)
class Capture:
    """What the log has named when a run begins."""

    context: RunContext
    spec: Transfer
    changed: Changed

    @classmethod
    def of(cls, context: RunContext, spec: Transfer, source: object, *, has_waited: bool) -> "Capture | None":
        """None if the run reads as if there were no log. A table's changes were taken by its task's run, and those of a
        run that `has_waited` for them by `await_changes`.
        """
        task = context.task
        if not spec.source.capture or context.run.options.limit is not None:
            return None
        if (book := context.installation.log_book(task)) is None:
            return None
        if task.table is None and not has_waited:
            take_changes(context, book, source, {task.uid: followed(spec)})
        changed = book.changed(task.uid)
        if changed and changed.unlogged and task.table is None:
            if isinstance(source, HoldsLog):
                source.drop_log(changed.slot)
            raise InvalidTask(f"capture: log cannot follow {changed.table}. {changed.unlogged}")
        return cls(context, spec, changed) if changed and not changed.unlogged else None

    def keys(self, head: Head, destination: Description) -> set[Key] | None:
        """None: all rows are to be compared."""
        run, last = self.context.run, head.captured
        if last is None or run.options.full or last.under != self._circumstances(destination):
            return None
        if last.compare_at and (run.trigger == "manual" or self.context.now() >= last.compare_at):
            return None
        # Run alone, a table has no news from the log. A second round looks for parents that were born since.
        if self.context.task.table and (run.part is None or (run.part.round > 1 and run.part.removals != "marked")):
            return None
        if last.stamp == self.changed.stamp:
            return set()
        return keys_of(self.changed) if last.stamp == self.changed.since else None

    def warnings(self, head: Head) -> list[str]:
        told = self.changed.why and head.captured and head.captured.stamp != self.changed.stamp
        return [f"{self.changed.table} was compared in full, because {self.changed.why.rstrip('.')}."] if told else []

    def after(self, head: Head, staged: Staged, destination: Description, *, sound: bool) -> Captured:
        """For the ledger's head, once it has all that was read. `sound`: every row could be read."""
        owed = None if staged.in_full or head.captured is None else head.captured.compare_at
        owed = owed if sound else owed or self.context.now() + UNREADABLE_AGAIN
        fields = [field.name for field in staged.spool.fields][:MOST_FIELDS] if staged.open_ended else []
        return Captured(
            stamp=self.changed.stamp, under=self._circumstances(destination), fields=fields, compare_at=owed
        )

    def _circumstances(self, destination: Description) -> str:
        """Under others, a row that has not changed may give another record."""
        parsed = map(expressions.parse, self.spec.expression_texts.values())
        used = {each.name: self.context.params.get(each.name) for it in parsed for each in it.placeholders}
        given = json.dumps([circumstances(self.spec, destination), used], default=str)
        return hashlib.sha256(given.encode()).hexdigest()[:24]
