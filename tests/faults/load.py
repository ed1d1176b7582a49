"""A project, and the systems around it that keep changing its sources and calling its webhooks.

No run is started by hand. The tables have no unique key but their id, so nothing in PostgreSQL prevents a duplicate,
and a trigger notes every write that is committed.
"""

import asyncio
import itertools
import json
import random
import threading
from contextlib import ExitStack, contextmanager

import httpx
import psycopg

from tests.aging import write_aged
from tests.faults.kinds import KINDS
from tests.faults.sources import CALLED, COMMON, MIRRORED, RECORDS, TABLE, Source
from tests.servers import kafka, topics
from tests.servers.rest_shop import running_shop

BEAT_SECONDS = 0.5
SLOWER_BEAT = 0.8
"""With all kinds of task, whose runs two cores could not keep up with otherwise."""
TRANSFERS = ("filed", "queried", "pushed", "timed")
"""Each writes to the table of its name."""

SCHEMA = """
    create table stock (sku text primary key, price integer, gone boolean, updated_at timestamptz default now());
    create table job_marks (run text primary key);
    create table writes (target text, operation text, sku text, old_sku text, turn serial);
    create function note() returns trigger language plpgsql as $$ begin
        insert into writes values (tg_table_name, tg_op, coalesce(new.sku, old.sku), old.sku);
        return null;
    end $$;
"""
REFILLED = ("filed", "queried")
"""Their sources can be read again, and have runs often."""
TAMPERING = {
    "empty": """
        truncate {0} restart identity;
        insert into {0} (sku, price) select 'stranger', -1 from generate_series(1, 1 + {1});
        insert into writes values ('{0}', 'EMPTIED');
    """,
    "reload": """
        create temporary table dump as select * from {0};
        truncate {0} restart identity;
        insert into {0} (sku, price) select sku, price from dump order by md5(id || '{1}');
    """,
    "renumber": """
        update {0} set id = -id;
        update {0} set id = 1 + {1} - id;
        select setval('{0}_id_seq', (select coalesce(max(id), 1) from {0}));
    """,
}
"""What somebody else does to a table, unseen by the trigger. The second value is a number by chance."""


def project(rig, inbox):
    def transfer(name, source, **keys):
        return {"id": name, "source": source, "destination": {"channel": "shop", "object": name}} | COMMON | keys

    def csv(name):
        return {"channel": "inbox", "object": f"{name}.csv"}

    stock = {"channel": "erp", "object": "stock", "cursor": {"field": "updated_at", "lookback": "2s"}}
    pushed = {"channel": "store", "object": "products", "records_path": "data", "version": "version"}
    mark = {"channel": "shop", "query": "insert into job_marks values ({{ run_id }}) on conflict do nothing"}
    channels = [
        {"id": "inbox", "type": "files", "url": str(inbox)},
        {"id": "erp", "type": "postgres", "url": rig.postgres_url},
        {"id": "store", "type": "webhook"},
        {"id": "shop", "type": "postgres", "url": rig.proxied_url},
    ]
    tasks = [
        transfer("filed", csv("filed"), **MIRRORED, **CALLED),
        transfer("timed", csv("timed"), **MIRRORED, schedule={"every": "30s"}),
        transfer("queried", stock, delete_when="gone"),
        transfer("pushed", pushed | {"types": {"price": "integer", "gone": "boolean"}}, **CALLED, delete_when="gone"),
        {"id": "job", "steps": [{"invoke": "queried"}, {"sql": mark}], **CALLED},
    ]
    return {"channels": channels, "tasks": tasks}


class Load:
    def __init__(self, rig, seed):
        self.rig, self.seed, self.inbox = rig, seed, rig.folder / "inbox"
        self.kinds, self._held = {}, ExitStack()
        self.sources = {name: Source(random.Random(f"{seed} {name}")) for name in TRANSFERS}
        self.accepted = []
        """The task and the run id of every call that was answered with 202."""
        self.unanswered = 0
        self._changing, self._lock, self._ended = set(), threading.Lock(), threading.Event()
        self._numbers, self._chance, self._error = itertools.count(), random.Random(seed), None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self.inbox.mkdir()
        self.sql(SCHEMA + "".join(map(TABLE.format, TRANSFERS)))
        for name in ("filed", "timed"):
            self._change_file(name)
        self._apply(project(rig, self.inbox))

    def add_other_kinds(self):
        """Their queue is on a Kafka of its own, since no task can make up for a topic that is wiped."""
        self.api, events = self._held.enter_context(running_shop()), self._held.enter_context(kafka.kafka())
        asyncio.run(topics.create_topic(events.split("//")[1], "queued", largest=2**20))
        kinds, whole = [kind(self) for kind in KINDS], project(self.rig, self.inbox)
        whole["channels"] += [{"id": "events", "type": "kafka", "url": events}]
        whole["channels"] += [{"id": "api", "type": "rest"} | self.api.channel()]
        whole["tasks"] += [task for kind in kinds for task in kind.tasks()]
        self._apply(whole)
        self.kinds = {kind.name: kind for kind in kinds}

    @property
    def names(self):
        return [*TRANSFERS, *self.kinds]

    def _apply(self, whole):
        reply = self.rig.any("scheduler").http.post("/v1/apply", json=whole)
        assert reply.is_success, reply.text
        tasks = self.rig.listed("scheduler", "/v1/tasks")
        self._hooks = {task["id"]: httpx.URL(task["webhook_url"]).path for task in tasks if task["webhook_url"]}

    def sql(self, statement, *values):
        with psycopg.connect(self.rig.postgres_url, autocommit=True) as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def tamper(self, how, dice):
        for name in REFILLED:
            unseen = f"lock table {name}; set local session_replication_role = replica;"
            self.sql(unseen + TAMPERING[how].format(name, int(dice * RECORDS)))

    def keep_changing(self, *names):
        """Only these sources change from now on. The calls go on, for they stand in for a schedule."""
        with self._lock:
            self._changing = set(names)
        if self._error:
            raise self._error

    @contextmanager
    def running(self):
        self._thread.start()
        with self._held:
            try:
                yield self
            finally:
                self.stop()

    def stop(self):
        self._ended.set()
        self._thread.join()

    def _work(self):
        try:
            for name in (name for _ in itertools.count() for name in self.names):
                if self._ended.wait((SLOWER_BEAT if self.kinds else BEAT_SECONDS) * self._chance.uniform(0.5, 1.5)):
                    return
                with self._lock:
                    self._beat(name, name in self._changing)
        except Exception as error:
            self._error = error

    def _beat(self, name, changing):
        if name in self.kinds:
            self.kinds[name].beat(changing)
        elif name == "pushed":
            changes, version = self.sources[name].change() if changing else {}, next(self._numbers)
            records = [{"sku": k, "price": v, "gone": v is None, "version": version} for k, v in changes.items()]
            for part in (records[::2], records[1::2]):
                self.call(name, {"data": part})
        elif name == "queried":
            if changing:
                self._change_table()
            self.call("job", {})
        else:
            if changing:
                self._change_file(name)
            if name == "filed":
                self.call(name, {})

    def _change_file(self, name):
        source, draft = self.sources[name], self.inbox.with_name("draft")
        source.change()
        write_aged(draft, "sku,price\n" + "".join(f"{sku},{price}\n" for sku, price in source.prices.items()))
        draft.replace(self.inbox / f"{name}.csv")

    def _change_table(self):
        self.sql(
            "insert into stock select key, value::integer, value is null from json_each_text(%s) on conflict (sku) "
            "do update set price = excluded.price, gone = excluded.gone, updated_at = now()",
            json.dumps(self.sources["queried"].change()),
        )

    def call(self, task, body):
        """Like any sender, it repeats a call with the same id until it is accepted."""
        headers = {"Idempotency-Key": f"call-{next(self._numbers)}"}
        for _ in range(600):
            try:
                reply = self.rig.any("webhook-gateway").http.post(self._hooks[task], json=body, headers=headers)
            except httpx.TransportError:
                reply = None
            if reply is not None and reply.status_code != 503:
                assert reply.status_code == 202, f"A call to {task} got {reply.status_code}: {reply.text}"
                self.accepted.append((task, reply.json()["run_id"]))
                return
            self.unanswered += 1
            if self._ended.wait(0.2):
                return
        raise AssertionError(f"No gateway took a call to {task}.")
