"""Describes tables and views. SQLite enforces no declared length or precision, so fields state none."""

import re
import sqlite3

from syncline_connectors.fields import Description, Field, Kind
from syncline_connectors.kit.names import quote, table_named

_KINDS: dict[str, Kind] = {
    # The first five are SQLite's own rules of affinity, in its order.
    "INT": "integer",
    "CHAR|CLOB|TEXT": "text",
    "BLOB": "binary",
    "^$|^ANY$": "any",
    "REAL|FLOA|DOUB": "float",
    "BOOL": "boolean",
    "DEC|NUM|MONEY": "decimal",
    "TIMESTAMPTZ|TIMESTAMP.* WITH TIME ZONE": "timestamptz",
    "DATETIME|TIMESTAMP": "timestamp",
    "^DATE$": "date",
    "^TIME$": "time",
    "^JSON$": "json",
    "BINARY|BYTEA": "binary",
}
_HIDDEN_IN_VIRTUAL_TABLE = 1
_COMMENT = re.compile(r'[(,]\s*("(?:[^"]|"")+"|\w+) [\w ]+(?:\([\d, ]*\))? /\* (.*?) \*/', re.DOTALL)
"""A comment right after a column's name and type."""


def table_names(database: sqlite3.Connection) -> list[str]:
    listing = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY 1"
    return [name for (name,) in database.execute(listing)]


def table_called(database: sqlite3.Connection, name: str, file: str) -> str:
    names = table_names(database)
    return table_named(name if name in names else name.removeprefix("main."), {n: n for n in names}, file)


def definition_of(database: sqlite3.Connection, table: str) -> str:
    found = database.execute("SELECT sql FROM sqlite_master WHERE name = ? AND type <> 'trigger'", (table,)).fetchone()
    return found[0] if found else ""


def kind_of(declared: str) -> Kind:
    return next((kind for pattern, kind in _KINDS.items() if re.search(pattern, declared.upper())), "other")


def describe(database: sqlite3.Connection, table: str) -> Description:
    columns = database.execute(
        'SELECT name, type, "notnull", dflt_value, pk, hidden FROM pragma_table_xinfo(?) WHERE hidden <> ?',
        (table, _HIDDEN_IN_VIRTUAL_TABLE),
    ).fetchall()
    key = [name for _, name in sorted((place, name) for name, _, _, _, place, _ in columns if place)]
    indexes = database.execute(
        'SELECT name, origin FROM pragma_index_list(?) WHERE "unique" AND NOT partial ORDER BY name', (table,)
    ).fetchall()
    # A primary key without an index of its own is the rowid, which SQLite generates.
    key_is_generated = all(origin != "pk" for _, origin in indexes)
    unique = [key] if key else []
    for index, _ in indexes:
        names = [name for (name,) in database.execute("SELECT name FROM pragma_index_info(?)", (index,))]
        if None not in names and names not in unique:
            unique.append(names)
    comments = dict(_COMMENT.findall(definition_of(database, table)))
    fields = [
        Field(
            name=name,
            kind=kind_of(declared),
            native_type=declared or None,
            float_bits=64,
            description=comments.get(quote(name)) or comments.get(name),
            required=default is None and not generated and (not key_is_generated if place else bool(not_null)),
            writable=not generated,
        )
        for name, declared, not_null, default, place, generated in columns
    ]
    return Description(name=table, fields=fields, primary_key=key, unique=unique)
