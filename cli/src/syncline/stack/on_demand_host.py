"""The process that `on_demand` starts. Why it could not start goes to standard output."""

import gc
import os
import sys
import time
from pathlib import Path

from syncline.errors import CommandError
from syncline.stack.data import DataFolder
from syncline.stack.discovery import Local, write_address
from syncline.stack.locks import try_lock
from syncline.stack.on_demand import POLL_SECONDS, open_users
from syncline.stack.stopping import until_stopped


def serve(data: DataFolder, project: Path | None, address: int) -> None:
    from syncline.stack.machine import machine_on
    from syncline_common.service.telemetry import configure_logging

    configure_logging("syncline", json=False)
    with (
        open_users(data) as users,
        os.fdopen(address, "r+", closefd=False) as file,  # its lock ends with the process, which commands wait for
        machine_on(data, 0, project, on_demand=True) as machine,
    ):
        machine.host.ready = True
        write_address(file, Local(machine.url, str(project or ""), machine.token, on_demand=True))
        try:
            while not try_lock(users):
                machine.check()
                time.sleep(POLL_SECONDS)
        finally:
            write_address(file, None)


if __name__ == "__main__":
    gc.set_threshold(50_000)
    try:
        with until_stopped():
            serve(DataFolder(Path(sys.argv[1])), Path(sys.argv[2]) if sys.argv[2] else None, int(sys.argv[3]))
    except CommandError as error:
        print(error)
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
