"""The other tasks that write to the same object. A record may move from one task's source to another's."""

from collections.abc import Sequence
from functools import cached_property

from syncline_common.specs.transfer import Transfer
from syncline_common.stores.tasks import Task
from syncline_executor.engine import lent, table, texts
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ledger.restarts import ask_to_restart
from syncline_executor.write.proof import Prover

_MAKES_ROWS = ("upsert", "create", "sync")


class Neighbours:
    def __init__(self, ledger: Ledger, prover: Prover) -> None:
        self._ledger, self._prover, self._context = ledger, prover, ledger.context

    def keeping(self, links: Sequence[str]) -> dict[str, str]:
        """Those that a record in another task's source links to, each with that task's id."""
        kept: dict[str, str] = {}
        for task, entries in self._holding(links):
            held = zip(entries, self._prover.still_held(entries), strict=True)
            kept |= {entry.link or "": task.id for entry, holds in held if holds}
        return kept

    def removed(self, links: Sequence[str]) -> None:
        """A task that linked one of these while it was being removed sends its record again.

        It marks a link before it writes, so it is either seen here, or finds the counterpart gone.
        """
        for task, entries in self._holding(links):
            ask_to_restart(self._context, task.uid, [entry.key for entry in entries])

    def _holding(self, links: Sequence[str]) -> list[tuple[Task, list[Entry]]]:
        context, ledger, found = self._context, self._ledger, []
        own = self._prover.writer.description.name, context.task.transfer.destination.object
        for task in self._tasks if links else ():
            head = context.installation.head(task.uid)
            if head is None or (head.object or task.transfer.destination.object) not in own:
                continue
            entries = ledger.fetched(head.segments).current(head.segments)
            wanted = "link IN (FROM doomed) AND (intent IN ('create', 'update') OR present AND status <> 'removed')"
            with lent(ledger.engine, "doomed", texts(links)):
                held = table(ledger.engine, f"FROM ({entries}) WHERE {wanted} AND (status <> 'excluded' OR open)")
            found += [(task, entry_format.from_table(held))] if held.num_rows else []
        return found

    @cached_property
    def _tasks(self) -> list[Task]:
        """Two channels may lead to one system."""
        task = self._context.task
        tasks = [t for t in self._context.installation.writers_to_system(task.channel_uid) if t.uid != task.uid]
        return [t for t in tasks if isinstance(t.spec, Transfer) and t.spec.destination.action in _MAKES_ROWS]
