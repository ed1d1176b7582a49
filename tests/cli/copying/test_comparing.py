"""A copy keeps no state: the destination's rows tell what to write, and what to remove."""

from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from bson import ObjectId

import syncline
from syncline_connectors.errors import InvalidTask
from syncline_connectors.systems.sqlite.connection import SqliteConnection
from syncline_executor.mapping.content import Content
from syncline_executor.write.chunk import Chunk
from tests.connectors.databases import Mongo

TABLE = "create table t (sku text primary key, price numeric(10, 3), stock integer, fine boolean, day date, name text)"
HEADER = "sku,price,stock,fine,day,name"


def did(*sides, **arguments):
    return syncline.copy(*sides, **arguments).counts.model_dump(exclude_defaults=True, exclude={"read"})


@pytest.fixture
def mapped(monkeypatch):
    """The keys of the rows that got past the comparison."""
    keys, original = [], Content.map

    def noting(*arguments):
        result = original(*arguments)
        keys.extend(result["key"].to_pylist())
        return result

    monkeypatch.setattr(Content, "map", noting)
    return keys


@pytest.mark.parametrize("kind", ["shop", "postgres", "mysql"])
def test_only_what_differs_is_written_and_a_respelled_value_is_no_difference(kind, request, file, mapped, monkeypatch):
    database = request.getfixturevalue(kind)
    database.run(TABLE)
    monkeypatch.setattr(Chunk, "_judge", lambda *_: pytest.fail("a record that succeeds became an object"))
    file(HEADER, "A,1.5,7,true,2027-01-02,Oak", "B,2,8,false,,", "C,3,9,true,,x", "D,4,1,true,,y")
    assert did("list.csv", database.url, table="t") == {"created": 4}
    database.run("update t set name = 'edited' where sku = 'C'; delete from t where sku = 'D'")
    mapped.clear()
    file(HEADER, "A,1.50,007,yes,02.01.2027,Oak", "B,2.00,8,0,,", "C,3,9,true,,x", "D,4,1,true,,y")
    formats = {"source.date_format": "%d.%m.%Y"}
    counts = did("list.csv", database.url, table="t", settings=formats, types={"stock": "integer"})
    assert counts == {"created": 1, "modified": 1, "neutral": 2}
    assert sorted(mapped) == ["C", "D"]
    assert database.rows("select name from t where sku > 'B' order by sku") == [("x",), ("y",)]


def test_equal_text_in_another_notation_is_a_difference(shop, file):
    shop.run(f"{TABLE}; insert into t (sku, price) values ('A', 1.234)")
    assert did(file("sku;price", "A;1.234"), shop.url, table="t", settings={"source.decimal": ","}) == {"modified": 1}
    assert shop.rows("select price from t") == [(1234,)]


def test_decimals_are_compared_to_their_last_digit(postgres, file, mapped):
    postgres.run("create table t (id integer primary key, n numeric)")
    postgres.run(
        f"insert into t values (1, 1.5{'0' * 30}), (2, 0.1{'0' * 20}1), (3, 100), (4, null), (5, 1{'0' * 20}.10)"
    )
    assert did(file("id,n", "1,1.5", "2,0.1", "3,1", "4,0", f"5,1{'0' * 20}.1"), postgres.url, table="t") == {
        "modified": 3,
        "neutral": 2,
    }
    assert sorted(mapped) == ["2", "3", "4"]


def test_a_stored_value_that_a_cast_would_round_to_the_sources_is_a_difference(shop, file):
    shop.run(f"{TABLE}; insert into t (sku, stock, day) values ('A', 1.6, null), ('B', null, '2027-01-02 10:00')")
    assert did(file("sku,stock,day", "A,2,", "B,,2027-01-02"), shop.url, table="t") == {"modified": 2}


def test_what_only_the_database_can_compare_is_neither_written_nor_removed(postgres, file):
    postgres.run("create table t (id uuid primary key, doc jsonb)")
    file("id,doc", 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11,"{""b"":1,""a"":2}"')
    assert did("list.csv", postgres.url, table="t") == {"created": 1}
    version = postgres.rows("select xmin::text from t")
    assert did("list.csv", postgres.url, table="t", delete=True) == {"neutral": 1}
    assert postgres.rows("select xmin::text from t") == version


def test_a_key_that_the_destination_takes_for_an_unchanged_rows_does_not_overwrite_that(shop, file):
    shop.run("create table t (sku text collate nocase primary key, name text); insert into t values ('a', 'first')")
    result = syncline.copy(file("sku,name", "a,first", "A,second"), shop.url, table="t")
    assert [failure.code for failure in result.failures] == ["match_clash"]
    assert shop.rows("select * from t") == [("a", "first")]


def test_a_key_that_either_side_has_twice_fails_even_if_one_row_is_equal(shop, file):
    shop.run("create table t (id integer primary key, sku text, name text)")
    shop.run("insert into t (sku, name) values ('A', 'x'), ('B', 'x'), ('B', 'y')")
    result = syncline.copy(file("sku,name", "A,x", "A,y", "B,x"), shop.url, table="t", key="sku")
    assert {failure.key: failure.code for failure in result.failures} == {"A": "duplicate_key", "B": "ambiguous_match"}


@pytest.fixture
def stocked(shop):
    shop.run("create table t (id integer primary key, n integer unique, name text)")
    shop.run("insert into t (n, name) values " + ", ".join(f"({n}, 'x')" for n in range(40)))
    return lambda rows, **arguments: syncline.copy(rows, shop.url, table="t", key="n", **arguments)


def rows(numbers, **more):
    return [{"n": n, "name": "x"} | more for n in numbers]


def test_delete_removes_what_is_missing_or_not_selected_but_no_row_that_fails(stocked, shop):
    source = [*rows(range(1, 32)), *rows([32], id="wrong")]
    preview = stocked(source[:-1], delete=True, dry_run=True).tables[0].preview
    assert [(item.action, item.key) for item in preview if item.key == "n=0"] == [("remove", "n=0")]
    shop.run("create trigger no before update on t begin select raise(abort, 'no'); end")
    result = stocked([*rows(range(1, 32)), *rows([32], name="y")], delete=True, where="n <> 5")
    assert (result.counts.removed, result.counts.failed) == (9, 1)
    assert [n for (n,) in shop.rows("select n from t order by n")] == [n for n in range(1, 33) if n != 5]


def test_the_guards_weigh_against_all_of_the_table(stocked, shop):
    with pytest.raises(syncline.CopyFailed, match=r"11 of the 40 records are missing.*add --allow-removals"):
        stocked(rows(range(29)), delete=True)
    with pytest.raises(syncline.CopyFailed, match="--allow-changes"):
        stocked(rows(range(11), name=None) + rows(range(11, 40)))
    assert shop.rows("select count(name) from t") == [(40,)]
    assert stocked(rows(range(10), name=None) + rows(range(10, 40))).counts.modified == 10
    assert stocked([], delete=True, allow_removals=True).counts.removed == 40


def test_nothing_is_removed_while_a_row_or_a_key_cannot_be_read(stocked, file):
    whole = ["n,name", *(f"{n},x" for n in range(39))]
    for last in ("39x,x", "39,x,too,many"):
        result = stocked(file(*whole, last), delete=True)
        assert (result.counts.removed, result.counts.failed, len(result.warnings)) == (0, 1, 1)


def test_a_few_rows_are_looked_up_in_a_large_table(stocked):
    assert stocked(rows([3])).counts.neutral == 1
    assert stocked(rows([3], name="y")).counts.modified == 1


def test_a_destination_without_a_list_is_asked_by_key_and_takes_no_delete(stocked, monkeypatch):
    def no_list(*_):
        raise InvalidTask("It has no list.")

    monkeypatch.setattr(SqliteConnection, "read", no_list)
    assert stocked(rows(range(41))).counts.model_dump(include={"created", "neutral"}) == {"created": 1, "neutral": 40}
    with pytest.raises(syncline.CopyFailed, match="no list"):
        stocked(rows(range(40)), delete=True)


def test_documents_differ_by_their_types_too(mongo_url, mapped):
    first, second = ObjectId(), ObjectId()
    with closing(Mongo(mongo_url)) as mongo:
        same = {"price": 1.5, "at": datetime(2027, 1, 2, tzinfo=UTC), "tags": ["a"]}
        mongo.db.a.insert_many([{"_id": n, "v": v, "r": first} | same for n, v in enumerate([7, "x", 8])])
        assert did(mongo_url, mongo_url, object="a", table="b") == {"created": 3}
        mongo.db.b.update_one({"_id": 0}, {"$set": {"v": "7"}})
        mongo.db.b.update_one({"_id": 1}, {"$set": {"r": str(first)}})
        mongo.db.b.insert_one({"_id": second})
        mapped.clear()
        assert did(mongo_url, mongo_url, object="a", table="b", delete=True) == {
            "modified": 2,
            "removed": 1,
            "neutral": 1,
        }
        assert sorted(mapped) == ["0", "1"]
        assert list(mongo.db.b.find()) == list(mongo.db.a.find())


def test_pythons_values_keep_their_types(postgres, mapped):
    at = datetime(2027, 1, 2, 3, tzinfo=UTC)
    row = {"id": 1, "f": 0.1, "d": Decimal("1.10"), "day": date(2027, 1, 2), "at": at, "b": b"\0\xff", "j": {"a": [1]}}
    nothing = {"id": 2, "f": float("nan")}
    assert did(iter([row, nothing]), postgres.url, table="t", key="id") == {"created": 2}
    assert postgres.rows("select * from t order by id") == [tuple(row.values()), (2, *[None] * 6)]
    assert did([row, nothing], postgres.url, table="t") == {"neutral": 2}
