"""Installs one package of conda-forge: `python -m syncline.stack.installer PACKAGE PREFIX CACHE`.

It is a process of its own, because the library reads its proxy and certificates from the environment, and keeps
threads and memory that a service has no use for. Why it failed goes to standard output.
"""

import asyncio
import os
import re
import signal
import sys
from pathlib import Path

import rattler
from rattler.exceptions import SolverError
from rattler.install import InstallerReporter
from rich.progress import BarColumn, DownloadColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from syncline.errors import CommandError
from syncline.render.text import err
from syncline.stack.downloads import CHANNEL, route_here

_REQUEST_SECONDS = 1_800
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*(?=@)|(?<=/t/)[^/\s]+")
_WAYS = (
    "Behind a proxy, set HTTPS_PROXY. If it has a certificate of its own, set SSL_CERT_FILE. "
    f"For a mirror, set CONDA_CHANNEL_ALIAS to the URL under which it has {CHANNEL}."
)


class _Downloads(InstallerReporter):
    """Moves one bar by the bytes of all packages."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._bar = progress, progress.add_task("finding", total=None)
        self._bytes: dict[int, int] = {}

    def expect(self, total: int) -> None:
        self._progress.update(self._bar, description="fetching", total=total or None)

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._bytes[download_idx] = progress
        self._progress.update(self._bar, completed=sum(list(self._bytes.values())))


async def _install(package: str, prefix: Path, cache: Path) -> None:
    route = route_here()
    os.environ.update(route.variables)
    # These are the mirrors and the proxy that pixi is told of.
    client = rattler.Client.from_config(rattler.Config.load_from_default_locations("pixi"), timeout=_REQUEST_SECONDS)
    columns = SpinnerColumn(), TextColumn("{task.description:9}"), BarColumn(30), DownloadColumn(), TimeElapsedColumn()
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
        downloads = _Downloads(progress)  # type: ignore[abstract]  # its other callbacks do nothing
        records = await rattler.solve(
            [route.channel],
            [package],
            gateway=rattler.Gateway(cache_dir=cache / "index", client=client),
            virtual_packages=rattler.VirtualPackage.detect(),
            channel_relations="disabled",  # a channel may name others, and only conda-forge is trusted
        )
        downloads.expect(sum(record.size or 0 for record in records))
        await rattler.install(
            records, prefix, cache / "packages", client=client, reporter=downloads, execute_link_scripts=False
        )


def _reason(error: Exception) -> str:
    if isinstance(error, CommandError):
        return str(error)
    said = _CREDENTIALS.sub("***", " ".join(str(error).split())).rstrip(".")
    if isinstance(error, SolverError):
        return f"{CHANNEL} or its mirror has no build for this system ({rattler.Subdir.current()}): {said}."
    return f"{said}.\n{_WAYS}"


def main(package: str, prefix: Path, cache: Path) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        asyncio.run(_install(package, prefix, cache))
    except KeyboardInterrupt:
        print("It was interrupted.", flush=True)
    except Exception as error:
        print(_reason(error), flush=True)
    else:
        return 0
    return 1


if __name__ == "__main__":
    # The library's threads may still call into Python, which crashes an interpreter that is shutting down.
    os._exit(main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
