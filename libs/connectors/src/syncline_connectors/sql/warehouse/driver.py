"""What each warehouse supplies."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from syncline_common.specs.values import Scalar
from syncline_connectors.ddl import Ddl
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description, Field

Row = Sequence[Any]


class Relation(NamedTuple):
    sql: str
    """As it stands after FROM."""
    description: Description
    is_view: bool = False


def keyed_description(
    name: str, comment: str | None, fields: Sequence[Field], key: Sequence[str], generated: Sequence[str]
) -> Description:
    """A key that the warehouse generates counts as none, because an INSERT does not tell it."""
    key = [] if set(key) & set(generated) else list(key)
    fields = [field.model_copy(update={"required": True}) if field.name in key else field for field in fields]
    return Description(name=name, description=comment, fields=fields, primary_key=key, unique=[key] if key else [])


class Rejected(InvalidTask):
    """A statement has failed and changed nothing. The values that it was given may be why."""

    def __init__(self, message: str, column: str | None = None) -> None:
        super().__init__(message)
        self.column = column


class Driver(Protocol):
    """Each `?` in a statement takes the next value. Errors come classed."""

    ddl: Ddl
    given: str
    """What stands after FROM to make one row of each array in a bound JSON array."""
    like: str
    """What follows a column to compare it with a bound pattern, in which a backslash escapes."""

    def cell(self, place: int) -> str:
        """The text at this place of a row of `given`."""

    def parsed(self, field: Field, text: str) -> str:
        """An expression for the field's value, from one for its text. Binary data is hexadecimal."""

    def as_read(self, field: Field, value: str) -> str:
        """An expression that the client hands over without loss. JSON is text."""

    def nanoseconds(self, field: Field, value: str) -> str | None:
        """For a time that may be finer than the client's microseconds: an expression for its fraction's nine digits."""

    def json_objection(self, text: str) -> str | None:
        """Why the warehouse would take this JSON, but keep another."""

    def deletion(self, table: str, given: str, same: str) -> str:
        """Deletes each row of the table, as `t`, that meets the condition with one of the given rows."""

    def statements(self, script: str) -> list[str]: ...

    def relations(self) -> list[Relation]: ...

    def has_schema(self, name: str) -> bool: ...

    def relation(self, name: str) -> Relation:
        """Raises ObjectNotFound."""

    def fields(self, select: str, values: Sequence[Scalar]) -> list[Field]:
        """Without running it."""

    def select(self, statement: str, values: Sequence[Scalar] = ()) -> Iterator[Row]: ...

    def change(self, statement: str, values: Sequence[Scalar] = ()) -> int:
        """Commits, and tells how many rows it changed."""

    def transaction(self) -> AbstractContextManager[Callable[[str, Sequence[Scalar]], int]]:
        """Gives a `change` that commits at the end."""

    def close(self) -> None: ...
