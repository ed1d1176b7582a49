"""Works out the transfer that copies one table: its key, its mapping, its types and its action."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError

from syncline.copying import text_types
from syncline.copying.call import Call
from syncline.copying.ends import PYTHON, End, worded
from syncline.copying.sources import Begun
from syncline.errors import WrongCall
from syncline_common.specs import expressions
from syncline_common.specs.destination import Destination
from syncline_common.specs.source import Source, TypeName
from syncline_common.specs.transfer import Transfer
from syncline_connectors.capabilities import Replaceable
from syncline_connectors.errors import InvalidTask, ObjectNotFound, UnreadableSource
from syncline_connectors.fields import Description
from syncline_connectors.kit import formats
from syncline_connectors.protocol import Connection, Readable, ReadRequest, Writable
from syncline_connectors.registry import unsupported
from syncline_connectors.structure import Defining, Describable, default_key
from syncline_executor.names import find_name, require_name
from syncline_executor.values.sql import identifier

EVERY_OTHER = "*"


class Derived(NamedTuple):
    spec: Transfer
    written: dict[str, Any]
    """The transfer, as a file would hold it."""
    source: Connection
    made: bool
    types: dict[str, str]
    warnings: list[str]
    is_blank: bool
    """The table is missing, and the source has nothing to tell its columns by."""


@dataclass
class Single:
    """It reads, and writes nothing."""

    call: Call
    reading: End
    writing: End
    source_keys: dict[str, Any]
    destination_keys: dict[str, Any]
    workdir: Path
    held: ExitStack
    is_one_of_many: bool = False

    def derived(self) -> Derived:
        for text in (*self.call.map.values(), self.call.where):
            try:
                expressions.parse(text) if text and text != EVERY_OTHER else None
            except ValueError as error:
                raise WrongCall(f'"{text}" in --map or --where cannot be read: {error}.') from None
        try:
            self.source = Source.model_validate(self.source_keys)
            self.destination = Destination.model_validate(self.destination_keys)
            return self._derived()
        except ValidationError as error:
            raise WrongCall(worded(error)) from None

    def _derived(self) -> Derived:
        call, replaces = self.call, self.writing.channel.connector.default_action == "replace"
        if replaces and call.append:
            raise WrongCall(f"A file is always written whole, so {self.destination.object} takes no --append.")
        self._warnings: list[str] = []
        self._table = None if replaces else self._described()
        self._refuse_itself()
        self._begun = self._begin()
        made = not replaces and self._table is None
        fields = self._fields()
        mapping = self._mapping(fields)
        if self._table and fields and not mapping and not any(map(self._takes, fields)):
            theirs = ", ".join(field.name for field in self._table.fields[:20])
            raise WrongCall(f"{self._table.name} has none of the source's columns, but {theirs}. Pair them with --map.")
        key, match = self._key(fields, mapping)
        source = self.source.model_dump(mode="json", exclude_unset=True)
        types = self._types(mapping, key)
        if declared := {name: kind for name, kind in types.items() if kind != "text" or name in call.types}:
            source["types"] = declared
        action = "replace" if replaces else "upsert" if key else self._keyless()
        destination = self.destination.model_dump(mode="json", exclude_unset=True) | {"action": action}
        destination |= {"create_table": True} if made or self._follows_its_source() else {}
        destination |= {"match": match} if match and not replaces else {}
        optional = {"key": key, "where": call.where, "mapping": mapping}
        optional["on_missing"] = "delete" if call.delete and key and not replaces else None
        written = {"source": source, "destination": destination} | {k: v for k, v in optional.items() if v}
        written |= call.task_keys
        spec = Transfer.model_validate({"id": "copy"} | written)
        return Derived(
            spec, written, self._begun or self.reading.connection, made, types, self._warnings, made and not fields
        )

    def _described(self) -> Description | None:
        """None if it is missing, and can be made."""
        connection = self.writing.connection
        try:
            if isinstance(connection, Describable):
                return connection.describe(self.destination.object)
            if not isinstance(connection, Writable):
                raise WrongCall(f"{self.writing.name} cannot be written to.")
            default = self.destination.model_copy(update={"action": self.writing.channel.connector.default_action})
            with connection.writer(default, []) as writer:
                return writer.description
        except ObjectNotFound:
            if "create_table" not in self.writing.channel.connector.destination_options:
                raise
            return None

    def _refuse_itself(self) -> None:
        """A database knows a table by several spellings."""
        reading, own, theirs = self.reading, self.source.object, self.destination.object
        folder = self.writing.side.local if self.writing.drafts else None
        if folder and reading.side.takes_in((folder / theirs).resolve(), own):
            raise WrongCall(f"{theirs} would be among the source's files the next time. Put it into another folder.")
        if own and reading.is_at(self.writing):
            if self._table and isinstance(reading.connection, Describable):
                own, theirs = reading.connection.describe(own).name, self._table.name
            if own == theirs:
                raise WrongCall("The source and the destination are the same. Name another table or file.")

    def _begin(self) -> Begun | None:
        """Only a read tells the fields of a file or a query."""
        connection, call = self.reading.connection, self.call
        if not isinstance(connection, Readable):
            raise WrongCall(f"{self.reading.name} cannot be read.")
        if isinstance(connection, Describable) and self.source.object:
            return None
        parsed = [expressions.parse(text) for text in (*call.map.values(), call.where) if text and text != EVERY_OTHER]
        named = [*(name for name in call.key if name not in call.map), *(c for each in parsed for c in each.columns)]
        indexed = [name for each in parsed for name in each.indexed]
        request = ReadRequest(self.source, self.workdir, list(dict.fromkeys([*named, *call.types])), indexed=indexed)
        return Begun(connection, request, self.held)

    def _read_all(self) -> None:
        for count in self._begun.read_all() if self._begun else ():
            self.call.on_progress(self.destination.object, "stage", count, None)

    def _fields(self) -> list[str]:
        if self._begun is None:
            assert isinstance(self.reading.connection, Describable) and self.source.object
            return [field.name for field in self.reading.connection.describe(self.source.object).fields]
        if self._begun.open_ended:
            self._read_all()
        fields, source = list(self._begun.fields), self.source
        if not fields and (bad := self._begun.first_bad_row):
            raise UnreadableSource(f"The source has no row that can be read. {bad.origin}: {bad.message}")
        is_table = _format_of(source.object or "", source.format) in ("csv", "tsv", "xlsx") or self.reading.is_stream
        if is_table and fields and fields[0].isdecimal() and not source.columns and self.reading.side.type == "files":
            self._warnings.append(
                f"The row that starts with {fields[0]} was taken for the header. If there is none, name the columns: "
                """--set 'source.columns=["id", "name"]'"""
            )
        return fields

    def _mapping(self, fields: Sequence[str]) -> dict[str, str]:
        given = {name: text for name, text in self.call.map.items() if name != EVERY_OTHER}
        if not given or EVERY_OTHER not in self.call.map:
            return given
        renamed = [column for text in given.values() if (column := expressions.parse(text).plain_column)]
        others = [name for name in fields if not find_name(name, [*given]) and not find_name(name, set(renamed))]
        return {name: identifier(name) for name in others if self._takes(name)} | given

    def _takes(self, name: str) -> bool:
        table = self._table
        return not table or table.open_ended or bool(find_name(name, [f.name for f in table.fields if f.writable]))

    def _key(self, fields: Sequence[str], mapping: dict[str, str]) -> tuple[list[str], list[str]]:
        """The source's fields, and with a mapping the destination's. The mapping gets those that it lacks."""
        if self.call.append:
            return [], []
        sent = {name: expressions.parse(text) for name, text in mapping.items()}
        plainly = {column: name for name, each in sent.items() if (column := each.plain_column)}
        theirs = self._table.primary_key if self._table else []
        own = default_key(self.reading.connection, self.source)
        if self.call.key:
            names, of_source = list(self.call.key), True
        elif theirs and all(find_name(name, [*sent, *(f for f in fields if f not in plainly)]) for name in theirs):
            names, of_source = list(theirs), False
        else:
            names, of_source = list(own) if all(find_name(n, plainly) or self._takes(n) for n in own) else [], True
        key, match = list[str](), list[str]()
        for name in names:
            if of_source and (column := find_name(name, plainly)):
                key, match = [*key, column], [*match, plainly[column]]
            elif (target := find_name(name, sent)) and sent[target].columns:
                key, match = [*key, *sent[target].columns], [*match, target]
            else:
                owner = self.source.object or "the query"
                key.append(require_name(name, fields, place="--key", owner=owner) if fields else name)
                if mapping:
                    mapping[name], match = identifier(key[-1]), [*match, name]
        return list(dict.fromkeys(key)), match

    def _keyless(self) -> str:
        table, name = self._table, self.destination.object
        if self.call.append or self.is_one_of_many:
            return "append"
        if table is not None and not self._is_empty():
            lacked = f" The source lacks its primary key, {', '.join(table.primary_key)}." * bool(table.primary_key)
            raise WrongCall(
                f"{name} is not known to be empty, and no key tells which of its rows are the source's.{lacked} "
                "Name the columns that identify a row with --key, or add all rows with --append."
            )
        return "append"

    def _is_empty(self) -> bool:
        """Reading from a queue would take its messages."""
        connection, connector = self.writing.connection, self.writing.channel.connector
        if not isinstance(connection, Readable) or connector.default_action == "append":
            return False
        source = Source(channel=self.destination.channel, object=self.destination.object)
        with suppress(InvalidTask), connection.read(ReadRequest(source, self.workdir)) as reading:
            return not any(batch.rows.num_rows or batch.bad_rows for batch in reading.batches)
        return False

    def _follows_its_source(self) -> bool:
        """A table that a copy made of a database's gets that table's new columns and wider types."""
        connection = self.writing.connection
        with suppress(ObjectNotFound):
            if self._table and not self._begun and isinstance(connection, Defining):
                return connection.definition(self.destination.object).made
        return False

    def _types(self, mapping: dict[str, str], key: Collection[str]) -> dict[str, str]:
        """An existing column has its type, so only what an expression computes with needs one."""
        call, table, begun = self.call, self._table, self._begun
        if begun is None or self.reading.side.type != "files":
            return dict(call.types)
        parsed = [expressions.parse(text) for text in (*mapping.values(), call.where) if text]
        computed = {name for each in parsed if not each.plain_column for name in each.columns}
        used = {*computed, *(each.plain_column for each in parsed if each.plain_column), *key}
        takes_types = self._is_typed_file() if isinstance(self.writing.connection, Replaceable) else table is None
        takes_types |= bool(table and table.open_ended)
        if not (takes_types or computed):
            return dict(call.types)
        self._read_all()
        texts = begun.texts(is_xml=_format_of(self.source.object or "", self.source.format) == "xml")
        computed, used, keys, given = (
            {found for name in names if (found := find_name(name, texts))}
            for names in (computed, used, key, call.types)
        )
        wanted = (used if mapping else set(texts)) if takes_types else computed
        exact = set(texts) if self.writing.side.type == "postgres" else computed
        notation = text_types.Notation(self.source.decimal, self.source.date_format)
        chosen = text_types.types_of(texts, notation, keeping_places=exact - keys)
        # Where each value has a type of its own, a column must not change its type from one copy to the next.
        known = {field.name: field.kind for field in table.fields} if table and table.open_ended else {}
        chosen |= {name: known[name] for name in chosen if known.get(name) in get_args(TypeName)}  # type: ignore[misc]
        types = {name: kind for name, kind in chosen.items() if name in wanted - given}
        commas = [name for name, kind in types.items() if kind == "text" and text_types.has_decimal_commas(texts[name])]
        if commas and not self.source.decimal:
            self._warnings.append(
                f"The values of {', '.join(commas)} stay text. For numbers, make the table with --set source.decimal=,"
            )
        return types | dict(call.types)

    def _is_typed_file(self) -> bool:
        return _format_of(self.destination.object, self.destination.format) in ("xlsx", "json", "jsonl", "parquet")


def _format_of(name: str, given: str | None) -> str | None:
    return given or formats.by_suffix(_unpacked(name).name)


def _unpacked(name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    return path.with_suffix("") if path.suffix.lower() in formats.packing.SUFFIXES else path


def require_supported(spec: Transfer, reading: End, writing: End) -> None:
    is_python = reading.side.type == PYTHON
    for place, fault in unsupported(spec, "files" if is_python else reading.side.type, writing.side.type).items():
        if place == ("destination", "action") and not spec.key:
            if "create" in writing.channel.connector.actions:
                continue  # which is all that appending asks of a database
            raise WrongCall(f"{writing.name} needs a key. Name the columns that identify a row with --key.")
        raise WrongCall(f"{'.'.join(place)}: {fault}.")


def table_name_for(source: str, *, is_file: bool) -> str:
    """`orders` for `in/orders.csv.gz`, and for `shop.orders`."""
    if not is_file:
        return source.rpartition(".")[2]
    return _unpacked(source).stem.replace(".", "_")
