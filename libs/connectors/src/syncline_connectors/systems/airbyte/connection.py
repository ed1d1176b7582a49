"""Runs a source's commands: check, discover and read."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from syncline_connectors.errors import ConnectionFailed
from syncline_connectors.fields import Description
from syncline_connectors.json_records import at, dump
from syncline_connectors.kit.names import object_named
from syncline_connectors.kit.programs.output import Garbled
from syncline_connectors.kit.programs.program import Died, Program, installed
from syncline_connectors.protocol import Reading, ReadRequest
from syncline_connectors.shared import Shared
from syncline_connectors.systems.airbyte.catalog import Catalog, Stream
from syncline_connectors.systems.airbyte.messages import Listener, Read
from syncline_connectors.systems.airbyte.settings import AirbyteSettings


@contextmanager
def connect(settings: AirbyteSettings, shared: Shared) -> Iterator["AirbyteSource"]:
    with installed(settings, shared) as program:
        yield AirbyteSource(program, settings)


class AirbyteSource:
    def __init__(self, program: Program, settings: AirbyteSettings) -> None:
        self._program, self._settings = program, settings

    def test(self) -> None:
        status = self._answer("check", "connectionStatus")
        if status.get("status") != "SUCCEEDED":
            said = self._program.quoted(str(status.get("message") or ""))
            raise ConnectionFailed(f"{self._program.name} cannot connect. Check the channel's config. {said}")

    def objects(self) -> list[Description]:
        return [stream.described(name) for name, stream in self._streams.items()]

    def describe(self, name: str) -> Description:
        name = self._known(name)
        return self._streams[name].described(name)

    @contextmanager
    def read(self, request: ReadRequest) -> Iterator[Reading]:
        name, program = self._known(request.source.object), self._program
        cursors = {self._known(each): field for each, field in self._settings.cursor_fields.items()}
        stream = self._streams[name]
        configured = stream.configured(name, bookmarked=request.source.bookmark, cursor_field=cursors.get(name))
        arguments = ["--catalog", program.file("catalog.json", dump({"streams": [configured]}))]
        arguments += ["--state", program.file("state.json", request.bookmark)] if request.bookmark else []
        with closing(program.lines(*arguments, command="read")) as lines:
            yield Read(program, stream, stream.described(name), lines).reading

    def _known(self, name: str | None) -> str:
        return object_named(name, self._streams, self._program.name, called="stream")

    @cached_property
    def _streams(self) -> dict[str, Stream]:
        try:
            catalog = self._program.discovered(lambda: dump(self._answer("discover", "catalog")).encode())
            return Catalog.model_validate_json(catalog).by_name()
        except (ValidationError, ValueError):
            raise ConnectionFailed(f"{self._program.name} printed a catalog that cannot be read.") from None

    def _answer(self, command: str, member: str) -> dict[str, Any]:
        program, listener, answer = self._program, Listener(self._program), None
        try:
            with closing(program.lines(command=command)) as lines:
                for line in lines:
                    with suppress(Garbled):
                        found = at(listener.message_in(line), member)
                        answer = found if isinstance(found, dict) else answer
            if answer is None:
                raise Died(f"{program.name} did not answer as a source of Airbyte does. {program.last_words()}")
        except Died as death:
            why = listener.explained(death)
            raise ConnectionFailed(f"The {command} failed. Check the channel's config. {why}") from None
        return answer
