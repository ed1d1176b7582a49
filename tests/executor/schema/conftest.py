import pytest

from tests.connectors.databases import Mysql, Postgres, Sqlite
from tests.executor.bench import Bench
from tests.servers import databases


class Pair:
    """The tables of `source` are copied to `copy`, each by a task of its name."""

    def __init__(self, stores, folder, source, copy):
        self.bench, self.source, self.copy = Bench(stores, folder, copy), source, copy
        self.bench.channel("source", source.type, url=source.url)

    def task(self, table="items", key="id", source=None, into=None, **spec):
        ends = {"channel": "source", "object": table} | (source or {}), {"object": into or table, "create_table": True}
        self.bench.task(_id(table), *ends, key=key, **{"on_missing": "delete"} | spec)

    def run(self, table="items", **options):
        return self.bench.run(_id(table), fold=False, **options)

    def synced(self, table="items", **options):
        run = self.run(table, **options)
        assert (run.error, self.bench.listed(run), run.warnings) == (None, [], [])
        return run

    def definition(self, table="items"):
        with self.copy.connect() as connection:
            return connection.definition(table)

    def types(self, table="items"):
        return {column.name: column.type for column in self.definition(table).columns}


def _id(table):
    return "".join(filter(str.isalpha, table.lower()))


@pytest.fixture(scope="module")
def _two_in_postgres(postgres_server):
    with databases.in_postgres(postgres_server) as one, databases.in_postgres(postgres_server) as other:
        yield one, other


@pytest.fixture
def pair(request, stores, tmp_path):
    """`pair("postgres", "mysql")` gives two empty databases."""

    def empty(kind, place):
        if kind == "sqlite":
            (tmp_path / str(place)).mkdir()
            database = Sqlite(tmp_path / str(place))
            database.run("")
        elif kind == "postgres":
            database = Postgres(request.getfixturevalue("_two_in_postgres")[place])
            schemas = database.rows("select nspname from pg_namespace where nspname !~ '^pg_|^information_schema'")
            database.run("".join(f'drop schema "{name}" cascade;' for (name,) in schemas) + "create schema public")
        else:
            opened = databases.in_mysql(request.getfixturevalue(f"{kind}_server"))
            database = Mysql(opened.__enter__())
            database.SPELLINGS = {}
            request.addfinalizer(lambda: opened.__exit__(None, None, None))
        return database

    return lambda source, copy=None: Pair(stores, tmp_path, empty(source, 0), empty(copy or source, 1))
