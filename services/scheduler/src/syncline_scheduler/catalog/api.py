"""Saving, showing and deleting channels and tasks. A PUT is an edit of one thing."""

from collections import defaultdict
from typing import Any

from fastapi import Response

from syncline_common.security.auth import Admin, Operator, Viewer
from syncline_common.service.paging import Page, cut_page
from syncline_common.service.problems import Problem
from syncline_common.service.runtime import CurrentRuntime
from syncline_common.specs.values import Id
from syncline_common.stores.channels import Channels
from syncline_common.stores.tasks import Tasks
from syncline_common.stores.workspaces import Workspaces
from syncline_common.time import clock
from syncline_scheduler.catalog import deletion
from syncline_scheduler.catalog.loading import find_channel, find_task
from syncline_scheduler.catalog.models import Applied, Apply, ChannelView, Integration, TaskView, WorkspaceView
from syncline_scheduler.catalog.saving import save
from syncline_scheduler.catalog.views import show_channels, show_tasks
from syncline_scheduler.routing import BY_ID, Limit, control_router, id_after

router = control_router("catalog")


@router.post("/apply")
async def apply(body: Apply, caller: Operator, runtime: CurrentRuntime) -> Applied:
    """Checks everything, and then saves all of it or nothing."""
    return await save(runtime, caller, body, clock.now())


@router.get("/workspace")
async def get_workspace(caller: Viewer, runtime: CurrentRuntime) -> WorkspaceView:
    workspace = await Workspaces(runtime.db).load(caller.workspace)
    return WorkspaceView(id=workspace.id, spec=workspace.spec.model_dump(mode="json"))


@router.get("/channels")
async def list_channels(
    caller: Viewer, runtime: CurrentRuntime, archived: bool = False, limit: Limit = 1_000, cursor: str | None = None
) -> Page[ChannelView]:
    found = await Channels(runtime.db).page(caller.workspace, archived, id_after(cursor), limit + 1)
    channels, following = cut_page(found, limit, BY_ID, lambda channel: channel.id)
    return Page(items=await show_channels(runtime, caller.workspace, channels), next=following)


@router.get("/channels/{channel_id}")
async def get_channel(channel_id: str, caller: Viewer, runtime: CurrentRuntime) -> ChannelView:
    channel = await find_channel(runtime.db, caller.workspace, channel_id)
    return (await show_channels(runtime, caller.workspace, [channel]))[0]


@router.put("/channels/{channel_id}")
async def put_channel(
    channel_id: Id,
    body: dict[str, Any],
    caller: Admin,
    runtime: CurrentRuntime,
    response: Response,
    same_system: bool = False,
    drop_links: bool = False,
) -> ChannelView:
    """The body is what the channel's file would hold. A credential that is given as it is shown stays."""
    request = Apply(
        edit=True,
        channels=[_named(body, channel_id)],
        same_system=[channel_id] if same_system else [],
        drop_links=[channel_id] if drop_links else [],
    )
    applied = await save(runtime, caller, request, clock.now())
    response.status_code = 201 if applied.channels.created else 200
    view = await get_channel(channel_id, caller, runtime)
    view.warnings = [warning.message for warning in applied.warnings]
    return view


@router.delete("/channels/{channel_id}", status_code=204)
async def delete_channel(channel_id: str, caller: Admin, runtime: CurrentRuntime, cascade: bool = False) -> None:
    await deletion.delete_channel(runtime.db, caller.workspace, channel_id, clock.now(), cascade=cascade)


@router.get("/tasks")
async def list_tasks(
    caller: Viewer,
    runtime: CurrentRuntime,
    channel: str | None = None,
    record: str | None = None,
    archived: bool = False,
    limit: Limit = 1_000,
    cursor: str | None = None,
) -> Page[TaskView]:
    uid = None if channel is None else (await find_channel(runtime.db, caller.workspace, channel)).uid
    found = await Tasks(runtime.db).page(caller.workspace, archived, uid, record, id_after(cursor), limit + 1)
    tasks, following = cut_page(found, limit, BY_ID, lambda task: task.id)
    return Page(items=await show_tasks(runtime, caller, tasks), next=following)


@router.get("/tasks/{task_id}")
async def get_task(task_id: str, caller: Viewer, runtime: CurrentRuntime) -> TaskView:
    return (await show_tasks(runtime, caller, [await find_task(runtime.db, caller.workspace, task_id)]))[0]


@router.get("/tasks/{task_id}/tables")
async def list_table_tasks(
    task_id: str, caller: Viewer, runtime: CurrentRuntime, limit: Limit = 1_000, cursor: str | None = None
) -> Page[TaskView]:
    """The transfers of the tables that the task's last run has listed."""
    owner = await find_task(runtime.db, caller.workspace, task_id)
    found = await Tasks(runtime.db).tables_page(owner.uid, id_after(cursor), limit + 1)
    tasks, following = cut_page(found, limit, BY_ID, lambda task: task.id)
    return Page(items=await show_tasks(runtime, caller, tasks), next=following)


@router.put("/tasks/{task_id}")
async def put_task(
    task_id: Id, body: dict[str, Any], caller: Operator, runtime: CurrentRuntime, response: Response
) -> TaskView:
    """The body is what the task's file would hold."""
    applied = await save(runtime, caller, Apply(edit=True, tasks=[_named(body, task_id)]), clock.now())
    response.status_code = 201 if applied.tasks.created else 200
    view = await get_task(task_id, caller, runtime)
    view.warnings = [warning.message for warning in applied.warnings]
    return view


@router.delete("/tasks/{task_id}", status_code=204)
async def delete_task(task_id: str, caller: Admin, runtime: CurrentRuntime) -> None:
    """Destroys the task's ledger, links, traces and runs. The destination is not touched."""
    await deletion.delete_task(runtime.db, caller.workspace, task_id, clock.now())


@router.get("/integrations")
async def list_integrations(caller: Viewer, runtime: CurrentRuntime) -> Page[Integration]:

    pairs = defaultdict(list)
    for task in await show_tasks(runtime, caller, await Tasks(runtime.db).active(caller.workspace)):
        if task.source_channel and task.channel:
            pairs[min(task.source_channel, task.channel), max(task.source_channel, task.channel)].append(task)
    return Page(items=[Integration(channels=pair, tasks=pairs[pair]) for pair in sorted(pairs)])


def _named(body: dict[str, Any], name: str) -> dict[str, Any]:
    if body.get("id", name) != name:
        raise Problem(422, f'The body\'s "id" differs from "{name}" in the path. Leave it out, or make them agree.')
    return body | {"id": name}
