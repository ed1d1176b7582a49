"""Stores the events of runs that begin or end, and hands them to the receiver in a loop of its own."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta

import httpx
from pydantic import ValidationError

from syncline_common.security.vault import WrongKey
from syncline_common.service.app import repeating
from syncline_common.service.runtime import Runtime
from syncline_common.specs.channel import ChannelSpec
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.channels import Channel, Channels
from syncline_common.stores.ledger_heads import Heads
from syncline_common.stores.run_models import Run
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Tasks
from syncline_common.time import clock
from syncline_scheduler.lineage.datasets import System
from syncline_scheduler.lineage.events import Telling
from syncline_scheduler.lineage.settings import LineageSettings
from syncline_scheduler.periodic import isolated
from syncline_scheduler.stores.lineage import KEEP_FOR, LineageEvents, RunEvents

log = logging.getLogger(__name__)

TIMEOUT = timedelta(seconds=10)
FIRST_DELAY, LONGEST_DELAY = timedelta(seconds=5), timedelta(minutes=10)
STOP_SECONDS = 2
_PASSING = (401, 403, 404, 408, 425, 429)
"""The operator can mend the first three, and the event can then still go."""


class Emitter:
    def __init__(self, runtime: Runtime, settings: LineageSettings) -> None:
        self._runtime, self._settings, self._events = runtime, settings, LineageEvents(runtime.db)

    async def note(self, run: Run, now: datetime) -> None:
        """It may be called for a run more than once, and by several schedulers."""
        if not (run.counts_for_task and run.started_at):
            return
        if telling := await self._telling(run):
            start = [json.dumps(telling.event(ended=False))]
            own = {"workspace": run.workspace, "run_id": run.id, "task_uid": run.task_uid, "waiting": start}
            await self._events.add(RunEvents.model_validate(own | {"due_at": now, "expires_at": now + KEEP_FOR}))
            if run.status.ended:
                await self._events.add_end(run.id, json.dumps(telling.event(ended=True)), now)

    async def note_running(self, now: datetime) -> None:
        running = await Runs(self._runtime.db).running()
        known = await self._events.existing([run.id for run in running])
        for run in (run for run in running if run.id not in known):
            with isolated("make the lineage event of run", run.id):
                await self.note(run, now)

    async def send_due(self, client: httpx.AsyncClient) -> None:
        """The first that fails ends the pass, so a receiver that is down gets one call a sweep."""
        while claimed := await self._events.claim(now := clock.now(), now + 3 * TIMEOUT):
            try:
                status = await self._post(client, claimed.waiting[0])
                trouble = (
                    f"it answered {status}" if status >= 500 or 300 <= status < 400 or status in _PASSING else None
                )
            except (httpx.HTTPError, TimeoutError) as error:
                status, trouble = 0, type(error).__name__
            if trouble:
                log.warning("An OpenLineage event of the run %s is sent again later: %s", claimed.run_id, trouble)
                delay = min(FIRST_DELAY * (1 << min(claimed.attempts - 1, 16)), LONGEST_DELAY)
                await self._events.put_off(claimed, clock.now() + delay)
                return
            if status >= 400:
                log.warning("The OpenLineage receiver refused an event of the run %s with %d", claimed.run_id, status)
            await self._events.finish_first(claimed, now)

    async def _post(self, client: httpx.AsyncClient, event: str) -> int:
        """The answer's body is not read: it may be endless."""
        key, headers = self._settings.openlineage_api_key, {"Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}
        async with (
            asyncio.timeout(TIMEOUT.total_seconds()),
            client.stream("POST", self._settings.endpoint or "", content=event, headers=headers) as answer,
        ):
            return answer.status_code

    async def _telling(self, run: Run) -> Telling | None:
        db = self._runtime.db
        if (task := await Tasks(db).get(run.task_uid)) is None:
            return None
        systems, spec = {}, task.spec
        if isinstance(spec, Transfer):
            used = {spec.source.channel, spec.destination.channel, *(each.channel for each in spec.lookups.values())}
            for name in filter(None, used):
                systems[name] = self._system(run.workspace, name, await Channels(db).named(run.workspace, name))
        above = (await Tasks(db).ids(uids=run.parent.tasks)).get(run.parent.tasks[-1]) if run.parent else None
        made_from = await Heads(db).made_from(run.scope)
        made_from = made_from if made_from and made_from.task_version == task.version else None
        return Telling(run, task, self._settings.openlineage_namespace, systems, made_from, above)

    def _system(self, workspace: str, name: str, channel: Channel | None) -> System:
        url = None
        if channel:
            with suppress(WrongKey, ValidationError):
                spec = ChannelSpec.model_validate_json(self._runtime.vault.open(workspace, channel.sealed))
                url = spec.settings.get("url")
        return System(workspace, name, channel.type if channel else "", url if isinstance(url, str) else None)


@asynccontextmanager
async def emitting(runtime: Runtime) -> AsyncIterator[Emitter | None]:
    """Gives what is to be told of each run's end, if there is a receiver."""
    emitter = Emitter(runtime, settings := LineageSettings())
    if settings.endpoint is None:
        yield None
        return
    every = runtime.settings.sweep_every
    async with httpx.AsyncClient(timeout=None, trust_env=False) as client:
        async with (
            repeating(lambda: emitter.note_running(clock.now()), every),
            repeating(lambda: emitter.send_due(client), every),
        ):
            yield emitter
        if runtime.on_demand_since:  # no service will be there to tell of the run that has just ended
            with suppress(TimeoutError):
                async with asyncio.timeout(STOP_SECONDS):
                    await emitter.send_due(client)
