"""The first release's data folder and backup, opened by the real commands. See write_installation.py."""

import json
import os
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from dataclasses import replace

import pytest

from syncline.stack.programs import MONGOD
from tests.cli.running import SYNCLINE, up
from tests.servers.install import find
from tests.upgrade.write_installation import CHANNELS, FOLDER, SECRETS, client, get, run
from tests.waiting import eventually

SAID = json.loads((FOLDER / "said.json").read_text())


def within(old, new):
    """A newer release may say more."""
    if isinstance(old, dict):
        return all(name in new and within(value, new[name]) for name, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def unpack(home, wanted):
    with tarfile.open(FOLDER / "shop.tar.xz") as archive:
        archive.extractall(home, [member for member in archive if wanted(member.name)], filter="data")
    (home / "channels").mkdir()
    for channel in CHANNELS:
        (home / "channels" / f"{channel['id']}.yaml").write_text(json.dumps(channel))


@pytest.fixture
def data_folder(tmp_path, monkeypatch):
    unpack(tmp_path, lambda _: True)
    # Only the MongoDB that wrote the files is sure to open them.
    mongod = find(replace(MONGOD, package="mongodb=8.0", oldest=(99,)))
    monkeypatch.setenv("PATH", str(mongod.parent), prepend=os.pathsep)


@pytest.fixture
def backup(tmp_path, monkeypatch, mongo_url):
    unpack(tmp_path, lambda name: ".syncline/mongodb" not in name)
    monkeypatch.setenv("SYNCLINE_MONGO_URL", mongo_url)
    env = os.environ | {"SYNCLINE_SECRET_KEY": SECRETS["secret-key"], "SYNCLINE_REDIS_URL": "redis://unused"}
    subprocess.run([*SYNCLINE, "restore", FOLDER / "backup.zip"], env=env, check=True)


def did(api, task):
    counts = run(api, task)["counts"]
    return {name: count for name, count in counts.items() if count and name != "read"}


@pytest.mark.parametrize("kept_as", ["data_folder", "backup"])
def test_every_trace_and_link_is_there_and_nothing_is_sent_again(kept_as, request, tmp_path, monkeypatch):
    request.getfixturevalue(kept_as)
    monkeypatch.setenv("SYNCLINE_SWEEP_EVERY", "1s")
    with (
        up(tmp_path, tmp_path / "state") as running,
        client(running.url) as api,
        closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None, timeout=60)) as shop,
    ):
        traces = [trace for trace in get(api, "traces")["items"] if trace["task"] not in ("late", "unsure")]
        assert within(SAID["traces"]["items"], traces) and len(traces) == 11
        assert within(SAID["failures"], get(api, "failures"))
        assert get(api, "tasks/events/cursor")["value"] == SAID["tasks/events/cursor"]["value"] == "3"

        # The run that crashed goes on. It knows the three rows that had landed as its own.
        crashed = eventually(
            lambda: [each for each in get(api, "runs?task=unsure")["items"] if each["traced"]], timeout=120
        )
        assert crashed[0]["counts"]["created"] == 6 == shop.execute("select count(*) from unsure").fetchone()[0]
        # The outcomes that were left in the outbox are folded.
        eventually(lambda: len(get(api, "traces?task=late")["items"]) == 6, timeout=120)

        if kept_as == "backup":
            # After a restore each task's first run verifies, and would repair the edits below.
            for task in ("products", "events", "both"):
                assert not {"created", "modified", "removed", "missing", "different", "extra"} & did(api, task).keys()

        # A record that was sent again would undo these edits.
        shop.executescript("update products set name = 'edited'; update copies set what = 'edited'")
        assert did(api, "products") == {"neutral": 5, "failed": 1}
        assert did(api, "events") == {"neutral": 1}
        edited = "select name from products union all select what from copies"
        assert shop.execute(edited).fetchall() == [("edited",)] * 8

        # Without what both sides held at the last sync, this would be a conflict.
        shop.execute("update there set name = 'uno' where code = 'a'")
        assert did(api, "both") == {"modified": 1, "neutral": 1}
        assert shop.execute("select name from here order by code").fetchall() == [("uno",), ("two",)]
    assert "Traceback" not in running.log.read_text()
