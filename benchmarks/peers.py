"""Sling, dlt and plain psql on the same work. Each is timed as a whole process."""

import json
import os
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path

from benchmarks import catalog
from benchmarks.rig import CACHE, Timing, sql
from tests.servers.install import find_for_nobody
from tests.servers.native import INITDB

VERSIONS = {"Sling": "1.4.11", "dlt": "1.31"}
RELADIFF = "0.6"
COPY = "Syncline copy"
QUIET = {"SLING_DISABLE_TELEMETRY": "true", "RUNTIME__DLTHUB_TELEMETRY": "false"}
# A child's peak memory starts at its parent's, so a small process starts the peers.
LAUNCHER = """
import os, sys, time
began = time.monotonic()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", time.monotonic() - began, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


@cache
def _environment():
    """The peers get one of their own, so that they do not change what Syncline runs on."""
    folder = CACHE / f"peers-{'-'.join(VERSIONS.values())}"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        wanted = [f"sling-linux-amd64=={VERSIONS['Sling']}.*", f"dlt[postgres,parquet]=={VERSIONS['dlt']}.*"]
        subprocess.run([folder / "bin/pip", "install", "--quiet", *wanted], check=True)
        (folder / "ready").touch()
    return folder


@cache
def _reladiff_program():
    """It pins other versions of some packages than dlt does."""
    folder = CACHE / f"reladiff-{RELADIFF}"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        wanted = [f"reladiff=={RELADIFF}.*", "psycopg2-binary"]
        subprocess.run([folder / "bin/pip", "install", "--quiet", *wanted], check=True)
        (folder / "ready").touch()
    return folder / "bin/reladiff"


def _timed(command, home, **env):
    launcher = [sys.executable, "-IS", "-c", LAUNCHER]
    env = os.environ | QUIET | {"HOME": str(home)} | env
    done = subprocess.run([*launcher, *command], env=env, cwd=home, capture_output=True, text=True, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]
    return Timing(*map(float, done.stdout.split()[-2:]))


def _sling_program():
    (program,) = _environment().glob("lib/*/site-packages/sling_linux_amd64/bin/sling-linux-amd64")
    program.chmod(0o755)
    return program


def sling(source, shop, home):
    """`source` is a CSV file's path, or the URL of a database with the table."""
    reading = ["--src-stream", f"file://{source}", "--columns", "{ean: text}"]
    connections, table = {"SHOP": f"{shop}?sslmode=disable"}, "public.products"
    if shop.startswith("mysql:"):
        connections, table = {"SHOP": shop}, f"{shop.rpartition('/')[2]}.products"
    if not isinstance(source, Path):
        reading = ["--src-conn", "ERP", "--src-stream", "public.products"]
        connections["ERP"] = f"{source}?sslmode=disable"
    writing = ["--tgt-conn", "SHOP", "--tgt-object", table, "--mode", "incremental", "--primary-key", "sku"]
    return _timed([_sling_program(), "run", *reading, *writing], home, **connections)


def sling_replication(erp, copy, home):
    """Its faster way for tables without a column that tells their changes. It copies no foreign key."""
    streams = {"public.*": {"object": "public.{stream_table}", "mode": "full-refresh"}}
    (home / "replication.json").write_text(json.dumps({"source": "ERP", "target": "COPY", "streams": streams}))
    connections = {"ERP": f"{erp}?sslmode=disable", "COPY": f"{copy}?sslmode=disable"}
    return _timed([_sling_program(), "run", "-r", "replication.json"], home, **connections)


def dump_and_restore(erp, copy, home):
    dump, psql = (str(find_for_nobody(INITDB).resolve().with_name(name)) for name in ("pg_dump", "psql"))
    pipe = [dump, "--clean", "--if-exists", erp], [psql, copy, "-Xq", "-v", "ON_ERROR_STOP=1", "-o", "/dev/null"]
    return _timed(["/bin/bash", "-o", "pipefail", "-c", " | ".join(map(shlex.join, pipe))], home)


def reladiff(erp, shop, home, differences):
    """Over all columns, with a thread for each core. It prints a line for each side of a row that differs."""
    columns = [part for name in catalog.HEADER[1:] for part in ("--columns", name)]
    command = [_reladiff_program(), erp, "products", shop, "products", "--key-columns", "sku", *columns]
    listed = home / "differences.jsonl"
    line = shlex.join(map(str, [*command, "--threads", os.cpu_count(), "--json"]))
    # It wraps its lines to the terminal's width.
    timing = _timed(["/bin/bash", "-c", f"{line} > {shlex.quote(str(listed))}"], home, COLUMNS="10000")
    keys = {json.loads(each)[1][0] for each in listed.read_text().splitlines()}
    assert len(keys) == differences, f"reladiff has found {len(keys)} rows"
    return timing


def dlt(source, shop, home):
    return _timed([_environment() / "bin/python", Path(__file__).with_name("dlt_pipeline.py"), source, shop], home)


def psql(source, shop, home):
    """`COPY`; on a later night, `COPY` into a temporary table and an upsert of the rows that differ."""
    first = not sql(shop, "select 1 from products limit 1")
    load = f"\\copy {'products' if first else 'incoming'} from '{source}' csv header"
    others = catalog.HEADER[1:]
    old, new = (", ".join(f"{table}.{name}" for name in others) for table in ("products", "excluded"))
    upsert = (
        f"insert into products select * from incoming on conflict (sku) do update set ({', '.join(others)}) = ({new}) "
        f"where ({old}) is distinct from ({new})"
    )
    statements = [load] if first else ["create temporary table incoming (like products)", load, upsert]
    program = find_for_nobody(INITDB).resolve().with_name("psql")
    return _timed([program, shop, "-Xq", "-v", "ON_ERROR_STOP=1", *(f"--command={each}" for each in statements)], home)


def copy(source, shop, home):
    """With compiled modules, as `pip install` leaves them. The checkout may have none, so a dry run makes them."""
    command = [Path(sys.executable).with_name("syncline"), "copy", source, shop, "--table", "products"]
    compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(CACHE / "compiled")}
    first_row = home / "first.csv"
    with source.open("rb") as file:
        first_row.write_bytes(file.readline() + file.readline())
    os.utime(first_row, (0, 0))
    _timed([*command[:2], first_row, *command[3:], "--dry-run"], home, **compiled)
    os.utime(source, (0, 0))  # or it is waited for, as a file that may still be growing
    return _timed(command, home, **compiled)


TOOLS = {COPY: copy, "Sling": sling, "dlt": dlt, "psql": psql}
