"""`--local` and `Client.local`, on real servers. Starting those is slow, so one test goes through many rules."""

import json
import signal
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import psutil
import pytest
from pymongo import MongoClient

from syncline import Client
from syncline.project.starter import TASK, write_starter
from syncline.stack.data import claimed
from syncline_common.stores.admission import not_asked_for
from syncline_common.stores.run_models import Parent, Run
from tests.cli.running import SYNCLINE
from tests.waiting import eventually

START = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture
def shop(tmp_path, monkeypatch, state):
    write_starter(tmp_path / "shop")
    monkeypatch.chdir(tmp_path / "shop")
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    return tmp_path / "shop"


def in_background(*arguments):
    return subprocess.Popen([*SYNCLINE, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def mongo_of(shop):
    sockets = shop / ".syncline/run"
    sockets = (sockets / "sockets").resolve() if (sockets / "sockets").is_symlink() else sockets
    return MongoClient(f"mongodb://{quote(str(sockets / 'mongod.sock'), safe='')}")


def test_commands_share_services_that_run_only_what_is_asked_and_the_last_one_stops_them(syncline, shop):
    timed = (shop / f"tasks/{TASK}.yaml").read_text().replace("schedule: manual", "schedule: {every: 1h}")
    (shop / "tasks/timed.yaml").write_text(timed)
    with Client.local(shop) as client:
        client.apply()
        with mongo_of(shop) as mongo:
            tasks = mongo.syncline.tasks
            assert tasks.update_one({"id": "timed"}, {"$set": {"next_due_at": START}}).modified_count
            uid = tasks.find_one({"id": "timed"})["_id"]
            left = Run(workspace="default", id="left", task_uid=uid, number=0, trigger="manual", queued_at=START)
            mongo.syncline.runs.insert_one(left.dump())

        # The run cannot end while the shop is locked, so it is the signal that ends it.
        with closing(sqlite3.connect(shop / "shop.db")) as locked:
            locked.execute("BEGIN IMMEDIATE")
            with in_background("run", TASK, "--local") as stopped:
                eventually(lambda: client.runs(status="running")["items"])
                stopped.send_signal(signal.SIGTERM)
                assert ("Cancelling" in stopped.communicate()[1], stopped.returncode) == (True, 130)
        assert [run["status"] for run in client.runs(task=TASK)["items"]] == ["cancelled"]

        (shop / f"tasks/{TASK}.yaml").write_text(timed.replace("1.19", "2").replace("{every: 1h}", "manual"))
        ran = syncline("run", TASK, "--local", "--json")
        assert (ran.json["counts"]["created"], "1 changed" in ran.err) == (5, True)
        assert [(run["id"], run["status"]) for run in client.runs(task="timed")["items"]] == [("left", "queued")]

        syncline("pause", TASK, "--local")
        assert "is paused" in syncline("run", TASK, "--local", code=1).err
        syncline("resume", TASK, "--local")
        with pytest.raises(Exception, match=r"already runs.*--local"), claimed(shop / ".syncline"):
            pass
        host = psutil.Process(int((shop / ".syncline/up.lock").read_text()))
        servers = [int(file.read_text()) for file in shop.glob(".syncline/run/*.pid")]
    assert [psutil.pid_exists(pid) for pid in servers] == [False, False]
    with claimed(shop / ".syncline"):
        eventually(lambda: not host.is_running())

    with (
        in_background("trace", TASK, "SKU-1", "--local", "--json") as one,
        in_background("runs", "--task", "timed", "--local", "--json") as other,
    ):
        trace, runs = (json.loads(each.communicate()[0]) for each in (one, other))
    assert trace["history"][0]["written"]["price"] == "42.00"
    assert [run["status"] for run in runs["items"]] == ["queued"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("runs --local", "There is no data in"),
        ("traces --data somewhere", "--data goes with --local"),
        (f"run {TASK} --local --no-wait", "Leave out --no-wait"),
    ],
)
def test_a_wrong_call_makes_no_data(syncline, shop, call, message):
    before = sorted(shop.iterdir())
    assert message in syncline(*call.split(), code=2).err
    assert sorted(shop.iterdir()) == before


def queued(task, minutes, *above):
    parent = Parent(run_id="r", slice=0, place="1", runs=[], tasks=list(above)) if above else None
    at = START + timedelta(minutes=minutes)
    return Run(workspace="w", id="r", task_uid=task, number=1, trigger="manual", queued_at=at, parent=parent)


@pytest.mark.parametrize(
    ("runs", "held"),
    [
        ([queued("a", -1), queued("b", 0)], ["a"]),
        ([queued("a", -1), queued("a", 1)], []),
        ([queued("job", -1), queued("a", 1, "job")], ["a", "job"]),
        ([queued("job", -1), queued("a", -1, "job"), queued("top", 1), queued("job", 1, "top")], []),
    ],
)
def test_left_over_runs_wait_unless_what_was_asked_for_has_to_wait_for_them(runs, held):
    assert not_asked_for(runs, START) == held
