"""The commands, against one `up`. Each test has a task, a price list and a table of its own."""

import itertools
import pickle
import sqlite3
import sys
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest

from syncline import Client
from syncline.errors import CommandError, Refused, RunFailed
from syncline.project.starter import write_starter
from syncline.stack.machine import running_machine
from tests.aging import write_aged
from tests.cli.running import up
from tests.manual.pages import ROOT, blocks
from tests.waiting import eventually

NUMBERS = itertools.count()
TASK = """\
source: {{channel: supplier, object: {name}.csv, types: {{net: decimal}}}}
destination: {{channel: shop, object: {name}}}
key: sku
mapping: {{sku: sku, price: net * 2}}
checks: [price > 0]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    write_starter(folder)
    return folder


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


@pytest.fixture(scope="module", autouse=True)
def running(folder, state):
    with up(folder, state) as running:
        yield running


class Task:
    def __init__(self, folder):
        self.name = f"prices{next(NUMBERS)}"
        self.folder, self.file = folder, folder / f"tasks/{self.name}.yaml"
        self.file.write_text(TASK.format(name=self.name))
        self.sql(f"CREATE TABLE {self.name} (id INTEGER PRIMARY KEY, sku TEXT UNIQUE, price DECIMAL(10, 2))")
        self.deliver("A,1.50", "B,2.50")

    def __str__(self):
        return self.name

    def deliver(self, *rows):
        write_aged(self.folder / f"inbox/{self.name}.csv", "\n".join(["sku,net", *rows, ""]))

    def sql(self, statement):
        with closing(sqlite3.connect(self.folder / "shop.db")) as database, database:
            return database.execute(statement).fetchall()

    def edit(self, old, new):
        self.file.write_text(self.file.read_text().replace(old, new))


@pytest.fixture
def task(folder, syncline):
    task = Task(folder)
    syncline("apply", folder)
    yield task
    task.file.unlink(missing_ok=True)


def test_a_changed_price_shows_in_the_preview_the_trace_and_the_record(syncline, task):
    assert "2 read · 2 created" in syncline("run", task).out
    task.deliver("A,1.75", "B,2.50")

    preview = syncline("run", task, "--dry-run").out
    assert "1 to modify" in preview
    assert "→ 3.5" in preview
    assert task.sql(f"SELECT price FROM {task} WHERE sku = 'A'") == [(3,)]

    run = syncline("run", task, "--json").json
    assert "1.50 → 1.75" in syncline("trace", task, "A").out
    assert "1.75 → 1.50" in syncline("trace", task, "A", "--from", 2, "--to", 1).out
    assert syncline("trace", task, "A", "--diff", "--json").json["to"] == 2
    assert "came from its source" in syncline("record", task, "A").out
    assert "Phases" in syncline("runs", run["id"]).out
    assert "2 runs: 2 successful" in syncline("runs", "--task", task, "--since", "1h").out

    first = syncline("traces", "--task", task, "--limit", 1, "--json").json
    rest = syncline("traces", "--task", task, "--cursor", first["next"], "--json").json
    assert sorted(trace["key"] for trace in first["items"] + rest["items"]) == ["A", "B"]


def test_a_partial_run_exits_with_3_and_its_failures_can_be_ignored_or_resolved(syncline, task):
    task.deliver("A,1", "[bold]B,-1", "C,-2")
    assert "[bold]B  check_failed" in syncline("run", task, code=3).out
    assert "[bold]B" in syncline("failures", "--task", task).out
    assert "price > 0" in syncline("traces", "--task", task, "--state", "failed").out

    syncline("failures", "ignore", task, "[bold]B")
    assert "not a two-way sync" in syncline("failures", "resolve", task, "C", "--keep", "source", code=1).err
    syncline("failures", "resolve", task, "C")
    for status, keys in {"pending": [], "ignored": ["[bold]B"], "resolved": ["C"]}.items():
        listed = syncline("failures", "--task", task, "--status", status, "--json").json
        assert [failure["key"] for failure in listed["items"]] == keys


def test_a_stopped_run_shows_its_preview_and_can_be_approved(syncline, task):
    task.edit("checks:", "change_guard: {changed_percent: 50}\nchecks:")
    syncline("apply", task.folder)
    syncline("run", task)
    task.deliver("A,3", "B,4")
    stopped = syncline("run", task, code=1).out
    assert "waits for approval 2 to modify" in stopped and "→ 8" in stopped
    assert "2 modified" in syncline("approve", stopped.split()[-1]).out


def test_undo_shows_what_it_would_do_and_then_does_it_and_pauses_the_task(syncline, task):
    run = syncline("run", task, "--json").json["id"]
    task.sql(f"UPDATE {task} SET price = 99 WHERE sku = 'B'")
    shown = syncline("undo", run, "--dry-run", code=3).out
    assert f"undo {run}" in shown
    done = syncline("undo", run, code=3).out
    assert "changed_since" in done and f"resume {task}" in done
    assert "It has been undone" in syncline("runs", run).out
    assert task.sql(f"SELECT sku FROM {task}") == [("B",)]
    task.sql(f"DROP TABLE {task}")
    assert f"To go on: syncline undo {run}" in syncline("undo", run, code=1).out


def test_a_failed_run_exits_with_1_and_says_why(syncline, task):
    (task.folder / f"inbox/{task}.csv").unlink()
    output = syncline("run", task, code=1).out
    assert "object_not_found" in output
    assert f"{task}.csv" in output


def test_restart_sends_a_record_again_and_erase_forgets_it(syncline, task):
    syncline("run", task)
    task.sql(f"UPDATE {task} SET price = 99")
    syncline("restart", task, "A")
    syncline("run", task)
    assert task.sql(f"SELECT price FROM {task} ORDER BY sku") == [(3,), (99,)]

    syncline("erase", task, "A")
    assert "has no trace" in syncline("trace", task, "A", code=2).err


def test_a_cursor_can_be_set_and_cleared(syncline, task):
    task.sql(f"CREATE TABLE {task}_feed AS SELECT 'A' AS sku, 1 AS net, 5 AS version")
    task.edit(f"supplier, object: {task}.csv", f"shop, object: {task}_feed, cursor: {{field: version, lookback: 0}}")
    syncline("apply", task.folder)
    syncline("cursor", task, "--set", 3)
    assert syncline("cursor", task).out.split() == ["version", "3"]
    syncline("cursor", task, "--clear")
    assert syncline("cursor", task, "--json").json["value"] is None


def test_steering_in_development_leaves_production_alone(syncline, task):
    development = ("--mode", "development")
    (task.folder / f"channels/{task}.yaml").write_text("type: sqlite\nurl: ./shop.db\ndevelopment: {url: ./shop.db}")
    task.sql(f"CREATE TABLE {task}_feed (sku, net INTEGER, version INTEGER)")
    task.sql(f"INSERT INTO {task}_feed VALUES ('A', 1, 5), ('B', -1, 5), ('C', -1, 5)")
    task.edit("channel: shop", f"channel: {task}")
    task.edit(f"supplier, object: {task}.csv", f"shop, object: {task}_feed, cursor: {{field: version, lookback: 0}}")
    syncline("apply", task.folder)
    syncline("run", task, *development, code=3)

    syncline("failures", "ignore", task, "B", *development)
    for mode, keys in ((development, ["C"]), ((), [])):
        assert [
            failure["key"] for failure in syncline("failures", "--task", task, *mode, "--json").json["items"]
        ] == keys
    syncline("cursor", task, "--set", 3, *development)
    assert [syncline("cursor", task, *mode, "--json").json["value"] for mode in (development, ())] == ["3", None]
    task.sql(f"UPDATE {task} SET price = 99")
    syncline("restart", task, "A", *development)
    syncline("run", task, *development, code=3)
    assert task.sql(f"SELECT sku, price FROM {task}") == [("A", 2)]


def test_a_run_that_is_not_waited_for_can_be_cancelled(syncline, task):
    with closing(sqlite3.connect(task.folder / "shop.db")) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        syncline("run", task, "--no-wait")
        behind = syncline("run", task, "--no-wait", "--json").json
        assert "cancelled" in syncline("cancel", behind["id"]).out
    eventually(lambda: syncline("runs", "--task", task, "--status", "success", "--json").json["items"])


def test_a_fault_that_only_the_server_sees_has_its_file_and_line(syncline, task):
    syncline("run", task)
    task.edit("key: sku", "key: net")
    task.edit(f"object: {task}}}", f"object: {task}, match: sku}}")
    syncline("validate", task.folder)
    assert f"tasks/{task}.yaml:3: key: " in syncline("apply", task.folder, code=1).err


def test_pruning_archives_and_only_deleting_destroys(syncline, task):
    def listed(*options):
        return task.name in [entry["id"] for entry in syncline("tasks", "--json", *options).json["items"]]

    task.file.unlink()
    assert f"- task     {task}" in syncline("apply", task.folder, "--prune", "--dry-run").out
    assert listed()
    syncline("apply", task.folder, "--prune")
    assert (listed(), listed("--archived")) == (False, True)
    syncline("tasks", "delete", task)
    assert not listed("--archived")


def test_a_channel_is_listed_without_its_password_and_can_be_deleted(syncline, tmp_path):
    (tmp_path / "channels").mkdir()
    (tmp_path / "channels/spare.yaml").write_text("type: postgres\nurl: postgresql://me:${PASSWORD}@db.invalid/shop")
    (tmp_path / ".env").write_text("PASSWORD=canary")
    syncline("apply", tmp_path)
    listed = syncline("channel", "list").out
    assert "spare" in listed
    assert "canary" not in listed
    syncline("channel", "delete", "spare")
    assert "spare" not in syncline("channel", "list").out


def test_a_webhooks_url_is_shown_with_its_task_and_never_logged(syncline, task, running):
    task.edit("key: sku", "key: sku\nschedule: webhook")
    syncline("apply", task.folder)
    url = syncline("tasks", "show", task).out.split()[-1]
    assert httpx.post(url, trust_env=False).status_code == 202
    eventually(lambda: syncline("runs", "--task", task, "--status", "success", "--json").json["items"])
    assert url.rpartition("/")[2] not in running.log.read_text()


def test_a_token_works_within_its_role_until_it_is_revoked(syncline, running, monkeypatch):
    monkeypatch.setenv("SYNCLINE_URL", running.url)
    token = syncline("token", "create", "reports").out.strip()
    [listed] = syncline("token", "list", "--json").json["items"]
    assert "reports" in syncline("token", "list").out
    with monkeypatch.context() as viewer:
        viewer.setenv("SYNCLINE_TOKEN", token)
        assert "products-import" in syncline("tasks").out
        assert "needs the role operator" in syncline("run", "products-import", code=1).err
    syncline("token", "revoke", listed["id"])
    monkeypatch.setenv("SYNCLINE_TOKEN", token)
    assert "does not accept the token" in syncline("tasks", code=1).err


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("run product-import", "product-import"),
        ("run a/b", "Check the arguments"),
        ("run products-import --limit 0", "--limit"),
        ("runs nosuchid", "nosuchid"),
        ("failures --code refsued", "--code"),
        ("token create --expires-in 9", "expires-in: write a duration"),
        ("runs --failures", "run's id"),
        ("runs --since yesterday-ish", "how long ago"),
        ("restart products-import", "Say which records"),
        ("restart products-import A --all", "not both"),
        ("failures --code refused ignore products-import --all", "options after"),
    ],
)
def test_a_wrong_call_exits_with_2_and_prints_nothing_on_standard_output(syncline, call, message):
    result = syncline(*call.split(), "--json", code=2)
    assert result.out == ""
    assert message in result.err


def test_a_second_up_on_the_same_data_or_port_is_told_so(folder, running, tmp_path):
    same_data = rf"already runs with the data .*process {running.process.pid}"
    with pytest.raises(CommandError, match=same_data), running_machine(folder / ".syncline", 0):
        pass
    with pytest.raises(CommandError, match="already in use"), running_machine(tmp_path, httpx.URL(running.url).port):
        pass


def test_a_file_without_a_header_is_described_by_the_columns_given(syncline, folder):
    write_aged(folder / "inbox/bare.tsv", 'A\t"Stool\nB\t24"\n')
    shown = syncline(
        "channel", "objects", "supplier", "bare.tsv", "--columns", "code, title", "--quote", "none", "--json"
    )
    assert [field["name"] for field in shown.json["fields"]] == ["code", "title"]


def test_a_run_tells_of_each_file_behind_it_that_is_not_applied(syncline, task, folder):
    assert syncline("run", task).err == ""
    task.edit("key: sku", "key:   sku  # only its looks change")
    assert syncline("run", task).err == ""

    task.edit("net * 2", "net * 3")
    channel = folder / "channels/shop.yaml"
    before = channel.read_text()
    channel.write_text(f"{before}name: Our shop\n")
    warned = syncline("run", task).err.splitlines()
    channel.write_text(before)
    assert [line.split()[1] for line in warned] == ["channels/shop.yaml", f"tasks/{task}.yaml"]
    assert (
        f"has changed since it was applied, and this run does not use it. Save it with `syncline apply {folder}`"
        in warned[1]
    )
    assert task.sql(f"SELECT price FROM {task} WHERE sku = 'A'") == [(3,)]

    task.edit("mapping", "maping")
    assert f"tasks/{task}.yaml has changed" in syncline("run", task).err


def test_an_unknown_task_whose_file_exists_suggests_apply_and_local_applies_it_to_the_running_up(
    syncline, folder, running, monkeypatch
):
    monkeypatch.chdir(folder)
    task = Task(folder)
    assert f"tasks/{task}.yaml is not applied. Save it with `syncline apply`." in syncline("run", task, code=2).err
    assert "would run them for real" in syncline("run", task, "--local", "--dry-run", code=2).err
    assert "is not applied" in syncline("run", task, code=2).err
    assert syncline("run", task, "--local", "--json").json["counts"]["created"] == 2
    assert syncline("run", task, "--local", "--dry-run", "--json").json["status"] == "success"
    assert len(syncline("traces", "--task", task, "--local", "--data", ".syncline", "--json").json["items"]) == 2
    assert running.process.poll() is None
    task.file.unlink()


def test_the_client_raises_for_a_failed_run_and_returns_a_partial_one(task):
    task.deliver("A,1", "B,-1")
    with Client() as client:
        run = client.run(str(task))
        assert (run["status"], client.failed_records(run["id"])["items"][0]["key"]) == ("partial_success", "B")
        task.sql(f"DROP TABLE {task}")
        with pytest.raises(RunFailed, match="ended as failed") as failed:
            client.run(str(task))
        with pytest.raises(Refused) as refused:
            client.run("nothing")
    assert pickle.loads(pickle.dumps(failed.value)).run["task"] == str(task)
    assert (refused.value.status, str(pickle.loads(pickle.dumps(refused.value)))) == (404, str(refused.value))


def test_the_manuals_python_examples_run(syncline, running, folder, monkeypatch, capsys):
    variables = {"syncline_url": running.url, "syncline_token": (folder / ".syncline/token").read_text().strip()}
    airflow = SimpleNamespace(Variable=variables, dag=lambda **_: lambda body: body, task=lambda body: body)
    monkeypatch.setitem(sys.modules, "airflow.sdk", airflow)
    for block in blocks(ROOT / "docs/python.md"):
        exec(block.text.replace("/srv/shop", str(folder)), {})
    assert "'price': '24.99'" in capsys.readouterr().out
    assert syncline("runs", "--task", "products-import", "--json").json["totals"]["successful"] == 3
