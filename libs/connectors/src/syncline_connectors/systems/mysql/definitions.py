"""Reads tables' definitions. information_schema garbles their SQL, so that comes from SHOW CREATE TABLE."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pymysql
from pymysql.constants import ER
from pymysql.cursors import Cursor

from syncline_connectors.definitions import MADE, ColumnDefinition, Constraint, ForeignKey, Numbering, TableDefinition
from syncline_connectors.fields import Field
from syncline_connectors.kit.sql_text import atoms, clauses, items_of, unquoted
from syncline_connectors.systems.mysql.catalog import about, rows_of
from syncline_connectors.systems.mysql.columns import traits, type_name
from syncline_connectors.systems.mysql.literals import literal, quote
from syncline_connectors.systems.mysql.session import Session

MARK = f"[{MADE}]"
"""At the end of a table's comment."""
_TABLES = """
    SELECT table_name, table_type = 'VIEW', IF(table_type = 'VIEW', '', table_comment), table_collation,
           create_options LIKE '%partitioned%'
    FROM information_schema.tables WHERE {where} AND table_type <> 'SEQUENCE' ORDER BY 1
"""
_COLUMNS = """
    SELECT table_name, column_name, column_type, collation_name, column_comment, is_nullable = 'YES', column_default,
           extra, generation_expression
    FROM information_schema.columns WHERE {where} ORDER BY ordinal_position
"""
_INDEXES = """
    SELECT table_name, index_name, non_unique,
           IF(sub_part IS NULL AND index_type IN ('BTREE', 'HASH'), column_name, NULL)
    FROM information_schema.statistics WHERE {where} ORDER BY index_name, seq_in_index
"""
_FOREIGN_KEYS = """
    SELECT table_name, constraint_name, column_name, referenced_table_schema, referenced_table_name,
           referenced_column_name
    FROM information_schema.key_column_usage WHERE {where} AND referenced_table_name IS NOT NULL
    ORDER BY constraint_name, ordinal_position
"""
_ACTIONS = """
    SELECT table_name, constraint_name, update_rule, delete_rule FROM information_schema.referential_constraints
    WHERE {constraints}
"""
_CHECKS = {
    "mysql": """
        SELECT table_name, constraint_name, check_clause FROM information_schema.table_constraints
        NATURAL JOIN information_schema.check_constraints WHERE {where} ORDER BY 2""",
    "mariadb": """
        SELECT table_name, constraint_name, check_clause FROM information_schema.check_constraints
        WHERE {constraints} ORDER BY 2""",
}
_TRIGGERS = "SELECT event_object_table, trigger_name FROM information_schema.triggers WHERE {triggers} ORDER BY 2"
_EXTRAS = """
    SELECT CONCAT('the ', LOWER(routine_type), ' ', routine_name) FROM information_schema.routines
    WHERE routine_schema = {0}
    UNION SELECT CONCAT('the event ', event_name) FROM information_schema.events WHERE event_schema = {0}
    UNION SELECT CONCAT('the sequence ', table_name) FROM information_schema.tables
    WHERE table_schema = {0} AND table_type = 'SEQUENCE' ORDER BY 1
"""
_CLAUSES = ("NOT", "NULL", "DEFAULT", "GENERATED", "ON", "AUTO_INCREMENT", "COMMENT", "CHECK", "INVISIBLE")
_ESCAPES = {"0": "\0", "n": "\n", "r": "\r"}


def definitions(cursor: Cursor, session: Session, schema: str, table: str | None = None) -> list[TableDefinition]:
    dialect, where = "mariadb" if session.is_mariadb else "mysql", about(schema, table)
    conditions = {
        "where": where,
        "constraints": where.replace("table_schema", "constraint_schema", 1),
        "triggers": f"event_object_schema = {literal(schema)}"
        + f" AND event_object_table = {literal(table)}" * bool(table),
    }
    found: list[dict[str, list[list[Any]]]] = []
    for select in (_COLUMNS, _INDEXES, _FOREIGN_KEYS, _ACTIONS, _CHECKS[dialect], _TRIGGERS):
        found.append(defaultdict(list))
        for name, *row in rows_of(cursor, select.format(**conditions)):
            found[-1][name].append(row)
    tables = []
    for name, is_view, comment, collation, partitioned in rows_of(cursor, _TABLES.format(where=where)):
        columns, indexes, keys, actions, checks, triggers = (rows[name] for rows in found)
        if not columns or table not in (None, name):
            continue
        in_json = {clause.replace('"', "`") for _, clause in checks}
        listed = TableDefinition(
            name if schema == session.database else f"{schema}.{name}",
            dialect,
            tuple(_column(f"json_valid({quote(row[0])})" in in_json, *row) for row in columns),
            "view" if is_view == "1" else "table",
            schema=None if schema == session.database else schema,
            constraints=(*_indexes(indexes), *(Constraint("check", check, sql=clause) for check, clause in checks)),
            foreign_keys=_foreign_keys(keys, actions, session.database),
            comment=(comment or "").removesuffix(MARK).rstrip() or None,
            options=f"COLLATE = {collation}" if collation else "",
            extras=(*(f"the trigger {each}" for (each,) in triggers), *["the partitioning"] * (partitioned == "1")),
            made=(comment or "").endswith(MARK),
        )
        if table and listed.kind == "table":
            listed = _as_shown(listed, _create_table(cursor, f"{quote(schema)}.{quote(name)}"))
        tables.append(listed)
    return tables


def extras(cursor: Cursor, schema: str) -> list[str]:
    return [text for (text,) in rows_of(cursor, _EXTRAS.format(literal(schema)))]


def has_schema(cursor: Cursor, name: str) -> bool:
    return bool(rows_of(cursor, f"SELECT 1 FROM information_schema.schemata WHERE schema_name = {literal(name)}"))


def names_taken(cursor: Cursor, schema: str, table: str, names: Collection[str]) -> list[str]:
    select = (
        f"SELECT constraint_name FROM information_schema.table_constraints WHERE {about(schema)} "
        f"AND table_name <> {literal(table)} AND constraint_type = 'CHECK' "
        f"AND constraint_name IN ({', '.join(map(literal, names))})"
    )
    return [name for (name,) in rows_of(cursor, select)]


def _column(is_json: bool, name: str, declared: str, collation: str | None, *row: Any) -> ColumnDefinition:
    comment, nullable, default, extra, expression = row
    base, counts = type_name(declared), "auto_increment" in extra
    required = nullable != "1" and default is None and not expression and not counts
    given = traits(declared, comment or "") | ({"kind": "json"} if is_json else {})
    return ColumnDefinition(
        Field(name=name, required=required, writable=not expression, **given),
        declared,
        nullable == "1",
        collation,
        default,
        expression or None,
        Numbering() if counts else None,
        base_type=base,
        labels=labels_of(declared),
    )


def labels_of(declared: str) -> tuple[str, ...]:
    if type_name(declared) not in ("enum", "set"):
        return ()
    quoted = [atom for atom, _ in atoms(declared.partition("(")[2][:-1], "mysql") if atom != ","]
    return tuple(re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), unquoted(each)) for each in quoted)


def _indexes(rows: list[list[Any]]) -> list[Constraint]:
    indexes = defaultdict(list)
    for index, non_unique, column in rows:
        indexes[index, non_unique].append(column)
    return [
        Constraint(
            "primary key" if index == "PRIMARY" else "unique index" if non_unique == "0" else "index",
            index,
            () if None in columns else tuple(columns),
        )
        for (index, non_unique), columns in indexes.items()
    ]


def _foreign_keys(rows: list[list[Any]], actions: list[list[Any]], database: str) -> tuple[ForeignKey, ...]:
    pairs, rules = defaultdict(list), {name: rest for name, *rest in actions}
    for name, column, schema, parent, theirs in rows:
        pairs[name, parent if schema == database else f"{schema}.{parent}"].append((column, theirs))
    return tuple(
        ForeignKey(name, tuple(own for own, _ in both), parent, tuple(its for _, its in both), *rules.get(name, ()))
        for (name, parent), both in pairs.items()
    )


def _create_table(cursor: Cursor, table: str) -> str | None:
    """None for a user who may read only some of its columns."""
    try:
        cursor.execute("SET sql_quote_show_create = 1")
        return str(rows_of(cursor, f"SHOW CREATE TABLE {table}")[0][1])
    except pymysql.MySQLError as error:
        if error.args[0] != ER.TABLEACCESS_DENIED_ERROR:
            raise
        return None


def _as_shown(table: TableDefinition, create_table: str | None) -> TableDefinition:
    if create_table is None:
        return replace(
            table,
            columns=tuple(replace(each, default=None, generated=None) for each in table.columns),
            constraints=tuple(each for each in table.constraints if each.columns),
            extras=(*table.extras, "the defaults and checks, which the channel's user may not see"),
        )
    items, options = items_of(create_table, "mysql")
    counter = re.match(r"ENGINE=\w+ AUTO_INCREMENT=(\d+)", options)
    columns, indexes = {each.name: each for each in table.columns}, {each.name: each for each in table.constraints}
    constraints = []
    for item in items:
        words = list(atoms(item, "mysql"))
        name, start = next(((unquoted(atom), at + len(atom)) for atom, at in words if atom[0] == "`"), ("PRIMARY", 11))
        first, rest = words[0][0], item[start:].strip()
        if first[0] == "`" and name in columns:
            columns[name] = _column_as_shown(columns[name], rest, int(counter[1]) - 1 if counter else None)
        elif first == "CONSTRAINT" and rest.startswith("CHECK"):
            constraints.append(Constraint("check", name, sql=rest))
        elif first != "CONSTRAINT" and name in indexes and first != "PERIOD":
            sort = f"{first} " if first in ("FULLTEXT", "SPATIAL", "VECTOR") else ""
            index = next(each for each in table.constraints if each.name == name and each.kind != "check")
            constraints.append(replace(index, sql=sort + rest))
    return replace(table, columns=tuple(columns.values()), constraints=tuple(constraints))


def _column_as_shown(column: ColumnDefinition, sql: str, last: int | None) -> ColumnDefinition:
    said = dict(clauses(sql, "mysql", _CLAUSES))
    options = [atom for atom, _ in atoms(sql, "mysql") if re.match(r"/\*!\d+ (SRID|INVISIBLE)|INVISIBLE$", atom)]
    options += [f"{keyword} {said[keyword]}" for keyword in ("ON", "CHECK") if keyword in said]
    if said.get("CHECK") == f"(json_valid({quote(column.name)}))":
        column, options = replace(column, type="json", collation=None), options[:-1]
    return replace(
        column,
        default=None if said.get("DEFAULT") == "NULL" else said.get("DEFAULT"),
        generated=f"GENERATED {said['GENERATED']}" if "GENERATED" in said else None,
        numbering=column.numbering and Numbering(last=last),
        options=" ".join(options),
    )
