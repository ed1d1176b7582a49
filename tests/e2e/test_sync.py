"""A price list goes into PostgreSQL through all four services."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from syncline_common.ids import new_uid
from tests.aging import write_aged
from tests.waiting import eventually

EXAMPLE = Path(__file__).parents[2] / "examples/supplier-hub-shop"


@pytest.fixture(scope="module")
def stack_env():
    """With the sweeps and the executor's polling so slow, only the bus can start a run or bring a trace in time."""
    return {"SYNCLINE_LOOK_EVERY": "1h", "SYNCLINE_REPUBLISH_AFTER": "1h"}


class Shop:
    """Its table has no unique SKU, so only Syncline keeps a product from being created twice."""

    def __init__(self, stack, folder, url):
        self.api, self.folder, self.url, self.task = stack["scheduler"].http, folder, url, f"t{new_uid()}".lower()
        self.rows("create table products (id serial primary key, sku text, price numeric(10, 2) check (price > 0))")

    def save(self, **spec):
        files, shop = f"{self.task}-files", f"{self.task}-shop"
        channels = [
            {"id": files, "type": "files", "url": str(self.folder)},
            {"id": shop, "type": "postgres", "url": self.url},
        ]
        ends = {
            "source": {"channel": files, "object": "list.csv"},
            "destination": {"channel": shop, "object": "products"},
        }
        task = {"id": self.task, "key": "sku"} | ends | spec
        self.api.post("/v1/apply", json={"channels": channels, "tasks": [task]}).raise_for_status()

    def offer(self, **prices):
        write_aged(self.folder / "list.csv", "sku,price\n" + "".join(f"{sku},{p}\n" for sku, p in prices.items()))

    def rows(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def versions(self):
        """A row's `xmin` changes with every write, even one of equal values."""
        return dict(self.rows("select sku, xmin::text from products"))

    def start(self):
        return self.api.post(f"/v1/tasks/{self.task}/runs", json={}).raise_for_status().json()["id"]

    def ended(self, run_id):
        def traced():
            reply = self.api.get(f"/v1/runs/{run_id}")
            return reply.is_success and reply.json()["traced"] and reply.json()

        return eventually(traced, timeout=90)

    @contextmanager
    def holding_up_a_write(self):
        """Gives a run that has marked its first chunk as in doubt, and waits to write it."""
        with psycopg.connect(self.url) as holder:
            holder.execute("lock table products in share mode")
            run_id = self.start()
            waiting = "select 1 from pg_locks where not granted and relation = 'products'::regclass"
            eventually(lambda: self.rows(waiting))
            yield run_id


@pytest.fixture
def shop(stack, tmp_path, postgres_url):
    return Shop(stack, tmp_path, postgres_url)


def test_only_changes_travel_and_a_refused_record_fails_alone(stack, shop):
    shop.save()
    shop.offer(A="1.00", B="2.00", C="3.00")
    assert stack.json("run", shop.task)["counts"]["created"] == 3
    before = shop.versions()
    assert shop.ended(shop.start())["counts"]["neutral"] == 3
    assert shop.versions() == before

    shop.offer(A="1.50", B="-2.00", C="3.00")
    run = stack.json("run", shop.task, status=3)
    assert (run["status"], run["counts"]["modified"], run["counts"]["failed"]) == ("partial_success", 1, 1)
    assert [sku for sku, version in shop.versions().items() if version != before[sku]] == ["A"]
    shown = stack.cli("trace", shop.task, "A", status=0).stdout
    assert "1.00" in shown and "1.50" in shown

    shop.rows("alter table products drop constraint products_price_check")
    counts = shop.ended(shop.start())["counts"]
    assert (counts["modified"], counts["neutral"]) == (1, 2)


def test_a_call_to_the_webhook_url_becomes_a_run(stack, shop):
    shop.save(schedule="webhook")
    shop.offer(A="1.00")
    reply = stack["webhook-gateway"].http.post(shop.api.get(f"/v1/tasks/{shop.task}").json()["webhook_url"])
    run = shop.ended(reply.raise_for_status().json()["run_id"])
    assert (reply.status_code, run["trigger"], run["counts"]["created"]) == (202, "webhook", 1)


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_run_outlives_its_executor_and_creates_nothing_twice(stack, shop, end):
    shop.save(chunk_size=2)
    shop.offer(A=1, B=2, C=3, D=4, E=5)
    with shop.holding_up_a_write() as run_id:
        if end == "kill":
            stack["executor"].kill()
        else:
            stack["executor"].ask_to_stop()
    eventually(lambda: not stack["executor"].running)
    stack["executor"].start()
    run = shop.ended(run_id)
    assert (run["status"], run["counts"]["created"]) == ("success", 5)
    assert shop.rows("select sku from products order by sku") == [(sku,) for sku in "ABCDE"]
    traces = stack["tracer"].http.get("/v1/traces", params={"task": shop.task}).json()["items"]
    links = {sku: str(id) for id, sku in shop.rows("select id, sku from products")}
    assert {trace["key"]: trace["link"] for trace in traces} == links


def test_runs_of_a_task_start_one_at_a_time_and_in_order(stack, shop):
    shop.save()
    shop.offer(A=1)
    with shop.holding_up_a_write() as first:
        later = [shop.start() for _ in range(3)]
    runs = [shop.ended(run_id) for run_id in (first, *later)]
    times = [run[moment] for run in runs for moment in ("started_at", "ended_at")]
    assert times == sorted(times)
    assert [run["counts"]["created"] for run in runs] == [1, 0, 0, 0]


def test_the_record_view_of_the_example_names_the_task_that_changed_the_price(stack, tmp_path):
    project = shutil.copytree(EXAMPLE, tmp_path / "project", ignore=shutil.ignore_patterns("*.db", ".syncline"))
    subprocess.run([sys.executable, project / "make_databases.py"], check=True)
    stack.cli("apply", project, status=0)
    for task in ("supplier-to-hub", "hub-to-shop"):
        stack.cli("run", task, status=0)
    second = project / "tasks/hub-to-shop.yaml"
    second.write_text(second.read_text().replace("1.19", "119"))
    stack.cli("apply", project, status=0)
    run = stack.json("run", "hub-to-shop")

    hub, shop = stack.json("record", "product", "SKU-1")["tasks"]
    assert [field for field in hub["fields"] if field["cause"] == "task"] == []
    (price,) = (field for field in shop["fields"] if field["changed"])
    assert (price["field"], price["cause"], price["since_run"]) == ("price", "task", run["id"])
    assert [json.loads(price[which]) for which in ("previous", "value")] == [24.99, 2499]
    way = stack.json("record", "product", "SKU-1", "--task", "hub-to-shop", "--field", "price")["way"]
    assert [step["task"] for step in way] == ["hub-to-shop", "supplier-to-hub"]

    dry = stack.json("run", "hub-to-shop", "--dry-run")
    assert stack.json("run", "hub-to-shop", "--repeat", dry["id"])["previewed"] == dry["id"]
    assert len(stack.json("failures", "retry", "hub-to-shop", "--all")["runs"]) == 1
