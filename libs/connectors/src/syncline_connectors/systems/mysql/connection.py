"""An open MySQL or MariaDB channel."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from typing import Any

from pymysql.cursors import Cursor

from syncline_common.specs import params as parameters
from syncline_common.specs.destination import Destination
from syncline_common.specs.params import NO_PARAMS, Params
from syncline_connectors.capabilities import Horizon
from syncline_connectors.definitions import TableDefinition
from syncline_connectors.errors import InvalidTask, ObjectNotFound, TransientError
from syncline_connectors.fields import Description, Kind
from syncline_connectors.kit.records.batches import guarded
from syncline_connectors.kit.records.links import LinkKey
from syncline_connectors.protocol import Reading, ReadRequest, Writer
from syncline_connectors.shared import Shared
from syncline_connectors.sql.connection import RestorableConnection
from syncline_connectors.sql.triggers import may_change
from syncline_connectors.sql.writer import SqlWriter
from syncline_connectors.systems.mysql.catalog import (
    Relation,
    all_relations,
    query_relation,
    relation_named,
    table_called,
)
from syncline_connectors.systems.mysql.copies import signature
from syncline_connectors.systems.mysql.ddl import MysqlDdl
from syncline_connectors.systems.mysql.definitions import definitions, extras, has_schema, names_taken
from syncline_connectors.systems.mysql.images import MysqlImages
from syncline_connectors.systems.mysql.literals import literal
from syncline_connectors.systems.mysql.log import MysqlLog
from syncline_connectors.systems.mysql.reading import ceiling, read, to_batch
from syncline_connectors.systems.mysql.session import Session
from syncline_connectors.systems.mysql.settings import MysqlSettings
from syncline_connectors.systems.mysql.transactions import open_transactions
from syncline_connectors.systems.mysql.writing import MysqlTable

_NUMBERS: dict[Kind, type] = {"integer": int, "boolean": int, "decimal": Decimal}


class MysqlConnection(RestorableConnection[Cursor], MysqlLog):
    _signed: dict[str, str] | None = None

    def __init__(self, settings: MysqlSettings, shared: Shared) -> None:
        self._settings, self._shared = settings, shared
        self._session = Session(settings, shared)
        self.ddl = MysqlDdl(self._session.is_mariadb)

    def close(self) -> None:
        self._session.close()

    def test(self) -> None:
        with self._session.transaction() as cursor:
            cursor.execute("SELECT 1")

    def objects(self) -> list[Description]:
        with self._session.transaction() as cursor:
            return [relation.description for relation in all_relations(cursor, self._session)]

    def definitions(self) -> list[TableDefinition]:
        with self._session.transaction() as cursor:
            return definitions(cursor, self._session, self._session.database)

    def definition(self, name: str) -> TableDefinition:
        with self._session.transaction() as cursor:
            found = definitions(cursor, self._session, *table_called(cursor, self._session, name))
        if not found:
            raise ObjectNotFound(f'{self._session.name} shows no column of "{name}".')
        return found[0]

    def extras(self) -> list[str]:
        with self._session.transaction() as cursor:
            return extras(cursor, self._session.database)

    @contextmanager
    def read(self, request: ReadRequest) -> Iterator[Reading]:
        with self._apart() as (session, cursor):
            relation = _relation(session, cursor, request)
            if self._signed is not None and request.source.object and relation.rolls_back:
                for statement in (
                    "COMMIT",
                    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
                    "START TRANSACTION READ ONLY",
                ):
                    cursor.execute(statement)
                self._signed[request.source.object] = signature(cursor, relation)
            reading = self._with_items(request.source, read(session, cursor, relation, request))
            with guarded(reading, session.classed_errors()) as classed:
                yield classed

    def sign_reads(self) -> Mapping[str, str]:
        self._signed = {}
        return self._signed

    def table_signatures(self, names: Sequence[str]) -> dict[str, str]:
        signed = {}
        with closing(Session(self._settings, self._shared, for_users_sql=True)) as session:
            with session.transaction() as cursor:
                cursor.execute("SET SESSION lock_wait_timeout = 1")
                listed = {each.description.name: each for each in (all_relations(cursor, session) if names[1:] else ())}
            for name in names:
                with suppress(InvalidTask, ObjectNotFound, TransientError), session.transaction() as cursor:
                    signed[name] = signature(cursor, listed.get(name) or relation_named(cursor, session, name))
        return signed

    @contextmanager
    def unchecked(self, name: str) -> Iterator[None]:
        with self._session.transaction() as cursor:
            cursor.execute("SET SESSION foreign_key_checks = 0")
        try:
            yield
        finally:
            with self._session.transaction() as cursor:
                cursor.execute("SET SESSION foreign_key_checks = 1")

    def has_trigger_for(self, name: str, field: str) -> bool:
        with self._session.transaction() as cursor:
            cursor.execute(
                "SELECT action_statement FROM information_schema.triggers "
                "WHERE event_object_schema = %s AND event_object_table = %s "
                "AND action_timing = 'BEFORE' AND event_manipulation <> 'DELETE'",
                table_called(cursor, self._session, name)[:2],
            )
            codes = [code for (code,) in cursor.fetchall()]
        return may_change([code.decode() if isinstance(code, bytes) else code or "" for code in codes], field)

    def horizon(self, request: ReadRequest, known: Collection[str]) -> Horizon:
        with self._apart() as (session, cursor):
            highest = ceiling(cursor, _relation(session, cursor, request), request)
        with self._apart() as (_, cursor):
            return Horizon(highest, open_transactions(cursor))

    def first_row(self, query: str, params: Params = NO_PARAMS) -> dict[str, Any] | None:
        with self._apart() as (_, cursor):
            relation = query_relation(cursor, _bound(query, params))
            columns = list(relation.columns.values())
            # MariaDB ignores ORDER BY in a subquery, but not in brackets around the whole statement.
            cursor.execute("SET sql_select_limit = 1")
            cursor.execute(relation.sql)
            rows = to_batch(cursor.fetchall()[:1], columns, "query").rows.to_pylist()
        for column in columns if rows else ():
            name, number = column.field.name, _NUMBERS.get(column.field.kind)
            if number and rows[0][name] is not None:
                rows[0][name] = number(rows[0][name])
        return rows[0] if rows else None

    def execute(self, script: str, params: Params = NO_PARAMS) -> int:
        with self._apart(writes=True) as (_, cursor):
            changed = 0
            for statement in parameters.statements(script, backslashes=True):
                count = cursor.execute(_bound(statement, params))
                changed += 0 if cursor.description else count
            return changed

    @contextmanager
    def writer(self, destination: Destination, match: Sequence[str]) -> Iterator[Writer]:
        table = self._table(destination.object)
        table = table.keyed(LinkKey(table.description, match))
        yield SqlWriter(table, recording=self._recording(table))

    def _images(self, cursor: Cursor, table: MysqlTable) -> MysqlImages:
        return MysqlImages(cursor, table)

    def _table(self, name: str) -> MysqlTable:
        with self._session.transaction() as cursor:
            relation = relation_named(cursor, self._session, name)
        return MysqlTable(self._session, relation, LinkKey(relation.description, []))

    def has_schema(self, name: str) -> bool:
        with self._session.transaction() as cursor:
            return has_schema(cursor, name)

    def names_taken(self, table: TableDefinition, names: Collection[str]) -> Collection[str]:
        """Only MySQL's checks share their names with other tables'."""
        if self._session.is_mariadb or not any(each.kind == "check" for each in table.constraints):
            return ()
        with self._session.transaction() as cursor:
            return names_taken(cursor, table.schema or self._session.database, table.bare_name, names)

    def define(self, statements: Iterable[str]) -> None:
        """On a connection of its own, whose locks and settings end with it."""
        with closing(Session(self._settings, self._shared)) as session, session.transaction(writes=True) as cursor:
            for statement in statements:
                self._shared.check_lease()
                cursor.execute(statement)

    @contextmanager
    def _apart(self, *, writes: bool = False) -> Iterator[tuple[Session, Cursor]]:
        """A connection of its own: a stream takes one up, and a user's SQL may change its settings."""
        session = Session(self._settings, self._shared, for_users_sql=True)
        with closing(session), session.transaction(writes=writes) as cursor:
            yield session, cursor


def _relation(session: Session, cursor: Cursor, request: ReadRequest) -> Relation:
    if request.source.object is None:
        return query_relation(cursor, _bound(request.source.query or "", request.params))
    return relation_named(cursor, session, request.source.object)


def _bound(statement: str, params: Params) -> str:
    """The driver has no bound parameters, so each value is spelled as a literal."""
    return parameters.sql(statement, params, lambda _, value: f" {literal(value)} ", backslashes=True)[0]
