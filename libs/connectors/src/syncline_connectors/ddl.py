"""The statements that make and alter tables. Nothing here reaches a database, or decides what is to change."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from syncline_connectors.definitions import ColumnDefinition, Constraint, ForeignKey, SharedObject, TableDefinition
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Field

Respelled = Iterable[tuple[str, object]]
"""Each text that a column holds, with the value that it stands for."""
SPELLINGS = "syncline_spellings"
"""A temporary table."""


class Ddl(ABC):
    """One database's way to define tables. A method that changes one is given the table as it is to be afterwards."""

    dialect: str
    longest_name = 255
    enforces = True
    """False for a warehouse, which gets no constraint or index but the key."""
    key_options = ""

    @abstractmethod
    def type_for(self, column: ColumnDefinition, indexed_with: int) -> str:
        """The narrowest type that holds its values. If no catalogue declares them, the column has no `type`.

        `indexed_with` counts the columns of the key that it is in, if any.
        """

    @abstractmethod
    def traits(self, declared: str) -> tuple[str, dict[str, Any]]:
        """The `base_type` of a type that `type_for` gives, and the attributes of a Field that follow from it."""

    @abstractmethod
    def change_column(self, table: TableDefinition, was: ColumnDefinition, now: ColumnDefinition) -> list[str]:
        """Its type, NULL and default, or that it is no longer computed. Empty: the database cannot."""

    @abstractmethod
    def comment(self, table: TableDefinition, column: ColumnDefinition | None = None) -> list[str]: ...

    def mark(self, table: TableDefinition) -> list[str]:
        """As made by Syncline."""
        return self.comment(table)

    def typed(self, column: ColumnDefinition, indexed_with: int = 0) -> ColumnDefinition:
        """A column of this database for the values of one that is not."""
        declared = self.type_for(column, indexed_with)
        base, traits = self.traits(declared)
        field = Field(name=column.name, **traits | {"description": column.field.description})
        return ColumnDefinition(field, declared, column.nullable and not indexed_with, base_type=base)

    def fitted(self, table: TableDefinition) -> TableDefinition:
        """With types that the database takes together."""
        return table

    def index_for(self, table: TableDefinition, index: Constraint) -> Constraint | None:
        """One of this database on the same columns, if it can have one."""
        return replace(index, sql="")

    def plain(
        self, name: str, fields: Sequence[Field], key: Sequence[str] = (), index: Sequence[str] = ()
    ) -> TableDefinition:
        """A table for values that no catalogue declares."""
        schema, bare = self.place(name)
        columns = [
            self.typed(ColumnDefinition(field), next((len(names) for names in (key, index) if field.name in names), 0))
            for field in fields
        ]
        keys = [Constraint("primary key", "", tuple(key)), Constraint("index", f"{bare[:50]}_by_parent", tuple(index))]
        named, constraints = ".".join(filter(None, [schema, bare])), tuple(each for each in keys if each.columns)
        return TableDefinition(named, self.dialect, tuple(columns), schema=schema, constraints=constraints, made=True)

    def place(self, name: str) -> tuple[str | None, str]:
        """The schema, if the name has one, and the rest."""
        *schema, bare = (part.strip('"') for part in name.split(".", 1))
        return next(iter(schema), None), bare

    def name_fault(self, name: str) -> str | None:
        return None

    def new_name(self, name: str) -> str:
        """How a new table or column is spelled."""
        return name

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def table(self, table: TableDefinition) -> str:
        return ".".join(self._checked(part) for part in (table.schema, table.bare_name) if part)

    def create_schema(self, name: str) -> str:
        return f"CREATE SCHEMA IF NOT EXISTS {self._checked(name)}"

    def is_inline(self, table: TableDefinition, constraint: Constraint) -> bool:
        """Whether it is made with the table, and not once the rows are in."""
        return constraint.kind == "primary key" or (constraint.kind == "check" and "NOT VALID" not in constraint.sql)

    def create(self, table: TableDefinition) -> list[str]:
        inline = [each for each in table.constraints if self.is_inline(table, each)]
        parts = [*(self._defined(table, column) for column in table.columns), *map(self._constraint, inline)]
        others = [sql for each in table.constraints if each not in inline for sql in self.add_constraint(table, each)]
        return [f"CREATE TABLE {self.table(table)} {in_brackets(parts)}{self._table_options(table)}", *others]

    def create_like(self, name: str, other: str) -> str:
        """With the other's columns and types, and none of its keys."""
        return f"CREATE TABLE {self.table(self.plain(name, []))} AS SELECT * FROM {other} WHERE 1 = 0"

    def copy_rows(self, table: TableDefinition, columns: Iterable[str], to: str) -> str:
        """Into a new table beside it."""
        beside = self.plain(f"{table.schema}.{to}" if table.schema else to, [])
        listed = ", ".join(map(self.quote, columns))
        return f"CREATE TABLE {self.table(beside)} AS SELECT {listed} FROM {self.table(table)}"

    def add_columns(self, table: TableDefinition, columns: Sequence[ColumnDefinition]) -> list[str]:
        return [self._alter(table, f"ADD COLUMN {self._defined(table, column)}") for column in columns]

    def rename_column(self, table: TableDefinition, name: str, to: str) -> str:
        return self._alter(table, f"RENAME COLUMN {self.quote(name)} TO {self.quote(self.new_name(to))}")

    def rename_table(self, table: TableDefinition, to: str) -> str:
        return self._alter(table, f"RENAME TO {self.quote(self.new_name(to))}")

    def with_labels(self, column: ColumnDefinition, new: Sequence[str]) -> str:
        """The type of an enum whose values are a part of it."""
        raise NotImplementedError

    def respell(self, table: TableDefinition, column: ColumnDefinition, texts: Respelled) -> Iterator[str] | None:
        """Rewrites a text column as the database spells the column's next type. None: it cannot convert text."""
        return None

    def add_constraint(self, table: TableDefinition, constraint: Constraint) -> list[str]:
        if not constraint.kind.endswith("index"):
            return [self._alter(table, f"ADD {self._constraint(constraint)}")]
        sort, rest = constraint.kind.upper(), constraint.sql or f"({self._listed(constraint.columns)})"
        return [f"CREATE {sort} {self.quote(constraint.name)} ON {self.table(table)} {rest}"]

    def drop_constraint(self, table: TableDefinition, constraint: Constraint) -> list[str]:
        if not constraint.kind.endswith("index"):
            return [self._alter(table, f"DROP CONSTRAINT {self.quote(constraint.name)}")]
        return [f"DROP INDEX {'.'.join(map(self.quote, filter(None, [table.schema, constraint.name])))}"]

    def add_foreign_keys(self, table: TableDefinition, parents: dict[ForeignKey, TableDefinition]) -> list[str]:
        """They hold for new rows. Those that are there may lack a parent, which the source did not have yet."""
        return [self._alter(table, f"ADD {self._foreign_key(key, self.table(parents[key]))}") for key in parents]

    def validate(self, table: TableDefinition, key: ForeignKey) -> list[str]:
        """For a database that remembers whether the older rows were checked."""
        return []

    def drop_foreign_keys(self, table: TableDefinition, keys: Collection[ForeignKey]) -> list[str]:
        return [self._alter(table, f"DROP CONSTRAINT {self.quote(key.name)}") for key in keys]

    def move_numbering(self, table: TableDefinition, column: ColumnDefinition, last: int) -> list[str]:
        """So that the next number is the one after `last`."""
        return []

    def move_sequence(self, name: str, last: int) -> list[str]:
        return []

    def make_shared(self, shared: SharedObject) -> list[str]:
        raise NotImplementedError

    def change_shared(self, was: SharedObject, now: SharedObject) -> list[str] | None:
        """So that it takes all that `now` does. None: it cannot be made to."""
        raise NotImplementedError

    def _table_options(self, table: TableDefinition) -> str:
        return ""

    def _defined(self, table: TableDefinition, column: ColumnDefinition) -> str:
        return joined(self._checked(column.name), column.type, not column.nullable and "NOT NULL")

    def _constraint(self, constraint: Constraint) -> str:
        sort = f"PRIMARY KEY ({{}}){self.key_options}" if constraint.kind == "primary key" else "UNIQUE ({})"
        body = constraint.sql or sort.format(self._listed(constraint.columns))
        return joined(constraint.name and f"CONSTRAINT {self.quote(constraint.name)}", body)

    def _foreign_key(self, key: ForeignKey, parent: str) -> str:
        return joined(
            f"CONSTRAINT {self.quote(key.name)} FOREIGN KEY ({self._listed(key.columns)})",
            f"REFERENCES {parent} ({self._listed(key.parent_columns)})",
            key.match_full and "MATCH FULL",
            key.on_update != "NO ACTION" and f"ON UPDATE {key.on_update}",
            key.on_delete != "NO ACTION" and f"ON DELETE {key.on_delete}",
            key.deferral,
        )

    def _alter(self, table: TableDefinition, *actions: str) -> str:
        return f"ALTER TABLE {self.table(table)} {', '.join(actions)}"

    def _listed(self, names: Iterable[str]) -> str:
        return ", ".join(map(self._checked, names))

    def _checked(self, name: str) -> str:
        if fault := "holds a NUL character" if "\0" in name else self.name_fault(name):
            raise InvalidTask(f'The name "{name}" {fault}. Give the table or column another, with a mapping.')
        return self.quote(self.new_name(name))


def joined(*parts: object) -> str:
    """Those that are there."""
    return " ".join(str(part) for part in parts if part)


def in_brackets(parts: Iterable[str]) -> str:
    return "(\n  " + ",\n  ".join(parts) + "\n)"


def inserts(rows: Iterable[str], into: str) -> Iterator[str]:
    """Of about 500 kB each, which every server takes."""
    some: list[str] = []
    size = 0
    for row in rows:
        some.append(row)
        if (size := size + len(row)) > 500_000:
            yield f"INSERT INTO {into} VALUES {', '.join(some)}"
            some, size = [], 0
    if some:
        yield f"INSERT INTO {into} VALUES {', '.join(some)}"


def digits_of(field: Field) -> tuple[int, int] | None:
    """The precision and the scale that its numbers need, the scale being from 0 to the precision."""
    if field.kind == "integer":
        return len(str(max(field.maximum or 2**63, -(field.minimum or 0)))), 0
    scale = field.scale or 0
    return (max(field.precision - min(scale, 0), scale), max(scale, 0)) if field.precision else None


def fits_bits(field: Field, bits: int, *, signed: bool = True) -> bool:
    """An integer without a stated range has 64 bits."""
    least = -(2 ** (bits - 1)) if signed else 0
    low, high = -(2**63) if field.minimum is None else field.minimum, field.maximum or 2**63 - 1
    return least <= low and high < least + 2**bits


def longest_text(column: ColumnDefinition) -> int | None:
    """Of a column whose values travel as text."""
    if column.labels and column.field.kind != "list":
        lengths = [len(label) for label in column.labels]
        return max(1, sum(lengths) + len(lengths) - 1 if column.base_type == "set" else max(lengths))
    if column.field.kind == "other":
        return {"uuid": 36, "macaddr": 17, "macaddr8": 23, "inet4": 15}.get(column.base_type)
    return column.field.max_length if column.field.kind == "text" and column.type else None


def is_a_span(column: ColumnDefinition) -> bool:
    """MySQL's TIME also holds lengths of time, up to 838 hours either way."""
    return bool(column.type and column.field.kind == "time" and column.field.beyond)
