"""What an open SQL channel can do on top of its own tables and definitions."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic

import pyarrow as pa

from syncline_common.specs.source import Source
from syncline_connectors.capabilities import Settled
from syncline_connectors.ddl import Ddl
from syncline_connectors.definitions import SharedObject, TableDefinition
from syncline_connectors.errors import InvalidTask, ObjectNotFound
from syncline_connectors.fields import Description, Field
from syncline_connectors.images import Keep
from syncline_connectors.kit.records.isolation import Refused
from syncline_connectors.kit.records.work_lists import ERROR_COLUMN, places
from syncline_connectors.protocol import Reading
from syncline_connectors.sql.recording import Recording, SqlImages
from syncline_connectors.sql.table import Cursor, Table
from syncline_connectors.sql.work_list import WorkTable, with_items


class SqlConnection(ABC, Generic[Cursor]):
    ddl: Ddl
    _unread: Sequence[str] = ()
    """The columns that the last read of a work list left out, and that its items therefore do not cover."""

    @abstractmethod
    def _table(self, name: str) -> Table[Cursor]:
        """Keyed by its primary key. Raises ObjectNotFound."""

    @abstractmethod
    def definition(self, name: str) -> TableDefinition: ...

    @abstractmethod
    def define(self, statements: Iterable[str]) -> None: ...

    @abstractmethod
    def has_schema(self, name: str) -> bool: ...

    def schema_for(self, name: str | None) -> str | None:
        return None

    def shared_objects(self, names: Collection[str]) -> Mapping[str, SharedObject]:
        return {}

    def names_taken(self, table: TableDefinition, names: Collection[str]) -> Collection[str]:
        return ()

    def extras(self) -> list[str]:
        return []

    def describe(self, name: str) -> Description:
        return self._table(name).description

    def build(self, name: str, fields: Sequence[Field], key: Sequence[str] = (), index: Sequence[str] = ()) -> None:
        self.define(self.building(name, fields, key, index))

    def building(self, name: str, fields: Sequence[Field], key: Sequence[str], index: Sequence[str]) -> list[str]:
        wanted = self.ddl.plain(name, fields, key, index)
        try:
            table = self.definition(name)
        except ObjectNotFound:
            lacking = [wanted.schema] if wanted.schema and not self.has_schema(wanted.schema) else []
            return [*map(self.ddl.create_schema, lacking), *self.ddl.create(wanted)]
        held = {column.name.casefold() for column in table.columns}
        new = [replace(column, nullable=True) for column in wanted.columns if column.name.casefold() not in held]
        return self.ddl.add_columns(table, new)

    def refill(self, name: str, lots: Iterable[pa.Table]) -> None:
        table = self._table(name)
        recording = self._recording(table)
        try:
            with table.transaction(writes=True) as cursor:
                if recording:
                    recording.empty(cursor)
                self._empty(cursor, table)
                for rows in lots:
                    table.insert(cursor, rows)
                    if recording:
                        recording.fill(rows)
        except Refused as refused:
            # The refusal may quote a masked value.
            field = f" for its {refused.refusal.field}" if refused.refusal.field else ""
            raise InvalidTask(f"{name} refuses a row that it took before{field}. Look for a new constraint.") from None

    def _recording(self, table: Table[Cursor]) -> Recording | None:
        return None

    def _empty(self, cursor: Any, table: Table[Cursor]) -> None:
        cursor.execute(f"DELETE FROM {table.sql}")

    def consume(self, source: Source, items: Iterable[Settled]) -> list[str]:
        table, (archive, errors) = self._work_table(source), places(source)
        for name in filter(None, (archive, errors)):
            if not self._existing(name):
                self.define([self.ddl.create_like(name, table.sql)])
        if errors:
            self.build(errors, [Field(name=ERROR_COLUMN)])
        return WorkTable(table, *(self._table(name) if name else None for name in (archive, errors))).settle(
            items, self._unread
        )

    def _with_items(self, source: Source, reading: Reading) -> Reading:
        if source.consume is None:
            return reading
        key, self._unread = self._work_table(source).key, reading.unread
        return replace(reading, batches=(with_items(batch, key) for batch in reading.batches))

    def _work_table(self, source: Source) -> Table[Cursor]:
        """Whatever would keep its rows from being moved whole is found out before any is processed."""
        table = self._table(source.object) if source.object else None
        if table is None or not table.key.names or not table.rolls_back:
            raise InvalidTask("source.consume needs a table with a primary key and transactions. Name one in object.")
        for target in filter(None, map(self._existing, filter(None, places(source)))):
            if target.sql == table.sql:
                raise InvalidTask(f"source.consume names {table.description.name} itself. Name another table.")
            held = {field.name.casefold() for field in target.description.fields if field.writable}
            if lacking := [field.name for field in table.description.fields if field.name.casefold() not in held]:
                raise InvalidTask(
                    f"source.consume moves rows to {target.description.name}, which cannot take their "
                    f"{', '.join(lacking)}. Add those columns, or name a table that does not exist yet."
                )
        return table

    def _existing(self, name: str) -> Table[Cursor] | None:
        try:
            return self._table(name)
        except ObjectNotFound:
            return None


class RestorableConnection(SqlConnection[Cursor], ABC):
    """Of a database that has transactions."""

    _keep: Keep | None = None

    @abstractmethod
    def _images(self, cursor: Cursor, table: Any) -> SqlImages: ...

    def keep_images(self, keep: Keep | None) -> None:
        self._keep = keep

    def images(self, name: str) -> SqlImages:
        table = self._table(name)
        with table.transaction(writes=False) as cursor:
            return self._images(cursor, table)

    def _recording(self, table: Table[Cursor]) -> Recording | None:
        return self._keep and Recording(lambda cursor: self._images(cursor, table), table.key, self._keep)
