"""Runs statements in a Snowflake session, and describes its tables."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from snowflake.connector import SnowflakeConnection
from snowflake.connector.constants import FIELD_ID_TO_NAME
from snowflake.connector.cursor import SnowflakeCursor

from syncline_common.specs import params
from syncline_common.specs.values import Scalar
from syncline_connectors.ddl import Ddl
from syncline_connectors.errors import ConnectorError, InvalidTask, TransientError
from syncline_connectors.fields import Field
from syncline_connectors.kit.names import quote, table_named
from syncline_connectors.shared import Shared
from syncline_connectors.sql.warehouse.driver import Relation, Row, keyed_description
from syncline_connectors.systems.snowflake import dialect
from syncline_connectors.systems.snowflake.client import Cursor, classed_errors, signed_in
from syncline_connectors.systems.snowflake.settings import SnowflakeSettings

_TABLES = (
    "SELECT table_schema, table_name, comment, table_schema = CURRENT_SCHEMA(), table_type "
    "FROM information_schema.tables WHERE table_schema <> 'INFORMATION_SCHEMA' ORDER BY 1, 2"
)
_TYPE = re.compile(r"(\w+)(?:\((\d+)(?:, ?(\d+))?\))?")
_STRUCTURED = re.compile(r"(ARRAY|OBJECT|MAP)\(")
"""Snowflake does not coerce JSON to these."""


class Snowflake:
    ddl: Ddl = dialect.SnowflakeDdl()
    given = "TABLE(FLATTEN(INPUT => PARSE_JSON(?))) AS given_row"
    like = r"LIKE ? ESCAPE '\\'"
    parsed = staticmethod(dialect.parsed)
    as_read = staticmethod(dialect.as_read)
    nanoseconds = staticmethod(dialect.nanoseconds)
    json_objection = staticmethod(dialect.json_objection)

    def __init__(self, settings: SnowflakeSettings, shared: Shared) -> None:
        self._settings, self._shared = settings, shared
        self._client: SnowflakeConnection | None = signed_in(settings)

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close(retry=False)

    def cell(self, place: int) -> str:
        return f"CAST(given_row.value[{place}] AS VARCHAR)"

    def deletion(self, table: str, given: str, same: str) -> str:
        return f"DELETE FROM {table} AS t USING {given} WHERE {same}"

    def statements(self, script: str) -> list[str]:
        for token in params.sql_tokens(script, backslashes=True):
            if token[0] == "/" and script.startswith("//", token.start()):
                raise InvalidTask("The SQL has a comment that starts with //. Start it with -- instead.")
            if token[0].startswith('"') and '\\"' in token[0]:
                raise InvalidTask('The SQL has a name with a backslash before a ". Use a view that renames it.')
        return params.statements(script, backslashes=True)

    def relations(self) -> list[Relation]:
        return [self._described(*table) for table in list(self.select(_TABLES))]

    def has_schema(self, name: str) -> bool:
        listed = "SELECT schema_name FROM information_schema.schemata"
        return self.ddl.new_name(name) in [schema for (schema,) in self.select(listed)]

    def relation(self, name: str) -> Relation:
        tables = list(map(tuple, self.select(_TABLES)))
        spellings = {table[1]: table for table in tables if table[3]}
        spellings |= {f"{table[0]}.{table[1]}": table for table in tables}
        return self._described(*table_named(name, spellings, f"The database {self._settings.database}"))

    def fields(self, select: str, values: Sequence[Scalar]) -> list[Field]:
        with self._cursor() as cursor:
            columns = cursor.describe(select, list(values)) or ()
        return [dialect.field_of(c.name, FIELD_ID_TO_NAME[c.type_code], c.precision or None, c.scale) for c in columns]

    def select(self, statement: str, values: Sequence[Scalar] = ()) -> Iterator[Row]:
        with self._cursor() as cursor:
            cursor.execute(statement, list(values))
            yield from iter(cursor.fetchone, None)

    def change(self, statement: str, values: Sequence[Scalar] = ()) -> int:
        with self._cursor() as cursor:
            cursor.execute(statement, list(values))
            counted = any(column.name.startswith("number of rows") for column in cursor.description or ())
            return (cursor.rowcount or 0) if counted else 0

    @contextmanager
    def transaction(self) -> Iterator[Callable[[str, Sequence[Scalar]], int]]:
        self.change("BEGIN TRANSACTION")
        try:
            yield self.change
            self.change("COMMIT")
        except BaseException:
            with suppress(ConnectorError):
                self.change("ROLLBACK")
            raise

    @contextmanager
    def _cursor(self) -> Iterator[SnowflakeCursor]:
        self._shared.check_lease()
        self._client = self._client or signed_in(self._settings)
        try:
            with classed_errors(self._settings), Cursor(self._client) as cursor:
                yield cursor
        except TransientError:
            self.close()
            raise

    def _listed(self, statement: str) -> list[dict[str, Any]]:
        with self._cursor() as cursor:
            cursor.execute(statement)
            return [dict(zip((c.name for c in cursor.description), row, strict=True)) for row in cursor.fetchall()]

    def _described(self, schema: str, name: str, comment: str | None, at_home: bool, kind: str) -> Relation:
        sql, fields, generated = f"{quote(schema)}.{quote(name)}", [], []
        for column in self._listed(f"DESCRIBE TABLE {sql}"):
            declared = _TYPE.match(column["type"])
            assert declared
            size, scale = (None if digits is None else int(digits) for digits in declared.groups()[1:])
            field = dialect.field_of(column["name"], declared[1], size, scale)
            generated += [field.name] if column["default"] else []
            more = {
                "description": column["comment"],
                "required": column["null?"] == "N" and not column["default"],
                "writable": field.writable and column["kind"] == "COLUMN" and not _STRUCTURED.match(column["type"]),
            }
            fields.append(field.model_copy(update=more))
        parts = [] if kind.endswith("VIEW") else self._listed(f"SHOW PRIMARY KEYS IN TABLE {sql}")
        key = sorted(parts, key=lambda part: part["key_sequence"])
        named = name if at_home else f"{schema}.{name}"
        description = keyed_description(named, comment, fields, [part["column_name"] for part in key], generated)
        return Relation(sql, description, kind.endswith("VIEW"))
