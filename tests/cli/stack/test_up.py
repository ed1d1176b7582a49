import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from syncline.stack import servers
from syncline.stack.data import claimed
from syncline.stack.locks import open_private, rewrite, try_lock
from syncline.stack.programs import REDIS_SERVER, locate
from tests.cli.running import SYNCLINE, up
from tests.servers.ports import free_port
from tests.waiting import eventually


def server_pids(data):
    return [int(file.read_text()) for file in data.glob("run/*.pid")]


def test_after_kill_9_it_starts_again_with_nothing_lost_and_sigterm_leaves_nothing(syncline, state, tmp_path):
    shop, data = tmp_path / "shop", tmp_path / ("too long for a socket, " * 6)
    options = ("--data", data, "--port", str(free_port()))
    syncline("init", shop)
    with up(shop, state, *options) as first:
        assert syncline("run", "products-import", "--json").json["counts"]["created"] == 5
        first.process.kill()
        first.process.wait()
    assert "is not running" in syncline("tasks", code=1).err

    with up(shop, state, *options, "--watch") as second:
        assert syncline("run", "products-import", "--json").json["counts"]["neutral"] == 5
        assert syncline("trace", "products-import", "SKU-1", "--json").json["history"][0]["written"]["price"] == "24.99"
        (shop / "tasks/new.yaml").write_text("source: [")
        eventually(lambda: "tasks/new.yaml:1" in second.log.read_text())
        (shop / "tasks/new.yaml").write_text((shop / "tasks/products-import.yaml").read_text())
        eventually(lambda: len(syncline("tasks", "--json").json["items"]) == 2)
        sockets, pids = (data / "run/sockets").resolve(), server_pids(data)
        assert [path.stat().st_mode & 0o077 for path in (data, data / "token", sockets)] == [0, 0, 0]

    assert second.process.returncode == 0
    assert "Traceback" not in second.log.read_text()
    assert not sockets.exists()
    assert len(pids) == 2
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
    with closing(sqlite3.connect(shop / "shop.db")) as database:
        assert database.execute("SELECT count(*) FROM products").fetchone() == (5,)


@pytest.mark.parametrize("is_orphan", [True, False])
def test_a_left_over_server_is_stopped_but_never_a_stranger_with_its_pid(tmp_path, is_orphan):
    with claimed(tmp_path / "data") as data, servers.socket_folder(data) as sockets:
        with open_private(data.part("run") / "redis-server.pid") as pid_file:
            assert try_lock(pid_file)
            other = subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[pid_file.fileno()] if is_orphan else [])
            rewrite(pid_file, str(other.pid))
        with other, servers.started(servers.redis_server(locate(REDIS_SERVER), data, sockets), data) as server:
            server.wait_until_listening()
    assert other.returncode == (-signal.SIGTERM if is_orphan else 0)


def test_a_folder_that_holds_other_things_keeps_its_mode(tmp_path):
    (tmp_path / "other").touch()
    tmp_path.chmod(0o755)
    with claimed(tmp_path) as data:
        assert (tmp_path.stat().st_mode & 0o777, data.part("mongodb").stat().st_mode & 0o777) == (0o755, 0o700)


def test_serve_names_every_missing_setting_at_once():
    done = subprocess.run([*SYNCLINE, "serve", "tracer"], capture_output=True, text=True)
    assert done.returncode == 1
    assert [line.split()[0] for line in done.stderr.splitlines()[1:]] == [
        "SYNCLINE_MONGO_URL",
        "SYNCLINE_REDIS_URL",
        "SYNCLINE_SECRET_KEY",
    ]


def test_the_demo_plays_two_nights_and_leaves_nothing_behind(tmp_path):
    done = subprocess.run(
        [*SYNCLINE, "demo", "--exit"], capture_output=True, text=True, env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    assert [line.strip() for line in done.stdout.splitlines() if " read · " in line] == [
        "12,000 read · 12,000 created",
        "12,000 read · 260 modified · 40 failed · 11,700 neutral",
        "12,000 read · 40 modified · 11,960 neutral",
    ]
    assert "locked for stocktaking" in done.stdout
    assert "Changes from #1 to #2" in done.stdout
    assert "A-1002: paid → shipped" in done.stdout
    assert list(tmp_path.iterdir()) == []


def test_client_commands_load_neither_the_engine_nor_the_services():
    code = "import sys, syncline.commands.app, syncline.waiting; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"duckdb", "pyarrow", "fastapi", "pymongo", "pydantic"}.isdisjoint(loaded)
