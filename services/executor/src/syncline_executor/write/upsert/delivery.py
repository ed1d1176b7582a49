"""Brings one chunk to the destination: finds counterparts, marks the keys in doubt, writes, and retries."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from syncline_common.bus import tuples
from syncline_common.codes import RecordCode
from syncline_connectors.capabilities import Appender
from syncline_connectors.errors import ConnectionFailed, QuotaExhausted, TransientError
from syncline_connectors.protocol import Answer, Orphan, OverQuota, Refusal, Taken, Writer
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.due import Due
from syncline_executor.ledger.entry import Intent
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ledger.segments import newest_of
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.write.change import Change, Failure, Result, failed
from syncline_executor.write.chunk import Chunk
from syncline_executor.write.conclusion import MARKS, in_doubt, resting_groups
from syncline_executor.write.proof import Prover
from syncline_executor.write.untangling import turns
from syncline_executor.write.upsert.bulk import Bulk
from syncline_executor.write.upsert.comparing import Comparer
from syncline_executor.write.upsert.locating import Locator, outcome_unknown, rows_of

MOST_MISSES = 3
_ORDER = ("update", "create", "remove")
_CREATED, _MODIFIED, _EQUAL = Result("created"), Result("modified"), Result("equal")
_THROUGH = ("created", "modified", "equal", "removed", "disabled")


class Setback(NamedTuple):
    """A passing fault that has kept a record from being confirmed."""

    change: Change
    message: str
    retry_after: float | None
    general: bool
    """It is the whole destination's, rather than this record's own call's."""
    locked: bool = False


Write = tuple[list[Change], Callable[[], Sequence[Answer]]]
Writes = Callable[[list[Change], pa.Table], Iterator[Write]]


@dataclass
class Delivery:
    ledger: Ledger
    mapper: Mapper
    prover: Prover
    locator: Locator
    due: Due
    disabling: pa.Table | None
    """The one row that `on_missing: disable` writes."""
    comparer: Comparer

    def __post_init__(self) -> None:
        self.context, self.spec, self.groups = self.ledger.context, self.mapper.spec, self.mapper.groups
        self._bulk = Bulk(self.mapper, self.prover, self.locator, self._mark, self.context.check_lease, self.comparer)
        self.answered = False
        """Whether the destination has confirmed one of the last chunk's plain records."""
        self.over_quota: QuotaExhausted | None = None
        """It has left some of the last chunk's changes without a result."""
        self._doubts: dict[str, tuple[object, ...]] = {}
        """By key, the marks of the last chunk's writes that may have landed."""

    @property
    def writer(self) -> Writer:
        return self.prover.writer

    def deliver(self, chunk: Chunk) -> str | None:
        """Settles every record, or gives it a result. Returns the error if the destination was lost for some."""
        chunk.settle_excluded()
        if not self._bulk.is_possible:
            self.take_all_apart(chunk)
        return self._deliver(chunk, self._writes)

    def untangle(self, chunk: Chunk, blocked_at: Collection[str]) -> str | None:
        """The same for changes that were blocked, in an order in which each finds its unique values free."""
        self.take_all_apart(chunk)
        suspects = {*map(tuple, self.writer.description.unique), tuple(self.locator.match), *zip(blocked_at)}
        changes = chunk.changes
        while True:
            lost = self._deliver(chunk, partial(self._writes_in_order, suspects))
            blocked = [change for change in changes if change.result and change.result.blocked]
            if lost or self.over_quota or not 0 < len(blocked) < len(changes):
                return lost
            changes = blocked
            for change in changes:
                change.result, change.verified = None, change.link is not None

    def in_doubt(self, unfinished: Sequence[Change]) -> pa.Table:
        """The marks to keep. The others go with the next commit, which leaves those records as they were."""
        doubtful = [change for change in unfinished if change.entry.key in self._doubts]
        marks = tuples.to_table([self._doubts[change.entry.key] for change in doubtful], MARKS)
        return in_doubt(entry_format.to_table([change.entry for change in doubtful]), marks)

    def take_all_apart(self, chunk: Chunk) -> None:
        chunk.take_all_apart()
        for change in chunk.changes if self.groups else ():
            if change.result is None and change.verdict != "missing":
                change.resting_groups = resting_groups(change, list(self.groups), self.due.groups)

    def _deliver(self, chunk: Chunk, writes: Writes) -> str | None:
        settings, attempt, settled = self.context.settings, 0, len(chunk.settled)
        given_up: list[Setback] = []
        self._doubts = {}
        while len(chunk.plain) or _pending(chunk):
            try:
                setbacks = self._round(chunk, writes)
            except QuotaExhausted as fault:
                self.over_quota = fault
                break
            except (TransientError, ConnectionFailed) as fault:
                chunk.take_all_apart()
                asked = getattr(fault, "retry_after", None)
                setbacks = [Setback(change, str(fault), asked, general=True) for change in _pending(chunk)]
            if not setbacks:
                continue
            attempt += 1
            for change, message, *_ in setbacks:
                self._give_up_on(change, message, for_good=attempt > self.spec.retries)
            if all(setback.change.result for setback in setbacks):
                attempt = 0
                given_up += setbacks
            else:
                asked = max((s.retry_after for s in setbacks if s.retry_after is not None), default=None)
                self.context.wait(settings.delay_before(attempt + 1, asked))
        # A record that always breaks its own call must neither hold up the others nor fail the run.
        self.answered = len(chunk.settled) > settled
        through = self.answered or any(change.result and change.result.effect in _THROUGH for change in chunk.changes)
        return next((each.message for each in given_up if each.general or not (through or each.locked)), None)

    def _round(self, chunk: Chunk, writes: Writes) -> list[Setback]:
        """A record whose row is locked waits until the others have had their turn.

        Linked records go first, since one may give up the match value that a new record takes. Plain new ones go last.
        """
        setbacks: list[Setback] = []
        while all(setback.locked for setback in setbacks):
            waiting = {id(setback.change) for setback in setbacks}
            if chunk.plain["link"].null_count < len(chunk.plain):
                setbacks += self._take_in(self._bulk.update(chunk))
            elif pending := [change for change in _pending(chunk) if id(change) not in waiting]:
                setbacks += self._advance(pending, chunk, writes)
            elif len(chunk.plain):
                setbacks += self._take_in(self._bulk.find_or_create(chunk))
            else:
                break
            if setbacks:
                chunk.take_all_apart()
        return setbacks

    def _advance(self, pending: list[Change], chunk: Chunk, writes: Writes) -> list[Setback]:
        changes = [change for change in pending if change.link is not None] or pending
        self.locator.locate(changes, chunk.values)
        self.comparer.judge(chunk, changes, self.locator)
        writing = [change for change in changes if change.result is None and change.intent is not None]
        if not writing:
            return []
        marks = [(c.link, c.witness, c.intent, c.fingerprint, c.intended_outcome, c.match) for c in writing]
        self._mark(entry_format.to_table([change.entry for change in writing]), tuples.to_table(marks, MARKS))
        setbacks, mark_of = [], {change.entry.key: mark for change, mark in zip(writing, marks, strict=True)}
        for batch, write in writes(writing, chunk.values):
            self.context.check_lease()
            earlier, keys = self._doubts, [change.entry.key for change in batch]
            self._doubts = earlier | {key: mark_of[key] for key in keys}
            self.ledger.kept.about([change.entry for change in batch], [change.link for change in batch])
            answers = write()
            # An update in a circle may have left a temporary value, even if its last write was not sent.
            if writes == self._writes or batch[0].intent != "update":
                sent = (key for key, answer in zip(keys, answers, strict=True) if answer.effect != "unsent")
                self._doubts = earlier | {key: mark_of[key] for key in sent}
            setbacks += self._take_in(zip(batch, answers, strict=True))
            if over := next((it.refusal for it in answers if isinstance(it.refusal, OverQuota)), None):
                raise QuotaExhausted(over.message)
        return setbacks

    def _mark(self, before: pa.Table, writes: pa.Table) -> None:
        marks = in_doubt(before, writes)
        if evicted := self.locator.evicted:
            marks = newest_of(pa.concat_tables([entry_format.to_table(list(evicted.values())), marks]))
        self.ledger.mark_in_doubt(marks)
        self.ledger.kept.about(before, writes["link"])

    def _take_in(self, answers: Iterable[tuple[Change, Answer]]) -> list[Setback]:
        setbacks = []
        for change, answer in answers:
            if answer.link and answer.refusal and self.spec.children:
                self._accept_without_children(change, answer.link)
            if answer.effect in ("unconfirmed", "unsent"):
                why = answer.refusal.message if answer.refusal else "The destination did not confirm this record."
                change.intent = change.intent if answer.effect == "unconfirmed" else None
                setbacks.append(Setback(change, why, answer.retry_after, general=answer.effect == "unsent"))
            elif answer.refusal and answer.refusal.code == RecordCode.DESTINATION_UNAVAILABLE:
                change.intent = None
                setbacks.append(Setback(change, answer.refusal.message, None, general=False, locked=True))
            else:
                self._accept(change, answer)
        return setbacks

    def _writes_in_order(
        self, suspects: set[tuple[str, ...]], changes: list[Change], values: pa.Table
    ) -> Iterator[Write]:
        updates = [change for change in changes if change.intent == "update"]
        others = [change for change in changes if change.intent != "update"]
        links, rows = [change.link or "" for change in updates], rows_of(updates, values)
        for places, rotate in turns(self.prover, links, rows, suspects, [change.witness for change in updates]):
            some = [updates[place] for place in places]
            yield from [(some, rotate)] if rotate else self._writes(some, values)
        yield from self._writes(others, values)

    def _writes(self, changes: list[Change], values: pa.Table) -> Iterator[Write]:
        writer, prover, disabling = self.writer, self.prover, self.disabling
        alike: dict[tuple[Intent | None, frozenset[str], bool], list[Change]] = {}
        for change in changes:
            alike.setdefault((change.intent, change.resting_groups, change.verdict == "missing"), []).append(change)
        for (intent, resting, missing), batch in sorted(alike.items(), key=lambda item: _ORDER.index(item[0][0])):
            links = [change.link for change in batch if change.link is not None]
            witnesses = [change.witness for change in batch]
            if intent == "remove" and missing and disabling is not None:
                yield batch, partial(prover.update, links, disabling.take([0] * len(batch)), witnesses)
            elif intent == "remove":
                yield batch, partial(prover.delete, links, witnesses)
            elif intent == "update":
                left_out = [field for group in resting for field in self.groups[group]]
                yield batch, partial(prover.update, links, rows_of(batch, values).drop_columns(left_out), witnesses)
            elif self.spec.destination.action == "append" and isinstance(writer, Appender):
                keys = [change.entry.key for change in batch]
                yield batch, partial(writer.append, rows_of(batch, values), keys, self._message_ids(batch))
            else:
                yield batch, partial(writer.create, rows_of(batch, values), self._tokens(batch))

    def _accept(self, change: Change, answer: Answer) -> None:
        intent, effect = change.intent, answer.effect
        change.intent = None
        if effect == "refused":
            refusal = answer.refusal or Refusal("The destination refused this record.")
            failure = Failure(refusal.code, refusal.message, refusal.field)
            blocked = intent != "remove" and self._may_pass(refusal)
            change.result = Result("failed", failure, blocked=blocked, orphan=isinstance(refusal, Orphan))
            change.owed = change.owed if change.link is not None else None
        elif effect == "changed" or (effect == "absent" and (intent != "remove" or change.witness)):
            change.disproven, change.misses = "changed" if effect == "changed" else "absent", change.misses + 1
            if change.misses > MOST_MISSES:
                message = "The destination finds a counterpart, but then says that it does not exist."
                change.result = failed(RecordCode.REFUSED, message)
        elif intent == "remove":
            disabled = effect in ("modified", "equal")
            change.link = (answer.link or change.link) if disabled else None
            change.result = Result("disabled" if disabled else "removed")
        elif self.spec.destination.action == "append":
            change.owed, change.result = None, _CREATED if change.entry.transferred_at is None else _MODIFIED
        elif effect == "created" and self._may_be_a_replay(change):
            change.link, change.witness, change.owed = answer.link, None, "created"
        else:
            change.link, change.witness = answer.link or change.link, change.next_witness
            change.result = _CREATED if effect == "created" else _MODIFIED if effect == "modified" else _EQUAL
            if effect == "created" and change.link is not None:
                # The chunk's plain records are looked for later, and one may find it under another spelling.
                self.locator.claimed.setdefault(change.link, change.entry.key)

    def _accept_without_children(self, change: Change, link: str) -> None:
        """The counterpart is there, so the next attempt is an update."""
        change.owed = "created" if change.intent == "create" else change.owed
        change.link, change.witness, change.intent = link, change.next_witness, "update"
        self.locator.claimed.setdefault(link, change.entry.key)

    def _may_pass(self, refusal: Refusal) -> bool:
        """Whether it is about a unique value. Most APIs tell that only by the field that they name."""
        if self.prover.database:
            return isinstance(refusal, Taken) or refusal.code == RecordCode.AMBIGUOUS_MATCH
        unique = {*chain(*self.writer.description.unique), *self.locator.match}
        about_one = refusal.field in unique and refusal.code in (RecordCode.REFUSED, RecordCode.MATCH_CLASH)
        return isinstance(refusal, Taken) or about_one

    def _may_be_a_replay(self, change: Change) -> bool:
        """An idempotency key that an earlier run sent gives that run's record back, so an update has to follow."""
        tried_before = change.entry.intended is not None or change.entry.status == "failed"
        return tried_before and self.writer.description.idempotent_create and self.spec.destination.action == "upsert"

    def _give_up_on(self, change: Change, fault: str, *, for_good: bool) -> None:
        if change.result is None:
            change.verified = False
            change.owed = change.intended_outcome if change.intent else change.owed
            if change.intent == "create" and not self.locator.can_create_again:
                change.intent, change.result = None, outcome_unknown(fault)
            elif for_good:
                change.result = failed(RecordCode.DESTINATION_UNAVAILABLE, fault)

    def _tokens(self, changes: Sequence[Change]) -> list[str]:
        """The same for every attempt at one creation, and another when a counterpart is made a second time."""
        if not self.writer.description.idempotent_create:
            return [""] * len(changes)
        return [self._digest(change.entry.transferred_at, change.entry.key) for change in changes]

    def _message_ids(self, changes: Sequence[Change]) -> list[str]:
        """A receiver drops an id that it has seen, so a content that comes back after another gets a new one."""
        numbers = (c.entry.content + (c.fingerprint != c.entry.fingerprint) for c in changes)
        return [
            self._digest(change.entry.transferred_at, change.entry.key, change.fingerprint, number)
            for change, number in zip(changes, numbers, strict=True)
        ]

    def _digest(self, *parts: object) -> str:
        return hashlib.sha256("\0".join(map(str, (self.context.run.scope, *parts))).encode()).hexdigest()[:32]


def _pending(chunk: Chunk) -> list[Change]:
    return [change for change in chunk.changes if change.result is None]
