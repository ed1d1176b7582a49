"""What a source prints. Its logs and errors come as messages too, and any of its commands may renew its config."""

from collections.abc import Iterable
from typing import Any

from syncline_connectors.errors import ConnectionFailed, ConnectorError, TransientError, UnreadableSource
from syncline_connectors.fields import Description
from syncline_connectors.json_records import MISSING, at, parse
from syncline_connectors.kit.programs.output import Garbled, Output
from syncline_connectors.kit.programs.program import Died, Program
from syncline_connectors.systems.airbyte.catalog import Stream

_FAULTS: dict[str, type[ConnectorError]] = {"config_error": ConnectionFailed, "transient_error": TransientError}


class Listener:
    """To one run of the source."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.error: dict[str, Any] | None = None
        """The first, since the later ones only sum it up."""

    def message_in(self, line: bytes) -> dict[str, Any]:
        """Raises Garbled. The protocol has a line that is no message count as a log."""
        try:
            message = parse(line)
        except ValueError:
            if line.lstrip().startswith(b'{"') or b'"RECORD"' in line:
                raise Garbled(f"{self._program.name} printed a message that is not JSON.") from None
            message = None
        if not isinstance(message, dict) or "type" not in message:
            self._program.log(line.decode(errors="replace"))
            return {"type": "LOG"}
        if message["type"] == "LOG" and at(message, "log.level") in ("WARN", "ERROR", "FATAL"):
            self._program.log(str(at(message, "log.message")))
        elif message["type"] == "TRACE" and isinstance(error := at(message, "trace.error"), dict):
            self.error = self.error or error
        elif message["type"] == "CONTROL" and isinstance(config := at(message, "control.connectorConfig.config"), dict):
            self._program.renew_config(config)
        return message

    def told(self) -> str:
        """The first error, fit for a message."""
        said = dict.fromkeys(filter(None, map((self.error or {}).get, ("message", "internal_message"))))
        return self._program.quoted(" ".join(map(str, said)))

    def explained(self, death: Died) -> str:
        return f"{self._program.name} failed. {self.told()}" if self.error else str(death)


class Read(Output):
    def __init__(self, program: Program, stream: Stream, described: Description, lines: Iterable[bytes]) -> None:
        super().__init__(program, described.name, described.fields, lines, described.open_ended)
        self._entry, self._listener = stream, Listener(program)
        self._status: object = None
        self._heard = False

    def record_in(self, line: bytes) -> object:
        message = self._listener.message_in(line)
        if message["type"] == "RECORD":
            return self._data_of(message.get("record"))
        if message["type"] == "STATE" and isinstance(message.get("state"), dict):
            self._note_state(message["state"])
        if self._entry.is_named_in(at(message, "trace.stream_status.stream_descriptor")):
            self._status = at(message, "trace.stream_status.status")
        return MISSING

    def ended(self) -> None:
        name = self.program.name
        if self._status not in (None, "COMPLETE"):
            raise Died(f"{name} did not report it as complete. {self.program.last_words()}")
        if self._listener.error and self._status is None:
            raise Died
        if self._listener.error:
            self.state = None
            self._doubt(f"{name} reported an error, so the bookmark stays", self._listener.told())
        elif not (self._heard or self._status):
            self._doubt(f"{name} said nothing of {self.stream}", self.program.last_words())

    def failure(self, death: Died) -> ConnectorError:
        fault = _FAULTS.get(str((self._listener.error or {}).get("failure_type")), UnreadableSource)
        return fault(f"{self.stream} was not read to its end, so nothing was sent. {self._listener.explained(death)}")

    def _data_of(self, record: Any) -> object:
        if not isinstance(record, dict) or "stream" not in record:
            raise Garbled(f"{self.program.name} printed a record that names no stream.")
        if not self._entry.is_named_in(record, "stream"):
            return MISSING
        self._heard = True
        if isinstance(changes := at(record, "meta.changes"), list) and changes:
            field = str(at(changes[0], "field"))[:100]
            raise Garbled(f"{self.program.name} says that it has emptied or cut the value of {field}.")
        return record.get("data")

    def _note_state(self, state: dict[str, Any]) -> None:
        """In the form that `--state` takes: a list of messages or, from before those had types, the bare object."""
        kind = state.get("type") or "LEGACY"
        if kind == "LEGACY":
            self.state = state.get("data")
        elif kind == "GLOBAL":
            self.state = [{"type": kind, "global": state.get("global")}]
        elif self._entry.is_named_in(at(state, "stream.stream_descriptor")):
            self.state, self._heard = [{"type": kind, "stream": state["stream"]}], True

    def _doubt(self, why: str, words: str) -> None:
        self.reading.complete = False
        self.reading.warnings.append(f"{why}, and no record counts as missing. {words}")
