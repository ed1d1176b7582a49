"""Undoing through the API: a run of many tables, and a job's run."""

import pytest

from tests.scheduler.shop import apply, get, start

SHOP = """
    create table customers (id integer primary key, name text);
    create table orders (id integer primary key, customer integer not null references customers (id), total integer);
    create table notes (text text);
    insert into customers values (1, 'Ada'), (2, 'Bo'); insert into orders values (1, 1, 10), (2, 2, 20);
    insert into notes values ('a'), ('a'), ('b')
"""
DAMAGE = """
    delete from orders where id = 2; delete from customers where id = 2; insert into customers values (3, 'Cy');
    insert into orders values (3, 3, 30); update orders set customer = 3, total = 0 where id = 1;
    delete from notes where text = 'b'; insert into notes values ('c')
"""
TABLES = ("customers", "orders", "notes")


def content(copy):
    return [sorted(copy.warehouse.rows(f"select * from {name}")) for name in TABLES]


async def undo(copy, run, expect=202, **options):
    reply = await copy.client.post(f"/v1/runs/{run['id']}/undo", json=options)
    assert reply.status_code == expect, reply.text
    return await copy.finish(reply.json()["id"]) if expect == 202 else reply.json()["detail"]


async def paused(client):
    return [pause["task"] for pause in (await get(client, "/v1/pauses"))["items"]]


@pytest.mark.parametrize("kind", ["postgres", "mysql", "sqlite"])
async def test_many_tables_go_back_in_an_order_that_their_foreign_keys_allow(copying, client, kind):
    copy = copying("sqlite", kind)
    copy.shop.run(SHOP)
    await copy.task()
    first, before = await copy.run(), content(copy)
    copy.shop.run(DAMAGE)
    run, after = await copy.run(allow_removals=True), content(copy)

    shown = await undo(copy, run, dry_run=True)
    preview = (await get(client, f"/v1/runs/{shown['id']}/preview"))["items"]
    assert ("copy.orders", "1", "modify") in {(it["task"], it["key"], it["action"]) for it in preview}
    assert (content(copy), await paused(client)) == (after, [])
    assert (await get(client, f"/v1/runs/{run['id']}"))["undone_by"] is None

    await client.post("/v1/tasks/copy/pause")
    waiting = await start(client, "copy", allow_removals=True)
    done = await undo(copy, run)
    assert (done["status"], done["counts"], done["paused"]) == ("success", shown["counts"], ["copy"])
    assert (content(copy), (await get(client, f"/v1/runs/{waiting}"))["status"]) == (before, "queued")
    listed = (await get(client, "/v1/runs?task=copy"))["items"]
    assert {each["id"]: each["undone_by"] for each in listed if each["undone_by"]} == {run["id"]: done["id"]}
    assert "is an undo" in await undo(copy, done, 409)
    assert "has not ended" in await undo(copy, {"id": waiting}, 409)
    assert "only looked" in await undo(copy, shown, 409)

    assert ((await undo(copy, first))["status"], content(copy)) == ("success", [[], [], []])
    await client.post("/v1/tasks/copy/resume")
    assert ((await copy.finish(waiting))["status"], content(copy)) == ("success", after)


async def test_a_jobs_run_is_undone_with_a_pause_and_an_audit_entry(copying, client):
    copy = copying("sqlite")
    copy.shop.run(SHOP)
    copy.warehouse.run(SHOP.partition("insert")[0])
    tasks = [
        {
            "id": name,
            "source": {"channel": "shop", "object": name},
            "destination": {"channel": "warehouse", "object": name},
        }
        for name in TABLES[:2]
    ]
    tasks[1]["schedule"] = {"every": "1d"}
    steps = [
        {"invoke": "customers"},
        {"invoke": "orders"},
        {"sql": {"query": "insert into notes values ('x')", "channel": "warehouse"}},
    ]
    await apply(client, *tasks, {"id": "all", "steps": steps}, channels=copy.channels.values())
    run = await copy.run("all")
    copy.warehouse.run("update orders set total = 11 where id = 1")
    done = await undo(copy, run)
    left = (await get(client, f"/v1/runs/{done['id']}/failures"))["items"]
    assert (done["status"], done["counts"]["removed"]) == ("partial_success", 2)
    assert sorted((it["task"], it["key"]) for it in left) == [("customers", "1"), ("orders", "1")]
    assert (content(copy), done["warnings"]) == (
        [[(1, "Ada")], [(1, 1, 11)], [("x",)]],
        ["What the job's sql steps did is not undone."],
    )
    assert sorted(await paused(client)) == ["all", "orders"]
    entry = (await get(client, "/v1/audit"))["items"][0]
    assert (entry["path"], entry["result"]) == (f"/v1/runs/{run['id']}/undo", done["id"])
    assert (await get(client, "/v1/tasks/all"))["status"] == "success"
