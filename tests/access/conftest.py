import pytest

from syncline_common.stores.tasks import Task
from syncline_gateway.service import SERVICE as GATEWAY
from syncline_scheduler.service import SERVICE as SCHEDULER
from syncline_tracer.service import SERVICE as TRACER
from tests.routes import routes_of
from tests.scheduler.conftest import db, mongo_url, runtime, scheduler_database
from tests.scheduler.shop import PRICES, SHOP, SUPPLIER, apply, get, start
from tests.tracer.world import World, failed

__all__ = ["db", "mongo_url", "runtime", "scheduler_database"]
SERVICES = (routes_of(SCHEDULER), routes_of(TRACER), GATEWAY)
"""The three that have an API. No loop runs."""


@pytest.fixture
async def client(serve):
    return await serve(*SERVICES)


@pytest.fixture
def bearer(client):
    """`headers=await bearer("operator", "ci")` makes a token and calls with it."""

    async def make(role, name=None, workspace="default"):
        reply = await client.post(f"/v1/workspaces/{workspace}/tokens", json={"name": name or role, "role": role})
        return {"Authorization": f"Bearer {reply.json()['token']}"}

    return make


@pytest.fixture
async def names(client, db):
    """One of each thing in `default`, by the path parameter that names it. Every name has "own-" in it."""
    ends = {"source": {"channel": "own-in", "object": "a.csv"}, "destination": {"channel": "own-out", "object": "a"}}
    channels = [SUPPLIER | {"id": "own-in"}, SHOP | {"id": "own-out"}]
    task = PRICES | ends | {"id": "own-task", "record": "own-record", "schedule": "webhook"}
    await apply(client, task, channels=channels, workspace={"timezone": "Asia/Tokyo"})
    await client.put("/v1/notifications/rules/own-rule", json={"email": "own-ops@example.com"})
    await client.post("/v1/notifications/rules/own-rule/test")
    await World(db).fold(Task.load(await db.tasks.find_one()), 1, [failed("own-key")])
    return {
        "task_id": "own-task",
        "channel_id": "own-out",
        "run_id": await start(client, "own-task"),
        "request_id": (await client.post("/v1/tasks/own-task/restart", json={"all": True})).json()["id"],
        "token_id": (await client.post("/v1/tokens", json={"name": "own-token"})).json()["id"],
        "session_id": (await client.post("/v1/sessions")).json()["id"],
        "id": (await get(client, "/v1/traces"))["items"][0]["id"],
        "type": "own-record",
        "workspace_id": "default",
        "rule_id": "own-rule",
    }
