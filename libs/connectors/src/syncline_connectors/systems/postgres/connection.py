"""An open PostgreSQL channel."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from syncline_common.specs.destination import Action, Destination
from syncline_common.specs.params import NO_PARAMS, Params, statements
from syncline_connectors.capabilities import Horizon
from syncline_connectors.definitions import SharedObject, TableDefinition
from syncline_connectors.errors import InvalidTask, ObjectNotFound
from syncline_connectors.fields import Description
from syncline_connectors.kit.names import quote
from syncline_connectors.kit.records.batches import guarded
from syncline_connectors.kit.records.links import LinkKey
from syncline_connectors.protocol import Reading, ReadRequest, Writer
from syncline_connectors.shared import Shared
from syncline_connectors.sql.connection import RestorableConnection
from syncline_connectors.sql.triggers import may_change
from syncline_connectors.sql.writer import SqlWriter
from syncline_connectors.systems.postgres import copies
from syncline_connectors.systems.postgres.binding import numbered
from syncline_connectors.systems.postgres.catalog import (
    Relation,
    all_relations,
    query_relation,
    relation_named,
    table_called,
)
from syncline_connectors.systems.postgres.ddl import PostgresDdl
from syncline_connectors.systems.postgres.definitions import WITHOUT_SEARCH_PATH, definitions, extras, names_taken
from syncline_connectors.systems.postgres.images import PostgresImages
from syncline_connectors.systems.postgres.log import PostgresLog
from syncline_connectors.systems.postgres.reading import ceiling, read
from syncline_connectors.systems.postgres.session import Cursor, Session
from syncline_connectors.systems.postgres.settings import PostgresSettings
from syncline_connectors.systems.postgres.shared_objects import shared_objects
from syncline_connectors.systems.postgres.transactions import open_transactions
from syncline_connectors.systems.postgres.writing import PostgresTable

_PRIVILEGES = {"create": ["INSERT"], "upsert": ["INSERT", "UPDATE"], "update": ["UPDATE"], "delete": ["DELETE"]}
_PRIVILEGES["sync"] = _PRIVILEGES["upsert"]


class PostgresConnection(RestorableConnection[Cursor], PostgresLog):
    ddl = PostgresDdl()
    _signed: dict[str, str] | None = None

    def __init__(self, settings: PostgresSettings, shared: Shared) -> None:
        self._settings, self._shared = settings, shared
        self._session = Session(settings, shared)

    def close(self) -> None:
        self._session.close()

    def test(self) -> None:
        with self._session.transaction() as cursor:
            cursor.execute("SELECT 1")

    def objects(self) -> list[Description]:
        with self._session.transaction() as cursor:
            return [relation.description for relation in all_relations(cursor)]

    def definitions(self) -> list[TableDefinition]:
        with self._session.transaction() as cursor:
            return definitions(cursor)

    def definition(self, name: str) -> TableDefinition:
        with self._session.transaction() as cursor:
            found = definitions(cursor, table_called(cursor, name, self._session.name)[0])
        if not found:
            raise ObjectNotFound(f'{self._session.name} has no table "{name}" any more.')
        return found[0]

    def extras(self) -> list[str]:
        with self._session.transaction() as cursor:
            return extras(cursor)

    @contextmanager
    def read(self, request: ReadRequest) -> Iterator[Reading]:
        """On a connection of its own, because COPY takes one up until its last row. A read by key is too short
        for that to pay.
        """
        opened = nullcontext(self._session) if request.keys else closing(Session(self._settings, self._shared))
        signs, name = self._signed is not None, request.source.object
        with opened as session, session.transaction(snapshot=signs) as cursor:
            if self._signed is not None and name:
                self._signed |= copies.signatures_within(cursor, [name])
            reading = self._with_items(request.source, read(cursor, self._relation(cursor, request), request))
            with guarded(reading, session.classed_errors()) as classed:
                yield classed

    def sign_reads(self) -> Mapping[str, str]:
        self._signed = {}
        return self._signed

    def table_signatures(self, names: Sequence[str]) -> dict[str, str]:
        return copies.signatures(self._session, names)

    def unchecked(self, name: str) -> AbstractContextManager[None]:
        return copies.without_foreign_keys(self._session, self._table(name).sql)

    def has_trigger_for(self, name: str, field: str) -> bool:
        # The bits stand for ROW and BEFORE, and for INSERT or UPDATE.
        rewriting = (
            "SELECT prosrc FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid "
            "WHERE tgrelid = $1::regclass AND tgtype & 3 = 3 AND tgtype & 20 > 0"
        )
        table = self._table(name).sql
        with self._session.transaction() as cursor:
            return may_change([code for (code,) in cursor.execute(rewriting, [table]).fetchall()], field)

    def horizon(self, request: ReadRequest, known: Collection[str]) -> Horizon:
        with self._session.transaction() as cursor:
            highest = ceiling(cursor, self._relation(cursor, request), request)
            return Horizon(highest, open_transactions(cursor, known))

    def first_row(self, query: str, params: Params = NO_PARAMS) -> dict[str, Any] | None:
        with self._session.transaction() as cursor:
            relation = query_relation(cursor, query, params)
            row = cursor.execute(f"SELECT * FROM {relation.sql} t LIMIT 1").fetchone()
            return None if row is None else dict(zip(relation.columns, row, strict=True))

    def execute(self, script: str, params: Params = NO_PARAMS) -> int:
        changed = 0
        with self._session.transaction(writes=True) as cursor:
            for statement in statements(script):
                cursor.execute(*numbered(statement, params))
                if (cursor.statusmessage or "").startswith(("INSERT", "UPDATE", "DELETE", "MERGE")):
                    changed += cursor.rowcount
        return changed

    @contextmanager
    def writer(self, destination: Destination, match: Sequence[str]) -> Iterator[Writer]:
        with self._session.transaction() as cursor:
            relation = relation_named(cursor, destination.object, self._session.name)
            _require_privileges(cursor, relation, destination.action, self._session.name)
        if destination.create_table:
            relation = relation.taking_identities(match)
        table = PostgresTable(self._session, relation, LinkKey(relation.description, match))
        yield SqlWriter(table, recording=self._recording(table))

    def _relation(self, cursor: Cursor, request: ReadRequest) -> Relation:
        if request.source.object is None:
            return query_relation(cursor, request.source.query or "", request.params)
        relation = relation_named(cursor, request.source.object, self._session.name)
        return replace(relation, sql=f"ONLY {relation.sql}") if request.source.only else relation

    def _images(self, cursor: Cursor, table: PostgresTable) -> PostgresImages:
        return PostgresImages(cursor, table)

    def _table(self, name: str) -> PostgresTable:
        with self._session.transaction() as cursor:
            relation = relation_named(cursor, name, self._session.name)
        return PostgresTable(self._session, relation, LinkKey(relation.description, []))

    def schema_for(self, name: str | None) -> str | None:
        with self._session.transaction() as cursor:
            ((spelled,),) = cursor.execute("SELECT quote_ident(coalesce($1, current_schema(), 'public'))", [name])
        return str(spelled)

    def has_schema(self, name: str) -> bool:
        with self._session.transaction() as cursor:
            return bool(cursor.execute("SELECT 1 FROM pg_namespace WHERE nspname = $1", [name]).fetchall())

    def shared_objects(self, names: Collection[str]) -> Mapping[str, SharedObject]:
        with self._session.transaction() as cursor:
            cursor.execute(WITHOUT_SEARCH_PATH)
            return shared_objects(cursor, names, positions=True)

    def names_taken(self, table: TableDefinition, names: Collection[str]) -> Collection[str]:
        with self._session.transaction() as cursor:
            return names_taken(cursor, table, names)

    def define(self, statements: Iterable[str]) -> None:
        with self._session.transaction(writes=True) as cursor:
            cursor.execute("SET LOCAL standard_conforming_strings = on")
            for statement in statements:
                cursor.execute(statement)


def _require_privileges(cursor: Cursor, relation: Relation, action: Action, database: str) -> None:
    """Found out now, a missing privilege stops the run before its first write rather than halfway."""
    for privilege in ("SELECT", *_PRIVILEGES.get(action, [])):
        check = "has_table_privilege" if privilege == "DELETE" else "has_any_column_privilege"
        ((user, granted),) = cursor.execute(f"SELECT current_user, {check}($1, $2)", [relation.sql, privilege])
        if not granted:
            raise InvalidTask(
                f'{database}: the action "{action}" needs a privilege that the user lacks. '
                f"Run: GRANT {privilege} ON {relation.sql} TO {quote(user)}"
            )
