"""Three ways to keep a PostgreSQL table in step with another's log. Each is given equal tables, and left so."""

import re
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.rig import sql
from tests.servers import kafka
from tests.servers.install import find
from tests.servers.process import Process

DEBEZIUM = "3.7.1.Final"
_JARS = [
    *(f"io.debezium:debezium-{name}:{DEBEZIUM}" for name in ("api", "embedded", "connector-postgres")),
    "org.slf4j:slf4j-simple:1.7.36",
]


class Floor:
    """`start` gives a function for the time from which a backlog counts."""

    name = "logical replication"

    def __init__(self, _rig, source, destination, _held):
        self._destination = destination
        sql(source, "create publication floor for table items")
        options = "copy_data = false, enabled = false"
        sql(destination, f"create subscription floor connection '{source}' publication floor with ({options})")
        _held.callback(sql, destination, "drop subscription floor")
        # Otherwise a worker that was stopped is started again only after 5 s.
        sql(destination, "alter system set wal_retrieve_retry_interval = '10ms'")
        sql(destination, "select pg_reload_conf()")

    def start(self):
        began = time.time()
        sql(self._destination, "alter subscription floor enable")
        return lambda: began

    def stop(self):
        sql(self._destination, "alter subscription floor disable")
        while sql(self._destination, "select 1 from pg_stat_subscription where pid is not null"):
            time.sleep(0.05)


class Debezium:
    name = "Debezium"

    def __init__(self, rig, source, destination, held):
        self._jars, self._folder = kafka.from_maven(f"debezium-{DEBEZIUM}", _JARS), rig.folder
        self._running, origin, target = held.enter_context(ExitStack()), urlsplit(source), urlsplit(destination)
        (self._folder / "debezium.offsets").unlink(missing_ok=True)
        sql(source, "create publication debezium for table items")
        sql(source, "select pg_create_logical_replication_slot('debezium', 'pgoutput')")
        signed_in = f"user={target.username}&password={target.password}&reWriteBatchedInserts=true"
        settings = {
            "name": "peer",
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "offset.storage.file.filename": self._folder / "debezium.offsets",
            "offset.flush.interval.ms": 1000,
            "database.hostname": origin.hostname,
            "database.port": origin.port,
            "database.user": origin.username,
            "database.password": origin.password,
            "database.dbname": origin.path[1:],
            "topic.prefix": "peer",
            "plugin.name": "pgoutput",
            "slot.name": "debezium",
            "publication.name": "debezium",
            "snapshot.mode": "no_data",
            "tombstones.on.delete": "false",
            "poll.interval.ms": 20,
            "max.batch.size": 8192,
            "max.queue.size": 32768,
            "destination.url": f"jdbc:postgresql://{target.hostname}:{target.port}{target.path}?{signed_in}",
        }
        (self._folder / "debezium.properties").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))

    def start(self):
        """Java's start does not count: a backlog's time runs from the first batch."""
        log, program = self._folder / "debezium.log", Path(__file__).with_name("DebeziumWriter.java")
        log.unlink(missing_ok=True)
        command = [find(kafka.JAVA), "-cp", self._jars / "*", program, self._folder / "debezium.properties"]
        process = self._running.enter_context(Process(command, log))
        process.wait_until(lambda: "Processing messages" in process.output())
        return lambda: int(re.search(r"^batch (\d+)", process.output(), re.MULTILINE)[1]) / 1000

    def stop(self):
        self._running.close()


class Ours:
    name = "Syncline"

    def __init__(self, rig, source, destination, held, *, traced=True):
        self.syncline = held.enter_context(rig.syncline())
        self._channels = {"shop": source, "warehouse": destination}
        if not traced:
            self.syncline.stack["tracer"].stop()
        sql(destination, "truncate items")
        self._apply()
        self.syncline.run("items")

    def start(self):
        began = time.time()
        self._apply(schedule="continuous")
        return lambda: began

    def stop(self):
        self._apply()
        while self.syncline.api.get("/v1/tasks/items").json()["running_run"]:
            time.sleep(0.1)

    def _apply(self, **more):
        source = {"channel": "shop", "object": "items", "capture": "log"}
        task = {"source": source, "destination": {"channel": "warehouse", "object": "items"}, "key": "id"}
        self.syncline.apply(self._channels, {"items": task | {"on_missing": "delete"} | more})
