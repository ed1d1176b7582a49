"""Replaces the services of an earlier commit one by one, each while a write is held."""

import io
import subprocess
import tarfile
from pathlib import Path

from platformdirs import user_cache_path

from tests.e2e.stack import SYNCLINE
from tests.faults.proxy import MOMENTS
from tests.faults.strikes import AIM_SECONDS

CHECKOUT = Path(__file__).parents[2]


def command_of(commit):
    """`syncline` as that commit has it, with its own locked packages."""
    folder = user_cache_path("syncline") / "releases" / commit
    if not folder.exists():
        archive = subprocess.run(["git", "archive", commit], cwd=CHECKOUT, check=True, capture_output=True)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
    subprocess.run(["make", "--silent", "install", f"PYTHON={SYNCLINE[0]}"], cwd=folder, check=True)
    return [folder / ".venv/bin/python", *SYNCLINE[1:]]


def roll(rig, chance, say):
    """As the chart does it: `setup` first, with all old services running, and then the replicas in any order."""
    with rig.proxy.holding(chance.choice([*MOMENTS])) as hold:
        assert hold.caught.wait(AIM_SECONDS), "No run was writing."
        subprocess.run([*SYNCLINE, "setup"], env=rig.all_replicas[0].env, check=True, capture_output=True)
    for replica in chance.sample(rig.all_replicas, len(rig.all_replicas)):
        with rig.proxy.holding(chance.choice([*MOMENTS])) as hold:
            in_a_write = hold.caught.wait(AIM_SECONDS)
            replica.ask_to_stop()
        status = replica.wait()
        assert status in (0, 143), f"On SIGTERM a {replica.service} ended with the status {status}."
        replica.command = SYNCLINE
        replica.start()
        say(f"     replaced a {replica.service}{' in the middle of a write' * in_a_write}")
