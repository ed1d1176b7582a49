"""Reads what a workspace has saved."""

from dataclasses import dataclass, field

from syncline_common.service.problems import Problem
from syncline_common.stores.channels import Channel, Channels
from syncline_common.stores.ledger_heads import Heads
from syncline_common.stores.mongo import Database
from syncline_common.stores.named import NamedStore
from syncline_common.stores.pools import Pools
from syncline_common.stores.store import Doc
from syncline_common.stores.tasks import TableOutline, Task, Tasks
from syncline_common.stores.workspaces import Workspace, Workspaces
from syncline_scheduler.catalog.wording import suggestion


@dataclass(frozen=True)
class Catalog:
    """Archived channels and tasks are in it too."""

    workspace: Workspace
    channels: dict[str, Channel] = field(default_factory=dict)
    tasks: dict[str, Task] = field(default_factory=dict)
    written: frozenset[str] = frozenset()
    """The uids of the tasks that have begun to write."""
    remembering: frozenset[str] = frozenset()
    """The uids of the tasks whose ledgers may hold links."""
    pools: frozenset[int] = frozenset()
    """The sizes of the executor pools."""
    tables: list[TableOutline] = field(default_factory=list)
    """The transfers of the tasks of many tables. What one of them has written, its task has."""

    @property
    def channel_types(self) -> dict[str, str]:
        """By id, of those that are not archived."""
        return {channel.id: channel.type for channel in self.channels.values() if not channel.archived}


async def load_catalog(db: Database, workspace: str) -> Catalog:
    tasks = await Tasks(db).by_id(workspace)
    tables = await Tasks(db).table_outlines([task.uid for task in tasks.values() if task.has_tables])
    owners = {task.uid: task.uid for task in tasks.values()} | {table.uid: table.owner_uid for table in tables}
    written = frozenset(owners[uid] for uid in await Heads(db).written(owners))
    return Catalog(
        workspace=await Workspaces(db).load(workspace),
        channels=await Channels(db).by_id(workspace),
        tasks=tasks,
        written=written,
        pools=frozenset(await Pools(db).live()),
        remembering=written.union(owners[uid] for uid in await Heads(db).with_entries(owners)),
        tables=tables,
    )


async def find_task(db: Database, workspace: str, task_id: str) -> Task:
    return await _find(Tasks(db), workspace, "task", task_id)


async def find_channel(db: Database, workspace: str, channel_id: str) -> Channel:
    return await _find(Channels(db), workspace, "channel", channel_id)


async def _find(store: NamedStore[Doc], workspace: str, kind: str, name: str) -> Doc:
    if found := await store.named(workspace, name):
        return found
    raise Problem(
        404, f'There is no {kind} "{name}". {suggestion(name, await store.active_ids(workspace), store.name)}'
    )
