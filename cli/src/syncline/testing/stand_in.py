"""Both ends of a tested task: a source that holds the given records, and a destination that takes any field."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from syncline_common.specs.destination import Destination
from syncline_common.specs.source import Source
from syncline_connectors.fields import Description, Field, Kind
from syncline_connectors.json_records import Tabulator
from syncline_connectors.protocol import LINK, Answer, Batch, Reading, ReadRequest, Refusal
from syncline_executor.names import find_name

ORIGIN = "given"


class StandIn:
    typed = True

    def __init__(
        self,
        records: Mapping[int, dict[str, Any]],
        key: Sequence[str],
        destination: Destination,
        held: Sequence[dict[str, Any]] = (),
        *,
        in_order: bool = True,
    ) -> None:
        """`records` are by their number in the test, which comes back in each outcome's origin.

        Unless they are `in_order`, they have none, like a table's rows.
        """
        self._numbers = list(records) if in_order else None
        self._records, self._key, self._ids = records, key, map(str, count(1))
        self._held = {f"previous-{number}": record for number, record in enumerate(held, 1)}
        self._has_counterparts = destination.action in ("update", "link", "delete")
        self.description = Description(name=destination.object, fields=[], open_ended=True, stable_ids=True)

    def test(self) -> None:
        pass

    def objects(self) -> list[Description]:
        return []

    def default_key(self, source: Source) -> Sequence[str]:
        return self._key

    @contextmanager
    def read(self, request: ReadRequest) -> Iterator[Reading]:
        records = list(self._records.values())
        zoned: dict[str, Kind] = {
            name: "timestamptz"
            for record in records
            for name, value in record.items()
            if isinstance(value, datetime) and value.tzinfo
        }
        yield Reading(iter([Tabulator(zoned).batch(records, ORIGIN, self._numbers)]))

    def writer(self, destination: Destination, match: Sequence[str]) -> AbstractContextManager[Self]:
        return nullcontext(self)

    def find(self, match: pa.Table) -> list[list[str]]:
        found: dict[tuple[str, ...], list[str]] = {}
        for link, record in self._held.items():
            found.setdefault(_matching(record, match.column_names), []).append(link)
        return [
            found.get(_matching(row, match.column_names)) or [next(self._ids)] * self._has_counterparts
            for row in match.to_pylist()
        ]

    def fetch(self, links: Sequence[str], fields: Sequence[str]) -> Batch:
        held = [{name: _value(self._held.get(link, {}), name) for name in fields} | {LINK: link} for link in links]
        return Tabulator({}).batch(held, self.description.name)

    def create(self, rows: pa.Table, tokens: Sequence[str]) -> list[Answer]:
        return [Answer("created", next(self._ids)) for _ in tokens]

    def update(self, links: Sequence[str], rows: pa.Table) -> list[Answer]:
        return [Answer("modified", link) for link in links]

    def delete(self, links: Sequence[str]) -> list[Answer]:
        return [Answer("removed") for _ in links]

    def append(self, rows: pa.Table, keys: Sequence[str], tokens: Sequence[str]) -> list[Answer]:
        return [Answer("created") for _ in keys]

    # For `children`

    def build(self, name: str, fields: Sequence[Field], key: Sequence[str] = (), index: Sequence[str] = ()) -> None:
        pass

    def describe_child(self, name: str) -> Description:
        return Description(name=name, fields=[], open_ended=True)

    def adopt(self, name: str, parent: Sequence[str], fields: Sequence[str], key: Sequence[str] = ()) -> None:
        pass

    # For `replace`

    def replacer(self, destination: Destination) -> Self:
        return self

    def exists(self) -> bool:
        return False

    def draft(self, fields: Sequence[Field], workdir: Path) -> AbstractContextManager[Self]:
        return nullcontext(self)

    def add(self, rows: pa.Table) -> Mapping[int, Refusal]:
        return {}

    def swap_in(self) -> None:
        pass


def _value(record: Mapping[str, Any], name: str) -> Any:
    return record.get(find_name(name, record) or name)


def _matching(record: Mapping[str, Any], names: Sequence[str]) -> tuple[str, ...]:
    return tuple(str(_value(record, name)) for name in names)
