"""A scheduler and an executor in this process, with the probes in processes of their own."""

import asyncio
import socket

import pytest

from syncline_connectors.fields import Description
from syncline_executor.service import SERVICE as EXECUTOR
from syncline_scheduler.probes.matches import not_unique
from syncline_scheduler.service import SERVICE as SCHEDULER
from tests.aging import write_aged
from tests.connectors.databases import Sqlite
from tests.routes import routes_of
from tests.waiting import eventually_async

SLOWLY = {"timeout": 100}


@pytest.fixture
async def client(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("SYNCLINE_SLOTS", "1")
    monkeypatch.setenv("SYNCLINE_MATCH_CHECK_WAIT", "100s")
    shop = Sqlite(tmp_path)
    shop.run("create table products (id integer primary key, sku text not null unique, name text /* As sold */)")
    write_aged(tmp_path / "list.csv", "sku;name\n1;Tea\n")
    client = await serve(SCHEDULER, EXECUTOR)
    await client.put("/v1/channels/shop", json={"type": "sqlite", "url": shop.url})
    await client.put("/v1/channels/supplier", json={"type": "files", "url": str(tmp_path)})
    return client


@pytest.fixture
def silent_port():
    """It accepts connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def task(channel="shop", source="supplier", **destination):
    return {
        "source": {"channel": source, "object": "list.csv"},
        "destination": {"channel": channel, "object": "products"} | destination,
        "key": "sku",
    }


async def test_channels_are_tested_and_described_and_saving_warns_of_a_match(client, postgres_url):
    assert (await client.post("/v1/channels/shop/test", params=SLOWLY)).json() == {
        "channel": "shop",
        "ok": True,
        "error": None,
    }
    (products,) = (await client.get("/v1/channels/shop/objects", params=SLOWLY)).json()["items"]
    assert (products["primary_key"], products["unique"]) == (["id"], [["id"], ["sku"]])
    assert [(f["name"], f["kind"], f["description"]) for f in products["fields"]] == [
        ("id", "integer", None),
        ("sku", "text", None),
        ("name", "text", "As sold"),
    ]

    async def described(channel, object, **query):
        return await client.get(f"/v1/channels/{channel}/objects/{object}", params=SLOWLY | query)

    assert (await described("shop", object="products")).json() == products
    assert [f["name"] for f in (await described("supplier", object="*.csv")).json()["fields"]] == ["sku", "name"]
    missing = await described("shop", object="produts")
    assert missing.status_code == 404 and "The nearest: products" in missing.json()["detail"]
    assert (await described("shop", object="products", delimiter=";")).status_code == 422
    assert (await described("supplier", object="list.csv", delimiter=";;")).status_code == 422
    assert (await described("shop", object="products", mode="development")).status_code == 409

    wrong = "postgresql://syncline:canary/p@ss@" + postgres_url.rpartition("@")[2]
    await client.put("/v1/channels/erp", json={"type": "postgres", "url": wrong})
    tested = await client.post("/v1/channels/erp/test", params=SLOWLY)
    listed = await client.get("/v1/channels/erp/objects", params=SLOWLY)
    assert (tested.json()["ok"], tested.json()["error"]["code"], listed.status_code) == (
        False,
        "connection_failed",
        424,
    )
    assert "authentication failed" in tested.text and "canary" not in tested.text + listed.text

    assert (await client.put("/v1/tasks/by-sku", json=task())).json()["warnings"] == []
    (warning,) = (await client.put("/v1/tasks/by-name", json=task(match="name"))).json()["warnings"]
    assert "name is not unique in products" in warning
    assert (await client.put("/v1/tasks/elsewhere", json=task("erp"))).json()["warnings"] == []
    refused = await client.put("/v1/tasks/whole", json=task(action="replace"))
    assert refused.status_code == 422 and 'has no action "replace"' in refused.json()["detail"]
    assert await client.app.state.runtime.db.probes.count_documents({}) == 0


async def test_silent_channel_times_out_and_full_slots_hold_no_probe_up(client, silent_port, monkeypatch):
    url = f"postgresql://nobody@127.0.0.1:{silent_port}/shop?connect_timeout=0"
    await client.put("/v1/channels/silent", json={"type": "postgres", "url": url})
    monkeypatch.setenv("SYNCLINE_MATCH_CHECK_WAIT", "500ms")
    assert (await client.put("/v1/tasks/stuck", json=task("silent"))).status_code == 201
    run = (await client.post("/v1/tasks/stuck/runs", json={})).json()["id"]

    async def is_running():
        return (await client.get(f"/v1/runs/{run}")).json()["status"] == "running"

    await eventually_async(is_running, "the run to take the only slot")
    silent, sound = await asyncio.gather(
        client.post("/v1/channels/silent/test", params={"timeout": 3}),
        client.post("/v1/channels/shop/test", params=SLOWLY),
    )
    assert (silent.json()["error"]["code"], sound.json()["ok"]) == ("timeout", True)
    assert await is_running()
    await client.post(f"/v1/runs/{run}/cancel", json={})

    async def has_ended():
        return not await is_running()

    await eventually_async(has_ended, "the run to be cancelled")


async def test_without_an_executor_the_reply_says_so(serve):
    client = await serve(routes_of(SCHEDULER))
    await client.put("/v1/channels/shop", json={"type": "sqlite", "url": "/srv/shop.db"})
    reply = await client.post("/v1/channels/shop/test", params={"timeout": 1})
    assert reply.status_code == 503 and "No executor" in reply.json()["detail"]


@pytest.mark.parametrize(
    ("match", "is_unique"), [(["SKU", "shop"], True), (["shop", "sku", "name"], True), (["sku"], False), (["id"], True)]
)
def test_match_is_unique_if_it_covers_a_unique_set(match, is_unique):
    table = Description(name="t", fields=[], unique=[["id"], ["sku", "shop"]])
    assert (not_unique(match, table) is None) == is_unique
