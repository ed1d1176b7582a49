"""`syncline copy` beside Sling, each as a whole process."""

from contextlib import ExitStack

from benchmarks.figures import Figure
from benchmarks.peers import COPY
from benchmarks.syncs import CHANGED, FIRST, SMALL, _in_turns, _named, _peer, _peers, _ratio


def _time(rig, timings, options, rows):
    """Each round loads a new table. The nights follow on the last."""
    tools = (*_peers(options, "Sling"), COPY)
    for left in reversed(range(options.rounds)):
        with ExitStack() as held:
            syncs = [held.enter_context(_peer(rig, rows, tool)) for tool in tools]
            for sync in syncs:
                timings.add(_named(rows, FIRST), sync.peer, sync.load())
            if not left:
                _in_turns(timings, CHANGED, syncs, options.rounds)
            for sync in syncs:
                sync.check()


def _against_sling(timings, rows, work, at_most):
    return _ratio(timings, rows, "`copy`, in Sling's time", (work, COPY), (work, "Sling"), at_most=at_most)


def copy(rig, timings, options):
    rows = options.rows
    _time(rig, timings, options, rows)
    yield from _against_sling(timings, rows, FIRST, 1)
    sides = (CHANGED, "Sling"), (CHANGED, COPY)
    yield from _ratio(timings, rows, "`copy`, times faster than Sling", *sides, at_least=4)
    for work in (FIRST, CHANGED):
        yield Figure(_named(rows, work), "`copy`, peak memory, MB", timings.of(_named(rows, work), COPY, "megabytes"))


def copy_small(rig, timings, options):
    _time(rig, timings, options, SMALL)
    for work in (FIRST, CHANGED):
        yield from _against_sling(timings, SMALL, work, 2)
