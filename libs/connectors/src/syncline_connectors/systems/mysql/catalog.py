"""Describes tables and views from information_schema, and queries from their result's columns."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import pymysql
from pymysql.constants import ER, FLAG
from pymysql.constants import FIELD_TYPE as TYPE
from pymysql.cursors import Cursor

from syncline_connectors.errors import InvalidTask
from syncline_connectors.fields import Description, Field
from syncline_connectors.kit.names import field_named, table_named
from syncline_connectors.sql.selection import bare_query
from syncline_connectors.systems.mysql.columns import Column, traits, type_name
from syncline_connectors.systems.mysql.errors import reason_of
from syncline_connectors.systems.mysql.literals import literal, quote
from syncline_connectors.systems.mysql.session import Session

_NAMES = "SELECT table_name FROM information_schema.tables WHERE {} ORDER BY 1"
_TABLES = """
    SELECT table_name, IF(table_type = 'VIEW', '', table_comment), COALESCE(transactions, 'YES')
    FROM information_schema.tables LEFT JOIN information_schema.engines USING (engine) WHERE {} ORDER BY 1
"""
_COLUMNS = """
    SELECT table_name, column_name, column_type, collation_name, column_comment, is_nullable, column_default, extra
    FROM information_schema.columns WHERE {} ORDER BY ordinal_position
"""
_UNIQUE = """
    SELECT table_name, index_name, column_name FROM information_schema.statistics
    WHERE {} AND non_unique = 0 ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index
"""
_FOREIGN_KEYS = """
    SELECT table_name, constraint_name, MIN(column_name) FROM information_schema.key_column_usage
    WHERE {} AND referenced_table_name IS NOT NULL GROUP BY table_name, constraint_name HAVING COUNT(*) = 1
"""
_CHECKS = """
    SELECT table_name, constraint_name, check_clause
    FROM information_schema.table_constraints NATURAL JOIN information_schema.check_constraints WHERE {}
"""
_RESULT_TYPES = {
    **dict.fromkeys((TYPE.TINY, TYPE.SHORT, TYPE.INT24, TYPE.LONG, TYPE.LONGLONG, TYPE.YEAR), "bigint"),
    **dict.fromkeys((TYPE.DECIMAL, TYPE.NEWDECIMAL), "decimal"),
    TYPE.FLOAT: "float",
    TYPE.DOUBLE: "double",
    TYPE.DATE: "date",
    TYPE.TIME: "time(6)",
    TYPE.DATETIME: "datetime(6)",
    TYPE.TIMESTAMP: "timestamp(6)",
    TYPE.JSON: "json",
    TYPE.NULL: "text",
}
_BINARY_CHARSET = 63


@dataclass(frozen=True)
class Relation:
    sql: str
    """What follows FROM."""
    description: Description
    columns: dict[str, Column]
    rolls_back: bool = True
    counter: str | None = None
    """The AUTO_INCREMENT column."""
    constrained: dict[str, str] = field(default_factory=dict)
    """Each column by its own name, and by that of every constraint on it alone."""

    def column(self, name: str) -> Column:
        return self.columns.get(name) or self.columns[field_named(name, self.description).name]


def all_relations(cursor: Cursor, session: Session) -> list[Relation]:
    return _relations(cursor, session, session.database)


def relation_named(cursor: Cursor, session: Session, name: str) -> Relation:
    found = _relations(cursor, session, *table_called(cursor, session, name))
    if not found:
        raise InvalidTask(f'{session.name} shows no column of "{name}". If it is a view, check that it still works.')
    return found[0]


def table_called(cursor: Cursor, session: Session, name: str) -> tuple[str, str]:
    """Its database and its name. A name with a dot is one in another database, unless the channel's own has such a
    table. Only a name that is not spelled exactly takes a list of all tables.
    """
    for schema, table in [(session.database, name), *([name.split(".", 1)] if "." in name else [])]:
        if [table] in rows_of(cursor, _NAMES.format(about(schema, table))):
            return schema, table
    tables: dict[str, tuple[str, str]] = {}
    for schema in dict.fromkeys([name.partition(".")[0] if "." in name else session.database, session.database]):
        prefix = f"{schema}." if name.startswith(f"{schema}.") else ""
        tables |= {prefix + table: (schema, table) for (table,) in rows_of(cursor, _NAMES.format(about(schema)))}
    return table_named(name, tables, session.name)


def about(schema: str, table: str | None = None) -> str:
    """A condition on information_schema."""
    return f"table_schema = {literal(schema)}" + (f" AND table_name = {literal(table)}" if table else "")


def query_relation(cursor: Cursor, query: str) -> Relation:
    """Only a SELECT can stand in brackets, and LIMIT 0 keeps it from running."""
    sql = f"({bare_query(query)})"
    try:
        cursor.execute(f"SELECT * FROM {sql} t LIMIT 0")
    except pymysql.MySQLError as error:
        if error.args[0] not in (ER.PARSE_ERROR, ER.DUP_FIELDNAME):
            raise
        raise InvalidTask(f"The query must be one SELECT, with a name for each column: {reason_of(error)}.") from None
    # The public description leaves out what tells text from binary data, and signed from unsigned.
    columns = {each.name: _column(each.name, _declared(each)) for each in cursor._result.fields}  # type: ignore[attr-defined]
    return Relation(sql, Description(name="query", fields=[column.field for column in columns.values()]), columns)


def _declared(result: Any) -> str:
    if result.type_code == TYPE.BIT:
        return f"bit({result.length})"
    if (result.type_code, result.length) == (TYPE.TINY, 1):
        return "tinyint(1)"
    name = _RESULT_TYPES.get(result.type_code, "blob" if result.charsetnr == _BINARY_CHARSET else "text")
    return f"{name} unsigned" if name == "bigint" and result.flags & FLAG.UNSIGNED else name


def _column(name: str, declared: str, collation: str | None = None, comment: str = "", **attributes: Any) -> Column:
    return Column(Field(name=name, **(traits(declared, comment) | attributes)), type_name(declared), collation)


def rows_of(cursor: Cursor, select: str) -> list[list[Any]]:
    cursor.execute(select)
    return [[value.decode() if isinstance(value, bytes) else value for value in row] for row in cursor.fetchall()]


def _relations(cursor: Cursor, session: Session, schema: str, table: str | None = None) -> list[Relation]:
    where = about(schema, table)
    found: list[dict[str, list[list[Any]]]] = []
    for select in (_COLUMNS, _UNIQUE, _FOREIGN_KEYS, _CHECKS):
        found.append(defaultdict(list))
        for name, *row in rows_of(cursor, select.format(where)):
            found[-1][name].append(row)
    prefix = "" if schema == session.database else f"{schema}."
    return [
        _relation(
            f"{quote(schema)}.{quote(name)}",
            Description(name=prefix + name, description=comment or None, fields=[]),
            transactions == "YES",
            *(rows[name] for rows in found),
        )
        for name, comment, transactions in rows_of(cursor, _TABLES.format(where))
        if name in found[0] and table in (None, name)
    ]


def _relation(sql: str, bare: Description, rolls_back: bool, *listed: list[list[Any]]) -> Relation:
    attributes, indexed, foreign_keys, checks = listed
    # MariaDB spells a check's names as the session's mode would.
    checks = [[check, clause.replace('"', "`")] for check, clause in checks]
    columns, counter = {}, None
    for name, declared, collation, comment, nullable, default, extra in attributes:
        computed = bool(re.search(r"(VIRTUAL|STORED) GENERATED", extra))
        counter = name if "auto_increment" in extra else counter
        # MariaDB's JSON is text with this check.
        is_json = any(clause == f"json_valid({quote(name)})" for _, clause in checks)
        columns[name] = _column(
            name,
            declared,
            collation,
            comment or "",
            required=nullable == "NO" and default is None and not computed and counter != name,
            writable=not computed,
            **({"kind": "json"} if is_json else {}),
        )
    indexes = defaultdict(list)
    for index, name in indexed:
        indexes[index].append(name)
    used = {check: [name for name in columns if quote(name) in clause] for check, clause in checks}
    constrained = {constraint: names[0] for constraint, names in (indexes | used).items() if len(names) == 1}
    unique = dict.fromkeys(tuple(names) for names in indexes.values() if None not in names)
    description = bare.model_copy(
        update={
            "fields": [column.field for column in columns.values()],
            "primary_key": indexes.get("PRIMARY", []),
            "unique": list(map(list, unique)),
        }
    )
    blamed = {name: name for name in columns} | dict(map(tuple, foreign_keys)) | constrained
    return Relation(sql, description, columns, rolls_back, counter, blamed)
