"""A search among many traces against one among few, and what the search index costs a first load."""

import asyncio
import csv
import hashlib
import random
import time
from itertools import islice
from statistics import quantiles
from unittest.mock import patch

import psutil
from pymongo import MongoClient

from benchmarks import catalog
from benchmarks.figures import Figure
from benchmarks.rig import CACHE
from syncline_common.security import masks
from syncline_common.security.keyring import load_vault
from syncline_common.service.settings import Settings
from syncline_common.stores import mongo
from syncline_common.stores.store import create_indexes, declared
from syncline_tracer.search.indexing import Additions
from syncline_tracer.search.upkeep import catch_up
from syncline_tracer.store import fold_event
from tests.servers import databases
from tests.servers.settings import SECRET_KEY
from tests.tracer.world import World, event, sent

BATCH, FEW, SEARCHES = 5_000, 10_000, 60


def _scattered(number):
    return hashlib.blake2b(str(number).encode(), digest_size=8).hexdigest()


def _email(number):
    return f"{_scattered(-number)}@example.com"


def _batches(rows, outcome):
    with catalog.first_night(rows, CACHE).open() as file:
        products = enumerate(csv.DictReader(file))
        while batch := list(islice(products, BATCH)):
            yield [outcome(number, product) for number, product in batch]


async def _fill(url, rows, mask_key):
    """Gives the keys."""
    db, keys = mongo.connect(url), []
    world = World(db)
    task = await world.task("import", mapping={"sku": "sku", "email": "email"}, searchable="email")

    def outcome(number, product):
        keys.append(product["sku"])
        email = masks.masked(mask_key, _email(number)) if number % 2 else _email(number)
        return sent(product["sku"], 1, product | {"email": email}, link=_scattered(number))

    for number, batch in enumerate(_batches(rows, outcome)):
        await world.fold(task, 1, batch, number)
    await catch_up(db, [task.uid], "production", 600)
    db.client.close()
    return keys


def _latencies(rig, rows):
    with rig.syncline() as syncline, MongoClient(syncline.mongo_url) as client:
        settings = Settings(mongo_url=syncline.mongo_url, redis_url=rig.redis, secret_key=SECRET_KEY)
        vault = load_vault(client.get_default_database(), settings)
        keys = asyncio.run(_fill(syncline.mongo_url, rows, masks.mask_key(vault, "default")))
        rig.settle()
        texts = {
            "a whole key": lambda number: keys[number],
            "the start of ten keys": lambda number: keys[number][:-1],
            "the start of all keys": lambda number: keys[number][:3],
            "a link": _scattered,
            "a value": lambda number: _email(number & ~1),
            "a masked value": lambda number: _email(number | 1),
            "nothing": lambda number: _email(rows + number),
        }
        chance, http, p95 = random.Random(1), syncline.stack["tracer"].http, {}
        for kind, text in texts.items():
            seconds = []
            for number in chance.sample(range(rows - 1), SEARCHES):
                began = time.monotonic()
                found = http.get("/v1/traces", params={"q": text(number)}).raise_for_status().json()
                seconds.append(time.monotonic() - began)
                assert bool(found["items"]) == (kind != "nothing") and not found["indexing"], kind
            p95[kind] = quantiles(seconds, n=20)[-1]
        return p95


async def _load_seconds(url, rows):
    """The CPU time of this process and of MongoDB: for all of a first load, and for just its index."""
    db = mongo.connect(url)
    await create_indexes(db, declared())
    server = psutil.Process((await db.command("serverStatus"))["pid"])
    task, store, indexing = await World(db).task("import", mapping={"sku": "sku"}), Additions.store, []
    batches = _batches(rows, lambda number, product: sent(product["sku"], 1, product, link=str(number)))
    events = [event(task, 1, batch, number) for number, batch in enumerate(batches)]

    def spent():
        return time.process_time() + sum(server.cpu_times()[:2])

    async def timed(work, *arguments):
        began = spent()
        result = await work(*arguments)
        indexing.append(spent() - began)
        return result

    began = spent()
    with patch.object(Additions, "store", lambda *arguments: timed(store, *arguments)):
        for each in events:
            await fold_event(db, each)
    await timed(catch_up, db, [task.uid], "production", 600)
    db.client.close()
    return spent() - began, sum(indexing[:-1]), indexing[-1]


def search(rig, _timings, options):
    few, many = _latencies(rig, FEW), _latencies(rig, options.rows)
    worst = max(many, key=lambda kind: many[kind] / few[kind])
    behind = f"{worst}: {many[worst] * 1000:.0f} ms against {few[worst] * 1000:.0f} ms"
    with databases.in_mongo(rig.mongo) as url:
        whole, adding, merging = asyncio.run(_load_seconds(url, options.rows // 5))
    spent = f"{adding:.2f} s while it loads and {merging:.2f} s afterwards, of {whole:.2f} s"
    work = f"Search, {options.rows:,} traces"
    return [
        Figure(work, f"worst kind's p95, in that on {FEW:,}", many[worst] / few[worst], None, 3, behind),
        Figure(
            "Tracer, new traces", "the search index's share of CPU time", (adding + merging) / whole, None, None, spent
        ),
    ]
