"""A process that answers one probe at a time. A driver that hangs cannot be interrupted, but it can be killed."""

import os
import pickle
import signal
import sys
import zlib
from functools import cache
from math import ceil
from pathlib import Path

from pydantic import TypeAdapter

from syncline_common.security.keyring import load_vault
from syncline_common.security.policy.policy import Policy
from syncline_common.service.settings import Settings
from syncline_common.stores import mongo
from syncline_common.stores.probes import Probe, Probes
from syncline_common.stores.run_models import Error, Status
from syncline_common.stores.tasks import Tasks
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description
from syncline_executor.functions.process import offer_of
from syncline_executor.host.messages import LENGTH, Ending, framed
from syncline_executor.host.probes.answers import ask
from syncline_executor.host.probes.tending import tend
from syncline_executor.host.rates import limiters
from syncline_executor.host.stored import load_channel
from syncline_executor.run.faults import explained

MOST_BYTES = 15 * 2**20
_DESCRIPTIONS = TypeAdapter(list[Description])
_database = cache(mongo.connect_blocking)


def answer(settings: Settings, probe: Probe, folder: Path) -> None:
    db, secrets = _database(settings.mongo_url.get_secret_value()), []
    if probe.kind == "tend":
        tend(db, load_vault(db, settings), Policy.of(settings, probe.workspace), probe.id)
        return
    try:
        policy = Policy.of(settings, probe.workspace)
        if probe.kind == "functions":
            Probes(db).answer(probe, zlib.compress(offer_of(policy.code).model_dump_json().encode()))
            return
        channel = load_channel(db, load_vault(db, settings), policy, probe.workspace, probe.channel_uid, probe.mode)
        secrets += channel.secrets
        limiter = limiters(settings, probe.workspace)(channel.scope)
        tested = probe.kind == "test" and probe.mode == "production"
        readers = Tasks(db).read_readers(probe.workspace, probe.channel_uid) if tested else []
        packed = zlib.compress(_DESCRIPTIONS.dump_json(ask(channel, probe, folder, limiter, readers)))
        if len(packed) > MOST_BYTES:
            raise InvalidTask("The channel has too many objects to list. Ask for one by its name.")
        outcome: bytes | Error = packed
    except Exception as fault:
        outcome = explained(fault, probe.id, secrets)
    Probes(db).answer(probe, outcome)


def main() -> None:
    # Whatever a driver prints must not be taken for a message.
    inbox, outbox = sys.stdin.buffer, os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    while header := inbox.read(LENGTH.size):
        settings, probe, folder = pickle.loads(inbox.read(*LENGTH.unpack(header)))
        # The executor kills this process at the time limit. The alarm does, should the executor have died.
        signal.alarm(ceil(probe.seconds) + 5)
        answer(settings, probe, folder)
        signal.alarm(0)
        outbox.write(framed(Ending(Status.SUCCESS)))
        outbox.flush()
