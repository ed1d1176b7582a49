from syncline_common.stores.schema_changes import SchemaChange
from tests.scheduler.notify import receivers
from tests.scheduler.notify.test_notifying import passes, ran, set_up
from tests.scheduler.shop import get


def change(kind, state):
    return SchemaChange(
        table="products", kind=kind, message="qty\nis new.", statements=["ALTER"], state=state
    ).model_dump()


async def test_each_schema_change_is_told_and_one_that_waits_only_once(client, runtime):
    with receivers.webhook() as hook:
        await set_up(client, ops={"webhook": {"url": hook.url}, "events": ["schema_change"]})
        waiting = {"status": "failed", "schema_changes": [change("incompatible", "needed")]}
        quiet = {"schema_changes": [change("not_copied", "done"), change("changed", "postponed")]}
        for ending in (quiet, waiting, waiting, {"schema_changes": [change("added", "done")]}, {}):
            last = await ran(client, **ending)
            await passes(runtime)
        told = hook.bodies
    assert [each["subject"] for each in told] == [
        "[Syncline] prices needs a schema change",
        "[Syncline] prices has changed its destination's schema",
    ]
    assert "products: qty is new." in told[1]["text"]
    assert told[1]["run"]["schema_changes"] == [change("added", "done") | {"statements": []}]
    assert (await get(client, f"/v1/runs/{told[1]['run']['id']}"))["schema_changes"] == [change("added", "done")]
    assert (await get(client, f"/v1/runs/{last}"))["schema_changes"] == []
