"""The descriptions that `describe_clients.py` makes, kept beside the environment that they come from."""

import hashlib
import json
import os
import subprocess
from functools import cache
from pathlib import Path

from tests.servers.contracts import OpenApi
from tests.servers.packages import environment

_SCRIPT = Path(__file__).with_name("describe_clients.py")


@cache
def description(system):
    folder = environment("vendor-clients")
    kept = folder / f"{system}-{hashlib.sha256(_SCRIPT.read_bytes()).hexdigest()[:12]}.json"
    if not kept.exists():
        made = subprocess.run([folder / "bin" / "python", "-I", _SCRIPT, system], stdout=subprocess.PIPE, check=True)
        (own := kept.with_suffix(f".{os.getpid()}")).write_bytes(made.stdout)
        own.replace(kept)
    return json.loads(kept.read_bytes())


@cache
def contract(system):
    return OpenApi(description(system))
