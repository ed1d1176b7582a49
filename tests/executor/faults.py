"""Faults for a run in this process: a crash at a chosen step, or a destination that goes away."""

from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

from syncline_connectors.errors import TransientError
from syncline_connectors.systems.sqlite.connection import SqliteConnection
from syncline_executor.host.ledger_store import LedgerStore

WRITES = ("create", "update", "delete")


class Crash(BaseException):
    """Nothing catches this, so it leaves what a killed process would."""


@contextmanager
def watching(hook, methods=WRITES):
    """Calls `hook(method, "before" | "after")` around these methods of a SQLite writer."""
    original = SqliteConnection.writer

    @contextmanager
    def writer(*args):
        with original(*args) as real, ExitStack() as stack:
            for name in methods:
                stack.enter_context(patch.object(real, name, _around(getattr(real, name), name, hook)))
            yield real

    with patch.object(SqliteConnection, "writer", writer):
        yield


def _around(function, name, hook):
    def wrapped(*args, **options):
        hook(name, "before")
        result = function(*args, **options)
        hook(name, "after")
        return result

    return wrapped


def crash_at(bench, step, **options):
    """Runs until just before or after the step-th write of any kind. Returns whether it got that far."""
    taken = []

    def hook(*place):
        taken.append(place)
        if len(taken) > step:
            raise Crash

    commit = _around(LedgerStore.commit, "commit", hook)
    with watching(hook), patch.object(LedgerStore, "commit", commit), suppress(Crash):
        bench.run(fold=False, **options)
    return len(taken) > step


def crash_after(bench, method, **options):
    def hook(*place):
        if place == (method, "after"):
            raise Crash

    with watching(hook), suppress(Crash):
        bench.run(fold=False, **options)
        raise AssertionError(f"The run never came to {method}")


def outage(when, methods=WRITES, moment="before"):
    """`when(n)` says whether the n-th call, from 1, meets a passing fault."""
    calls = []

    def hook(name, now):
        if now == moment:
            calls.append(name)
            if when(len(calls)):
                raise TransientError("The shop does not answer.")

    return watching(hook, methods)
