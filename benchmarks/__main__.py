"""`make bench`. docs/benchmarks.md explains what is compared."""

import argparse
import os
import platform
import sys
import time
import traceback

from benchmarks import (
    capturing,
    copying,
    cursors,
    executors,
    figures,
    gateway,
    many_tables,
    peers,
    rest_throughput,
    scheduling,
    searching,
    shapes,
    storage,
    syncs,
    tracing,
    undoing,
    verifying,
)
from benchmarks.rig import open_rig, sql

ON_ONE_TASK = {
    "first-load": syncs.first_load,
    "resync": syncs.resync,
    "rewrite": syncs.rewrite,
}
PARTS = ON_ONE_TASK | {
    "mapping": syncs.mapping,
    "lookup": syncs.lookup,
    "postgres": syncs.postgres,
    "two-way": syncs.two_way,
    "mysql": syncs.mysql,
    "small": syncs.small,
    "copy": copying.copy,
    "copy-small": copying.copy_small,
    "verify": verifying.verify,
    "undo": undoing.undo,
    "cursors": cursors.cursors,
    "capture": capturing.capture,
    "capture-huge": capturing.capture_huge,
    "huge": syncs.huge,
    "wide": shapes.wide,
    "cells": shapes.cells,
    "glob": shapes.glob,
    "tree": shapes.tree,
    "busy": shapes.busy,
    "tables": many_tables.tables,
    "table-count": many_tables.table_count,
    "storage": storage.storage,
    "tracer": tracing.tracer,
    "traces-api": tracing.traces_api,
    "search": searching.search,
    "scheduler": scheduling.scheduler,
    "executors": executors.executors,
    "gateway": gateway.gateway,
    "rest": rest_throughput.rest,
}


def part(text):
    name, _, rounds = text.partition(":")
    if name not in PARTS:
        raise ValueError
    return name, positive(rounds) if rounds else None


def positive(text):
    if int(text) < 1:
        raise ValueError
    return int(text)


parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("--only", nargs="+", type=part, metavar="PART[:ROUNDS]", help=f"Of: {', '.join(PARTS)}.")
parser.add_argument("--rounds", type=positive, default=3, help="Figures are medians of this many.")
parser.add_argument("--rows", type=positive, default=1_000_000, help="The shapes and the tracer's part scale with it.")
parser.add_argument("--runs", type=int, default=1_000, help="How many runs age the ledger in `cursors`.")
parser.add_argument("--peers", nargs="*", choices=peers.TOOLS, help="Time just these, on every work. None: no peer.")
parser.add_argument("--patience", type=positive, default=900, help="The seconds after which a run counts as failed.")
options = parser.parse_args()

timings, found = figures.Timings(), []
with open_rig(options.patience) as rig:
    server = sql(rig.postgres, "show server_version")[0][0]
    for name, rounds in options.only or dict.fromkeys(PARTS).items():
        began, own = time.monotonic(), argparse.Namespace(**vars(options) | {"rounds": rounds or options.rounds})
        if name not in ON_ONE_TASK:
            rig.release()
        try:
            for figure in PARTS[name](rig, timings, own):
                found.append(figure)
                print(figure.row, flush=True)
        except Exception:
            traceback.print_exc()
            found.append(figures.Figure(name, "the part", None))
            rig.release()
        print(f"The part {name} took {time.monotonic() - began:.0f} s, with {own.rounds} round(s).", flush=True)
versions = ", ".join(f"{name} {version}" for name, version in peers.VERSIONS.items())
print(f"\n{os.cpu_count()} cores, Python {platform.python_version()}, PostgreSQL {server}, {versions}")
print(timings.chart(), timings.split(syncs.SPLIT), figures.table(found), sep="\n\n")
sys.exit(any(figure.value is None for figure in found))
