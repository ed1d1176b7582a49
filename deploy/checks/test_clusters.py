"""Syncline on a sharded MongoDB, and on a replica set that loses its primary."""

import asyncio
import os
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from urllib.parse import urlsplit

from pymongo import MongoClient

from syncline.operations.archive import verified
from syncline.operations.backup import back_up
from syncline.operations.restore import restore
from syncline.operations.setup import prepare
from syncline.stack.programs import MONGOD
from syncline_common.stores import mongo
from tests.deploy.shop import Shop, price_list
from tests.deploy.syncing import running
from tests.servers import native
from tests.servers.install import find
from tests.servers.ports import free_port, listens
from tests.servers.process import Process, scratch_folder
from tests.servers.settings import settings_on
from tests.waiting import eventually, eventually_async

QUICK = {"sweep_every": timedelta(seconds=1)}


@contextmanager
def replica_set(name, size, *options):
    """Gives what stops each member, by its address."""
    with ExitStack() as stack:
        members = {}
        for _ in range(size):
            member = stack.enter_context(ExitStack())
            members[urlsplit(member.enter_context(native.mongo(None, "--replSet", name, *options))).netloc] = member
        with MongoClient(next(iter(members)), directConnection=True) as client:
            listed = [{"_id": number, "host": host} for number, host in enumerate(members)]
            config = {"_id": name, "members": listed, "settings": {"electionTimeoutMillis": 3000}}
            client.admin.command("replSetInitiate", config)
            eventually(lambda: client.admin.command("hello").get("primary"), timeout=60)
        yield members


@contextmanager
def sharded_cluster():
    with ExitStack() as stack:
        [config] = stack.enter_context(replica_set("config", 1, "--configsvr"))
        folder, port = stack.enter_context(scratch_folder("mongos")), free_port()
        command = [find(MONGOD).with_name("mongos"), "--configdb", f"config/{config}", "--port", port]
        command += ["--bind_ip", "127.0.0.1", "--nounixsocket"]
        env = os.environ | {"GLIBC_TUNABLES": "glibc.pthread.rseq=1"}
        stack.enter_context(Process(command, folder / "mongos.log", env=env)).wait_until(lambda: listens(port))
        with MongoClient("127.0.0.1", port) as client:
            for name in ("one", "two"):
                [shard] = stack.enter_context(replica_set(name, 1, "--shardsvr"))
                client.admin.command("addShard", f"{name}/{shard}")
        yield f"mongodb://127.0.0.1:{port}"


async def set_up(settings):
    db = mongo.connect(settings.mongo_url.get_secret_value())
    with closing(db.client):
        return await prepare(db, settings, shard=True)


async def spread(db, collection):
    counts = db[collection].aggregate([{"$collStats": {"count": {}}}])
    return {each["shard"]: each["count"] async for each in counts}


async def test_a_sync_its_traces_and_its_backup_work_on_two_shards(redis_url, tmp_path):
    shop, prices = Shop(tmp_path / "shop"), price_list(4000, 10)
    with sharded_cluster() as url:
        first, second = (settings_on(f"{url}/{name}", redis_url, **QUICK) for name in ("first", "second"))
        assert await set_up(first) == await set_up(first)
        async with running(first) as syncline:
            shop.offer(prices)
            await syncline.call("POST", "apply", json=shop.project(chunk_size=200, on_missing="delete", debug=True))
            assert await syncline.run() == {"read": 4000, "created": 4000}
            prices |= price_list(1500, 11)
            shop.offer({key: price for key, price in prices.items() if key != "SKU-3999"})
            assert await syncline.run() == {"read": 3999, "modified": 1500, "removed": 1, "neutral": 2499}
            assert await syncline.traced_prices() == prices
            assert shop.prices() | {"SKU-3999": "10"} == prices
            [trace] = (await syncline.call("GET", "traces", params={"key": "SKU-7"}))["items"]
            assert [entry["written"]["price"] for entry in trace["history"]] == ["11", "10"]
            removed = await syncline.call("GET", "traces", params={"state": "removed"})
            assert [each["key"] for each in removed["items"]] == ["SKU-3999"]
            sharded = ("traces", "ledger_segments", "run_pages")
            spreads = {collection: await spread(syncline.db, collection) for collection in sharded}
            print(spreads)
            assert all(set(counts) == {"one", "two"} for counts in spreads.values())
            assert min(spreads["traces"].values()) > 1500
            await back_up(syncline.db, tmp_path / "backup.zip")
            (await syncline.http.delete("/v1/tasks/prices")).raise_for_status()
            assert [await syncline.db[collection].count_documents({}) for collection in sharded] == [0, 0, 0]

        await set_up(second)
        db = mongo.connect(second.mongo_url.get_secret_value())
        with closing(db.client), verified(tmp_path / "backup.zip") as archive:
            await restore(db, archive)
        async with running(second) as syncline:
            assert await syncline.run() == {"read": 3999, "neutral": 3999, "matching": 3999}
            assert await syncline.traced_prices() == prices


async def test_a_run_outlives_the_primary_of_a_replica_set(redis_url, tmp_path):
    shop, prices = Shop(tmp_path), price_list(6000, 10)
    shop.offer(prices)
    with replica_set("three", 3) as members:
        url = f"mongodb://{','.join(members)}/syncline?replicaSet=three&w=1"
        async with running(settings_on(url, redis_url, **QUICK)) as syncline:
            assert syncline.db.write_concern.document == {"w": "majority"}
            await syncline.call("POST", "apply", json=shop.project(chunk_size=50))
            primary, run_id = (await syncline.db.command("hello"))["primary"], await syncline.start_run()
            await eventually_async(lambda: syncline.db.runs.find_one({"chunks.completed": {"$gt": 0}}))
            await asyncio.to_thread(members[primary].close)
            assert len(shop.prices()) < 6000
            await eventually_async(lambda: len(shop.prices()) == 6000, timeout=120)
            assert await syncline.ended(run_id) == {"read": 6000, "created": 6000}
            assert await syncline.traced_prices() == shop.prices() == prices
