"""A project, and the systems around it that keep changing its sources and calling its webhooks.

No run is started by hand. The tables have no unique key but their id, so nothing in PostgreSQL prevents a duplicate,
and a trigger notes every write that is committed.
"""

import itertools
import json
import random
import threading
from contextlib import contextmanager

import httpx
import psycopg

from tests.aging import write_aged

RECORDS = 150
BEAT_SECONDS = 0.5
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
TABLE = """
    create table {0} (id serial primary key, sku text, price integer);
    create trigger note after insert or update or delete on {0} for each row execute function note();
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
        common = {"key": "sku", "mapping": {"sku": "sku", "price": "price"}, "chunk_size": 8}
        return {"id": name, "source": source, "destination": {"channel": "shop", "object": name}} | common | keys

    def csv(name):
        return {"channel": "inbox", "object": f"{name}.csv"}

    called = {"schedule": "webhook", "webhook": {"merge": True}}
    # A task that was held up for long finds many records gone at once.
    mirrored = {"on_missing": "delete", "removal_guard": {"percent": 100}}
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
        transfer("filed", csv("filed"), **mirrored, **called),
        transfer("timed", csv("timed"), **mirrored, schedule={"every": "30s"}),
        transfer("queried", stock, delete_when="gone"),
        transfer("pushed", pushed | {"types": {"price": "integer", "gone": "boolean"}}, **called, delete_when="gone"),
        {"id": "job", "steps": [{"invoke": "queried"}, {"sql": mark}], **called},
    ]
    return {"channels": channels, "tasks": tasks}


class Source:
    """A key that has left never comes back, so a second insert of it is a fault, unless its table was emptied."""

    def __init__(self, chance):
        self._chance, self._numbers = chance, itertools.count()
        self.prices, self.gone = {}, set()

    def change(self):
        """The new prices, with None for a record that has left. There are few, so that records return to old ones."""
        chosen = self._chance.sample(sorted(self.prices), 16) if self.prices else []
        changes = dict.fromkeys(chosen[:4]) | {sku: self._chance.randrange(3) for sku in chosen[4:]}
        changes |= {f"sku-{next(self._numbers)}": 0 for _ in range(4 if chosen else RECORDS)}
        self.prices = {sku: price for sku, price in (self.prices | changes).items() if price is not None}
        self.gone.update(chosen[:4])
        return changes


class Load:
    def __init__(self, rig, seed):
        self._rig, self._inbox = rig, rig.folder / "inbox"
        self.sources = {name: Source(random.Random(f"{seed} {name}")) for name in TRANSFERS}
        self.accepted = []
        """The task and the run id of every call that was answered with 202."""
        self.unanswered = 0
        self._changing, self._lock, self._ended = set(), threading.Lock(), threading.Event()
        self._numbers, self._chance, self._error = itertools.count(), random.Random(seed), None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._inbox.mkdir()
        self.sql(SCHEMA + "".join(map(TABLE.format, TRANSFERS)))
        for name in ("filed", "timed"):
            self._change_file(name)
        reply = rig.any("scheduler").http.post("/v1/apply", json=project(rig, self._inbox))
        assert reply.is_success, reply.text
        tasks = rig.listed("scheduler", "/v1/tasks")
        self._hooks = {task["id"]: httpx.URL(task["webhook_url"]).path for task in tasks if task["webhook_url"]}

    def sql(self, statement, *values):
        with psycopg.connect(self._rig.postgres_url, autocommit=True) as connection:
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
        try:
            yield self
        finally:
            self.stop()

    def stop(self):
        self._ended.set()
        self._thread.join()

    def _work(self):
        try:
            for name in itertools.cycle(TRANSFERS):
                if self._ended.wait(BEAT_SECONDS * self._chance.uniform(0.5, 1.5)):
                    return
                with self._lock:
                    self._beat(name, name in self._changing)
        except Exception as error:
            self._error = error

    def _beat(self, name, changing):
        if name == "pushed":
            changes, version = self.sources[name].change() if changing else {}, next(self._numbers)
            records = [{"sku": k, "price": v, "gone": v is None, "version": version} for k, v in changes.items()]
            for part in (records[::2], records[1::2]):
                self._call(name, {"data": part})
        elif name == "queried":
            if changing:
                self._change_table()
            self._call("job", {})
        else:
            if changing:
                self._change_file(name)
            if name == "filed":
                self._call(name, {})

    def _change_file(self, name):
        source, draft = self.sources[name], self._inbox.with_name("draft")
        source.change()
        write_aged(draft, "sku,price\n" + "".join(f"{sku},{price}\n" for sku, price in source.prices.items()))
        draft.replace(self._inbox / f"{name}.csv")

    def _change_table(self):
        self.sql(
            "insert into stock select key, value::integer, value is null from json_each_text(%s) on conflict (sku) "
            "do update set price = excluded.price, gone = excluded.gone, updated_at = now()",
            json.dumps(self.sources["queried"].change()),
        )

    def _call(self, task, body):
        """Like any sender, it repeats a call with the same id until it is accepted."""
        headers = {"Idempotency-Key": f"call-{next(self._numbers)}"}
        for _ in range(600):
            try:
                reply = self._rig.any("webhook-gateway").http.post(self._hooks[task], json=body, headers=headers)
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
