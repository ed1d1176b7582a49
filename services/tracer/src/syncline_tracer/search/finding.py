"""A search. Whole keys come first, then links and values, then the keys that only begin with the text."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from heapq import merge
from itertools import groupby, islice
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter

from syncline_common.bus.outcomes import State
from syncline_common.security import masks
from syncline_common.service.paging import decode_cursor, encode_cursor
from syncline_common.stores.mongo import Database
from syncline_common.stores.store import Stored
from syncline_common.stores.tasks import Tasks
from syncline_common.stores.trace_terms import Index, Indexes, TermPages
from syncline_common.stores.traces import Traces
from syncline_tracer.derive import trace_view
from syncline_tracer.scopes import Scope, Selection, select
from syncline_tracer.search import pages, terms
from syncline_tracer.search.pages import LONGEST_TERM, MARK
from syncline_tracer.search.terms import KEY, VALUE
from syncline_tracer.search.upkeep import catch_up
from syncline_tracer.views import Trace, TracePage

LONGEST_TEXT = 1_000
MOST_CHECKED = 5_000
"""The traces that one request looks at. If too few of them fit, its page is short, and has a `next`."""
PATIENCE_SECONDS = 5.0
"""For an index that is being built."""
_ATTEMPTS = 5
_AFTER_MARK, _HIGHEST = chr(ord(MARK) + 1), "\U0010ffff"

Position = tuple[Annotated[int, Field(ge=0)], Annotated[str, Field(max_length=2 * LONGEST_TERM)]]
"""The number of a way, and a place without the way's term. So a cursor does not spell what was searched for."""
_CURSOR: TypeAdapter[Position] = TypeAdapter(Position)


class Way(NamedTuple):
    """One way in which a trace can be meant."""

    term: str
    whole: bool = True

    def fits(self, term: str) -> bool:
        return term == self.term if self.whole else term != self.term and term.startswith(self.term)

    @property
    def stored(self) -> str:
        return self.term[:LONGEST_TERM]

    @property
    def span(self) -> tuple[str, str]:
        if self.whole or len(self.term) >= LONGEST_TERM:
            return self.stored + MARK, self.stored + _AFTER_MARK
        return self.stored + _AFTER_MARK, self.stored + _HIGHEST


def ways_for(text: str, mask_key: str) -> list[Way]:
    """A masked value is stored as its hash, so only that very value finds it."""
    key, values = terms.term(KEY, text), [text, *(masks.masked(mask_key, each) for each in (text, text.strip()))]
    keys = [key, terms.term(KEY, f"[{text}]")] if ", " in text else [key]
    whole = dict.fromkeys([*keys, *(terms.term(VALUE, value) for value in values)])
    return [*map(Way, whole), Way(key, whole=False)]


async def search(
    db: Database,
    selection: Selection,
    ways: Sequence[Way],
    *,
    state: State | None,
    cursor: str | None,
    limit: int,
) -> TracePage:
    start = (0, "") if cursor is None else decode_cursor(_CURSOR, cursor)
    scopes = {scope.summary.task_uid: scope for scope in await select(db, selection)}
    indexes, behind = await _indexes(db, scopes)
    if behind:
        await catch_up(db, behind, selection.mode, PATIENCE_SECONDS)
        indexes, behind = await _indexes(db, scopes)
    for _ in range(_ATTEMPTS):
        found, following = await _Search(db, selection, scopes, indexes, ways, state).page(start, limit)
        before, indexes = indexes, await _by_task(db, scopes)
        if all(index.rewrites == before.get(uid, index).rewrites for uid, index in indexes.items()):
            break
    indexing = sorted(scopes[uid].task for uid in behind)
    return TracePage(items=found, next=following and encode_cursor(_CURSOR, following), indexing=indexing)


async def _by_task(db: Database, scopes: Mapping[str, Scope]) -> dict[str, Index]:
    found = await Indexes(db).of_scopes([scope.summary.scope for scope in scopes.values()])
    return {index.task_uid: index for index in found.values()}


async def _indexes(db: Database, scopes: Mapping[str, Scope]) -> tuple[dict[str, Index], list[str]]:
    """Also the tasks whose index may lack something."""
    indexes, saved = await asyncio.gather(_by_task(db, scopes), Tasks(db).saved_at(scopes))
    whole = {uid: index.as_of for uid, index in indexes.items() if index.building_from is None}
    return indexes, [uid for uid in saved if whole.get(uid) != saved[uid]]


class _Search(NamedTuple):
    db: Database
    selection: Selection
    scopes: Mapping[str, Scope]
    indexes: Mapping[str, Index]
    ways: Sequence[Way]
    state: State | None

    async def page(self, start: Position, limit: int) -> tuple[list[Trace], Position | None]:
        """With the position at which the next page starts."""
        found, checked = list[Trace](), 0
        for number, way in list(enumerate(self.ways))[start[0] :] if self.indexes else ():
            low, high = way.span
            low = max(low, way.stored + start[1]) if number == start[0] else low
            while low < high:
                if checked >= MOST_CHECKED:
                    return found, (number, low.removeprefix(way.stored))
                wanted = min(max(limit + 1 - len(found), checked), 1_001)
                places, low = await self._places(way, low, high, wanted)
                checked += len(places)
                for place, trace in await self._meant(number, places):
                    if len(found) == limit:
                        return found, (number, place.removeprefix(way.stored))
                    found.append(trace)
        return found, None

    async def _places(self, way: Way, low: str, high: str, wanted: int) -> tuple[list[str], str]:
        """The first entries from `low` on, and the place before which there are no others."""
        store, among = TermPages(self.db), (self.selection.workspace, self.selection.mode, self.indexes.keys())
        across, beginning = await asyncio.gather(
            store.across(*among, low, way.stored + "\n" * way.whole), store.beginning(*among, low, high, most := 4)
        )
        while True:
            # Any page that has not been read begins where the last one does, or later.
            known = high if len(beginning) < most else beginning[-1]["first"]
            ordered = merge(*(pages.places(page, low, known) for page in (*across, *beginning)))
            places = [place for place, _ in islice(groupby(ordered), wanted + 1)]
            if len(places) > wanted:
                return places[:wanted], places[wanted]
            if known == high:
                return places, high
            beginning = await store.beginning(*among, low, high, most := 4 * most)

    async def _meant(self, number: int, places: Collection[str]) -> list[tuple[str, Trace]]:
        """A trace comes once: at the first place that is still its own, in the first way that fits it."""
        ids = {bytes.fromhex(place.rpartition(MARK)[2]) for place in places}
        by_task: dict[str, dict[bytes, Stored]] = defaultdict(dict)
        for stored in await Traces(self.db).with_ids(self.selection.workspace, ids) if ids else ():
            by_task[stored["task_uid"]][stored["_id"]] = stored
        meant = []
        for uid, traces in by_task.items():
            best, scope = self._first_places(uid, traces.values()), self.scopes[uid]
            # The index has a value as it was stored. If it has been masked since, only its hash counts.
            shown = self._first_places(uid, (scope.shown(traces[trace]) for trace in best)) if scope.concealer else best
            meant += [
                (place, trace_view(traces[trace], scope))
                for trace, (way, place) in best.items()
                if way == number and place in places and trace in shown
            ]
        return sorted((each for each in meant if self.state in (None, each[1].state)), key=lambda each: each[0])

    def _first_places(self, uid: str, traces: Iterable[Stored]) -> dict[bytes, tuple[int, str]]:
        """For each trace that a way fits, the first such way and its place."""
        entries = terms.entries(terms.records_of(traces), self.indexes[uid].fields, exact=True)
        best: dict[bytes, tuple[int, str]] = {}
        for term, trace in zip(*entries.to_pydict().values(), strict=True):
            for own in ((n, pages.place_of(term, trace)) for n, way in enumerate(self.ways) if way.fits(term)):
                best[trace] = min(own, best.get(trace, own))
        return best
