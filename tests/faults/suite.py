"""Rounds of faults under load, each followed by a checkpoint."""

import random
import time
from collections import Counter
from contextlib import contextmanager

from syncline_common.bus.protocol import EVENTS
from tests.e2e.stack import SYNCLINE
from tests.faults.checks import Checks
from tests.faults.load import TRANSFERS, Load
from tests.faults.rig import running_rig
from tests.faults.strikes import Striker
from tests.faults.upgrade import roll

SETTLE_SECONDS = 180
MOST_SHOWN = 12


class Suite:
    def __init__(self, rig, load, say):
        self.rig, self.load, self._say = rig, load, say
        self._striker = Striker(rig, load)
        self.checks = Checks(rig, load, self._striker)
        self.faults, self.tally = Counter(), Counter()

    def round(self, episodes):
        for place, episode in enumerate(episodes):
            # The scheduled task has only two turns a minute, and a checkpoint need not wait for one.
            late = place >= max(len(episodes) - 6, 1)
            self.load.keep_changing(*(name for name in self.load.names if not (late and name == "timed")))
            self.strike(episode)
        self.checkpoint()

    def upgrade(self, seed):
        self.load.keep_changing(*TRANSFERS)
        roll(self.rig, random.Random(seed), self._say)
        self.tally["replicas upgraded"] += len(self.rig.all_replicas)
        self.checkpoint()

    def strike(self, episode):
        began, kinds = time.monotonic(), [fault.kind for fault in episode.faults]
        in_a_write = self._striker.play(episode)
        self.faults.update(kinds)
        self.tally["faults in the middle of a write"] += len(kinds) * in_a_write
        self.tally["faults that overlapped"] += len(kinds) * (len(kinds) > 1)
        when = f" at {episode.moment}" * in_a_write
        self._say(f"{self.faults.total():4} {' + '.join(kinds)}{when}, {time.monotonic() - began:.1f} s")
        _require_none(self.checks.lasting())

    def checkpoint(self):
        self.load.keep_changing()
        self.checks.begin()
        # The sweeps would hide a subscriber that no longer receives.
        for topic in EVENTS:
            self._striker.send_unreadable(topic, as_bson=False)
        began = time.monotonic()
        while violations := [*self.checks.differences()] or self.checks.all():
            _require_none(violations if time.monotonic() > began + SETTLE_SECONDS else self.checks.lasting())
            time.sleep(0.5)
        self.tally["checkpoints"] += 1
        self._say(f"     all checks hold after {time.monotonic() - began:.1f} s")

    def figures(self):
        runs = self.rig.listed("scheduler", "/v1/runs")
        writes = dict(self.load.sql("select operation, count(*) from writes group by 1"))
        return {
            "faults": self.faults.total(),
            **{f"  {kind}": count for kind, count in sorted(self.faults.items())},
            **self.tally,
            "starts that lost MongoDB": self._striker.second_starts,
            "runs": len(runs),
            **Counter(f"  {run['status']} {(run['error'] or {}).get('code', '')}".rstrip() for run in runs),
            "rescues": sum(run["rescues"] for run in runs),
            **dict(sorted(Counter(f"  of {run['task']}" for run in runs for _ in range(run["rescues"])).items())),
            **Counter(f"runs that {run['options']['purpose']}" for run in runs if run["task"] == "mended"),
            "rows created": writes["INSERT"],
            "rows modified": writes.get("UPDATE", 0),
            "rows removed": writes.get("DELETE", 0),
            "calls accepted": len(self.load.accepted),
            "attempts unanswered or 503": self.load.unanswered,
        }


def _require_none(violations):
    shown = "\n".join(violation[:1_500] for violation in violations[:MOST_SHOWN])
    assert not violations, f"Violations: {len(violations)}\n{shown}"


@contextmanager
def running_suite(folder, seed, say=print, *, kinds=(), command=SYNCLINE):
    with running_rig(folder, kinds, command) as rig, Load(rig, seed).running() as load:
        yield Suite(rig, load, say)
