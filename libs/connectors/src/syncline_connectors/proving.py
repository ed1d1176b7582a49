"""What a database's writer does beyond `Writer`: prove a link in the statement that uses it, and answer in columns."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import pyarrow as pa

from syncline_connectors.protocol import Answer

NO_WITNESS = pa.table({})


@dataclass(frozen=True, eq=False)
class Answers(Sequence[Answer]):
    """For rows of which none was refused. An Answer is only made for whoever asks for one."""

    effects: pa.Array
    links: pa.Array

    @staticmethod
    def columns(answers: Sequence[Answer]) -> tuple[pa.Array, pa.Array]:
        """The effects and the links of any writer's answers."""
        if isinstance(answers, Answers):
            return answers.effects, answers.links
        return pa.array([a.effect for a in answers], pa.string()), pa.array([a.link for a in answers], pa.string())

    def __len__(self) -> int:
        return len(self.effects)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return Answers(self.effects[place], self.links[place])
        return Answer(self.effects[place].as_py(), self.links[place].as_py())

    def __iter__(self) -> Iterator[Answer]:
        return map(Answer, self.effects.to_pylist(), self.links.to_pylist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


@runtime_checkable
class Proving(Protocol):
    """A witness has a row for each link: the values that its counterpart must have, by the system's own comparison.

    NULL equals NULL. A counterpart with other values is not touched, and the answer is `changed`.
    """

    def prove(self, links: Sequence[str], witness: pa.Table) -> Sequence[Answer]:
        """`equal`, `changed` or `absent`. It only reads."""

    def update(self, links: Sequence[str], rows: pa.Table, witness: pa.Table = NO_WITNESS) -> Sequence[Answer]: ...

    def delete(self, links: Sequence[str], witness: pa.Table = NO_WITNESS) -> Sequence[Answer]: ...

    def all_or_nothing(self) -> AbstractContextManager[None] | None:
        """Makes the updates within it one transaction, which an exception undoes. None if there is no such thing."""


@runtime_checkable
class ProvingItems(Protocol):
    """Of a writer whose children are rows of a second table."""

    def holds_items(self, links: Sequence[str], lists: pa.Table, fields: Sequence[str]) -> list[bool]:
        """Whether each item has a row with its values in those fields, by the system's own comparison.

        `lists` has one column, named like that table.
        """
