"""One workspace cannot starve another. Rates are so low here that no test lasts until they allow another call."""

from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from syncline_common.service import meter
from syncline_common.service.limits import Limits
from syncline_common.service.meter import Meter, TokenBucket
from syncline_common.stores.run_models import Status
from syncline_executor.host.giving_way import TURN_SECONDS, Turns
from syncline_executor.host.lease import claim_next
from syncline_executor.host.messages import Ending
from syncline_executor.host.queue import Fairness
from tests.access.conftest import SERVICES
from tests.gateway.calls import PUSHED, call, hook
from tests.scheduler.shop import PRICES, SHOP, SUPPLIER, apply, get, start
from tests.servers.settings import settings_on

WRONG = {"Authorization": "Bearer not-a-token"}


@pytest.fixture
def limited(serve, settings):
    """`client = await limited(tasks=2)` limits `default` alone."""

    async def serving(failed_sign_ins=600, **limits):
        own = {"workspace_limits": {"default": Limits(**limits)}, "failed_sign_ins": failed_sign_ins}
        return await serve(*SERVICES, settings=settings.model_copy(update=own))

    return serving


@pytest.fixture
async def north(client):
    made = await client.post("/v1/workspaces", json={"id": "north"})
    assert made.is_success, made.text
    token = await client.post("/v1/workspaces/north/tokens", json={"name": "own", "role": "admin"})
    return {"Authorization": f"Bearer {token.json()['token']}"}


def named(*names, **keys):
    return [PRICES | {"id": name} | keys for name in names]


async def queue(client, names, headers=None):
    project = {"channels": [SUPPLIER, SHOP], "tasks": named(*names)}
    (await client.post("/v1/apply", json=project, headers=headers)).raise_for_status()
    for name in names:
        (await client.post(f"/v1/tasks/{name}/runs", headers=headers)).raise_for_status()


def refusal(reply):
    assert reply.json()["limit"] in reply.json()["detail"]
    assert ("Retry-After" in reply.headers) == (reply.status_code == 429)
    return reply.status_code, reply.json()["limit"]


@given(st.floats(0.1, 50), st.lists(st.floats(0, 0.1), max_size=300))
def test_a_bucket_never_allows_more_than_its_burst_and_its_rate(rate, gaps):
    bucket, now, allowed = TokenBucket(), 0, 0
    for gap in gaps:
        now += gap
        allowed += not bucket.take(rate, now, 5)
    assert min(len(gaps), int(rate * 5)) <= allowed <= max(1, rate * 5) + rate * now + 1e-6


def test_only_so_many_addresses_are_remembered(monkeypatch):
    monkeypatch.setattr(meter, "MOST_ADDRESSES", 2)
    counts = Meter()
    for address in "abac":
        counts.client(address).failures.used += 1
    assert [counts.client(address).failures.used for address in "acb"] == [2, 1, 0]


@pytest.mark.parametrize("text", ['{"runs": 1}', '{"running_runs": 0}', '{"calls_per_second": 0}', "[]"])
def test_a_wrong_limit_stops_the_start(monkeypatch, text):
    monkeypatch.setenv("SYNCLINE_LIMITS", text)
    with pytest.raises(ValidationError, match="limits"):
        settings_on("mongodb://unused", "redis://unused")


async def test_calls_past_the_rate_do_nothing_and_spare_other_workspaces(limited, north, db):
    client = await limited(calls_per_second=0.001)
    await apply(client, PRICES)  # with a body, it is still one call
    audited = await db.audit.count_documents({})
    for reply in (await client.post("/v1/tasks/prices/runs"), await client.get("/v1/traces")):
        assert refusal(reply) == (429, "calls_per_second")
    assert (await db.runs.count_documents({}), await db.audit.count_documents({})) == (0, audited)
    assert (await client.get("/v1/tasks", headers=north)).is_success
    assert (await client.get("/healthz")).is_success


async def test_failed_sign_ins_lock_no_token_out_but_a_first_token_that_may_be_a_guess(limited, bearer):
    viewer, client = await bearer("viewer"), await limited(failed_sign_ins=2)
    assert [(await client.get("/v1/me", headers=WRONG)).status_code for _ in range(2)] == [401, 401]
    assert refusal(await client.get("/v1/me", headers=WRONG)) == (429, "failed_sign_ins")
    assert refusal(await client.get("/v1/me")) == (429, "failed_sign_ins")
    assert (await client.get("/v1/me", headers=viewer)).is_success


async def test_an_address_that_has_used_the_first_token_keeps_it(limited):
    client = await limited(failed_sign_ins=2)
    await get(client, "/v1/me")
    assert [(await client.get("/v1/me", headers=WRONG)).status_code for _ in range(3)] == [401, 401, 429]
    await get(client, "/v1/me")


async def test_a_save_past_the_limit_of_tasks_saves_nothing(limited, north):
    client = await limited(tasks=2)
    await apply(client, *named("a"))
    for options in ({}, {"dry_run": True}):
        assert (await apply(client, *named("b", "c"), expect=422, **options))["limit"] == "tasks"
    assert [task["id"] for task in (await get(client, "/v1/tasks"))["items"]] == ["a"]
    await apply(client, *named("b"))
    spec = {key: value for key, value in PRICES.items() if key != "id"}
    assert refusal(await client.put("/v1/tasks/c", json=spec)) == (422, "tasks")
    await queue(client, "abc", north)


async def test_past_a_lowered_limit_tasks_can_be_edited_renamed_and_replaced(client, limited):
    await apply(client, *named(*"abc"))
    tight = await limited(tasks=1)
    await apply(tight, *named("a", chunk_size=10), *named("d", renamed_from="b"))
    await apply(tight, *named("e"), prune=True)
    assert (await get(tight, "/v1/usage"))["used"]["tasks"] == 1
    await apply(tight, *named("a"), expect=422)  # it would come back from the archive


async def test_a_full_queue_refuses_runs_and_retries_until_it_has_room(limited, north, db):
    client = await limited(queued_runs=2)
    await apply(client, PRICES)
    first, _ = await start(client), await start(client)
    assert refusal(await client.post("/v1/tasks/prices/runs")) == (429, "queued_runs")
    assert refusal(await client.post("/v1/tasks/prices/failures/retry", json={"all": True})) == (429, "queued_runs")
    assert await db.requests.count_documents({}) == 0
    await queue(client, "abc", north)
    await client.post(f"/v1/runs/{first}/cancel")
    await start(client)


async def test_a_full_queue_refuses_only_webhook_calls_that_need_a_run_of_their_own(limited, db):
    client = await limited(queued_runs=1)
    own_runs = await hook(client, webhook={"merge": False})
    pushed = await hook(client, id="pushed", **PUSHED)
    await start(client)
    assert refusal(await client.post(own_runs, content=b"{}")) == (429, "queued_runs")
    assert await db.deliveries.count_documents({}) == 0
    await call(client, pushed, b'{"sku": "a"}')


async def claim(db, fairness):
    return await claim_next(db, timedelta(minutes=5), 0, lambda _: None, fairness=fairness)


async def test_the_slots_of_all_executors_are_shared_evenly_whoever_came_first(client, north, db):
    await queue(client, "abcdef")
    await queue(client, "abc", north)
    leases = [await claim(db, Fairness()) for _ in range(4)]
    assert Counter(lease.run.workspace for lease in leases) == {"default": 2, "north": 2}
    assert all([await claim(db, Fairness()) for _ in range(5)]), "A workspace that is alone gets every slot."


async def test_workspaces_take_turns_at_a_single_slot(client, north, db):
    await queue(client, "abc")
    await queue(client, "ab", north)
    fairness, served = Fairness(), []
    while lease := await claim(db, fairness):
        served.append(lease.run.workspace)
        await lease.end(Ending(Status.SUCCESS))
    assert served == ["default", "north", "default", "north", "default"]


async def test_runs_past_the_limit_wait_though_slots_are_free(limited, north, db):
    client = await limited(running_runs=1)
    await queue(client, "ab")
    await queue(client, "ab", north)
    fairness = Fairness(client.app.state.runtime.settings.limits_of)
    *leases, none = [await claim(db, fairness) for _ in range(4)]
    assert ([lease.run.workspace for lease in leases], none) == (["default", "north", "north"], None)
    assert (await get(client, "/v1/usage"))["used"] == {"running_runs": 1, "queued_runs": 1, "tasks": 2}
    await leases[0].end(Ending(Status.SUCCESS))
    assert (await claim(db, fairness)).run.workspace == "default"


def test_the_workspace_with_the_most_continuous_runs_gives_way():
    turns = Turns({"oldest": 0, "old": 1, "new": 2}, {"oldest": "north", "old": "south", "new": "south"})
    assert [turns.to_give_way(["waits"], now) for now in (2, 2 + TURN_SECONDS)] == [None, "old"]
