"""A transfer runs with no MongoDB, Redis or bus."""

import json
import sqlite3
from contextlib import closing

from syncline_common.specs.transfer import Transfer
from syncline_connectors.registry import connector_for
from syncline_executor.run.in_memory import Collected, Linked, channel_of, run_in_memory
from tests.aging import age


def transfer(table, **more):
    ends = {"source": {"channel": "in", "object": "list.csv"}, "destination": {"channel": "out", "object": table}}
    return Transfer.model_validate({"id": table, "key": "sku", **ends, **more})


def channel(name, kind, url):
    return channel_of(name, connector_for(kind), connector_for(kind).settings(url=url))


def test_a_run_in_memory_writes_follows_given_links_and_hands_back_each_outcome(tmp_path):
    (tmp_path / "list.csv").write_text("sku,brand\nA,acme\nB,unknown\n")
    age(tmp_path / "list.csv")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.execute("create table products (sku text primary key, brand_id integer)")
        ended = run_in_memory(
            transfer("products", mapping={"sku": "sku", "brand_id": "ref('brands', brand)"}),
            channel("in", "files", str(tmp_path)),
            channel("out", "sqlite", str(tmp_path / "shop.db")),
            outcomes=Collected(traced=True),
            others=[Linked(transfer("brands"), {"acme": "7"})],
        )
        assert ended.error is None
        assert shop.execute("select * from products").fetchall() == [("A", 7)]
    assert (ended.counts.created, ended.counts.failed) == (1, 1)
    records = {record["key"]: record for record in ended.outcomes.records.to_pylist()}
    assert json.loads(records["A"]["written"]) == {"sku": "A", "brand_id": 7}
    assert [failure.key for failure in ended.outcomes.listed["failures"]] == ["B"]
