"""What is saved, on its way back into files."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from syncline_common.security.auth import Operator, Viewer
from syncline_common.security.policy.policy import Policy
from syncline_common.service.runtime import CurrentRuntime
from syncline_common.specs.task import TaskSpec
from syncline_common.time import clock
from syncline_scheduler.audit.recording import note
from syncline_scheduler.catalog.checks import Checked, check_project
from syncline_scheduler.catalog.journal import open_journal
from syncline_scheduler.catalog.loading import Catalog, find_task, load_catalog
from syncline_scheduler.catalog.models import Project
from syncline_scheduler.catalog.needs import with_all_they_need
from syncline_scheduler.catalog.saving import refuse
from syncline_scheduler.jobs.family import specs_in
from syncline_scheduler.projects import paths
from syncline_scheduler.projects.applying import former_keys, path_of
from syncline_scheduler.projects.models import Export, Exported, Pull, Pulled
from syncline_scheduler.projects.pulling import Pulling, Speller, plan_pull
from syncline_scheduler.projects.versions import UNREADABLE, Version, Versions
from syncline_scheduler.routing import control_router
from syncline_scheduler.stores.applied_files import SETTINGS, AppliedFiles, Baselines, Key
from syncline_scheduler.stores.journals import Entry

router = control_router("projects")


@router.post("/pull")
async def pull(body: Pull, caller: Operator, runtime: CurrentRuntime) -> Pulled:
    """Says how to change the files so that they hold the console's edits. It changes no channel, task or rule."""
    versions = Versions.of(runtime, caller.workspace)
    folder = paths.foreign_folder(Policy.of(runtime.settings, caller.workspace), body.folder)
    async with open_journal(runtime.db, caller.workspace) as journal:
        catalog = await load_catalog(runtime.db, caller.workspace)
        baselines = await AppliedFiles(runtime.db).load(caller.workspace)
        pulling, warnings = await asyncio.to_thread(_plan, body, catalog, baselines, versions, folder)
        note([])
        if pulling.writes and not body.dry_run:
            await journal.commit(Entry(at=clock.now(), writes=pulling.writes))
    return Pulled(changes=pulling.changes, warnings=warnings)


def _plan(
    body: Pull, catalog: Catalog, baselines: Baselines, versions: Versions, folder: Path | None
) -> tuple[Pulling, list[str]]:
    project = body.model_copy(update={"channels": [paths.anchored(channel, folder) for channel in body.channels]})
    checked = _checked(project, catalog)
    files, saved = versions.in_files(checked), versions.saved(catalog)
    # A file may well refer to what only this pull will bring. But one that cannot be read cannot be compared.
    read = {tuple(path_of(key)[:2]) for key in files}
    unread = [
        fault
        for fault in checked.faults
        if (checked.workspace is None if fault.path[0] == "workspace" else tuple(fault.path[:2]) not in read)
    ]
    refuse(422, unread)
    for task in catalog.tasks.values():
        if not task.published and ("task", task.id) not in files:
            saved.pop(("task", task.id), None)
    speller = Speller(versions.home, folder)
    pulling = plan_pull(files, saved, baselines, former_keys(checked, catalog), speller, force=body.force)
    refuse(409, pulling.conflicts)
    return pulling, _left_out(saved)


@router.post("/export")
async def export(body: Export, caller: Viewer, runtime: CurrentRuntime) -> Exported:
    """A project that applies to an empty installation. Drafts and what is archived are left out."""
    catalog, versions = await load_catalog(runtime.db, caller.workspace), Versions.of(runtime, caller.workspace)
    chosen: list[TaskSpec] = []
    for name in body.tasks or ():
        task = await find_task(runtime.db, caller.workspace, name)
        chosen.append(task.spec if task.published else task.in_mode("development").spec)
    if body.unsaved is not None:
        checked = await asyncio.to_thread(_checked, Project(tasks=[body.unsaved]), catalog)
        refuse(422, checked.faults)
        chosen += checked.tasks
    folder = paths.foreign_folder(Policy.of(runtime.settings, caller.workspace), body.folder)
    whole = body.tasks is None and body.unsaved is None
    return await asyncio.to_thread(_exported, catalog, None if whole else chosen, versions, folder)


def _exported(catalog: Catalog, chosen: list[TaskSpec] | None, versions: Versions, folder: Path | None) -> Exported:
    tasks = specs_in(catalog.tasks.values(), "production")
    channels = {name for name, channel in catalog.channels.items() if not channel.archived}
    if chosen is not None:
        tasks, channels = with_all_they_need(chosen, tasks)
    found = versions.of_saved_workspace(catalog.workspace)
    for name in sorted(channels & catalog.channels.keys()):
        found["channel", name] = versions.of_saved_channel(catalog.channels[name])
    found |= {("task", task.id): versions.of_task(task, catalog.tasks.get(task.id)) for task in tasks}
    speller = Speller(versions.home, folder)
    contents = {key: speller.content(key, each.written) for key, each in found.items() if each is not UNREADABLE}
    rules, channel_files, task_files = (
        {name: content for (each, name), content in contents.items() if each == kind}
        for kind in ("rule", "channel", "task")
    )
    return Exported(
        workspace={"version": 1} | contents[SETTINGS] | ({"notifications": rules} if rules else {}),
        channels=channel_files,
        tasks=task_files,
        variables=speller.variables.names,
        warnings=_left_out(found),
    )


def _checked(project: Project, catalog: Catalog) -> Checked:
    """Nothing is saved, so no executor is asked for its functions."""
    return check_project(project, catalog.channel_types, specs_in(catalog.tasks.values(), "production"), lambda: None)


def _left_out(saved: Mapping[Key, Version]) -> list[str]:
    unreadable = [name for (_, name), version in saved.items() if version is UNREADABLE]
    return [f'The channel "{name}" is left out, because its saved settings cannot be read.' for name in unreadable]
