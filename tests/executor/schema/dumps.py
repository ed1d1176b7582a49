import re
import subprocess

from tests.servers.install import find_for_nobody
from tests.servers.native import INITDB


def dumped(database, *options):
    """The lines of the server's own pg_dump, without the random key that it guards them with."""
    program = find_for_nobody(INITDB).resolve().with_name("pg_dump")
    dump = subprocess.run([program, *options, database.url], check=True, capture_output=True, text=True).stdout
    return [line for line in dump.splitlines() if not re.match(r"\\(un)?restrict", line)]
