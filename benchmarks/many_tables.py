"""A whole database in one task, beside Sling's replication of the same tables and `pg_dump | psql`."""

from contextlib import ExitStack, contextmanager

from benchmarks import peers
from benchmarks.figures import Figure
from benchmarks.rig import sql
from benchmarks.shapes import FULL_SIZE, OWN
from tests.servers import databases
from tests.servers.process import scratch_folder

DUMP = "pg_dump into psql"
TABLES, CHANGED, SMALL = 200, 10, 10
"""At full size: so many tables, of which so many change. And the rows of a small table."""
_TABLE = """
    create table t{n} (
        id integer primary key, parent integer {refers}, name text not null, price numeric(10, 2), active boolean,
        changed_at timestamptz
    );
    insert into t{n}
    select i, i, md5(i::text), i % 10000 / 100.0, i % 7 > 0,
        '2026-01-01'::timestamptz + i * interval '1s'
    from generate_series(1, {rows}) i;
"""


def tables(rig, timings, options):
    count = max(CHANGED, TABLES * options.rows // FULL_SIZE)
    rows, first, again = options.rows // count, f"{count} tables, first load", f"{count} tables, 1% changed in ten"
    others = {"Sling": peers.sling_replication, DUMP: peers.dump_and_restore}
    if options.peers is not None:
        others = {name: tool for name, tool in others.items() if {DUMP: "psql"}.get(name, name) in options.peers}
    with rig.syncline() as syncline, scratch_folder("peers", on_disk=True) as home, ExitStack() as held:
        erp = held.enter_context(_filled(rig, count, rows))
        _warm_up(rig, syncline)
        for number in range(options.rounds):
            copies = {name: held.enter_context(databases.in_postgres(rig.postgres)) for name in (OWN, *others)}
            task = _task(syncline, f"copy-{number}", erp, copies[OWN])
            rig.settle(erp)
            timings.add(first, OWN, syncline.run(task, created=count * rows))
            for name, tool in others.items():
                rig.settle()
                timings.add(first, name, tool(erp, copies[name], home))
        for night in range(options.rounds):
            changed = range(0, count, count // CHANGED)[:CHANGED]
            sql(erp, ";".join(f"update t{n} set price = price + 1 where id % 100 = {night + 1}" for n in changed))
            rig.settle(erp, *copies.values())
            timings.add(again, OWN, syncline.run(task, modified=CHANGED * len(range(night + 1, rows + 1, 100))))
            for name, tool in others.items():
                rig.settle()
                timings.add(again, name, tool(erp, copies[name], home))
        assert {_digest(url, count) for url in copies.values()} == {_digest(erp, count)}, "the copies differ"
    for work, target in ((first, 1), (again, 5)):
        for name in others:
            faster = timings.of(work, name) / timings.of(work, OWN)
            wanted = target if name == "Sling" else None
            yield Figure(work, f"times as fast as {name}", faster, at_least=wanted, behind=timings.listed(work))


def table_count(rig, timings, options):
    """Small tables, so that only their number counts. A first load is timed once."""
    few = max(2, TABLES * options.rows // FULL_SIZE)
    with rig.syncline() as syncline:
        _warm_up(rig, syncline)
        for count in (few, few * 10):
            with _filled(rig, count, SMALL) as erp, databases.in_postgres(rig.postgres) as copy:
                task = _task(syncline, f"copy-{count}", erp, copy)
                rig.settle(erp)
                timings.add(f"{count} small tables, first load", OWN, syncline.run(task, created=count * SMALL))
                for _ in range(options.rounds):
                    rig.settle()
                    timing = syncline.run(task, neutral=count * SMALL)
                    assert timing.run["tables"]["unchanged"] == count, timing.run["tables"]
                    timings.add(f"{count} small tables, unchanged", OWN, timing)
    for work in ("first load", "unchanged"):
        small, large = (timings.of(f"{count} small tables, {work}", OWN) for count in (few, few * 10))
        named, behind = f"{few * 10} small tables, {work}", f"{large:.2f} s and {small:.2f} s"
        yield Figure(named, f"times as long as {few}", large / small, at_most=12, behind=behind)
        yield Figure(named, "milliseconds a table", large * 100 / few)


@contextmanager
def _filled(rig, count, rows):
    """Three of every five tables refer to the first of those five."""
    with databases.in_postgres(rig.postgres) as url:
        for start in range(0, count, 100):
            some = range(start, min(count, start + 100))
            refers = {n: f"references t{n - n % 5}" * (n % 5 in (1, 2, 3)) for n in some}
            sql(url, "".join(_TABLE.format(n=n, rows=rows, refers=refers[n]) for n in some))
        yield url


def _warm_up(rig, syncline):
    """A service's first run also loads the connectors."""
    with _filled(rig, 5, SMALL) as erp, databases.in_postgres(rig.postgres) as copy:
        syncline.run(_task(syncline, "warm", erp, copy))


def _task(syncline, name, erp, copy):
    source, destination = {"channel": f"{name}-erp", "objects": ["*"]}, {"channel": name, "create_table": True}
    task = {"source": source, "destination": destination, "on_missing": "delete"}
    syncline.apply({f"{name}-erp": erp, name: copy}, {name: task})
    return name


def _digest(url, count):
    row = "row(id::int, parent::int, name::text, price::numeric(10, 2), active::boolean, changed_at::timestamptz)"
    sums = " union all ".join(f"select sum(hashtextextended({row}::text, {n})) s from t{n}" for n in range(count))
    return sql(url, f"select sum(s) from ({sums}) sums")[0][0]
