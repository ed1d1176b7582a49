"""Any run followed by its undo leaves the database as it was, whatever its rows hold."""

import random
import sqlite3
from contextlib import closing

import pytest
from bson.raw_bson import RawBSONDocument

from tests.executor import every_type
from tests.executor.values.test_every_type import cells, definition, fill_postgres, postgres_arrays
from tests.executor.write.undo.shops import STOCK, content, offer, stock, undo
from tests.servers.databases import mysql_admin

SKUS = [f"K{number}" for number in range(1, 9)]
CODES = [*(code for _, code, _, _ in STOCK), "five", "six", "seven", "eight", "nine"]


def drawn(rng):
    """Unique values move and swap, and some records are refused."""
    skus = rng.sample(SKUS, rng.randint(1, len(SKUS)))
    codes = rng.sample(CODES, len(skus))
    prices = [rng.choice([None, -1, 10, 20, 30, 40, 55]) for _ in skus]
    return [{"sku": sku, "code": code, "price": price} for sku, code, price in zip(skus, codes, prices, strict=True)]


def held(bench):
    if bench.shop.type == "mongodb":
        return {each["sku"]: (each["code"], each["price"]) for each in bench.shop.documents("products")}
    return {sku: (code, price) for sku, code, price in bench.shop.rows("select sku, code, price from products")}


def walk(bench, seed, monkeypatch):
    rng = random.Random(seed)
    stock(bench)
    done = []
    for _ in range(4):
        monkeypatch.setattr("syncline_connectors.sql.recording.FEWEST_UNREAD", rng.choice([1, 500]))
        bench.task(
            source={"object": "list.jsonl", "types": {"price": "integer"}},
            on_missing=rng.choice(["delete", "delete", "keep", {"disable": {"active": False}}]),
            chunk_size=rng.choice([3, 100]),
        )
        offer(bench, records := drawn(rng))
        before, run = content(bench), bench.run(allow_removals=True, allow_changes=True)
        assert run.error is None
        failed = {each["key"] for each in bench.listed(run)}
        wanted = {each["sku"]: (each["code"], each["price"]) for each in records if each["sku"] not in failed}
        assert wanted.items() <= held(bench).items(), "the ledger was not true after an undo"
        done.append((run, before))
        while done and rng.random() < 0.4:
            take_back(bench, *done.pop())
    while done:
        take_back(bench, *done.pop())


def take_back(bench, run, before):
    after, shown = content(bench), undo(bench, run, dry_run=True)
    assert content(bench) == after
    undone = undo(bench, run)
    assert (undone.error, bench.listed(undone), content(bench)) == (None, [], before)
    assert shown.counts == undone.counts
    assert undone.counts.written <= run.counts.written


@pytest.mark.parametrize("seed", range(8))
def test_any_run_followed_by_its_undo_leaves_the_database_as_it_was(any_bench, seed, monkeypatch):
    walk(any_bench, seed, monkeypatch)


def test_any_run_followed_by_its_undo_leaves_mariadb_as_it_was(maria_bench, monkeypatch):
    walk(maria_bench, 3, monkeypatch)


def remove_and_undo(bench, ids, whole):
    """The task knows only the ids."""
    bench.task(destination={"object": "given", "action": "delete"}, key="id", source={"types": {"id": "integer"}})
    bench.file("id", *ids)
    before, run = whole(), bench.run(allow_removals=True, fold=False)
    assert (run.counts.removed, whole()) == (len(before), [])
    undone = undo(bench, run, fold=False)
    assert (undone.error, bench.listed(undone), whole()) == (None, [], before)


def test_removed_rows_return_with_every_value_of_postgres(pg_bench):
    shop, by_type = pg_bench.shop, every_type.postgres_values(1) | postgres_arrays()
    fill_postgres(shop, by_type)
    shop.run(f"alter database {shop.name} set timezone = 'Europe/Amsterdam'")
    shop.run("alter table given add twice bigint generated always as (id * 2) stored")
    ids = [number for number, *_ in cells(by_type)]
    remove_and_undo(pg_bench, ids, lambda: shop.rows("select given::text from given order by id"))


def test_removed_rows_return_with_every_value_of_mysql(my_or_maria_bench, request):
    shop = my_or_maria_bench.shop
    by_type = every_type.mysql_values(1, mariadb="mariadb" in request.node.callspec.id)
    with mysql_admin(shop.url) as cursor:
        cursor.execute(f"create table given {definition(by_type)}")
        cursor.execute("begin")
        for number, column, value in cells(by_type):
            spelled = value[0] if isinstance(value, list) else cursor.mogrify("%s", [value])
            cursor.execute(f"insert into given (id, {column}) values ({number}, {spelled})")
        cursor.execute("commit")
    ids = [number for number, *_ in cells(by_type)]
    remove_and_undo(my_or_maria_bench, ids, lambda: shop.rows("select * from given order by id"))


def test_removed_rows_return_with_every_value_of_sqlite(bench):
    by_type = every_type.sqlite_values(1)
    with closing(sqlite3.connect(bench.shop.url)) as database, database:
        database.execute(f"create table given {definition(by_type)}")
        for number, column, value in cells(by_type):
            database.execute(f"insert into given (id, {column}) values (?, ?)", [number, value])
        database.execute("insert into given (id, c0) values (0, cast(x'ff41' as text))")
    exact = ", ".join(f"typeof(c{n}), iif(typeof(c{n}) = 'text', hex(c{n}), c{n})" for n in range(len(by_type)))
    ids = [0, *(number for number, *_ in cells(by_type))]
    remove_and_undo(bench, ids, lambda: bench.shop.rows(f"select id, {exact} from given order by id"))


def test_removed_documents_return_with_every_value_of_mongodb(mongo_bench):
    values, db = [value for *_, value in cells(every_type.bson_values(1))], mongo_bench.shop.db
    given = db.get_collection("given", codec_options=db.codec_options.with_options(document_class=RawBSONDocument))
    db.given.insert_many({"id": number, "value": value} for number, value in enumerate(values))
    remove_and_undo(mongo_bench, range(len(values)), lambda: [each.raw for each in given.find().sort("id")])
