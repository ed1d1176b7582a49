"""The servers and services that a benchmark runs on, and Syncline as a client sees it."""

import os
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import psutil
import psycopg
from platformdirs import user_cache_path
from pymongo import MongoClient

from benchmarks import catalog
from tests.aging import age
from tests.e2e.stack import Stack
from tests.servers import databases, kafka, native
from tests.servers.process import scratch_folder
from tests.servers.settings import ADMIN_TOKEN, SECRET_KEY, new_bus_prefix

CACHE = user_cache_path("syncline") / "benchmarks"
SERVERS = {"postgres": "PostgreSQL", "mongod": "MongoDB", "java": "Kafka"}
SHARERS = ("executor", *SERVERS.values(), "tracer")
"""Whose CPU time is counted."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    traced: float | None = None
    """Seconds from the request until the run's traces could be read."""
    run: dict | None = None
    cpu: dict = field(default_factory=dict)
    cpu_traced: dict = field(default_factory=dict)
    """CPU seconds by sharer, until the run's end was seen and until its traces could be read."""


@dataclass
class Rig:
    folder: Path
    mongo: str
    redis: str
    kafka: str
    postgres: str
    patience: float
    kept: dict = field(default_factory=dict)
    """What one part has loaded and leaves to the next. `keeping` closes it."""
    keeping: ExitStack = field(default_factory=ExitStack)
    digests: dict = field(default_factory=dict)

    def release(self):
        self.kept.clear()
        self.keeping.close()

    @contextmanager
    def syncline(self, **env):
        """The four services on Kafka, as separate processes with their default settings, on an empty database."""
        with databases.in_mongo(self.mongo) as mongo_url, scratch_folder("bench", on_disk=True) as folder:
            settings = {
                "SYNCLINE_MONGO_URL": mongo_url,
                "SYNCLINE_REDIS_URL": self.redis,
                "SYNCLINE_BUS_URL": self.kafka,
                "SYNCLINE_BUS_PREFIX": new_bus_prefix(),
                "SYNCLINE_SECRET_KEY": SECRET_KEY,
                "SYNCLINE_ADMIN_TOKEN": ADMIN_TOKEN,
                "SYNCLINE_OWN_MACHINE": "true",
            }
            with closing(Stack(folder, settings | env)) as stack:
                stack.restore()
                yield Syncline(stack, mongo_url, self.patience)

    @contextmanager
    def shop(self, tables=catalog.TABLE):
        """A new database with empty tables."""
        with databases.in_postgres(self.postgres) as url:
            sql(url, tables)
            yield url

    def check(self, rows, night, shop, table="products"):
        """Every tool must leave the same data after the same night."""
        found = digest(shop, table)
        assert found[0] == rows, f"{found[0]} rows of {rows} arrived"
        assert self.digests.setdefault((rows, night), found) == found, "the tools left different data"

    def settle(self, *shops):
        """What a night does between two runs, so that no run pays for the writes of the one before."""
        for shop in shops:
            sql(shop, "vacuum analyze")
        sql(self.postgres, "checkpoint")
        with MongoClient(self.mongo) as client:
            client.admin.command("fsync")
        os.sync()


@contextmanager
def open_rig(patience):
    with ExitStack() as stack:
        servers = (native.mongo(durable=True), native.redis(), kafka.kafka(), native.postgres(durable=True))
        rig = Rig(*map(stack.enter_context, (scratch_folder("bench", on_disk=True), *servers)), patience)
        with rig.keeping:
            yield rig


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def digest(url, table="products"):
    """The same for tables that hold the same products."""
    columns = ", ".join(f"{name}::{_AS.get(name, 'text')}" for name in catalog.HEADER)
    return sql(url, f"select count(*), sum(hashtextextended(row({columns})::text, 0)) from {table}")[0]


_AS = {"price": "numeric(10, 2)", "weight_kg": "numeric(8, 3)"}


class Syncline:
    def __init__(self, stack, mongo_url, patience):
        self.patience, self.inbox = patience, stack.folder / "inbox"
        self.inbox.mkdir()
        self.stack, self.mongo_url, self.api = stack, mongo_url, stack["scheduler"].http

    def apply(self, channels, tasks):
        """`channels` are URLs by name. The channel `inbox` is always there."""
        types = {name: url.partition(":")[0].replace("postgresql", "postgres") for name, url in channels.items()}
        specs = [{"id": name, "type": types[name], "url": url} for name, url in channels.items()]
        project = {
            "channels": [{"id": "inbox", "type": "files", "url": str(self.inbox)}, *specs],
            "tasks": [{"id": name} | spec for name, spec in tasks.items()],
        }
        reply = self.api.post("/v1/apply", json=project)
        assert reply.is_success, reply.text

    def run(self, task, options=None, route="runs", **expected):
        """Timed from the request to the run's end. `expected` are counts that the run must have.

        It returns once the traces can be read, or at the run's end if the tracer has been stopped.
        """
        age(self.inbox)
        for process in self._executor():
            (process / "clear_refs").write_text("5")
        before, began = self.cpu(), time.time()
        run = self.api.post(f"/v1/tasks/{task}/{route}", json=options or {}).raise_for_status().json()
        run = self._await(run, "ended_at", began)
        assert run["status"] == "success" and expected.items() <= run["counts"].items(), (run["error"], run)
        seconds = datetime.fromisoformat(run["ended_at"]).timestamp() - began
        timing = Timing(seconds, self._peak_megabytes(), None, run, self.cpu(before))
        if not self.stack["tracer"].running:
            return timing
        self._await(run, "traced", began)
        return replace(timing, traced=time.time() - began, cpu_traced=self.cpu(before))

    def _await(self, run, flag, began):
        while not run[flag]:
            waited = time.time() - began
            assert waited < self.patience, f"the run is not over after {waited:.0f} s: {run['counts']}"
            # Each call takes CPU from the run.
            time.sleep(min(0.25, max(0.05, waited / 10)))
            run = self.api.get(f"/v1/runs/{run['id']}").raise_for_status().json()
        return run

    def cpu(self, since=None):
        """Seconds so far, by sharer. Each server and service is the one child of a keeper."""
        services = {self.stack[service].keeper_id: service for service in ("executor", "tracer")}
        seconds = {name: -since[name] if since else 0 for name in SHARERS}
        for keeper in _children(Path("/proc/self")):
            with suppress(OSError, psutil.Error):
                for program in _children(keeper):
                    process = psutil.Process(int(program.name))
                    if name := services.get(int(keeper.name)) or SERVERS.get(process.name()):
                        seconds[name] += _cpu_with_children(program)
        return seconds

    def _peak_megabytes(self):
        """Of the executor's own process and its largest worker, together."""
        own, *workers = map(_peak, self._executor())
        return own + max(workers, default=0)

    def _executor(self):
        (own,) = _children(Path(f"/proc/{self.stack['executor'].keeper_id}"))
        return [own, *_children(own)]


def _children(process):
    found = []
    for thread in process.glob("task/*/children"):
        with suppress(OSError):
            found += thread.read_text().split()
    return [Path("/proc", child) for child in found]


def _cpu_with_children(process):
    """A child that has ended counts within its parent's figures."""
    try:
        return sum(psutil.Process(int(process.name)).cpu_times()[:4]) + sum(map(_cpu_with_children, _children(process)))
    except (OSError, psutil.Error):
        return 0


def _peak(process):
    line = next(line for line in (process / "status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1024
