"""MariaDB as a process on loopback. conda-forge has no server, so it is the system's, which `.ci/mariadb` installs."""

import os
import shutil
import subprocess
from contextlib import contextmanager, nullcontext

import trustme

from syncline.stack.programs import ProgramMissing
from tests.servers.native import password_in
from tests.servers.ports import free_port, listens
from tests.servers.process import Process, scratch_folder


def _program(name):
    if found := shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])):
        return found
    raise ProgramMissing(f"{name} is not on PATH. Install MariaDB 10.6 or later. On Debian, run .ci/mariadb.")


def _write_certificates(folder):
    """Like those that MySQL makes for itself: in its data folder, and not for the host's name."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for side in ("server", "client"):
        issued = authority.issue_cert(f"{side}.test")
        issued.cert_chain_pems[0].write_to_path(folder / f"{side}-cert.pem")
        issued.private_key_pem.write_to_path(folder / f"{side}-key.pem")


@contextmanager
def mariadb(port=None, *more, folder=None):
    mariadbd, install = _program("mariadbd"), _program("mariadb-install-db")
    port = port or free_port()
    with nullcontext(folder) if folder else scratch_folder("mariadb") as folder:
        password = password_in(folder)
        (folder / "mariadbd.log").unlink(missing_ok=True)
        data = folder / "data"
        options = [
            *("--no-defaults", f"--datadir={data}", *(["--user=root"] if os.geteuid() == 0 else [])),
            f"--tmpdir={data.parent}",  # a server that starts deletes the temporary tables that it finds there
            *("--innodb-log-file-size=16M", "--innodb-buffer-pool-size=64M", "--innodb-doublewrite=OFF"),
            *("--innodb-flush-log-at-trx-commit=0", "--innodb-use-native-aio=OFF", "--skip-name-resolve"),
        ]
        if not data.exists():
            subprocess.run([install, *options, "--skip-test-db"], check=True, capture_output=True)
            _write_certificates(data)
        (folder / "users.sql").write_text(
            f"create user if not exists syncline identified by '{password}';\n"
            "grant all on *.* to syncline with grant option;\n"
        )
        command = [
            *(mariadbd, *options, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder / 'socket'}"),
            *(f"--ssl-ca={data}/ca.pem", f"--ssl-cert={data}/server-cert.pem", f"--ssl-key={data}/server-key.pem"),
            # A lax mode and a zone other than UTC, because the connector must not depend on either.
            *(f"--init-file={folder / 'users.sql'}", "--sql-mode=ANSI_QUOTES", "--default-time-zone=+09:00"),
            *more,
        ]
        with Process(command, folder / "mariadbd.log") as server:
            server.wait_until(lambda: "ready for connections" in server.output() and listens(port))
            yield f"mysql://syncline:{password}@127.0.0.1:{port}/mysql"
