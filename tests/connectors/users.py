"""A database user with only some privileges."""

import secrets
from contextlib import contextmanager
from urllib.parse import urlsplit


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
