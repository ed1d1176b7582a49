"""What the clock brings about, rather than a run: daily digests, and a look for tasks without a success."""

from datetime import datetime
from zoneinfo import ZoneInfo

from syncline_common.service.runtime import Runtime
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Tasks
from syncline_common.stores.workspaces import Workspaces
from syncline_scheduler.notify.audience import Audience
from syncline_scheduler.notify.occasions import digest_period
from syncline_scheduler.notify.watching import notice_lag, notice_overdue
from syncline_scheduler.periodic import isolated
from syncline_scheduler.stores.notifications import TaskDay


async def notify_periodically(runtime: Runtime, now: datetime) -> None:
    async for workspace in Workspaces(runtime.db).with_notifications():
        with isolated("make the notifications of workspace", workspace.id):
            audience = Audience(runtime, workspace, now)
            for name, rule in audience.rules.items():
                if "digest" in rule.events:
                    await _digest(audience, name)
            if any("no_success" in rule.events for rule in audience.rules.values()):
                for task in await Tasks(runtime.db).active(workspace.id):
                    await notice_overdue(audience, task)
            if any("lag" in rule.events for rule in audience.rules.values()):
                for task in await Tasks(runtime.db).continuous():
                    if task.workspace == workspace.id:
                        await notice_lag(audience, task)


async def _digest(audience: Audience, name: str) -> None:
    """Days that were missed make one digest, of the last."""
    workspace, rule = audience.workspace, audience.rules[name]
    start, end = digest_period(rule.digest_at, workspace.spec.timezone, audience.now)
    occasion = f"digest {end.astimezone(ZoneInfo(workspace.spec.timezone)).date()}"
    if end <= (workspace.notify_since or end) or await audience.knows(name, occasion):
        return
    figures = await Runs(audience.runtime.db).digest(workspace.id, start, end)
    days = [
        TaskDay(task=task.id, status=task.last_run.status if task.last_run else None, **figures.get(task.uid, {}))
        for task in await Tasks(audience.runtime.db).active(workspace.id)
        if rule.covers(task.id)
    ]
    await audience.tell(name, occasion, audience.wording.of_day(days, start, end))
