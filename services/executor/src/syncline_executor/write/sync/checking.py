"""The checks with `previous`, for what a sync is about to write to the destination."""

from collections import defaultdict
from collections.abc import Mapping

from syncline_connectors.protocol import Writer
from syncline_executor.columns import rows_at
from syncline_executor.write.change import Failure, Result
from syncline_executor.write.sync.deciding import Write
from syncline_executor.write.sync.pair import Pair
from syncline_executor.write.sync.records import Lot
from syncline_executor.write.sync.units import DESTINATION, SOURCE, Side


def check_previous(writes: Mapping[Pair, Mapping[Side, Write]], destination: Writer) -> list[Pair]:
    """Gives the pairs that it has failed."""
    lots, failed = defaultdict[Lot, list[Pair]](list), []
    for pair, to in writes.items():
        if DESTINATION in to and to[DESTINATION].step in ("create", "update"):
            lots[pair.records[SOURCE].lot].append(pair)
    for lot, pairs in lots.items():
        if checks := lot.mapped.comparisons:
            mapped = rows_at(lot.mapped.content, [pair.records[SOURCE].index for pair in pairs])
            links = [pair.links.get(DESTINATION) if DESTINATION in pair.records else None for pair in pairs]
            for pair, fault in zip(pairs, checks.faults(mapped, links, destination), strict=True):
                if fault:
                    pair.origins.add(SOURCE)
                    pair.result = Result("failed", Failure(*fault))
                    failed.append(pair)
    return failed
