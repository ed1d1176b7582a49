"""`verify: nightly`, and what is told of a verification."""

from syncline_common.service import telemetry
from syncline_scheduler.notify.watching import notice_runs
from syncline_scheduler.operations.backlog import report_backlog
from syncline_scheduler.verifying.nightly import queue_nightly
from tests.scheduler.schedules.world import DAY, HOUR
from tests.scheduler.shop import PRICES, apply, end, get, start


async def test_each_night_makes_one_verification_whose_differences_are_told_and_measured(world):
    rule = {"email": "ops@example.com", "events": ["differences"]}
    await world.save({"notifications": {"ops": rule}}, checked={"verify": "nightly"}, plain={})
    world.now += 12 * HOUR
    for task in ("checked", "plain"):
        await start(world.client, task)
    await world.work()
    for counts in ({"matching": 5}, {"matching": 3, "missing": 2}):
        for _ in range(DAY // (3 * HOUR)):
            world.now += 3 * HOUR
            await queue_nightly(world.runtime, world.now)
        await end(world.db, (await world.runs("checked"))[-1]["id"], counts=counts)
    _, *nights = await world.runs("checked")
    kinds = [(run["trigger"], run["options"]["purpose"], run["options"]["dry_run"]) for run in nights]
    assert (kinds, len(await world.runs("plain"))) == ([("nightly", "verify", True)] * 2, 1)

    await notice_runs(world.runtime)
    (told,) = (await get(world.client, "/v1/notifications"))["items"]
    assert told["message"]["subject"] == "[Syncline] checked has records that differ in its destination"
    await report_backlog(world.db, world.now)
    assert {it.labels["kind"]: it.value for it in telemetry.DIFFERING.collect()[0].samples}["missing"] == 2


async def test_what_cannot_be_verified_is_refused_when_it_is_saved_and_when_it_is_asked_for(client):
    consumed = PRICES | {"source": PRICES["source"] | {"consume": True}}
    assert "only once" in str(await apply(client, consumed | {"verify": "nightly"}, expect=422))
    await apply(client, consumed, {"id": "job", "steps": [{"invoke": "prices"}]})
    for task, why in (("prices", "only once"), ("job", "no destination")):
        reply = await client.post(f"/v1/tasks/{task}/verify")
        assert (reply.status_code, why in reply.json()["detail"]) == (422, True)
