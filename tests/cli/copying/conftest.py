import pytest

from tests.aging import age
from tests.connectors.databases import Mysql, Postgres, Sqlite


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def file(here):
    def write(*lines, name="list.csv"):
        (here / name).parent.mkdir(exist_ok=True)
        (here / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        age(here / name)
        return name

    return write


@pytest.fixture
def shop(here):
    return Sqlite(here)


@pytest.fixture
def postgres(postgres_url):
    return Postgres(postgres_url)


@pytest.fixture
def mysql(mysql_url):
    return Mysql(mysql_url)
