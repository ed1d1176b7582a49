"""Appends records through a target. A target prints a state once it has stored all the records before it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow as pa

from syncline_common.specs.destination import Destination
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description
from syncline_connectors.json_records import dump
from syncline_connectors.kit.programs.program import Died, Program, Stuck
from syncline_connectors.kit.records.appending import APPENDED, Message, QueueWriter, described
from syncline_connectors.kit.records.calls import unconfirmed
from syncline_connectors.kit.records.isolation import Refused, as_answers, isolate
from syncline_connectors.protocol import Answer, Refusal, Writer
from syncline_connectors.systems.singer.settings import SingerSettings, Stream

DOWN_AFTER = 8
"""A target that fails so many times in a row is not failing because of single records."""
_OUTPUTS = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")


def schema_of(field: pa.Field) -> dict[str, Any]:
    of, marks = field.type, field.metadata or {}
    if marks.get(b"kind") == b"json" or b"json_within" in marks:
        return {"type": ["object", "array", "string", "number", "boolean", "null"], "additionalProperties": True}
    if pa.types.is_list(of) or pa.types.is_large_list(of):
        return {"type": ["array", "null"], "items": schema_of(of.value_field)}
    if pa.types.is_struct(of):
        return {"type": ["object", "null"], "properties": {part.name: schema_of(part) for part in of}}
    if pa.types.is_map(of):
        return {"type": ["object", "null"], "additionalProperties": True}
    # A date-time has an offset, so a time stamp without one stays plain text.
    if pa.types.is_date(of) or (pa.types.is_timestamp(of) and of.tz):
        return {"type": ["string", "null"], "format": "date" if pa.types.is_date(of) else "date-time"}
    if pa.types.is_floating(of) or pa.types.is_decimal(of) or marks.get(b"kind") == b"decimal":
        return {"type": ["number", "null"]}
    return {
        "type": ["boolean" if pa.types.is_boolean(of) else "integer" if pa.types.is_integer(of) else "string", "null"]
    }


class Target:
    def __init__(self, program: Program, settings: SingerSettings) -> None:
        self._program, self._settings = program, settings

    def test(self) -> None:
        """It is not started, because a target may act even on no records."""

    def objects(self) -> list[Description]:
        return []

    @contextmanager
    def writer(self, destination: Destination, match: Sequence[str]) -> Iterator[Writer]:
        stream = _Stream(self._program, destination.object, self._settings.streams.get(destination.object, Stream()))
        yield _StreamWriter(described(destination.object), stream.send, stream)


class _Stream:
    def __init__(self, program: Program, name: str, options: Stream) -> None:
        self._program, self._name, self._options, self._schema = program, name, options, ""

    def describe(self, schema: pa.Schema) -> None:
        key = self._options.key_properties or []
        for name in set(key) - set(schema.names):
            raise InvalidTask(f'key_properties names "{name}", which the task does not write to {self._name}. Map it.')
        properties = {"type": "object", "properties": {field.name: schema_of(field) for field in schema}}
        self._schema = dump({"type": "SCHEMA", "stream": self._name, "schema": properties, "key_properties": key})

    def send(self, messages: Sequence[Message]) -> list[Answer]:
        """A target stops at a record that it refuses, so ever smaller pieces are tried until that one stands alone."""
        failures: list[str] = []

        def attempt(rows: Sequence[Message]) -> list[Answer]:
            if len(failures) < DOWN_AFTER:
                try:
                    self._run(rows)
                except Stuck as fault:
                    failures.extend([str(fault)] * DOWN_AFTER)
                except Died as death:
                    failures.append(str(death))
                    raise Refused(Refusal(str(death))) from None
                else:
                    failures.clear()
                    return [APPENDED] * len(rows)
            return [unconfirmed(failures[-1])] * len(rows)

        return isolate(messages, attempt, as_answers)

    def _run(self, messages: Sequence[Message]) -> None:
        program, receipt = self._program, uuid4().hex
        records = (f'{{"type":"RECORD","stream":{dump(self._name)},"record":{each.body}}}' for each in messages)
        state = dump({"type": "STATE", "value": {"bookmarks": {self._name: {"receipt": receipt}}}})
        given = program.file("messages.jsonl", "\n".join([self._schema, *records, state, ""]))
        before = {path: _Output.of(path) for path in self._outputs()}
        with closing(program.lines(given=given)) as lines:
            echoes = sum(receipt.encode() in line for line in lines)
        if lost := [path.name for path, output in before.items() if output.was_overwritten(path)]:
            raise InvalidTask(
                f"{program.name} has overwritten {lost[0]}, so the records of its earlier starts are gone. In config, "
                "make it append or give each start a file of its own. Then restart the task's records."
            )
        if left := program.left_behind():
            raise InvalidTask(
                f"{program.name} wrote {left[0]} into its working folder, which is deleted after the run. "
                'Give the channel a "folder".'
            )
        if not echoes:
            raise InvalidTask(
                f"{program.name} ended without printing the state that it was given, so it has confirmed no record. "
                f"Use a target that does. {program.last_words()}"
            )

    def _outputs(self) -> list[Path]:
        """The files near the top of the channel's folder that are named after the stream."""
        settings = self._program.settings
        folder = settings.local_path(settings.folder) if settings.folder else None
        found = [*folder.glob("*"), *folder.glob("*/*")] if folder else []
        return [path for path in found if self._name in path.name and path.suffix in _OUTPUTS and path.is_file()]


class _Output(NamedTuple):
    """Enough of a file to tell afterwards whether it was only added to."""

    changed: int
    size: int
    end: bytes

    @classmethod
    def of(cls, path: Path, size: int | None = None) -> "_Output":
        """`end` is what stands before `size`."""
        with path.open("rb") as file:
            now = os.fstat(file.fileno())
            size = now.st_size if size is None else size
            file.seek(start := max(0, size - 4096))
            return cls(now.st_mtime_ns, now.st_size, file.read(size - start))

    def was_overwritten(self, path: Path) -> bool:
        now = self.of(path, self.size) if path.is_file() else self
        return now != self and (now.size <= self.size or now.end != self.end)


@dataclass(frozen=True)
class _StreamWriter(QueueWriter):
    stream: _Stream

    def append(self, rows: pa.Table, keys: Sequence[str], tokens: Sequence[str]) -> Sequence[Answer]:
        self.stream.describe(rows.schema)
        return super().append(rows, keys, tokens)
