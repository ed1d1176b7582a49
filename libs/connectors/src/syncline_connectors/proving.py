"""What a database's writer can do beyond `Writer`: prove a link in the statement that uses it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol, runtime_checkable

import pyarrow as pa

from syncline_connectors.protocol import Answer

NO_WITNESS = pa.table({})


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
