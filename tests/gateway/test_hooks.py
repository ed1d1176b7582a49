import asyncio
import itertools
import json

import pytest

from syncline_common import ids
from syncline_common.service.meter import TokenBucket
from syncline_common.stores.run_models import Run
from syncline_common.time import clock
from syncline_gateway.coalescing import Coalescer
from syncline_gateway.settings import GatewaySettings
from syncline_scheduler.runs.triggers import sweep_deliveries
from tests.gateway.calls import PUSHED, call, hook, save
from tests.scheduler.shop import PRICES, apply, claim, get
from tests.waiting import eventually_async

JSON = {"Content-Type": "application/json"}


async def test_the_same_delivery_id_with_the_same_body_gives_the_first_run(client, db):
    one, two = await hook(client), await hook(client, id="two", webhook={"id_header": "X-Delivery"})
    named = {"webhook-id": "msg_1"}
    [first] = set(await asyncio.gather(*(call(client, one, headers=named) for _ in range(5))))
    assert await call(client, one, headers={"Idempotency-Key": "msg_1"}) == first
    others = [await call(client, one, b"[]", named), await call(client, two, headers=named)]
    assert await call(client, two, headers={"x-delivery": "msg_1"}) == others[-1]
    others += [await call(client, one), await call(client, one)]
    assert sorted(await db.deliveries.distinct("_id")) == sorted([first, *others])


async def test_a_call_is_stored_before_its_event_and_accepted_if_that_is_lost(client, runtime, monkeypatch):
    url, stored = await hook(client), []

    async def lose(event):
        stored.append(await runtime.db.deliveries.find_one({"_id": event.run_id, "task_uid": event.task_uid}))
        return False

    monkeypatch.setattr(runtime.bus, "publish", lose)
    run_id = await call(client, url)
    assert [(each["_id"], each["queued"]) for each in await eventually_async(lambda: stored)] == [(run_id, False)]


async def test_a_run_id_is_drawn_again_on_a_collision(client, db, monkeypatch):
    url = await hook(client)
    await db.deliveries.insert_one({"_id": "delivery"})
    await db.runs.insert_one({"_id": "somerun1"})
    drawn = itertools.chain(["freshone"], itertools.cycle(["delivery", "somerun1"]))
    monkeypatch.setattr(ids, "new_run_id", drawn.__next__)
    assert await call(client, url, headers={"webhook-id": "msg_1"}) == "freshone"


async def test_a_large_body_is_not_read_whole(client, db):
    url, limit, part, sent = await hook(client), GatewaySettings().webhook_body_limit, b"x" * 2**20, []

    async def twice_the_limit():
        for _ in range(2 * limit // len(part)):
            sent.append(len(part))
            yield part

    await call(client, url, twice_the_limit(), {"Content-Length": str(2 * limit)}, expect=413)
    assert sum(sent) == 0
    await call(client, url, twice_the_limit(), expect=413)
    assert (sum(sent), await db.deliveries.count_documents({})) == (limit + len(part), 0)
    await call(client, url, b"x" * limit)


async def test_a_change_to_the_task_counts_from_the_very_next_call(client):
    url = await hook(client)
    await call(client, url)
    await save(client, enabled=False)
    await call(client, url, expect=409)
    await apply(client, prune=True)
    for gone in (url, "/hooks/unknown", "/hooks/%00", f"/hooks/{'x' * 5000}"):
        await call(client, gone, expect=404)


async def test_a_body_that_cannot_be_read_is_refused_and_starts_nothing(client, db):
    pushed = await hook(client, id="pushed", source=PUSHED["source"] | {"records_path": "data.items"})
    urls = [pushed, await hook(client, id="params", params={"region": "eu"}), await hook(client)]
    malformed = [b"{", b"a=1", b'{"a": NaN}', b'{"a": "\\ud800"}', b'{"a": "\xff"}', "{}".encode("utf-16"), b"{} {}"]
    extreme = [
        b"[" * 100_000,
        b"[" * 300 + b"]" * 300,
        b'{"a": %s}' % (b"9" * 50_000),
        b'{"a": 1e99999999999999999999}',
    ]
    for url, body in itertools.product(urls, malformed + extreme):
        await call(client, url, body, JSON, expect=400)
    for body in (b"", b"7", b'{"data": []}', b'{"data": {"items": null}}', b'{"data": {"items": "x"}}'):
        await call(client, pushed, body, expect=400)
    await call(client, urls[2], headers={"webhook-id": "x" * 501}, expect=400)
    assert await db.deliveries.count_documents({}) == 0


async def test_too_many_calls_are_told_when_to_come_back(client, db):
    url, other = await hook(client, webhook={"calls_per_second": 0.001}), await hook(client, id="other")
    await call(client, url)
    refused = await client.post(url)
    assert refused.status_code == 429 and 1 <= int(refused.headers["Retry-After"]) <= 1000
    await call(client, other)
    assert await db.deliveries.count_documents({}) == 2


def test_an_allowance_takes_a_seconds_calls_at_once_and_refills_evenly():
    allowance = TokenBucket()
    waits = [allowance.take(2, now) for now in (100, 100, 100, 100.25, 100.5, 100.5, 900, 900, 900)]
    assert waits == [0, 0, 0.5, 0.25, 0, 0.5, 0, 0, 0.5]


async def test_whoever_asks_during_a_trip_shares_the_next_one():
    trips, began, go_on = itertools.count(1), asyncio.Event(), asyncio.Event()

    async def trip(_key):
        number = next(trips)
        began.set()
        await go_on.wait()
        return number

    shared = Coalescer(trip)
    first = asyncio.gather(shared.next("key"), shared.next("key"))
    await began.wait()
    later = asyncio.gather(*(shared.next("key") for _ in range(3)))
    go_on.set()
    assert (await first, await later) == ([1, 1], [2, 2, 2])


@pytest.mark.parametrize(
    ("paths", "body", "expected"),
    [
        ({}, '{"region": "us", "size": "7", "other": [1]}', {"region": "us", "size": 7}),
        ({}, '{"order": 12345678901234567.89}', {"order": "12345678901234567.89"}),
        ({}, "", {}),
        ({"order": "data.0.id", "region": "where"}, '{"data": [{"id": 7}], "size": 3}', {"order": 7}),
        ({"order": "data.id"}, '{"data": {}}', 'nothing at "data.id"'),
        ({}, '{"size": "many"}', '"size" is a number'),
        ({}, '{"region": {"$ne": 1}}', "must be text"),
        ({}, json.dumps({"region": "x" * 10_001}), "longer than"),
        ({}, "[]", "a JSON object"),
    ],
    ids=range(9),
)
async def test_the_body_gives_the_declared_parameters(client, db, paths, body, expected):
    url = await hook(client, params={"region": "eu", "size": 10, "order": None}, webhook={"params": paths})
    if isinstance(expected, str):
        assert expected in await call(client, url, body, expect=400)
        return
    run_id = (await get(client, f"/v1/runs/{await call(client, url, body)}"))["id"]
    assert Run.load(await db.runs.find_one({"_id": run_id})).given.assigned == expected


async def test_a_burst_shares_a_run_only_while_that_waits_and_never_one_with_parameters(client, runtime, db):
    url = await hook(client, params={"region": "eu"}, webhook={"merge": True})

    async def runs_of(*bodies):
        given = [await call(client, url, body) for body in bodies]
        await asyncio.gather(*(sweep_deliveries(runtime, clock.now()) for _ in range(3)))
        return [given[0], *[(await get(client, f"/v1/runs/{run_id}"))["id"] for run_id in given]]

    [first] = set(await runs_of(b"{}", b"{}", b""))
    assert (await runs_of(b"{}"))[1] == first
    await claim(db, first)
    own, *later = await runs_of(b'{"region": "us"}', b"{}", b"{}")
    assert later[0] == own and later[1] == later[2] and await db.runs.count_documents({}) == 3


@pytest.mark.parametrize(
    ("spec", "place", "message"),
    [
        (PUSHED | {"schedule": "manual"}, "source.channel", "schedule: webhook"),
        (PUSHED | {"on_missing": "delete"}, "on_missing", "never a complete read"),
        (PUSHED | {"loop_by": "list", "loop_list": ["a"]}, "loop_by", "read once"),
        (PUSHED | {"renew": "7d"}, "renew", "not kept"),
        (PUSHED | {"duplicates": "first"}, "duplicates", "the last wins"),
        (PUSHED | {"params": {"a": 1}, "webhook": {"params": {"a": "a"}}}, "webhook.params", "either parameters or"),
        ({"source": {"channel": "supplier", "object": "a.csv", "version": "v"}}, "source.version", "does not take"),
        ({"webhook": {"params": {"a": "a"}}}, "webhook.params.a", "not declared"),
        ({"webhook": {"secret": "canary"}}, "webhook", 'need "verify"'),
        ({"webhook": {"verify": "standard", "secret": "canary!"}}, "webhook", "base64"),
    ],
)
async def test_what_could_not_act_is_refused_on_saving(client, spec, place, message):
    [fault] = (await save(client, expect=422, **spec))["errors"]
    assert ".".join(fault["path"][2:]) == place and message in fault["message"] and "canary" not in fault["message"]


async def test_a_call_that_mongodb_refuses_gets_no_202(client, db):
    url = await hook(client)
    await db.command("collMod", "deliveries", validator={"never": True})
    try:
        await call(client, url, expect=503)
    finally:
        await db.command("collMod", "deliveries", validator={})
    await call(client, url)


async def test_a_job_is_called_like_a_transfer(client, db):
    job = {"id": "job", "schedule": "webhook", "params": {"region": "eu"}, "steps": [{"invoke": "prices"}]}
    await apply(client, PRICES, job)
    run_id = await call(client, (await get(client, "/v1/tasks/job"))["webhook_url"], b'{"region": "us"}')
    run = Run.load(await db.runs.find_one({"_id": (await get(client, f"/v1/runs/{run_id}"))["id"]}))
    assert (run.kind, run.given.assigned) == ("job", {"region": "us"})
