"""Reads a table's definition from SQLite's pragmas and, for what they do not tell, from its CREATE TABLE."""

import re
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from syncline_connectors.definitions import MADE, ColumnDefinition, Constraint, ForeignKey, Numbering, TableDefinition
from syncline_connectors.fields import Field
from syncline_connectors.kit.sql_text import atoms, clauses, is_comment, items_of, unquoted
from syncline_connectors.systems.sqlite.catalog import definition_of, describe

MARK = f"/* {MADE} */"
"""Anywhere in a table's CREATE TABLE."""
_OF_TABLE = ("CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN")
_CLAUSES = (*_OF_TABLE, "NOT", "NULL", "DEFAULT", "COLLATE", "REFERENCES", "GENERATED", "AS", "DEFERRABLE", "ON")
_AUTOINCREMENT = re.compile(r"AUTOINCREMENT|\(.*\sAUTOINCREMENT\s*\)", re.IGNORECASE | re.DOTALL)
Said = list[tuple[str, str]]


def definition(database: sqlite3.Connection, table: str) -> TableDefinition:
    described, sql = describe(database, table), definition_of(database, table)
    is_plain = bool(re.match(r"CREATE\s+TABLE", sql, re.IGNORECASE))
    items, options = items_of(sql, "sqlite") if is_plain else ([], "")
    parsed = {item: clauses(item, "sqlite", _CLAUSES) for item in items}
    said = {_first_name(each[0][1]).casefold(): each for each in parsed.values() if each[0][1]}
    not_null = {name for (name,) in database.execute('SELECT name FROM pragma_table_xinfo(?) WHERE "notnull"', [table])}
    columns = [_column(each, said.get(each.name.casefold(), []), each.name in not_null) for each in described.fields]
    key, constraints = tuple(described.primary_key), list(_indexes(database, table))
    if key:
        constraints.insert(0, Constraint("primary key", f"{table}_pkey", key))
    if len(key) == 1 and "WITHOUT" not in options.upper():
        counts = any(_AUTOINCREMENT.fullmatch(atom) for item in items for atom, _ in atoms(item, "sqlite"))
        rowid = Numbering(options="AUTOINCREMENT", last=_last(database, table)) if counts else Numbering()
        columns = [
            replace(c, numbering=rowid) if (c.name,) == key and c.type.upper() == "INTEGER" else c for c in columns
        ]
    triggers = database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?", [table])
    return TableDefinition(
        table,
        "sqlite",
        tuple(columns),
        "view" if re.match(r"CREATE\s+VIEW", sql, re.IGNORECASE) else "table",
        constraints=(*constraints, *(check for each in parsed.values() for check in _checks(table, each))),
        foreign_keys=_foreign_keys(database, table, list(parsed.values())),
        options=" ".join(atom for atom, _ in atoms(options, "sqlite") if not is_comment(atom)),
        extras=tuple(f"the trigger {name}" for (name,) in triggers),
        made=MARK in sql,
    )


def _first_name(sql: str) -> str:
    return unquoted(next((atom for atom, _ in atoms(sql, "sqlite") if not is_comment(atom)), ""))


def _column(field: Field, said: Said, not_null: bool) -> ColumnDefinition:
    given = dict(said)
    computed = f"GENERATED {given['GENERATED']}" if "GENERATED" in given else given.get("AS") and f"AS {given['AS']}"
    declared = field.native_type or ""
    return ColumnDefinition(field, declared, not not_null, given.get("COLLATE"), given.get("DEFAULT"), computed)


def _last(database: sqlite3.Connection, table: str) -> int | None:
    return next(
        (int(last) for (last,) in database.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", [table])), None
    )


def _checks(table: str, said: Said) -> Iterator[Constraint]:
    for (before, name), (keyword, sql) in pairwise(said):
        if keyword == "CHECK":
            called = unquoted(name) if before == "CONSTRAINT" else f"{table}_check_{zlib.crc32(sql.encode()):08x}"
            yield Constraint("check", called, sql=f"CHECK {sql}")


def _indexes(database: sqlite3.Connection, table: str) -> Iterator[Constraint]:
    listed = """SELECT name, "unique", origin, partial FROM pragma_index_list(?) WHERE origin <> 'pk' ORDER BY 1"""
    for index, unique, origin, partial in database.execute(listed, [table]).fetchall():
        names = tuple(name for (name,) in database.execute("SELECT name FROM pragma_index_info(?)", [index]))
        if origin == "u":
            yield Constraint("unique constraint", f"{table}_{'_'.join(names)}_key", names)
            continue
        sql = definition_of(database, index)
        rest = sql[next(at for atom, at in atoms(sql, "sqlite") if atom[0] == "(") :]
        yield Constraint("unique index" if unique else "index", index, () if partial or None in names else names, rest)


def _foreign_keys(database: sqlite3.Connection, table: str, items: list[Said]) -> tuple[ForeignKey, ...]:
    """The pragma numbers them from the last one to the first, and spells a parent as the key does."""
    deferrals = []
    for said in items:
        for (before, _), (keyword, rest) in pairwise(said):
            if keyword == "REFERENCES":
                deferrals.append("")
            elif keyword == "DEFERRABLE" and before != "NOT" and "DEFERRED" in rest.upper() and deferrals:
                deferrals[-1] = "DEFERRABLE INITIALLY DEFERRED"
    pairs = defaultdict(list)
    listed = 'SELECT id, "table", on_update, on_delete, "from", "to" FROM pragma_foreign_key_list(?) ORDER BY -id, seq'
    for *key, own, theirs in database.execute(listed, [table]).fetchall():
        pairs[tuple(key)].append((own, theirs))
    keys = []
    for ((_, parent, update, delete), both), deferral in zip(pairs.items(), deferrals, strict=False):
        named = database.execute("SELECT name FROM sqlite_master WHERE name = ? COLLATE NOCASE", [parent]).fetchone()
        held = database.execute("SELECT name, pk FROM pragma_table_xinfo(?) ORDER BY pk", [parent]).fetchall()
        spelled, own = {name.casefold(): name for name, _ in held}, tuple(name for name, _ in both)
        theirs = tuple(spelled.get(name.casefold(), name) for _, name in both if name)
        theirs = theirs or tuple(name for name, place in held if place)
        name = f"{table}_{'_'.join(own)}_fkey"
        keys.append(ForeignKey(name, own, named[0] if named else parent, theirs, update, delete, deferral=deferral))
    return tuple(keys)
