"""A task of many tables on the real scheduler and the real executor's code, one run at a time, in this process."""

import asyncio
import tempfile
from datetime import timedelta
from pathlib import Path

from syncline_common.security.policy.policy import OWN_MACHINE
from syncline_common.stores.tasks import Tasks
from syncline_common.time import clock
from syncline_executor.host.execution import execute
from syncline_executor.host.lease import claim_next
from syncline_executor.host.stored import stored_ports
from syncline_executor.ports.context import RunContext
from syncline_executor.settings import ExecutorSettings
from syncline_scheduler.jobs.driver import sweep_jobs
from syncline_scheduler.runs.settler import settle_ended
from syncline_scheduler.settings import SchedulerSettings
from syncline_tracer.outbox import Outbox
from tests.scheduler.shop import apply, get, start


class Copying:
    def __init__(self, client, db, shop, warehouse):
        self.client, self.runtime, self.db = client, client.app.state.runtime, db
        self.shop, self.warehouse = shop, warehouse
        self.channels = {
            name: {"id": name, "type": end.type, "url": end.url}
            for name, end in (("shop", shop), ("warehouse", warehouse))
        }
        self.passes, self.events = [], []
        self.after = {}
        """By a pass's place, such as `1+customers`: what happens once when it has ended."""

    async def task(self, source=None, destination=None, expect=200, options=None, **keys):
        task = {"id": "copy", "on_missing": "delete"} | keys
        task["source"] = {"channel": "shop", "objects": ["*"]} | (source or {})
        task["destination"] = {"channel": "warehouse", "create_table": True} | (destination or {})
        return await apply(self.client, task, channels=self.channels.values(), expect=expect, **options or {})

    async def run(self, task="copy", **options):
        """The ended run. `passes` then has the places of its tables' runs, in their order."""
        self.passes = []
        return await self.finish(await start(self.client, task, **options))

    async def finish(self, run_id):
        # Each job above the task learns of its end one sweep later.
        while await self.work() or await self.work() or await self.work():
            pass
        await settle_ended(self.runtime.db, clock.now(), SchedulerSettings())
        return await get(self.client, f"/v1/runs/{run_id}")

    async def did(self, **options):
        """Runs, and gives the counts of what was written or has failed. The run must finish."""
        run = await self.run(**options)
        assert run["error"] is None and run["ended_at"], (run["error"], run["status"])
        failures = (await get(self.client, f"/v1/runs/{run['id']}/failures"))["items"]
        counts = {name: n for name in ("created", "modified", "removed") if (n := run["counts"][name])}
        return counts | ({"failed": [each["message"] for each in failures]} if run["counts"]["failed"] else {})

    async def claim(self):
        await sweep_jobs(self.runtime, clock.now())
        return await claim_next(self.runtime.db, timedelta(minutes=5), 0, lambda _: None)

    async def work(self):
        """Carries out the next run, if there is one."""
        if (lease := await self.claim()) is None:
            return False
        await lease.end(await asyncio.to_thread(self._execute, lease))
        if lease.run.part:
            self.passes.append(place := lease.run.parent.place)
            self.after.pop(place, lambda: None)()
        return True

    async def fold(self):
        while self.events:
            await Outbox(self.runtime.db).receive(self.events.pop(0))

    async def tables(self, run):
        return {row["name"]: row for row in (await get(self.client, f"/v1/runs/{run['id']}/tables"))["items"]}

    async def statuses(self, run):
        return {name: row["status"] for name, row in (await self.tables(run)).items()}

    def assert_equal(self, *tables):
        for table in tables:
            query = f"select * from {table}"
            assert sorted(self.warehouse.rows(query), key=repr) == sorted(self.shop.rows(query), key=repr), table

    def _execute(self, lease):
        run, vault, settings = lease.run, self.runtime.vault, ExecutorSettings()
        task = Tasks(self.db).read(run.task_uid)
        ports = stored_ports(
            self.db, vault, OWN_MACHINE, settings, run, task, lease.token, clock.now, self.events.append
        )
        with tempfile.TemporaryDirectory() as workdir:
            context = RunContext(
                *ports,
                vault=vault,
                settings=settings,
                run=run,
                token=lease.token,
                task=task,
                workdir=Path(workdir),
                now=clock.now,
                check_lease=lambda: None,
                checkpoint=lambda: None,
                wait=lambda _: None,
            )
            return execute(context)
