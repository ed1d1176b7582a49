from contextlib import closing

import pytest
from pymongo.errors import OperationFailure

from syncline_common.service.app import open_runtime
from syncline_common.stores import mongo
from syncline_common.stores.counters import Counters
from syncline_common.stores.migrations import UnusableData, migrate


@pytest.fixture
async def db(mongo_url):
    database = mongo.connect(mongo_url)
    with closing(database.client):
        yield database


def noting(done, name, error=None):
    async def step(_db):
        done.append(name)
        if error:
            raise error

    return step


async def test_an_empty_database_starts_at_the_latest_version(db):
    done = []
    assert await migrate(db, [noting(done, "to 2")]) == (2, 2)
    assert done == []


async def test_steps_run_in_order_and_go_on_from_the_one_that_failed(db):
    await migrate(db, [])
    done = []
    with pytest.raises(OSError):
        await migrate(db, [noting(done, "to 2"), noting(done, "to 3", OSError())])
    steps = [noting(done, "to 2"), noting(done, "to 3"), noting(done, "to 4")]
    assert [await migrate(db, steps), await migrate(db, steps)] == [(2, 4), (4, 4)]
    assert done == ["to 2", "to 3", "to 3", "to 4"]


async def test_a_service_leaves_a_newer_releases_data_untouched(db, settings):
    await migrate(db, [noting([], "later")] * 99)
    with pytest.raises(UnusableData, match="version 100, from a newer Syncline"):
        async with open_runtime(settings):
            pass
    assert await db.list_collection_names() == ["installation"]


async def test_tokens_go_on_from_version_1_whose_executors_get_no_more(db):
    async def as_version_1(uid):
        await db.counters.update_one({"_id": uid}, {"$inc": {"token": 7}}, upsert=True)

    await migrate(db, [])
    await as_version_1("before")
    await migrate(db)
    with pytest.raises(OperationFailure):
        await as_version_1("before")
    await as_version_1("meanwhile")
    assert [await Counters(db).next_token("default", uid) for uid in ("before", "meanwhile", "new")] == [8, 8, 1]
    with pytest.raises(OperationFailure):
        await as_version_1("meanwhile")
