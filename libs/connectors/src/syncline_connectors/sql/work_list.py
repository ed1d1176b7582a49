"""A table as a work list. A row's item is a digest of its values and its link, so that a later edit is noticed."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Generic

import pyarrow as pa

from syncline_connectors.capabilities import Settled
from syncline_connectors.errors import InvalidTask
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.records.links import DROPPED, LinkKey
from syncline_connectors.kit.records.work_lists import DIGEST_LENGTH, ERROR_COLUMN
from syncline_connectors.protocol import LINK, Batch, Refusal
from syncline_connectors.sql.attempts import LOCKED, each
from syncline_connectors.sql.table import Cursor, Table

ROWS_AT_ONCE = 5_000


def with_items(batch: Batch, key: LinkKey) -> Batch:
    parts = zip(*(batch.rows[name].to_pylist() for name in key.names), strict=True)
    # A row with NULL in its key, which only SQLite allows, is never found again, and so it stays.
    links = (key.link([f"\\x{part.hex()}" if isinstance(part, bytes) else str(part) for part in row]) for row in parts)
    items = [f"{digest}{link}" for digest, link in zip(_digests(batch.rows), links, strict=True)]
    return replace(batch, items=pa.array(items, pa.string()))


def _digests(rows: pa.Table) -> Iterator[str]:
    for row in zip(*(column.to_pylist() for column in rows.columns), strict=True):
        spelled = repr([value.encode() if isinstance(value, str) else value for value in row])
        yield hashlib.sha256(spelled.encode()).hexdigest()[:DIGEST_LENGTH]


_Held = tuple[str, Refusal]


@dataclass(frozen=True)
class WorkTable(Generic[Cursor]):
    table: Table[Cursor]
    archive: Table[Cursor] | None
    errors: Table[Cursor] | None

    def settle(self, items: Iterable[Settled], unread: Sequence[str]) -> list[str]:
        """A row that the database will not let go stays, while the others move. That fails the run, but for a lock.

        Returns the locked ones.
        """
        held: list[_Held] = []
        remaining = iter(items)
        while some := list(islice(remaining, ROWS_AT_ONCE)):
            held += self._move({item: "" for item, failures in some if not failures}, self.archive, unread)
            if self.errors:
                failed = {item: "\n".join(failures) for item, failures in some if failures}
                held += self._move(failed, self.errors, unread)
        if refusals := [refusal for _, refusal in held if refusal.code != LOCKED.code]:
            raise InvalidTask(
                f"{len(refusals):,} processed rows could not be taken out of {self.table.description.name}, "
                f"and stay there. The first reason: {refusals[0].message}"
            )
        return [item for item, _ in held]

    def _move(self, messages: Mapping[str, str], target: Table[Cursor] | None, unread: Sequence[str]) -> list[_Held]:
        table, items = self.table, list(messages)
        names = [field.name for field in table.description.fields]
        read = [name for name in names if name not in unread]

        def move(cursor: Cursor, these: list[str]) -> list[_Held]:
            held = table.fetch(cursor, [item[DIGEST_LENGTH:] for item in these], read, lock=True).rows
            present = map(str.__add__, _digests(held.drop_columns([LINK])), held[LINK].to_pylist())
            unchanged = [item for item in present if item in messages]
            links = [item[DIGEST_LENGTH:] for item in unchanged]
            if links and target:
                notes = pa.table({ERROR_COLUMN: [messages[item].replace("\0", "") for item in unchanged]})
                copied = [name for name in names if name != ERROR_COLUMN or target is not self.errors]
                table.copy(cursor, links, target, copied, notes if target is self.errors else notes.select([]))
            if links and any(answer.effect != "removed" for answer in table.delete(cursor, links)):
                raise Refused(DROPPED)
            return []

        return each(table, items, move, lambda these, refusal: [(item, refusal) for item in these])
