"""The other kinds of task. Each brings its own tables and tasks, changes its source, and says what must hold."""

import csv
import itertools
import json
import random
from collections import Counter

import httpx

from tests.aging import write_aged
from tests.faults.sources import CALLED, COMMON, MIRRORED, TABLE, Source, differing

RECORDS = 50
UNWATCHED = "create table {0} (id serial primary key, sku text, price integer)"
"""For a task that may well create a record again. It still must never be there twice."""


class Kind:
    """Unless it says otherwise, it mirrors the table `NAME_source` in the table `NAME`."""

    name = ""
    schema = TABLE
    """Beside the source's table. `{0}` is the name."""

    def __init__(self, load):
        self.load, self.sql, self.chance = load, load.sql, random.Random(f"{load.seed} {self.name}")
        self.source, self.table = Source(self.chance, RECORDS), f"{self.name}_source"
        self.sql(f"create table {self.table} (sku text primary key, price integer); {self.schema.format(self.name)}")
        self.change()

    def tasks(self):
        return [self.task()]

    def task(self, **keys):
        ends = {"source": {"channel": "erp", "object": self.table}}
        ends["destination"] = {"channel": "shop", "object": self.name}
        merged = {"id": self.name} | ends | COMMON | MIRRORED | CALLED | keys
        return {key: value for key, value in merged.items() if value is not None}

    def beat(self, changing):
        if changing:
            self.change()
        self.load.call(self.name, {})

    def change(self):
        self.sql(
            "with given as (select key, value::integer from json_each_text(%s)), "
            f"gone as (delete from {self.table} using given where sku = key and value is null) "
            f"insert into {self.table} select * from given where value is not null "
            "on conflict (sku) do update set price = excluded.price",
            json.dumps(self.source.change()),
        )

    def rows(self):
        return self.sql(f"select sku, price from {self.name}")

    def links(self):
        """What each record's trace has to show."""
        return dict(self.sql(f"select sku, id::text from {self.name}"))

    def differences(self):
        return differing(self.name, self.source.prices.items(), self.rows())

    def lasting(self):
        counted = Counter(sku for sku, *_ in self.rows())
        return [f"{self.name}: {sku} is there {times} times." for sku, times in counted.items() if times > 1]


class TwoWay(Kind):
    """Prices are edited on the left and stock on the right. Each side adds records, and removes them a turn later."""

    name = "both"
    schema = "".join(f"{TABLE.format(side)} alter table {side} add stock integer;" for side in ("lefts", "rights"))

    def __init__(self, load):
        self._wanted, self._added, self._numbers = {}, {"lefts": [], "rights": []}, itertools.count()
        self._lasting = [f"old-{number}" for number in range(RECORDS)]
        super().__init__(load)

    def tasks(self):
        source, destination = {"channel": "shop", "object": "lefts"}, {"channel": "shop", "object": "rights"}
        mapping = {name: name for name in ("sku", "price", "stock")}
        return [self.task(source=source, destination=destination | {"action": "sync"}, mapping=mapping)]

    def change(self):
        if not self._wanted:
            self._add("lefts", self._lasting)
            self._add("rights", self._lasting)
            return
        for side, field in ("lefts", "price"), ("rights", "stock"):
            for sku in self.chance.sample(self._lasting, 8):
                self._wanted[sku][field] = self.chance.randrange(3)
                self.sql(f"update {side} set {field} = %s where sku = %s", self._wanted[sku][field], sku)
            added = self._added[side] = [*self._added[side], *(f"new-{next(self._numbers)}" for _ in range(3))]
            self._add(side, added[-3:])
            for sku in added[:-9]:
                self.sql(f"delete from {side} where sku = %s", sku)
                del self._wanted[sku]
            del added[:-9]

    def _add(self, side, skus):
        self.sql(f"insert into {side} (sku, price, stock) select unnest(%s::text[]), 0, 0", skus)
        self._wanted |= {sku: {"price": 0, "stock": 0} for sku in skus}

    def rows(self, side="rights"):
        return self.sql(f"select sku, price, stock from {side}")

    def links(self):
        return dict(self.sql("select sku, id::text from rights"))

    def differences(self):
        wanted = [(sku, row["price"], row["stock"]) for sku, row in self._wanted.items()]
        return [each for side in self._added for each in differing(side, wanted, self.rows(side))]


class ManyTables(Kind):
    """A parent, its children under a foreign key, and a table without a key. Syncline makes the copies."""

    name = "copied"
    schema = """
        create table copied_parts (
            sku text references copied_source on delete cascade, part integer, primary key (sku, part)
        );
        create table copied_notes (price integer);
    """
    TABLES = ("copied_source", "copied_parts", "copied_notes")

    def tasks(self):
        source = {"channel": "erp", "objects": ["copied_*"]}
        destination = {"channel": "shop", "create_table": True, "prefix": "of_"}
        return [self.task(source=source, destination=destination, key=None, mapping=None, chunk_size=40)]

    def change(self):
        super().change()
        self.sql(
            "delete from copied_parts p using copied_source s where p.sku = s.sku and part > price; "
            "insert into copied_parts select sku, generate_series(0, price) from copied_source on conflict do nothing; "
            "delete from copied_notes; insert into copied_notes select price from copied_source"
        )

    def _copy(self, table):
        return self.sql(f"table of_{table}") if self.sql("select to_regclass(%s)", f"of_{table}")[0][0] else []

    def rows(self):
        return self._copy(self.table)

    def links(self):
        return {}

    def differences(self):
        return [each for name in self.TABLES for each in differing(name, self.sql(f"table {name}"), self._copy(name))]


class RoundTrip(Kind):
    """A lookup that changes, lines in a second table, and the counterpart's id written back."""

    name = "orders"
    schema = f"""{TABLE}
        alter table orders_source add shop_id text;
        create table lines (id serial primary key, order_id integer references orders, part integer);
        create table rates as select n as price, 1 as factor from generate_series(0, 2) n;
        create table parts as select n as price, generate_series(0, n) as part from generate_series(0, 2) n;
    """

    def tasks(self):
        lookups = {
            "rate": {"channel": "erp", "object": "rates", "on": "price"},
            "parts": {"channel": "erp", "object": "parts", "on": "price", "many": True},
        }
        lines = {"items": "parts", "parent": "order_id", "key": "part", "mapping": {"part": "part"}}
        keys = {"mapping": {"sku": "sku", "price": "price * rate.factor"}, "write_back": {"shop_id": "link"}}
        source = {"channel": "shop", "object": self.table}
        return [self.task(source=source, lookups=lookups, children={"lines": lines}, **keys)]

    def change(self):
        super().change()
        self.sql("update rates set factor = %s where price = 2", self.chance.randrange(1, 3))

    def differences(self):
        wanted = "select sku, price * factor, shop_id, part from orders_source natural join rates natural join parts"
        found = "select sku, price, o.id::text, part from orders o full join lines on order_id = o.id"
        return differing(self.name, self.sql(wanted), self.sql(found))


class Looped(Kind):
    """A slice for each price. A record that moves to one which has just been read is removed, and created again."""

    name, schema = "sliced", UNWATCHED

    def tasks(self):
        source = {"channel": "erp", "query": "select * from sliced_source where price::text = {{ loop_value }}"}
        return [self.task(source=source, loop_by="list", loop_list=["0", "1", "2"])]


class ThroughAQueue(Kind):
    """One task appends each change to a Kafka topic, and a continuous one reads it."""

    name = "queued"
    schema = f"{TABLE} alter table queued_source add version serial;"

    def tasks(self):
        topic, kept = {"channel": "events", "object": self.name}, {"on_missing": None, "removal_guard": None}
        mapping = {"sku": "sku", "price": "price", "version": "version", "__deleted": "price is null"}
        reading = kept | {"source": topic | {"version": "version"}, "schedule": "continuous", "webhook": None}
        return [self.task(id="announced", destination=topic, mapping=mapping, **kept), self.task(**reading)]

    def beat(self, changing):
        if changing:
            self.change()
        self.load.call("announced", {})

    def change(self):
        self.sql(
            "insert into queued_source select key, value::integer from json_each_text(%s) "
            "on conflict (sku) do update set price = excluded.price, version = excluded.version",
            json.dumps(self.source.change()),
        )


class Replaced(Kind):
    """Whenever the file is looked at, it is whole."""

    name, schema = "feed", ""

    def tasks(self):
        return [self.task(destination={"channel": "inbox", "object": "feed.csv"}, on_missing=None)]

    def rows(self):
        path = self.load.inbox / "feed.csv"
        lines = path.read_text().splitlines() if path.exists() else []
        return [(row["sku"], int(row["price"])) for row in csv.DictReader(lines)]

    def links(self):
        return dict.fromkeys(self.source.prices, "feed.csv")

    def lasting(self):
        count = len(self.rows())
        return super().lasting() + [f"feed: it has {count} rows."] * (count not in (0, len(self.source.prices)))


class Consumed(Kind):
    """Each change arrives as a file, which is moved away once it is read."""

    name = "dropped"

    def __init__(self, load):
        self._files = 0
        super().__init__(load)

    def tasks(self):
        source = {"channel": "inbox", "object": "drop-*.csv", "consume": {"archive": "done"}}
        keys = {"duplicates": "last", "delete_when": "price is null", "on_missing": None}
        return [self.task(source=source, **keys)]

    def change(self):
        self._files, draft = self._files + 1, self.load.inbox.with_name("drop")
        lines = (f"{sku},{'' if price is None else price}\n" for sku, price in self.source.change().items())
        write_aged(draft, "sku,price\n" + "".join(lines))
        draft.replace(self.load.inbox / f"drop-{self._files:06}.csv")

    def differences(self):
        done = len(list(self.load.inbox.glob("done/**/*.csv")))
        return super().differences() + [f"dropped: {done} of {self._files} files are archived."] * (done != self._files)


class IntoAnApi(Kind):
    name, schema = "uploaded", ""

    def tasks(self):
        return [self.task(destination={"channel": "api", "object": "products"})]

    def _products(self):
        return list(self.load.api.tables["products"].values())

    def rows(self):
        return [(product["sku"], product["price"]) for product in self._products()]

    def links(self):
        return {product["sku"]: str(product["id"]) for product in self._products()}


class Mended(Kind):
    """Someone edits rows and asks for a repair, or undoes a run and resumes the task. They ask until it is done."""

    name, schema = "mended", UNWATCHED

    def __init__(self, load):
        super().__init__(load)
        self._doing = None

    def beat(self, changing):
        if self._doing is None and changing and self.chance.random() < 0.5:
            self._doing = self.chance.choice([self._repair, self._undo])()
        if self._doing is None or not next(self._doing, False):
            self._doing = None
            super().beat(changing)

    def differences(self):
        return super().differences() + ["mended: a repair or an undo has not ended."] * (self._doing is not None)

    def _repair(self):
        self.sql("update mended set price = 99 where id in (select id from mended order by random() limit 12)")
        run = None
        while not run or run["status"] != "success":
            if not run or run["ended_at"]:
                run = self._ask("POST", "/v1/tasks/mended/verify", json={"repair": True})
            yield True
            run = run and (self._ask("GET", f"/v1/runs/{run['id']}") or run)

    def _undo(self):
        wrote = [run for run in self._runs() or () if run["ended_at"] and run["counts"]["modified"]]
        if wrote and wrote[0]["options"]["purpose"] != "undo":
            self._ask("POST", f"/v1/runs/{wrote[0]['id']}/undo", json={})
            yield True
            while not (runs := self._runs()) or any(_is_an_open_undo(run) for run in runs):
                yield True
            while not self._ask("POST", "/v1/tasks/mended/resume"):
                yield True

    def _runs(self):
        return (self._ask("GET", "/v1/runs", params={"task": self.name, "limit": 10}) or {}).get("items")

    def _ask(self, method, path, **given):
        """None if there is no answer just now."""
        try:
            reply = self.load.rig.any("scheduler").http.request(method, path, **given)
        except httpx.TransportError:
            return None
        assert reply.is_success or reply.status_code == 503, f"{path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.is_success else None


def _is_an_open_undo(run):
    return run["options"]["purpose"] == "undo" and not run["ended_at"]


KINDS = (TwoWay, ManyTables, RoundTrip, Looped, ThroughAQueue, Replaced, Consumed, IntoAnApi, Mended)
