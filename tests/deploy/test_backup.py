import zipfile
from contextlib import closing
from datetime import timedelta

import pytest

from syncline.errors import CommandError
from syncline.operations import backup
from syncline.operations.archive import verified
from syncline.operations.backup import back_up
from syncline.operations.restore import restore
from syncline_common.stores import migrations, mongo
from syncline_common.time import clock
from syncline_scheduler.catalog.journal import open_journal
from tests.deploy.shop import Shop, price_list
from tests.deploy.syncing import running
from tests.servers import databases
from tests.servers.settings import settings_on
from tests.waiting import eventually_async

QUICK = {"sweep_every": timedelta(milliseconds=100)}


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


@pytest.fixture
def elsewhere(mongo_server, redis_url):
    with databases.in_mongo(mongo_server) as url:
        yield settings_on(url, redis_url, **QUICK)


@pytest.fixture
async def empty(elsewhere):
    db = mongo.connect(elsewhere.mongo_url.get_secret_value())
    with closing(db.client):
        yield db


@pytest.fixture
async def small(runtime, tmp_path):
    await runtime.db.tokens.insert_many([{"workspace": "default", "id": f"token-{n}"} for n in range(50)])
    await back_up(runtime.db, tmp_path / "small.zip")
    return tmp_path / "small.zip"


async def restore_from(path, db):
    with verified(path) as archive:
        await restore(db, archive)


def before(monkeypatch, collection, action):
    """Lets the database move on once, just before the backup reads this collection."""
    add, waiting = backup._Copy._add, [action]

    async def add_later(copy, name, documents):
        if name == collection and waiting:
            await waiting.pop()()
        await add(copy, name, documents)

    monkeypatch.setattr(backup._Copy, "_add", add_later)


async def test_the_run_after_a_restore_writes_nothing(settings, elsewhere, empty, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("SYNCLINE_REPUBLISH_AFTER", "1s")
    shop.offer(price_list(30, 10))
    # Without a tracer, every outcome is still in the outbox.
    async with running(settings, ["scheduler", "executor"]) as first:
        await first.call("POST", "apply", json=shop.project(chunk_size=10))
        assert await first.run() == {"read": 30, "created": 30}
        await back_up(first.db, tmp_path / "backup.zip")
    assert (tmp_path / "backup.zip").stat().st_mode & 0o777 == 0o600
    await restore_from(tmp_path / "backup.zip", empty)
    untouched = (shop.folder / "shop.db").read_bytes()
    async with running(elsewhere) as second:
        assert await second.run() == {"read": 30, "neutral": 30, "matching": 30}
        assert await second.traced_prices() == price_list(30, 10)
    assert (shop.folder / "shop.db").read_bytes() == untouched


async def test_a_backup_is_whole_although_a_run_replaces_the_ledger_meanwhile(
    settings, elsewhere, empty, shop, tmp_path, monkeypatch
):
    shop.offer(price_list(30, 10))
    async with running(settings) as first:
        await first.call("POST", "apply", json=shop.project())
        await first.run()

        async def move_on():
            shop.offer(price_list(30, 11))
            await first.run()
            await first.traced_prices()
            await first.db.ledger_segments.update_many({}, {"$currentDate": {"replaced_at": True}})

        before(monkeypatch, "ledger_segments", move_on)
        await back_up(first.db, tmp_path / "backup.zip")
    await restore_from(tmp_path / "backup.zip", empty)
    assert await empty.ledger_segments.distinct("replaced_at") == [None]
    shop.offer(price_list(30, 12))
    async with running(elsewhere) as second:
        assert await second.run() == {"read": 30, "modified": 30, "excused": 30}
        assert await second.traced_prices() == shop.prices() == price_list(30, 12)


async def test_a_save_during_the_backup_makes_it_start_again(settings, empty, shop, tmp_path, monkeypatch):
    monkeypatch.setattr(backup, "PAUSE_SECONDS", 0)
    async with running(settings, ["scheduler"]) as first:
        before(monkeypatch, "runs", lambda: first.call("POST", "apply", json=shop.project()))
        manifest = await back_up(first.db, tmp_path / "backup.zip")
    assert (manifest.documents["tasks"], manifest.documents["channels"]) == (1, 2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup.zip", "shop"]


async def test_nothing_is_copied_while_a_save_is_under_way(runtime, tmp_path, monkeypatch):
    monkeypatch.setattr(backup, "PAUSE_SECONDS", 0)
    async with open_journal(runtime.db, "default"):
        with pytest.raises(CommandError, match="were saved during each"):
            await back_up(runtime.db, tmp_path / "backup.zip")
    assert list(tmp_path.iterdir()) == []


async def test_runs_that_were_running_are_queued_again(settings, empty, shop, tmp_path):
    async with running(settings, ["scheduler"]) as first:
        await first.call("POST", "apply", json=shop.project())
        await first.start_run()
    with closing(mongo.connect(settings.mongo_url.get_secret_value()).client) as client:
        db = client.get_default_database()
        await db.runs.update_one({}, [{"$set": {"status": "running", "token": 1, "lease_until": "$$NOW"}}])
        await back_up(db, tmp_path / "backup.zip")
    await restore_from(tmp_path / "backup.zip", empty)
    assert [(run["status"], run["token"]) async for run in empty.runs.find()] == [("queued", None)]


async def test_a_job_that_moved_on_during_the_backup_starts_that_step_again(
    settings, elsewhere, empty, shop, tmp_path, monkeypatch
):
    shop.offer(price_list(3, 10))
    project = shop.project()
    project["tasks"].append({"id": "twice", "steps": [{"invoke": "prices"}, {"invoke": "prices"}]})
    async with running(settings.model_copy(update=QUICK), ["scheduler"]) as first:
        await first.call("POST", "apply", json=project)
        job = (await first.call("POST", "tasks/twice/runs", json={}))["id"]
        step = await eventually_async(lambda: first.db.runs.find_one({"parent.run_id": job}))

        async def end_the_first_step():
            ended = {"status": "success", "started_at": clock.now(), "ended_at": clock.now()}
            await first.db.runs.update_one({"_id": step["_id"]}, {"$set": ended})
            await eventually_async(lambda: first.db.runs.find_one({"job.steps": {"$size": 2}}))

        before(monkeypatch, "runs", end_the_first_step)
        assert (await back_up(first.db, tmp_path / "backup.zip")).documents["runs"] == 2
    await restore_from(tmp_path / "backup.zip", empty)
    async with running(elsewhere, ["scheduler", "executor"]) as second:
        assert await second.ended(job) == {"read": 3, "created": 3}


async def test_a_collection_without_a_store_is_copied_as_it_is(runtime, empty, tmp_path):
    await runtime.db.notes.insert_one({"_id": 1, "text": "the operator's own"})
    await back_up(runtime.db, tmp_path / "backup.zip")
    await restore_from(tmp_path / "backup.zip", empty)
    assert await empty.notes.find().to_list() == [{"_id": 1, "text": "the operator's own"}]


async def test_a_database_in_use_is_never_overwritten(runtime, small):
    with pytest.raises(CommandError, match="is not empty"):
        await restore_from(small, runtime.db)


async def test_a_damaged_file_is_refused_before_anything_is_written(small, empty):
    whole = small.read_bytes()
    with zipfile.ZipFile(small) as file:
        inside = file.getinfo("tokens.bson").header_offset + 100
    for damaged in (b"", b"text", whole[: len(whole) // 2], whole[:inside] + b"\0\0\0\0" + whole[inside + 4 :]):
        small.write_bytes(damaged)
        with pytest.raises(CommandError, match="is damaged"):
            await restore_from(small, empty)
    assert await empty.list_collection_names() == []


async def test_a_newer_releases_backup_is_refused(small, empty):
    with verified(small) as archive, pytest.raises(CommandError, match="from a newer Syncline"):
        archive.manifest.version += 1
        await restore(empty, archive)


async def test_nothing_starts_on_half_a_restore_and_it_can_be_run_again(small, empty):
    with verified(small) as archive, pytest.raises(KeyError):
        archive.manifest.documents["not in the file"] = 1
        await restore(empty, archive)
    with pytest.raises(migrations.UnusableData, match="has not finished"):
        await migrations.migrate(empty)
    await restore_from(small, empty)
    assert await empty.tokens.count_documents({}) == 50
    await migrations.migrate(empty)


async def test_a_wrong_database_name_gives_no_empty_backup(empty, tmp_path):
    with pytest.raises(CommandError, match="holds no Syncline"):
        await back_up(empty, tmp_path / "backup.zip")
