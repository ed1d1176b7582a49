"""When a continuous run has to make room: for a pause, an edit, or another run."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from syncline_common.stores.admission import holds
from syncline_common.stores.channels import Channels
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_models import Run
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Tasks
from syncline_executor.host.messages import GiveWay

TURN_SECONDS = 10
"""Where there are more continuous runs than slots for them, each gets about so long at a time."""


@dataclass
class Watch:
    db: Database
    run: Run
    _edition: object = None
    _tables: list[str] = field(default_factory=list)

    async def start(self) -> None:
        """Before the worker reads the task, so that no edit falls between the two."""
        self._edition = await self._present_edition()
        self._tables = [table.uid for table in await Tasks(self.db).table_outlines([self.run.task_uid])]

    async def reason(self, now: datetime) -> GiveWay | None:
        others = await Runs(self.db).others_open(self.run, self._tables)
        if any(kind != "upkeep" or uid != self.run.task_uid for uid, kind in others):
            return GiveWay(ends=True)
        held = await holds(self.db, now)
        if held.keep(self.run) or set(held.tasks) & set(self._tables) or self._edition != await self._present_edition():
            return GiveWay(ends=True)
        return GiveWay(ends=False) if others else None

    async def _present_edition(self) -> object:
        if (task := await Tasks(self.db).edition(self.run.task_uid)) is None:
            return None
        return task, await Channels(self.db).editions([task["source_channel_uid"], task["channel_uid"]])


@dataclass
class Turns:
    """Of one executor's continuous runs. Times are by time.monotonic()."""

    held: dict[str, float] = field(default_factory=dict)
    """Since when, by the run's id."""
    workspaces: dict[str, str] = field(default_factory=dict)
    """Of the same runs. The one that holds the most gives way."""
    _waiting: dict[str, float] = field(default_factory=dict)

    def to_give_way(self, waiting: list[str], now: float) -> str | None:
        """With all slots taken. A run that has only just been queued may yet find another executor."""
        self._waiting = {run_id: self._waiting.get(run_id, now) for run_id in waiting}
        holding = Counter(map(self.workspaces.get, self.held))
        longest = min(self.held, key=lambda it: (-holding[self.workspaces.get(it)], self.held[it]), default=None)
        if longest and now - max(self.held[longest], min(self._waiting.values(), default=now)) >= TURN_SECONDS:
            return longest
        return None
