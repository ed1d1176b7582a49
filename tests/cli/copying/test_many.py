"""A copy of every table."""

import pytest

import syncline as library
from syncline.project.folder import check_offline, load_project
from tests.aging import age

TABLES = """
    create table a_orders (id integer primary key, customer integer not null references customers (id));
    create table customers (id integer primary key, boss integer references customers (id), name text);
    create table log (line text);
"""
ROWS = """
    insert into customers values (1, 2, 'A'), (2, 1, 'B'), (3, null, 'C'), (4, null, 'D');
    insert into a_orders values (1, 1), (2, 3), (3, 4);
    insert into log values ('x'), ('x'), ('y');
"""


def contents(database):
    return [database.rows(f"select * from {table} order by 1") for table in ("a_orders", "customers", "log")]


def did(*sides, **arguments):
    return library.copy(*sides, **arguments).counts.model_dump(exclude_defaults=True, exclude={"read"})


def test_every_table_arrives_once_and_follows_its_source_under_the_foreign_keys(shop, postgres):
    shop.run(TABLES + ROWS)
    assert did(shop.url, postgres.url) == {"created": 10}
    assert postgres.rows("select count(*) from pg_constraint where contype = 'f' and convalidated") == [(2,)]
    assert did(shop.url, postgres.url) == {"neutral": 10}
    shop.run("delete from a_orders where id = 2; delete from customers where id = 3; insert into log values ('x')")
    shop.run("insert into customers values (5, 6, 'E'), (6, 5, 'F'); insert into a_orders values (4, 6)")
    assert did(shop.url, postgres.url, delete=True) == {"created": 4, "removed": 2, "neutral": 8}
    assert contents(postgres) == contents(shop)


def test_a_table_without_a_key_loses_rows_only_with_delete_and_fails_alone(syncline, shop):
    shop.run(TABLES + ROWS)
    syncline("copy", shop.url, "sqlite:///copy.db")
    shop.run("update log set line = 'z' where line = 'y'; update customers set name = 'new' where id = 4")
    result = syncline("copy", shop.url, "copy.db", "--json", code=1).json
    assert {table["source"]: table["error"] and table["error"]["code"] for table in result["tables"]} == {
        "a_orders": None,
        "customers": None,
        "log": "removal_guard",
    }
    assert result["counts"]["modified"] == 1
    syncline("copy", shop.url, "copy.db", "--delete", "--object", "l*")
    assert syncline("copy", "copy.db", "-", "--object", "log").out.split() == ["line", "x", "x", "z"]
    shop.run("delete from log")
    with pytest.raises(library.CopyFailed, match="would shrink from 3 rows to 0"):
        library.copy(shop.url, "copy.db", object="l*", delete=True)


def test_a_folder_has_a_file_for_each_table(syncline, shop, here):
    shop.run(TABLES + ROWS)
    syncline("copy", shop.url, "out/", "--exclude", "a_*")
    assert sorted(path.name for path in (here / "out").iterdir()) == ["customers.csv", "log.csv"]
    age(here / "out")
    assert "integer  id, boss" in syncline("copy", "out", "back.db", "--save", "back").out
    assert did("out", "back.db") == {"neutral": 7}
    check_offline(load_project(here))
