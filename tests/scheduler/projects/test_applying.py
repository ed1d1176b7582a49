"""A PUT or a DELETE stands for the console, and `apply` for a project's files."""

import json

import bson
import pytest

from tests.scheduler.shop import PRICES, SHOP, SUPPLIER, apply, get, set_head

RULE = {"email": "ops@example.com"}
JOB = {"id": "night", "steps": [{"invoke": "prices"}]}
ERP = {"id": "erp", "type": "files", "url": "sftp://me@erp.example/in", "password": "canary-1"}


async def put(client, path, body, expect=(200, 201)):
    reply = await client.put(f"/v1/{path}", json=body)
    assert reply.status_code in expect, reply.text
    return reply.json()


async def post(client, path, expect=200, **body):
    reply = await client.post(f"/v1/{path}", json=body)
    assert reply.status_code == expect, reply.text
    return reply.json()


async def ids(client, path):
    return [item["id"] for item in (await get(client, f"/v1/{path}"))["items"]]


def kept(applied):
    return {(each["kind"], each["id"]): each["why"] for each in applied["kept"]}


async def test_edits_and_deletions_outlast_an_apply_until_it_is_forced(client):
    files = (PRICES, PRICES | {"id": "old"})
    settings = {"timezone": "Asia/Tokyo", "notifications": {"ops": RULE, "gone": RULE}}
    await apply(client, *files, workspace=settings)
    await put(client, "tasks/prices", PRICES | {"retries": 9})
    await put(client, "channels/shop", SHOP | {"name": "The shop"})
    await put(client, "notifications/rules/ops", {"email": "new@example.com"})
    await put(client, "notifications/rules/own", RULE)
    await client.delete("/v1/notifications/rules/gone")
    await client.delete("/v1/tasks/old")

    again = await apply(client, *files, workspace=settings)
    assert kept(again) == {
        **dict.fromkeys([("task", "prices"), ("channel", "shop"), ("rule", "ops")], "edited"),
        **dict.fromkeys([("task", "old"), ("rule", "gone")], "deleted"),
    }
    assert (again["workspace"], await ids(client, "tasks")) == ("unchanged", ["prices"])
    marked = {
        item["id"]: item["differs_from_file"]
        for path in ("tasks", "channels", "notifications/rules")
        for item in (await get(client, f"/v1/{path}"))["items"]
    }
    assert marked == {"prices": ["retries"], "shop": ["name"], "supplier": [], "ops": ["email"], "own": []}

    assert (await apply(client, *files, workspace=settings, force=True))["kept"] == []
    assert await ids(client, "tasks") == ["old", "prices"]
    assert await ids(client, "notifications/rules") == ["gone", "ops", "own"]
    task = await get(client, "/v1/tasks/prices")
    assert ("retries" in task["spec"], task["differs_from_file"]) == (False, [])


async def test_edited_settings_stay_while_a_changed_rule_is_taken(client):
    await apply(client, workspace={"timezone": "Asia/Tokyo"})
    await apply(client, workspace={"timezone": "Europe/Oslo"}, edit=True)
    applied = await apply(client, workspace={"timezone": "Asia/Tokyo", "notifications": {"ops": RULE}})
    spec = (await get(client, "/v1/workspace"))["spec"]
    assert (spec["timezone"], list(spec["notifications"])) == ("Europe/Oslo", ["ops"])
    assert kept(applied) == {("settings", "syncline.yaml"): "edited"}


async def test_if_both_have_changed_the_difference_is_shown_and_nothing_is_saved(client):
    await apply(client, PRICES)
    await put(client, "tasks/prices", PRICES | {"retries": 9})
    refused = await apply(client, PRICES | {"retries": 1}, PRICES | {"id": "new"}, expect=409)
    assert refused["errors"][0] == {
        "path": ["tasks", "prices", "retries"],
        "message": "changed in the file and in the console. Saved: 9. The file: 1",
    }
    assert await ids(client, "tasks") == ["prices"]
    shown = await apply(client, PRICES | {"retries": 1}, force=True, diff=True, dry_run=True)
    assert shown["differences"] == [{"kind": "task", "id": "prices", "path": ["retries"], "saved": 9, "file": 1}]
    await apply(client, PRICES | {"id": "costs", "renamed_from": "prices"}, expect=409)
    assert (await get(client, "/v1/tasks/prices"))["spec"]["retries"] == 9


async def test_pruning_spares_what_the_console_made_even_when_forced(client):
    await apply(client, PRICES, workspace={"notifications": {"ops": RULE}})
    await put(client, "tasks/own", PRICES | {"id": "own"})
    await put(client, "channels/erp", ERP)
    await put(client, "notifications/rules/own", RULE)
    pruned = await apply(client, workspace={}, prune=True, force=True)
    assert (pruned["tasks"]["archived"], pruned["channels"]["archived"]) == (["prices"], [])
    assert kept(pruned) == dict.fromkeys([("task", "own"), ("channel", "erp"), ("rule", "own")], "no_file")
    assert await ids(client, "notifications/rules") == ["own"]
    refused = await apply(client, channels=[SHOP], prune=True, expect=409)
    assert 'the channel "supplier" is still needed: "own" uses it' in refused["detail"]


async def test_what_an_earlier_release_saved_is_adopted_if_alike_and_else_left_alone(client, db):
    tasks = [PRICES | {"id": name} for name in ("alike", "edited", "fileless")]
    await apply(client, *tasks, workspace={"timezone": "Asia/Tokyo", "notifications": {"own": RULE}})
    await put(client, "tasks/edited", tasks[1] | {"retries": 9})
    await db.applied_files.delete_many({})

    refused = await apply(client, *tasks[:2], expect=409)
    assert [fault["path"] for fault in refused["errors"]] == [["tasks", "edited", "retries"], []]
    await apply(client, tasks[0], workspace={"timezone": "Asia/Tokyo"}, prune=True)
    assert await ids(client, "tasks") == ["alike", "edited", "fileless"]
    assert await ids(client, "notifications/rules") == ["own"]
    assert (await apply(client, tasks[0] | {"retries": 1}))["tasks"]["changed"] == ["alike"]


async def test_a_deleted_objects_id_is_free_once_its_file_is_gone_too(client):
    await apply(client, PRICES, folder="/srv/one")
    await client.delete("/v1/tasks/prices")
    await apply(client, folder="/srv/another")
    assert "was deleted in the console" in (await apply(client, PRICES, JOB, expect=422))["detail"]
    await apply(client, folder="/srv/one")
    assert (await apply(client, PRICES))["tasks"]["created"] == ["prices"]


async def test_a_published_draft_counts_as_its_files_and_a_draft_undoes_no_edit(client):
    await apply(client, PRICES)
    await apply(client, PRICES | {"retries": 9}, draft=True)
    assert (await post(client, "tasks/prices/publish"))["differs_from_file"] == []
    assert (await apply(client, PRICES))["tasks"]["changed"] == ["prices"]
    await put(client, "tasks/prices", PRICES | {"retries": 1})
    await apply(client, PRICES, draft=True)
    assert (await get(client, "/v1/tasks/prices"))["draft"] is None


async def test_no_credential_is_in_a_difference_a_pull_an_export_or_the_memory(client, db):
    def project(secret):
        hook = {"schedule": "webhook", "webhook": {"verify": {"header": "X-Mac"}, "secret": secret}}
        rules = {"chat": {"webhook": {"url": f"https://chat.example/{secret}"}}}
        channels = [SUPPLIER, SHOP, ERP | {"password": secret, "development": {"password": f"{secret}-dev"}}]
        return {"workspace": {"notifications": rules}, "channels": channels, "tasks": [PRICES | hook]}

    replies = [await post(client, "apply", **project("canary-1"), diff=True)]
    await post(client, "apply", **project("canary-2"), edit=True)
    replies += [
        await post(client, "apply", **project("canary-3"), expect=409),
        await post(client, "apply", **project("canary-3"), diff=True, force=True, dry_run=True),
        await post(client, "pull", **project("canary-1")),
        await post(client, "export"),
    ]
    assert len(replies[2]["differences"]) == 4
    assert replies[-1]["variables"] == [
        "CHAT_WEBHOOK_URL",
        "ERP_PASSWORD",
        "ERP_DEVELOPMENT_PASSWORD",
        "PRICES_WEBHOOK_SECRET",
    ]
    assert "canary" not in json.dumps(replies) and "\\u0000" not in json.dumps(replies)
    for name in await db.list_collection_names():
        assert not [stored async for stored in db[name].find() if b"canary" in bson.encode(stored)]


@pytest.mark.parametrize(
    ("user", "said"),
    [
        (JOB, '"night" invokes it'),
        (PRICES | {"id": "later", "depends_on": "prices"}, '"later" depends on it'),
        (PRICES | {"id": "lines", "record": "line", "mapping": {"sku": "sku", "a": "ref('product', sku)"}}, "refers"),
    ],
)
async def test_a_task_that_another_needs_is_neither_deleted_nor_pruned_and_is_exported_with_it(client, user, said):
    await apply(client, PRICES | {"record": "product"}, PRICES | {"id": "unrelated", "record": "other"})
    await put(client, f"tasks/{user['id']}", user)
    refused = await client.delete("/v1/tasks/prices")
    assert (refused.status_code, said in refused.json()["detail"]) == (409, True)
    assert said in (await apply(client, prune=True, expect=409))["detail"]
    exported = await post(client, "export", tasks=[user["id"]])
    assert (set(exported["tasks"]), list(exported["channels"])) == ({"prices", user["id"]}, ["shop", "supplier"])
    for name in (user["id"], "prices"):
        assert (await client.delete(f"/v1/tasks/{name}")).status_code == 204


async def test_deleting_a_channel_with_its_tasks_breaks_no_job(client):
    await apply(client, PRICES, JOB)
    assert (await client.delete("/v1/channels/shop?cascade=true")).status_code == 409


@pytest.fixture
def move_to(client, runtime):
    def move_to(folder):
        settings = runtime.settings.model_copy(update={"project_folder": folder})
        client.app.state.runtime = type(runtime)(**vars(runtime) | {"settings": settings})

    return move_to


async def test_relative_paths_start_at_the_project(client):
    await apply(client, channels=[SHOP | {"url": "./a.db", "development": {"url": "b.db"}}], folder="/srv/one")
    shop = await get(client, "/v1/channels/shop")
    assert (shop["settings"]["url"], shop["development"]["url"]) == ("/srv/one/a.db", "/srv/one/b.db")


async def test_the_same_relative_path_is_the_same_address(client, db, move_to, tmp_path):
    channels = [SUPPLIER, SHOP | {"url": "./shop.db"}]
    move_to(tmp_path / "one")
    await apply(client, PRICES, channels=[SUPPLIER, SHOP | {"url": str(tmp_path / "one/shop.db")}])
    await set_head(db, written=True)
    assert (await put(client, "channels/shop", channels[1]))["differs_from_file"] == []
    await apply(client, PRICES, channels=channels, folder=str(tmp_path / "one"))
    elsewhere = await post(client, "export", folder=str(tmp_path))
    assert elsewhere["channels"]["shop"]["url"] == "./one/shop.db"

    move_to(tmp_path / "two")
    await apply(client, PRICES, channels=[SUPPLIER, channels[1] | {"name": "Moved"}], folder=str(tmp_path / "two"))
    await apply(client, PRICES, channels=channels, folder=str(tmp_path / "three"), expect=409)
