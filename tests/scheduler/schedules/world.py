"""The real timer, queue and settler on a simulated clock. Only the work of a run is played."""

from datetime import UTC, datetime, timedelta

from syncline_common.stores.run_models import Status
from syncline_common.time import clock
from syncline_executor.host.lease import claim_next
from syncline_executor.host.messages import Ending
from syncline_scheduler.runs.settler import settle_ended
from syncline_scheduler.schedules.timer import fire_due
from syncline_scheduler.settings import SchedulerSettings
from tests.scheduler.shop import PRICES, apply, get

SECOND, MINUTE, HOUR, DAY = (timedelta(**{unit: 1}) for unit in ("seconds", "minutes", "hours", "days"))
MONDAY = datetime(2027, 3, 22, tzinfo=UTC)


class World:
    def __init__(self, client, monkeypatch):
        self.client, self.runtime, self.db = client, client.app.state.runtime, client.app.state.runtime.db
        self.now, self.settings = MONDAY, SchedulerSettings()
        monkeypatch.setattr(clock, "now", lambda: self.now)

    async def save(self, workspace=None, **tasks):
        specs = [PRICES | {"id": name} | edit for name, edit in tasks.items()]
        return await apply(self.client, *specs, workspace=workspace)

    async def tick(self, by=timedelta()):
        self.now += by
        await fire_due(self.runtime, self.now)

    async def claim(self, size=0):
        return await claim_next(self.db, HOUR, size, lambda _run: None)

    async def end(self, lease, status="success"):
        await lease.end(Ending(Status(status)))
        await settle_ended(self.db, self.now, self.settings)

    async def work(self, status="success"):
        """Runs whatever can start. Gives the ids of the tasks, in order."""
        done = []
        while lease := await self.claim():
            done.append((await self.db.tasks.find_one({"_id": lease.run.task_uid}))["id"])
            await self.end(lease, status(done[-1]) if callable(status) else status)
        return done

    async def runs(self, task):
        """Oldest first."""
        return (await get(self.client, "/v1/runs", task=task, limit=1000))["items"][::-1]

    async def times(self, task, field="started_at"):
        return [datetime.fromisoformat(run[field]) for run in await self.runs(task) if run[field]]

    async def preview(self, task):
        return await get(self.client, f"/v1/tasks/{task}/schedule")
