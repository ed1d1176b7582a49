"""What a connector may be able to do with the structure of its objects."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Protocol, runtime_checkable

from syncline_common.specs.source import Source
from syncline_connectors.ddl import Ddl
from syncline_connectors.definitions import SharedObject, TableDefinition
from syncline_connectors.fields import Description, Field


@runtime_checkable
class Describable(Protocol):
    """Of a connection. Without it, an object is described by reading its first records."""

    def describe(self, name: str) -> Description: ...


@runtime_checkable
class Defining(Protocol):
    """Of a connection whose catalogue tells how its tables are defined."""

    def definitions(self) -> list[TableDefinition]:
        """Of every table and view, partitions included, in a number of queries that does not grow with theirs.

        They lack the positions of sequences, and their SQL is only good for telling whether a table has changed.
        """

    def definition(self, name: str) -> TableDefinition:
        """Raises ObjectNotFound."""

    def extras(self) -> list[str]:
        """What the database holds beside its tables and views: `the function total`."""


@runtime_checkable
class Keyed(Protocol):
    """Of a connection whose keys are not simply those of `describe`, as with a query."""

    def default_key(self, source: Source) -> Sequence[str]: ...


def default_key(connection: object, source: Source) -> Sequence[str]:
    """The key of a task that names none. Empty if the source has none."""
    if isinstance(connection, Keyed):
        return connection.default_key(source)
    return (
        connection.describe(source.object).primary_key if source.object and isinstance(connection, Describable) else ()
    )


@runtime_checkable
class Buildable(Protocol):
    """Of a connection, for `create_table`."""

    def build(self, name: str, fields: Sequence[Field], key: Sequence[str] = (), index: Sequence[str] = ()) -> None:
        """Makes the object with this primary key or index or, if it exists, adds the fields that it lacks.

        A field's description is its comment. A name that the system would alter raises before anything is made.
        """


@runtime_checkable
class Alterable(Defining, Protocol):
    """Of a connection to an SQL database. The executor then designs its tables, and keeps them in step."""

    @property
    def ddl(self) -> Ddl: ...

    def define(self, statements: Iterable[str]) -> None:
        """In one transaction, where the database can do that."""

    def building(self, name: str, fields: Sequence[Field], key: Sequence[str], index: Sequence[str]) -> list[str]:
        """The statements that `Buildable.build` runs."""

    def schema_for(self, name: str | None) -> str | None:
        """That schema, or else the usual one, as definitions spell it. None where they name no schema."""

    def has_schema(self, name: str) -> bool: ...

    def shared_objects(self, names: Collection[str]) -> Mapping[str, SharedObject]:
        """Those that exist."""

    def names_taken(self, table: TableDefinition, names: Collection[str]) -> Collection[str]:
        """Those that the table's indexes, constraints and sequences cannot have, because another table's do."""


@runtime_checkable
class Adopting(Protocol):
    """Of a writer, for `children`."""

    def describe_child(self, name: str) -> Description: ...

    def adopt(self, name: str, parent: Sequence[str], fields: Sequence[str], key: Sequence[str] = ()) -> None:
        """From now on, rows may have a column `name`: a list of structs with these fields.

        It replaces the rows of that object whose `parent` columns hold the row's link, all or nothing with the
        row itself where there are transactions. Deleting a row deletes them. Without `parent`, the list is a field of
        the row. `key` is passed only if the task has one: a stored item with the same values in it is then updated.
        """
