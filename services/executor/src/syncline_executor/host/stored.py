"""A run's ports as the service has them: MongoDB and the bus. A dry run reads the same, and stores only its report."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ValidationError

from syncline_common.bus.events import RecordOutcomes
from syncline_common.security.policy.policy import Policy
from syncline_common.security.vault import Vault
from syncline_common.specs.channel import ChannelSpec
from syncline_common.specs.workspace import WorkspaceSpec
from syncline_common.stores.channel_states import StoredState
from syncline_common.stores.channels import Channel, Channels
from syncline_common.stores.deliveries import Deliveries
from syncline_common.stores.documents import Mode, scope_of
from syncline_common.stores.ledger_heads import Head, Heads
from syncline_common.stores.ledger_segments import Segments
from syncline_common.stores.mongo import BlockingDatabase
from syncline_common.stores.requests import Request, Requests
from syncline_common.stores.run_items import FailedRecord
from syncline_common.stores.run_models import Run
from syncline_common.stores.run_pages import RunPage, RunPages
from syncline_common.stores.runs import Runs
from syncline_common.stores.tasks import Task, Tasks
from syncline_common.stores.traces import Traces
from syncline_common.stores.unkeyed_rows import UnkeyedRows
from syncline_common.stores.workspaces import Workspaces
from syncline_connectors.errors import ConnectionFailed, InvalidTask
from syncline_connectors.registry import connector_for, settings_of
from syncline_executor.host.ledger_store import LedgerStore
from syncline_executor.host.log_book import StoredLogBook, slot_of
from syncline_executor.host.shelf import StoredShelf
from syncline_executor.ports.channels import OpenChannel
from syncline_executor.ports.installation import Call, Installation
from syncline_executor.ports.interruptions import LeaseLost
from syncline_executor.ports.outcomes import Listing, Outcomes, Progress
from syncline_executor.ports.store import Store, Unstored, blank_head
from syncline_executor.settings import ExecutorSettings


def stored_ports(
    db: BlockingDatabase,
    vault: Vault,
    policy: Policy,
    settings: ExecutorSettings,
    run: Run,
    task: Task,
    token: int,
    now: Callable[[], datetime],
    send: Callable[[RecordOutcomes], None],
) -> tuple[Installation, Store, Outcomes]:
    mask = task.in_mode(run.mode).mask
    if run.options.dry_run:
        store = Unstored(Heads(db).read(run.scope) or blank_head(run))
        return _Untouched(db, vault, policy, run), store, _OnlyTheReport(db, run, mask, token, now, send)
    ledger = LedgerStore(db, run, token, settings.republish_after)
    return StoredInstallation(db, vault, policy, run), ledger, _StoredOutcomes(db, run, mask, token, now, send)


@dataclass(frozen=True)
class StoredInstallation:
    db: BlockingDatabase
    vault: Vault
    policy: Policy
    run: Run

    def timezone(self) -> str:
        saved = Workspaces(self.db).read(self.run.workspace)
        return (saved.spec if saved else WorkspaceSpec()).timezone

    def channel(self, uid: str | None) -> OpenChannel:
        return load_channel(self.db, self.vault, self.policy, self.run.workspace, uid, self.run.mode)

    def channel_named(self, name: str) -> OpenChannel:
        if (uid := Channels(self.db).read_uid(self.run.workspace, name)) is None:
            raise InvalidTask(f'There is no channel "{name}". Apply it again.')
        return self.channel(uid)

    def writers(self, channel_uid: str | None, record: str | None) -> list[Task]:
        return Tasks(self.db).read_writers(self.run.workspace, [channel_uid], record=record)

    def writers_to_system(self, channel_uid: str | None) -> list[Task]:
        channels = Channels(self.db).read_same_system(channel_uid)
        # No two tables of one task have the same destination, and there may be thousands.
        owner = self.run.parent.tasks[-1] if self.run.part and self.run.parent else ""
        return Tasks(self.db).read_writers(self.run.workspace, channels, archived=False, owner_uid={"$ne": owner})

    def head(self, task_uid: str) -> Head | None:
        return Heads(self.db).read(scope_of(task_uid, self.run.mode))

    def segments(self, ids: Collection[str]) -> Iterator[tuple[str, bytes]]:
        return ((segment.id, segment.parquet) for segment in Segments(self.db).read_all(ids))

    def requests(self) -> Iterable[Request]:
        return Requests(self.db).read_waiting(self.run.task_uid, self.run.scope)

    def finish_request(self, request: Request) -> None:
        Requests(self.db).finish(request)

    def put_request(self, request: Request) -> None:
        Requests(self.db).put(request)

    def calls(self) -> Iterator[Call]:
        for call in Deliveries(self.db).read_due(self.run):
            yield Call(call.run_id, self.vault.open(call.workspace, call.body or b""), call.records_path)

    def discard_calls(self, ids: Sequence[str]) -> None:
        Deliveries(self.db).discard_bodies(ids)

    def shown(self) -> Iterator[dict[str, Any]]:
        """The dry run may be a job's, which has invoked this task any number of times."""
        dry = Runs(self.db).read_under(self.run.task_uid, self.run.previewed)
        return (item for page in RunPages(self.db).read_listing(self.run.task_uid, dry, "shown") for item in page.items)

    def log_book(self, task: Task, *, only_looks: bool = False) -> StoredLogBook | None:
        if self.run.mode != "production" or (self.run.options.dry_run and not only_looks):
            return None
        owner = Tasks(self.db).read(task.owner_uid) if task.owner_uid else task
        if owner is None or (channel := Channels(self.db).read(task.source_channel_uid)) is None:
            return None
        address = opened_channel(self.db, self.vault, self.policy, channel, "production").settings.address()
        return StoredLogBook(self.db, slot_of(owner, channel, address))

    def shelf(self, token: int) -> StoredShelf:
        return StoredShelf(self.db, self.vault, self.run, token)

    def histories(self, keys: Iterable[str]) -> dict[str, list[dict[str, Any]]]:
        return Traces(self.db).read_histories(self.run.scope, keys)


@dataclass(frozen=True)
class _StoredOutcomes:
    db: BlockingDatabase
    run: Run
    mask: list[str]
    token: int
    now: Callable[[], datetime]
    send: Callable[[RecordOutcomes], None]
    traced = True

    def publish(self, event: RecordOutcomes) -> None:
        self.send(event)

    def save(self, progress: Progress) -> None:
        if not Runs(self.db).record(self.run.id, self.token, **progress):
            raise LeaseLost

    def put_page(self, page_id: str, listing: Listing, items: Sequence[BaseModel]) -> None:
        run, dumped = self.run, [item.model_dump(mode="json") for item in items]
        owner: dict[str, Any] = {"workspace": run.workspace, "task_uid": run.task_uid, "run_id": run.id}
        RunPages(self.db).replace(RunPage(**owner, id=page_id, listing=listing, items=dumped, mask=self.mask))

    def keep_only_pages(self, page_ids: list[str]) -> None:
        RunPages(self.db).keep_only(self.run, page_ids)

    def put_unkeyed(self, rows: Mapping[str, FailedRecord]) -> None:
        UnkeyedRows(self.db).record(self.run, rows, self.mask, self.now())

    def forget_other_unkeyed(self) -> None:
        UnkeyedRows(self.db).keep_only_those_of(self.run)


class _Untouched(StoredInstallation):
    def finish_request(self, request: Request) -> None:
        """It waits for a real run."""

    def put_request(self, request: Request) -> None:
        """Nothing was written, so no other task has anything to mend."""

    def discard_calls(self, ids: Sequence[str]) -> None:
        """They wait for a real run."""


class _OnlyTheReport(_StoredOutcomes):
    traced = False

    def put_unkeyed(self, rows: Mapping[str, FailedRecord]) -> None:
        """The run's own list has them."""

    def forget_other_unkeyed(self) -> None:
        """Only a real run mends a row."""


def load_channel(
    db: BlockingDatabase, vault: Vault, policy: Policy, workspace: str, uid: str | None, mode: Mode
) -> OpenChannel:
    if (channel := Channels(db).read(uid, workspace)) is None:
        raise InvalidTask("A channel of this task has been deleted. Apply the task again.")
    return opened_channel(db, vault, policy, channel, mode)


def opened_channel(db: BlockingDatabase, vault: Vault, policy: Policy, channel: Channel, mode: Mode) -> OpenChannel:
    workspace = channel.workspace
    spec = ChannelSpec.model_validate_json(vault.open(workspace, channel.sealed))
    mounted: dict[str, str] = {}

    def read_secret(name: str) -> str:
        return mounted.setdefault(name, policy.read_secret(name))

    try:
        settings = settings_of(spec, development=mode == "development", read_secret=read_secret).under(policy)
    except ValidationError as error:
        places = ", ".join(sorted({".".join(map(str, fault["loc"])) or "the settings" for fault in error.errors()}))
        raise ConnectionFailed(
            f'The channel "{channel.id}" cannot be used, because its connector refuses {places}. '
            "Check what its secret files hold, or apply the channel again to learn more."
        ) from None
    state = StoredState(db, vault, workspace, channel.uid, mode)
    secrets = [*settings.secrets(), *mounted.values()]
    return OpenChannel(
        channel.id,
        connector_for(spec.type),
        settings,
        scope_of(channel.uid, mode),
        state,
        bool(spec.development),
        secrets,
    )
