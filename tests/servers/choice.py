"""Chooses between a container and a native process, and says so when neither can be had."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from functools import cache

import pytest

from syncline.stack.programs import ProgramMissing
from tests.servers import kafka, mariadb, mysql, native

NATIVE = {
    "mongo": native.mongo,
    "redis": native.redis,
    "postgres": native.postgres,
    "kafka": kafka.kafka,
    "mysql": mysql.mysql,
    "mariadb": mariadb.mariadb,
}


@cache
def _docker_answers():
    if os.environ.get("TEST_SERVERS") == "native" or not shutil.which("docker"):
        return False
    # The command is asked, because Docker's Python client leaks a socket when no engine answers.
    return subprocess.run(["docker", "version"], capture_output=True).returncode == 0


@contextmanager
def server(name):
    """The URL of a new server."""
    if not _docker_answers():
        with native_server(name) as url:
            yield url
        return
    from tests.servers import containers  # slow to import

    with getattr(containers, name)() as url:
        yield url


@contextmanager
def native_server(name, port=None):
    """With a port, a test can take a server away and bring it back, empty, at the same address."""
    with ExitStack() as stack:
        try:
            url = stack.enter_context(NATIVE[name](port))
        except ProgramMissing as reason:
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up(f"There is no {name} server. {reason}")
        yield url
