"""Wrote format_1.json: what the first release stores for tasks of each kind. It is never written again.

It ran as a test in a checkout of commit 6eaa068, with the path of the file to write in FORMAT_1.
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from bson import json_util

from tests.executor.faults import crash_after

SCHEMA = """
    create table products (id integer primary key, sku text unique, name text, price numeric(10, 2), since date);
    create table contacts (id integer primary key, mail text unique, name text);
    create table members (mail text primary key, name text);
    create table events (n integer primary key, what text);
    create table copies (id integer primary key, n integer, what text);
    create table here (code text primary key, name text);
    create table there (id integer primary key, code text, name text);
    create table orders (id integer primary key, no text, product integer);
    create table unsure (id integer primary key, sku text, name text);
    insert into events values (1, 'a'), (2, 'b'), (3, 'c');
    insert into here values ('a', 'one'), ('b', 'two');
"""


def test_write(bench):
    bench.shop.run(SCHEMA)
    lines = [f"K{n},Größe {n},{n}.5,2026-01-{n:02}" for n in range(1, 11)]
    bench.file("sku,name,price,since", *lines, "bad,x,-1,2026-01-01")
    bench.file("no,mail,name", *(f"{n},m{n}@example.org,N{n}" for n in range(1, 11)), name="people.csv")
    bench.file("no,sku", "o1,K1", "o2,K2", name="orders.csv")
    typed, people = {"types": {"price": "decimal", "since": "date"}}, {"object": "people.csv"}
    bench.task("products", typed, checks=["price > 0"], on_missing="delete")
    bench.task("contacts", people, {"object": "contacts", "match": "mail"}, key="no", on_missing="delete")
    bench.task("members", people, {"object": "members", "match": "mail"}, key="no", mask=["mail"])
    events = {"channel": "shop", "object": "events", "cursor": {"field": "n", "lookback": 0}}
    bench.task("events", events, {"object": "copies"}, key="n")
    bench.task("both", {"channel": "shop", "object": "here"}, {"object": "there", "action": "sync"}, key="code")
    mapping = {"no": "no", "product": "ref('products', sku)"}
    bench.task("orders", {"object": "orders.csv"}, {"object": "orders"}, key="no", mapping=mapping)
    bench.task("feed", typed, {"channel": "supplier", "object": "feed.csv", "action": "replace"})
    for task in list(bench.tasks):
        assert bench.run(task).error is None
    bench.task("unsure", destination={"object": "unsure"})
    crash_after(bench, "create", task="unsure")
    with closing(sqlite3.connect(bench.shop.url)) as shop:
        script = "\n".join(shop.iterdump())
    kept = [name for name in bench.db.list_collection_names() if name not in ("channels", "runs", "run_pages")]
    written = {
        "workspace": bench.workspace,
        "channels": bench.channels,
        "collections": {name: list(bench.db[name].find()) for name in sorted(kept)},
        "shop": script,
        "files": {path.name: path.read_bytes().decode() for path in bench.folder.glob("*.csv")},
    }
    Path(os.environ["FORMAT_1"]).write_text(json_util.dumps(written) + "\n")
