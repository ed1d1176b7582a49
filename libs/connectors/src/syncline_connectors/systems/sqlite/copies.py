"""For a task of many tables: whether a table has changed."""

import sqlite3

import xxhash

from syncline_connectors.kit.names import quote

_AT_ONCE = 500


def signature(database: sqlite3.Connection, table: str) -> str:
    """A sum, so that a table which is rebuilt in another order keeps it. SQLite has no hash function of its own."""
    factory, database.text_factory = database.text_factory, bytearray  # not all text is UTF-8, and a blob is `bytes`
    try:
        rows = database.execute(f"SELECT * FROM {quote(table)}")
        total = xxhash.xxh3_64_intdigest(repr(rows.description).encode())
        while some := rows.fetchmany(_AT_ONCE):
            total += sum(map(xxhash.xxh3_64_intdigest, map(str.encode, map(repr, some))))
        return str(total)
    finally:
        database.text_factory = factory
