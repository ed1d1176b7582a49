"""What a single transfer copies of its source's definition."""

import re
from dataclasses import replace

import pytest

from syncline_connectors.systems.postgres.connection import PostgresConnection
from syncline_executor.schema.foreign_keys import add_foreign_keys
from tests.executor import every_type
from tests.executor.schema import awkward
from tests.executor.schema.dumps import dumped


def copy_all(pair, keys, into=lambda name: name):
    """Gives what the runs list as not copied."""
    changes = []
    for table, key in keys.items():
        pair.task(table, key, into=into(table))
        changes += pair.synced(table).schema_changes
    with pair.source.connect() as source, pair.copy.connect() as destination:
        tables = {into(each.name): each for each in source.definitions() if each.name in keys}
        changes += add_foreign_keys(destination, tables)
        assert [each for each in add_foreign_keys(destination, tables) if each.statements] == []
    assert {change.state for change in changes} == {"done"}, [each for each in changes if each.state != "done"]
    for table in keys:
        again = pair.synced(table)
        assert (again.schema_changes, again.counts.neutral) == ([], again.counts.read)
    return " ".join(change.message for change in changes if change.kind == "not_copied")


def test_every_postgres_type_is_copied_as_it_is(pair):
    pair, by_type = pair("postgres"), every_type.postgres_values(20)
    columns = ", ".join(f"c{place} {name}" for place, name in enumerate([*by_type, "mood[]", "varchar(3)[]"]))
    pair.source.run(f"{every_type.POSTGRES_TYPES}; create table items (id int primary key, {columns})")
    firsts = ", ".join("'{}'".format(str(values[0]).replace("'", "''")) for values in by_type.values())
    pair.source.run(f"insert into items values (1, {firsts}, '{{sad}}', '{{abc}}'); insert into items values (2)")
    pair.task()
    pair.synced()
    assert sorted(dumped(pair.copy)) == sorted(dumped(pair.source))


def test_copy_in_the_same_database_and_another_schema_shares_no_name_or_sequence(pair):
    pair = pair("postgres")
    pair.source.run(awkward.POSTGRES)
    pair.copy = pair.source
    pair.bench.channel("shop", "postgres", url=pair.source.url)
    copy_all(pair, {"customers": "id", "orders": "id"}, into=lambda name: f"New.{name}")
    assert pair.types("New.orders")["state"] == '"New".status'
    pair.task("orders", into="orders2")
    pair.bench.db.ledger_heads.delete_one({"_id": pair.bench.tasks["orders"].uid})
    pair.synced("orders")
    assert pair.types("orders2")["state"] == "public.status"
    new_row = "insert into {} (customer, net) values (10, 1) returning id"
    assert [pair.copy.rows(new_row.format(table)) for table in ("orders", "orders2", '"New".orders')] == [[(4,)]] * 3


def test_what_needs_a_function_or_a_column_that_is_not_copied_is_listed(pair):
    pair = pair("postgres")
    pair.source.run("""
        create function twice(int) returns int immutable language sql as 'select $1 * 2';
        create function nothing() returns trigger language plpgsql as 'begin return new; end';
        create table items (
            id int primary key, n int default twice(2) constraint small check (twice(n) < 99), secret text not null,
            m int generated always as (twice(n)) stored, size int generated always as (length(secret)) stored);
        create index by_secret on items (id, secret); grant select on items to public;
        create trigger audit before insert on items for each row execute function nothing();
        insert into items (id, secret) values (1, 'abc')
    """)
    pair.task(exclude_fields=["secret"])
    [listed] = [each.message for each in pair.synced().schema_changes if each.kind == "not_copied"]
    assert listed == (
        "Not copied: the grants, the trigger audit, the default of n, the expression of m, the expression of size, "
        "the index by_secret, the check small."
    )
    assert pair.copy.rows("select * from items") == [(1, 4, 8, 3)]


def test_mapped_transfer_gets_the_types_of_what_it_passes_on_and_nothing_else(pair):
    pair = pair("postgres")
    pair.source.run(awkward.POSTGRES)
    mapping = {"number": "id", "status": "state", "net": "net", "gross": "gross", "next": "customer + 1"}
    pair.task("orders", mapping=mapping, mask=["net"])
    pair.synced("orders")
    assert pair.types("orders") == {
        "number": "bigint",
        "status": "public.status",
        "net": "numeric(10,2)",
        "gross": "numeric(12,2)",
        "next": "bigint",
    }
    table = pair.definition("orders")
    assert [each.columns for each in table.constraints] == [("number",)]
    assert not any(each.default or each.generated or each.numbering or not each.nullable for each in table.columns[1:])


def test_rows_that_are_kept_stand_in_no_new_rows_way(pair):
    pair = pair("postgres")
    pair.source.run("create table items (id int primary key, code text unique); insert into items values (1, 'a')")
    pair.task(on_missing="keep")
    assert "Not copied: the uniqueness of items_code_key." in [each.message for each in pair.synced().schema_changes]
    pair.source.run("update items set id = 2")
    assert pair.synced().counts.created == 1


def test_identity_that_is_no_key_follows_the_source(pair):
    pair = pair("postgres")
    pair.source.run("""
        create table items (code text primary key, n int generated always as identity);
        insert into items values ('a'), ('b')
    """)
    pair.task(key="code")
    pair.synced()
    pair.source.run("update items set n = default where code = 'a'")
    assert pair.synced().counts.modified == 1
    assert sorted(dumped(pair.copy)) == sorted(dumped(pair.source))


@pytest.mark.parametrize("kind", ["mysql", "mariadb"])
def test_mysql_copy_has_the_same_definitions_and_rows(pair, kind):
    pair = pair(kind)
    pair.source.run(awkward.MYSQL)
    assert copy_all(pair, {"customers": "id", "orders": "id"}) == ""
    for table in ("customers", "orders"):
        given, copied = (each.rows(f"show create table {table}")[0][1] for each in (pair.source, pair.copy))
        copied = copied.replace(" COMMENT='[Made by Syncline]'", "").replace(" [Made by Syncline]", "")
        assert _lines(copied) == _lines(given)
        assert pair.copy.rows(f"select * from {table}") == pair.source.rows(f"select * from {table}")


def _lines(create_table):
    """MySQL repeats a column's character set if its collation was spelled out."""
    return sorted(
        re.sub(r" CHARACTER SET \w+| COLLATE latin1_swedish_ci|,$", "", each) for each in create_table.split("\n")
    )


def test_sqlite_copy_has_the_same_definitions_and_rows(pair):
    pair = pair("sqlite")
    pair.source.run(awkward.SQLITE)
    assert copy_all(pair, {"customers": "id", "orders": ["id", "line"]}) == ""
    with pair.source.connect() as source:
        for table in ("customers", "orders"):
            assert replace(pair.definition(table), made=False) == source.definition(table)
            assert pair.copy.rows(f"select * from {table}") == pair.source.rows(f"select * from {table}")
    assert pair.definition("orders").foreign_keys[0].deferral


def test_table_too_wide_for_a_mysql_row_gets_texts(pair):
    pair = pair("postgres", "mysql")
    columns = ", ".join(f"c{number} varchar({60 if number % 2 else 2000})" for number in range(80))
    pair.source.run(f"create table items (id int primary key, {columns})")
    pair.task()
    pair.synced()
    assert set(pair.types().values()) == {"int", "varchar(60)", "varchar(2000)", "longtext"}


def test_type_and_schema_that_another_run_makes_at_the_same_moment_are_used(pair, monkeypatch):
    pair, define = pair("postgres"), PostgresConnection.define
    pair.source.run("create type size as enum ('s'); create table items (id int primary key, size size)")
    rival = ["create schema raw; create type raw.size as enum ('s')"]

    def overtaken(connection, statements):
        pair.copy.run(rival.pop() if rival else "select")
        define(connection, statements)

    monkeypatch.setattr(PostgresConnection, "define", overtaken)
    pair.task(into="raw.items")
    pair.synced()
    assert pair.types("raw.items")["size"] == "raw.size"


def test_task_that_finds_the_table_made_changes_nothing(pair):
    pair = pair("postgres")
    pair.source.run("create table items (id int primary key, size varchar(1) default 's' check (size in ('s', 'l')))")
    pair.task()
    pair.synced()
    pair.bench.db.ledger_heads.delete_one({"_id": pair.bench.tasks["items"].uid})
    assert pair.synced().schema_changes == []
