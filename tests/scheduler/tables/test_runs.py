"""What becomes of a task of many tables, and of its runs, under all that can be done to a task."""

from datetime import timedelta

import pytest

from syncline_common.stores.runs import Runs
from syncline_common.stores.store import Snapshot
from syncline_common.time import clock
from syncline_scheduler.catalog.deletion import revisit_tombstones
from syncline_scheduler.runs.rescuer import rescue_lapsed
from syncline_scheduler.schedules.timer import fire_due
from syncline_tracer import lists
from syncline_tracer.scopes import Selection
from tests.scheduler.shop import apply, get, start

TABLES = """
    create table customers (id integer primary key, name text);
    create table orders (id integer primary key, customer integer references customers (id));
    create table products (id integer primary key, price integer);
    insert into customers values (1, 'Ada'); insert into orders values (10, 1);
    insert into products values (5, 1), (6, 2)
"""


@pytest.fixture
async def copy(copying):
    made = copying()
    made.shop.run(TABLES)
    await made.task()
    return made


async def until(copy, place):
    while place not in copy.passes:
        assert await copy.work()


async def test_a_failed_table_stops_only_those_that_refer_to_it_and_not_the_schedule(copy):
    await copy.task(objects={"customers": {"where": "nickname = 'x'"}}, schedule={"every": "10m"})
    await fire_due(copy.runtime, clock.now() + timedelta(minutes=11))
    run = await copy.finish(copy.db.runs.find_one()["_id"])
    assert await copy.statuses(run) == {"customers": "failed", "orders": "skipped", "products": "success"}
    assert run["tables"] == {"stage": "writing", "total": 3, "done": 3, "unchanged": 0, "failed": 1, "skipped": 1}
    assert (run["status"], run["counts"]["created"], run["error"]["code"]) == ("failed", 2, "invalid_task")
    assert "customers: where uses" in run["error"]["message"]
    assert copy.db.tasks.find_one({"id": "copy"})["retry_at"] is None


async def test_tables_that_do_not_depend_on_each_other_run_side_by_side_and_a_lost_one_is_rescued(copy):
    run_id = await start(copy.client, "copy")
    await copy.work()
    first, second = await copy.claim(), await copy.claim()
    assert {first.run.parent.place, second.run.parent.place} == {"1+customers", "1+products"}
    assert await copy.claim() is None
    assert (await copy.statuses({"id": run_id})) == {"customers": "running", "orders": "pending", "products": "running"}

    await first.end(copy._execute(first))
    copy.db.runs.update_one({"_id": second.run.id}, {"$set": {"lease_until": clock.now() - timedelta(seconds=1)}})
    await rescue_lapsed(copy.runtime, clock.now(), 3)
    run = await copy.finish(run_id)
    assert (run["status"], run["counts"]["created"]) == ("success", 4)
    assert set(copy.passes) == {second.run.parent.place, "1+orders"}


async def test_a_pause_holds_the_tables_that_are_left_and_a_cancel_ends_them(copy):
    run_id = await start(copy.client, "copy")
    await until(copy, "1+customers")
    assert (await copy.client.post("/v1/tasks/copy/pause")).status_code < 300
    assert not await copy.work()
    copied = [run async for run in Runs(copy.runtime.db).for_backup(Snapshot(clock.now(), [], []))]
    assert [run["status"] for run in copied if run["_id"] == run_id] == ["running"]

    await copy.client.post(f"/v1/runs/{run_id}/cancel")
    run = await copy.finish(run_id)
    statuses = await copy.statuses(run)
    assert (run["status"], statuses["customers"], statuses["orders"]) == ("cancelled", "success", "cancelled")


async def test_a_dry_run_shows_every_table_and_a_repeat_removes_only_what_it_showed(copy):
    dry = await copy.run(dry_run=True)
    preview = await get(copy.client, f"/v1/runs/{dry['id']}/preview", limit=3)
    rest = await get(copy.client, f"/v1/runs/{dry['id']}/preview", cursor=preview["next"])
    assert sorted(each["table"] for each in preview["items"] + rest["items"]) == [
        "customers",
        "orders",
        *["products"] * 2,
    ]
    assert copy.warehouse.rows("select name from sqlite_master") == []
    assert dry["warnings"] == []

    await copy.did()
    dry = await copy.run(dry_run=True)
    copy.shop.run("delete from products where id = 5")
    assert "did not show" in (await copy.run(repeat=dry["id"]))["error"]["message"]


async def test_failures_are_the_tables_own_and_can_be_listed_and_retried_for_the_whole_task(copy):
    await copy.task(objects={"products": {"checks": ["price > 1"]}})
    run = await copy.run()
    await copy.fold()
    [failed] = (await get(copy.client, f"/v1/runs/{run['id']}/failures"))["items"]
    [listed] = (await lists.list_failures(copy.runtime.db, Selection("default", task="copy"))).items
    assert (run["status"], failed["table"], listed.task, listed.key) == (
        "partial_success",
        "products",
        "copy.products",
        "5",
    )

    by_key = await copy.client.post("/v1/tasks/copy/failures/retry", json={"keys": ["5"]})
    assert (by_key.status_code, "copy.customers" in by_key.text) == (409, True)
    await copy.task()
    stale = await copy.client.post("/v1/tasks/copy.products/runs")
    assert (stale.status_code, "latest edits" in stale.text) == (409, True)
    retry = (await copy.client.post("/v1/tasks/copy/failures/retry", json={"all": True})).json()
    assert retry["tasks"] == ["copy.products"]
    assert (await copy.finish(retry["runs"][0]))["counts"]["created"] == 1
    assert (await copy.run("copy.products"))["status"] == "success"


async def test_tables_are_no_part_of_the_project_and_their_runs_count_once(copy):
    await copy.did()
    client = copy.client
    assert [task["id"] for task in (await get(client, "/v1/tasks"))["items"]] == ["copy"]
    tables = (await get(client, "/v1/tasks/copy/tables"))["items"]
    assert (tables[0]["id"], tables[0]["status"]) == ("copy.customers", "success")
    runs = await get(client, "/v1/runs")
    assert (len(runs["items"]), runs["totals"]["records_through"]) == (1, 4)
    assert sum(period["created"] for period in (await get(client, "/v1/activity"))["items"]) == 4
    assert (await copy.task(options={"prune": True}))["tasks"] == {
        "created": [],
        "changed": [],
        "unchanged": ["copy"],
        "archived": [],
    }
    refused = await client.put("/v1/tasks/copy.orders", json=tables[0]["spec"] | {"id": "copy.orders"})
    assert (refused.status_code, "under objects.orders" in refused.text) == (409, True)


async def test_tables_follow_a_rename_an_exclusion_an_archive_and_a_deletion(copy):
    await copy.did()
    assert "destination.prefix cannot change" in str(await copy.task(destination={"prefix": "x"}, expect=409))
    await copy.task({"exclude": "products"}, id="mirror", renamed_from="copy")
    assert (await get(copy.client, "/v1/tasks/mirror.orders"))["written"]
    run = await copy.run("mirror")
    assert (run["counts"]["created"], run["warnings"]) == (0, ["mirror.products is no longer copied. products stays."])
    assert (await get(copy.client, "/v1/tasks/mirror.products"))["archived"]

    await apply(copy.client, channels=copy.channels.values(), prune=True)
    assert copy.db.tasks.count_documents({"archived": False}) == 0
    assert (await copy.client.delete("/v1/tasks/mirror")).status_code == 204
    await revisit_tombstones(copy.runtime.db, clock.now())
    names = ("tasks", "runs", "run_tables", "ledger_heads", "ledger_segments", "counters")
    assert {name: copy.db[name].count_documents({}) for name in names} == dict.fromkeys(names, 0)


async def test_a_table_that_comes_or_goes_can_wait_for_a_person(copy):
    await copy.task(on_schema_change="fail")
    await copy.did()
    copy.shop.run("alter table products rename to articles")
    run = await copy.run()
    assert run["error"]["code"] == "schema_changed"
    assert [name for name, status in (await copy.statuses(run)).items() if status == "failed"] == [
        "articles",
        "products",
    ]
    assert (await copy.did(allow_changes=True), await copy.did()) == ({"created": 2}, {})


async def test_a_tables_own_rule_is_an_edit_that_a_pull_gives_even_if_it_is_a_transfers_default(copy):
    file = (await get(copy.client, "/v1/tasks/copy"))["spec"]
    edited = file | {"objects": {"orders": {"on_missing": "keep"}}}
    assert (await copy.client.put("/v1/tasks/copy", json=edited)).json()["differs_from_file"]
    pulled = await copy.client.post("/v1/pull", json={"channels": list(copy.channels.values()), "tasks": [file]})
    assert [change["content"]["objects"] for change in pulled.json()["changes"]] == [edited["objects"]]


async def test_a_job_passes_its_parameters_to_the_tables_and_counts_their_records(copy):
    await copy.task(on_missing="keep", params={"least": 0}, objects={"products": {"where": "price > {{ least }}"}})
    await apply(
        copy.client,
        {"id": "nightly", "steps": [{"assign": {"least": 1}}, {"invoke": "copy", "pass_params": True}]},
        channels=[],
    )
    assert await copy.did(task="nightly") == {"created": 3}


async def test_a_moved_destination_asks_about_the_links_of_all_tables(copy, tmp_path):
    await copy.did()
    copy.warehouse.url = copy.channels["warehouse"]["url"] = str(tmp_path / "other.db")
    copy.warehouse.run("vacuum")
    assert "holds the links of: copy" in str(await copy.task(expect=409))
    await copy.task(options={"drop_links": ["warehouse"]})
    assert await copy.did() == {"created": 4}


async def test_a_development_run_has_the_drafts_rules_and_leaves_production_alone(copy, tmp_path):
    await copy.did()
    real, copy.warehouse.url = copy.warehouse.url, str(tmp_path / "sandbox.db")
    copy.warehouse.run("vacuum")
    copy.channels["warehouse"]["development"] = {"url": copy.warehouse.url}
    await copy.task(objects={"products": {"where": "price > 1"}}, options={"draft": True})
    assert await copy.did(mode="development") == {"created": 3}
    assert (await copy.did(), copy.passes) == ({}, [])
    copy.warehouse.url = real
    copy.assert_equal("products")


@pytest.mark.parametrize(
    ("keys", "path", "message"),
    [
        ({"mask": ["iban"]}, "", 'Put it under "objects"'),
        ({"source": {"object": "a"}}, "source.object", "not a key here"),
        ({"source": {"delimiter": ";"}}, "source.delimiter", "a sqlite channel does not take"),
        ({"destination": {"schema": "raw"}}, "destination.schema", "has no schemas"),
        ({"objects": {"a": {"maks": []}}}, "objects.a.maks", 'Did you mean "mask"'),
        ({"objects": {"a": {"schedule": "manual"}}}, "objects.a.schedule", "not a key here"),
        ({"objects": {"a": {"key": "id", "exclude_fields": "ID"}}}, "objects.a", "but the task uses it"),
        ({"objects": {"a": {"source": {"cursor": {"field": "at"}}}}}, "objects.a", "on_missing needs a complete read"),
        ({"objects": {"a": {"where": "day = {{ day }}"}}}, "objects.a.where", "is not declared"),
        ({"objects": {"a": {"where": "nonesuch(day)"}}}, "objects.a.where", "nonesuch"),
        ({"loop_by": "list", "loop_list": [1]}, "", "takes no loop"),
    ],
)
async def test_saving_names_the_place_of_a_fault(copying, keys, path, message):
    [fault] = (await copying().task(**keys, expect=422))["errors"]
    assert ".".join(map(str, fault["path"][2:])) == path
    assert message in fault["message"]
