"""Keeps a task with a relative `start_date` from leaving days out.

One run stands for all missed slots only if its period joins up with the last one. Otherwise they run in turn.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from syncline_common.codes import RunCode
from syncline_common.specs.params import Params
from syncline_common.specs.run_params import RunParams
from syncline_common.stores.mongo import Database
from syncline_common.stores.run_models import Run, Status
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Firing, Tasks, Timer
from syncline_common.stores.workspaces import Workspaces
from syncline_scheduler.periodic import isolated

_OUTAGES = (
    RunCode.CONNECTION_FAILED,
    RunCode.DESTINATION_LOST,
    RunCode.QUOTA_EXHAUSTED,
    RunCode.DISK_FULL,
    RunCode.EXECUTOR_LOST,
)
"""Another failure, such as a day without its file, may never go away, and must not hold up the later days."""


@dataclass(frozen=True)
class Period:
    params: Params
    zone: str

    def at(self, trigger_date: datetime) -> tuple[float, float]:
        """Its start and end, in seconds. Without `end_date` it reaches to its trigger."""
        period = RunParams(self.params, {}, trigger_date, self.zone).period()
        return period["start_date"].timestamp(), period.get("end_date", trigger_date).timestamp()


def gapless(timer: Timer, period: Period, last: Run | None, now: datetime) -> Firing:
    """For a timer with a slot that has passed. `last` is the task's last run, if that was a scheduled one."""
    first, timetable, usual = timer.next_due_at, timer.timetable, timer.firing(now)
    assert first and timetable
    if last and last.error and last.error.code in _OUTAGES:
        covered = period.at(last.triggered_at)[0]
        if period.at(first)[0] > covered:
            return replace(usual, trigger_date=last.triggered_at, next_due_at=first)
    elif last and last.status in (Status.SUCCESS, Status.PARTIAL_SUCCESS):
        covered = max(period.at(first)[0], period.at(last.triggered_at)[1])
    else:
        covered = period.at(first)[0]
    seconds = range(int((now - first).total_seconds()) + 1)
    joining = bisect_right(seconds, covered, key=lambda second: period.at(first + timedelta(seconds=second))[0])
    if joining == len(seconds):
        return usual
    slot = timetable.latest_slot(first, first + timedelta(seconds=joining - 1))
    return replace(usual, trigger_date=slot, next_due_at=timetable.next_slot(first, slot))


async def catching_up(db: Database, fired: Sequence[tuple[Timer, Firing]], now: datetime) -> dict[str, Firing | None]:
    """By uid, for the tasks with a period that are behind. None: it waits, and its slot stays due."""
    due = {timer.uid: (timer, firing) for timer, firing in fired if timer.next_due_at and timer.next_due_at <= now}
    busy = await Runs(db).busy_tasks(due)
    behind = [
        uid
        for uid, (timer, firing) in due.items()
        if uid in busy
        or timer.retry_at
        or firing.trigger_date != timer.next_due_at
        or was_due_before_its_last_run(timer)
    ]
    firings: dict[str, Firing | None] = {}
    for task in await Tasks(db).with_uids(behind):
        with isolated("catch up on the schedule of task", task.uid):
            timer, params = due[task.uid][0], task.spec.static_params()
            if params.get("start_date") is None:
                continue
            # A run that waited behind one that fails would be skipped, and its period with it.
            if task.uid in busy or Timer.of(task) != timer:
                firings[task.uid] = None
                continue
            period = Period(params, (await Workspaces(db).load(task.workspace)).spec.timezone)
            last = await Runs(db).get(timer.last_run.run_id) if timer.last_run else None
            firings[task.uid] = gapless(timer, period, last if last and last.trigger == "scheduled" else None, now)
    return firings


def was_due_before_its_last_run(timer: Timer) -> bool:
    """What let that run go ahead then holds for this slot too."""
    last = timer.last_run and timer.last_run.finished
    return bool(last and timer.next_due_at and timer.next_due_at <= last.started_at)
