"""What a task stores, and how a task of many tables counts against the limits."""

import bson
import pytest

from syncline_common.service.limits import Limits
from syncline_common.stores import store
from tests.scheduler.shop import PRICES, SUPPLIER, apply, get, start

TABLES = """
    create table customers (id integer primary key, name text); insert into customers values (1, 'Ada'), (2, 'Bob');
    create table products (id integer primary key); insert into products values (5), (6), (7);
    create table empty (id integer primary key)
"""


@pytest.fixture
def settings(settings):
    return settings.model_copy(update={"limits": Limits(tasks=2, queued_runs=1)})


async def test_many_tables_are_one_task_whose_usage_is_all_that_they_store(copying, client, monkeypatch):
    copy = copying()
    copy.shop.run(TABLES)
    await copy.task()
    assert await copy.did() == {"created": 5}
    await copy.fold()
    await apply(client, PRICES, channels=[SUPPLIER])

    usage = await get(client, "/v1/usage")
    used, unused = usage["items"]
    assert (used["task"], used["records"], unused["task"], usage["used"]["tasks"]) == ("copy", 5, "prices", 2)
    for name in ("traces", "runs", "ledger_segments"):
        sizes = [len(bson.encode(each)) for each in copy.db[name].find()]
        assert used["collections"][name] == {"documents": len(sizes), "bytes": sum(sizes)}
    assert used["undo"] == used["collections"]["before_images"]["bytes"] > 0
    assert used["bytes"] == sum(each["bytes"] for each in used["collections"].values())
    assert (await get(client, "/v1/usage", task="copy"))["items"] == [used]
    assert (await client.get("/v1/usage?task=none")).status_code == 404

    monkeypatch.setattr(store, "MEASURED", 1)
    estimated = (await get(client, "/v1/usage"))["items"][0]
    assert estimated["records"] == 5
    assert estimated["collections"]["traces"] == pytest.approx(used["collections"]["traces"], rel=0.05)


async def test_an_undo_that_finds_the_queue_full_pauses_nothing(copying, client):
    copy = copying()
    copy.shop.run("create table products (id integer primary key); insert into products values (5)")
    await copy.task(schedule={"every": "1h"})
    run = await copy.run()
    await apply(client, PRICES, channels=[SUPPLIER])
    waiting = await start(client)
    assert (await client.post(f"/v1/runs/{run['id']}/undo")).json()["limit"] == "queued_runs"
    assert not (await get(client, "/v1/tasks/copy"))["paused"]
    await client.post(f"/v1/runs/{waiting}/cancel")
    assert (await client.post(f"/v1/runs/{run['id']}/undo")).status_code == 202
    assert (await get(client, "/v1/tasks/copy"))["paused"]
