"""What the first release stored opens whole, and nothing is sent again. See write_format_1.py."""

import itertools
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from bson import json_util

from syncline_common.security import masks
from syncline_common.stores.migrations import migrate
from syncline_common.stores.tasks import Task
from syncline_executor.ledger import segments
from syncline_tracer.scopes import Selection
from syncline_tracer.search import finding
from tests.connectors.databases import Sqlite
from tests.executor.bench import VAULT, Bench, Stores
from tests.executor.faults import watching

STORED = json_util.loads(Path(__file__).with_name("format_1.json").read_text())
UNCHANGED = {
    "products": {"neutral": 10, "failed": 1},
    "contacts": {"neutral": 10},
    "members": {"neutral": 10},
    "events": {"neutral": 3},
    "both": {"neutral": 2},
    "orders": {"neutral": 2},
    "feed": {"neutral": 11},
}


@pytest.fixture
def bench(mongo_url, tmp_path):
    with closing(Stores(mongo_url)) as stores:
        bench = Bench(stores, tmp_path, Sqlite(tmp_path))
        bench.workspace, bench.channels, bench._numbers = STORED["workspace"], STORED["channels"], itertools.count(99)
        bench.channel("supplier", "files", url=str(tmp_path))
        bench.channel("shop", "sqlite", url=bench.shop.url)
        bench.shop.run(STORED["shop"])
        for name, text in STORED["files"].items():
            (tmp_path / name).write_bytes(text.encode())
        for name, documents in STORED["collections"].items():
            for document in documents:
                bench.db[name].insert_one(document)
        bench.db.installation.insert_one({"_id": "data", "format": 1, "workspace": None, "version": 1})
        assert stores.wait(migrate(stores.motor)) == (1, 2)
        bench.tasks = {task["id"]: Task.load(task) for task in bench.db.tasks.find()}
        yield bench


def edit(bench, name, old, new):
    path = bench.folder / name
    path.write_text(path.read_text().replace(old, new))


def test_every_trace_and_link_is_there_and_nothing_is_sent_again(bench):
    links = {task: {key: trace.link for key, trace in bench.traces(task).items()} for task in UNCHANGED}
    assert [len(each) for each in links.values()] == [11, 10, 10, 3, 2, 2, 11]
    writes = []
    with watching(lambda *write: writes.append(write)):
        for _ in range(2):
            assert {task: bench.did(task, full=True) for task in UNCHANGED} == UNCHANGED
    assert writes == []
    assert {task: {key: trace.link for key, trace in bench.traces(task).items()} for task in UNCHANGED} == links
    assert (bench.folder / "feed.csv").read_bytes().decode() == STORED["files"]["feed.csv"]
    assert (bench.head("events").cursor, list(bench.failures("products"))) == ("3", ["bad"])


def test_traces_are_found_by_key_link_and_match_field_without_a_run(bench, monkeypatch):
    monkeypatch.setattr(finding, "PATIENCE_SECONDS", 600)

    def found(task, text):
        ways = finding.ways_for(text, masks.mask_key(VAULT, bench.workspace))
        search = finding.search(
            bench.stores.motor, Selection(bench.workspace, task=task), ways, state=None, cursor=None, limit=50
        )
        return [trace.key for trace in bench.stores.wait(search).items]

    products = bench.traces("products")
    assert sorted(found("products", "k")) == sorted(products.keys() - {"bad"})
    assert found("products", products["K3"].link) == ["K3"]
    assert len(second := found("contacts", "M2@example.org")) == 1
    assert (found("members", "m2@example.org"), found("members", "M2@example.org")) == (second, [])


@pytest.mark.parametrize("merged_beforehand", [0, 2_000], ids=["as a large ledger", "as a small one"])
def test_records_in_doubt_are_not_created_twice(bench, monkeypatch, merged_beforehand):
    monkeypatch.setattr(segments, "MERGED_BEFOREHAND", merged_beforehand)
    assert bench.did("unsure") == {"created": 11}
    assert bench.shop.rows("select count(*) from unsure") == [(11,)]


def test_very_first_run_touches_no_stranger(bench):
    bench.shop.run("update products set sku = 'X' || id, price = 70 where id < 3")
    edit(bench, "list.csv", "Größe 1,1.5", "Größe 1,9")
    edit(bench, "list.csv", "K2,Größe 2,2.5,2026-01-02\n", "")
    assert bench.did("products") == {"failed": 2, "neutral": 9}
    assert bench.failures("products")["K1"].code == "counterpart_changed"
    assert bench.shop.rows("select sku, price from products where id < 3") == [("X1", 70), ("X2", 70)]


def test_match_that_is_not_the_key_may_change_in_the_very_first_run_and_is_proven_from_then_on(bench):
    edit(bench, "people.csv", "m1@", "new@")
    assert bench.did("contacts") == {"modified": 1, "neutral": 9}
    bench.shop.run("update contacts set mail = 'stranger' where id = 2")
    edit(bench, "people.csv", "N2", "renamed")
    assert bench.did("contacts") == {"failed": 1, "neutral": 9}


def test_table_that_was_reloaded_before_the_upgrade_is_matched_again(bench):
    bench.shop.run("update contacts set id = -id; update contacts set id = 11 + id")
    edit(bench, "people.csv", "N2", "renamed")
    assert bench.did("contacts") == {"modified": 1, "neutral": 9}
    assert bench.shop.rows("select mail from contacts where name = 'renamed'") == [("m2@example.org",)]


def test_masked_links_leave_the_ledger(bench):
    bench.run("members")
    live = bench.db.ledger_segments.find({"task_uid": bench.tasks["members"].uid, "replaced_at": None})
    entries = [row for segment in live for row in pq.read_table(pa.BufferReader(segment["parquet"])).to_pylist()]
    assert len(entries) == 10 and "example.org" not in repr(entries)
