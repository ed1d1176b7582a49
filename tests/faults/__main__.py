"""Strikes a running Syncline with random faults, and checks that nothing is lost or doubled."""

import argparse
import os
import secrets
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.e2e.stack import SYNCLINE
from tests.faults.capture import strike_captures
from tests.faults.plan import DECK, TARGETS, episodes
from tests.faults.suite import running_suite
from tests.faults.upgrade import command_of

EPISODES_A_ROUND = 20


def show(figures):
    print("\n".join(f"{name:34}{number:8,}" for name, number in figures.items()), flush=True)


def main():
    parser = argparse.ArgumentParser(prog="make faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=200, metavar="N", help="how many (default: 200)")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="repeats a sequence of faults")
    parser.add_argument("--only", action="append", choices=TARGETS, metavar="KIND", help=", ".join(TARGETS))
    parser.add_argument(
        "--capture", type=int, metavar="ROUNDS", help="only change capture, with 16 faults a round (default: 2, last)"
    )
    parser.add_argument(
        "--overlap", type=float, default=0.3, metavar="SHARE", help="how often a fault joins the last (default: 0.3)"
    )
    parser.add_argument("--upgrade", metavar="COMMIT", help="start on that commit, and upgrade under load first")
    options = parser.parse_args()
    kinds = options.only or DECK
    if not options.capture and os.geteuid() and any(kind.startswith("fill") for kind in kinds):
        parser.error("the fill faults mount small disks, which takes root. Or name other kinds with --only")
    if options.faults < 1 or (options.capture is not None and options.capture < 1):
        parser.error("--faults and --capture must be 1 or more")
    # Frozen workers have to be woken on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder, began = Path(tempfile.mkdtemp(prefix="syncline-fault-logs-")), time.monotonic()

    def say(line):
        print(time.strftime("%H:%M:%S", time.gmtime()), line, flush=True)

    say(f"Seed {options.seed}. The services' logs are in {folder}, and stay there unless all checks hold.")
    planned = episodes(options.seed, options.faults, deck=kinds, overlap=options.overlap)
    try:
        if not options.capture:
            command = command_of(options.upgrade) if options.upgrade else SYNCLINE
            with running_suite(folder, options.seed, say, kinds=kinds, command=command) as suite:
                if options.upgrade:
                    suite.checkpoint()
                    suite.upgrade(options.seed)
                suite.load.add_other_kinds()
                suite.checkpoint()
                for start in range(0, len(planned), EPISODES_A_ROUND):
                    suite.round(planned[start : start + EPISODES_A_ROUND])
                show(suite.figures())
        if options.capture or not options.only:
            struck = strike_captures(folder, options.seed, options.capture or 2, say)
            show({f"capture: {name}": number for name, number in struck.items()})
    except AssertionError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
    shutil.rmtree(folder)
    show({"seconds": round(time.monotonic() - began)})


main()
