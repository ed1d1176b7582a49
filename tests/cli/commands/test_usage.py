"""The command against a scheduler with tight limits."""

import time
from types import SimpleNamespace

import httpx
import pytest

from syncline import api
from syncline.stack.hosting import hosted, listen, load_services
from syncline_common.service.limits import Limits
from syncline_common.service.meter import TokenBucket
from syncline_common.service.throttling import wait_asked
from syncline_console import apis
from tests.routes import routes_of
from tests.scheduler.conftest import mongo_url, scheduler_database  # noqa: F401
from tests.scheduler.shop import PRICES, SHOP, SUPPLIER
from tests.servers.settings import ADMIN_TOKEN

TOO_FAST = {"json": {"limit": "calls_per_second", "detail": "Too fast."}, "headers": {"Retry-After": "2"}}


@pytest.mark.parametrize(
    ("status", "reply", "seconds"),
    [
        (429, TOO_FAST, 2),
        (200, TOO_FAST, 0),
        (429, TOO_FAST | {"json": {"limit": "queued_runs"}}, 0),
        (429, TOO_FAST | {"json": []}, 0),
        (429, {"text": "<html>"}, 0),
    ],
)
def test_only_a_call_that_came_too_fast_is_sent_again(status, reply, seconds):
    assert wait_asked(httpx.Response(status, **reply)) == seconds


def test_the_command_waits_for_its_turn_and_shows_the_limits(syncline, settings, monkeypatch):
    limited = settings.model_copy(update={"limits": Limits(calls_per_second=7, queued_runs=1)})
    services, waits, refusals = [routes_of(*load_services(["scheduler"]))], [], []
    monkeypatch.setattr(TokenBucket, "take", lambda *_: refusals.pop() if refusals else 0)
    monkeypatch.setattr(api, "time", SimpleNamespace(sleep=waits.append, monotonic=time.monotonic))
    with listen("127.0.0.1", 0) as listener, hosted(limited, services, listener):
        monkeypatch.setenv("SYNCLINE_URL", url := f"http://127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setenv("SYNCLINE_TOKEN", ADMIN_TOKEN)
        with api.Api(url, ADMIN_TOKEN) as client:
            client.post("/v1/apply", {"channels": [SUPPLIER, SHOP], "tasks": [PRICES, PRICES | {"id": "stock"}]})
            refusals += [0.2, 2.5]
            client.post("/v1/tasks/prices/runs")
        assert waits == [3, 1]
        assert "This is the limit queued_runs" in " ".join(syncline("run", "prices", code=1).err.split())
        shown = " ".join(syncline("usage", "--limit", 1).out.split())
        for part in ("queued runs 1 of 1", "tasks 2 of 20,000", "up to 7", "prices", " And 1 smaller task"):
            assert part in shown
        refusals += [40, 40]
        assert "calls_per_second" in syncline("usage", code=1).err
        assert waits == [3, 1, 40]


async def test_the_console_waits_briefly_for_its_turn(monkeypatch):
    replies, waits = [httpx.Response(status, **TOO_FAST) for status in (429, 200, 429, 429, 429)], []

    async def wait(seconds):
        waits.append(seconds)

    monkeypatch.setattr(apis, "asyncio", SimpleNamespace(sleep=wait))
    async with httpx.AsyncClient(
        base_url="http://api.test", transport=httpx.MockTransport(lambda _: replies.pop(0))
    ) as client:
        reader = apis.Api(apis.Apis(client, client), "token")
        await reader.get("/v1/tasks")
        with pytest.raises(apis.Refused, match="Too fast"):
            await reader.get("/v1/tasks")
    assert waits == [2, 2, 2]
