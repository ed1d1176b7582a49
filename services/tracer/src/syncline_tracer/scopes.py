"""What a trace does not store, and is looked up on reading: its task's names, and its last complete run."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field

from syncline_common.service.problems import Problem
from syncline_common.stores.channels import Channels
from syncline_common.stores.documents import Mode
from syncline_common.stores.ledger_heads import CompleteRun, Heads
from syncline_common.stores.mongo import Database
from syncline_common.stores.store import Stored
from syncline_common.stores.tasks import Outline, Tasks
from syncline_common.stores.trace_summaries import Summaries, Summary
from syncline_tracer.concealing import Concealer


@dataclass(frozen=True)
class Scope:
    """A task in one mode."""

    summary: Summary
    task: str
    record: str | None
    source_channel: str | None
    channel: str | None
    last_run: CompleteRun | None
    concealer: Concealer | None = None

    def shown(self, stored: Stored) -> Stored:
        return self.concealer.concealed(stored) if self.concealer else stored


@dataclass(frozen=True)
class Selection:
    """Which tasks a request is about."""

    workspace: str
    mode: Mode = "production"
    task: str | None = None
    channel: str | None = None
    record: str | None = None
    task_uid: str | None = None
    mask_key: str | None = field(default=None, repr=False)
    """The workspace's, which every route gives. Without it, traces are shown as they are stored."""


async def select_tasks(db: Database, selection: Selection, channels: Mapping[str, str]) -> dict[str, Outline]:
    """By uid. A name that matches nothing is refused, since it is likely a typo."""
    channel = next((uid for uid, name in channels.items() if name == selection.channel), None)
    if selection.channel is not None and channel is None:
        raise Problem(404, f'There is no channel "{selection.channel}".')
    tasks = await Tasks(db).outlines(selection.workspace, selection.task, selection.task_uid, selection.record, channel)
    if not tasks:
        await _refuse_unknown_names(Tasks(db), selection)
    return tasks


async def select(db: Database, selection: Selection) -> list[Scope]:
    """The selected tasks that have traces."""
    channels = await Channels(db).ids(selection.workspace)
    tasks = await select_tasks(db, selection, channels)
    summaries = await Summaries(db).of_tasks(selection.workspace, selection.mode, tasks)
    heads, masking = await asyncio.gather(
        Heads(db).without_segments([summary.scope for summary in summaries]),
        Tasks(db).with_masks([summary.task_uid for summary in summaries]),
    )
    key = selection.mask_key
    concealers = {uid: Concealer(load, selection.mode, key) for uid, load in masking.items()} if key else {}
    return [
        Scope(
            summary,
            task=(task := tasks[summary.task_uid]).id,
            record=task.record,
            source_channel=channels.get(task.source_channel_uid or ""),
            channel=channels.get(task.channel_uid or ""),
            last_run=heads[summary.scope].last_folded_run if summary.scope in heads else None,
            concealer=concealers.get(summary.task_uid),
        )
        for summary in summaries
    ]


async def _refuse_unknown_names(tasks: Tasks, selection: Selection) -> None:
    if selection.task is not None and not await tasks.outlines(selection.workspace, selection.task, None, None, None):
        raise Problem(404, f'There is no task "{selection.task}".')
    if selection.record is not None:
        known = await tasks.record_types(selection.workspace)
        if selection.record not in known:
            listed = ", ".join(known[:20]) or "none"
            raise Problem(404, f'No task has the record type "{selection.record}". Known types: {listed}.')
