"""Starting, cancelling and looking at runs."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Query, Response

from syncline_common.security.auth import Operator, Viewer
from syncline_common.service.paging import Page, cut_page
from syncline_common.service.problems import Problem
from syncline_common.service.runtime import CurrentRuntime, Runtime
from syncline_common.stores.run_history import RunFilter
from syncline_common.stores.run_items import FailedRecord, Previewed, Sample
from syncline_common.stores.run_models import Run, RunOptions, Status
from syncline_common.stores.runs import Runs
from syncline_common.stores.table_lists import TableRow
from syncline_common.stores.tasks import Tasks
from syncline_common.time import clock
from syncline_scheduler.catalog.loading import find_task
from syncline_scheduler.jobs.starting import accept_params
from syncline_scheduler.routing import BY_ID, Limit, control_router, id_after
from syncline_scheduler.runs import queue, views
from syncline_scheduler.runs.approvals import carrying_out, take_approval
from syncline_scheduler.runs.models import RunList, RunView, StartRun
from syncline_scheduler.runs.repeating import repeated
from syncline_scheduler.runs.triggers import run_id_of
from syncline_scheduler.tables.views import tables_of

router = control_router("runs")


@router.post("/tasks/{task_id}/runs", status_code=202)
async def start_run(
    task_id: str, caller: Operator, runtime: CurrentRuntime, response: Response, body: StartRun | None = None
) -> RunView:
    task = await find_task(runtime.db, caller.workspace, task_id)
    asked = body or StartRun(limit=None)
    if asked.repeat is None:
        given = await accept_params(runtime.db, task, asked.params, asked.mode)
        fields: dict[str, Any] = {"options": RunOptions(**dict(asked)), "given": given, "mode": asked.mode}
    else:
        before, its_task = await find_run(runtime, caller.workspace, asked.repeat)
        if its_task != task.id:
            raise Problem(422, f'The run "{before.id}" is one of "{its_task}", not of "{task.id}".')
        fields = repeated(before, asked)
    queue.require_runnable(task, fields["mode"])
    await queue.require_current(runtime.db, task, fields["mode"])
    run = await queue.queue_manual(runtime, task, now=clock.now(), **fields)
    response.headers["Location"] = f"/v1/runs/{run.id}"
    return await show_run(runtime, run, task.id)


@router.get("/runs")
async def list_runs(
    caller: Viewer,
    runtime: CurrentRuntime,
    task: str | None = None,
    status: Annotated[list[Status] | None, Query()] = None,
    parent: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: Limit = 50,
    cursor: str | None = None,
) -> RunList:
    """Newest first. The period is of `queued_at`, includes `since` and excludes `until`. `parent` is a job's run."""
    if task is None:
        tasks = await (Tasks(runtime.db).ids if parent else Tasks(runtime.db).saved_ids)(caller.workspace)
    else:
        tasks = {(await find_task(runtime.db, caller.workspace, task)).uid: task}
    # A time without an offset is UTC.
    since, until = (moment and moment.replace(tzinfo=moment.tzinfo or UTC) for moment in (since, until))
    which = RunFilter(caller.workspace, tasks, status or (), parent, since, until)
    return await views.list_runs(runtime.db, which, tasks, limit, cursor)


@router.get("/runs/{run_id}")
async def get_run(run_id: str, caller: Viewer, runtime: CurrentRuntime) -> RunView:
    return await show_run(runtime, *await find_run(runtime, caller.workspace, run_id))


@router.post("/runs/{run_id}/cancel", status_code=202)
async def cancel_run(run_id: str, caller: Operator, runtime: CurrentRuntime) -> RunView:
    """A queued run ends at once. A running one ends when its executor has stopped it."""
    run, task_id = await find_run(runtime, caller.workspace, run_id)
    changed = run if run.status == Status.CANCELLED else await queue.cancel(runtime, run, clock.now())
    if changed is None:
        raise Problem(409, f'The run "{run_id}" has already ended, so there is nothing to cancel.')
    return await show_run(runtime, changed, task_id)


@router.post("/runs/{run_id}/approve", status_code=202)
async def approve_run(run_id: str, caller: Operator, runtime: CurrentRuntime, response: Response) -> RunView:
    """For a run that a guard has stopped. Queues a run that sends what its preview shows, and nothing else."""
    (stopped, task_id), now = await find_run(runtime, caller.workspace, run_id), clock.now()
    task = await find_task(runtime.db, caller.workspace, task_id)
    queue.require_runnable(task, stopped.mode)
    await queue.require_current(runtime.db, task, stopped.mode)
    await queue.require_room(runtime, task.workspace)
    await take_approval(runtime.db, stopped, task, caller.name, now)
    run = await queue.queue_admitted(runtime, task, now=now, **carrying_out(stopped))
    await Runs(runtime.db).note_approved_run(run)
    response.headers["Location"] = f"/v1/runs/{run.id}"
    return await show_run(runtime, run, task.id)


@router.get("/runs/{run_id}/tables")
async def list_tables(
    run_id: str, caller: Viewer, runtime: CurrentRuntime, limit: Limit = 1_000, cursor: str | None = None
) -> Page[TableRow]:
    """Of a task of many tables, by name."""
    (run, _), after = await find_run(runtime, caller.workspace, run_id), id_after(cursor)
    rows = [row for row in await tables_of(runtime.db, run) if after is None or row.name > after]
    items, following = cut_page(rows[: limit + 1], limit, BY_ID, lambda row: row.name)
    return Page(items=items, next=following)


@router.get("/runs/{run_id}/failures", response_model=Page[FailedRecord])
async def list_failed_records(
    run_id: str, caller: Viewer, runtime: CurrentRuntime, limit: Limit = 100, cursor: str | None = None
) -> Page[Any]:
    run, _ = await find_run(runtime, caller.workspace, run_id)
    return await views.list_items(runtime.db, run, "failures", limit, cursor)


@router.get("/runs/{run_id}/preview", response_model=Page[Previewed])
async def list_preview(
    run_id: str, caller: Viewer, runtime: CurrentRuntime, limit: Limit = 100, cursor: str | None = None
) -> Page[Any]:
    """What a dry run would do, or a run that a guard has stopped."""
    run, _ = await find_run(runtime, caller.workspace, run_id)
    return await views.list_items(runtime.db, run, "preview", limit, cursor)


@router.get("/runs/{run_id}/samples", response_model=Page[Sample])
async def list_samples(
    run_id: str, caller: Viewer, runtime: CurrentRuntime, limit: Limit = 100, cursor: str | None = None
) -> Page[Any]:
    """The first records of a task with `debug: true`."""
    run, _ = await find_run(runtime, caller.workspace, run_id)
    return await views.list_items(runtime.db, run, "samples", limit, cursor)


async def find_run(runtime: Runtime, workspace: str, run_id: str) -> tuple[Run, str]:
    """The run, and its task's id."""
    run = await Runs(runtime.db).get(await run_id_of(runtime, workspace, run_id), workspace)
    if not (run and run.listed and (task_ids := await Tasks(runtime.db).ids(workspace, [run.task_uid]))):
        raise Problem(404, f'There is no run "{run_id}". Old runs are deleted, and so are those of a deleted task.')
    return run, task_ids[run.task_uid]


async def show_run(runtime: Runtime, run: Run, task_id: str) -> RunView:
    return (await views.show_runs(runtime.db, run.workspace, [run], {run.task_uid: task_id}))[0]
