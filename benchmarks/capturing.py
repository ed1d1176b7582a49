"""`capture: log` from PostgreSQL to PostgreSQL, beside Debezium and PostgreSQL's own logical replication."""

import threading
import time
import traceback
from contextlib import ExitStack, contextmanager
from statistics import median, quantiles

import psycopg

from benchmarks.figures import Figure
from benchmarks.followers import Debezium, Floor, Ours
from benchmarks.rig import sql
from tests.servers import databases, logged

TABLE = "create table items (id bigint primary key, name text, price numeric(10, 2), version bigint)"
FILL = "insert into items select n, 'Item ' || md5(n::text), n % 10000 / 100.0, 0 from generate_series(1, {}) n"
DIGEST = "select count(*), sum(hashtextextended(items::text, 0)) from items"
WARMING_SECONDS, SECONDS, IDLE_SECONDS = 4, 10, 30
COMMITS_A_SECOND, ROWS_A_COMMIT = 100, 10
STRIDE = 7_919


class Tables:
    """Changes are updates of rows all over the table. Each commit has a version of its own."""

    def __init__(self, source, destination, rows, patience):
        self.source, self.destination, self.rows, self.patience = source, destination, rows, patience
        self._changes = self._version = 0

    def change(self, count):
        """The id of the last row, and its version."""
        ids = [(self._changes + n) * STRIDE % self.rows + 1 for n in range(count)]
        self._changes, self._version = self._changes + count, self._version + 1
        update = "update items set price = price + 1, version = %s where id = any(%s)"
        self.source.execute(update, [self._version, ids], prepare=False)
        return ids[-1], self._version

    def await_change(self, row, version):
        deadline = time.time() + self.patience
        while not self.destination.execute("select version >= %s from items where id = %s", [version, row]).fetchone()[
            0
        ]:
            assert time.time() < deadline, "a change has not arrived"
            time.sleep(0.005)
        return time.time()

    def await_backlog(self, changes):
        """A tool may write in any order, so it takes one row of every commit."""
        return max(self.await_change(*each) for each in reversed(changes))

    def await_equal(self):
        deadline, wanted = time.time() + self.patience, self.source.execute(DIGEST).fetchone()
        while self.destination.execute(DIGEST).fetchone() != wanted:
            assert time.time() < deadline, "the tables stay different"
            time.sleep(0.2)

    def latencies(self, seconds):
        """From each commit until one of its rows is seen in the destination."""
        pending, seen, began = {}, [], time.time()

        def write():
            for number in range(seconds * COMMITS_A_SECOND):
                time.sleep(max(0, began + number / COMMITS_A_SECOND - time.time()))
                pending[self.change(ROWS_A_COMMIT)] = time.time()

        (writer := threading.Thread(target=write)).start()
        while writer.is_alive() or pending:
            assert time.time() < began + seconds + self.patience, "changes have not arrived"
            asked = list(pending)
            select = "select id, version from items where id = any(%s)"
            versions = dict(self.destination.execute(select, [[row for row, _ in asked]], prepare=False))
            seen += [time.time() - pending.pop(each) for each in asked if versions[each[0]] >= each[1]]
            time.sleep(0.01)
        return seen


@contextmanager
def _following(rig, server, rows, tool, **options):
    with ExitStack() as held:
        source, destination = (held.enter_context(databases.in_postgres(each)) for each in (server, rig.postgres))
        held.callback(_drop_slots, source)
        sql(source, f"{TABLE}; {FILL.format(rows)}")
        sql(destination, f"{TABLE}; {FILL.format(0 if tool is Ours else rows)}")
        follower = tool(rig, source, destination, held, **options)
        rig.settle(source, destination)
        ends = (held.enter_context(psycopg.connect(url, autocommit=True)) for url in (source, destination))
        yield Tables(*ends, rows, min(rig.patience, 120)), follower


def _drop_slots(source):
    while sql(source, "select pg_terminate_backend(active_pid) from pg_replication_slots where active"):
        time.sleep(0.1)
    sql(source, "select pg_drop_replication_slot(slot_name) from pg_replication_slots")


def _measure(rig, server, rows, tool):
    found = {}
    with _following(rig, server, rows, tool) as (tables, follower):
        follower.start()
        for _ in range(3):
            tables.await_change(*tables.change(ROWS_A_COMMIT))
        if tool is Ours:
            before = follower.syncline.cpu()
            time.sleep(IDLE_SECONDS)
            found["idle"] = {name: 100 * used / IDLE_SECONDS for name, used in follower.syncline.cpu(before).items()}
        tables.latencies(WARMING_SECONDS)
        percentiles = quantiles(tables.latencies(SECONDS), n=100)
        found |= {"p50": percentiles[49], "p99": percentiles[98]}
        follower.stop()
        changes = [tables.change(1_000) for _ in range(max(1, rows // 2_000))]
        began = follower.start()
        found["backlog"] = tables.await_backlog(changes) - began()
        tables.await_equal()
    print(f"{tool.name}: {found}", flush=True)
    return found


def capture(rig, _timings, options):
    found = {}
    with logged.postgres(durable=True) as server:
        for tool in (Floor, Debezium, Ours):
            try:
                found[tool] = _measure(rig, server, options.rows, tool)
            except Exception:
                traceback.print_exc()
                yield Figure("Capture", f"{tool.name} could not be run", None)
    if not (ours := found.get(Ours)):
        return

    def listed(what):
        return ", ".join(f"{tool.name} {own[what]:.2f} s" for tool, own in found.items())

    for what, most in (("p50", 1), ("p99", 2)):
        yield Figure("1,000 changes a second", f"{what}, seconds", ours[what], at_most=most, behind=listed(what))
    for peer, most in ((Debezium, 1), (Floor, 3)):
        if peer in found:
            work, ratio = f"A backlog of {options.rows // 2:,}", ours["backlog"] / found[peer]["backlog"]
            yield Figure(work, f"time ÷ that of {peer.name}", ratio, at_most=most, behind=listed("backlog"))
    used = ", ".join(f"{name} {percent:.1f}%" for name, percent in ours["idle"].items())
    yield Figure("Idle", "the executor's % of a core", ours["idle"]["executor"], at_most=2, behind=used)


def capture_huge(rig, _timings, options):
    """Without the tracer, which would still be at work on the first load."""
    seconds = {}
    with logged.postgres(durable=True) as server:
        for rows in (options.rows, 10 * options.rows):
            with _following(rig, server, rows, Ours, traced=False) as (tables, follower):
                follower.start()
                times = []
                for _ in range(12):
                    change, began = tables.change(1_000), time.time()
                    times.append(tables.await_change(*change) - began)
                    time.sleep(0.5)
                seconds[rows] = median(times[2:])
    small, large = seconds.values()
    behind = ", ".join(f"{rows:,} rows {each:.2f} s" for rows, each in seconds.items())
    yield Figure("1,000 changes", "on ten times the rows ÷ on the usual", large / small, at_most=1.5, behind=behind)
