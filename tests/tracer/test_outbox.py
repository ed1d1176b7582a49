from datetime import timedelta

from syncline_common.bus.parking import park
from syncline_common.time import clock
from syncline_tracer import outbox
from syncline_tracer.outbox import Outbox
from syncline_tracer.service import SERVICE
from tests.tracer.world import START, event, minute, sent
from tests.waiting import eventually_async


async def settled(db):
    return not await db.outbox.find_one() and not (await db.ledger_heads.find_one())["outbox"]


async def test_traces_arrive_by_the_bus_and_without_it(world, serve):
    task = await world.task("prices")
    lost, published = event(task, 1, [sent("lost")]), event(task, 2, [sent("published")])
    await world.commit(lost)
    await world.commit(published, publish_at=clock.now() + timedelta(days=1))
    client = await serve(SERVICE)
    assert await client.app.state.runtime.bus.publish(published)
    await eventually_async(lambda: settled(world.db))
    assert [trace["key"] for trace in (await client.get("/v1/traces")).json()["items"]] == ["published", "lost"]


async def test_a_batch_is_swept_only_when_due_and_is_not_folded_again_when_the_bus_brings_it(world, monkeypatch):
    batch, box = event(await world.task("prices"), 1, [sent("a")]), Outbox(world.db)
    await world.commit(batch, publish_at=minute(5))
    await box.sweep(minute(4))
    assert await world.db.traces.count_documents({}) == 0
    await box.sweep(minute(5))
    assert await world.db.traces.count_documents({}) == 1
    monkeypatch.delattr(outbox, "fold_event")
    await box.receive(batch)
    assert await settled(world.db)


async def test_an_unlisted_batch_is_never_folded_and_goes_once_it_is_passed_or_old(world):
    task, box = await world.task("prices"), Outbox(world.db)
    for token in (1, 2):
        await world.commit(event(task, token, [sent("a")]), listed=False)
    await box.sweep(minute(1))
    assert [batch["token"] async for batch in world.db.outbox.find()] == [2]
    await box.sweep(START + timedelta(days=2))
    assert await settled(world.db)
    assert await world.db.traces.count_documents({}) == 0


async def test_a_broken_batch_backs_off_and_holds_up_no_other(world):
    task, box = await world.task("prices"), Outbox(world.db)
    await world.commit(event(task, 1, [sent("a")]), body=b"broken")
    await world.commit(event(task, 2, [sent("b")]), publish_at=minute(1))
    for now in (minute(1), minute(1), minute(2)):
        await box.sweep(now)
    assert [stored["key"] async for stored in world.db.traces.find()] == ["b"]
    assert (await world.db.outbox.find_one())["publish_at"] == minute(2) + timedelta(seconds=20)


async def test_a_parked_batch_leaves_the_list_once_any_replica_has_folded_it(world):
    task = await world.task("prices")
    folded, waiting = event(task, 1, [sent("a")]), event(task, 2, [sent("b")])
    for batch in (folded, waiting):
        await world.commit(batch)
        await park(world.db, batch.topic, "tracer", batch.encode(), KeyError("read"))
    await Outbox(world.db).receive(folded)
    await Outbox(world.db).sweep(START - timedelta(days=1))
    assert await world.db.parked.distinct("batch_id") == [waiting.id]
