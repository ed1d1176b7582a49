"""The links that `ref` and `key_of` look up, from every task that makes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from syncline_common.specs.expressions import Reference, parse
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.ledger_heads import Head
from syncline_common.stores.tasks import Task
from syncline_connectors.errors import InvalidTask
from syncline_executor.engine import lent
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.ledger import BATCH, Ledger
from syncline_executor.ledger.restarts import ask_to_restart
from syncline_executor.ports.context import RunContext
from syncline_executor.values.sql import literal

Correct = Callable[[Task, Sequence[Entry]], Sequence[Entry]]
"""Gives those of a task's entries whose link is wrong, with the right one or none."""


@dataclass
class _Lookup:
    name: str
    function: str
    makers: list[Task]
    uses: list[str] = field(default_factory=list)
    """Queries for each `__row` and the value that it has `wanted`."""

    @property
    def given(self) -> str:
        return "key" if self.function == "ref" else "link"


class Links:
    def __init__(self, context: RunContext, ledger: Ledger) -> None:
        self._context, self._ledger = context, ledger
        self._lookups: dict[tuple[str, str, str | None], _Lookup] = {}
        self._heads: dict[str, Head | None] = {}
        self._corrects = False

    def resolved(self, call: Reference) -> tuple[Sequence[str], str | None]:
        """The arguments that make the key, and the task that a further one names. A key's part may be a constant."""
        makers = self._makers_for(call.function, call.record)
        parts = {task.id: len(task.transfer.key) if call.function == "ref" else 1 for task in makers}
        # Only its own runs know how many parts a task's default key has.
        parts = {name: count or len(call.arguments) - (name == call.last_text) for name, count in parts.items()}
        if call.last_text is None or parts.get(call.last_text) != len(call.arguments) - 1:
            if call.last_text is not None and parts and len(call.arguments) > max(1, *parts.values()):
                raise InvalidTask(
                    f"{call.function}('{call.record}', …) names the task \"{call.last_text}\", which links no "
                    f"{call.record} by such a key in this channel. These do: {', '.join(parts)}."
                )
            return call.arguments, None
        return call.arguments[:-1], call.last_text

    def lookup(self, call: Reference, task: str | None, use: str) -> str:
        """A table of `__given`, `__found` and, instead where links disagree, their tasks in `__rivals`.

        It is as of each ledger's head when that is first asked for.
        """
        which = call.function, call.record, task
        if which not in self._lookups:
            makers = [maker for maker in self._makers_for(call.function, call.record) if task in (None, maker.id)]
            self._lookups[which] = _Lookup(f"links_{len(self._lookups)}", call.function, makers)
            self._fill(self._lookups[which])
        self._lookups[which].uses.append(use)
        return self._lookups[which].name

    def prove(self, rows: str, correct: Correct) -> bool:
        """Proves the links that these rows are given. Tells whether any was wrong, so that they must be mapped anew.

        Only their own tasks can mend the ledgers, so each run that uses such a link corrects it for itself.
        """
        engine, corrected = self._ledger.engine, False
        for lookup in self._lookups.values():
            wanted = " UNION ".join(f"SELECT wanted FROM ({use}) WHERE __row IN ({rows})" for use in lookup.uses)
            for maker in (task for task in lookup.makers if (head := self._head(task)) and head.witnessed):
                used = f"FROM ({self._entries(maker)}) WHERE witness IS NOT NULL AND {lookup.given} IN ({wanted})"
                for batch in self._ledger.snapshot(f"SELECT key, link, witness {used}", BATCH):
                    given = zip(*(column.to_pylist() for column in batch.columns), strict=True)
                    if wrong := correct(maker, [Entry(key, link=link, witness=by) for key, link, by in given]):
                        engine.execute("CREATE TABLE IF NOT EXISTS corrected (task TEXT, key TEXT, link TEXT)")
                        with lent(engine, "wrong", _pairs(wrong)):
                            engine.execute(f"INSERT INTO corrected SELECT {literal(maker.uid)}, * FROM wrong")
                        corrected = self._corrects = True
        for lookup in self._lookups.values() if corrected else ():
            lookup.uses = []
            self._fill(lookup)
        return corrected

    def relinks(self, spec: Transfer) -> int:
        """It changes whenever a link that this task may have used has."""
        calls = {(c.function, c.record) for text in spec.expression_texts.values() for c in parse(text).references}
        makers = {task.uid: task for call in calls for task in self._makers_for(*call)}
        return sum(head.relinks for task in makers.values() if (head := self._head(task)))

    def learn(self, entries: pa.Table) -> None:
        """Makes this run's new links known to a record type that refers to itself. The ledger need not have them."""
        engine, own = self._ledger.engine, self._context.task.uid
        for lookup in self._lookups.values():
            if lookup.function != "ref" or own not in (task.uid for task in lookup.makers):
                continue
            with lent(engine, "learnt", entries.select(["key", "link", "status", "present"]).drop_null()):
                if self._corrects:
                    engine.execute(f"DELETE FROM corrected WHERE task = '{own}' AND key IN (SELECT key FROM learnt)")
                alone = "SELECT key, link, NULL FROM learnt"
                found = alone if len(lookup.makers) == 1 else self._found(lookup, own="FROM learnt")
                engine.execute(f"DELETE FROM {lookup.name} WHERE __given IN (SELECT key FROM learnt)")
                engine.execute(f"INSERT INTO {lookup.name} {found}")

    def made_again(self, keys: Sequence[str]) -> None:
        """A counterpart that was made anew lacks what the other tasks had written to it, so they send it again."""
        task = self._context.task
        for other in self._makers(task.record, task.channel_uid) if keys else ():
            if other.uid != task.uid:
                ask_to_restart(self._context, other.uid, keys)

    def _fill(self, lookup: _Lookup) -> None:
        self._ledger.engine.execute(f"CREATE OR REPLACE TABLE {lookup.name} AS {self._found(lookup)}")

    def _found(self, lookup: _Lookup, own: str | None = None) -> str:
        """A disabled counterpart counts only where there is no other, as does the key of a record that has left.

        `own` is a query that stands for this task's entries. Only its keys are then looked up.
        """
        uid, condition = self._context.task.uid, f"key IN (SELECT key {own})" if own else "true"
        blank = f"SELECT *, '' AS task FROM ({self._ledger.folder.current([])})"
        ledgers = [
            f"SELECT key, link, status, present, {literal(task.id)} AS task "
            f"FROM ({own if own and task.uid == uid else self._entries(task)})"
            for task in lookup.makers
        ]
        found, rank = ("link", "status <> 'removed'") if lookup.function == "ref" else ("key", "present")
        links = f"FROM ({' UNION ALL '.join(ledgers or [blank])}) WHERE link IS NOT NULL AND {condition}"
        if lookup.function == "ref" and len(ledgers) < 2:
            return f"SELECT key AS __given, link AS __found, CAST(NULL AS VARCHAR) AS __rivals {links}"
        ranks_first = f"({rank}) = max({rank}) OVER (PARTITION BY {lookup.given})"
        best = f"SELECT {lookup.given}, {found}, task {links} QUALIFY {ranks_first}"
        agreed = f"min({found}) = max({found})"
        return (
            f"SELECT {lookup.given} AS __given, if({agreed}, min({found}), NULL) AS __found, "
            f"if({agreed}, NULL, string_agg(DISTINCT task, ' and ' ORDER BY task)) AS __rivals FROM ({best}) GROUP BY 1"
        )

    def _makers_for(self, function: str, record: str) -> list[Task]:
        task = self._context.task
        in_source = self._makers(record, task.source_channel_uid) if function == "key_of" else []
        return in_source or self._makers(record, task.channel_uid)

    def _makers(self, record: str | None, channel_uid: str | None) -> list[Task]:
        return self._context.installation.writers(channel_uid, record)

    def _head(self, task: Task) -> Head | None:
        if task.uid == self._context.task.uid:
            return self._ledger.head
        if task.uid not in self._heads:
            self._heads[task.uid] = self._context.installation.head(task.uid)
        return self._heads[task.uid]

    def _entries(self, task: Task) -> str:
        segments = head.segments if (head := self._head(task)) else []
        entries = self._ledger.fetched(segments).current(segments)
        if not self._corrects:
            return entries
        right = "if(c.key IS NULL, e.link, c.link) AS link, if(c.key IS NULL, e.witness, NULL) AS witness"
        mine = f"(FROM corrected WHERE task = {literal(task.uid)})"
        return f"SELECT e.* REPLACE ({right}) FROM ({entries}) e LEFT JOIN {mine} c ON c.key = e.key"


def unlinked(call: Reference) -> str:
    """SQL for whether the row asks for a link that is not there."""
    return f"{call.column}_wanted IS NOT NULL" + ("" if call.each else f" AND {call.column} IS NULL")


def not_found(call: Reference) -> tuple[str, str]:
    """The message before and after the value that was looked for."""
    if call.function == "ref":
        return f"The {call.record} ", " has not arrived in the destination yet. This record goes through once it has."
    return f"No {call.record} is linked to the id ", " yet. This record goes through once one is."


def ambiguous(call: Reference) -> tuple[str, str, str]:
    """The message around the value that was looked for, and the tasks."""
    advice = f". Name the task that is meant: {call.function}('{call.record}', …, 'task-id')."
    if call.function == "ref":
        return f"The {call.record} ", " has different links in ", advice
    return "The id ", f" belongs to different {call.record} keys in ", advice


def _pairs(entries: Sequence[Entry]) -> pa.Table:
    return pa.table(
        {name: pa.array([getattr(each, name) for each in entries], pa.string()) for name in ("key", "link")}
    )
