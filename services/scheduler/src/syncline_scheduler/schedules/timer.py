"""Queues the runs that have fallen due, a batch at a time, since many schedules share a minute.

The run is stored before the timer moves on, so a crash between the two loses nothing. Whoever sees the same
slot again is refused by a unique index, and so is a slot that comes while a scheduled run still waits.
"""

import asyncio
from contextlib import suppress
from datetime import datetime
from typing import Any

from syncline_common import ids
from syncline_common.codes import RunCode
from syncline_common.service.runtime import Runtime
from syncline_common.stores.counters import Counters
from syncline_common.stores.deliveries import Deliveries
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_models import Error, Run, Status
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Firing, Tasks, Timer
from syncline_common.stores.workspaces import Workspaces
from syncline_scheduler.periodic import isolated
from syncline_scheduler.runs.queue import announce_status
from syncline_scheduler.schedules.dependencies import GO, Verdict, verdicts
from syncline_scheduler.schedules.periods import catching_up, was_due_before_its_last_run
from syncline_scheduler.schedules.timetables import CONTINUOUS

BATCH = 500
ANNOUNCE_SECONDS = 0.3
_ANNOUNCED_AT_ONCE = 16


async def fire_due(runtime: Runtime, now: datetime) -> None:
    db, runs = runtime.db, []
    async for batch in Tasks(db).due(now, await Workspaces(db).in_maintenance(now), BATCH):
        runs += await _fire(db, batch, now)
    # The events only wake those who would look anyway, so a slow bus is not allowed to make the next slot late.
    with suppress(TimeoutError):
        async with asyncio.timeout(ANNOUNCE_SECONDS):
            for start in range(0, len(runs), _ANNOUNCED_AT_ONCE):
                await asyncio.gather(
                    *(announce_status(runtime, run) for run in runs[start : start + _ANNOUNCED_AT_ONCE])
                )


async def _fire(db: Database, batch: list[Timer], now: datetime) -> list[Run]:
    fired: list[tuple[Timer, Firing]] = []
    for timer in batch:
        with isolated("fire the schedule of task", timer.uid):
            fired.append((timer, timer.firing(now)))
    # A retry that meets a run stays due, because that run may be the one whose end has set it.
    busy = await Runs(db).busy_tasks([timer.uid for timer, _ in fired if timer.timetable == CONTINUOUS])
    await Tasks(db).move_timers([(it, at.next_due_at) for it, at in fired if it.uid in busy and not it.retry_at])
    fired = [(timer, firing) for timer, firing in fired if timer.uid not in busy]
    judged = await verdicts(db, [timer for timer, _ in fired], now)
    waiting = {uid for uid, verdict in judged.items() if verdict.action == "wait"}
    # A run that was queued before the failure will be rejected, so it cannot stand for the retry.
    waiting |= await Runs(db).tasks_with_waiting_slot([timer.uid for timer, _ in fired if timer.retry_at])
    behind = await catching_up(db, fired, now)
    waiting |= {uid for uid, firing in behind.items() if firing is None}
    fired = [(timer, behind.get(timer.uid) or firing) for timer, firing in fired if timer.uid not in waiting]
    judged |= {timer.uid: GO for timer, _ in fired if timer.uid in behind and was_due_before_its_last_run(timer)}
    numbers = await Counters(db).number_slots([(timer.workspace, timer.uid, firing.slot) for timer, firing in fired])
    runs = [
        _run(timer, firing, numbers[timer.uid], judged.get(timer.uid, GO), now)
        for timer, firing in fired
        if timer.uid in numbers
    ]
    await _repeat_calls(db, runs, [timer for timer, _ in fired if timer.timetable is None])
    # A delivery holds its id before its run exists. A run whose id is taken is drawn again by the next pass.
    taken = await Deliveries(db).existing([run.id for run in runs])
    stored_runs, refused = await Runs(db).add_all([run for run in runs if run.id not in taken])
    served = {run.task_uid for run in (*stored_runs, *refused)}
    await Tasks(db).move_timers([(timer, firing.next_due_at) for timer, firing in fired if timer.uid in served])
    return stored_runs


async def _repeat_calls(db: Database, runs: list[Run], retried: list[Timer]) -> None:
    """The retry of a webhook task has the parameters of the call that failed."""
    if failed := [timer.last_run.run_id for timer in retried if timer.last_run]:
        given = {each.task_uid: each.given for each in await Runs(db).with_ids(failed)}
        for run in runs:
            run.given = given.get(run.task_uid, run.given)


def _run(timer: Timer, firing: Firing, number: int, verdict: Verdict, now: datetime) -> Run:
    error = Error(code=RunCode.DEPENDENCY_NOT_MET, message=verdict.reason)
    skipped: dict[str, Any] = {"status": Status.SKIPPED, "error": error, "ended_at": now, "idle": True}
    is_listed = not timer.has_tables or bool(timer.last_run and timer.last_run.listed_tables)
    continuous = timer.timetable == CONTINUOUS and is_listed
    return Run(
        workspace=timer.workspace,
        id=ids.new_run_id(),
        task_uid=timer.uid,
        number=number,
        kind="transfer" if continuous or (timer.channel_uid and not timer.has_tables) else "job",
        continuous=continuous,
        trigger="scheduled",
        slot=firing.slot,
        trigger_date=now if timer.timetable == CONTINUOUS else firing.trigger_date,
        follows=timer.last_run.number if timer.last_run else 0,
        queued_at=now,
        **(skipped if verdict.action == "skip" else {}),
    )
