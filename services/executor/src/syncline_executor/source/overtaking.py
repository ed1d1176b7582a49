"""The order in which a work list's items go. One that stays is read again, so the newer values of its keys stay too."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from syncline_connectors.capabilities import Settled


class Standing(NamedTuple):
    result: Settled
    may_go: bool = True
    overtaken_by: Collection[str] = ()
    """For each of its keys that comes again, the last item to have it."""


def put_away(standings: Iterable[Standing], consume: Callable[[Iterable[Settled]], Iterable[str]]) -> set[str]:
    """No item goes before all that it has overtaken. `standings` are in the order of the read.

    `consume` returns the items that would not go, and this returns all that stay.
    """
    stayed, overtaken = set[str](), defaultdict[str, list[str]](list)
    wave_of, waves = defaultdict[str, int](int), defaultdict[int, list[Settled]](list)

    def first_wave() -> Iterator[Settled]:
        for result, may_go, overtaken_by in standings:
            wave = wave_of.pop(result.item, 0)
            for later in overtaken_by:
                overtaken[later].append(result.item)
                wave_of[later] = max(wave_of[later], wave + 1)
            if not may_go:
                stayed.add(result.item)
            elif wave:
                waves[wave].append(result)
            else:
                yield result

    stayed.update(consume(first_wave()))
    for _, results in sorted(waves.items()):
        stayed.update([result.item for result in results if not stayed.isdisjoint(overtaken[result.item])])
        if free := [result for result in results if result.item not in stayed]:
            stayed.update(consume(free))
    return stayed
