"""Reads one stream from a tap."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property

from pydantic import ValidationError

from syncline_common.specs.source import Source
from syncline_connectors.errors import ConnectionFailed, InvalidTask, UnreadableSource
from syncline_connectors.fields import Description, Field
from syncline_connectors.json_records import MISSING, parse
from syncline_connectors.kit.names import table_named
from syncline_connectors.kit.programs.output import Garbled, Output
from syncline_connectors.kit.programs.program import LONGEST_LINE, Died, Program
from syncline_connectors.protocol import Reading, ReadRequest
from syncline_connectors.systems.singer.catalog import Catalog, Entry
from syncline_connectors.systems.singer.settings import SingerSettings, Stream


class Tap:
    def __init__(self, program: Program, settings: SingerSettings) -> None:
        self._program, self._settings = program, settings

    def test(self) -> None:
        self.objects()

    def objects(self) -> list[Description]:
        return [entry.description for entry in self._entries.values()]

    def default_key(self, source: Source) -> list[str]:
        return [] if self._settings.catalog == "none" else self._entry(source.object or "").description.primary_key

    @contextmanager
    def read(self, request: ReadRequest) -> Iterator[Reading]:
        name, program = request.source.object or "", self._program
        arguments = ["--state", program.file("state.json", request.bookmark)] if request.bookmark else []
        names, fields, open_ended = {name}, [], True
        if self._settings.catalog != "none":
            entry, options = self._entry(name), self._options
            stream = options.get(entry.tap_stream_id, Stream())
            names, fields, open_ended = entry.names, entry.chosen(stream, request.wanted), entry.description.open_ended
            selected = self._ancestors(entry) | {entry.tap_stream_id: fields}
            streams = [each.selecting(selected.get(n), options.get(n, Stream())) for n, each in self._entries.items()]
            catalog = program.file("catalog.json", json.dumps({"streams": streams}, default=str))
            arguments += [f"--{self._settings.catalog}", catalog]
        with closing(program.lines(*arguments)) as lines:
            yield _Sync(program, name, names, fields, lines, open_ended).reading

    def _ancestors(self, entry: Entry) -> dict[str, list[Field]]:
        """With their fields. Many taps reach a child only through its parent's records, which the read passes over."""
        found: dict[str, list[Field]] = {}
        options = self._options
        while True:
            given = options.get(entry.tap_stream_id, Stream()).parent
            parent = self._entry(given) if given else self._entries.get(entry.parent or "")
            if parent is None or parent.tap_stream_id in found:
                return found
            entry = parent
            found[entry.tap_stream_id] = entry.chosen(options.get(entry.tap_stream_id, Stream()), ())

    def _entry(self, name: str) -> Entry:
        ids = {entry.stream: each for each, entry in self._entries.items() if entry.stream}
        # Two schemas of one database may each have a table of this name.
        ids = {stream: each for stream, each in ids.items() if self._is_the_only(stream)}
        ids |= {each: each for each in self._entries}
        return self._entries[table_named(name, ids, self._program.name, called="stream")]

    def _is_the_only(self, stream: str) -> bool:
        return [entry.stream for entry in self._entries.values()].count(stream) == 1

    @property
    def _options(self) -> dict[str, Stream]:
        return {self._entry(name).tap_stream_id: stream for name, stream in self._settings.streams.items()}

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        if self._settings.catalog == "none":
            return {}
        try:
            printed = self._program.discovered(self._discover)
            return {entry.tap_stream_id: entry for entry in Catalog.model_validate_json(printed).streams}
        except Died as death:
            raise ConnectionFailed(f"Discovery failed. Check the channel's config. {death}") from None
        except ValidationError:
            raise ConnectionFailed(
                f'{self._program.name} --discover did not print a catalog. If it has no discovery, set "catalog: none".'
            ) from None

    def _discover(self) -> bytes:
        printed = bytearray()
        with closing(self._program.lines("--discover")) as lines:
            for line in lines:
                printed += line + b"\n"
                if len(printed) > LONGEST_LINE:
                    raise Died(f"The catalog of {self._program.name} is over {LONGEST_LINE // 2**20} MiB.")
        return bytes(printed)


class _Sync(Output):
    def __init__(
        self,
        program: Program,
        stream: str,
        names: Collection[str],
        fields: list[Field],
        lines: Iterable[bytes],
        open_ended: bool,
    ) -> None:
        super().__init__(program, stream, fields, lines, open_ended)
        self._names = names
        self._spoke = self._spoke_of_it = False

    def record_in(self, line: bytes) -> object:
        try:
            message = parse(line)
        except ValueError:
            message = None
        if not isinstance(message, dict) or not isinstance(message.get("type"), str):
            raise Garbled(f"{self.program.name} printed a line that is not a Singer message.")
        kind, ours = message["type"].upper(), str(message.get("stream")) in self._names
        self._spoke, self._spoke_of_it = True, self._spoke_of_it or ours
        if kind == "STATE":
            self.state = message.get("value")
        if kind == "BATCH" and ours:
            raise InvalidTask(f"{self.program.name} sends files in place of records. Remove batch_config from config.")
        return message.get("record") if kind == "RECORD" and ours else MISSING

    def ended(self) -> None:
        """A tap that has not understood its catalog reads nothing, and ends well."""
        if self._spoke_of_it:
            return
        silence = f"{self.program.name} gave neither a schema nor a record for {self.stream}"
        if not self._spoke:
            advice = 'If it expects --properties, set "catalog: properties".'
            raise UnreadableSource(f"{silence}. {advice} {self.program.last_words()}")
        self.reading.complete = False
        self.reading.warnings.append(f"{silence}, so no record counts as missing.")
