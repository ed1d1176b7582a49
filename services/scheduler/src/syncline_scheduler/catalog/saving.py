"""Applies a project: check, plan, commit."""

import asyncio
from datetime import datetime

from syncline_common.security.auth import allows
from syncline_common.security.policy.policy import Policy
from syncline_common.service.faults import Fault
from syncline_common.service.problems import Problem
from syncline_common.service.refusals import past_limit
from syncline_common.service.runtime import Runtime
from syncline_common.specs.functions import Offer
from syncline_common.specs.task import TaskSpec
from syncline_common.specs.workspace import MAX_RULES
from syncline_common.stores.requests import RequestKind
from syncline_common.stores.tasks import Tasks
from syncline_common.stores.tokens import Token
from syncline_scheduler.audit.recording import note
from syncline_scheduler.audit.saves import changes_of
from syncline_scheduler.catalog.checks import Checked, check_project
from syncline_scheduler.catalog.functions import Offered, unchecked
from syncline_scheduler.catalog.journal import open_journal
from syncline_scheduler.catalog.loading import Catalog, load_catalog
from syncline_scheduler.catalog.models import Applied, Apply
from syncline_scheduler.catalog.needs import stranding
from syncline_scheduler.catalog.permission import unmanaged
from syncline_scheduler.catalog.planning import plan_save
from syncline_scheduler.catalog.saved_credentials import with_saved_credentials
from syncline_scheduler.jobs.family import specs_in
from syncline_scheduler.probes.functions import offer_for_saving
from syncline_scheduler.probes.matches import match_warnings
from syncline_scheduler.projects import paths
from syncline_scheduler.projects.applying import (
    Decision,
    decide,
    deleted_but_named,
    former_keys,
    merged_workspace,
    published_drafts,
)
from syncline_scheduler.projects.versions import Version, Versions
from syncline_scheduler.requests.submitting import draft_requests
from syncline_scheduler.runs.queue import queue_upkeep
from syncline_scheduler.stores.applied_files import AppliedFiles, Baselines, Key
from syncline_scheduler.stores.journals import Entry

_FAULTS_IN_DETAIL = 5


class _CallsPython(Exception):
    pass


def _not_yet_asked() -> Offer:
    raise _CallsPython


async def save(runtime: Runtime, caller: Token, request: Apply, now: datetime) -> Applied:
    try:
        applied, tasks = await _commit(runtime, caller, request, now, _not_yet_asked)
    except _CallsPython:
        # An executor is asked while the journal is not locked, and only for the few projects that need it.
        offer = await offer_for_saving(runtime, caller.workspace)
        applied, tasks = await _commit(runtime, caller, request, now, lambda: offer)
        applied.warnings += [] if offer else unchecked(tasks)
    # This waits for a foreign system, so it comes after the journal's lock is given up.
    applied.warnings += await match_warnings(runtime.db, caller.workspace, tasks, applied)
    return applied


async def _commit(
    runtime: Runtime, caller: Token, request: Apply, now: datetime, offered: Offered
) -> tuple[Applied, list[TaskSpec]]:
    db, versions = runtime.db, Versions.of(runtime, caller.workspace)
    folder = paths.foreign_folder(Policy.of(runtime.settings, caller.workspace), request.folder)
    request = request.model_copy(update={"channels": [paths.anchored(each, folder) for each in request.channels]})
    async with open_journal(db, caller.workspace) as journal:
        catalog = await load_catalog(db, caller.workspace)
        baselines = await AppliedFiles(db).load(caller.workspace)
        # Parsing a large project's expressions would hold up every other call.
        check = _check_edit if request.edit else _check_files
        checked, decision = await asyncio.to_thread(check, request, catalog, baselines, versions, offered)
        pruned = {f"{kind}s": decision.removed_ids(kind) for kind in ("channel", "task")}
        plan = await asyncio.to_thread(plan_save, request, checked, catalog, pruned, runtime.vault, versions.home, now)
        plan.applied.kept, plan.applied.differences = list(decision.kept.values()), decision.differences
        refuse(403, [] if allows(caller.role, "admin") else plan.for_admins)
        refuse(403, list(unmanaged(caller, plan.applied, checked.tasks, catalog)))
        refuse(409, plan.faults)
        _require_room(catalog, checked.tasks, plan.applied, runtime.settings.limits_of(caller.workspace).tasks)
        if request.dry_run or not (plan.writes or decision.writes):
            note([])
            return plan.applied, checked.tasks
        owners = {task.uid for task in plan.unlinked}
        tables = await Tasks(db).with_uids([table.uid for table in catalog.tables if table.owner_uid in owners])
        plan.unlinked = [task for task in [*plan.unlinked, *tables] if not task.has_tables]
        drops = [drop for task in plan.unlinked for drop in await draft_requests(db, task, RequestKind.DROP_LINKS, now)]
        archived = [catalog.tasks[name].uid for name in plan.applied.tasks.archived]
        note(changes_of(plan.applied, checked.tasks, catalog))
        writes = [*plan.writes, *decision.writes]
        await journal.commit(Entry(at=now, requests=drops, writes=writes, archived_tasks=archived))
    for task in plan.unlinked:
        await queue_upkeep(runtime, task.workspace, task.uid, "production", now)
    return plan.applied, checked.tasks


def _require_room(catalog: Catalog, saved: list[TaskSpec], applied: Applied, most: int) -> None:
    """A workspace that is past a lowered limit can still edit and remove its tasks."""
    before = {name for name, task in catalog.tasks.items() if not task.archived}
    after = before - {task.renamed_from for task in saved} - set(applied.tasks.archived) | {task.id for task in saved}
    if len(after) > max(most, len(before)):
        detail = f"Nothing was saved. The workspace would have {len(after):,} tasks, and may have {most:,}."
        raise past_limit("tasks", detail)


def _saved_specs(request: Apply, catalog: Catalog) -> list[TaskSpec]:
    return specs_in(catalog.tasks.values(), "development" if request.draft else "production")


def _check_edit(
    request: Apply, catalog: Catalog, baselines: Baselines, versions: Versions, offered: Offered
) -> tuple[Checked, Decision]:
    channels = []
    for given in request.channels:
        saved = catalog.channels.get(str(given.get("id")))
        channel, faults = with_saved_credentials(given, versions.opened(saved) if saved else None)
        refuse(422, faults)
        channels.append(channel)
    edit = request.model_copy(update={"channels": channels})
    checked = check_project(edit, catalog.channel_types, _saved_specs(request, catalog), offered)
    refuse(422, checked.faults)
    published: dict[Key, Version] = {
        ("task", task.id): versions.of_task(task, catalog.tasks.get(task.id))
        for task in checked.tasks
        if not request.draft
    }
    return checked, Decision(writes=list(published_drafts(published, baselines)))


def _check_files(
    request: Apply, catalog: Catalog, baselines: Baselines, versions: Versions, offered: Offered
) -> tuple[Checked, Decision]:
    """What is given back is the project without the files whose objects stay as the console has them."""
    saved_tasks = _saved_specs(request, catalog)
    checked = check_project(request, catalog.channel_types, saved_tasks, offered)
    published: set[Key] = {("task", task.id) for task in specs_in(catalog.tasks.values(), "production")}
    files, saved = versions.in_files(checked), versions.saved(catalog)
    decision = decide(request, files, saved, baselines, former_keys(checked, catalog), published)
    gone_channels, gone_tasks = decision.removed_ids("channel"), decision.removed_ids("task")
    if decision.kept or decision.removed:
        taken = {
            f"{kind}s": [file for file in given if (kind, str(file.get("id"))) not in decision.kept]
            for kind, given in (("channel", request.channels), ("task", request.tasks))
        }
        checked = check_project(
            request.model_copy(update=taken),
            {name: kind for name, kind in catalog.channel_types.items() if name not in gone_channels},
            [task for task in saved_tasks if task.id not in gone_tasks],
            offered,
        )
    refuse(422, [*checked.faults, *deleted_but_named(checked.faults, decision)])
    refuse(409, decision.conflicts)
    if checked.workspace is not None:
        checked.workspace = merged_workspace(checked.workspace, catalog.workspace.spec, decision)
        if len(checked.workspace.notifications) > MAX_RULES:
            message = f"with those that were made in the console, there are more than {MAX_RULES} rules. Delete some"
            refuse(409, [Fault(path=["workspace", "notifications"], message=message)])
    replaced = {name for task in checked.tasks for name in (task.id, task.renamed_from)} | gone_tasks
    staying = [*checked.tasks, *(task for task in saved_tasks if task.id not in replaced)]
    refuse(409, list(stranding([task for task in saved_tasks if task.id in gone_tasks], gone_channels, staying)))
    return checked, decision


def refuse(status: int, faults: list[Fault]) -> None:
    if faults:
        told = list(map(str, faults[:_FAULTS_IN_DETAIL]))
        more = f"; and {len(faults) - len(told)} more" if len(faults) > len(told) else ""
        raise Problem(status, f"Nothing was saved. {'; '.join(told)}{more}", errors=faults)
