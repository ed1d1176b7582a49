"""The destination of a task with `create_table` or `children`: a writer whose tables may not be there yet.

They are made once the source is staged, because only then are the mapped types known. A dry run makes nothing, and
sees the tables and columns that a real run would make as empty.
"""

from collections.abc import Sequence
from contextlib import ExitStack

import pyarrow as pa

from syncline_common.codes import RunCode
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.schema_changes import SchemaChange
from syncline_connectors.errors import InvalidTask, ObjectNotFound
from syncline_connectors.fields import Description, Field
from syncline_connectors.kit.records.lists import Adopted
from syncline_connectors.protocol import LINK, Answer, Batch, Refusal, Writable, Writer
from syncline_connectors.structure import Adopting, Alterable, Buildable
from syncline_executor.ledger import transitions
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.ports.previews import hold_to_approval
from syncline_executor.ports.report import Report
from syncline_executor.schema.design import Written
from syncline_executor.schema.shaper import ON_FAIL, Shaper
from syncline_executor.values import Notation


def open_writer(
    held: ExitStack, source: object, connection: Writable, spec: Transfer, ledger: Ledger, report: Report
) -> Writer:
    if not (spec.destination.create_table or spec.children):
        return held.enter_context(connection.writer(spec.destination, spec.match_fields))
    return Target(held, source, connection, spec, ledger, report)


class Target:
    def __init__(
        self, held: ExitStack, source: object, connection: Writable, spec: Transfer, ledger: Ledger, report: Report
    ) -> None:
        self._ledger, self._dry_run = ledger, ledger.context.run.options.dry_run
        self._held, self._connection, self._spec, self._report = held, connection, spec, report
        self._planned: dict[str, Field] = {}
        self._adopted: set[str] = set()
        self._writer: Writer | None = None
        self.shaper: Shaper | None = None
        """Only a database's table has one. Other objects just get the fields that they lack."""
        if spec.destination.create_table and isinstance(connection, Alterable):
            self.shaper = Shaper(source, connection, spec, ledger, report, self._send_again)
        try:
            self._open()
        except ObjectNotFound:
            if not spec.destination.create_table:
                raise
            self._send_again()

    @property
    def exists(self) -> bool:
        return self._writer is not None

    @property
    def opened(self) -> Writer | None:
        return self._writer

    @property
    def description(self) -> Description:
        unmade = Description(name=self._spec.destination.object, fields=[], primary_key=self._spec.match_fields)
        real = self._writer.description if self._writer else unmade
        fields = {field.name: field for field in real.fields} | self._planned
        return real.model_copy(update={"fields": list(fields.values())})

    def grow(self, written: Sequence[Written], key: Sequence[str], notation: Notation, *, has_all: bool) -> None:
        """Makes the table fit for what is written. Unless it `has_all`, other records may have other fields."""
        held = {field.name: field for field in self.description.fields}
        # Stored records have the fields that the source had then.
        if self.shaper and self._ledger.context.leftovers and all(each.field.name in held for each in written):
            return
        if self.shaper:
            plan = self.shaper.prepare(written, key, notation, has_all=has_all)
            changed, fields = any(step.statements for step in plan.steps), plan.fields
        else:
            new = [each for each in written if each.field.name not in held]
            fields = [n.field.model_copy(update={"description": n.comment or n.field.description}) for n in new]
            changed = True
            self._build(self._spec.destination.object, fields, self.exists, key=key)
        if self._dry_run:
            self._planned |= {field.name: field for field in fields if changed and field != held.get(field.name)}
        elif changed or not self.exists:
            self._open()

    def complete(self) -> None:
        if self.shaper:
            self.shaper.complete()

    def child(self, name: str) -> Description | None:
        """None if it is yet to be made."""
        try:
            return self._parent.describe_child(name) if self._writer else None
        except ObjectNotFound:
            if not self._spec.destination.create_table:
                raise
            return None

    def grow_child(self, name: str, fields: Sequence[Field], parent: Sequence[str]) -> Description:
        before = self.child(name)
        self._build(name, fields, before is not None, index=parent)
        if self._dry_run:
            return Description(name=name, fields=[*(before.fields if before else ()), *fields])
        return self._parent.describe_child(name)

    def adopt(self, name: str, parent: Sequence[str], fields: Sequence[str], key: Sequence[str]) -> None:
        made = self.child(name)
        if made and (made.open_ended or {field.name for field in made.fields}.issuperset(fields)):
            self._parent.adopt(name, parent, fields, *([key] if key else []))
            self._adopted.add(name)
            self._ledger.kept.lists[name] = Adopted(parent, fields, key)

    def find(self, match: pa.Table) -> Sequence[Sequence[str] | Refusal]:
        if self._writer is None or self._unmade(match.column_names):
            return [[] for _ in range(len(match))]
        return self._writer.find(match)

    def fetch(self, links: Sequence[str], fields: Sequence[str]) -> Batch:
        unmade = self._unmade(fields)
        if self._writer is None:
            batch = Batch(pa.table({LINK: pa.array([], pa.string())}), [Field(name=LINK)], self.description.name)
        else:
            batch = self._writer.fetch(links, [name for name in fields if name not in unmade])
        rows, described = batch.rows, list(batch.fields)
        for place, name in enumerate(fields):
            if name in unmade:
                rows = rows.add_column(place, name, pa.nulls(len(rows), pa.string()))
                described.insert(place, Field(name=name))
        return Batch(rows, described, batch.origin)

    def create(self, rows: pa.Table, tokens: Sequence[str]) -> Sequence[Answer]:
        return self._made.create(rows, tokens)

    def update(self, links: Sequence[str], rows: pa.Table) -> Sequence[Answer]:
        return self._made.update(links, rows)

    def delete(self, links: Sequence[str]) -> Sequence[Answer]:
        return self._made.delete(links)

    def _unmade(self, names: Sequence[str]) -> set[str]:
        held = {field.name for field in self._writer.description.fields} if self._writer else set()
        planned = (self._planned.keys() - held) | (self._spec.children.keys() - self._adopted)
        return {name for name in names if self._writer is None or name in planned}

    def _open(self) -> None:
        self._writer = self._held.enter_context(
            self._connection.writer(self._spec.destination, self._spec.match_fields)
        )

    def _build(
        self, name: str, fields: Sequence[Field], exists: bool, key: Sequence[str] = (), index: Sequence[str] = ()
    ) -> None:
        if not isinstance(self._connection, Buildable):
            raise InvalidTask("The destination channel cannot create a table. Remove create_table.")
        # A column that is merely newly mapped changes the fingerprints, and `changed_only` leaves it at that.
        if fields and self.exists and not (exists and self._spec.on_mapping_change == "changed_only"):
            self._send_again()
        listed = ", ".join(field.name for field in fields)
        change = SchemaChange(
            table=name,
            kind="added" if exists else "created",
            message=f"These columns are new: {listed}." if exists else "The table is new.",
            statements=self._connection.building(name, fields, key, index)
            if isinstance(self._connection, Alterable)
            else [],
            state="planned" if self._dry_run else "done",
        )
        if (
            fields
            and exists
            and self._spec.on_schema_change == "fail"
            and not self._ledger.context.run.options.allow_changes
        ):
            self._report.changed_schema(change.model_copy(update={"state": "needed"}))
            raise RunFailed(RunCode.SCHEMA_CHANGED, f"{name}: {change.message}{ON_FAIL}")
        made = (f"{name}.{field.name} {field.kind}" for field in fields)
        hold_to_approval(self._ledger.context, self._report, "alter", made, "The source's fields have changed")
        if not self._dry_run:
            self._connection.build(name, fields, key, index)
        elif fields:
            self._report.warn(
                f"A real run would {f'add to {name}' if exists else f'create {name} with'} the columns {listed}."
            )
        self._report.changed_schema(*[change] * bool(fields))

    def _send_again(self) -> None:
        """A table or column that was dropped no longer holds what the ledger remembers as sent."""
        if self._ledger.head.written:
            sent = "present AND NOT open AND held IS NULL AND status <> 'excluded'"
            self._ledger.change(transitions.restarted, sent)

    @property
    def _made(self) -> Writer:
        if self._writer is None:
            raise ObjectNotFound(f"{self._spec.destination.object} has not been created.")
        return self._writer

    @property
    def _parent(self) -> Adopting:
        if not isinstance(self._writer, Adopting):
            raise InvalidTask("The destination channel cannot write children. Map the list to a field instead.")
        return self._writer
