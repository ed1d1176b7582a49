"""In which order tables are written, so that the destination's foreign keys hold all along.

A round writes parents before their children, and then removes from children before their parents. A record whose
parent is not there waits.

1. Every table that has changed.
2. The tables with waiting records, after their parents are read again. That brings in parents that were born late.
3. What has waited twice waits for something that waits for it, as in a cycle of rows. It is written unchecked.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import BaseModel

from syncline_common.codes import RunCode
from syncline_common.stores.run_models import VERIFIED, Counts, Error, Status
from syncline_common.tables.parts import Pass

WAITING, STUCK, POSTPONED = "waiting", "waiting_again", "removals_postponed"
"""Counts of a pass's last phase. The second are among the first."""
_THROUGH = (Status.SUCCESS, Status.PARTIAL_SUCCESS)


class Table(BaseModel):
    """As a run finds it, before any is written."""

    name: str
    task: str | None = None
    uid: str = ""
    """Like `task`, of its transfer."""
    destination: str | None = None
    parents: list[str] = []
    """The tables that it refers to. It may be among them."""
    removes: bool = False
    """Its rows follow the source's out of the destination."""
    unchanged: Counts | None = None
    """Neither side has changed since a run that left nothing to do."""
    error: Error | None = None
    """Why it cannot be copied."""


@dataclass(frozen=True)
class Result:
    """Of a pass that has begun."""

    status: Status
    counts: Counts = field(default_factory=Counts)
    finish: Mapping[str, int] = field(default_factory=dict)
    """The counts of its last phase."""
    error: Error | None = None
    run_id: str | None = None
    warnings: Sequence[str] = ()
    duration_ms: int = 0

    def left(self, what: str) -> int:
        return self.finish.get(what, 0) if self.status in _THROUGH else 0


@dataclass
class Progress:
    ready: list[tuple[Table, Pass]] = field(default_factory=list)
    """They can begin now, side by side."""
    results: dict[str, list[Result]] = field(default_factory=lambda: defaultdict(list))
    """By table, in their order. One that is stopped by its own error, or by a parent's, has such a result too."""
    done: bool = False

    def last(self, table: str) -> Result:
        return self.results[table][-1] if self.results.get(table) else Result(Status.SUCCESS)


def parents_first(parents: Mapping[str, Mapping[str, bool]]) -> list[str]:
    """From each table's parents, with whether it must have one. A cycle is cut where a reference may be NULL."""
    required = {name: [parent for parent, must in of.items() if must] for name, of in parents.items()}
    order = []
    for cycle in _cycles({name: list(of) for name, of in parents.items()}):
        within = {name: [parent for parent in required[name] if parent in cycle] for name in sorted(cycle)}
        order += [name for tight in _cycles(within) for name in sorted(tight)]
    return order


def advance(tables: Sequence[Table], begun: Mapping[str, Result], *, trial: bool = False) -> Progress:
    """`tables` are in the order of `parents_first`, and `begun` is by `Pass.place`. A `trial` is a dry or limited run,
    which leaves the destination incomplete, so that a second pass would find nothing new.
    """
    rounds = _Rounds(tables, begun, trial)
    steps = [rounds.first] if trial else [rounds.first, rounds.second, rounds.third]
    rounds.progress.done = all(step() for step in steps)
    return rounds.progress


def total(results: Sequence[Result]) -> Counts:
    """What one table's passes did together. A later one finds unchanged what an earlier one wrote."""
    written = sum((each.counts for each in results), Counts())
    last = next((each for each in reversed(results) if each.status in _THROUGH), results[-1]).counts
    earlier = written.created + written.modified - last.created - last.modified
    changes = written.model_dump(include={"created", "modified", "removed"})
    changes |= results[0].counts.model_dump(include=set(VERIFIED))
    return last.model_copy(update=changes | {"neutral": max(last.skipped, last.neutral - earlier)})


@dataclass
class _Rounds:
    """Each round says whether it is over."""

    tables: Sequence[Table]
    begun: Mapping[str, Result]
    trial: bool
    progress: Progress = field(default_factory=Progress)

    def first(self) -> bool:
        for table in self.tables:
            if table.error:
                self.progress.results[table.name].append(Result(Status.FAILED, error=table.error))
        return self._write(1, lambda table: table.unchanged is None) and self._remove(lambda _: self._marked(1))

    def second(self) -> bool:
        waiting = [table for table in self.tables if self._left(table.name, WAITING)]
        again = {name for table in waiting for name in (table.name, *table.parents)}
        # Without a write in between, the same removals would be refused again.
        return not again or (
            self._write(2, lambda table: table.name in again) and self._remove(lambda _: self._marked(2))
        )

    def third(self) -> bool:
        """A record that waits for a failed one, or for a newcomer, would be an orphan."""
        unsure = [table.name for table in self.tables if not self._is_all_there_or_stuck(table.name)]
        held = _reached(unsure, self._children)
        stuck = {table.name for table in self.tables if self._left(table.name, STUCK)} - held
        return self._write(3, lambda table: table.name in stuck) and self._remove(self._last_removal)

    def _write(self, number: int, wanted: Callable[[Table], bool]) -> bool:
        busy: set[str] = set()
        passed: set[str] = set()
        for table in self.tables:
            above = [name for name in table.parents if name in passed]
            passed.add(table.name)
            if self._is_stopped(table.name):
                continue
            if busy.intersection(above):
                busy.add(table.name)
            elif not wanted(table):
                continue
            elif cause := next(filter(self._is_stopped, above), None):
                message = f"It was not written, because it refers to {cause}, which did not go through."
                error = Error(code=RunCode.DEPENDENCY_NOT_MET, message=message)
                self.progress.results[table.name] += [Result(Status.SKIPPED, error=error)] * (number == 1)
            else:
                later = table.removes and self._children[table.name] and not self.trial
                knot = number == 3
                part = Pass(round=number, removals="later" if later else "now", last=knot, unchecked=knot)
                busy.update([] if self._has_ended(table, part) else [table.name])
        return not busy

    def _remove(self, how: Callable[[Table], Pass | None]) -> bool:
        busy: set[str] = set()
        for table in reversed(self.tables):
            if busy.intersection(self._children[table.name]) or (
                self._left(table.name, POSTPONED) and (part := how(table)) and not self._has_ended(table, part)
            ):
                busy.add(table.name)
        return not busy

    def _marked(self, number: int) -> Pass:
        return Pass(round=number, removals="marked")

    def _last_removal(self, table: Table) -> Pass | None:
        """None while a child may yet let go of its parent."""
        children = [self._by_name[name] for name in self._children[table.name]]
        others = [child.name for child in children if child is not table]
        if any(self._is_stopped(name) or self._left(name, WAITING) for name in others):
            return None
        follow = all(child.removes and not self.progress.last(child.name).counts.failed for child in children)
        unchecked = follow and table.name in _reached([table.name], self._children)
        return Pass(round=3, removals="marked", last=True, unchecked=unchecked)

    def _has_ended(self, table: Table, part: Pass) -> bool:
        if (result := self.begun.get(part.place(table.name))) is None:
            self.progress.ready.append((table, part))
            return False
        self.progress.results[table.name].append(result)
        return result.status.ended

    def _is_all_there_or_stuck(self, name: str) -> bool:
        failed = self._is_stopped(name) or self.progress.last(name).counts.failed
        return not failed and self._left(name, WAITING) == self._left(name, STUCK)

    def _is_stopped(self, name: str) -> bool:
        status = self.progress.last(name).status
        return status.ended and status not in _THROUGH

    def _left(self, name: str, what: str) -> int:
        return self.progress.last(name).left(what)

    @cached_property
    def _by_name(self) -> dict[str, Table]:
        return {table.name: table for table in self.tables}

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {table.name: [] for table in self.tables}
        for table in self.tables:
            for parent in table.parents:
                children[parent].append(table.name)
        return children


def _reached(starts: Iterable[str], edges: Mapping[str, Sequence[str]]) -> set[str]:
    """A start counts only if an edge leads to it."""
    coming = [end for start in starts for end in edges[start]]
    found: set[str] = set()
    while coming:
        if (name := coming.pop()) not in found:
            found.add(name)
            coming += edges[name]
    return found


def _cycles(parents: Mapping[str, Sequence[str]]) -> list[set[str]]:
    """The sets of tables that all lead to each other, parents first. Kosaraju's algorithm, without recursion."""
    children = defaultdict(list)
    for name, of in parents.items():
        for parent in of:
            children[parent].append(name)
    finished: list[str] = []
    seen: set[str] = set()
    stack = [(name, False) for name in parents]
    while stack:
        name, is_finished = stack.pop()
        if is_finished:
            finished.append(name)
        elif name not in seen:
            seen.add(name)
            stack += [(name, True), *((child, False) for child in children[name])]
    cycles = []
    for start in reversed(finished):
        cycle, coming = set(), [start]
        while coming:
            if (name := coming.pop()) in seen:
                seen.remove(name)
                cycle.add(name)
                coming += parents[name]
        cycles += [cycle] if cycle else []
    return cycles
