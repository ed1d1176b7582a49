"""The steps before and after the tables of a task: listing them, and adding their foreign keys."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import BaseModel

from syncline_common.codes import RunCode
from syncline_common.ids import new_uid
from syncline_common.specs.tables import Tables
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.channels import Channels
from syncline_common.stores.documents import scope_of
from syncline_common.stores.ledger_heads import Heads, TableRead
from syncline_common.stores.mongo import BlockingDatabase
from syncline_common.stores.requests import Requests
from syncline_common.stores.run_models import Counts, Error
from syncline_common.stores.table_lists import TableLists, TablePlan
from syncline_common.stores.tasks import Draft, Task, Tasks
from syncline_common.tables.order import Table
from syncline_connectors.capabilities import SignsItems, SignsTables
from syncline_connectors.definitions import TableDefinition
from syncline_connectors.errors import ConnectorError
from syncline_connectors.protocol import Connection, ReadRequest
from syncline_executor.ports.context import RunContext
from syncline_executor.ports.parameters import offer, params_of
from syncline_executor.ports.report import Report
from syncline_executor.run.choosing import Choice, Chosen, choose, listed
from syncline_executor.schema.foreign_keys import add_foreign_keys, database_extras, release_tables
from syncline_executor.schema.shaper import ON_FAIL
from syncline_executor.source.capture import followed, take_changes
from syncline_executor.write.upsert.table import signature_of_file


def run_survey(context: RunContext, db: BlockingDatabase, report: Report) -> None:
    task, run = context.task, context.run
    assert run.work is not None
    reading, writing = (context.installation.channel(uid) for uid in (task.source_channel_uid, task.channel_uid))
    report.secrets += [*reading.secrets, *writing.secrets]
    writing.require_writable(run)
    with reading.connect(context) as source, writing.connect(context) as destination:
        offer(params_of(context).values(), source, destination)
        survey = _Survey(context, db, report, source, destination, *_known(context, db))
        choice = survey.choice()
        if run.work.tables == "list":
            survey.store(choice)
        else:
            survey.link(choice)


def present_tables(
    context: RunContext, db: BlockingDatabase, report: Report, source: Connection, destination: Connection
) -> Sequence[Chosen]:
    """As a run would list them now. Nothing is stored."""
    return _Survey(context, db, report, source, destination, *_known(context, db)).choice().tables


def _known(context: RunContext, db: BlockingDatabase) -> tuple[Mapping[str, Task], Mapping[str, TableRead | None]]:
    known = {each.table.name: each for each in Tasks(db).read_tables(context.task.uid) if each.table}
    return known, Heads(db).read_tables([scope_of(each.uid, context.run.mode) for each in known.values()])


@dataclass(frozen=True)
class _Survey:
    context: RunContext
    db: BlockingDatabase
    report: Report
    source: Connection
    destination: Connection
    known: Mapping[str, Task]
    """The tables' transfers so far, by name."""
    reads: Mapping[str, TableRead | None]

    def choice(self) -> Choice:
        task = self.context.task
        reading, writing = map(self.context.installation.channel, (task.source_channel_uid, task.channel_uid))
        same_system = (
            reading.connector is writing.connector and reading.settings.address() == writing.settings.address()
        )
        spec, channel = self.context.task.spec, Channels(self.db).read(self.context.task.channel_uid)
        assert isinstance(spec, Tables) and channel is not None
        # A development ledger starts afresh when its key or its table changes.
        known = self.known.items() if self.context.run.mode == "production" else ()
        written = {name: task.transfer for name, task in known if task.uid in self.reads}
        listing = listed(self.source, spec)
        choice = choose(spec, listing, channel.type, same_system=same_system, written=written)
        if written and not self.context.run.options.allow_changes:
            return replace(choice, tables=self._held_for_a_person(choice.tables, {each.name for each in listing}))
        return choice

    def _held_for_a_person(self, chosen: Sequence[Chosen], in_source: Collection[str]) -> list[Chosen]:
        """With `on_schema_change: fail`, a table that comes or goes is such a change."""

        def held(table: Table, what: str) -> Chosen:
            error = Error(code=RunCode.SCHEMA_CHANGED, message=f"{table.name} {what} the source.{ON_FAIL}")
            return Chosen(table.model_copy(update={"error": error, "task": None}), TableDefinition(table.name, "", ()))

        def is_new(each: Chosen) -> bool:
            return bool(
                each.transfer and each.transfer.on_schema_change == "fail" and each.table.name not in self.known
            )

        tables = [held(each.table, "is new in") if is_new(each) else each for each in chosen]
        for name, task in self.known.items():
            if name not in in_source and not task.archived and task.uid in self.reads and self._stops(name):
                tables.append(held(Table(name=name), "is no longer in"))
        return tables

    def _stops(self, name: str) -> bool:
        spec = self.context.task.spec
        assert isinstance(spec, Tables)
        return spec.transfer_of(name, name, spec.objects.get(name)).get("on_schema_change") == "fail"

    def store(self, choice: Choice) -> None:
        run, names = self.context.run, {each.table.name for each in choice.tables}
        self.report.warn(*choice.warnings)
        tasks = {each.table.name: self._task(each, each.transfer) for each in choice.tables if each.transfer}
        gone = self._released(names)
        changed = [task for name, task in tasks.items() if task is not self.known.get(name)]
        self.context.check_lease()
        taken = Tasks(self.db).put_tables([*(task.model_copy(update={"archived": True}) for task in gone), *changed])
        stamps = self._logged([task for task in tasks.values() if task.uid not in taken])
        unchanged, tables = self._unchanged(tasks, stamps), []
        for table in (each.table for each in choice.tables):
            if (task := tasks.get(table.name)) and task.uid in taken:
                message = f'Another task has the id "{task.id}", which this table needs. Delete or rename that one.'
                table = table.model_copy(
                    update={"error": Error(code=RunCode.INVALID_TASK, message=message), "task": None}
                )
            elif task:
                table = table.model_copy(update={"uid": task.uid, "unchanged": unchanged.get(table.name)})
            tables.append(table)
        makes = [each for each in choice.tables if each.transfer and each.transfer.destination.create_table]
        if any(
            each.table.name not in self.known or self.known[each.table.name].uid not in self.reads for each in makes
        ):
            self.report.changed_schema(*database_extras(self.source))
        # After a limited run, most rows lack their parents.
        only_looks = run.options.purpose == "verify" and run.options.dry_run
        has_foreign_keys = (
            run.options.limit is None and not only_looks and any(each.definition.foreign_keys for each in makes)
        )
        self.context.check_lease()
        TableLists(self.db).put_plan(run, TablePlan(tables=tables, has_foreign_keys=has_foreign_keys))

    def link(self, choice: Choice) -> None:
        made = {
            it.destination.object: each.definition
            for each in choice.tables
            if (it := each.transfer) and it.destination.create_table
        }
        self.context.check_lease()
        self.report.changed_schema(*add_foreign_keys(self.destination, made, dry_run=self.context.run.options.dry_run))

    def _released(self, names: Collection[str]) -> list[Task]:
        """The transfers of the tables that are no longer copied, once their copies can block no other table."""
        run = self.context.run
        gone = [task for name, task in self.known.items() if name not in names and not task.archived]
        if run.mode == "development" or not gone:
            return []
        for task in gone:
            stays = f" {task.transfer.destination.object} stays." * (task.uid in self.reads)
            self.report.warn(f"{task.id} is no longer copied.{stays}")
        made = [to.object for task in gone if task.uid in self.reads and (to := task.transfer.destination).create_table]
        self.context.check_lease()
        changes = release_tables(self.destination, made, dry_run=run.options.dry_run)
        self.report.changed_schema(*changes)
        return [] if run.options.dry_run or any(each.state != "done" for each in changes) else gone

    def _task(self, chosen: Chosen, spec: Transfer) -> Task:
        """The very one that is known, if nothing about it has changed."""
        owner, old, now = self.context.task, self.known.get(chosen.table.name), self.context.now()
        own: dict[str, object] = {"spec": spec, "table": chosen.role, "source_channel_uid": owner.source_channel_uid}
        own |= {"channel_uid": owner.channel_uid, "resource_size": owner.resource_size, "timeout_ms": owner.timeout_ms}
        fields: dict[str, object] = {"id": spec.id, "archived": False}
        if self.context.run.mode == "development":
            fields["draft"] = Draft.model_validate(own)
        if self.context.run.mode == "production" or old is None:
            published = self.context.run.mode == "production"
            fields |= own | {"record": spec.record_type, "version": owner.version, "published": published}
        if old is None:
            new = {"workspace": owner.workspace, "uid": new_uid(), "owner_uid": owner.uid, "created_at": now}
            return Task.model_validate(new | fields | {"updated_at": now})
        same = all(_spelled(getattr(old, name)) == _spelled(value) for name, value in fields.items())
        return old if same else old.model_copy(update=fields | {"updated_at": now})

    def _logged(self, tasks: Sequence[Task]) -> dict[str, str]:
        """Takes the changes of all tables from one slot. Gives the stamp of each that the log has, by its uid."""
        context = self.context
        captured = [task for task in tasks if task.transfer.source.capture]
        if not captured or context.run.options.limit is not None:
            return {}
        if (book := context.installation.log_book(context.task)) is None:
            return {}
        take_changes(context, book, self.source, {task.uid: followed(task.transfer) for task in captured})
        logged = book.tables()
        self.report.warn(
            *(f"{it.table} is compared on every run. {it.unlogged}" for it in logged.values() if it.unlogged)
        )
        return {uid: each.stamp for uid, each in logged.items() if not each.unlogged}

    def _unchanged(self, tasks: Mapping[str, Task], stamps: Mapping[str, str]) -> dict[str, Counts]:
        """By name, those whose rows are on both sides as their last runs left them."""
        run = self.context.run
        if run.options.full or run.options.limit is not None:
            return {}
        asked = Requests(self.db).read_asked([task.uid for task in tasks.values()])
        settled: dict[str, tuple[Transfer, TableRead]] = {}
        for name, saved in tasks.items():
            task, read = saved.in_mode(run.mode), self.reads.get(saved.uid)
            if read and read.source and task.table and read.shape == task.table.shape and task.uid not in asked:
                settled[name] = task.transfer, read
        logged = {name: settled.pop(name)[1] for name in list(settled) if tasks[name].uid in stamps}
        quiet = {name: read.counts for name, read in logged.items() if read.source == stamps[tasks[name].uid]}
        if not isinstance(self.destination, SignsTables):
            return quiet
        now = self._source_signatures([spec for spec, _ in settled.values()])
        same = {name: (spec, read) for name, (spec, read) in settled.items() if now.get(name) == read.source}
        now = self.destination.table_signatures([spec.destination.object for spec, _ in same.values()])
        return quiet | {
            name: read.counts
            for name, (spec, read) in same.items()
            if read.destination and now.get(spec.destination.object) == read.destination
        }

    def _source_signatures(self, transfers: Sequence[Transfer]) -> dict[str, str]:
        source, signatures = self.source, {}
        if isinstance(source, SignsTables):
            return source.table_signatures([spec.source.object or "" for spec in transfers])
        for spec in transfers:
            self.context.checkpoint()
            with suppress(ConnectorError):  # the table's own run tells of it
                if isinstance(source, SignsItems) and source.signature(ReadRequest(spec.source, self.context.workdir)):
                    signatures[spec.source.object or ""] = signature_of_file(source)
        return signatures


def _spelled(value: object) -> object:
    """As JSON text, because in Python the constants 1, 1.0 and true are equal."""
    return value.model_dump_json(exclude_unset=True) if isinstance(value, BaseModel) else value
