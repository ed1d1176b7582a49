"""Which faults strike, in which order and together with which. The seed decides it; timing it cannot."""

import random
from typing import NamedTuple

from tests.faults.proxy import MOMENTS

TARGETS = {
    "kill scheduler": "scheduler",
    "kill executor": "executor",
    "kill tracer": "tracer",
    "kill webhook-gateway": "webhook-gateway",
    "terminate executor": "executor",
    "terminate another service": "another service",
    "freeze executor": "executor",
    "restart kafka": "kafka",
    "wipe kafka": "kafka",
    "restart mongo": "mongo",
    "elect mongo": "mongo",
    "fill mongo": "mongo",
    "fill executor": "executor",
    "restart redis": "redis",
    "wipe redis": "redis",
    "cut destination": "destination",
    "unreadable message": "kafka",
    "empty tables": "tables",
    "reload tables": "tables",
    "renumber tables": "tables",
}
"""By kind. Faults that overlap have different targets."""
OTHER_SERVICES = ("scheduler", "tracer", "webhook-gateway")
DECK = [*TARGETS, *["kill executor", "freeze executor", "cut destination"] * 2]
"""What strikes at a write most directly comes three times as often."""


class Fault(NamedTuple):
    kind: str
    target: str
    dice: float
    """From 0 to 1. It picks the replica, the topic or the length of an outage."""


class Episode(NamedTuple):
    faults: list[Fault]
    moment: str | None
    """Of a write to the destination, at which they strike. None: whenever."""


def episodes(seed, count, *, deck=DECK, overlap=0.3):
    """The deck is dealt to its end before it is shuffled again, so that every kind has its turn."""
    chance, kinds, dealt = random.Random(seed), [], []
    while len(kinds) < count:
        kinds += chance.sample(deck, len(deck))
    for kind in kinds[:count]:
        target = chance.choice(OTHER_SERVICES) if TARGETS[kind] == "another service" else TARGETS[kind]
        if not dealt or chance.random() >= overlap or target in {fault.target for fault in dealt[-1].faults}:
            dealt.append(Episode([], chance.choice([*MOMENTS, None])))
        dealt[-1].faults.append(Fault(kind, target, chance.random()))
    return dealt
