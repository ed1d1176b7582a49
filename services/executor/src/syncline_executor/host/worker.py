"""A worker process. It carries out one run at a time, and stays warm for the next.

A run has a process to itself so that it can be killed in any state, and so that its crash takes no other along.
"""

import os
import pickle
import shutil
import sys
import threading
import time
from functools import cache
from queue import SimpleQueue
from typing import BinaryIO

from syncline_common.security.keyring import load_vault
from syncline_common.security.policy.policy import Policy
from syncline_common.stores import mongo
from syncline_common.stores.admission import ARCHIVED
from syncline_common.stores.run_models import Status
from syncline_common.stores.tasks import Tasks
from syncline_common.time import clock
from syncline_executor.host.execution import execute
from syncline_executor.host.messages import (
    LENGTH,
    Assignment,
    BetweenBatches,
    Ending,
    GiveWay,
    LeaseHolds,
    PleaseStop,
    framed,
)
from syncline_executor.host.observing import configure_worker, observed_in_worker
from syncline_executor.host.rates import limiters
from syncline_executor.host.stored import stored_ports
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.interruptions import HandBack, LeaseLost

_database = cache(mongo.connect_blocking)


class Worker:
    def __init__(self, inbox: BinaryIO, outbox: BinaryIO) -> None:
        self._inbox, self._outbox = inbox, outbox
        self._assignments: SimpleQueue[Assignment] = SimpleQueue()
        self._current: Assignment | None = None
        self._lease_until = 0.0
        self._stopping = threading.Event()
        self._give_way: GiveWay | None = None
        self._sending = threading.Lock()

    def serve(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        while True:
            self._current = self._assignments.get()
            with observed_in_worker(self._current):
                ending = self._carry_out(self._current)
            self._send(ending)

    def _carry_out(self, assignment: Assignment) -> Ending:
        settings, run = assignment.settings, assignment.run
        db = _database(settings.mongo_url.get_secret_value())
        if (task := Tasks(db).read(run.task_uid)) is None:
            return Ending(Status.CANCELLED)
        if task.archived and run.kind != "upkeep":
            return Ending(Status.CANCELLED, ARCHIVED)
        vault, policy = load_vault(db, settings), Policy.of(settings, run.workspace)
        context = RunContext(
            *stored_ports(db, vault, policy, assignment.executor, run, task, assignment.token, clock.now, self._send),
            vault=vault,
            settings=assignment.executor,
            run=run,
            token=assignment.token,
            task=task,
            workdir=assignment.workdir,
            now=clock.now,
            check_lease=self._check_lease,
            checkpoint=self._checkpoint,
            wait=self._wait,
            limiters=limiters(settings, run.workspace),
            lease_seconds=settings.lease.total_seconds(),
            between_batches=self._between_batches,
            code=policy.code,
        )
        return execute(context)

    def _check_lease(self) -> None:
        """The executor kills this process when it cannot renew. This covers an executor that is itself frozen."""
        if time.monotonic() >= self._lease_until:
            raise LeaseLost

    def _checkpoint(self) -> None:
        self._check_lease()
        if self._stopping.is_set():
            raise HandBack

    def _wait(self, seconds: float) -> None:
        self._stopping.wait(seconds)
        self._checkpoint()

    def _between_batches(self) -> bool:
        self._send(BetweenBatches())
        if self._give_way and not self._give_way.ends:
            raise HandBack
        return self._give_way is not None

    def _send(self, message: object) -> None:
        with self._sending:
            self._outbox.write(framed(message))
            self._outbox.flush()

    def _listen(self) -> None:
        while header := self._inbox.read(LENGTH.size):
            match message := pickle.loads(self._inbox.read(*LENGTH.unpack(header))):
                case Assignment():
                    self._give_way = None
                    self._assignments.put(message)
                case GiveWay():
                    self._give_way = message
                case LeaseHolds():
                    self._lease_until = message.until
                case PleaseStop():
                    self._stopping.set()
        # The executor is gone, and with it the lease.
        self._lease_until = 0.0
        if self._current:
            shutil.rmtree(self._current.workdir, ignore_errors=True)
        os._exit(0)


def main() -> None:
    # Whatever a driver prints must not be taken for a message.
    outbox = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    configure_worker()
    Worker(sys.stdin.buffer, outbox).serve()
