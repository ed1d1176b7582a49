"""The rules that decide which statements bring a table in line with its design. Nothing here reaches a database."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from syncline_common.names import folded
from syncline_common.stores.schema_changes import ChangeKind
from syncline_connectors.ddl import Ddl, digits_of
from syncline_connectors.definitions import ColumnDefinition, Constraint, SharedObject, TableDefinition
from syncline_connectors.fields import Field
from syncline_connectors.kit.sql_text import columns_in, qualified_names, split_name
from syncline_executor.schema.capacity import holds, is_of_a_family
from syncline_executor.schema.design import Design
from syncline_executor.schema.memory import AFTER_THE_LOAD, Aspect, Memory, memory_of, of_key

_GROWS_INTO = {("integer", "decimal"), ("decimal", "decimal"), ("float", "decimal"), ("date", "timestamp")}
"""Where only the values tell a type, one odd value must not turn a column into text."""


@dataclass(frozen=True)
class Step:
    kind: ChangeKind
    message: str
    statements: tuple[str, ...] = ()
    stops: bool = False
    """The statements are a person's to run."""
    resends: bool = False
    """The table no longer holds what the ledger remembers as sent."""
    converts: ColumnDefinition | None = None
    """The texts of this column are to be spelled as its new type first."""
    unhooks: tuple[str, ...] = ()
    """A foreign key from or to these columns would stand in the way."""
    aspect: Aspect | None = None
    """What is remembered once it is done."""


@dataclass(frozen=True)
class Surroundings:
    shared: Mapping[str, SharedObject] = field(default_factory=dict)
    """Those of the design's that exist."""
    missing_schemas: Collection[str] = ()
    inserts: bool = True
    """Whether the task makes rows."""
    owns_the_key: bool = False
    """Whether the table's key must be the task's."""
    has_all: bool = True
    """Whether a column that the design lacks is gone from the source, and not just from the records that were read."""
    excluded: Collection[str] = ()
    """The task's `exclude_fields`, folded."""
    refills: bool = False
    """Whether the table has no key, and so is filled again when its columns change."""


@dataclass(frozen=True)
class Plan:
    steps: list[Step]
    table: TableDefinition
    """After the steps."""
    memory: Memory

    @property
    def fields(self) -> list[Field]:
        return [each.field.model_copy(update={"writable": not each.generated}) for each in self.table.columns]


def creation(ddl: Ddl, wanted: Design, around: Surroundings) -> Plan:
    """With only the indexes that the load itself needs."""
    whole = wanted.table
    early = [c for c in whole.constraints if ddl.is_inline(whole, c) or (c.is_unique and {*c.columns} == {*wanted.key})]
    table = replace(whole, constraints=tuple(early))
    statements = ddl.create(table)
    lacking = [table.schema] if table.schema in around.missing_schemas and table.schema else []
    first = dict.fromkeys([*map(ddl.create_schema, lacking), *prerequisites(ddl, whole, statements, around)])
    steps = [*_shared_steps(ddl, whole, _needed(whole, statements), around)]
    steps.append(Step("created", "The table is new.", (*first, *statements), resends=True))
    later = {("constraint", each.name) for each in whole.constraints if each not in early}
    return Plan(steps, table, {aspect: value for aspect, value in memory_of(wanted).items() if aspect not in later})


def before_the_load(ddl: Ddl, held: TableDefinition, wanted: Design, last: Memory, around: Surroundings) -> Plan:
    """All that a row could need. No step loses a value."""
    return _Evolution(ddl, held, wanted, last, around).plan()


def prerequisites(ddl: Ddl, table: TableDefinition, statements: Iterable[str], around: Surroundings) -> list[str]:
    """Make the types and the like that the statements name, and that do not exist."""
    missing = [each for each in _needed(table, statements) if each.name not in around.shared]
    schemas = [schema for each in missing if (schema := split_name(each.name)[0]) in around.missing_schemas]
    return list(dict.fromkeys([*map(ddl.create_schema, schemas), *(s for m in missing for s in ddl.make_shared(m))]))


def with_column(table: TableDefinition, column: ColumnDefinition) -> TableDefinition:
    return replace(table, columns=tuple(column if each.name == column.name else each for each in table.columns))


def without(table: TableDefinition, constraint: Constraint) -> TableDefinition:
    return replace(table, constraints=tuple(each for each in table.constraints if each != constraint))


def _needed(table: TableDefinition, statements: Iterable[str]) -> list[SharedObject]:
    names = {name for sql in statements for name in qualified_names(sql)} if table.shared else set()
    for each in reversed(table.shared):
        names.update(each.needs if each.name in names else ())
    return [each for each in table.shared if each.name in names]


def _shared_steps(ddl: Ddl, table: TableDefinition, used: Iterable[SharedObject], around: Surroundings) -> list[Step]:
    steps = []
    for now in used:
        if (was := around.shared.get(now.name)) is None or now.kind not in ("enum", "domain", "type"):
            continue
        statements, labels = ddl.change_shared(was, now), [each for each in now.labels if each not in was.labels]
        if statements is None:
            aside = f"ALTER TYPE {now.name} RENAME TO {ddl.quote(split_name(now.name)[1][:59] + '_old')}"
            message = f"The source defines {now.name} in another way than the destination does."
            steps.append(Step("incompatible", message, (aside,), stops=True))
        elif statements and (was.made or now.kind != "domain"):
            message = f"{now.name} has new values: {', '.join(labels)}." if labels else f"{now.name} takes more values."
            message += "" if was.made else " Syncline did not make that type."
            steps.append(Step("added" if labels else "widened", message, tuple(statements), stops=not was.made))
    return steps


class _Evolution:
    def __init__(self, ddl: Ddl, held: TableDefinition, wanted: Design, last: Memory, around: Surroundings) -> None:
        self._ddl, self._table, self._wanted, self._last, self._around = ddl, held, wanted, last, around
        self._now, self._columns = memory_of(wanted), {each.name: each for each in wanted.table.columns}
        self._steps: list[Step] = []
        self._forgotten: set[Aspect] = set()

    def plan(self) -> Plan:
        held, whole = self._table, self._wanted.table
        names = [column.name for column in held.columns]
        new = [column for column in whole.columns if column.name not in names]
        self._check_key(new)
        self._drop_foreign_keys()
        self._drop_constraints({column.name for column in new})
        for name in names:
            self._stop_computing(name)
        for name in names:
            if name in self._columns:
                self._retype(self._table.column(name), self._columns[name])
                self._relax(self._table.column(name), self._columns[name])
            else:
                self._retire(self._table.column(name))
        self._add(new)
        statements = [sql for step in self._steps for sql in step.statements]
        in_use = {each.name for each in (*held.shared, *_needed(whole, statements))}
        first = _shared_steps(self._ddl, whole, [each for each in whole.shared if each.name in in_use], self._around)
        if made := prerequisites(self._ddl, whole, statements, self._around):
            first.append(Step("added", "The source has a new type.", tuple(made)))
        memory = {aspect: value for aspect, value in self._now.items() if aspect[0] not in AFTER_THE_LOAD}
        memory |= {a: value for a, value in self._last.items() if a[0] in AFTER_THE_LOAD and a not in self._forgotten}
        if not self._around.has_all:
            memory = {a: value for a, value in self._last.items() if a[0] in ("column", "type")} | memory
        return Plan([*first, *self._steps], self._table, memory)

    def _has_changed(self, aspect: Aspect) -> bool:
        return aspect in self._last and self._last[aspect] != self._now.get(aspect)

    def _check_key(self, new: list[ColumnDefinition]) -> None:
        table, ddl, key = self._table, self._ddl, self._wanted.key
        gone = [each for each in map(table.column, table.primary_key) if each.name not in self._columns]
        blocks = self._around.inserts and any(each.field.required for each in gone)
        if not (blocks or (self._around.owns_the_key and table.primary_key and {*table.primary_key} != {*key})):
            return
        added = [column.name for column in new if column.name in key]
        if len(gone) == len(added) == 1:
            message = f"The key's column {gone[0].name} is now {added[0]}, and the rows need their values in it."
            statements = [ddl.rename_column(table, gone[0].name, added[0])]
        else:
            message = (
                f"The table's key is {', '.join(table.primary_key)}, and no longer the source's. It is loaded anew."
            )
            statements = [ddl.rename_table(table, f"{table.bare_name[: ddl.longest_name - 4]}_old")]
        self._steps.append(Step("incompatible", message, tuple(statements), stops=True))

    def _drop_foreign_keys(self) -> None:
        for key in self._table.foreign_keys:
            if self._has_changed(of_key(key)):
                self._table = replace(self._table, foreign_keys=tuple(k for k in self._table.foreign_keys if k != key))
                message = f"The source no longer has the foreign key {key.name} as it was."
                self._steps.append(Step("changed", message, tuple(self._ddl.drop_foreign_keys(self._table, [key]))))

    def _drop_constraints(self, new: set[str]) -> None:
        """Those that could refuse a row. One on a column that is made anew is made anew too."""
        for each in self._wanted.table.constraints if new else ():
            if new & {*each.columns, *(columns_in(each.sql, self._ddl.dialect, new) if each.sql else ())}:
                self._forgotten.add(("constraint", each.name))
        for each in self._table.constraints:
            aspect = ("constraint", each.name)
            is_outdated = self._has_changed(aspect) or (aspect in self._forgotten and aspect in self._last)
            if is_outdated and each.kind not in ("primary key", "index"):
                self._table = without(self._table, each)
                self._forgotten.add(aspect)
                message = f"The source no longer has the {each.kind} {each.name} as it was."
                statements = tuple(self._ddl.drop_constraint(self._table, each))
                self._steps.append(Step("changed", message, statements, unhooks=each.columns))

    def _stop_computing(self, name: str) -> None:
        column, wanted = self._table.column(name), self._columns.get(name)
        if not column.generated:
            return
        inputs = columns_in(column.generated, self._ddl.dialect, [each.name for each in self._table.columns])
        # PostgreSQL changes no type that an expression depends on.
        pinned = self._ddl.dialect == "postgres" and any(self._has_changed(("type", each)) for each in inputs)
        if self._has_changed(("generated", name)) or pinned or (wanted and not wanted.generated):
            plain = replace(column, generated=None, field=column.field.model_copy(update={"writable": True}))
            plain = replace(plain, nullable=column.nullable or "VIRTUAL" in column.generated)
            self._change("changed", f"{name} is no longer computed, and gets the source's values.", plain, resends=True)

    def _retype(self, held: ColumnDefinition, wanted: ColumnDefinition) -> None:
        name, basis, dialect = held.name, self._wanted.basis[held.name], self._ddl.dialect
        known, kinds = self._has_changed(("type", name)), (held.field.kind, wanted.field.kind)
        if basis == "unknown" or (("type", name) in self._last and not known):
            return None
        if held.labels and wanted.labels and (dialect != "postgres" or held.type == wanted.type):
            return self._add_labels(held, wanted) if dialect != "postgres" else None
        if kinds == ("integer", "decimal") and not holds(wanted, held, dialect) and not holds(held, wanted, dialect):
            # The destination's integer may well be larger than the source's was.
            (whole, _), (most, places) = (digits_of(each.field) or (0, 0) for each in (held, wanted))
            roomy = wanted.field.model_copy(update={"precision": max(whole + places, most), "scale": places})
            wanted = self._ddl.typed(replace(wanted, field=roomy))
        wider, narrower = holds(wanted, held, dialect), holds(held, wanted, dialect)
        is_same = wider and narrower and kinds[0] == kinds[1]
        spelled_alike = _spelling(held) == _spelling(wanted) or not self._ddl.enforces
        if is_same and (spelled_alike or not known or basis != "declared"):
            return None
        field = wanted.field.model_copy(update={"description": held.field.description})
        now = replace(held, field=field, type=wanted.type, collation=wanted.collation, options=wanted.options)
        now = replace(now, base_type=wanted.base_type, labels=wanted.labels)
        now = now if kinds[0] == kinds[1] else replace(now, default=wanted.default)
        change = f"{name} was {_type(held)}, and is now {wanted.type}"
        if basis == "typed" and kinds[0] == "text" != kinds[1]:
            return self._convert(held, now, change)
        if wider and (basis != "inferred" or kinds in _GROWS_INTO):
            unhooks = (name,) * (kinds[0] != kinds[1] or dialect in ("mysql", "mariadb"))
            if self._change("widened", f"{change}.", now, resends=kinds[0] != kinds[1], unhooks=unhooks):
                return None
            return self._stop(held, None, f"{change}, and {dialect.title()} cannot change that.")
        if basis == "inferred" or (narrower and not known):
            return None
        if narrower and is_of_a_family(held, wanted):
            self._steps.append(Step("kept", f"{name} is now {wanted.type} in the source, and stays {_type(held)}."))
            return None
        return self._stop(held, now, f"{change}, which cannot hold all that the column may have.")

    def _add_labels(self, held: ColumnDefinition, wanted: ColumnDefinition) -> None:
        """MySQL's values are part of the column's type. Those that the source has dropped stay."""
        if new := [label for label in wanted.labels if label not in held.labels]:
            keeps_all = set(held.labels) <= set(wanted.labels)
            declared = wanted.type if keeps_all else self._ddl.with_labels(held, new)
            now = replace(held, type=declared, labels=(*held.labels, *new))
            self._change("added", f"{held.name} has new values: {', '.join(new)}.", now, unhooks=(held.name,))

    def _convert(self, held: ColumnDefinition, now: ColumnDefinition, change: str) -> None:
        if self._ddl.respell(self._table, now, ()) is None:
            return self._stop(held, None, f"{change}, and {self._ddl.dialect.title()} cannot convert it.")
        self._change("widened", f"{change}, as source.types says.", now, resends=True, converts=now)
        return None

    def _stop(self, held: ColumnDefinition, now: ColumnDefinition | None, message: str) -> None:
        """Setting the column aside always works, and loses nothing. A key's values must stay with their rows."""
        table, ddl = self._table, self._ddl
        converted = ddl.change_column(with_column(table, now), held, now) if now else []
        if held.name not in self._wanted.key:
            statements = [set_aside(ddl, table, held.name)]
            message += " The statement keeps the old values under another name, and the column is then filled anew."
            message += f" To convert them instead, run: {'; '.join(converted)}" * (
                ddl.dialect != "sqlite" and bool(now)
            )
        else:
            statements = [ddl.rename_table(table, f"{table.bare_name[: ddl.longest_name - 4]}_old")]
            message += " It is a part of the key, so the statement sets the table aside, and it is then loaded anew."
        self._steps.append(Step("incompatible", message, tuple(statements), stops=True))

    def _relax(self, held: ColumnDefinition, wanted: ColumnDefinition) -> None:
        name = held.name
        if wanted.nullable and not held.nullable and not held.numbering and name not in self._table.primary_key:
            self._forgotten.add(("null", name))
            held = replace(held, nullable=True)
            self._change("widened", f"{name} may now be NULL.", held)
        if self._has_changed(("options", name)) and held.options != wanted.options:
            self._change("changed", f"{name} has other options.", replace(held, options=wanted.options))

    def _retire(self, held: ColumnDefinition) -> None:
        """It keeps its values, and new rows get NULL."""
        was_copied, now = self._around.has_all and ("column", held.name) in self._last, held
        if held.name in self._table.primary_key or not (was_copied or (held.field.required and self._around.inserts)):
            return
        domain = next((each for each in self._table.shared if each.name == held.type), None)
        if domain and (not domain.nullable or any("IS NOT NULL" in check.sql for check in domain.checks)):
            now = replace(now, type=domain.sql.removeprefix("AS ").split(" DEFAULT ")[0].split(" COLLATE ")[0])
        if not (held.numbering or held.generated):
            now = replace(now, nullable=True, default=None, options="")
        is_excluded = folded(held.name) in self._around.excluded
        message = f"{held.name} is {'now excluded' if is_excluded else 'no longer in the source'}."
        if not self._around.refills:
            message += " It keeps its values, and new rows leave it empty."
            message += " To be rid of those values, drop the column." * is_excluded
        if now == held or not self._change("kept", message, now):
            self._steps.append(Step("kept", message))

    def _add(self, new: list[ColumnDefinition]) -> None:
        """They take NULL until they are filled."""
        if not new:
            return
        is_identity = self._ddl.dialect == "postgres"
        columns = [replace(each, nullable=not (each.numbering and is_identity)) for each in new]
        self._table = replace(self._table, columns=(*self._table.columns, *columns))
        self._forgotten |= {("null", each.name) for each in new}
        listed = ", ".join(f"{each.name} ({each.type})" if each.type else each.name for each in new)
        message = f"The column {listed} is new." if len(new) == 1 else f"The columns {listed} are new."
        self._steps.append(Step("added", message, tuple(self._ddl.add_columns(self._table, columns)), aspect=COLUMNS))

    def _change(
        self,
        kind: ChangeKind,
        message: str,
        now: ColumnDefinition,
        *,
        resends: bool = False,
        unhooks: tuple[str, ...] = (),
        converts: ColumnDefinition | None = None,
    ) -> bool:
        """False if the database cannot."""
        table = with_column(self._table, now)
        if statements := self._ddl.change_column(table, self._table.column(now.name), now):
            self._table = table
            self._steps.append(Step(kind, message, tuple(statements), False, resends, converts, unhooks))
        return bool(statements)


COLUMNS: Aspect = ("columns", "")
"""Marks the step that adds them."""


def set_aside(ddl: Ddl, table: TableDefinition, name: str) -> str:
    held, stem = {column.name.casefold() for column in table.columns}, name[: ddl.longest_name - 7]
    names = (f"{stem}_old{number or ''}" for number in range(len(held) + 1))
    return ddl.rename_column(table, name, next(each for each in names if each.casefold() not in held))


def old_values(held: TableDefinition, wanted: Design, last: Memory, around: Surroundings) -> list[str]:
    """The columns to save before a filling, if that would empty one which the source has dropped or is set aside."""
    present, written = [each.name for each in held.columns], {each.name for each in wanted.table.columns}
    saved = [name for name in present if folded(name) not in around.excluded]
    copied = {name for about, name in last if about == "column" and folded(name) not in around.excluded}
    has_changed = any((name in written) != (name in present) for name in copied)
    return saved if around.refills and around.has_all and has_changed and not written.issuperset(saved) else []


def _type(column: ColumnDefinition) -> str:
    return column.type or "without a type"


def _spelling(column: ColumnDefinition) -> tuple[str, str | None]:
    return column.type.casefold(), column.collation
