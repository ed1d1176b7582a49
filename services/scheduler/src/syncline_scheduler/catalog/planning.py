"""Works out what applying a checked project would do. It reads and writes nothing."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from syncline_common import ids
from syncline_common.security.vault import Vault, WrongKey
from syncline_common.service.faults import Fault
from syncline_common.specs.channel import ChannelSpec
from syncline_common.specs.job import Job
from syncline_common.specs.tables import Tables
from syncline_common.specs.task import TaskSpec
from syncline_common.specs.transfer import Transfer
from syncline_common.specs.values import format_duration
from syncline_common.specs.workspace import WorkspaceSpec
from syncline_common.stores.channels import Channel, Channels
from syncline_common.stores.documents import Document
from syncline_common.stores.tasks import Draft, Task, Tasks
from syncline_common.stores.workspaces import Workspace, Workspaces
from syncline_common.tables.parts import table_task_id
from syncline_common.time import clock
from syncline_connectors import registry
from syncline_scheduler.catalog import drafts, rules
from syncline_scheduler.catalog.checks import Checked
from syncline_scheduler.catalog.loading import Catalog
from syncline_scheduler.catalog.models import Applied, Apply
from syncline_scheduler.catalog.notifications import notify_fields, unmatched
from syncline_scheduler.catalog.webhooks import SecretMissing, new_hook, sealed_keys
from syncline_scheduler.catalog.wording import suggestion
from syncline_scheduler.projects import paths
from syncline_scheduler.schedules.advice import advice_on
from syncline_scheduler.schedules.timetables import timer_fields
from syncline_scheduler.stores.journals import Write


@dataclass
class Plan:
    applied: Applied
    writes: list[Write] = field(default_factory=list)
    unlinked: list[Task] = field(default_factory=list)
    """The tasks whose links are dropped."""
    faults: list[Fault] = field(default_factory=list)
    for_admins: list[Fault] = field(default_factory=list)
    """The changes that an operator may not make."""


def plan_save(
    request: Apply,
    checked: Checked,
    catalog: Catalog,
    pruned: Mapping[str, Collection[str]],
    vault: Vault,
    home: Path | None,
    now: datetime,
) -> Plan:
    """`pruned` has the ids of the "tasks" and "channels" to archive. Relative paths start at `home`."""
    settings = checked.workspace or catalog.workspace.spec
    planner = _Planner(
        request, catalog, settings, vault, home, now, Plan(Applied(dry_run=request.dry_run, draft=request.draft))
    )
    planner.check_words([channel.id for channel in checked.channels])
    if checked.workspace is not None:
        planner.workspace(checked.workspace, [task.id for task in checked.tasks])
    # A task is written after its channels and archived before them, so no active task ever lacks one.
    channel_uids = {name: channel.uid for name, channel in catalog.channels.items()}
    channel_uids |= {spec.id: planner.channel(spec) for spec in checked.channels}
    for task in checked.tasks:
        (planner.draft if request.draft else planner.task)(task, channel_uids)
    if request.prune and request.draft:
        planner.plan.faults.append(Fault(path=["prune"], message="archiving changes production, so a draft cannot"))
    else:
        planner.archive("tasks", pruned["tasks"])
        planner.archive("channels", pruned["channels"])
    planner.retime()
    return planner.plan


def _written_by(task: Task) -> list[str | None]:
    """The channels whose records the task's ledger describes."""
    both = isinstance(task.spec, Transfer) and task.spec.destination.action == "sync"
    return [task.channel_uid, *([task.source_channel_uid] if both else [])]


@dataclass(frozen=True)
class _Planner:
    request: Apply
    catalog: Catalog
    settings: WorkspaceSpec
    """As they are after the save."""
    vault: Vault
    home: Path | None
    now: datetime
    plan: Plan

    def check_words(self, given: list[str]) -> None:
        for word, named in (("same_system", self.request.same_system), ("drop_links", self.request.drop_links)):
            for name in sorted(set(named) - set(given)):
                message = f'"{name}" is not among the channels being saved. {suggestion(name, given, "channels")}'
                self.plan.faults.append(Fault(path=[word], message=message))
        for name in sorted(set(self.request.same_system) & set(self.request.drop_links)):
            message = f'"{name}" is in both same_system and drop_links. Choose one'
            self.plan.faults.append(Fault(path=["drop_links"], message=message))

    def workspace(self, spec: WorkspaceSpec, task_ids: list[str]) -> None:
        old = self.catalog.workspace
        for name, rule in spec.notifications.items():
            for warning in unmatched(rule, [*task_ids, *self.catalog.tasks]):
                self._warn(["workspace", "notifications", name, "tasks"], warning)
        notifying = notify_fields(self.vault, old, spec, self.now, self.plan.faults)
        if spec.model_dump() != old.spec.model_dump() or notifying["notify_urls"] != old.notify_urls:
            self.plan.applied.workspace = "changed"
            self._not_in_a_draft(["workspace"], "the workspace's settings")
            self._for_admins(["workspace"], "change the workspace's settings")
            self._write(old.id, None, Workspace(workspace=old.id, id=old.id, spec=spec, **notifying))

    def channel(self, spec: ChannelSpec) -> str:
        workspace, old, changes = (
            self.catalog.workspace.id,
            self.catalog.channels.get(spec.id),
            self.plan.applied.channels,
        )
        text = json.dumps(spec.model_dump(mode="json"), sort_keys=True)
        address = self._address(spec)
        if old and not old.archived and self._opened(old) == text:
            changes.unchanged.append(spec.id)
            return old.uid
        new = Channel(
            workspace=workspace,
            uid=old.uid if old else ids.new_uid(),
            id=spec.id,
            type=spec.type,
            name=spec.name,
            sealed=self.vault.seal(workspace, text),
            address=address,
            created_at=old.created_at if old else self.now,
            updated_at=self.now,
        )
        (changes.changed if old else changes.created).append(spec.id)
        self._for_admins(["channels", spec.id], "create or change a channel")
        if old and self.request.draft and drafts.changes_production(self._opened(old), spec):
            self._not_in_a_draft(["channels", spec.id], 'a channel\'s settings, but for those under "development"')
        if old and address not in (old.address, self._present_address(old)):
            self._move(old)
        self._write(new.uid, old, new)
        return new.uid

    def _address(self, spec: ChannelSpec) -> str:
        absolute = ChannelSpec.model_validate(paths.anchored(spec.model_dump(), self.home))
        address = registry.settings_of(absolute).address()
        return self.vault.keyed_hash(self.catalog.workspace.id, f"{spec.type} {address}")

    def _present_address(self, channel: Channel) -> str | None:
        """A relative path has moved with the project since it was saved."""
        try:
            return self._address(ChannelSpec.model_validate_json(self._opened(channel) or ""))
        except (ValidationError, registry.UnknownChannelType):
            return None

    def _opened(self, channel: Channel) -> str | None:
        try:
            return self.vault.open(channel.workspace, channel.sealed)
        except WrongKey:
            return None

    def _move(self, channel: Channel) -> None:
        writers = [task for task in self.catalog.tasks.values() if channel.uid in _written_by(task)]
        linked = ", ".join(sorted(task.id for task in writers if task.uid in self.catalog.remembering))
        if channel.id in self.request.drop_links:
            self.plan.unlinked += writers
            if linked:
                self._warn(
                    ["channels", channel.id], f"its links are dropped, so these send every record again: {linked}"
                )
        elif linked and channel.id not in self.request.same_system:
            message = (
                f"the channel now points at another address, and holds the links of: {linked}. "
                "If it is the same system, say so with same_system (--same-system). "
                "If not, forget the links with drop_links (--drop-links)"
            )
            self.plan.faults.append(Fault(path=["channels", channel.id], message=message))

    def draft(self, spec: TaskSpec, channel_uids: dict[str, str]) -> None:
        old, changes, at = self._former(spec), self.plan.applied.tasks, list[str | int](["tasks", spec.id])
        draft = drafts.draft_of(spec, channel_uids)
        if old and not old.archived and not rules.differs(old.in_mode("development").spec, spec):
            changes.unchanged.append(spec.id)
            return
        if old is None or old.archived or not old.published:
            self.task(drafts.at_rest(spec), channel_uids, only=draft)
            return
        if old.id != spec.id or type(old.spec) is not type(spec):
            self._not_in_a_draft(at, "a task's id, or its kind")
        if rules.needs_admin(old.spec, spec):
            self._for_admins(at, "change more than a task's schedule, renewal and mapping")
        if spec.webhook and spec.webhook.secret:
            self._warn(
                [*at, "webhook"], "a draft keeps no secret. A new one takes effect with an apply without --draft"
            )
        changes.changed.append(spec.id)
        self._write(old.uid, old, old.model_copy(update={"draft": draft if rules.differs(old.spec, spec) else None}))

    def _not_in_a_draft(self, path: list[str | int], what: str) -> None:
        if self.request.draft:
            message = f"a draft leaves production as it is, so it cannot change {what}. Apply that without --draft"
            self.plan.faults.append(Fault(path=path, message=message))

    def task(self, spec: TaskSpec, channel_uids: dict[str, str], only: Draft | None = None) -> None:
        """Publishes it, which ends its draft; or, with `only`, saves a task that is nothing but this draft."""
        old, changes = self._former(spec), self.plan.applied.tasks
        if old and old.last_run and (warning := rules.heavy_read(spec, old.last_run.read)):
            self._warn(["tasks", spec.id, "schedule"], warning)
        for key, advice in advice_on(spec, self.settings, self.catalog.pools).items():
            self._warn(["tasks", spec.id, key], advice)
        edited, hook_keys = old is not None and rules.differs(old.spec, spec), self._hook_keys(old, spec)
        if old and old.published and not old.archived and not edited and hook_keys == old.hook_keys:
            changes.unchanged.append(spec.id)
            return
        transfer = None if isinstance(spec, Job) else spec
        new = Task(
            workspace=self.catalog.workspace.id,
            uid=old.uid if old else ids.new_uid(),
            id=spec.id,
            spec=spec,
            draft=only,
            published=only is None,
            version=old.version + edited if old and old.published else 1,
            record=spec.record_type if isinstance(spec, Transfer) else None,
            has_tables=isinstance(spec, Tables),
            source_channel_uid=channel_uids[transfer.source.channel] if transfer else None,
            channel_uid=channel_uids[transfer.destination.channel] if transfer else None,
            hook=(old.hook if old else None) or (new_hook() if spec.schedule == "webhook" else None),
            hook_keys=hook_keys,
            resource_size=spec.resource_size,
            timeout_ms=spec.timeout // clock.MILLISECOND,
            **timer_fields(spec, self.settings, old, self.now),
            last_run=old.last_run if old else None,
            created_at=old.created_at if old else self.now,
            updated_at=self.now,
        )
        (changes.changed if old else changes.created).append(spec.id)
        if old is None or old.archived or not old.published or rules.needs_admin(old.spec, spec):
            self._for_admins(["tasks", spec.id], "create a task, or change more than its schedule, renewal and mapping")
        if old and type(old.spec) is not type(spec):
            message = "a transfer cannot become a job, nor a job a transfer. Create a new task, with another id"
            if new.has_tables or old.has_tables:
                message = "a task cannot gain or lose source.objects. Create a new task, with another id"
            self.plan.faults.append(Fault(path=["tasks", spec.id], message=message))
        self._keep_tables_apart(old, spec)
        if old and old.uid in self.catalog.written:
            self.plan.faults += rules.target_faults(old.spec, spec)
            if rules.resends_everything(old.spec, spec):
                self._warn(
                    ["tasks", spec.id, "mapping"],
                    "the mapping has changed, so the next run sends every record again. "
                    'With "on_mapping_change: changed_only" it sends only those whose values differ',
                )
        self._write(new.uid, old, new)

    def _keep_tables_apart(self, old: Task | None, spec: TaskSpec) -> None:
        """The transfers of a task's tables share the ids of saved tasks, and follow their task's."""
        for table in self.catalog.tables if old is None or old.id != spec.id else ():
            if table.id == spec.id:
                owner = next(task.id for task in self.catalog.tasks.values() if task.uid == table.owner_uid)
                message = f'this is a table of "{owner}". Edit that task, under objects.{table.name}'
                self.plan.faults.append(Fault(path=["tasks", spec.id], message=message))
            elif old and table.owner_uid == old.uid and table.id.startswith(f"{old.id}."):
                renamed = table_task_id(spec.id, table.id.removeprefix(f"{old.id}."))
                self.plan.writes.append(Write(collection=Tasks.name, uid=table.uid, fields={"id": renamed}))

    def retime(self) -> None:
        """A new time zone or maintenance window also moves the tasks that this save leaves as they are."""
        if self.plan.applied.workspace == "unchanged":
            return
        written = {write.uid for write in self.plan.writes}
        for old in self.catalog.tasks.values():
            if old.uid not in written and not old.archived:
                new = old.model_copy(update=timer_fields(old.spec, self.settings, old, self.now))
                if new != old:
                    self._write(old.uid, old, new)

    def _hook_keys(self, old: Task | None, spec: TaskSpec) -> bytes | None:
        at: list[str | int] = ["tasks", spec.id, "webhook"]
        try:
            sealed, replaced = sealed_keys(self.vault, self.catalog.workspace.id, old, spec.webhook, self.now)
        except SecretMissing as error:
            self.plan.faults.append(Fault(path=at, message=str(error)))
            return None
        if old and sealed != old.hook_keys:
            self._for_admins(at, "change a webhook's secret")
        if replaced and spec.webhook and spec.webhook.overlap:
            self._warn(at, f"the secret is new. The one before is accepted for {format_duration(spec.webhook.overlap)}")
        return sealed

    def _former(self, spec: TaskSpec) -> Task | None:
        same, renamed = self.catalog.tasks.get(spec.id), self.catalog.tasks.get(spec.renamed_from or "")
        if same and renamed and same.spec.renamed_from != spec.renamed_from:
            message = f'both "{renamed.id}" and "{spec.id}" are saved. Delete "{spec.id}" first, or remove renamed_from'
            self.plan.faults.append(Fault(path=["tasks", spec.id, "renamed_from"], message=message))
        return same or renamed

    def archive(self, kind: str, names: Collection[str]) -> None:
        for name in sorted(names):
            getattr(self.plan.applied, kind).archived.append(name)
            self._for_admins([kind, name], f"archive {kind}")
            stopped = {"next_due_at": None, "retry_at": None} if kind == "tasks" else {}
            fields = {"archived": True, "updated_at": self.now} | stopped
            self.plan.writes.append(Write(collection=kind, uid=getattr(self.catalog, kind)[name].uid, fields=fields))
            uid = getattr(self.catalog, kind)[name].uid
            tables = (table for table in self.catalog.tables if table.owner_uid == uid)
            self.plan.writes += [Write(collection=kind, uid=table.uid, fields=fields) for table in tables]

    def _write(self, uid: str, old: Document | None, new: Workspace | Channel | Task) -> None:
        before: dict[str, Any] = old.dump() if old else {"_id": uid}
        fields = {name: value for name, value in new.dump().items() if name not in before or before[name] != value}
        store = {Workspace: Workspaces.name, Channel: Channels.name, Task: Tasks.name}[type(new)]
        self.plan.writes.append(Write(collection=store, uid=uid, fields=fields, new=old is None))

    def _warn(self, path: list[str | int], message: str) -> None:
        self.plan.applied.warnings.append(Fault(path=path, message=message))

    def _for_admins(self, path: list[str | int], action: str) -> None:
        self.plan.for_admins.append(Fault(path=path, message=f"only an admin may {action}"))
