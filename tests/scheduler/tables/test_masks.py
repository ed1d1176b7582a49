"""A mask that is added later, and what earlier runs have stored."""

import json

import pytest

from syncline_common.security.masks import WITHHELD
from syncline_common.specs.tables import Tables
from syncline_tracer import lists
from syncline_tracer.scopes import Selection
from tests.scheduler.shop import apply, get

SHOP = """
    create table people (id integer primary key, mail text, age text);
    insert into people values (1, 'ada@x', '36'), (2, 'bob@x', 'bob@x');
    create table towns (id integer primary key, mail text); insert into towns values (1, 'hall@x')
"""


async def listed(copy, run, listing):
    return (await get(copy.client, f"/v1/runs/{run['id']}/{listing}"))["items"]


async def test_earlier_runs_no_longer_show_values(copying):
    copy = copying()
    copy.shop.run(SHOP)
    copy.warehouse.run("create table people (id integer primary key, mail text, age integer)")
    ends = {
        "source": {"channel": "shop", "object": "people"},
        "destination": {"channel": "warehouse", "object": "people"},
    }

    async def save(**keys):
        task = {"id": "copy", "key": "id", "debug": True} | ends | keys
        await apply(copy.client, task, channels=copy.channels.values())

    await save()
    dry, real = await copy.run(dry_run=True), await copy.run()
    copy.warehouse.run("update people set mail = 'eve@x'")
    verified = await copy.finish((await copy.client.post("/v1/tasks/copy/verify")).json()["id"])

    async def shown():
        lists = [(dry, "preview"), (real, "failures"), (real, "samples"), (verified, "differences")]
        return [await listed(copy, run, listing) for run, listing in lists]

    before = await shown()
    assert all("@x" in json.dumps(items) for items in before)
    await save(max_attempts=9)
    assert await shown() == before

    await save(mask=["mail", "age"])
    preview, failures, _, differences = after = await shown()
    assert "@x" not in json.dumps(after) + (await copy.client.get(f"/v1/runs/{verified['id']}/differences.csv")).text
    assert (preview[0]["key"], preview[0]["action"]) == ("1", "create")
    assert [(each["key"], each["field"], each["message"]) for each in failures] == [("2", "age", WITHHELD)]
    assert differences[0]["fields"] == [{"field": "mail", "expected": "***", "found": "***"}]

    later = await copy.run(full=True)
    await save(mask=["AGE"])
    assert (await listed(copy, later, "failures"))[0]["value"].startswith("masked:")


async def test_a_row_without_a_key_is_hidden_until_a_run_meets_it_again(copying):
    copy = copying()
    copy.shop.run("create table people (id integer, mail text); insert into people values (null, 'ada@x'), (2, 'b')")
    destination = {"channel": "warehouse", "object": "people", "create_table": True}
    task = {"id": "copy", "key": "id", "source": {"channel": "shop", "object": "people"}, "destination": destination}

    async def is_hidden():
        [row] = (await lists.list_failures(copy.runtime.db, Selection("default"))).items
        return row.message == WITHHELD

    await apply(copy.client, task, channels=copy.channels.values())
    await copy.run()
    assert not await is_hidden()
    await apply(copy.client, task | {"mask": "mail"}, channels=copy.channels.values())
    assert await is_hidden()
    await copy.run()
    assert not await is_hidden()


async def test_a_table_is_masked_before_its_next_run(copying):
    copy = copying()
    copy.shop.run(SHOP)
    await copy.task()
    dry = await copy.run(dry_run=True)
    await copy.run()
    await copy.fold()
    await copy.task(objects={"People": {"mask": ["mail", "age"]}})

    traces = await lists.list_traces(copy.runtime.db, Selection("default", mask_key="key"))
    for shown in (json.dumps(await listed(copy, dry, "preview")), traces.model_dump_json()):
        assert ("ada@x" in shown, "bob@x" in shown, "hall@x" in shown) == (False, False, True)


@pytest.mark.parametrize(
    ("given", "table", "masked"),
    [
        (["People"], "people", True),
        (["public.people"], "people", True),
        (["people"], "people.csv.gz", True),
        (["people"], "people_old", False),
        (["people"], "archive.people", False),
        (["People", "people"], "people", False),
    ],
)
def test_a_table_has_the_mask_of_its_own_rules(given, table, masked):
    ends = {"source": {"channel": "a", "objects": "*"}, "destination": {"channel": "b"}}
    objects = {name: {} for name in given} | {given[0]: {"mask": "mail"}}
    assert Tables(id="copy", objects=objects, **ends).mask_of(table) == ["mail"] * masked
