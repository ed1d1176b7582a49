"""A workspace is deleted while an executor is in the middle of one of its runs."""

import asyncio
import logging
import threading

import pytest

from syncline_common.time import clock
from syncline_executor.service import SERVICE as EXECUTOR
from syncline_scheduler.catalog.deletion import revisit_tombstones
from syncline_scheduler.service import SERVICE as SCHEDULER
from syncline_tracer.service import SERVICE as TRACER
from tests.aging import write_aged
from tests.routes import routes_of
from tests.scheduler.shop import PRICES, apply, get, start
from tests.servers.rest_shop import running_shop
from tests.waiting import PATIENCE_SECONDS, eventually_async


@pytest.fixture
def settings(settings, tmp_path):
    return settings.model_copy(update={"files_folder": tmp_path / "files", "outbound_allow": "127.0.0.1"})


@pytest.fixture
def work_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "work").mkdir()
    monkeypatch.setenv("SYNCLINE_WORK_FOLDER", str(folder))
    return folder


@pytest.fixture
async def client(serve, work_folder):
    return await serve(routes_of(SCHEDULER), EXECUTOR, TRACER)


@pytest.fixture
def shop():
    with running_shop() as running:
        yield running


async def start_upload(client, shop, inbox, *skus):
    inbox.mkdir(parents=True)
    write_aged(inbox / "prices.csv", "sku,price\n" + "".join(f"{sku},1\n" for sku in skus))
    channels = [{"id": "supplier", "type": "files", "url": str(inbox)}, {"id": "shop", "type": "rest"} | shop.channel()]
    await apply(client, PRICES | {"chunk_size": 1}, channels=channels)
    return await start(client)


async def mentioning(db, *words):
    """The collections. Only a tombstone, and the audit log of `default`, may remember a deleted workspace."""
    names = set(await db.list_collection_names()) - {"tombstones"}
    stored = {
        name: str(await db[name].find({"workspace": {"$ne": "default"}} if name == "audit" else {}).to_list())
        for name in names
    }
    return {name for name, text in stored.items() if any(word in text for word in words)}


@pytest.mark.parametrize("answers", [True, False], ids=["the write returns", "the write hangs"])
async def test_its_run_stops_and_nothing_of_it_is_left_or_comes_back(
    client, db, shop, settings, work_folder, caplog, answers
):
    writing, deleted = threading.Event(), threading.Event()

    def hold_the_second(_call):
        if len(shop.received("POST")) == 2:
            writing.set()
            (deleted if answers else shop.closing).wait(4 * PATIENCE_SECONDS)

    shop.on("POST", hold_the_second)
    admin, made = client.headers["Authorization"], await client.post("/v1/workspaces", json={"id": "north"})
    client.headers["Authorization"] = f"Bearer {made.json()['token']['token']}"
    run = await start_upload(client, shop, settings.files_folder / "north", "north-1", "north-2", "north-3")
    client.headers["Authorization"] = admin
    assert await asyncio.to_thread(writing.wait, 2 * PATIENCE_SECONDS)
    await eventually_async(lambda: db.traces.count_documents({}))
    signs = ("north", run, *await db.tasks.distinct("_id"), *await db.channels.distinct("_id"))
    assert {"runs", "ledger_heads", "ledger_segments", "traces"} <= await mentioning(db, *signs)
    assert any(work_folder.iterdir())

    assert (await client.delete("/v1/workspaces/north?cascade=true")).status_code == 204
    deleted.set()
    await eventually_async(lambda: not any(work_folder.iterdir()))
    await revisit_tombstones(db, clock.now())
    assert await mentioning(db, *signs) == set()

    # Once a later run is traced, the executor and the tracer have handled all that was on its way.
    later = await start_upload(client, shop, settings.files_folder / "default", "south-1")

    async def traced():
        return (await get(client, f"/v1/runs/{later}"))["traced"]

    await eventually_async(traced, timeout=2 * PATIENCE_SECONDS)
    assert await mentioning(db, *signs) == set()
    assert shop.column("sku") == ["north-1", *["north-2"] * answers, "south-1"]
    assert [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR] == []
