"""Approving a stopped run, on the real scheduler and the real executor's code."""

import pytest

from syncline_scheduler.runs import approvals
from tests.scheduler.shop import apply, get
from tests.scheduler.tables.conftest import copying as copying

SHOP = """
create table customers (id integer primary key, name text);
create table orders (id integer primary key, customer integer references customers (id));
create table notes (id integer primary key, text text);
with recursive n (id) as (select 1 union all select id + 1 from n where id < 12)
insert into customers select id, 'a' from n;
insert into orders select id, id from customers; insert into notes values (1, 'a')
"""


def transfer(table):
    ends = {"source": {"channel": "shop", "object": table}}
    ends["destination"] = {"channel": "warehouse", "object": table, "create_table": True}
    return {"id": table, "on_missing": "delete"} | ends


@pytest.fixture
def world(copying):
    world = copying()
    world.shop.run(SHOP)
    return world


async def approve(world, run, expect=202):
    reply = await world.client.post(f"/v1/runs/{run['id']}/approve")
    assert reply.status_code == expect, reply.text
    return await world.finish(reply.json()["id"]) if expect == 202 else reply.text


async def preview(world, run):
    return (await get(world.client, f"/v1/runs/{run['id']}/preview"))["items"]


def count(world, table):
    return world.warehouse.rows(f"select count(*) from {table}")[0][0]


async def test_a_preview_is_approved_once_and_not_after_an_edit_or_a_later_run(world, monkeypatch):
    monkeypatch.setattr(approvals, "MOST_PENDING", 2)
    client = world.client
    await apply(client, transfer("customers"), channels=world.channels.values())
    assert "not stopped by a guard" in await approve(world, await world.run("customers"), 409)
    world.shop.run("delete from orders; delete from customers where id > 5")
    first, second = await world.run("customers"), await world.run("customers")
    await apply(client, transfer("customers") | {"retries": 1}, channels=world.channels.values())
    assert "has been edited" in await approve(world, second, 409)
    third = await world.run("customers")
    assert (await preview(world, first), len(await preview(world, second))) == ([], 7)
    fourth = await world.run("customers")

    done = await approve(world, third)
    assert (done["previewed"], done["counts"]["removed"], count(world, "customers")) == (third["id"], 7, 5)
    approval = (await get(client, f"/v1/runs/{third['id']}"))["approval"]
    entry = (await get(client, "/v1/audit"))["items"][0]
    assert (approval["state"], approval["by"], approval["run"]) == ("approved", entry["by"]["name"], done["id"])
    assert (entry["path"], entry["result"]) == (f"/v1/runs/{third['id']}/approve", done["id"])
    assert "approved already" in await approve(world, third, 409)
    assert "overtaken" in await approve(world, fourth, 409)


async def test_of_many_tables_it_covers_those_that_were_skipped_and_no_other(world):
    await world.task()
    await world.did()
    world.shop.run("delete from orders where id > 5; delete from customers where id > 5")
    stopped = await world.run()
    assert await world.statuses(stopped) == {"customers": "failed", "orders": "skipped", "notes": "unchanged"}
    assert sorted(item["table"] for item in await preview(world, stopped)) == ["customers"] * 7 + ["orders"] * 7
    assert stopped["approval"]["counts"]["removed"] == 14

    world.shop.run("update notes set text = 'b'; delete from orders where id = 1")
    done = await approve(world, stopped)
    assert (done["status"], done["counts"]["removed"], done["counts"]["modified"]) == ("success", 14, 0)
    assert (count(world, "customers"), count(world, "orders"), len(done["warnings"])) == (5, 5, 2)
    assert await world.did() == {"modified": 1, "removed": 1}
    world.assert_equal("customers", "orders", "notes")


async def test_a_job_goes_on_at_the_step_that_was_stopped(world):
    counting = {"sql": {"query": "insert into notes (text) values ('ran')", "channel": "shop"}}
    inner = {"id": "inner", "steps": [counting, {"invoke": "customers"}]}
    outer = {"id": "outer", "steps": [{"invoke": "inner"}, {"invoke": "notes"}]}
    await apply(world.client, transfer("customers"), transfer("notes"), inner, outer, channels=world.channels.values())
    await world.run("customers")
    world.shop.run("delete from orders; delete from customers where id > 5")
    stopped = await world.run("outer")
    assert [item["task"] for item in await preview(world, stopped)] == ["customers"] * 7

    world.shop.run("delete from customers where id = 5")
    refused = await approve(world, stopped)
    assert (refused["status"], refused["approval"]["counts"]["removed"], count(world, "customers")) == ("failed", 8, 12)
    done = await approve(world, refused)
    assert (done["status"], count(world, "customers"), count(world, "notes")) == ("success", 4, 2)
