"""Makes a reading of the lines that a program prints."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from typing import Any

from syncline_connectors.errors import ConnectorError, InvalidTask, UnreadableSource
from syncline_connectors.fields import Field
from syncline_connectors.json_records import MISSING, Tabulator, dump
from syncline_connectors.kit.programs.program import Died, Program
from syncline_connectors.kit.programs.settings import SHORTEST_SECRET, credentials_in
from syncline_connectors.kit.records.batches import BATCH_BYTES, BATCH_ROWS
from syncline_connectors.protocol import BadRow, Batch, Reading


class Garbled(Exception):
    """A line may have been a record, and fails alone. The text is for the user."""


class Output(ABC):
    """Of one run of a program. Its state counts only if it ends well and every line of it was understood."""

    def __init__(
        self, program: Program, stream: str, fields: Sequence[Field], lines: Iterable[bytes], open_ended: bool
    ) -> None:
        self.program, self.stream = program, stream
        self.state: Any = None
        self._fields = {field.name: field for field in fields if field.kind != "any"}
        self._tabulator = Tabulator({name: field.kind for name, field in self._fields.items()})
        self._garbled = False
        open_ended = open_ended or len(self._fields) < len(fields)
        self.reading = Reading(self._batches(lines), open_ended=open_ended, paged=True, bookmark=self._bookmark)

    @abstractmethod
    def record_in(self, line: bytes) -> object:
        """MISSING if it holds no record of the stream. Raises Garbled."""

    @abstractmethod
    def ended(self) -> None:
        """The program has ended without a fault. This judges whether it has given the whole stream."""

    def failure(self, death: Died) -> ConnectorError:
        return UnreadableSource(f"{self.stream} was not read to its end, so nothing was sent. {death}")

    def _batches(self, lines: Iterable[bytes]) -> Generator[Batch]:
        records: dict[int, object] = {}
        bad_rows: list[BadRow] = []
        size = 0
        try:
            for number, line in enumerate(lines, 1):
                try:
                    if line.strip() and (record := self.record_in(line)) is not MISSING:
                        records[number], size = record, size + len(line)
                except Garbled as fault:
                    bad_rows.append(BadRow(f"{self.stream}:{number}", str(fault)))
                if len(records) + len(bad_rows) >= BATCH_ROWS or size >= BATCH_BYTES:
                    yield self._batch(records, bad_rows)
                    records, bad_rows, size = {}, [], 0
            self.ended()
        except Died as death:
            raise self.failure(death) from None
        yield self._batch(records, bad_rows)

    def _batch(self, records: dict[int, object], bad_rows: list[BadRow]) -> Batch:
        batch = self._tabulator.batch(list(records.values()), self.stream, list(records))
        bad_rows = [*bad_rows, *batch.bad_rows]
        self._garbled |= bool(bad_rows)
        return replace(batch, fields=[self._fields.get(each.name, each) for each in batch.fields], bad_rows=bad_rows)

    def _bookmark(self) -> str | None:
        if self.state is None:
            return None
        if self._garbled:
            self.reading.warnings.append("Some lines could not be read, so the bookmark stays where it was.")
            return None
        text = dump(self.state)
        if any(len(each) >= SHORTEST_SECRET and dump(each) in text for each in credentials_in(self.program.config)):
            raise InvalidTask(
                f"{self.program.name} keeps a credential in its state, which anyone who may see the task could read. "
                "Remove source.bookmark."
            )
        return text
