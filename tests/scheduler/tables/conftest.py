from contextlib import ExitStack, closing

import pytest

from syncline_common.stores import mongo
from tests.connectors.databases import Mongo, Mysql, Postgres, Sqlite
from tests.scheduler.tables.copying import Copying
from tests.servers import databases

_SERVERS = {
    "postgres": (databases.in_postgres, Postgres),
    "mysql": (databases.in_mysql, Mysql),
    "mongo": (databases.in_mongo, Mongo),
}


@pytest.fixture
def copying(request, client, mongo_url, tmp_path):
    """`copying("postgres", "sqlite")` has an empty database of each kind, as the channels `shop` and `warehouse`."""
    with ExitStack() as held:

        def database(kind, name):
            if kind == "sqlite":
                (tmp_path / name).mkdir()
                made = Sqlite(tmp_path / name)
                made.run("vacuum")
                return made
            empty, opened = _SERVERS[kind]
            made = opened(held.enter_context(empty(request.getfixturevalue(f"{kind}_server"))))
            return held.enter_context(closing(made)) if kind == "mongo" else made

        def between(source="sqlite", destination=None):
            db = mongo.connect_blocking(mongo_url)
            held.enter_context(db.client)
            return Copying(client, db, database(source, "shop"), database(destination or source, "warehouse"))

        yield between
