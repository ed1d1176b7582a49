"""The catalogue, synced by every tool. They must leave the same data."""

import shutil
from contextlib import contextmanager

from benchmarks import catalog, peers
from benchmarks.figures import Figure
from benchmarks.rig import CACHE, digest, sql
from tests.aging import age
from tests.servers.process import scratch_folder

FIRST, SECOND, SAME, FROM_TABLE = "first load", "2.5% changed", "file unchanged", "2.5% changed, from PostgreSQL"
SMALL = 12_000
PEERS = ("Sling", "dlt")


def _named(rows, work):
    return f"{rows:,} rows, {work}"


@contextmanager
def _tasks(rig, erp=None):
    """A new stack whose task `import` reads the file that `deliver` puts in place, or else the table in `erp`."""
    with rig.shop() as shop, rig.syncline() as syncline:
        inbox = syncline.stack.folder / "inbox"
        inbox.mkdir()
        source = {"type": "postgres", "url": erp} if erp else {"type": "files", "url": str(inbox)}
        task = {
            "source": {"channel": "source", "object": "products" if erp else "catalog.csv"},
            "destination": {"channel": "shop", "object": "products"},
            "key": "sku",
        }
        syncline.apply({"source": source, "shop": {"type": "postgres", "url": shop}}, {"import": task})

        def deliver(path):
            shutil.copyfile(path, inbox / "catalog.csv")
            age(inbox)
            rig.settle()

        yield syncline, shop, deliver


def _syncline(rig, timings, rows, *, unchanged=True):
    first, second = catalog.nights(rows, CACHE)
    with _tasks(rig) as (syncline, shop, deliver):
        deliver(first)
        timings.add(_named(rows, FIRST), "Syncline", syncline.run("import", created=rows))
        deliver(second)
        timings.add(_named(rows, SECOND), "Syncline", syncline.run("import", modified=rows // catalog.CHANGE_EVERY))
        if unchanged:
            deliver(second)
            timings.add(_named(rows, SAME), "Syncline", syncline.run("import", neutral=rows))
        return digest(shop)


def _peers(rig, timings, rows, nights):
    """Each peer loads the nights in turn. Gives the digests of what they leave."""
    for name, tool, table in (("Sling", peers.sling, "products"), ("dlt", peers.dlt, "by_dlt.products")):
        with rig.shop() as shop, scratch_folder("peer", on_disk=True) as home:
            for work, source in nights.items():
                rig.settle()
                timings.add(_named(rows, work), name, tool(source, shop, home))
            yield digest(shop, table)


def _psql(rig, timings, rows):
    with rig.shop() as shop:
        for work, path in zip((FIRST, SECOND), catalog.nights(rows, CACHE), strict=True):
            rig.settle()
            timings.add(_named(rows, work), "psql", peers.psql(path, shop, rig.folder, first=work == FIRST))
        return digest(shop)


def _syncline_from_table(rig, timings, rows, erp):
    first, _ = catalog.nights(rows, CACHE)
    sql(erp, "truncate products")
    peers.psql(first, erp, rig.folder, first=True)
    with _tasks(rig, erp) as (syncline, shop, _):
        syncline.run("import", created=rows)
        peers.psql(catalog.nights(rows, CACHE)[1], erp, rig.folder)
        rig.settle()
        changed = rows // catalog.CHANGE_EVERY
        timings.add(_named(rows, FROM_TABLE), "Syncline", syncline.run("import", modified=changed))
        return digest(shop)


def _syncline_untraced(rig, timings, rows):
    with _tasks(rig) as (syncline, _, deliver):
        syncline.stack["tracer"].kill()
        deliver(catalog.nights(rows, CACHE)[0])
        timing = syncline.run("import", until_traced=False, created=rows)
        timings.add(_named(rows, FIRST), "Syncline, tracer paused", timing)


def large(rig, timings, options):
    rows = options.rows
    first, second = catalog.nights(rows, CACHE)
    for _ in range(options.rounds):
        with rig.shop() as erp:
            left = {_syncline(rig, timings, rows), _syncline_from_table(rig, timings, rows, erp)}
            _syncline_untraced(rig, timings, rows)
            left |= {_psql(rig, timings, rows)}
            left |= {*_peers(rig, timings, rows, {FIRST: first, SECOND: second, SAME: second, FROM_TABLE: erp})}
        assert len(left) == 1, "the tools left different data"

    def faster(work, times):
        work = _named(rows, work)
        ratio = min(timings.of(work, peer) for peer in PEERS) / timings.of(work, "Syncline")
        return Figure(work, "times faster than the faster peer", ratio, at_least=times, behind=timings.listed(work))

    def traced(work, peer_seconds, what, limit):
        seconds = timings.of(work, "Syncline", "traced")
        return Figure(work, what, seconds / peer_seconds, at_most=limit, behind=f"readable after {seconds:.2f} s")

    load, night = _named(rows, FIRST), _named(rows, SECOND)
    quickest = min(timings.of(night, peer) for peer in PEERS)
    paused = timings.of(load, "Syncline, tracer paused") / timings.of(load, "Sling")
    memory = max(timings.of(work, "Syncline", "megabytes") for work in (load, night))
    return [
        faster(SECOND, 8),
        traced(night, quickest, "traces readable, in that peer's time", 0.33),
        faster(FROM_TABLE, 5),
        faster(SAME, 30),
        Figure(load, "tracer paused, in Sling's time", paused, at_most=1, behind=timings.listed(load)),
        traced(load, timings.of(load, "dlt"), "traces readable, in dlt's time", 1.3),
        Figure(f"{rows:,} rows", "executor's peak memory, MB", memory, at_most=600),
    ]


def small(rig, timings, options):
    first, second = catalog.nights(SMALL, CACHE)
    for _ in range(options.rounds):
        left = {_syncline(rig, timings, SMALL, unchanged=False), _psql(rig, timings, SMALL)}
        left |= {*_peers(rig, timings, SMALL, {FIRST: first, SECOND: second})}
        assert len(left) == 1, "the tools left different data"
    work = _named(SMALL, SECOND)
    ratio = timings.of(work, "Syncline") / timings.of(work, "Sling")
    return [Figure(work, "in Sling's time", ratio, at_most=1, behind=timings.listed(work))]


def huge(rig, timings, options):
    """Ten times the rows, in one round."""
    rows = options.rows
    if _named(rows, SECOND) not in timings.rounds:
        _syncline(rig, timings, rows)
    _syncline(rig, timings, rows * 10, unchanged=False)
    figures = []
    for work in (FIRST, SECOND):
        seconds, base = (timings.of(_named(size, work), "Syncline") for size in (rows * 10, rows))
        behind = f"{seconds:.1f} s against {base:.2f} s"
        figures.append(Figure(_named(rows * 10, work), "in the time of a tenth", seconds / base, None, 12, behind))
    memory = max(timings.of(_named(rows * 10, work), "Syncline", "megabytes") for work in (FIRST, SECOND))
    return [*figures, Figure(f"{rows * 10:,} rows", "executor's peak memory, MB", memory, at_most=1024)]


def alone(rig, timings, options):
    """Syncline without its peers, for tuning. It has no targets."""
    for _ in range(options.rounds):
        _syncline(rig, timings, options.rows)
    return []
