"""Small disks that can be filled. They are in memory, and mounting one takes root."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress


@contextmanager
def small_disk(folder, megabytes):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk):
    """Gives what takes the room that others have freed since."""
    assert disk.is_mount(), f"{disk} is not a disk of the suite's own."
    path = disk / "ballast"
    with path.open("wb") as ballast:

        def top_up():
            with suppress(OSError):
                os.posix_fallocate(ballast.fileno(), path.stat().st_size, shutil.disk_usage(disk).free)

        try:
            top_up()
            yield top_up
        finally:
            path.unlink()
