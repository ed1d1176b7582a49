"""Verifying destinations whose rows have no links: files and what was appended. And a sync."""

import pytest

from tests.connectors.databases import Sqlite
from tests.executor.verify.steps import found, listed, repair, verify, wrote

TYPES = {"price": "decimal", "stock": "integer", "day": "date", "seen": "timestamp", "sold": "boolean"}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("out.csv", {"decimal": ",", "delimiter": ";"}),
        *((f"out.{it}", {}) for it in ("xlsx", "json", "xml", "parquet")),
    ],
    ids=["csv", "xlsx", "json", "xml", "parquet"],
)
def test_a_file_as_it_was_written_has_no_difference(bench, name, options):
    bench.task(
        source={"types": TYPES},
        destination={"channel": "supplier", "object": name, "action": "replace", **options},
        mapping={it: it for it in ("sku", "name", *TYPES)} | {"tags": "[sku, name]", "more": "{'a': stock}"},
    )
    bench.file(
        "sku,name,price,stock,day,seen,sold",
        "007,=1+1,1.50,-3,2026-01-02,2026-01-02T03:04:05.5,true",
        'B," two, words ",1000.125,,,,false',
        "Z,,,,,,",
    )
    bench.run()
    run = verify(bench)
    assert (listed(bench, run), found(run)) == ({}, {"matching": 3})


def test_an_edited_file_is_compared_by_key_and_written_again(bench):
    bench.task(destination={"channel": "supplier", "object": "out.csv", "action": "replace"})
    bench.prices(A=1, B=2, C=3)
    bench.run()
    written = (bench.folder / "out.csv").read_bytes()
    bench.file("sku,price", "A,9", "C,3", "X,4", name="out.csv")
    run = repair(bench)
    assert listed(bench, run) == {"A": ("different", ("price", "1", "9")), "B": ("missing",), "out.csv:4": ("extra",)}
    assert (wrote(run), (bench.folder / "out.csv").read_bytes()) == ({"created": 1, "modified": 1}, written)
    bench.prices(A=5, C=3)
    assert found(verify(bench)) == {"matching": 1, "excused": 1}
    (bench.folder / "out.csv").unlink()
    assert found(verify(bench)) == {"missing": 1, "excused": 1}


@pytest.mark.parametrize("left", [b"", b'[{"sku": "A", "pri'], ids=["emptied", "cut"])
def test_a_file_that_cannot_be_read_back_lacks_its_records_and_is_written_again(bench, left):
    bench.task(destination={"channel": "supplier", "object": "out.json", "action": "replace"})
    bench.prices(A=1, B=2)
    bench.run()
    written = (bench.folder / "out.json").read_bytes()
    (bench.folder / "out.json").write_bytes(left)
    assert (found(repair(bench)), (bench.folder / "out.json").read_bytes()) == ({"missing": 2}, written)


def test_an_appended_row_that_is_gone_is_appended_again(bench):
    bench.products()
    bench.task(key=[], destination={"action": "append"})
    bench.file("sku,price", "A,1", "A,1", "B,2")
    bench.run()
    bench.shop.run("delete from products where id = 1; insert into products (sku, price) values ('own', 0)")
    assert found(repair(bench)) == {"matching": 2, "missing": 1, "unowned": 1}
    assert bench.shop_prices() == [("A", 1), ("A", 1), ("B", 2), ("own", 0)]


def test_a_sync_differs_only_where_no_run_would_bring_the_sides_together(bench, tmp_path):
    (tmp_path / "erp").mkdir()
    erp = Sqlite(tmp_path / "erp")
    erp.run("create table items (sku text primary key, price integer)")
    erp.run("insert into items values ('A', 1), ('B', 2), ('C', 3), ('D', 4)")
    bench.channel("erp", "sqlite", url=erp.url)
    bench.products()
    bench.task(
        source={"channel": "erp", "object": "items"},
        destination={"action": "sync"},
        mapping={"sku": "sku", "price": "price", "name": {"value": "imported"}},
    )
    bench.run()
    bench.shop.run(
        "update products set name = 'edited' where sku = 'A'; delete from products where sku = 'B';"
        "update products set price = 30 where sku = 'C'"
    )
    run = verify(bench)
    assert listed(bench, run) == {"A": ("different", ("name", "imported", "edited")), "B": ("missing",)}
    assert found(run) == {"matching": 1, "missing": 1, "different": 1, "excused": 1}
    repair(bench)
    assert (found(verify(bench)), erp.rows("select price from items where sku = 'C'")) == ({"matching": 4}, [(30,)])
    assert "edited" in bench.traces()["A"].model_dump_json()


def test_removals_of_a_sync_that_the_guard_holds_up_differ_and_a_reloaded_side_does_not(bench, tmp_path):
    (tmp_path / "erp").mkdir()
    erp = Sqlite(tmp_path / "erp")
    erp.run("create table items (sku text primary key, price integer)")
    erp.run(f"insert into items values {', '.join(str((f'P{number}', number)) for number in range(9))}")
    bench.channel("erp", "sqlite", url=erp.url)
    bench.products()
    bench.task(source={"channel": "erp", "object": "items"}, destination={"action": "sync"}, on_missing="delete")
    bench.run()
    bench.shop.run("update products set id = id + 100")
    assert found(verify(bench)).keys() <= {"matching", "unowned"}
    bench.run()
    for left in (0, 2):
        bench.shop.run(f"delete from products where price >= {left}")
        assert found(verify(bench))["missing"] == 9 - left
        assert wrote(repair(bench)) == {"created": 9 - left}
        assert (found(verify(bench)), len(erp.rows("select * from items"))) == ({"matching": 9}, 9)
    erp.run("delete from items where price > 0")
    assert found(verify(bench)) == {"matching": 1, "extra": 8}
    assert (bench.run(purpose="verify", full=True).error.code, len(bench.shop_prices())) == ("removal_guard", 9)
