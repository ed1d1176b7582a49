"""A short run with a fixed seed. `make fuzz` is the long one."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
FAULTY = """
import itertools, os, pathlib, sys
from tests.fuzz.running import Plan, Target, fuzz

SEED = b"1" * 99
crash, hang, hunger = lambda _: os._exit(7), lambda _: all(itertools.count(1)), lambda _: SEED * 2**19
for fault, seconds in [(int, 60), (crash, 60), (hang, 0.1), (hunger, 60)]:
    target = Target(lambda data: data == SEED or fault(data + b"x"), lambda: [SEED], (ValueError,))
    print(*fuzz("a", target, Plan(1, 1, seconds, 20, pathlib.Path(sys.argv[1]))).faults)
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


def test_each_input_gives_a_result_or_a_clear_error(tmp_path):
    done = python("-m", "tests.fuzz", "--cases=15", "--seed=1", "--seconds=15", f"--folder={tmp_path}")
    assert done.returncode == 0, done.stdout + done.stderr
    assert {int(read) + int(refused) for read, refused in re.findall(r"(\d+) read, (\d+) refused", done.stdout)} == {15}


def test_an_accidental_error_a_crash_a_hang_and_a_hunger_for_memory_are_each_found(tmp_path):
    done = python("-c", FAULTY, tmp_path)
    found = [re.split(",? in ", line)[0] for line in done.stdout.splitlines()]
    assert found == ["ValueError", "the process ended with 7", "over 0.1 s", "over 20 MB"], done.stderr
