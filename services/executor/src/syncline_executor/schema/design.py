"""The table that a transfer needs in its destination, from what it writes and how the source defines that."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from syncline_connectors.ddl import Ddl
from syncline_connectors.definitions import (
    ColumnDefinition,
    Constraint,
    ForeignKey,
    Numbering,
    SharedObject,
    TableDefinition,
)
from syncline_connectors.fields import Field
from syncline_connectors.kit.sql_text import columns_in, qualified_names, split_name, with_names

Basis = Literal["declared", "typed", "inferred", "unknown"]
"""Where a column's type comes from: the source's catalogue, `source.types`, or the values."""
Extent = Literal["types", "table", "mirror"]
"""What is copied: the columns' types, the whole table, or also what only holds while removed rows are removed."""


class Written(NamedTuple):
    field: Field
    """Its name in the destination, and what its values are. `any`: nobody has looked."""
    origin: str | None = None
    """The source's field, if it is passed on unchanged."""
    typed: bool = False
    """`source.types` names that field."""
    comment: str | None = None
    """The task's own."""


class Place(NamedTuple):
    """Where the table goes."""

    name: str
    schema: str | None = None
    schema_sql: str | None = None
    taken: Collection[str] = ()
    """The names that other tables' indexes, constraints and sequences have."""


@dataclass(frozen=True)
class Design:
    table: TableDefinition
    basis: Mapping[str, Basis]
    key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    """The source's. They are made once all of a task's tables are loaded."""
    left_out: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        """Those that it may not share with another table."""
        sequences = [each.numbering.sequence for each in self.table.columns if each.numbering]
        return [*(each.name for each in self.table.constraints), *(split_name(each)[1] for each in sequences if each)]


def design(
    ddl: Ddl,
    place: Place,
    written: Sequence[Written],
    key: Sequence[str],
    source: TableDefinition | None = None,
    extent: Extent = "types",
) -> Design:
    if source is None or source.dialect == "mongodb":
        source = TableDefinition(source.name if source else "", "", ())
    return _Designer(ddl, place, written, tuple(key), source, extent if source.kind != "view" else "types").design()


def name_in(ddl: Ddl, table: str, name: str, source: TableDefinition, taken: Collection[str] = ()) -> str:
    """For an index, a constraint or a sequence of the source, in its copy `table`. Other kinds of database draw the
    bounds of a name's uniqueness elsewhere, so there it begins with its table's.
    """
    if (source.dialect, source.bare_name) == (ddl.dialect, table) and name not in taken:
        return name
    own = f"{table}_{name.removeprefix(f'{source.bare_name}_').removeprefix(f'{table}_')}"
    if len(own.encode()) <= ddl.longest_name and own not in taken:
        return own
    return f"{own.encode()[: ddl.longest_name - 9].decode(errors='ignore')}_{zlib.crc32(own.encode()):08x}"


class _Designer:
    def __init__(
        self,
        ddl: Ddl,
        place: Place,
        written: Sequence[Written],
        key: tuple[str, ...],
        source: TableDefinition,
        extent: Extent,
    ) -> None:
        self._ddl, self._place, self._written, self._key, self._source = ddl, place, written, key, source
        self._blank = TableDefinition(place.name, ddl.dialect, (), schema=place.schema, made=True)
        self._whole, self._mirrors = extent != "types" and ddl.enforces, extent == "mirror"
        self._alike = source.dialect == ddl.dialect and ddl.enforces
        self._extent, self._left_out = extent, list(source.extras) if extent != "types" else []
        self._shared = {each.name: each for each in source.shared}
        self._all = {column.name: column for column in source.columns}
        self._declared = {
            each.field.name: column
            for each in written
            if (column := self._all.get(each.origin or "")) and self._is_declared(column, each)
        }
        self._same = {name for name, column in self._declared.items() if column.name == name}
        self._others = self._all.keys() - self._same
        self._origins = {self._declared[name].name if name in self._declared else "" for name in key}

    def design(self) -> Design:
        source, keys = self._source, [k for k in self._source.foreign_keys if self._same.issuperset(k.columns)]
        table = replace(self._blank, columns=tuple(map(self._column, self._written)))
        table = replace(table, constraints=tuple(self._constraints(table)))
        if not self._alike:
            table = replace(self._ddl.fitted(replace(table, foreign_keys=tuple(keys))), foreign_keys=())
        if self._extent != "types":
            table = replace(table, comment=source.comment, options=source.options * self._alike)
        shared = tuple(filter(None, map(self._usable, source.shared))) if self._alike else ()
        return Design(
            replace(table, shared=shared),
            {each.field.name: self._basis(each) for each in self._written},
            self._key,
            tuple(keys) if self._whole else (),
            tuple(dict.fromkeys(self._left_out)),
        )

    def _is_declared(self, column: ColumnDefinition, written: Written) -> bool:
        if written.typed and written.field.kind != column.field.kind:
            return False
        return self._alike or column.field.kind != "any"

    def _basis(self, written: Written) -> Basis:
        if written.field.name in self._declared:
            return "declared"
        return "typed" if written.typed else "inferred" if written.origin and written.field.kind != "any" else "unknown"

    def _column(self, written: Written) -> ColumnDefinition:
        name, given = written.field.name, self._declared.get(written.field.name)
        field = given.field if given else written.field
        field = field.model_copy(update={"name": name, "description": written.comment or field.description})
        if given is None:
            return self._ddl.typed(ColumnDefinition(field), len(self._key) * (name in self._key))
        given = replace(given, field=field)
        column = self._as_it_is(given) or self._ddl.typed(given, self._indexed_with(name))
        # MySQL's zero date is read as NULL.
        has_zeros = "0000-00-00" in (given.default or "")
        nullable = given.nullable or has_zeros or not self._whole
        if name in self._key:
            nullable = self._alike and given.nullable and self._whole and self._source.primary_key == self._key
        column = replace(column, nullable=nullable)
        if self._extent == "types":
            return column
        return self._filled(column, replace(given, default=None) if has_zeros else given)

    def _as_it_is(self, given: ColumnDefinition) -> ColumnDefinition | None:
        """With its own type, where the destination can have that."""
        is_own_key = any(self._origins == set(names) for names in self._source.unique)
        if given.name in self._key and not is_own_key and given.field.kind in ("text", "binary"):
            # Records whose keys differ in letter case must not become one.
            return None
        if not self._alike:
            return None
        if not self._has_all_it_needs(given.type):
            self._left_out.append(f"the type {given.type} of {given.name}")
            return None
        collation = given.collation and self._moved(given.collation)
        field = given.field.model_copy(update={"writable": True})
        return ColumnDefinition(
            field, self._moved(given.type), True, collation, base_type=given.base_type, labels=given.labels
        )

    def _indexed_with(self, name: str) -> int:
        keys = [self._key] + [*self._source.unique, *(key.columns for key in self._source.foreign_keys)] * self._whole
        return max((len(names) for names in keys if name in names), default=0)

    def _filled(self, column: ColumnDefinition, given: ColumnDefinition) -> ColumnDefinition:
        """With what gives it a value. A column that cannot be computed as in the source gets the source's values."""
        parts = {"default": given.default, "generated": given.generated, "options": given.options}
        for part, sql in parts.items():
            if sql and self._alike and self._can_have(sql) and not (part == "generated" and column.name in self._key):
                column = replace(column, **{part: self._moved(sql)})  # type: ignore[arg-type]
            elif sql:
                self._left_out.append(f"the {'expression' if part == 'generated' else part} of {column.name}")
        numbering = given.numbering
        if numbering and self._alike:
            if numbering.sequence:
                named = self._name(split_name(numbering.sequence)[1])
                numbering = replace(numbering, sequence=f"{self._place.schema_sql}.{self._ddl.quote(named)}")
            return replace(column, numbering=numbering)
        if numbering and self._whole and self._key == (column.name,) and column.field.kind == "integer":
            return replace(column, numbering=Numbering(last=None if numbering.descends else numbering.last))
        self._left_out += [f"the numbering of {column.name}"] * bool(numbering)
        return column

    def _constraints(self, table: TableDefinition) -> list[Constraint]:
        source, found = self._source, []
        given = [each for each in source.constraints if self._extent != "types"]
        own = next((each for each in given if each.is_unique and each.columns == (source.key or None)), None)
        if own and self._whole and set(own.columns) == set(self._key) and self._same.issuperset(self._key):
            given.remove(own)
            found = [kept] if (kept := self._constraint(table, own)) else []
        if self._key and not found:
            found = [Constraint("primary key", "", self._key)]
        for each in given:
            if each.kind == "primary key" and set(each.columns) == set(self._key):
                continue
            kept = self._constraint(table, self._beside_the_key(each)) if self._whole else None
            found += [kept] if kept else []
            self._left_out += [f"the {each.kind} {each.name}"] * (kept is None)
        return found

    def _beside_the_key(self, constraint: Constraint) -> Constraint:
        """A row that has left the source and is kept would stand in the way of the next with its values."""
        sql = constraint.sql if constraint.kind.endswith("index") else ""
        if constraint.is_unique and not self._mirrors:
            self._left_out.append(f"the uniqueness of {constraint.name}")
            return replace(constraint, kind="index", sql=sql)
        return replace(constraint, kind="unique index", sql=sql) if constraint.kind == "primary key" else constraint

    def _constraint(self, table: TableDefinition, constraint: Constraint) -> Constraint | None:
        if not self._same.issuperset(constraint.columns):
            return None
        if constraint.kind == "primary key" and not (self._alike and self._ddl.dialect == "postgres"):
            return Constraint("primary key", "", constraint.columns, constraint.sql * self._alike)
        named = replace(constraint, name=self._name(constraint.name))
        if self._alike:
            is_safe = constraint.kind != "exclusion constraint" or self._mirrors
            return replace(named, sql=self._moved(named.sql)) if is_safe and self._can_have(named.sql) else None
        kind: Literal["unique index", "index"] = "unique index" if constraint.is_unique else "index"
        return self._ddl.index_for(table, Constraint(kind, named.name, named.columns)) if named.columns else None

    def _name(self, name: str) -> str:
        table, source = self._blank.bare_name, self._source
        if self._alike and self._ddl.dialect in ("mysql", "mariadb") and name not in self._place.taken:
            return name
        return name_in(self._ddl, table, name, source, self._place.taken)

    def _can_have(self, sql: str) -> bool:
        """Whether all that it names is copied too."""
        return not columns_in(sql, self._source.dialect, self._others) and self._has_all_it_needs(sql)

    def _has_all_it_needs(self, sql: str) -> bool:
        return self._source.dialect != "postgres" or all(map(self._is_copied, qualified_names(sql)))

    def _is_copied(self, name: str) -> bool:
        return name in self._shared and all(map(self._is_copied, self._shared[name].needs))

    def _usable(self, shared: SharedObject) -> SharedObject | None:
        if not self._is_copied(shared.name):
            return None
        checks = [each for each in shared.checks if self._has_all_it_needs(each.sql)]
        self._left_out += [f"the check {each.name} of {shared.name}" for each in shared.checks if each not in checks]
        return replace(
            shared,
            name=self._moved(shared.name),
            sql=self._moved(shared.sql),
            needs=tuple(map(self._moved, shared.needs)),
            checks=tuple(replace(each, sql=self._moved(each.sql)) for each in checks),
        )

    def _moved(self, sql: str) -> str:
        """What shares the table's schema in the source does so in the destination. An extension stays where it is."""

        def moved(name: str) -> str:
            (schema, _), shared = split_name(name), self._shared.get(name)
            if schema != self._source.schema or shared is None or shared.kind == "extension":
                return name
            rest = name.removeprefix(self._ddl.quote(schema) if name.startswith('"') else schema)
            return f"{self._place.schema_sql}{rest}"

        return with_names(sql, moved) if self._shared else sql
