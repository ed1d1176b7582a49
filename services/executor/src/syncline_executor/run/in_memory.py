"""Runs a transfer with its ports in memory: no MongoDB, Redis or bus. Its ledger starts empty, and ends with it."""

import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from syncline_common.bus import outcomes as outcome_format
from syncline_common.bus.events import RecordOutcomes
from syncline_common.ids import new_run_id, new_uid
from syncline_common.security.policy.code import Code
from syncline_common.security.vault import Vault
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.documents import DEFAULT_WORKSPACE
from syncline_common.stores.ledger_heads import Head, SegmentRef
from syncline_common.stores.requests import Request
from syncline_common.stores.run_items import FailedRecord
from syncline_common.stores.run_models import Counts, Error, Given, Run, RunOptions
from syncline_common.stores.schema_changes import SchemaChange
from syncline_common.stores.tasks import Task
from syncline_common.tables.parts import Pass, TableRole
from syncline_common.time import clock
from syncline_connectors.protocol import ChannelSettings, Connection, Connector
from syncline_connectors.shared import LocalState
from syncline_executor.ledger import entry as entry_format
from syncline_executor.ledger.entry import Entry
from syncline_executor.ledger.segments import SegmentFolder, encode, newest_of
from syncline_executor.ports.channels import OpenChannel
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.installation import Call
from syncline_executor.ports.outcomes import Listing, Progress
from syncline_executor.ports.report import Report
from syncline_executor.ports.store import Unstored, blank_head
from syncline_executor.run.faults import explained
from syncline_executor.run.loops import run_slices
from syncline_executor.settings import ExecutorSettings


class Linked(NamedTuple):
    """Another task as `ref` and `key_of` meet it."""

    spec: Transfer
    links: Mapping[str, str]
    """By key. A key of several parts is a JSON array of texts."""


@dataclass
class Collected:
    """A run's outcomes."""

    traced: bool = False
    """Whether to keep each record's, with its values as read and as written."""
    on_progress: Callable[[Progress], None] = lambda _: None
    events: list[RecordOutcomes] = field(default_factory=list)
    listed: defaultdict[Listing, list[Any]] = field(default_factory=lambda: defaultdict(list))

    @property
    def records(self) -> pa.Table:
        return pa.concat_tables(
            [outcome_format.SCHEMA.empty_table(), *(outcome_format.unpack(event.records) for event in self.events)]
        )

    def publish(self, event: RecordOutcomes) -> None:
        self.events.append(event)

    def save(self, progress: Progress) -> None:
        self.on_progress(progress)

    def put_page(self, page_id: str, listing: Listing, items: Sequence[BaseModel]) -> None:
        self.listed[listing] += items

    def keep_only_pages(self, page_ids: list[str]) -> None:
        """There was no earlier attempt."""

    def put_unkeyed(self, rows: Mapping[str, FailedRecord]) -> None:
        """The listing of failures has them."""

    def forget_other_unkeyed(self) -> None:
        """There was no earlier run."""


class TablePass(NamedTuple):
    """One run of a table among many."""

    role: TableRole
    part: Pass
    waiting: pa.Table | None = None
    """The entries of the records that the pass before has left waiting, which is all that this one knows of it."""


class Ended(NamedTuple):
    counts: Counts
    warnings: list[str]
    error: Error | None
    outcomes: Collected
    finish: Mapping[str, int]
    """The counts of its last phase."""
    schema_changes: list[SchemaChange]
    waiting: pa.Table | None
    """For a table's next pass."""


def run_in_memory(
    spec: Transfer,
    source: OpenChannel,
    destination: OpenChannel,
    options: RunOptions | None = None,
    *,
    outcomes: Collected | None = None,
    given: Given | None = None,
    others: Sequence[Linked] = (),
    looked_up: Sequence[OpenChannel] = (),
    timezone: str = "UTC",
    compares: bool = False,
    keeps_codes: bool = False,
    keeps_rejects: bool = False,
    part: TablePass | None = None,
    code: Code | None = None,
) -> Ended:
    """The channels' ids are those that the spec names. The three flags are as in `RunContext`."""
    task, outcomes, settings = _task(spec), outcomes or Collected(), ExecutorSettings()
    run = Run(
        workspace=DEFAULT_WORKSPACE,
        id=new_run_id(),
        task_uid=task.uid,
        number=1,
        trigger="manual",
        traceparent=None,
        queued_at=clock.now(),
        options=options or RunOptions(),
        given=given or Given(),
        part=part.part if part else None,
    )
    task.table, alone, head = (
        part.role if part else None,
        _Alone(task, [*looked_up, source, destination], others, timezone),
        blank_head(run),
    )
    if part and part.waiting:
        head.segments = [alone.segment_of(part.waiting)]
    store = _Watching(head)
    with TemporaryDirectory(prefix="syncline-", dir=settings.work_folder) as workdir:
        context = RunContext(
            alone,
            store,
            outcomes,
            vault=Vault(secrets.token_hex()),
            settings=settings,
            run=run,
            token=1,
            task=task,
            workdir=Path(workdir),
            now=clock.now,
            check_lease=lambda: None,
            checkpoint=lambda: None,
            wait=time.sleep,
            compares=compares,
            keeps_codes=keeps_codes,
            keeps_rejects=keeps_rejects,
            code=code or Code(),
        )
        report, error = Report(context), None
        try:
            run_slices(context, report)
        except Exception as fault:
            error = explained(fault, run.id, report.secrets)
        waiting = store.waiting(Path(workdir)) if part and not error else None
    finish = report.phases[-1].counts if report.phases else {}
    return Ended(report.totals[0], report.warnings, error, outcomes, finish, report.schema_changes, waiting)


class _Watching(Unstored):
    def commit(self, changes: Mapping[str, Any], events: Sequence[RecordOutcomes], replaced: Sequence[str]) -> None:
        self.head.segments = [SegmentRef(**segment) for segment in changes["segments"]]

    def take_over(self) -> Head:
        return self.head.model_copy()

    def waiting(self, workdir: Path) -> pa.Table | None:
        """Without their links, so that none is taken for a record that has left the source."""
        if all(segment.settled for segment in self.head.segments):
            return None
        entries = newest_of(SegmentFolder(workdir / "ledger").read(self.head.segments))
        return entry_format.whole(entries.filter(pc.field("status") == "waiting").drop_columns(["link", "witness"]))


def channel_of(name: str, connector: Connector[Any], settings: ChannelSettings) -> OpenChannel:
    return OpenChannel(name, connector, settings, name, LocalState(), False, settings.secrets())


def stand_in(name: str, connection: Connection) -> OpenChannel:
    """A channel that leads to an object of the caller's."""

    def connect(_: ChannelSettings) -> AbstractContextManager[Connection]:
        return nullcontext(connection)

    return channel_of(name, Connector(_NoSettings, connect), _NoSettings())


class _NoSettings(ChannelSettings):
    def address(self) -> str:
        return ""


def _task(spec: Transfer) -> Task:
    return Task(
        workspace=DEFAULT_WORKSPACE,
        uid=new_uid(),
        id=spec.id,
        spec=spec,
        record=spec.record_type,
        source_channel_uid=spec.source.channel,
        channel_uid=spec.destination.channel,
        created_at=clock.now(),
        updated_at=clock.now(),
    )


class _Alone:
    """An installation of one task, which has never run. A channel's uid is its id."""

    def __init__(self, task: Task, channels: Sequence[OpenChannel], others: Sequence[Linked], timezone: str) -> None:
        self._channels: dict[str | None, OpenChannel] = {channel.id: channel for channel in channels}
        self._tasks, self._timezone = [task], timezone
        self._heads: dict[str, Head] = {}
        self._segments: dict[str, bytes] = {}
        for spec, links in others:
            self._tasks.append(other := _task(spec))
            entries = [Entry(key, link=link, status="synced", present=True) for key, link in links.items()]
            segment = self.segment_of(entry_format.to_table(entries))
            self._heads[other.uid] = Head(
                workspace=other.workspace, scope=other.uid, task_uid=other.uid, segments=[segment]
            )

    def segment_of(self, entries: pa.Table) -> SegmentRef:
        parquet = self._segments[uid := new_uid()] = encode(entries)
        return SegmentRef(id=uid, entries=len(entries), size=len(parquet))

    def timezone(self) -> str:
        return self._timezone

    def channel(self, uid: str | None) -> OpenChannel:
        return self._channels[uid]

    def channel_named(self, name: str) -> OpenChannel:
        return self._channels[name]

    def writers(self, channel_uid: str | None, record: str | None) -> list[Task]:
        return [task for task in self._tasks if (task.channel_uid, task.record) == (channel_uid, record)]

    def writers_to_system(self, channel_uid: str | None) -> list[Task]:
        return []

    def head(self, task_uid: str) -> Head | None:
        return self._heads.get(task_uid)

    def segments(self, ids: Collection[str]) -> Iterable[tuple[str, bytes]]:
        return [(each, self._segments[each]) for each in ids]

    def requests(self) -> Iterable[Request]:
        return ()

    def finish_request(self, request: Request) -> None:
        """It has none."""

    def put_request(self, request: Request) -> None:
        """No other task will run."""

    def calls(self) -> Iterable[Call]:
        return ()

    def discard_calls(self, ids: Sequence[str]) -> None:
        """It has none."""

    def shown(self) -> Iterable[dict[str, Any]]:
        return ()

    def log_book(self, task: Task, *, only_looks: bool = False) -> None:
        """Nothing would drop a slot, so the source is read in full."""

    def shelf(self, token: int) -> None:
        """Nothing outlasts the run."""

    def histories(self, keys: Iterable[str]) -> dict[str, list[dict[str, Any]]]:
        return {}
