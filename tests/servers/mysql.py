"""MySQL as a process on loopback, with the certificates that it makes for itself."""

import subprocess
from contextlib import contextmanager, nullcontext

from syncline.stack.programs import Program
from tests.servers.install import find
from tests.servers.native import password_in
from tests.servers.ports import free_port, listens
from tests.servers.process import Process, scratch_folder

MYSQLD = Program("mysqld", "mysql-server=8.4", oldest=(99,))
"""Never the one on PATH, which may be MariaDB's and is set up in another way."""
HASTY = (
    *("--innodb-redo-log-capacity=16M", "--innodb-buffer-pool-size=64M"),
    *("--innodb-doublewrite=OFF", "--innodb-flush-log-at-trx-commit=0"),
)
ROOMY = ("--innodb-redo-log-capacity=1G", "--innodb-buffer-pool-size=2G", "--local-infile=ON")


@contextmanager
def mysql(port=None, *more, durable=False, folder=None):
    """A `durable` one keeps its data on disk and syncs it as usual, for a benchmark."""
    port = port or free_port()
    with nullcontext(folder) if folder else scratch_folder("mysql", on_disk=durable) as folder:
        password = password_in(folder)
        (folder / "mysqld.log").unlink(missing_ok=True)
        mysqld = [
            *(find(MYSQLD), "--no-defaults", f"--datadir={folder / 'data'}", "--user=root", "--skip-log-bin"),
            f"--tmpdir={folder}",
            *("--performance-schema=OFF", "--innodb-use-native-aio=OFF", *(ROOMY if durable else HASTY)),
        ]
        if not (folder / "data").exists():
            subprocess.run([*mysqld, "--initialize-insecure"], check=True, capture_output=True)
        (folder / "users.sql").write_text(
            f"create user if not exists syncline identified by '{password}';\n"
            "grant all on *.* to syncline with grant option;\ndrop user if exists root@localhost;\n"
        )
        command = [
            *(*mysqld, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder / 'socket'}", "--mysqlx=OFF"),
            # A lax mode and a zone other than UTC, because the connector must not depend on either.
            *(f"--init-file={folder / 'users.sql'}", "--sql-mode=ANSI_QUOTES", "--default-time-zone=+09:00"),
            *more,
        ]
        with Process(command, folder / "mysqld.log") as server:
            server.wait_until(lambda: "ready for connections" in server.output() and listens(port))
            yield f"mysql://syncline:{password}@127.0.0.1:{port}/mysql"
