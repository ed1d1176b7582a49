"""Brings one chunk's records in step: reads them again, marks each write in doubt, writes, and reads back.

A retry after a passing fault takes the same path as a run after a crash.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa

from syncline_common.codes import RecordCode
from syncline_connectors.errors import ConnectionFailed, QuotaExhausted, TransientError
from syncline_connectors.protocol import Answer, OverQuota, Refusal, Taken
from syncline_executor.ports.context import RunContext
from syncline_executor.values.comparison import equal
from syncline_executor.write.change import Result
from syncline_executor.write.proof import Prover
from syncline_executor.write.sync.base import Base, Hashes, Seen, Sent, combined
from syncline_executor.write.sync.checking import check_previous
from syncline_executor.write.sync.deciding import Judge, Write
from syncline_executor.write.sync.disabling import Disabling
from syncline_executor.write.sync.ends import End
from syncline_executor.write.sync.finding import Finder, has, read_again
from syncline_executor.write.sync.holdings import Holdings
from syncline_executor.write.sync.pair import Pair, fields_of
from syncline_executor.write.sync.records import Lot, Record, hashed, rows_of
from syncline_executor.write.sync.units import DESTINATION, OTHER, SIDES, SOURCE, Side
from syncline_executor.write.untangling import Fields, turns

_TURNS = (SOURCE, DESTINATION, SOURCE)
"""A write may make a value that the other side is to get, such as a new record's id."""
_ORDER = ("remove", "disable", "update", "create")
_EQUAL = Result("equal")
MOST_MISSES = 5


@dataclass
class Exchange:
    context: RunContext
    ends: Mapping[Side, End]
    judge: Judge
    holdings: Holdings
    disabling: Mapping[Side, Disabling]
    chunk: Sequence[Pair]
    contested: Mapping[Side, Sequence[Fields]] = field(default_factory=dict)
    """The sets of fields in which the chunk's records may want each other's unique values."""

    def __post_init__(self) -> None:
        self._finder = Finder(self.ends, self.holdings, self.chunk)
        self._setbacks: dict[Pair, str] = {}
        self._misses = Counter[Pair]()
        self._missed: set[Pair] = set()
        """Those that someone edited between their reading and their write, in this attempt."""
        self._asked: float | None = None
        self.lost: str | None = None
        """The fault, if a side was lost for some of the records."""

    def prepare(self, pairs: Sequence[Pair]) -> None:
        """Reads both sides, pairs what belongs together, and settles what was in doubt."""
        for side in SIDES:
            self.ends[side].watch()
            read_again(pairs, self.ends[side])
        for pair in pairs:
            self.judge.prove(pair)
            if pair.ruling and pair.ruled_on != combined(record.hashes for record in pair.records.values()):
                pair.ruling = None
        self.holdings.follow_keys([p for p in pairs if SOURCE in p.records and p.result is None], self.chunk)
        for side in SIDES:
            alone = [p for p in pairs if p.result is None and list(p.records) == [OTHER[side]]]
            for pair in alone:
                if pair.base.sent and pair.base.sent.step != "create":
                    self.judge.recover(pair)
            new = {pair for pair in alone if self.judge.fate(pair, OTHER[side]) == "create"}
            # One that has left the source needs no search: its successor there has had its turn.
            owners = self._finder.find([pair for pair in alone if side == DESTINATION or pair in new], side)
            lacking = [pair for pair in alone if pair in new and pair.result is None and side not in pair.records]
            for pair in lacking:
                self._check_creation(pair, side, owners.get(pair))
            self._finder.require_free_ids(lacking, side)
        for pair in pairs:
            if pair.result is None:
                self.judge.recover(pair)

    def deliver(self) -> None:
        """Gives every pair a result."""
        settings, attempt = self.context.settings, 0
        while pending := [pair for pair in self.chunk if pair.result is None]:
            self._setbacks, self._missed, self._asked, self.lost = {}, set(), None, None
            try:
                self._advance(pending)
            except (TransientError, ConnectionFailed) as fault:
                self._setbacks = {pair: str(fault) for pair in pending if pair.result is None}
                self._asked, self.lost = getattr(fault, "retry_after", None), str(fault)
            attempt += bool(self._setbacks)
            for pair, message in self._setbacks.items():
                sent = pair.base.sent
                untraceable = sent and sent.step == "create" and not sent.identity and sent.to not in pair.links
                if untraceable or attempt > self.judge.spec.retries:
                    pair.fail(RecordCode.DESTINATION_UNAVAILABLE, message)
            if any(pair.result is None for pair in self._setbacks):
                self.context.wait(settings.delay_before(attempt + 1, self._asked))

    def _advance(self, pending: Sequence[Pair]) -> None:
        self.prepare(pending)
        for side, sets in self.contested.items():
            for unique in sets:
                self._move(pending, side, unique)
        due, stale = self.writes(pending), False
        for side in _TURNS:
            writes = {pair: to[side] for pair, to in due.items() if side in to}
            if stale and writes:
                self._read_again(list(writes), side)
                due |= self.writes(writes)
                writes = {p: now for p, w in writes.items() if (now := due[p].get(side)) and now.step == w.step}
            if writes:
                self._write(side, writes)
                due, stale = due | self.writes(writes), True
        for pair in filter(self._goes_on, pending):
            pair.result = pair.result or _EQUAL

    def _goes_on(self, pair: Pair) -> bool:
        return pair not in self._setbacks and pair not in self._missed

    def writes(self, pairs: Iterable[Pair]) -> dict[Pair, Mapping[Side, Write]]:
        """What is decided of a pair holds until it is read again or written."""
        writes = {pair: self.judge.writes(pair) if self._goes_on(pair) else {} for pair in pairs}
        return writes | {pair: {} for pair in check_previous(writes, self.ends[DESTINATION].writer)}

    def _read_again(self, pairs: Sequence[Pair], side: Side) -> None:
        read_again(pairs, self.ends[side])
        for pair in pairs:
            self.judge.prove(pair)

    def _move(self, pairs: Sequence[Pair], side: Side, unique: Fields) -> None:
        """Writes only the units that have these fields, so that the records of a circle are one table of rows."""

        def moves(pairs: Sequence[Pair]) -> dict[Pair, Write]:
            return {
                pair: write._replace(units=units)
                for pair, to in self.writes(pairs).items()
                if (write := to.get(side))
                and write.step == "update"
                and (units := [u for u in write.units if set(u.fields[side]) & set(unique)])
            }

        if moving := list(moves(pairs)):
            self._read_again(moving, OTHER[side])
            if writes := moves(moving):
                self._write(side, writes, unique)

    def _check_creation(self, pair: Pair, side: Side, owner: str | None) -> None:
        names = self.ends[side].layout.match[side]
        if owner is not None:
            pair.fail(
                RecordCode.MATCH_CLASH,
                f'Its {" or ".join(names)} finds in the {side} what belongs to the record "{owner}". '
                "Correct or remove one of the two.",
                names[0],
            )
        elif side == DESTINATION and not has(pair, side, names) and not pair.records[SOURCE].fault:
            message = f"{' or '.join(names)} is empty, so its counterpart cannot be looked for."
            pair.fail(RecordCode.EMPTY_MATCH, message, names[0])

    def _write(self, side: Side, writes: Mapping[Pair, Write], unique: Fields = ()) -> None:
        alike: dict[tuple[str, tuple[str, ...], Lot | None], list[Pair]] = {}
        for pair, write in writes.items():
            sent = self._sent(pair, side, write)
            pair.base = pair.base._replace(sent=sent)
            read_with = pair.records[OTHER[side]].lot if write.units else None
            alike.setdefault((write.step, tuple(sent.values), read_with), []).append(pair)
        self.holdings.mark_in_doubt(list(writes))
        confirmed = []
        for (step, names, _), pairs in sorted(alike.items(), key=lambda item: _ORDER.index(item[0][0])):
            self.context.check_lease()
            self.holdings.about(pairs, side)
            with self.ends[side].calling():
                answers = self._call(side, step, names, pairs, unique)
            confirmed += [p for p, answer in zip(pairs, answers, strict=True) if self._accept(p, side, answer)]
        self._read_back(side, {pair: writes[pair] for pair in confirmed})

    def _sent(self, pair: Pair, side: Side, write: Write) -> Sent:
        if write.step == "remove":
            return Sent(side, "remove", {}, {})
        if write.step == "disable":
            return self.disabling[side].sent
        record = pair.records[OTHER[side]]
        values = hashed(record.mapped, fields_of(write.units, side), self.judge.masking)
        identity = self._finder.identity(pair, side) if write.step == "create" else []
        if write.step == "create":
            pair.base = pair.base._replace(held={**pair.base.held, side: {}})
        return Sent(side, write.step, {unit.name: record.hashes[unit.name] for unit in write.units}, values, identity)

    def _call(
        self, side: Side, step: str, names: Sequence[str], pairs: Sequence[Pair], unique: Fields
    ) -> Sequence[Answer]:
        writer, links = self.ends[side].writer, [pair.links.get(side, "") for pair in pairs]
        if step == "remove":
            return writer.delete(links)
        if step == "disable":
            return writer.update(links, self.disabling[side].row.take([0] * len(pairs)))
        values: pa.Table = rows_of([pair.records[OTHER[side]] for pair in pairs], names)
        if step == "create":
            return writer.create(values, list(map(self._token, pairs)))
        if not unique:
            return writer.update(links, values)
        # No witness goes along, because the writer watches each record as a whole.
        answers, prover = dict[int, Answer](), Prover(self.ends[side].engine, writer)
        for some, rotate in turns(prover, links, values, [unique], [None] * len(links)):
            given = rotate() if rotate else writer.update([links[row] for row in some], values.take(some))
            answers.update(zip(some, given, strict=True))
        return [answers[row] for row in range(len(links))]

    def _token(self, pair: Pair) -> str:
        """It covers the values, so that a replayed creation never passes off older ones as these."""
        parts = (self.context.run.scope, pair.entry.key, pair.entry.transferred_at, pair.base.sent)
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]

    def _accept(self, pair: Pair, side: Side, answer: Answer) -> bool:
        """Whether the write is confirmed."""
        sent, refusal = pair.base.sent, answer.refusal or Refusal(f"The {side} did not take this record.")
        assert sent is not None
        if answer.effect in ("created", "modified", "equal", "removed") or (answer.effect, sent.step) == (
            "absent",
            "remove",
        ):
            pair.links |= {side: answer.link} if answer.link else {}
            return True
        if isinstance(refusal, OverQuota):
            # The marks stay. The next run reads both sides, and so sees which of these writes have landed.
            raise QuotaExhausted(refusal.message)
        if answer.effect != "unconfirmed":
            pair.base = pair.base._replace(sent=None)
        if answer.effect == "changed":
            self._miss(pair, side)
            return False
        pair.origins.add(OTHER[side])
        if answer.effect == "refused" and refusal.code != RecordCode.DESTINATION_UNAVAILABLE:
            pair.fail(refusal.code, f"In the {side}: {refusal.message}", refusal.field)
            # Most APIs tell that a value is taken only by the field that they name.
            unique = {*chain(*self.ends[side].writer.description.unique), *self.judge.layout.match[side]}
            if isinstance(refusal, Taken) or (refusal.code == RecordCode.REFUSED and refusal.field in unique):
                pair.taken[side] = refusal.field
        else:
            self._setbacks[pair] = f"In the {side}: {refusal.message}"
            self._asked = max(self._asked or 0, answer.retry_after) if answer.retry_after else self._asked
            self.lost = self._setbacks[pair] if answer.effect == "unsent" else self.lost
        return False

    def _miss(self, pair: Pair, side: Side) -> None:
        self._missed.add(pair)
        self._misses[pair] += 1
        if self._misses[pair] >= MOST_MISSES:
            message = f"In the {side}, it was edited {MOST_MISSES} times in a row just before it could be written."
            pair.fail(RecordCode.DESTINATION_UNAVAILABLE, f"{message} A later run tries again.")

    def _read_back(self, side: Side, writes: Mapping[Pair, Write]) -> None:
        found = self.ends[side].fetch(
            [p.links[side] for p, w in writes.items() if w.step != "remove" and side in p.links]
        )
        for pair, write in writes.items():
            sent, record = pair.base.sent, found.get(pair.links.get(side, ""))
            assert sent is not None
            if record is None and write.step != "remove":
                message = f"The {side} confirmed the write, but does not show the record. A later run looks again."
                pair.fail(RecordCode.DESTINATION_UNAVAILABLE, message)
                continue
            self.judge.landed(pair, side, write.step, list(sent.values))
            pair.notes.append(write.note)
            if record is None:
                pair.base, pair.links, pair.records, pair.result = Base(), {}, {}, Result("removed")
                continue
            pair.records[side], pair.links[side] = record, record.link
            if write.step == "disable":
                pair.base = pair.base.alone(side, Seen(record.hashes))._replace(sent=None, gone="disabled")
                pair.result = Result("disabled")
                continue
            before = pair.base.held[side]
            pair.base = pair.base.read_back(record.hashes).knowing(side, self.judge.layout.proof(side, record.hashes))
            own, given = record.own, pair.records[OTHER[side]].mapped
            if differing := [name for name in sent.values if not equal(own[name], given[name])]:
                self._explain(pair, record, sent, differing, before)
        self._claim_created(side, [p for p, write in writes.items() if side in p.records], writes)

    def _explain(self, pair: Pair, record: Record, sent: Sent, differing: Sequence[str], before: Hashes) -> None:
        """A value that is not as it was sent was respelled, edited just after the write, or altered by the side."""
        side, stored = sent.to, hashed(record.own, differing, self.judge.masking)
        altered = [name for name in stored if stored[name] != sent.values[name]]
        edited = set(altered) & set(self.ends[side].watched.overtaken(record.link))
        for unit in self.judge.layout.units:
            # A replica may still show the old value, which is nobody's edit.
            if edited & set(unit.inputs[side]) and record.hashes[unit.name] != before.get(unit.name):
                pair.base = pair.base.holding(side, {unit.name: None} if unit.name in sent.units else {})
        if altered := [name for name in altered if name not in edited]:
            pair.notes.append(f"The {side} stored another {' and '.join(altered)} than it was sent.")

    def _claim_created(self, side: Side, pairs: Sequence[Pair], writes: Mapping[Pair, Write]) -> None:
        """A side may give a new record the id of one that was deleted."""
        if side == SOURCE:
            self.holdings.follow_keys(pairs, self.chunk)
        elif not self.holdings.holders.began_empty:
            claims = [(pair.entry.key, pair.links[side]) for pair in pairs if writes[pair].step == "create"]
            for holders in self.holdings.holders.others(claims).values():
                for holder in holders:
                    self.holdings.unlink(holder.entry)
