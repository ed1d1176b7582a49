"""Feeds a parser in a process of its own, so that a crash, a hang or a lack of memory is found and survived."""

import linecache
import multiprocessing
import resource
import signal
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

import psutil
from pydantic import ValidationError

from tests.fuzz.mutations import mutated
from tests.fuzz.regressions import REGRESSIONS

SOURCE = tuple(str(Path(__file__).parents[2] / top) for top in ("libs", "services", "cli", "tests"))
MOST_DEATHS = 3
LONGEST_WAIT_SECONDS = 600
"""For a parser that is stuck, and so uses no CPU."""


@dataclass(frozen=True)
class Target:
    parse: Callable[[bytes], object]
    seeds: Callable[[], list[bytes]]
    """Valid inputs."""
    refuses_with: tuple[type[Exception], ...] = ()


@dataclass(frozen=True)
class Plan:
    cases: int
    seed: int
    seconds: float
    """Of CPU time for one input, so that a busy machine changes nothing."""
    megabytes: int
    folder: Path


@dataclass
class Tally:
    read: int
    refused: int
    faults: dict[str, Path]
    """What went wrong, and the first input for which it did."""


def unclear(error, refuses_with):
    """None if the product itself raised this kind of error, and so chose its words."""
    if isinstance(error, ValidationError) and isinstance(error, refuses_with):
        causes = (fault.get("ctx", {}).get("error") for fault in error.errors())
        return next(filter(None, (unclear(it, (ValueError,)) for it in causes if isinstance(it, Exception))), None)
    frames = traceback.extract_tb(error.__traceback__)
    own = next(frame for frame in reversed(frames) if frame.filename.startswith(SOURCE))
    raised = own is frames[-1] and linecache.getline(own.filename, own.lineno).strip().startswith("raise")
    if isinstance(error, refuses_with) and raised and str(error):
        return None
    return f"{type(error).__name__} in {Path(own.filename).name}:{own.lineno}"


def fuzz(name, target, plan):
    forking = multiprocessing.get_context("fork")
    tally, first = Tally(0, 0, {}), 0
    for _ in range(MOST_DEATHS):
        reports, reporting = forking.Pipe(duplex=False)
        worker = forking.Process(target=_work, args=(name, target, plan, first, reporting))
        worker.start()
        reporting.close()
        while report := _received(reports):
            first, fault = first + 1, report[1]
            tally.read, tally.refused = tally.read + (report[0] == "read"), tally.refused + (report[0] == "refused")
            if fault:
                tally.faults.setdefault(fault, report[2])
        worker.join()
        latest = plan.folder / f"{name}-latest"
        if first < plan.cases:
            slow = worker.exitcode == -signal.SIGPROF
            fault = f"over {plan.seconds:g} s" if slow else f"the process ended with {worker.exitcode}"
            latest.touch()
            tally.faults[f"{fault}, in case {first}"] = latest.replace(plan.folder / f"{name}-{plan.seed}-{first}")
            first += 1
        latest.unlink(missing_ok=True)
        if first >= plan.cases:
            break
    return tally


def _received(reports):
    try:
        return reports.recv()
    except EOFError:
        return None


def _work(name, target, plan, first, reporting):
    seeds, latest, told = target.seeds(), plan.folder / f"{name}-latest", set()
    for seed in seeds:
        target.parse(seed)
    if sys.platform == "linux":
        # Libraries reserve far more than they use, so this only keeps the machine safe. The peak below is the cap.
        room = psutil.Process().memory_info().data + (2048 + plan.megabytes << 20)
        resource.setrlimit(resource.RLIMIT_DATA, (room, room))
    most = _peak_megabytes() + plan.megabytes
    for case in range(first, plan.cases):
        known = REGRESSIONS.get(name, ())
        data = known[case] if case < len(known) else mutated(seeds, Random(f"{name} {plan.seed} {case}"))
        latest.write_bytes(data)
        outcome, fault, kept = "read", None, plan.folder / f"{name}-{plan.seed}-{case}"
        signal.setitimer(signal.ITIMER_PROF, plan.seconds)
        signal.alarm(LONGEST_WAIT_SECONDS)
        try:
            target.parse(data)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # a panic in Rust is no Exception
            fault = unclear(error, target.refuses_with)
            outcome = "failed" if fault else "refused"
        signal.setitimer(signal.ITIMER_PROF, 0)
        if _peak_megabytes() > most:
            outcome, fault, most = "failed", f"over {plan.megabytes} MB, in case {case}", _peak_megabytes()
        if fault and fault not in told:
            told.add(fault)
            kept.write_bytes(data)
        reporting.send((outcome, fault, kept))


def _peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
