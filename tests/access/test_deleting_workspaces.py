import asyncio
from datetime import timedelta

import pytest

from syncline_common.stores.run_models import Run
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Task
from syncline_common.time import clock
from syncline_scheduler.catalog import deletion
from syncline_scheduler.stores import all_stores
from tests.scheduler.shop import PRICES, apply, get, start
from tests.tracer.world import World, failed

DELETE = "/v1/workspaces/north?cascade=true"


@pytest.fixture
async def north(client, db, names):
    """The headers of its admin. It has a task with a run and a trace, beside all that `default` has."""
    made = (await client.post("/v1/workspaces", json={"id": "north"})).json()
    first, client.headers["Authorization"] = client.headers["Authorization"], f"Bearer {made['token']['token']}"
    await apply(client, PRICES | {"schedule": "webhook"})
    await start(client, "prices")
    await client.post("/v1/workspace/pause")
    await client.post("/v1/tasks/prices/restart", json={"all": True})
    await World(db).fold(Task.load(await db.tasks.find_one({"workspace": "north"})), 1, [failed("A")])
    own, client.headers["Authorization"] = client.headers["Authorization"], first
    return {"Authorization": own}


@pytest.fixture
def later(monkeypatch):
    def move_on():
        then = clock.now() + deletion.ID_RESERVED_FOR
        monkeypatch.setattr(clock, "now", lambda: then)

    return move_on


async def stored_in(db, workspace):
    names = set(await db.list_collection_names()) - {"tombstones", "audit" if workspace == "default" else ""}
    return {name: found for name in names if (found := await db[name].find({"workspace": workspace}).to_list())}


async def write_late(db, task_uid):
    for store in all_stores():
        if store.deleted_with and store.name != "tasks":
            await db[store.name].insert_one({"workspace": "north", "task_uid": task_uid})


async def test_deleting_a_workspace_leaves_nothing_of_it_and_all_of_the_others(client, db, north):
    others, hook = await stored_in(db, "default"), (await db.tasks.find_one({"workspace": "north"}))["hook"]
    assert {"traces", "runs", "tokens", "audit", "pauses"} <= (await stored_in(db, "north")).keys()
    assert (await client.delete(DELETE)).status_code == 204
    assert (await stored_in(db, "north"), await stored_in(db, "default")) == ({}, others)
    assert (await client.get("/v1/me", headers=north)).status_code == 401
    assert (await client.post(f"/hooks/{hook}")).status_code == 404
    assert (await client.post("/v1/workspaces/north/tokens", json={"name": "late"})).status_code == 404
    assert (await client.delete(DELETE)).status_code == 404


async def test_a_workspace_with_tasks_goes_only_with_cascade_and_default_never(client, db, north):
    refused = await client.delete("/v1/workspaces/north")
    assert (refused.status_code, "channels: 2, tasks: 1" in refused.text) == (409, True)
    assert (await client.delete("/v1/workspaces/default?cascade=true")).status_code == 409
    assert (await client.get("/v1/tasks/prices", headers=north)).status_code == 200


async def test_a_deletion_that_is_cut_short_locks_out_at_once_and_the_sweep_ends_it(client, db, north, monkeypatch):
    async def crash(*_):
        raise deletion.Problem(503, "Crashed")

    with monkeypatch.context() as patch:
        patch.setattr(deletion, "_purge_workspace", crash)
        assert (await client.delete(DELETE)).status_code == 503
    assert (await client.get("/v1/me", headers=north)).status_code == 401
    assert [each["id"] for each in (await get(client, "/v1/workspaces"))["items"]] == ["default"]
    await deletion.revisit_tombstones(db, clock.now())
    assert await stored_in(db, "north") == {}


async def test_late_writes_are_swept_and_never_reach_a_new_workspace_of_that_id(client, db, north, later):
    uid = (await db.tasks.find_one({"workspace": "north"}))["_id"]
    await client.delete(DELETE)
    await write_late(db, uid)
    await deletion.revisit_tombstones(db, clock.now())
    assert await stored_in(db, "north") == {}

    assert "free again in" in (await client.post("/v1/workspaces", json={"id": "north"})).json()["detail"]
    stalled = await deletion.Tombstones(db).of_workspace("north")
    await db.tokens.insert_one({"workspace": "north", "id": "late"})
    later()
    made = (await client.post("/v1/workspaces", json={"id": "north"})).json()["token"]
    client.headers["Authorization"] = f"Bearer {made['token']}"
    await apply(client, PRICES)
    await deletion._purge_workspace(db, stalled, clock.now())
    await deletion.revisit_tombstones(db, clock.now() + timedelta(hours=1))
    assert [token["id"] for token in (await get(client, "/v1/tokens"))["items"]] == [made["id"]]
    assert [task["id"] for task in (await get(client, "/v1/tasks"))["items"]] == ["prices"]


async def test_a_call_whose_body_arrives_after_the_deletion_does_nothing(client, db, north, later):
    begun, deleted = asyncio.Event(), asyncio.Event()

    async def slowly():
        begun.set()
        await deleted.wait()
        yield b'{"name": "late", "role": "admin"}'

    headers = north | {"Content-Type": "application/json"}
    call = asyncio.create_task(client.post("/v1/tokens", content=slowly(), headers=headers))
    await begun.wait()
    await client.delete(DELETE)
    later()
    assert (await client.post("/v1/workspaces", json={"id": "north"})).status_code == 201
    deleted.set()
    assert (await call).status_code == 401
    assert await db.tokens.count_documents({"workspace": "north"}) == 1


async def test_a_running_run_loses_its_lease_with_its_workspace(client, db, north):
    runs, lease = Runs(db), timedelta(minutes=1)
    run = Run.load(await db.runs.find_one({"workspace": "north", "kind": "transfer"}))
    assert await runs.claim(run, 1, lease, clock.now()) and await runs.renew(run.id, 1, lease)
    await client.delete(DELETE)
    assert await runs.renew(run.id, 1, lease) is None
