"""`syncline verify` between two PostgreSQL databases, beside reladiff and Sling's re-sync."""

from benchmarks import peers
from benchmarks.figures import Figure
from benchmarks.rig import sql
from benchmarks.syncs import OWN, _filled, _named, _own, _peer, _peers, _ratio

WORK, DIFFERENCES = "100 differences", 100


def _tamper(shop, rows):
    """Spread over the table: a fifth of the rows are deleted, and the others get another stock."""
    number, step = "substr(sku, 5)::int", rows // DIFFERENCES
    chosen = f"{number} % {step} = 0 and {number} < {step * DIFFERENCES}"
    sql(shop, f"delete from products where {chosen} and {number} / {step} % 5 = 0")
    sql(shop, f"update products set stock = stock + 1 where {chosen}")


def verify(rig, timings, options):
    rows, work = options.rows, _named(options.rows, WORK)
    found = {"missing": DIFFERENCES // 5, "different": DIFFERENCES * 4 // 5, "extra": 0, "unowned": 0}
    with _filled(rig, rows) as erp, _own(rig, rows, erp=erp) as own:
        own.load()
        _tamper(own.shop, rows)
        for _ in range(options.rounds):
            rig.settle(erp, own.shop)
            timings.add(work, OWN, own.syncline.run("import", route="verify", **found))
            if options.peers != []:
                timings.add(work, "reladiff", peers.reladiff(erp, own.shop, rig.folder, DIFFERENCES))
        if "Sling" in _peers(options, "Sling"):
            with _filled(rig, rows) as shop, _peer(rig, rows, "Sling", erp=erp, shop=shop) as sling:
                for _ in range(options.rounds):
                    _tamper(shop, rows)
                    timings.add(work, "Sling", sling.again())
    yield from _ratio(timings, rows, "`verify`, in reladiff's time", (WORK, OWN), (WORK, "reladiff"), at_most=1)
    sides = (WORK, "Sling"), (WORK, OWN)
    yield from _ratio(timings, rows, "`verify`, times faster than Sling's re-sync", *sides, at_least=4)
    yield Figure(work, "`verify`, executor's peak memory, MB", timings.of(work, OWN, "megabytes"))
