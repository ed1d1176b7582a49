"""`make fuzz`. docs/contributing.md explains it."""

import argparse
import secrets
import sys
import tempfile
from pathlib import Path

from tests.fuzz import files, texts, values, wires
from tests.fuzz.running import Plan, fuzz

TARGETS = files.TARGETS | texts.TARGETS | values.TARGETS | wires.TARGETS

parser = argparse.ArgumentParser(prog="make fuzz ARGS=…")
parser.add_argument("names", nargs="*", metavar="PARSER", help=f"Default: all of {', '.join(TARGETS)}.")
parser.add_argument("--cases", type=int, default=5_000, help="For each parser.")
parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
parser.add_argument("--seconds", type=float, default=5, help="The CPU time that one input may take.")
parser.add_argument("--megabytes", type=int, default=500, help="The memory that one input may take.")
parser.add_argument("--folder", type=Path, default=Path(".cache/fuzz"), help="Gets the inputs that went wrong.")
parser.add_argument("--replay", type=Path, metavar="FILE", help="Give one of those to its parser, with no cap.")
asked = parser.parse_args()
if unknown := set(asked.names) - set(TARGETS):
    parser.error(f"no such parser: {', '.join(unknown)}")

faults = 0
with tempfile.TemporaryDirectory() as tempfile.tempdir:
    if asked.replay:
        print(TARGETS[asked.replay.name.partition("-")[0]].parse(asked.replay.read_bytes()))
        sys.exit()
    asked.folder.mkdir(parents=True, exist_ok=True)
    print(f"Seed {asked.seed}", flush=True)
    for name in asked.names or TARGETS:
        tally = fuzz(name, TARGETS[name], Plan(asked.cases, asked.seed, asked.seconds, asked.megabytes, asked.folder))
        lines = (f"\n  {fault}: {path}" for fault, path in tally.faults.items())
        print(f"{name}: {tally.read:,} read, {tally.refused:,} refused{''.join(lines)}", flush=True)
        faults += len(tally.faults)
sys.exit(faults > 0)
