"""Verifying and repairing a destination whose records have links."""

import json

import pytest

from syncline_common.stores.ledger_heads import Heads
from syncline_executor.verify import linked
from tests.connectors.databases import Sqlite
from tests.executor.mapping import test_nested as nested
from tests.executor.plan.test_approved import approved
from tests.executor.systems.test_rest import API, upload
from tests.executor.verify.steps import found, listed, repair, verify, wrote
from tests.servers.rest_shop import running_shop

NATURAL = "create table products (sku text primary key, price numeric(10, 2), note text, active boolean default true)"


def test_differences_are_found_listed_and_repaired_and_a_strangers_row_stays(bench):
    bench.shop.run(NATURAL)
    bench.task(on_missing="delete")
    bench.prices(A=1, B=2, C=3, D=4, E="5.50")
    bench.run()
    bench.prices(A=1, B=2, C=3, E="5.5")
    bench.run()
    bench.shop.run(
        "update products set price = 9 where sku = 'A'; delete from products where sku = 'B';"
        "update products set note = 'not written by the task'; insert into products (sku) values ('D'), ('own')"
    )
    head, rows = bench.head(), bench.shop.rows("select * from products")
    run = verify(bench)
    assert found(run) == {"matching": 2, "missing": 1, "different": 1, "extra": 1, "unowned": 1}
    assert listed(bench, run) == {"A": ("different", ("price", "1", "9")), "B": ("missing",), "D": ("extra",)}
    assert (bench.head(), bench.shop.rows("select * from products")) == (head, rows)

    assert wrote(repair(bench)) == {"created": 1, "modified": 1, "removed": 1}
    assert found(verify(bench)) == {"matching": 4, "unowned": 1}
    bench.run()
    traces = bench.traces()
    assert traces["A"].history[0].found == 'Found in the destination: price "9".'
    assert traces["B"].history[0].found == "Found missing from the destination."
    assert traces["D"].reason.startswith("Found in the destination, though it should be gone.")


def test_a_record_that_is_due_failed_or_ignored_is_no_alarm(bench):
    bench.products()
    bench.task(on_missing="delete")
    bench.prices(A=1, B=2, C=3, D=4, E=5)
    bench.run()
    bench.prices(A=1, B="x", C="y", D=4, E=5)
    bench.run()
    bench.request("ignore", keys=["C"])
    bench.prices(A=1, B="x", C="y", D=40, F=6)
    run = verify(bench)
    assert (run.status, found(run)) == ("success", {"matching": 1, "excused": 5})


def test_a_row_that_is_right_at_the_second_look_is_no_alarm(bench, monkeypatch):
    bench.products()
    bench.task()
    bench.prices(A=1, B=2)
    bench.run()
    bench.shop.run("update products set price = 7 where sku = 'A'")
    sift = linked.Linked.sift

    def put_back(*given):
        bench.shop.run("update products set price = 1 where sku = 'A'")
        return sift(*given)

    monkeypatch.setattr(linked.Linked, "sift", put_back)
    assert found(verify(bench)) == {"matching": 2}


def test_what_postgresql_or_its_trigger_respells_is_no_alarm(pg_bench):
    pg_bench.shop.run("""
        create table products (sku text primary key, mail text, ref uuid, span interval, at timestamptz, data jsonb,
                               code char(6));
        create function tidy() returns trigger language plpgsql as 'begin new.mail = lower(new.mail); return new; end';
        create trigger tidy before insert or update on products for each row execute function tidy()""")
    pg_bench.task()
    values = ["Al@X.example", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "90 minutes", "2026-01-01T12:00+02:00"]
    pg_bench.file("sku,mail,ref,span,at,data,code", f'A,{",".join(values)},"{{""bb"": 1.0,  ""a"": 2}}","ab  "')
    assert pg_bench.did() == {"created": 1}
    assert found(verify(pg_bench)) == {"matching": 1}
    pg_bench.shop.run("update products set span = '1 hour'")
    assert listed(pg_bench, verify(pg_bench)) == {"A": ("different", ("span", "90 minutes", "01:00:00"))}


SHAPES = {
    "point": ("1, 2.0", "(2,1)"),
    "box": ("(0, 0), (2, 2)", "(5,5),(3,3)"),
    "circle": ("0, 0, 1", "<(5,5),1>"),
    "path": ("[(0, 0), (1, 1)]", "[(2,2),(3,3)]"),
    "polygon": ("(0, 0), (1, 1), (1, 0)", "((0,0),(2,2),(2,0))"),
    "line": ("{1, -1, 0}", "{1,-1,1e-07}"),
    "lseg": ("(0, 0), (1, 1)", "[(0,0),(1,1.0000001)]"),
    "jsonpath": ("$.a", '$."b"'),
}


def test_a_shape_is_compared_by_its_points_and_not_by_its_size(pg_bench):
    columns = ", ".join(f"a_{kind} {kind}" for kind in SHAPES)
    pg_bench.shop.run(f"create table products (sku text primary key, {columns})")
    pg_bench.task()
    cells = ",".join(f'"{written}"' for written, _ in SHAPES.values())
    pg_bench.file("sku," + ",".join(f"a_{kind}" for kind in SHAPES), *(f"{kind},{cells}" for kind in SHAPES))
    assert pg_bench.did() == {"created": len(SHAPES)}
    assert found(verify(pg_bench)) == {"matching": len(SHAPES)}
    for kind, (_, other) in SHAPES.items():
        pg_bench.shop.run(f"update products set a_{kind} = '{other}' where sku = '{kind}'")
    expected = {kind: ("different", (f"a_{kind}", *values)) for kind, values in SHAPES.items()}
    assert listed(pg_bench, verify(pg_bench)) == expected


def test_a_box_does_not_match_another_of_the_same_area(pg_bench):
    pg_bench.shop.run("create table products (id serial primary key, sku text, plot box)")
    pg_bench.shop.run("insert into products (sku, plot) values ('own', '(5,5),(3,3)')")
    pg_bench.task(destination={"channel": "shop", "object": "products", "match": ["plot"]})
    pg_bench.file("sku,plot", 'A,"(0,0),(2,2)"')
    assert pg_bench.did() == {"created": 1}


def test_a_trigger_excuses_only_the_fields_that_it_names(sql_bench):
    bench, tidy = sql_bench, "create trigger tidy before insert on products for each row"
    bench.shop.run("create table products (sku varchar(9) primary key, mail text, name text)")
    bench.shop.run(
        {
            "Postgres": "create function tidy() returns trigger language plpgsql as "
            f"'begin new.mail = lower(new.mail); return new; end'; {tidy} execute function tidy()",
            "Sqlite": f"{tidy.replace('before', 'after')} begin update products set mail = lower(mail); end",
        }.get(type(bench.shop).__name__, f"{tidy} set new.mail = lower(new.mail)")
    )
    bench.task()
    bench.file("sku,mail,name", "A,Al@X.example,Al", "B,Bo@X.example,Bo")
    bench.run()
    bench.shop.run("update products set name = 'BO' where sku = 'B'")
    assert listed(bench, verify(bench)) == {"B": ("different", ("name", "Bo", "BO"))}


@pytest.mark.parametrize("key", ["id serial primary key,", ""])
def test_a_childs_text_is_compared_exactly_and_its_other_values_by_the_database(pg_bench, key):
    bench, ref = pg_bench, "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"
    bench.shop.run(f"""
        create table orders (id serial primary key, number text);
        create table order_lines ({key} order_id integer, sku text, code char(6), ref uuid, span interval,
                                  place point)""")
    nested.task(bench)
    line = {"sku": "1.10", "code": "ab ", "ref": ref, "span": "90 minutes", "place": "(1,2)"}
    nested.orders(bench, **{number: [line, line, line | {"sku": "x", "ref": None}] for number in "ABCDE"})
    assert bench.did() == {"created": 5}
    for number, edit in {"A": "sku = '1.1'", "B": "sku = '1.10 '", "C": "span = '1 hour'", "D": "ref = null"}.items():
        first = f"select min(l.ctid) from order_lines l, orders o where o.id = order_id and number = '{number}'"
        bench.shop.run(f"update order_lines set {edit} where ctid = ({first})")
    assert sorted(listed(bench, repair(bench))) == list("ABCD")
    assert found(verify(bench)) == {"matching": 5}


def test_items_differ_only_in_the_fields_that_the_task_writes(mongo_bench):
    bench, stored = mongo_bench, mongo_bench.shop.db.orders
    nested.task(bench, {"lines": nested.KEYED | {"mapping": {"sku": "sku", "options": "options"}}})
    nested.orders(bench, **{key: [nested.line("x") | {"options": {"size": [1.5]}}] for key in "AB"})
    bench.run()
    stored.update_one({"number": "A"}, {"$set": {"lines.0.id": 7}})
    stored.update_one({"number": "B"}, {"$set": {"lines.0.options.size": [2.5]}})
    assert list(listed(bench, repair(bench))) == ["B"]
    assert found(verify(bench)) == {"matching": 2}


def test_masked_values_stay_masked_in_the_list_and_the_trace(bench):
    bench.products()
    bench.task(mask=["name"])
    bench.file("sku,name", "A,Secret One")
    bench.run()
    bench.shop.run("update products set name = 'Secret Two'")
    run = repair(bench)
    told = json.dumps(bench.listed(run, "differences")) + bench.traces()["A"].model_dump_json()
    assert (found(run), "Secret" in told, "masked:" in bench.traces()["A"].history[0].found) == ({"different": 1}, 0, 1)


def test_a_change_that_the_cursor_has_missed_differs_and_one_that_it_will_read_is_due(bench, tmp_path):
    (tmp_path / "erp").mkdir()
    erp = Sqlite(tmp_path / "erp")
    erp.run(
        "create table items (sku text, price integer, n integer); insert into items values ('A', 1, 1), ('B', 2, 2)"
    )
    erp.run("insert into items values ('C', 3, 3)")
    bench.channel("erp", "sqlite", url=erp.url)
    bench.products()
    bench.task(
        source={"channel": "erp", "object": "items", "cursor": {"field": "n"}}, mapping={"sku": "sku", "price": "price"}
    )
    bench.run()
    erp.run("update items set price = 10 where sku = 'A'; update items set price = 20, n = 4 where sku = 'B'")
    run = verify(bench)
    assert (found(run), list(listed(bench, run))) == ({"matching": 1, "different": 1, "excused": 1}, ["A"])
    repair(bench)
    assert bench.shop_prices() == [("A", 10), ("B", 20), ("C", 3)]


def test_a_repair_that_a_guard_stops_writes_nothing_and_holds_up_no_later_run(bench):
    bench.shop.run(NATURAL)
    bench.task(on_missing="delete")
    bench.prices(A=1, **{f"O{number}": 1 for number in range(8)})
    bench.run()
    bench.shop.run("create table dump as select * from products")
    bench.prices(A=1)
    assert found(verify(bench)) == {"matching": 1, "extra": 8}, "no run would remove them"
    bench.run(allow_removals=True)
    bench.shop.run("insert or replace into products select * from dump")
    stopped = bench.run(purpose="verify", full=True)
    assert (stopped.error.code, len(bench.shop_prices())) == ("removal_guard", 9)
    assert bench.did() == {"neutral": 1}
    assert wrote(repair(bench, allow_removals=True)) == {"removed": 8}


def test_a_record_that_is_no_longer_disabled_is_extra(bench):
    bench.products()
    bench.task(on_missing={"disable": {"active": False}})
    bench.prices(A=1, B=2, C=3)
    bench.run()
    bench.prices(A=1)
    bench.run()
    bench.shop.run("update products set active = true where sku = 'B'")
    run = repair(bench)
    assert (found(run), wrote(run)) == ({"matching": 1, "extra": 1}, {"removed": 1})
    assert bench.shop.rows("select sku from products where active") == [("A",)]


def test_a_sample_looks_at_only_so_many_records(bench):
    bench.products()
    bench.task()
    bench.prices(**{f"P{number}": 1 for number in range(9)})
    bench.run()
    bench.shop.run("update products set price = 2")
    run = verify(bench, sample=3)
    assert (found(run), run.counts.unowned) == ({"different": 3}, None)


def test_a_dropped_table_lacks_all_records_and_is_made_again(bench):
    bench.task(destination={"create_table": True})
    bench.prices(A=1, B=2)
    bench.shop.run("create table other (n integer)")
    bench.run()
    bench.shop.run("drop table products")
    assert found(verify(bench)) == {"missing": 2}
    assert wrote(repair(bench)) == {"created": 2}


def test_the_first_run_after_a_restore_mends_a_change_that_the_source_has_taken_back(bench):
    bench.products()
    bench.task()
    bench.prices(A=1, B=2)
    bench.run()
    # As a run after the backup has left it.
    bench.shop.run("update products set price = 5 where sku = 'A'")
    bench.stores.wait(Heads(bench.stores.motor).after_restore())
    run = bench.run()
    assert (found(run), wrote(run)) == ({"matching": 1, "different": 1}, {"modified": 1})
    assert bench.did() == {"neutral": 2}


def test_an_older_dump_that_the_sample_of_links_shows_loses_the_rows_that_were_removed_since(bench):
    bench.products()
    bench.task(on_missing="delete")
    bench.prices(A=1, B=2)
    bench.run()
    bench.shop.run("create table dump as select * from products")
    bench.prices(A=10, C=3, D=4, E=5)
    bench.run()
    bench.shop.run("delete from products; insert into products select * from dump")
    assert found(bench.run()) == {"missing": 3, "different": 1, "extra": 1}
    assert bench.shop_prices() == [("A", 10), ("C", 3), ("D", 4), ("E", 5)]


def test_a_repair_after_an_older_dump_that_a_guard_stops_is_previewed_and_can_be_approved(bench):
    bench.products()
    bench.task(on_missing="delete")
    bench.prices(**{f"O{number}": 1 for number in range(8)})
    bench.run()
    bench.shop.run("create table dump as select * from products")
    bench.prices(A=1, B=2)
    bench.run(allow_removals=True)
    bench.shop.run("delete from products; insert into products select * from dump")
    stopped = bench.run()
    assert (stopped.error.code, stopped.approval.counts.removed, len(bench.shop_prices())) == ("removal_guard", 8, 8)
    assert (approved(bench, stopped).error, bench.shop_prices()) == (None, [("A", 1), ("B", 2)])
    assert bench.run().counts.matching is None


def test_an_api_is_verified_and_a_sample_asks_it_for_only_so_many_records(bench):
    with running_shop() as shop:
        upload(bench, shop)
        bench.prices(A=1, B=2, C=3, D=4)
        bench.run()
        shop.calls.clear()
        assert (found(verify(bench, sample=2)), len(shop.calls)) == ({"matching": 2}, 2)
        shop.save("products", {"sku": "own", "price": "1"})
        bench.task("other", destination=API, source={"object": "other.csv"})
        bench.file("sku,price", "A,9", "B,2.00", name="other.csv")
        bench.run("other")
        run = repair(bench)
        assert (listed(bench, run), wrote(run)) == ({"A": ("different", ("price", "1", "9"))}, {"modified": 1})
        assert found(verify(bench)) == {"matching": 4, "unowned": 1}


def test_a_consumed_source_is_refused(bench):
    bench.task(source={"consume": True})
    assert "only once" in bench.run(purpose="verify", dry_run=True, full=True).error.message


def test_a_repair_of_a_reloaded_table_removes_the_row_of_a_record_that_has_left(pg_bench):
    bench = pg_bench
    bench.products()
    bench.task(on_missing="delete")
    bench.prices(A=1, B=2, C=3, D=4, E=5, F=6)
    bench.run()
    bench.shop.run("""
        create table dump as select * from products; truncate products restart identity;
        insert into products (sku, price) select sku, price from dump order by position(sku in 'FABCDE')""")
    # F takes the id of A, which is then linked again, to the id that B had.
    bench.prices(A=1, C=3, D=4, E=5, F=60)
    run = repair(bench)
    assert (wrote(run), [sku for sku, _ in bench.shop_prices()]) == ({"modified": 1, "removed": 1}, list("ACDEF"))
