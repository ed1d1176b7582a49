from contextlib import closing

import pytest

from tests.connectors.databases import Mongo, Mysql, Postgres, Sqlite
from tests.executor.conftest import bench, pg_bench, stores  # noqa: F401  for the systems that load reports
from tests.servers import databases


@pytest.fixture
def lite(tmp_path):
    return Sqlite(tmp_path)


@pytest.fixture(scope="module")
def _module_database(postgres_server):
    with databases.in_postgres(postgres_server) as url:
        yield url


@pytest.fixture
def pg(_module_database):
    """Emptying a database is much quicker than making one."""
    database = Postgres(_module_database)
    database.run(f"drop schema public cascade; create schema public; alter database {database.name} reset all")
    return database


@pytest.fixture
def my(mysql_url):
    return Mysql(mysql_url)


@pytest.fixture
def maria(mariadb_url):
    return Mysql(mariadb_url)


@pytest.fixture
def mongo(mongo_url):
    with closing(Mongo(mongo_url)) as database:
        yield database


@pytest.fixture(params=["lite", "pg"])
def lite_or_pg(request):
    """For what MySQL lacks: deferred constraints, partial indexes, and triggers that drop a write."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["lite", "pg", "my", "maria"])
def db(request):
    return request.getfixturevalue(request.param)
