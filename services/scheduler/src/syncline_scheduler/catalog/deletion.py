"""Deletes tasks, channels and workspaces, with all that hangs on them."""

import asyncio
import math
from collections.abc import Collection
from datetime import datetime, timedelta

from syncline_common.service.problems import Problem
from syncline_common.stores.channels import Channels
from syncline_common.stores.documents import MODES
from syncline_common.stores.mongo import Database
from syncline_common.stores.tasks import Tasks
from syncline_common.stores.tombstones import Tombstone, Tombstones
from syncline_common.time import clock
from syncline_scheduler.catalog.journal import open_journal
from syncline_scheduler.catalog.loading import find_channel, find_task
from syncline_scheduler.catalog.needs import channels_of, stranding
from syncline_scheduler.jobs.family import specs_in
from syncline_scheduler.periodic import isolated
from syncline_scheduler.stores import deleted_with
from syncline_scheduler.stores.journals import Entry

WATCH_FOR = timedelta(days=7)
FIRST_REVISIT = timedelta(seconds=5)
ID_RESERVED_FOR = timedelta(minutes=5)
"""Longer than any call takes, so that none from a deleted workspace acts in a new one of the same id."""


async def delete_task(db: Database, workspace: str, task_id: str, now: datetime) -> None:
    async with open_journal(db, workspace) as journal:
        task = await find_task(db, workspace, task_id)
        await _require_unneeded(db, workspace, [task.uid])
        await journal.commit(Entry(at=now, deleted_tasks=[task.uid]))
    await _purge_task(db, workspace, task.uid)


async def delete_channel(db: Database, workspace: str, channel_id: str, now: datetime, *, cascade: bool) -> None:
    async with open_journal(db, workspace) as journal:
        channel = await find_channel(db, workspace, channel_id)
        tasks = {
            task.uid: task.id
            for task in (await Tasks(db).by_id(workspace)).values()
            if channel.uid in (task.source_channel_uid, task.channel_uid)
            or any(channel_id in channels_of(task.in_mode(mode).spec) for mode in MODES)
        }
        if tasks and not cascade:
            raise Problem(
                409,
                f'The channel "{channel_id}" is used by: {", ".join(sorted(tasks.values()))}. '
                "Delete these tasks first, or pass cascade=true to delete them too, with their traces.",
            )
        await _require_unneeded(db, workspace, tasks)
        await journal.commit(Entry(at=now, deleted_tasks=list(tasks), deleted_channels=[channel.uid]))
    for uid in tasks:
        await _purge_task(db, workspace, uid)


async def delete_workspace(db: Database, workspace: str, now: datetime, *, cascade: bool) -> None:
    """The tombstone decides it: from then on no token works, and after a crash the sweep deletes the rest."""
    async with open_journal(db, workspace):
        channels, tasks = await Channels(db).ids(workspace), await Tasks(db).saved_ids(workspace)
        if (channels or tasks) and not cascade:
            raise Problem(
                409,
                f'The workspace "{workspace}" is not empty (channels: {len(channels):,}, tasks: {len(tasks):,}). '
                "To delete these too, with their runs and traces, pass cascade=true (--cascade).",
            )
        await Tombstones(db).place(workspace, None, now)
    if tombstone := await Tombstones(db).of_workspace(workspace):
        await _purge_workspace(db, tombstone, now)


async def free_workspace_id(db: Database, workspace: str, now: datetime) -> None:
    """Before a workspace is created, so that it inherits nothing from a deleted one."""
    if (tombstone := await Tombstones(db).of_workspace(workspace)) is None:
        return
    if (seconds := math.ceil((tombstone.deleted_at + ID_RESERVED_FOR - now).total_seconds())) > 0:
        detail = f'The workspace "{workspace}" has just been deleted. Its id is free again in {seconds} s.'
        raise Problem(409, detail, headers={"Retry-After": str(seconds)})
    await _purge_workspace(db, tombstone, now)
    await Tombstones(db).sweep_again(tombstone, None)


async def _require_unneeded(db: Database, workspace: str, uids: Collection[str]) -> None:
    tasks = (await Tasks(db).by_id(workspace)).values()
    going, staying = (
        [spec for mode in MODES for spec in specs_in((task for task in tasks if (task.uid in uids) == goes), mode)]
        for goes in (True, False)
    )
    if faults := await asyncio.to_thread(lambda: list(stranding(going, (), staying))):
        raise Problem(409, f"Nothing was deleted, because {'; '.join(fault.message for fault in faults)}.")


def next_visit(deleted_at: datetime, now: datetime) -> datetime | None:
    """Each wait is as long as all before it, since a late write grows ever less likely."""
    age = now - deleted_at
    return now + max(age, FIRST_REVISIT) if age < WATCH_FOR else None


async def revisit_tombstones(db: Database, now: datetime) -> None:
    async for tombstone in Tombstones(db).due(now):
        with isolated("delete what is left of", tombstone.id):
            if tombstone.task_uid:
                await _purge_task(db, tombstone.workspace, tombstone.task_uid)
            else:
                await _purge_workspace(db, tombstone, now)
            await Tombstones(db).sweep_again(tombstone, next_visit(tombstone.deleted_at, now))


async def _purge_task(db: Database, workspace: str, task_uid: str) -> None:
    # A scheduler that stalled while it created the task may have written the document once more.
    await Tasks(db).delete(task_uid, workspace)
    # There may be thousands, so the sweep deletes what hangs on them.
    for table in await Tasks(db).table_outlines([task_uid]):
        await Tombstones(db).place(workspace, table.uid, clock.now())
        await Tasks(db).delete(table.uid, workspace)
    for store in deleted_with("task"):
        await store(db).delete_owned(workspace, task_uid=task_uid)


async def _purge_workspace(db: Database, tombstone: Tombstone, now: datetime) -> None:
    """Each step checks that the id is still the deleted workspace's, in case this scheduler has stalled."""
    workspace, tombstones = tombstone.workspace, Tombstones(db)
    uids = await Tasks(db).ids(workspace)
    if not await tombstones.stands(tombstone):
        return
    for uid in uids:
        await tombstones.place(workspace, uid, now)
        await Tasks(db).delete(uid, workspace)
    for store in deleted_with("workspace"):
        # A task that was saved just now needs its tombstone first, so it is left to the next visit.
        if store is not Tasks and await tombstones.stands(tombstone):
            await store(db).delete_owned(workspace)
    for uid in uids:
        await _purge_task(db, workspace, uid)
