"""An open SQLite channel."""

import re
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from syncline_common.specs.destination import Destination
from syncline_common.specs.params import NO_PARAMS, Params
from syncline_connectors.definitions import TableDefinition
from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description
from syncline_connectors.kit.names import quote, require_distinct
from syncline_connectors.kit.records.batches import guarded
from syncline_connectors.kit.records.links import LinkKey
from syncline_connectors.protocol import Reading, ReadRequest, Writer
from syncline_connectors.shared import Shared
from syncline_connectors.sql.connection import RestorableConnection
from syncline_connectors.sql.selection import bare_query
from syncline_connectors.sql.triggers import may_change
from syncline_connectors.sql.writer import SqlWriter
from syncline_connectors.systems.sqlite.binding import through_function, whole_statements, with_marks
from syncline_connectors.systems.sqlite.catalog import describe, table_called, table_names
from syncline_connectors.systems.sqlite.copies import signature
from syncline_connectors.systems.sqlite.database import classed_errors, open_database
from syncline_connectors.systems.sqlite.ddl import SqliteDdl
from syncline_connectors.systems.sqlite.definitions import definition
from syncline_connectors.systems.sqlite.images import SqliteImages
from syncline_connectors.systems.sqlite.reading import read
from syncline_connectors.systems.sqlite.writing import SqliteTable

_QUERY_VIEW = "syncline_query"
Told = TypeVar("Told")


class SqliteConnection(RestorableConnection[sqlite3.Connection]):
    ddl = SqliteDdl()
    _signed: dict[str, str] | None = None

    def __init__(self, path: Path, shared: Shared) -> None:
        self._path, self._shared = path, shared
        self._database = open_database(path)

    def close(self) -> None:
        self._database.close()

    def test(self) -> None:
        open_database(self._path).close()

    def objects(self) -> list[Description]:
        return self._of_each_table(describe)

    def definitions(self) -> list[TableDefinition]:
        return self._of_each_table(definition)

    def definition(self, name: str) -> TableDefinition:
        with classed_errors(self._path):
            return definition(self._database, table_called(self._database, name, self._path.name))

    def _of_each_table(self, tell: Callable[[sqlite3.Connection, str], Told]) -> list[Told]:
        described = []
        with classed_errors(self._path):
            names = table_names(self._database)
        for name in names:
            # SQLite keeps views whose tables are gone, and virtual tables whose module is not loaded.
            with suppress(InvalidTask), classed_errors(self._path):
                described.append(tell(self._database, name))
        return described

    @contextmanager
    def read(self, request: ReadRequest) -> Iterator[Reading]:
        source = request.source
        with self._read_only(source.query, request.params) as database:
            with classed_errors(self._path):
                table = table_called(database, source.object, self._path.name) if source.object else _QUERY_VIEW
                description = describe(database, table).model_copy(update={} if source.object else {"name": "query"})
                reading = self._with_items(source, read(database, quote(table), description, request))
                if self._signed is not None and source.object:
                    self._signed[source.object] = signature(database, table)  # within the read's transaction
            with guarded(reading, classed_errors(self._path)) as classed:
                yield classed

    def sign_reads(self) -> Mapping[str, str]:
        self._signed = {}
        return self._signed

    def table_signatures(self, names: Sequence[str]) -> dict[str, str]:
        signed = {}
        for name in names:
            with suppress(InvalidTask), classed_errors(self._path):
                signed[name] = signature(self._database, name)
        return signed

    @contextmanager
    def unchecked(self, name: str) -> Iterator[None]:
        self._database.execute("PRAGMA foreign_keys = OFF")
        try:
            yield
        finally:
            self._database.execute("PRAGMA foreign_keys = ON")

    def has_trigger_for(self, name: str, field: str) -> bool:
        """Here a trigger can change a value only by an UPDATE of its own table."""
        with classed_errors(self._path):
            listed = "SELECT tbl_name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE"
            triggers = self._database.execute(listed, [name]).fetchall()
        updates = (re.search(rf"(?is)\bupdate\s+\W?{re.escape(table)}\b(.*)", sql) for table, sql in triggers)
        return may_change([update[1] for update in updates if update], field)

    def first_row(self, query: str, params: Params = NO_PARAMS) -> dict[str, Any] | None:
        with self._read_only(query, params) as database, classed_errors(self._path):
            cursor = database.execute(f"SELECT * FROM {_QUERY_VIEW}")
            row = cursor.fetchone()
            return None if row is None else dict(zip((column[0] for column in cursor.description), row, strict=True))

    def execute(self, script: str, params: Params = NO_PARAMS) -> int:
        with closing(open_database(self._path)) as database, classed_errors(self._path):
            database.execute("BEGIN IMMEDIATE")
            for statement in whole_statements(script):
                database.execute(*with_marks(statement, params)).fetchall()
            self._shared.check_lease()
            database.commit()
            return database.total_changes

    @contextmanager
    def writer(self, destination: Destination, match: Sequence[str]) -> Iterator[Writer]:
        table = self._table(destination.object)
        name = table.description.name
        if table.is_view and destination.action != "link":
            raise InvalidTask(f'"{name}" is a view, and SQLite confirms no write to one. Name its table instead.')
        with classed_errors(self._path):
            table = table.keyed(LinkKey(table.description, match))
        yield SqlWriter(table, recording=self._recording(table))

    def _images(self, cursor: sqlite3.Connection, table: SqliteTable) -> SqliteImages:
        return SqliteImages(cursor, table)

    def _table(self, name: str) -> SqliteTable:
        with classed_errors(self._path):
            return SqliteTable.named(self._database, self._path, self._shared, name)

    def has_schema(self, name: str) -> bool:
        return True

    def names_taken(self, table: TableDefinition, names: Collection[str]) -> Collection[str]:
        taken = "SELECT 1 FROM sqlite_master WHERE name = ? COLLATE NOCASE AND tbl_name <> ? COLLATE NOCASE"
        with classed_errors(self._path):
            return [name for name in names if self._database.execute(taken, [name, table.name]).fetchall()]

    def define(self, statements: Iterable[str]) -> None:
        """A table that is made anew must neither take its children's rows with it, nor lose its triggers."""
        triggers = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"
        with closing(open_database(self._path)) as database, classed_errors(self._path), database:
            database.execute("PRAGMA foreign_keys = OFF")
            database.execute("BEGIN IMMEDIATE")
            before = dict(database.execute(triggers))
            for statement in statements:
                database.execute(statement)
            for name in before.keys() - dict(database.execute(triggers)).keys():
                database.execute(before[name])
            self._shared.check_lease()
        # A connection learns of another's change with its next query, but a pragma is none.
        with classed_errors(self._path):
            self._database.execute("SELECT count(*) FROM sqlite_master").fetchall()

    @contextmanager
    def _read_only(self, query: str | None, params: Params) -> Iterator[sqlite3.Connection]:
        """A query becomes a temporary view: that admits only a SELECT, and tells its columns' declared types."""
        with closing(open_database(self._path)) as database:
            if query is not None:
                try:
                    with classed_errors(self._path):
                        select = through_function(database, bare_query(query), params)
                        database.execute(f"CREATE TEMP VIEW {_QUERY_VIEW} AS {select}")
                        names = [field.name for field in describe(database, _QUERY_VIEW).fields]
                except InvalidTask as error:
                    raise InvalidTask(f"{error}. The query must be one SELECT that SQLite can run.") from None
                # A view renames the second `id` to `id:1`.
                require_distinct([name.removesuffix(":1") for name in names])
            database.execute("PRAGMA query_only = ON")
            yield database
