"""Carries out for one table what the rules decide, and puts each change on the run."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count

from syncline_common.codes import RunCode
from syncline_common.names import folded
from syncline_common.specs.source import Source
from syncline_common.specs.transfer import Transfer
from syncline_common.stores.schema_changes import ChangeState, SchemaChange
from syncline_connectors.definitions import TableDefinition
from syncline_connectors.errors import ConnectorError, InvalidTask, ObjectNotFound, UnreadableSource
from syncline_connectors.kit.sql_text import split_name, unquoted
from syncline_connectors.protocol import Readable
from syncline_connectors.structure import Alterable, Defining
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ports.interruptions import RunFailed
from syncline_executor.ports.previews import hold_to_approval
from syncline_executor.ports.report import Report
from syncline_executor.schema import completion, memory, text_columns
from syncline_executor.schema.design import Design, Extent, Place, Written, design
from syncline_executor.schema.evolution import (
    COLUMNS,
    Plan,
    Step,
    Surroundings,
    before_the_load,
    creation,
    old_values,
    set_aside,
)
from syncline_executor.schema.foreign_keys import unhook
from syncline_executor.schema.memory import EARLIER, Memory
from syncline_executor.values import Notation

ATTEMPTS = 4
"""Another table's run may be making the same type or schema at this moment."""
ON_FAIL = " The task has on_schema_change: fail. To let Syncline do this, run once with --allow-changes."
_FOR_A_PERSON = ("added", "widened", "kept")
"""What `on_schema_change: fail` stops for."""


class Shaper:
    def __init__(
        self,
        source: object,
        destination: Alterable,
        spec: Transfer,
        ledger: Ledger,
        report: Report,
        send_again: Callable[[], None],
    ) -> None:
        self._source, self._destination, self._ddl, self._spec = source, destination, destination.ddl, spec
        self._ledger, self._report, self._send_again = ledger, report, send_again
        self._options, self._name = ledger.context.run.options, spec.destination.object
        self._role = ledger.context.task.table
        self._one_of_many = self._role is not None
        self._wanted: Design | None = None
        self._held: TableDefinition | None = None
        self._around, self._ours, self._is_new, self._has_all = Surroundings(), False, False, True

    def prepare(self, written: Sequence[Written], key: Sequence[str], notation: Notation, *, has_all: bool) -> Plan:
        """Before any row is mapped. The plan has the steps that were taken, or in a dry run would be."""
        source, failed = self._definition_in_source(), None
        # A catalogue's table has the same columns in every read. Other sources have only those of their records.
        self._has_all = bool(written) and (has_all or (source is not None and source.dialect != "mongodb"))
        for attempts_left in reversed(range(ATTEMPTS)):
            self._held = self._definition(self._name)
            self._wanted = wanted = self._design(*self._as_spelled(written, key), source)
            self._around = self._surroundings(wanted)
            plan = self._planned(wanted)
            if failed and (failed.step in plan.steps or not attempts_left):
                stopped = self._stopped([failed.step], f" The destination refused: {failed.reason}")
                raise InvalidTask(f"{self._name} cannot be made. {failed.reason}") if self._is_new else stopped
            try:
                self._carry_out(plan, wanted, notation)
                break
            except _StepFailed as failure:
                failed = failure
        # Of many tables, one such line for each would crowd out the run's other warnings.
        if self._is_new and self._options.dry_run and not self._one_of_many:
            listed = ", ".join(column.name for column in plan.table.columns)
            self._report.warn(f"A real run would create {self._name} with the columns {listed}.")
        self._held = plan.table
        return plan

    @property
    def is_prepared(self) -> bool:
        return self._wanted is not None

    def complete(self) -> None:
        """After the load."""
        if (wanted := self._wanted) is None or self._held is None:
            return
        known, now = dict(self._memory or {}), memory.memory_of(wanted)
        aspects, held = completion.unsettled(wanted, known), self._held
        has_numbers = completion.numbers_to_skip(self._ddl, held, wanted, self._around)
        if self._ours and (aspects or has_numbers) and not self._options.dry_run:
            held, self._around = self._destination.definition(self._name), self._surroundings(wanted)
            if statements := completion.numbers_to_skip(self._ddl, held, wanted, self._around):
                self._destination.define(statements)
        for aspect in aspects:
            step, after = completion.settling(self._ddl, held, wanted, aspect, known, self._around)
            if step and self._ours:
                if not self._tried(replace(step, kind="created") if self._is_new else step):
                    continue
                held = after
            known.pop(aspect, None)
            known |= {aspect: now[aspect]} if aspect in now else {}
        self._remember(known)

    @property
    def _memory(self) -> Memory | None:
        stored = self._ledger.head.design
        return None if stored is None else {(about, name): value for about, name, value in stored}

    def _remember(self, known: Memory) -> None:
        if known != self._memory:
            self._ledger.commit(design=[(*aspect, value) for aspect, value in known.items()])

    def _definition_in_source(self) -> TableDefinition | None:
        """Asked after the read, so that it is at least as new as the rows."""
        name = self._spec.source.object
        if not name or self._spec.transform or not isinstance(self._source, Defining):
            return None
        return self._source.definition(name)

    def _definition(self, name: str) -> TableDefinition | None:
        with suppress(ObjectNotFound):
            return self._destination.definition(name)
        return None

    def _as_spelled(self, written: Sequence[Written], key: Sequence[str]) -> tuple[list[Written], list[str]]:
        """With the names that the next run will find."""
        held = {column.name for column in self._held.columns} if self._held else set()

        def spelled(name: str) -> str:
            return name if name in held else self._ddl.new_name(name)

        fields = [each.field.model_copy(update={"name": spelled(each.field.name)}) for each in written]
        return [each._replace(field=field) for each, field in zip(written, fields, strict=True)], [*map(spelled, key)]

    def _design(self, written: Sequence[Written], key: Sequence[str], source: TableDefinition | None) -> Design:
        spec, held = self._spec, self._held
        schema, bare = (held.schema, held.bare_name) if held else self._ddl.place(self._name)
        spelled = self._destination.schema_for(schema)
        schema = unquoted(spelled) if spelled else schema
        place = Place(f"{schema}.{bare}" if schema else bare, schema, spelled)
        mirrors = (bool(key) or self._role.mirrors) if self._role else spec.on_missing == "delete"
        extent: Extent = "mirror" if mirrors else "table"
        if (spec.mapping and not self._one_of_many) or spec.children or spec.destination.action == "update":
            extent = "types"
        wanted = design(self._ddl, place, written, key, source, extent)
        taken: set[str] = set()
        while (names := list(filter(None, wanted.names))) and (
            more := self._destination.names_taken(wanted.table, names)
        ):
            if taken.issuperset(more):
                break
            taken.update(more)
            wanted = design(self._ddl, place._replace(taken=taken), written, key, source, extent)
        return wanted

    def _surroundings(self, wanted: Design) -> Surroundings:
        names = [each.name for each in wanted.table.shared]
        shared = self._destination.shared_objects(names) if names else {}
        schemas = {split_name(name)[0] for name in names if name not in shared}
        schemas |= {wanted.table.schema} if wanted.table.schema and self._held is None else set()
        missing = [name for name in schemas if not self._destination.has_schema(name)]
        spec, many = self._spec, self._one_of_many
        inserts, excluded = spec.destination.action != "update", set(map(folded, spec.exclude_fields))
        return Surroundings(shared, missing, inserts, many, self._has_all, excluded, refills=many and not spec.key)

    def _planned(self, wanted: Design) -> Plan:
        held, last, ddl = self._held, self._memory, self._ddl
        self._is_new = held is None
        if held is None:
            self._ours = True
            return creation(ddl, wanted, self._around)
        may_be_earlier = EARLIER in last if last is not None else self._ledger.head.written
        is_earlier = may_be_earlier and not held.made and memory.has_the_earlier_shape(ddl, held, wanted.key)
        self._ours = held.made or is_earlier
        if last is None:
            last = {} if held.made else memory.as_found(held, wanted)
        plan = before_the_load(ddl, held, wanted, last, self._around)
        if not self._ours:
            return self._for_anothers(held, wanted, last, plan)
        if (saved := old_values(held, wanted, last, self._around)) and not any(step.stops for step in plan.steps):
            # Last, so that a step which is refused in every run leaves no copy each time.
            plan = replace(plan, steps=[*plan.steps, self._saving(held, saved)])
        if is_earlier and any(step.statements for step in plan.steps):
            marked = Step("changed", "The table is marked as made by Syncline.", tuple(ddl.mark(held)))
            return replace(plan, steps=[marked, *plan.steps])
        return replace(plan, memory={**plan.memory, EARLIER: 1}) if is_earlier else plan

    def _saving(self, held: TableDefinition, columns: Sequence[str]) -> Step:
        stem = held.bare_name.encode()[: self._ddl.longest_name - 7].decode(errors="ignore")
        names = (f"{stem}_old{number or ''}" for number in count())
        to = next(name for name in names if not self._definition(f"{held.schema}.{name}" if held.schema else name))
        message = f"The table has no key, and is filled again. Its old rows are kept in {to}."
        return Step("kept", message, (self._ddl.copy_rows(held, columns, to),))

    def _for_anothers(self, held: TableDefinition, wanted: Design, last: Memory, plan: Plan) -> Plan:
        """A single transfer adds the columns that it writes. Anything else is a person's to do, who is told once."""
        names = {column.name for column in held.columns}
        new = tuple(
            replace(c, nullable=True, default=None, generated=None, numbering=None, options="")
            for c in wanted.table.columns
            if c.name not in names
        )
        only_new = replace(wanted, table=replace(wanted.table, columns=new, constraints=()))
        adding = before_the_load(
            self._ddl, replace(held, shared=()), only_new, {}, replace(self._around, inserts=False, owns_the_key=False)
        )
        steps = adding.steps
        if self._one_of_many:
            steps = [replace(s, stops=True, message=f"{s.message} Syncline did not make this table.") for s in steps]
        has_changed = any(last.get(aspect) != value for aspect, value in memory.memory_of(wanted).items())
        if self._memory is not None and (has_changed or completion.unsettled(wanted, last)):
            for step in plan.steps:
                if step.stops or step.kind == "widened" or (step.kind == "kept" and step.statements):
                    message = f"{step.message} Syncline did not make this table, and leaves it as it is."
                    self._tell(replace(step, message=message), "needed")
                    self._report.warn(f"{self._name}: {message}")
        return Plan(steps, adding.table, plan.memory)

    def _carry_out(self, plan: Plan, wanted: Design, notation: Notation) -> None:
        if stopping := [step for step in plan.steps if step.stops]:
            raise self._stopped(stopping)
        gated = [step for step in plan.steps if step.kind in _FOR_A_PERSON]
        if gated and self._spec.on_schema_change == "fail" and not (self._is_new or self._options.allow_changes):
            raise self._stopped(gated, ON_FAIL)
        statements = (sql for step in plan.steps for sql in step.statements)
        hold_to_approval(self._ledger.context, self._report, "alter", statements, "The source's columns have changed")
        self._send_again_after(plan, wanted)
        last = self._memory or {}
        if self._is_new:
            # Were the run to end between the two, the next would take the indexes for ones that a person has dropped.
            self._remember(plan.memory)
        for step in plan.steps:
            if not self._options.dry_run:
                self._take(step, plan.table, notation)
            self._tell(step, "planned" if self._options.dry_run else "done")
        left_out = ("left out", "")
        if self._ours and wanted.left_out and (self._is_new or last.get(left_out) != plan.memory.get(left_out)):
            self._tell(Step("not_copied", f"Not copied: {', '.join(wanted.left_out)}."), "done")
        self._remember(plan.memory)

    def _send_again_after(self, plan: Plan, wanted: Design) -> None:
        """Before the change, so that a run which ends in between leaves no column unfilled."""
        last = self._memory or {}
        declared = [name for name, basis in wanted.basis.items() if basis == "declared"]
        by_a_person = last and any(("column", name) not in last for name in declared)
        has_new = by_a_person or any(step.aspect == COLUMNS for step in plan.steps)
        # A column that is merely newly mapped changes the fingerprints, and `changed_only` leaves it at that.
        if any(step.resends for step in plan.steps) or (has_new and self._spec.on_mapping_change == "resend"):
            self._send_again()

    def _take(self, step: Step, table: TableDefinition, notation: Notation) -> None:
        statements: Iterable[str] = step.statements
        try:
            if self._one_of_many and (columns := (step.converts.name,) if step.converts else step.unhooks):
                self._report.changed_schema(*unhook(self._destination, table.name, columns))
            if step.converts:
                assert isinstance(self._destination, Readable)
                context, field = self._ledger.context, step.converts.field
                read = Source(channel=self._spec.destination.channel, object=self._name)
                texts = text_columns.converted(
                    self._ledger.engine, self._destination, read, field, notation, context.workdir
                )
                statements = chain(self._ddl.respell(table, step.converts, texts) or (), statements)
            if step.statements:
                self._destination.define(statements)
        except (InvalidTask, ObjectNotFound, UnreadableSource) as error:
            if step.converts:
                message = (
                    f"{step.converts.name} cannot become {step.converts.type}: {self._reason(error)} Mend them, or"
                )
                aside = set_aside(self._ddl, table, step.converts.name)
                raise self._stopped([Step("incompatible", f"{message} set the column aside.", (aside,))]) from None
            raise _StepFailed(step, self._reason(error)) from None

    def _tried(self, step: Step) -> bool:
        try:
            if not self._options.dry_run:
                self._ledger.context.checkpoint()
                self._destination.define(step.statements)
        except ConnectorError as error:
            message = f"Left to the next run: {step.message} The destination refused: {self._reason(error)}"
            self._tell(replace(step, message=message), "postponed")
            self._report.warn(f"{self._name}: {message}")
            return False
        self._tell(step, "planned" if self._options.dry_run else "done")
        return True

    def _reason(self, error: ConnectorError) -> str:
        """A database may quote the value that is in the way."""
        return re.sub("(?s)['\"].*['\"]", "…", str(error)) if self._ledger.is_secret else str(error)

    def _tell(self, step: Step, state: ChangeState) -> None:
        change = SchemaChange(
            table=self._name, kind=step.kind, message=step.message, statements=list(step.statements), state=state
        )
        self._report.changed_schema(change)

    def _stopped(self, steps: Sequence[Step], advice: str = "") -> RunFailed:
        for step in steps:
            self._tell(step, "needed")
        statements = "; ".join(sql for step in steps for sql in step.statements)
        told = f"{self._name}: {' '.join(step.message for step in steps)}{advice}"
        return RunFailed(RunCode.SCHEMA_CHANGED, told + f" The statement to run: {statements}" * bool(statements))


class _StepFailed(Exception):
    def __init__(self, step: Step, reason: str) -> None:
        self.step, self.reason = step, reason
