"""Servers as processes on loopback. Each is a context manager that gives the server's URL.

A `durable` one keeps its data on disk and syncs it as usual, which a benchmark needs and a test does not.
One that is given a `folder` goes on with the data that it left there.
"""

import os
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from urllib.parse import urlsplit

from syncline.stack.programs import MONGOD, REDIS_SERVER, Program
from tests.servers.install import find, find_for_nobody
from tests.servers.ports import free_port, listens
from tests.servers.process import Process, scratch_folder

INITDB = Program("initdb", "postgresql=18", oldest=(99,))
"""Never the one on PATH, so that every machine tests and measures the same."""
SMALL_MONGO = (
    *("--wiredTigerCacheSizeGB", "0.5", "--wiredTigerEngineConfigString", "log=(prealloc=false)"),
    # A dropped database's files are only closed and deleted at a checkpoint.
    *("--syncdelay", "5", "--setParameter", "diagnosticDataCollectionEnabled=false"),
    # Once a minute it would delete what a test has dated in the past.
    *("--setParameter", "ttlMonitorEnabled=false"),
)
HASTY_POSTGRES = ("--fsync=off", "--synchronous_commit=off", "--full_page_writes=off", "--max_wal_size=256MB")
AS_NOBODY = (
    "import os, pwd, sys; user = pwd.getpwnam('nobody'); os.setgroups([]); "
    "os.setgid(user.pw_gid); os.setuid(user.pw_uid); os.execv(sys.argv[1], sys.argv[1:])"
)


def unprivileged(folder):
    """Gives `folder` to a user other than root, and returns what runs a command as that user."""
    if os.geteuid() != 0:
        return []
    shutil.chown(folder, "nobody")
    return [sys.executable, "-ISc", AS_NOBODY]


def password_in(folder):
    if not (folder / "password").exists():
        (folder / "password").write_text(secrets.token_hex(12))
    return (folder / "password").read_text()


@contextmanager
def mongo(port=None, *options, durable=False, folder=None):
    port = port or free_port()
    with nullcontext(folder) if folder else scratch_folder("mongo", on_disk=durable) as folder:
        command = [
            find(MONGOD),
            *("--dbpath", folder, "--bind_ip", "127.0.0.1", "--port", port, "--nounixsocket", "--quiet"),
            *(() if durable else SMALL_MONGO),
            *options,
        ]
        # MongoDB 8 crashes on recent kernels unless glibc keeps restartable sequences to itself.
        with Process(
            command, folder / "mongod.log", env=os.environ | {"GLIBC_TUNABLES": "glibc.pthread.rseq=1"}
        ) as server:
            server.wait_until(lambda: listens(port))
            yield f"mongodb://127.0.0.1:{port}"


@contextmanager
def redis(port=None, *, folder=None, options=()):
    port = port or free_port()
    with nullcontext(folder) if folder else scratch_folder("redis") as folder:
        command = [
            find(REDIS_SERVER),
            "--bind",
            "127.0.0.1",
            "--port",
            port,
            "--save",
            "",
            *options,
        ]
        with Process(command, folder / "redis.log") as server:
            server.wait_until(lambda: listens(port))
            yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def postgres(port=None, *options, durable=False, folder=None):
    programs, port = find_for_nobody(INITDB).resolve().parent, port or free_port()
    with nullcontext(folder) if folder else scratch_folder("postgres", on_disk=durable) as folder:
        as_user, data, password = unprivileged(folder), folder / "data", password_in(folder)
        initdb = [
            *(*as_user, programs / "initdb", "--pgdata", data, "--no-sync", "--encoding=UTF8", "--locale=C"),
            *("--username=syncline", "--pwfile=password", "--auth=scram-sha-256"),
        ]
        if not data.exists():
            subprocess.run(initdb, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        command = [
            *(*as_user, programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", ""),
            *(() if durable else HASTY_POSTGRES),
            *("--timezone=UTC", *options),
        ]
        (folder / "postgres.log").unlink(missing_ok=True)
        # SIGQUIT ends it at once and, unlike SIGKILL, frees its shared memory.
        with Process(command, folder / "postgres.log", stop_signal=signal.SIGQUIT) as server:
            server.wait_until(lambda: "ready to accept connections" in server.output())
            yield f"postgresql://syncline:{password}@127.0.0.1:{port}/postgres"


@contextmanager
def postgres_standby(primary):
    """Follows a server of `postgres`. Gives the primary's URL with its own port."""
    programs, port = find_for_nobody(INITDB).resolve().parent, free_port()
    with scratch_folder("standby") as folder:
        as_user, data = unprivileged(folder), folder / "data"
        copy = [programs / "pg_basebackup", "-d", primary, "-D", data, "--checkpoint=fast", "--no-sync", "-R"]
        subprocess.run([*as_user, *copy], cwd=folder, check=True)
        command = [
            *as_user,
            programs / "postgres",
            "-D",
            data,
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            "",
            *HASTY_POSTGRES,
        ]
        with Process(command, folder / "postgres.log", stop_signal=signal.SIGQUIT) as server:
            server.wait_until(lambda: "ready to accept read-only connections" in server.output())
            yield primary.replace(f":{urlsplit(primary).port}/", f":{port}/")
