"""What it costs to keep what a run overwrites: the same task with `keep_undo` and without, in turns."""

import shutil
from contextlib import ExitStack, contextmanager

from benchmarks import catalog
from benchmarks.rig import CACHE
from benchmarks.syncs import CHANGED, FIRST, _named, _ratio, _Sync

KEEPING, NOT_KEEPING = "Syncline, with keep_undo", "Syncline, without keep_undo"


@contextmanager
def _keeping(rig, rows, keep_undo):
    """Its tracer is stopped, since that would work on during the other's turn."""
    with rig.shop() as shop, rig.syncline() as syncline:
        source = shutil.copyfile(catalog.first_night(rows, CACHE), syncline.inbox / "catalog.csv")
        ends = {
            "source": {"channel": "inbox", "object": "catalog.csv"},
            "destination": {"channel": "shop", "object": "products"},
        }
        syncline.apply({"shop": shop}, {"import": ends | {"key": "sku", "keep_undo": keep_undo}})
        syncline.stack["tracer"].kill()
        yield _Sync(rig, rows, source, shop, syncline)


def undo(rig, timings, options):
    """Each round loads new tables. The nights follow on the last."""
    rows = options.rows
    for left in reversed(range(options.rounds)):
        with ExitStack() as held:
            tools = {KEEPING: "7d", NOT_KEEPING: "0s"}
            syncs = [(tool, held.enter_context(_keeping(rig, rows, keep))) for tool, keep in tools.items()]
            for tool, sync in syncs[:: -1 if left % 2 else 1]:
                timings.add(_named(rows, FIRST), tool, sync.load())
            for night in range(0 if left else 2 * options.rounds):
                for tool, sync in syncs[:: -1 if night % 2 else 1]:
                    timings.add(_named(rows, CHANGED), tool, sync.next_night())
            for _, sync in syncs:
                sync.check()
    for work, at_most in ((FIRST, 1.05), (CHANGED, 1.1)):
        sides = (work, KEEPING), (work, NOT_KEEPING)
        yield from _ratio(timings, rows, "with `keep_undo`, in the time without", *sides, at_most=at_most)
