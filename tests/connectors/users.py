"""Other users of a database: one with only some privileges, and one in the middle of a transaction."""

import secrets
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg

from tests.servers.databases import mysql_admin


@contextmanager
def limited_user(database, *grants):
    """The URL of a new user who has these grants, such as `select (id) on feed`."""
    name, url = f"user_{secrets.token_hex(4)}", urlsplit(database.admin_url)
    postgres = database.type == "postgres"
    database.run(f"create user {name} {'password' if postgres else 'identified by'} 'secret'")
    try:
        database.run(";".join(f"grant {grant} to {name}" for grant in grants))
        yield url._replace(netloc=f"{name}:secret@{url.hostname}:{url.port}").geturl()
    finally:
        database.run(f"drop owned by {name}; " * postgres + f"drop user {name}")


@contextmanager
def transaction(database, statement):
    """Open until the block ends."""
    if database.type == "postgres":
        with psycopg.connect(database.admin_url) as connection:
            connection.execute(statement)
            yield connection
    else:
        with mysql_admin(database.admin_url) as session:
            session.execute("begin")
            session.execute(statement)
            yield session
            session.execute("commit")
