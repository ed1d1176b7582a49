"""The strategy of a sync: stage both sides, plan, and exchange a chunk at a time."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import islice
from math import ceil
from typing import Any

from syncline_common.codes import RecordCode
from syncline_common.specs.destination import Destination
from syncline_common.specs.source import Source
from syncline_common.time.clock import to_millis
from syncline_connectors.errors import InvalidTask
from syncline_connectors.protocol import Connection, Readable, ReadRequest, Writable, Writer
from syncline_executor.engine import lent, make_room_for, texts
from syncline_executor.ledger.complete_runs import with_this_run
from syncline_executor.ledger.update import Update
from syncline_executor.ledger.witnesses import are_kept
from syncline_executor.mapping.made_from import made_from
from syncline_executor.plan.assertions import assert_source
from syncline_executor.values.masking import Masking
from syncline_executor.write.recorder import Recorder
from syncline_executor.write.strategy import PhaseCounts, TransferRun, Written
from syncline_executor.write.sync.concluding import conclude
from syncline_executor.write.sync.deciding import Judge
from syncline_executor.write.sync.disabling import disablings
from syncline_executor.write.sync.doubts import settle_creations
from syncline_executor.write.sync.ends import End, read_all
from syncline_executor.write.sync.exchange import Exchange
from syncline_executor.write.sync.guarding import Guards
from syncline_executor.write.sync.holdings import Holdings
from syncline_executor.write.sync.layout import asked_of, layout_of, named_fields
from syncline_executor.write.sync.pair import Pair
from syncline_executor.write.sync.plan import Candidate, Plan
from syncline_executor.write.sync.preview import Preview
from syncline_executor.write.sync.records import Reader
from syncline_executor.write.sync.relinking import Relinking
from syncline_executor.write.sync.units import DESTINATION, OTHER, SIDES, SOURCE, Side
from syncline_executor.write.untangling import Fields

FIRST_CHUNK = 50
CHUNK_TIME = timedelta(seconds=5)
"""How long a chunk may spend in calls to a side that cannot make a write conditional on what was read."""
CHUNK_BYTES = 8 * 2**20
"""Of either side's rows."""


def next_size(size: int, took: timedelta, most: int) -> int:
    wanted = size * (CHUNK_TIME / max(took, CHUNK_TIME / 4))
    return min(most, max(FIRST_CHUNK // 5, int(wanted)))


Round = tuple[list[Pair], dict[Side, list[Fields]]]
"""A chunk's records, with the sets of fields in which they may want each other's unique values."""


class Sync:
    written_to = "A side"

    def __init__(self, run: TransferRun) -> None:
        self.run, self.context, self.spec, self.ledger, self.report = run, run.context, run.spec, run.ledger, run.report
        here = run.spec.source
        back = Destination(channel=here.channel, object=here.object or "", action="sync")
        self._writers = {
            SOURCE: self._open(run.source, back, run.spec.key),
            DESTINATION: self._open(run.destination, run.spec.destination, run.spec.match_fields),
        }
        self._blocked: list[Pair] = []

    def stage(self, counts: PhaseCounts) -> dict[Side, End]:
        self._ends = ends = self._stage(self._writers, counts)
        self._holdings = holdings = Holdings(self.ledger, ends[SOURCE])
        head, match = self.ledger.head, self.spec.match_fields
        witnessed = match if are_kept(self._writers[DESTINATION].description, match) else None
        if (head.hides_links, head.witnessed or None) != (holdings.hides_links, witnessed):
            self.ledger.commit(hides_links=holdings.hides_links, witnessed=witnessed)
        counts["in_doubt"] = settle_creations(self.ledger, ends, holdings)
        return ends

    def plan(self, rows: dict[Side, End], counts: PhaseCounts) -> Plan:
        plan = Plan(self.ledger, self.spec, rows, self.run.due)
        self._make(plan, self._holdings)
        counts |= plan.counts()
        self._unchanged = counts["unchanged"], counts["resting"]
        self._waiting = sum(counts.values()) - sum(self._unchanged)
        return plan

    def guard(self, changes: Plan) -> None:
        self._guards.check()
        self.run.count_unchanged(*self._unchanged, changes.resting_failures)

    def chunks(self, changes: Plan) -> Generator[Round, None, None]:
        context, spec, source = self.context, self.spec, changes.ends[SOURCE]
        self._judge = Judge(spec, source.layout, source.masking, to_millis(context.now()))
        self._disabling = disablings(spec, changes.ends)
        self._recorder = Recorder(self.ledger, source.mapper, source.spool, source.masking, self.report)
        if not context.run.options.dry_run:
            changes.store_digests()
        yield from self._rounds(changes, self._holdings, self._waiting, self._blocked)
        if context.run.options.limit is None:
            changes.forget_obsolete()

    def write(self, chunk: Round) -> Written:
        (pairs, contested), holdings = chunk, self._holdings
        exchange = Exchange(self.context, self._ends, self._judge, holdings, self._disabling, pairs, contested)
        if self.context.run.options.dry_run:
            Preview(self.ledger, self._judge.masking, self.report).deliver(exchange)
        else:
            exchange.deliver()
        put_off = [] if contested else [pair for pair in pairs if pair.taken]
        self._blocked += put_off
        return self._concluded([pair for pair in pairs if contested or not pair.taken], put_off, exchange.lost)

    def finish(self, changes: Plan, counts: PhaseCounts) -> None:
        self.report.read_all = self.context.run.options.limit is None
        there, back = changes.ends[SOURCE].mapper, changes.ends[DESTINATION].mapper
        head: dict[str, Any] = made_from(self.ledger.head, self.context.task.version, there, back)
        if self.report.read_all and all(end.complete for end in changes.ends.values()):
            head["complete_runs"] = with_this_run(self.context, self.ledger.head)
        self.ledger.commit(**head)

    def _open(self, connection: Connection, target: Destination, match: Sequence[str]) -> Writer:
        if not isinstance(connection, Writable):
            raise InvalidTask(f'The action "sync" writes to both sides, and {target.channel} cannot be written to.')
        return self.run.held.enter_context(connection.writer(target, match))

    def _stage(self, writers: Mapping[Side, Writer], counts: dict[str, int]) -> dict[Side, End]:
        context, spec, there = self.context, self.spec, self.spec.destination
        reads, named, described = {}, named_fields(spec), {side: writers[side].description for side in SIDES}
        for side, connection, source in (
            (SOURCE, self.run.source, spec.source),
            (DESTINATION, self.run.destination, Source(channel=there.channel, object=there.object)),
        ):
            if not isinstance(connection, Readable):
                raise InvalidTask(f'The action "sync" reads both sides, and {source.channel} cannot be read.')
            uses = asked_of(side, spec, described)
            request = ReadRequest(source, context.workdir, named[side], params=context.params, uses=uses)
            reads[side] = read_all(context, side, connection, request, self.report)
        counts["read"], counts["read_in_destination"] = (reads[side][0].size for side in SIDES)
        assert_source(spec, counts["read"])
        make_room_for(self.ledger.engine, max(len(s.fields) for s, _ in reads.values()), context.settings.engine_memory)
        layout = layout_of(spec, described, {side: [f.name for f in reads[side][0].fields] for side in SIDES})
        masking = Masking(context.vault, context.run.workspace, layout.masked)
        salt, engine = context.vault.keyed_hash(context.run.workspace, "sync"), self.ledger.engine
        ends = {}
        for side, read in reads.items():
            reader = Reader(side, layout, described[OTHER[side]], engine, self.run.links, masking, salt)
            ends[side] = End(reader, writers[side], *read, context.now)
        for side, end in ends.items():
            end.tabulate(self.report)
            if not end.complete:
                self.report.warn(f"The {side} was not read completely, so no record counts as missing there.")
        return ends

    def _make(self, plan: Plan, holdings: Holdings) -> None:
        """Each step that corrects the ledger outdates the plan."""
        options, relinking = self.context.run.options, Relinking(self.ledger, plan.ends, holdings)
        make = partial(plan.make, everything=options.dry_run and options.limit is not None)
        make()
        if relinking.run():
            make()
        self._strangers = relinking.strangers
        for side, count in relinking.moved.items():
            if count:
                self.report.warn(f"{count:,} records have other ids in the {side} now, and were linked again by match.")
        guards = Guards(plan, holdings, options, self.report, len(self._strangers))
        if guards.mend():
            make()
            guards = replace(guards)
        self._guards = guards

    def _rounds(self, plan: Plan, holdings: Holdings, waiting: int, blocked: Sequence[Pair]) -> Iterator[Round]:
        """Records whose unique values were taken come again last, when all others have given theirs up."""
        for candidates in self._chunks(plan, waiting):
            yield self._pairs(candidates, holdings), {}
        if not blocked:
            return
        entries, contested = holdings.entries([pair.entry.key for pair in blocked]), {}
        for side, end in plan.ends.items():
            named = [(name,) for pair in blocked if (name := pair.taken.get(side))]
            sets = [*map(tuple, end.writer.description.unique), tuple(end.layout.link_fields[side]), *named]
            contested[side] = list(dict.fromkeys(sets))
        yield [pair.again(entries[pair.entry.key]) for pair in blocked], contested

    def _chunks(self, plan: Plan, waiting: int) -> Iterator[list[Candidate]]:
        chunks, ends, room = self.report.chunks, plan.ends.values(), self.context.run.options.limit
        most = min([self.spec.chunk_size, *(end.spool.rows_in(CHUNK_BYTES) or 1 for end in ends if end.spool.size)])
        most = min(most, *(end.writer.description.chunk_limit or most for end in ends))
        for end in ends:
            end.watch()
        size = most if all(end.watched.is_sure for end in ends) else min(most, FIRST_CHUNK)
        for group in plan.groups():
            while candidates := list(islice(group, size if room is None else min(size, room))):
                chunks.total = chunks.completed + chunks.failed + ceil(max(waiting, len(candidates)) / size)
                for end in ends:
                    end.unguarded = timedelta()
                yield candidates
                waiting, room = waiting - len(candidates), room and room - len(candidates)
                if len(candidates) == size:
                    size = next_size(size, sum((end.unguarded for end in ends), timedelta()), most)

    def _pairs(self, candidates: Sequence[Candidate], holdings: Holdings) -> list[Pair]:
        entries, pairs = holdings.up_to_date([candidate.entry for candidate in candidates]), []
        for entry, (_, source_link, destination_link, missing, twice) in zip(entries, candidates, strict=True):
            if missing == SOURCE and entry.key in holdings.given_up:
                continue
            pair = Pair.of(entry)
            pair.missing, pair.stranger = missing, self._strangers.get(entry.key)
            if source_link:
                pair.links[SOURCE] = source_link
            if destination_link:
                pair.links[DESTINATION] = destination_link
            if twice:
                pair.fail(RecordCode.DUPLICATE_KEY, "Several rows of the source have this key. Correct them.")
            self.report.counts.read += pair.unborn
            pairs.append(pair)
        return pairs

    def _concluded(self, pairs: Sequence[Pair], put_off: Sequence[Pair], lost: str | None) -> Written:
        holdings = self._holdings
        vanished = {pair for pair in pairs if pair.unborn and not pair.links and pair.owed != "removed"}
        for pair in vanished:
            holdings.release(pair.entry)
        entries, outcomes = conclude([pair for pair in pairs if pair not in vanished], self._recorder)
        entries += [pair.mark()._replace(fingerprint=None) for pair in put_off]
        update = holdings.update(entries).plus(Update(outcomes=outcomes))
        self.run.links.learn(update.entries[: len(entries)])
        if removed := [pair.entry.link for pair in pairs if pair.entry.link is not None and not pair.records]:
            with lent(self.ledger.engine, "left_now", texts(removed)):
                self.ledger.engine.execute("INSERT INTO removed FROM left_now")
        sent = [p for p in pairs if p.entry.transferred_at is not None and p.entry.link != p.links.get(DESTINATION)]
        relinked = any(DESTINATION in pair.links for pair in sent)
        return Written(update, lost, relinked=relinked, made_again=[p.entry.key for p in sent if p.owed == "created"])
