"""Notices the ends of runs, and tasks that have gone too long without a success.

What is told follows from the stored runs alone, so every scheduler arrives at the same notifications.
"""

from datetime import timedelta

from syncline_common.service.runtime import Runtime
from syncline_common.stores.pauses import Pauses
from syncline_common.stores.run_models import Run, Status
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Task, Tasks
from syncline_common.stores.workspaces import Workspaces
from syncline_common.time import clock
from syncline_scheduler.lineage.emitting import Emitter
from syncline_scheduler.notify.audience import Audience
from syncline_scheduler.notify.occasions import events_for, is_overdue, schema_news, state_after
from syncline_scheduler.periodic import isolated
from syncline_scheduler.schedules.lag import lags

_FINISHED = [Status.SUCCESS, Status.PARTIAL_SUCCESS]
_TELLING = [*_FINISHED, Status.FAILED]


async def notice_runs(runtime: Runtime, task_uid: str | None = None, lineage: Emitter | None = None) -> None:
    async for run in Runs(runtime.db).unnoticed(task_uid):
        with isolated("make the lineage event of run", run.id):
            if lineage:
                await lineage.note(run, clock.now())
        with isolated("notify of run", run.id):
            if run.counts_for_task and not run.part and run.status in _TELLING and run.ended_at:
                # A notification bears the time of its run's end, so that those which are made together keep order.
                await _notice(Audience(runtime, await Workspaces(runtime.db).load(run.workspace), run.ended_at), run)
            if _has_differences_to_tell(run) and run.ended_at:
                workspace = await Workspaces(runtime.db).load(run.workspace)
                await _notice_differences(Audience(runtime, workspace, run.ended_at), run)
            await Runs(runtime.db).mark(run, "noticed")


def _has_differences_to_tell(run: Run) -> bool:
    """Nobody watches a nightly verification, so one that fails must not pass for one that has found nothing."""
    failed = run.trigger == "nightly" and run.status == Status.FAILED
    # Whoever has asked for a repair or a dry run sees what that finds.
    is_watched = (run.options.purpose == "verify") != run.options.dry_run
    return run.mode == "production" and not (run.part or run.job or is_watched) and (failed or run.counts.differing > 0)


async def _notice_differences(audience: Audience, run: Run) -> None:
    if audience.rules and (task := await Tasks(audience.runtime.db).get(run.task_uid)):
        for name, rule in audience.of_task(task).items():
            if "differences" in rule.events:
                await audience.tell(
                    name, f"differences {run.id}", audience.wording.of_run("differences", task, run), task
                )


async def _notice(audience: Audience, run: Run) -> None:
    runs = Runs(audience.runtime.db)
    if not audience.rules or not (task := await Tasks(audience.runtime.db).get(run.task_uid)):
        return
    last = await runs.last(task.uid, _TELLING, before=run)
    last_busy = await runs.last(task.uid, _TELLING, before=run, idle=False) if last and last.idle else last
    before, state = state_after(last, last_busy) if last else None, state_after(run, last_busy)
    last_success = await runs.last(task.uid, _FINISHED, before=run) if run.status in _FINISHED else None
    for name, rule in audience.of_task(task).items():
        overdue = (
            "no_success" in rule.events and await audience.ways_told(name, _overdue_occasion(task, last_success)) > 0
        )
        # Where one run follows another without end, that one has succeeded is no news.
        idle = run.idle or (task.spec.schedule == "continuous" and run.trigger == "scheduled")
        for event in events_for(rule.events, before, state, idle=idle, was_overdue=overdue):
            await audience.tell(name, f"{event} {run.id}", audience.wording.of_run(event, task, run), task)
        if "schema_change" in rule.events and (news := schema_news(run, last)):
            await audience.tell(name, f"schema_change {run.id}", audience.wording.of_schema(task, run, news), task)


async def notice_overdue(audience: Audience, task: Task) -> None:
    rules = {name: rule for name, rule in audience.of_task(task).items() if "no_success" in rule.events}
    if not rules or task.stopped(audience.now):
        return
    last = await Runs(audience.runtime.db).last(task.uid, _FINISHED)
    succeeded_at, occasion = last.ended_at if last else None, _overdue_occasion(task, last)
    since = succeeded_at or task.created_at
    if (lag := (await lags(audience.runtime.db, [task], audience.now)).get(task.uid)) is not None:
        # Its run may last an hour, and succeeds with every batch.
        since = max(since, audience.now - lag)
    for name, rule in rules.items():
        limit = task.spec.notify.no_success_for or rule.no_success_for
        if audience.now - since < limit or await audience.knows(name, occasion):
            continue
        if is_overdue(since, limit, await Pauses(audience.runtime.db).spans(task.workspace, task.uid), audience.now):
            await audience.tell(name, occasion, audience.wording.of_overdue(task, limit, succeeded_at), task)


async def notice_lag(audience: Audience, task: Task) -> None:
    """Once a day at most, so that a lag which hovers about its limit is not told again and again."""
    db, now = audience.runtime.db, audience.now
    lag = (await lags(db, [task], now)).get(task.uid, timedelta())
    for name, rule in audience.of_task(task).items():
        limit = task.spec.notify.lag_over or rule.lag_over
        if "lag" not in rule.events or lag < limit:
            continue
        if is_overdue(now - lag, limit, await Pauses(db).spans(task.workspace, task.uid), now):
            await audience.tell(name, f"lag {task.uid} {now.date()}", audience.wording.of_lag(task, limit, lag), task)


def _overdue_occasion(task: Task, last_success: Run | None) -> str:
    return f"no_success {task.uid} {last_success.id if last_success else ''}"
