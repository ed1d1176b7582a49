import asyncio

from syncline_scheduler.runs import queue
from tests.scheduler.shop import PRICES, apply, get, start


async def entries(client, **params):
    return (await get(client, "/v1/audit", **params))["items"]


async def test_changes_and_refusals_are_logged_newest_first(client, bearer):
    await apply(client, PRICES)
    operator = await bearer("operator", "night shift")
    await client.put("/v1/tasks/prices", json=PRICES | {"schedule": "webhook", "renew": "7d"}, headers=operator)
    await client.delete("/v1/tasks/prices", headers=operator)
    run_id = await start(client)

    started, refused, edited, issued, applied = await entries(client)
    assert (started["path"], started["result"], started["by"]["name"]) == ("/v1/tasks/prices/runs", run_id, "admin")
    assert (refused["method"], refused["status"], refused["by"]["name"]) == ("DELETE", 403, "night shift")
    assert edited["changes"] == [{"kind": "task", "id": "prices", "effect": "changed", "detail": "schedule, renew"}]
    assert issued["changes"][0]["detail"] == "night shift, operator"
    assert [change["id"] for change in applied["changes"]] == ["supplier", "shop", "prices"]

    assert await entries(client, by="night shift") == [refused, edited]
    page = await get(client, "/v1/audit", limit=3)
    assert await entries(client, cursor=page["next"]) == [issued, applied]


async def test_a_name_finds_its_tokens_in_any_case_and_an_id_finds_just_one(client, bearer):
    await apply(client, PRICES)
    for name in ("admin", "ADMIN", "Ärger.*"):
        await client.post("/v1/tasks/prices/pause", headers=await bearer("operator", name))

    async def actors(**query):
        return {(entry["by"]["name"], entry["by"]["role"]) for entry in await entries(client, **query)}

    assert await actors(by="Admin ") == {("admin", "admin"), ("admin", "operator"), ("ADMIN", "operator")}
    assert await actors(by_id="admin") == {("admin", "admin")}
    assert await actors(by="äRGER.*") == {("Ärger.*", "operator")}
    assert await actors(by=".*") == set()


async def test_what_changes_nothing_is_not_logged(client):
    await apply(client, PRICES)
    await apply(client, PRICES)
    await apply(client, PRICES | {"id": "new"}, dry_run=True)
    await apply(client, {"id": "wrong"}, expect=422)
    await client.delete("/v1/tasks/none")
    assert len(await entries(client)) == 1


async def test_a_call_is_on_record_before_it_acts(client, monkeypatch):
    await apply(client, PRICES)
    reached = asyncio.Event()

    async def stalled(*_, **__):
        reached.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(queue, "queue_manual", stalled)
    call = asyncio.create_task(start(client))
    await reached.wait()
    entry = (await entries(client))[0]
    assert (entry["path"], entry["status"]) == ("/v1/tasks/prices/runs", None)
    call.cancel()
    await asyncio.wait([call])
