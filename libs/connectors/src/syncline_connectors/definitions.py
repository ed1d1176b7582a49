"""A table as its database defines it: all that a copy of it needs. SQL in here is in the table's own dialect."""

from dataclasses import dataclass
from typing import Literal

from syncline_connectors.fields import Field

TableKind = Literal["table", "view", "partitioned", "partition", "inheriting"]
MADE = "Made by Syncline"
"""The mark on a table or type that Syncline may alter. Each database keeps it in a comment."""


@dataclass(frozen=True)
class Numbering:
    """How a column numbers new rows: an identity, a serial, AUTO_INCREMENT."""

    kind: Literal["always", "by default", "serial"] = "by default"
    sequence: str | None = None
    """Spelled for SQL."""
    options: str = ""
    last: int | None = None
    """The last number that was given out."""
    descends: bool = False


@dataclass(frozen=True)
class ColumnDefinition:
    field: Field
    type: str = ""
    nullable: bool = True
    collation: str | None = None
    default: str | None = None
    generated: str | None = None
    """The clause that computes it."""
    numbering: Numbering | None = None
    options: str = ""
    """What else ends its definition: `ON UPDATE CURRENT_TIMESTAMP`."""
    base_type: str = ""
    """The bare name of its type, or of its items' type, beneath any domains: `int4`, `enum`, `mediumtext`."""
    labels: tuple[str, ...] = ()
    """Of an enum or a set."""

    @property
    def name(self) -> str:
        return self.field.name


@dataclass(frozen=True)
class Constraint:
    """Or an index."""

    kind: Literal["primary key", "unique constraint", "unique index", "index", "check", "exclusion constraint"]
    name: str
    columns: tuple[str, ...] = ()
    """Only if it covers these whole columns in every row, and nothing else."""
    sql: str = ""
    """What follows its name or, for an index, the name of its table."""
    comment: str | None = None

    @property
    def is_unique(self) -> bool:
        return self.kind in ("primary key", "unique constraint", "unique index")


@dataclass(frozen=True)
class ForeignKey:
    name: str
    columns: tuple[str, ...]
    parent: str
    """As in `TableDefinition.name`."""
    parent_columns: tuple[str, ...]
    on_update: str = "NO ACTION"
    on_delete: str = "NO ACTION"
    match_full: bool = False
    deferral: str = ""
    """`DEFERRABLE`, with `INITIALLY DEFERRED` if it is."""
    valid: bool = True
    """False: older rows have not been checked."""
    comment: str | None = None


@dataclass(frozen=True)
class SharedObject:
    """What a PostgreSQL table needs, and may share with others."""

    kind: Literal["enum", "domain", "type", "collation", "sequence", "extension"]
    name: str
    """Spelled for SQL, with its schema."""
    sql: str = ""
    """What follows its name when it is made. Empty: it comes with what it needs. Of an extension's member, the
    extension's name."""
    needs: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    checks: tuple[Constraint, ...] = ()
    nullable: bool = True
    comment: str | None = None
    last: int | None = None
    made: bool = False


@dataclass(frozen=True)
class TableDefinition:
    name: str
    """As `source.object` takes it."""
    dialect: str
    """`postgres`, `mysql`, `mariadb`, `sqlite`, `mongodb`, or a warehouse."""
    columns: tuple[ColumnDefinition, ...]
    kind: TableKind = "table"
    inherits: tuple[str, ...] = ()
    """The tables of which it is a partition or a child. Reading one of those gives its rows too."""
    schema: str | None = None
    constraints: tuple[Constraint, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    shared: tuple[SharedObject, ...] = ()
    """Each after those that it needs."""
    comment: str | None = None
    options: str = ""
    """What follows its list of columns."""
    extras: tuple[str, ...] = ()
    """What else belongs to it, and no copy has: `the trigger audit`."""
    made: bool = False
    """It bears Syncline's mark."""

    @property
    def bare_name(self) -> str:
        return self.name.removeprefix(f"{self.schema}.") if self.schema else self.name

    @property
    def primary_key(self) -> tuple[str, ...]:
        return next((each.columns for each in self.constraints if each.kind == "primary key"), ())

    @property
    def unique(self) -> list[tuple[str, ...]]:
        """The primary key first, then the shortest."""
        found = sorted((each.kind != "primary key", len(each.columns), each.columns) for each in self._unique)
        return list(dict.fromkeys(columns for *_, columns in found))

    @property
    def key(self) -> tuple[str, ...]:
        """The primary key, or else a unique index without NULLs. Empty: nothing tells its rows apart."""
        return self.primary_key or next((names for names in self.unique if not self.allows_null(names)), ())

    def column(self, name: str) -> ColumnDefinition:
        return next(column for column in self.columns if column.name == name)

    def allows_null(self, names: tuple[str, ...]) -> bool:
        return not set(names) <= {column.name for column in self.columns if not column.nullable}

    @property
    def _unique(self) -> list[Constraint]:
        return [each for each in self.constraints if each.is_unique and each.columns]
