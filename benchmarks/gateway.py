"""The gateway's rate, against a bare endpoint that inserts one document.

Every call is signed, has a delivery id and pushes one record. Both are one process on the same web framework,
driver and MongoDB, and take turns. No scheduler or executor runs meanwhile.
"""

import asyncio
import itertools
import json
import os
import re
import sys
import time
from contextlib import ExitStack, asynccontextmanager, closing
from pathlib import Path
from statistics import median

import httpx
from fastapi import FastAPI, Request
from standardwebhooks import Webhook as Signer

from benchmarks.figures import Figure
from syncline_common.stores import mongo
from syncline_common.time import clock
from tests.e2e.stack import Stack
from tests.servers import databases
from tests.servers.ports import free_port, listens
from tests.servers.process import Process, scratch_folder
from tests.servers.settings import ADMIN_TOKEN, SECRET_KEY

SECRET = "whsec_c2lnbnMgdGhlIGNhbGxzIG9mIHRoaXMgYmVuY2htYXJr"
CALLS, CONNECTIONS = 5_000, 32
NUMBERS = itertools.count()
PROJECT = {
    "channels": [{"id": "store", "type": "webhook"}, {"id": "shop", "type": "sqlite", "url": "/unused/shop.db"}],
    "tasks": [
        {
            "id": "pushed",
            "schedule": "webhook",
            "webhook": {"verify": "standard", "secret": SECRET},
            "source": {"channel": "store", "object": "products"},
            "destination": {"channel": "shop", "object": "products"},
            "key": "sku",
        }
    ],
}


@asynccontextmanager
async def _connected(app):
    app.state.calls = (await mongo.durable(mongo.connect(os.environ["SYNCLINE_MONGO_URL"]))).bare
    yield


bare = FastAPI(lifespan=_connected)


@bare.post("/hooks/{hook}", status_code=202)
async def insert(hook: str, request: Request):
    stored = await request.app.state.calls.insert_one({"hook": hook, "body": await request.body()})
    return {"run_id": str(stored.inserted_id)}


def signed_call(path):
    number, now = next(NUMBERS), clock.now()
    body = json.dumps({"sku": f"SKU-{number}", "price": "19.99", "stock": 7, "description": "A product. " * 40})
    lines = [
        f"POST {path} HTTP/1.1",
        "Host: 127.0.0.1",
        "Content-Type: application/json",
        f"Content-Length: {len(body)}",
        f"webhook-id: msg_{number}",
        f"webhook-timestamp: {int(now.timestamp())}",
        f"webhook-signature: {Signer(SECRET).sign(f'msg_{number}', now, body)}",
    ]
    return "\r\n".join([*lines, "", body]).encode()


async def rate(port, path, count, connections):
    """The calls are made beforehand and sent over plain sockets, so that the client takes little of the machine."""
    calls = [signed_call(path) for _ in range(count)]

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with closing(writer):
            while calls:
                writer.write(calls.pop())
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
                assert head.startswith(b"HTTP/1.1 202"), head + body

    began = time.perf_counter()
    async with asyncio.timeout(240):
        await asyncio.gather(*(connection() for _ in range(connections)))
    return count / (time.perf_counter() - began)


def gateway(rig, _timings, options):
    with ExitStack() as held:
        folder = held.enter_context(scratch_folder("bench"))
        env = {
            "SYNCLINE_MONGO_URL": held.enter_context(databases.in_mongo(rig.mongo)),
            "SYNCLINE_REDIS_URL": rig.redis,
            "SYNCLINE_SECRET_KEY": SECRET_KEY,
            "SYNCLINE_ADMIN_TOKEN": ADMIN_TOKEN,
            "SYNCLINE_OWN_MACHINE": "true",
            "SYNCLINE_WEBHOOK_CALLS_PER_SECOND": "1000000",
        }
        stack = held.enter_context(closing(Stack(folder, env)))
        scheduler, hooks, bare_port = stack["scheduler"], stack["webhook-gateway"], free_port()
        scheduler.start()
        scheduler.http.post("/v1/apply", json=PROJECT).raise_for_status()
        path = httpx.URL(scheduler.http.get("/v1/tasks/pushed").json()["webhook_url"]).path
        scheduler.stop()
        hooks.start()
        uvicorn = [sys.executable, "-m", "uvicorn", "benchmarks.gateway:bare", "--app-dir", Path(__file__).parents[1]]
        server = Process([*uvicorn, "--port", bare_port, "--no-access-log"], folder / "bare.log", env=stack.env)
        held.enter_context(server).wait_until(lambda: listens(bare_port))
        ports = (hooks.port, bare_port)
        _warm_up, *rates = [
            [asyncio.run(rate(port, path, count, CONNECTIONS)) for port in ports]
            for count in (CALLS // 10, *[CALLS] * options.rounds)
        ]
    own, plain = map(median, zip(*rates, strict=True))
    work, behind = f"Gateway, {CONNECTIONS} connections", f"{own:,.0f} against {plain:,.0f} calls a second"
    return [Figure(work, "share of a bare endpoint's rate", own / plain, 0.5, None, behind)]
