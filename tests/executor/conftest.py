from contextlib import closing

import pytest

from tests.connectors.databases import Mongo, Mysql, Postgres, Sqlite
from tests.executor.bench import Bench, Stores
from tests.servers import databases


@pytest.fixture(scope="session")
def stores(mongo_server):
    with databases.in_mongo(mongo_server) as url, closing(Stores(url)) as opened:
        yield opened


@pytest.fixture
def bench(stores, tmp_path):
    """Its shop is SQLite."""
    return Bench(stores, tmp_path, Sqlite(tmp_path))


@pytest.fixture
def pg_bench(stores, tmp_path, postgres_url):
    return Bench(stores, tmp_path, Postgres(postgres_url))


@pytest.fixture(params=["bench", "pg_bench"], ids=["sqlite", "postgres"])
def each_bench(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def my_bench(stores, tmp_path, mysql_url):
    return Bench(stores, tmp_path, Mysql(mysql_url))


@pytest.fixture
def maria_bench(stores, tmp_path, mariadb_url):
    return Bench(stores, tmp_path, Mysql(mariadb_url))


@pytest.fixture(params=["my_bench", "maria_bench"], ids=["mysql", "mariadb"])
def my_or_maria_bench(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def mongo(mongo_url):
    with closing(Mongo(mongo_url)) as database:
        yield database


@pytest.fixture
def mongo_bench(stores, tmp_path, mongo):
    return Bench(stores, tmp_path, mongo)


@pytest.fixture(params=["bench", "pg_bench", "my_bench"], ids=["sqlite", "postgres", "mysql"])
def sql_bench(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["bench", "pg_bench", "my_bench", "mongo_bench"], ids=["sqlite", "postgres", "mysql", "mongodb"])
def any_bench(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def sifting_few_rows(monkeypatch):
    """A small source then takes the path of a large one."""
    monkeypatch.setattr("syncline_executor.write.one_way.FEWEST_TO_SIFT", 0)
