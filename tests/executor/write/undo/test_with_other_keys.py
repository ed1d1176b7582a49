"""An undo of tasks with `write_back`, lists in documents and APIs, `searchable` and a guard."""

import json

import pytest

from tests.executor.mapping.test_children import line, orders, task
from tests.executor.mapping.test_nested import KEYED, OrderShop, upload
from tests.executor.write import test_write_back as back
from tests.executor.write.test_searched import found
from tests.executor.write.undo.shops import content, undid, undo
from tests.servers.rest_shop import running_shop

ONCE = {"where": "sync_state is null", "write_back": {"shop_id": "link", "sync_state": "state"}}


@pytest.fixture
def shop():
    with running_shop(OrderShop()) as running:
        yield running


def test_what_was_written_back_goes_too_so_that_the_records_are_sent_again(sql_bench):
    bench = sql_bench
    back.items(bench)
    bench.products("insert into items (sku, price) values ('C', 3)")
    bench.task(source=back.ERP, mapping=back.PLAIN, **ONCE)
    run = bench.run()
    bench.shop.run("update products set price = 9 where sku = 'B'; update items set sync_state = 'ok' where sku = 'C'")
    marked = back.stored(bench)
    undid(bench, run, dry_run=True)
    assert back.stored(bench) == marked
    done = undo(bench, run)
    assert (done.counts.removed, done.counts.failed, back.stored(bench)) == (2, 1, [(None, None), *marked[1:]])
    assert "write_back wrote to the source: 1." in done.warnings[0]
    assert bench.did()["created"] == 1
    assert back.stored(bench)[0] == (*bench.shop.rows("select id from products where sku = 'A'")[0], "created")


def test_the_source_of_an_upload_is_as_it_was_and_then_gets_the_new_link(bench):
    with running_shop() as shop:
        back.items(bench)
        back.upload(bench, shop)
        before, run = content(bench, "items"), bench.run()
        assert (undid(bench, run), content(bench, "items")) == ({"removed": 1}, before)
        assert bench.did() == {"created": 1, "failed": 1}
        assert back.stored(bench) == [(*shop.tables["products"], "created"), (None, "failed")]


def test_a_documents_items_go_back_whole_but_show_only_the_tasks_fields(mongo_bench):
    bench, stored = mongo_bench, mongo_bench.shop.db.orders
    stored.insert_one({"number": "A", "lines": [line("x") | {"margin": "secret"}, line("y") | {"margin": "secret"}]})
    task(bench, {"lines": KEYED})
    orders(bench, A=[line("y", 5)])
    before, run = list(stored.find()), bench.run()
    (shown,) = bench.listed(undo(bench, run, dry_run=True), "preview")
    assert shown["changes"] == [{"field": "lines", "old": [line("y", 5)], "new": [line("x"), line("y")]}]
    assert (undid(bench, run), list(stored.find())) == ({"modified": 1}, before)
    assert "secret" not in json.dumps(list(bench.db.traces.find({"workspace": bench.workspace})), default=str)


@pytest.mark.parametrize("parent", [{"parent": "order_id"}, {}], ids=["resource", "body"])
def test_the_children_in_an_api_go_back_unless_someone_has_changed_one(bench, shop, parent):
    def items():
        inside = {(it["number"], i["sku"]): i for it in shop.tables["orders"].values() for i in it.get("lines", ())}
        assert not (parent and inside)
        return inside or {key: shop.tables["lines"][number] for key, (number, _) in shop.lines().items()}

    upload(bench, shop, KEYED | parent)
    orders(bench, A=[line("x"), line("y")], B=[line("x")])
    bench.did()
    kept_id = items()["A", "y"]["id"]
    orders(bench, A=[line("z"), line("y", 2)], B=[line("x", 2)])
    run = bench.run()
    items()["B", "x"]["qty"] = 7
    assert undid(bench, run) == {"modified": 1, "B": "changed_since"}
    assert {key: it["qty"] for key, it in items().items()} == {("A", "x"): 1, ("A", "y"): 1, ("B", "x"): 7}
    assert items()["A", "y"]["id"] == kept_id


def test_a_search_finds_what_each_side_has_after_an_undo_and_after_the_next_run(bench):
    def finds(*texts):
        return [text for text in texts if found(bench, text)]

    bench.products()
    mapping = {"sku": "code", "name": "upper(title) || '!'"}
    bench.task(destination={"match": "sku"}, key="id", mapping=mapping, searchable=["name", "title", "mail"])
    runs = []
    for row in ("1,K1,good,a@x", "1,K1,bad,a@x", "1,K1,bad,b@x"):
        bench.file("id,code,title,mail", row)
        runs.append(bench.run())
    words = ("K1", "good!", "bad!", "good", "bad", "a@x", "b@x")
    assert (undid(bench, runs[1]), finds(*words)) == ({"modified": 1}, ["K1", "good!", "bad", "b@x"])
    bench.file("id,code,title,mail", "1,K1,good,a@x")
    assert (bench.did(), finds(*words)) == ({"neutral": 1}, ["K1", "good!", "good", "a@x"])


def test_the_guard_judges_the_run_after_an_undo_by_what_is_there(bench):
    bench.products()
    bench.task(change_guard={"changed_percent": 50})
    good, bad = (dict.fromkeys("ABCDEFGHIJKL", price) for price in (1, 100))
    bench.prices(**good)
    bench.did()
    bench.prices(**bad)
    assert undid(bench, bench.run(allow_changes=True)) == {"modified": 12}
    stopped = bench.run()
    assert (stopped.error.code, stopped.approval.counts.modified) == ("change_guard", 12)
    assert undid(bench, bench.run(allow_changes=True, exact=True, previewed=stopped.id)) == {"modified": 12}
    bench.prices(**good)
    assert bench.did() == {"neutral": 12}


def test_an_undo_raises_no_alarm_and_a_repair_can_be_undone(bench):
    bench.products()
    bench.task(on_missing="delete")
    bench.prices(A=1, B=2)
    bench.did()
    bench.prices(A=10, C=3)
    undid(bench, bench.run(allow_removals=True))
    bench.prices(A=1, B=2)
    assert bench.run(purpose="verify", dry_run=True).counts.differing == 0
    bench.did()
    bench.shop.run("update products set price = 9 where sku = 'A'; delete from products where sku = 'B'")
    before, repair = content(bench, "products"), bench.run(purpose="verify")
    assert (undid(bench, repair), content(bench, "products")) == ({"modified": 1, "removed": 1}, before)
    assert bench.did() == {"modified": 1, "created": 1}
