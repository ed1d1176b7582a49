"""Faults under `capture: log`. Writers never stop, and afterwards each copy has to equal its source."""

import random
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from urllib.parse import urlsplit

import psutil
import psycopg
import pymysql
from pymongo import MongoClient
from pymongo.errors import PyMongoError

from tests.connectors.databases import Mysql, Postgres
from tests.e2e.stack import Stack
from tests.faults.rig import LEASE_SECONDS, SETTINGS, Server
from tests.servers import databases, logged, native
from tests.servers.process import scratch_folder
from tests.waiting import eventually

SOURCES = ("postgres", "mysql", "mariadb", "mongodb")
FAULTS = ("kill executor", "freeze executor", "restart source", "lose log")
ROWS, SETTLED_WITHIN = 200, 120
_TABLE = "create table items (id integer primary key, n integer)"
_OUTAGES = (psycopg.Error, pymysql.MySQLError, PyMongoError)


class SqlSource:
    def __init__(self, name, server):
        self.name, self.server = name, server
        kind = Postgres if name == "postgres" else Mysql
        kind(server.url).run("create database shop")
        self.db = kind(urlsplit(server.url)._replace(path="/shop").geturl())
        self.type, self.url, self.key = self.db.type, self.db.url, "id"
        self.db.run(f"{_TABLE}; insert into items values {', '.join(f'({n}, 0)' for n in range(ROWS))}")

    def write(self, edited, replaced, moved, new):
        self.db.run(
            f"begin; update items set n = n + 1 where id = {edited}; delete from items where id = {replaced}; "
            f"insert into items values ({new}, 0); update items set id = {new + 1} where id = {moved}; commit"
        )

    def rows(self):
        return sorted(self.db.rows("select id, n from items"))

    def lose_log(self):
        if self.name == "postgres":
            self.db.run("select pg_drop_replication_slot(slot_name) from pg_replication_slots")
        else:
            self.db.run("reset master" if self.name == "mariadb" else "reset binary logs and gtids")


class MongoSource:
    type, key = "mongodb", "_id"

    def __init__(self, name, server, held):
        self.name, self.server, self.url = name, server, f"{server.url}/shop"
        # A client of the replica set would refuse a new one's primary as stale, if the old one has had more elections.
        client = MongoClient(server.url, serverSelectionTimeoutMS=1_000, directConnection=True)
        self._items = held.enter_context(client).shop.items
        self._items.insert_many({"_id": n, "n": 0} for n in range(ROWS))

    def write(self, edited, replaced, _moved, new):
        self._items.update_one({"_id": edited}, {"$inc": {"n": 1}})
        self._items.insert_one({"_id": new, "n": 0})
        self._items.delete_one({"_id": replaced})

    def rows(self):
        return sorted((each["_id"], each["n"]) for each in self._items.find())

    def lose_log(self):
        """An oplog cannot be cut short. A new one, as after a restore, does not have the task's place either."""
        documents = list(self._items.find())
        self.server.kill()
        self.server.wipe()
        self.server.start()
        eventually(lambda: _worked(lambda: self._items.database.command("create", "items")), "the new server")
        self._items.insert_many(documents)


class CaptureSuite:
    def __init__(self, stack, executors, sources, copies, seed):
        self.stack, self.executors, self.sources, self.copies = stack, executors, sources, copies
        self.random, self.figures = random.Random(seed), Counter()
        self._writing = {source.name: threading.Lock() for source in sources}
        self._new = iter(range(ROWS, 2**31, 2))

    def round(self, faults):
        """Each is a kind and a source."""
        with self._writers():
            for kind, source in faults:
                time.sleep(self.random.uniform(0.3, 1.5))
                self._strike(kind, source)
                self.figures[kind] += 1
        self.await_equal()

    def await_equal(self):
        try:
            eventually(lambda: not self.differences(), "the copies", timeout=SETTLED_WITHIN)
        except AssertionError:
            runs = self.stack["scheduler"].http.get("/v1/runs", params={"limit": 8}).json()["items"]
            errors = [run["error"] for run in runs if run["error"]]
            raise AssertionError(f"{self.differences()} The last errors: {errors}") from None

    def differences(self):
        found = []
        for source in self.sources:
            copied = set(self.copies.rows(f"select id, n from from_{source.name}"))
            if differing := copied ^ set(source.rows()):
                found.append(f"{source.name}: {sorted(differing)[:6]} are on one side only.")
        return found

    def _strike(self, kind, source):
        if kind == "restart source":
            source.server.kill()
            source.server.start()
        elif kind == "lose log":
            with self._writing[source.name]:
                eventually(lambda: _worked(source.lose_log), "the log to be free")
        elif kind == "kill executor":
            self._busiest().start()
        else:
            frozen = psutil.Process(self._busiest().keeper_id).children(recursive=True)
            try:
                _signal(frozen, signal.SIGSTOP)
                time.sleep(2 * LEASE_SECONDS)
            finally:
                _signal(frozen, signal.SIGCONT)

    def _busiest(self):
        return max(self.executors, key=lambda executor: executor.metric("syncline_slots_busy"))

    @contextmanager
    def _writers(self):
        done = threading.Event()

        def write(source, dice):
            while not done.wait(0.1):
                with self._writing[source.name], suppress(*_OUTAGES):
                    source.write(*dice.sample([row for row, _ in source.rows()], 3), next(self._new))
                    self.figures[f"writes to {source.name}"] += 1

        threads = [
            threading.Thread(target=write, args=(it, random.Random(self.random.random()))) for it in self.sources
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            done.set()
            for thread in threads:
                thread.join()


def _worked(action):
    with suppress(*_OUTAGES):
        action()
        return True
    return False


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@contextmanager
def running_capture_suite(folder, seed, names=SOURCES):
    """One continuous task for each source, on two executors. The services' logs stay in `folder`."""
    with ExitStack() as held:
        sources = []
        for name in names:
            server = Server(getattr(logged, name), held.enter_context(scratch_folder(name)))
            held.callback(server.kill)
            server.start()
            sources.append(MongoSource(name, server, held) if name == "mongodb" else SqlSource(name, server))
        mongo, redis, postgres = map(held.enter_context, (native.mongo(), native.redis(), native.postgres()))
        urls = {"SYNCLINE_MONGO_URL": mongo, "SYNCLINE_REDIS_URL": redis, "SYNCLINE_BUS_URL": redis}
        stack = held.enter_context(closing(Stack(folder, SETTINGS | urls | {"SYNCLINE_SLOTS": "4"})))
        for service in ("scheduler", "executor", "tracer"):
            stack[service].launch()
        executors = [stack["executor"], stack.add_replica("executor")]
        for service in ("scheduler", "executor", "tracer"):
            stack[service].wait_until_ready()
        copies = Postgres(held.enter_context(databases.in_postgres(postgres)))
        channels = [{"id": "copies", "type": "postgres", "url": copies.url}]
        channels += [{"id": each.name, "type": each.type, "url": each.url} for each in sources]
        for source in sources:
            copies.run(_TABLE.replace("items", f"from_{source.name}"))
        reply = stack["scheduler"].http.post("/v1/apply", json={"channels": channels, "tasks": [*map(_task, sources)]})
        assert reply.is_success, reply.text
        suite = CaptureSuite(stack, executors, sources, copies, seed)
        suite.await_equal()
        yield suite


def _task(source):
    return {
        "id": source.name,
        "source": {"channel": source.name, "object": "items", "capture": "log"},
        "destination": {"channel": "copies", "object": f"from_{source.name}"},
        "key": source.key,
        "mapping": {"id": source.key, "n": "n"},
        "on_missing": "delete",
        # During an outage, the writers replace much of so small a table.
        "removal_guard": {"percent": 100},
        "chunk_size": 8,
        "schedule": "continuous",
    }


def strike_captures(folder, seed, rounds, say):
    """In each round, every kind of fault strikes once for each source."""
    with running_capture_suite(folder, seed) as suite:
        for _ in range(rounds):
            faults = [(kind, source) for kind in FAULTS for source in suite.sources]
            suite.random.shuffle(faults)
            for start in range(0, len(faults), 4):
                say(", ".join(f"{kind} ({source.name})" for kind, source in faults[start : start + 4]))
                suite.round(faults[start : start + 4])
        return dict(suite.figures)
