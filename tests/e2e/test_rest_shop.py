"""The example shop as its README plays it, and what only several processes can show."""

import json
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from tests.aging import write_aged
from tests.servers.oauth import Issuer
from tests.servers.rest_shop import EXAMPLE, TOKEN, running_shop
from tests.waiting import eventually

pytestmark = pytest.mark.parametrize("module_stack", ["redis"], indirect=True)


@pytest.fixture(scope="module")
def stack_env():
    return {"SYNCLINE_RETRY_DELAY": "10ms", "SYNCLINE_SLOTS": "1", "SYNCLINE_LEASE": "30s"}


def start(stack, task):
    return stack["scheduler"].http.post(f"/v1/tasks/{task}/runs", json={}).raise_for_status().json()["id"]


def ended(stack, run_id):
    def look():
        run = stack["scheduler"].http.get(f"/v1/runs/{run_id}").json()
        return run["ended_at"] and run

    return eventually(look, timeout=120)


def did(stack, task):
    run = ended(stack, start(stack, task))
    assert run["error"] is None
    return {name: count for name, count in run["counts"].items() if count and name != "read"}


def test_after_an_outage_amid_300_changes_exactly_the_missing_ones_are_sent(stack, tmp_path):
    project = shutil.copytree(EXAMPLE, tmp_path / "project")
    subprocess.run([sys.executable, project / "erp.py", "create"], check=True)
    for task in project.glob("tasks/*.yaml"):
        task.write_text(f"{task.read_text()}enabled: false\n")
    with running_shop() as shop:
        shop.take_some_orders()
        stack.cli("apply", project, env={"SHOP_URL": f"{shop.origin}/api", "SHOP_TOKEN": TOKEN}, status=0)
        assert did(stack, "categories-upload") == {"created": 5}
        assert did(stack, "products-upload") == {"created": 300}
        assert did(stack, "stock-upload") == {"modified": 300}
        assert did(stack, "orders-download") == {"created": 3}
        product = next(each for each in shop.tables["products"].values() if each["sku"] == "SKU-001")
        category = shop.tables["categories"][product["category_id"]]
        assert (product["price"], product["stock"], category["name"]) == (7.14, 1, "Needles")
        with closing(sqlite3.connect(project / "erp.db")) as erp:
            joined = "order_lines join orders on orders.id = order_id"
            lines = erp.execute(f"select sku, quantity from {joined} where number = 'WEB-2' order by 1").fetchall()
        assert lines == [("SKU-002", 1), ("SKU-004", 2)]

        subprocess.run([sys.executable, project / "erp.py", "new-season"], check=True)
        shop.writes.clear()
        shop.writes_until_outage = 260
        assert did(stack, "products-upload") == {"modified": 150, "created": 109, "failed": 41, "neutral": 150}
        missing = sorted({f"SKU-{number:03}" for number in range(1, 451)} - set(shop.column("sku")))

        shop.writes_until_outage = None
        shop.calls.clear()
        assert did(stack, "products-upload") == {"created": 41, "neutral": 409}
        assert sorted(call.json["sku"] for call in shop.calls if call.method != "GET") == missing
        assert (len(missing), shop.writes) == (40, {"created": 150, "updated": 150})
        assert len(set(shop.column("sku"))) == len(shop.tables["products"]) == 450


def test_two_executors_share_one_rate_limit_and_spend_a_refresh_token_once(stack, tmp_path):
    stack.add_replica("executor")
    with running_shop() as shop:
        issuer, arrivals, waiting = Issuer(shop), [], set()

        def meet(call):
            """Each run's first call waits for the other's, which only a second executor can make. Both are refused."""
            if not arrivals:
                waiting.add(call.json["sku"][0])
                eventually(lambda: len(waiting) == 2, timeout=100)
                issuer.valid.discard("access-1")
            arrivals.append(time.monotonic())

        shop.on("POST /api", meet)
        channel = shop.channel({"find": None, "list": None}, auth=issuer.auth(), rate_limit="20/s", timeout="2m")
        files = {
            "channels/limited.yaml": {"type": "rest"} | channel,
            "channels/lists.yaml": {"type": "files", "url": "."},
        }
        for name in "ab":
            write_aged(tmp_path / f"{name}.csv", "\n".join(["sku", *(f"{name}{number}" for number in range(45))]))
            source, destination = (
                {"channel": "lists", "object": f"{name}.csv"},
                {"channel": "limited", "object": "products"},
            )
            files[f"tasks/{name}.yaml"] = {"source": source, "destination": destination, "key": "sku"}
        for name, spec in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(json.dumps(spec))
        stack.cli("apply", tmp_path, status=0)
        runs = [start(stack, name) for name in "ab"]
        assert [ended(stack, run)["counts"]["created"] for run in runs] == [45, 45]

    assert [grant["refresh_token"] for grant in issuer.grants] == ["refresh-0", "refresh-1"]
    # Eight calls were held at first. A busy machine can only make the later ones later still.
    assert all(moment - arrivals[0] >= number / 20 - 0.5 for number, moment in enumerate(arrivals[8:]))
