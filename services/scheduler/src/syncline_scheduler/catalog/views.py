"""Channels and tasks as the API shows them."""

from collections import defaultdict
from collections.abc import Sequence

from pydantic import ValidationError

from syncline_common.security.vault import Vault, WrongKey
from syncline_common.service.runtime import Runtime
from syncline_common.specs.channel import ChannelSpec
from syncline_common.specs.job import Job
from syncline_common.stores.channels import Channel
from syncline_common.stores.ledger_heads import Heads
from syncline_common.stores.pauses import Pauses
from syncline_common.stores.run_models import Run, Status
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import LastRun, Task, Tasks, Timer
from syncline_common.stores.tokens import Token
from syncline_common.time import clock
from syncline_connectors import registry
from syncline_scheduler.catalog import rules
from syncline_scheduler.catalog.models import ChannelView, TaskView
from syncline_scheduler.managers import manages
from syncline_scheduler.projects.drift import drift_of
from syncline_scheduler.projects.versions import Versions
from syncline_scheduler.runs.settler import last_run_after
from syncline_scheduler.schedules.lag import lags


async def show_channels(runtime: Runtime, workspace: str, channels: Sequence[Channel]) -> list[ChannelView]:
    edited = await drift_of(
        runtime, workspace, "channel", {each.id: each for each in channels}, Versions.of_saved_channel
    )
    return [
        show_channel(runtime.vault, each).model_copy(update={"differs_from_file": edited[each.id]}) for each in channels
    ]


def show_channel(vault: Vault, channel: Channel) -> ChannelView:
    view = ChannelView(**dict(channel), settings=None, development=None, warnings=[])
    try:
        spec = ChannelSpec.model_validate_json(vault.open(channel.workspace, channel.sealed))
        view.settings = registry.shown_settings(spec)
        if spec.development is not None:
            view.development = registry.shown_settings(spec, development=True)
    except (WrongKey, registry.UnknownChannelType) as error:
        view.warnings.append(str(error))
    except ValidationError:
        view.warnings.append("The connector no longer accepts the saved settings. Apply the channel again.")
    return view


async def show_tasks(runtime: Runtime, caller: Token, tasks: Sequence[Task]) -> list[TaskView]:
    """Runs that are not yet settled are taken in, so that a task does not lag behind the run just watched."""
    db, uids, recent = runtime.db, [task.uid for task in tasks], defaultdict(list)
    for run in await Runs(db).unsettled(uids):
        recent[run.task_uid].append(run)
    # Read after the runs, because one that was settled in between would be in neither.
    last_runs = await Tasks(db).last_runs(uids)
    hooks = f"{runtime.settings.public_url.rstrip('/')}/hooks"
    pauses, written = await Pauses(db).levels_over(caller.workspace, uids), await Heads(db).written(uids)
    tables = await Tasks(db).table_outlines([task.uid for task in tasks if task.has_tables])
    wrote = await Heads(db).written([table.uid for table in tables]) if tables else frozenset()
    written |= {table.owner_uid for table in tables if table.uid in wrote}
    owners = await Tasks(db).ids(uids={task.owner_uid for task in tasks})
    edited = await drift_of(
        runtime, caller.workspace, "task", {task.id: task for task in tasks}, Versions.of_saved_task
    )
    lag = {uid: round(each.total_seconds(), 1) for uid, each in (await lags(db, tasks, clock.now())).items()}
    return [
        _show_task(
            task,
            last_runs.get(task.uid),
            recent[task.uid],
            hooks if manages(caller, task.spec) else None,
            bool(pauses[task.uid]),
            task.uid in written,
        ).model_copy(
            update={
                "differs_from_file": edited[task.id],
                "part_of": owners.get(task.owner_uid or ""),
                "lag_seconds": lag.get(task.uid),
            }
        )
        for task in tasks
    ]


def _show_task(
    task: Task, last_run: LastRun | None, recent: list[Run], hooks: str | None, paused: bool, written: bool
) -> TaskView:
    for run in recent:
        last_run = last_run_after(last_run, run)
    running = next((run for run in recent if run.status == Status.RUNNING and run.counts_for_task), None)
    warning = rules.heavy_read(task.spec, last_run.read) if last_run and not task.archived else None
    return TaskView(
        id=task.id,
        name=task.spec.name,
        version=task.version,
        source_channel=None if isinstance(task.spec, Job) else task.spec.source.channel,
        channel=None if isinstance(task.spec, Job) else task.spec.destination.channel,
        record=task.record,
        has_tables=task.has_tables,
        spec=task.spec.model_dump(mode="json", exclude_unset=True),
        draft=task.draft.spec.model_dump(mode="json", exclude_unset=True) if task.draft else None,
        published=task.published,
        archived=task.archived,
        written=written,
        status=last_run.status if last_run else None,
        status_since=last_run.since if last_run else None,
        last_run=last_run.run_id if last_run else None,
        last_started_at=running.started_at if running else last_run.started_at if last_run else None,
        last_ended_at=last_run.ended_at if last_run else None,
        running_run=running.id if running else None,
        next_due_at=Timer.of(task).due_at if task.retry_at or task.spec.schedule != "continuous" else None,
        paused=paused,
        webhook_url=f"{hooks}/{task.hook}" if hooks and task.spec.schedule == "webhook" and not task.archived else None,
        warnings=[warning] if warning else [],
        created_at=task.created_at,
        updated_at=task.updated_at,
    )
