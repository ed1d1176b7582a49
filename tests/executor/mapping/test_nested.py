"""`children` with a key, inside documents and bodies, and as a child resource."""

import json
import re
from unittest.mock import patch

import pytest

from syncline_common.specs.transfer import Transfer
from syncline_connectors import registry
from syncline_connectors.systems.mongodb.writing import MongoWriter
from tests.connectors.databases import Sqlite
from tests.executor.mapping.test_children import line, orders, task
from tests.servers.rest_shop import HANG_UP, MisbehavingShop, Reply, calls_of, running_shop

KEYED = {"items": "lines", "key": "sku"}
LINES = "/orders/{{ order_id }}/lines"
RESOURCE = {
    "list": {"get": LINES, "records_path": "data"},
    "create": {"post": LINES},
    "update": {"patch": LINES + "/{{ id }}"},
    "delete": {"delete": LINES + "/{{ id }}"},
}


class OrderShop(MisbehavingShop):
    """Lines are a table of their own, also at /orders/N/lines. A line inside an order gets an id if it has none."""

    def __init__(self):
        super().__init__()
        self.tables["lines"] = {}

    def answer(self, call):
        if found := re.fullmatch(r"/api/orders/(\d+)(/lines.*)", call.path):
            body = call.body and json.dumps(call.json | {"order_id": int(found[1])})
            call = call._replace(path=f"/api{found[2]}", query={"order_id": found[1]}, body=body)
        return super().answer(call)

    def save(self, name, fields, number=None, **how):
        for item in fields.get("lines", ()):
            self._last_id += 1
            item.setdefault("id", self._last_id)
        return super().save(name, fields, number, **how)

    def problem(self, name, fields, number):
        return "qty must be positive" if fields.get("qty", 1) < 1 else None

    def lines(self):
        numbers = {number: order["number"] for number, order in self.tables["orders"].items()}
        return {(numbers[it["order_id"]], it["sku"]): (it["id"], it["qty"]) for it in self.tables["lines"].values()}


@pytest.fixture(autouse=True)
def _empty_sqlite_file(tmp_path):
    Sqlite(tmp_path).run("")


@pytest.fixture
def shop():
    with running_shop(OrderShop()) as running:
        yield running


def upload(bench, shop, child, lines=RESOURCE, **calls):
    find = {"get": "/orders?number={{ number }}", "records_path": "data"}
    objects = {"orders": calls_of("orders", **{"find": find} | calls), "lines": lines}
    bench.channel("storefront", "rest", **shop.channel(objects=objects))
    task(bench, {"lines": child}, {"channel": "storefront"})


def test_rows_with_a_key_are_updated_in_place(sql_bench):
    bench, serial = sql_bench, sql_bench.shop.serial
    bench.shop.run(f"""
        create table orders (id {serial}, number text not null);
        create table order_lines (id {serial}, order_id integer, sku text, qty integer check (qty > 0), note text)
    """)

    def lines():
        return bench.shop.rows("select id, sku, qty, note from order_lines order by id")

    task(bench, {"order_lines": KEYED | {"parent": "order_id"}})
    orders(bench, A=[line("x"), line("y")], B=[line("x")], C=[line("x"), line("x", 2)], D=[{"qty": 1}])
    assert bench.did() == {"created": 2, "failed": 2}
    assert {key: (it.code, it.field, it.message) for key, it in bench.failures().items()} == {
        "C": ("duplicate_key", "order_lines.sku", 'Item 2 of order_lines: An earlier item has the same sku: "x".'),
        "D": ("empty_key", "order_lines.sku", "Item 1 of order_lines: Its key, sku, is empty."),
    }
    bench.shop.run("update order_lines set note = 'picked'")
    orders(bench, A=[line("z"), line("y", 5)], B=[line("w"), line("x", 0)])
    assert bench.did() == {"modified": 1, "failed": 1}
    assert [row[1:] for row in lines()] == [("y", 5, "picked"), ("x", 1, "picked"), ("z", 1, None)]
    assert [row[0] for row in lines()[:2]] == [2, 3]
    orders(bench, A=[line("y", 5), line("z")], B=None)
    assert bench.did() == {"neutral": 1, "modified": 1}
    assert [row[1] for row in lines()] == ["y", "z"]


def test_keys_that_the_collation_takes_for_one_keep_their_own_rows(bench):
    bench.shop.run("""
        create table orders (id integer primary key, number text not null);
        create table order_lines (id integer primary key, order_id integer, sku text collate nocase, qty integer)
    """)
    task(bench, {"order_lines": KEYED | {"parent": "order_id"}})
    orders(bench, A=[line("x"), line("X")], B=[line("y")])
    bench.run()
    before = dict(bench.shop.rows("select sku, id from order_lines"))
    orders(bench, A=[line("X", 2), line("x")], B=[line("Y"), line("y")])
    assert bench.did() == {"modified": 2}
    assert dict(bench.shop.rows("select sku, id from order_lines")) == before | {"Y": 4}


def test_a_table_without_ids_gets_rid_of_rows_that_share_a_key(bench):
    children = {"order_lines": {"items": "lines", "parent": "order_number"}}
    task(bench, children, {"create_table": True})
    orders(bench, A=[line("x"), line("x", 2), line("y")])
    bench.run()
    task(bench, {"order_lines": children["order_lines"] | KEYED}, {"create_table": True})
    orders(bench, A=[line("x", 3), line("y")])
    assert bench.did() == {"modified": 1}
    assert bench.shop.rows("select sku, qty from order_lines order by 1") == [("x", 3), ("y", 1)]


def test_a_documents_items_keep_what_others_add_even_during_the_write(mongo_bench):
    bench, stored = mongo_bench, mongo_bench.shop.db.orders
    task(bench, {"lines": KEYED | {"mapping": {"sku": "sku", "twice": "qty * 2", "options": "options"}}})
    orders(bench, A=[line("x") | {"options": {"size": [1.5]}}, line("y")], B=[])
    assert bench.did() == {"created": 2}
    x, y = {"sku": "x", "twice": 2, "options": {"size": [1.5]}}, {"sku": "y", "twice": 2, "options": None}
    assert bench.shop.documents("orders") == [{"number": "A", "lines": [x, y]}, {"number": "B", "lines": []}]

    def edited_first(*arguments, write=MongoWriter._write):
        stored.update_one({"number": "A", "lines.sku": "y"}, {"$set": {"lines.$.id": 7}})
        return write(*arguments)

    orders(bench, A=[line("z") | {"options": None}, line("y", 4)], B=[])
    with patch.object(MongoWriter, "_write", edited_first):
        assert bench.did() == {"modified": 1, "neutral": 1}
    assert stored.find_one({"number": "A"})["lines"] == [y | {"sku": "z"}, y | {"twice": 8, "id": 7}]


def test_a_list_goes_inside_the_body_and_its_items_keep_their_ids(bench, shop):
    mapping = {"sku": "sku", "qty": "qty", "price.net": "qty * 1.5", "tax": {"value": "0.19"}}
    upload(bench, shop, KEYED | {"mapping": mapping}, {"fields": {"tax": "decimal"}})
    orders(bench, A=[line("x"), line("y")])
    assert bench.did() == {"created": 1}
    rest = {"price": {"net": 1.5}, "tax": 0.19}
    assert shop.received("POST")[0].json == {"number": "A", "lines": [line("x") | rest, line("y") | rest]}
    orders(bench, A=[line("z"), line("y")])
    assert bench.did(dry_run=True) == bench.did() == {"modified": 1}
    assert shop.received("PATCH")[0].json["lines"] == [line("z") | rest, line("y") | rest | {"id": 2}]


@pytest.mark.parametrize("ids", [{}, {"id": ["order_id", "id"]}], ids=["plain", "composite"])
def test_a_child_resource_gets_only_the_calls_that_it_needs(bench, shop, ids):
    upload(bench, shop, KEYED | {"parent": "order_id"}, RESOURCE | ids)
    orders(bench, A=[line("x"), line("y"), line("same")], B=[line("x")])
    assert bench.did() == {"created": 2}
    before = shop.lines()
    assert all("lines" not in order for order in shop.tables["orders"].values())
    shop.calls.clear()
    orders(bench, A=[line("y", 2), line("z"), line("same")], B=[line("x")])
    assert bench.did(dry_run=True) == bench.did() == {"modified": 1, "neutral": 1}
    assert [c.method for c in shop.calls if "lines" in c.path and c.method != "GET"] == ["PATCH", "POST", "DELETE"]
    after = shop.lines()
    assert after.keys() == {("A", "y"), ("A", "z"), ("A", "same"), ("B", "x")}
    assert after["A", "y"] == (before["A", "y"][0], 2)


def test_neither_a_refused_nor_an_unanswered_child_makes_anything_twice(bench, shop):
    upload(bench, shop, {"items": "lines", "parent": "order_id"}, find=None, list=None, get=None, stable_ids=True)
    shop.on("POST /api/orders/1/lines", lambda call: shop.properly(call) and HANG_UP, times=1)
    orders(bench, A=[line("x"), line("y", 0)])
    assert bench.did() == {"failed": 1}
    failure = bench.failures()["A"]
    assert (failure.field, failure.message.startswith("In lines: ")) == ("lines.qty", True)
    orders(bench, A=[line("x"), line("y", 2)])
    assert bench.did() == {"created": 1}
    assert (shop.column("number", "orders"), shop.column("sku", "lines")) == (["A"], ["x", "y"])


def test_lines_beyond_a_first_page_are_not_made_again(bench, shop):
    upload(bench, shop, KEYED | {"parent": "order_id"})
    lines = [line(f"x{number}") for number in range(11)]
    orders(bench, A=lines)
    bench.run()
    shop.on("GET /api/orders/1/", lambda _: Reply(200, {"data": [*shop.tables["lines"].values()][:10], "total": 11}))
    orders(bench, A=lines[::-1])
    run = bench.run()
    said = run.error.message if run.error else bench.failures()["A"].message
    assert ("gave 10 of 11 records. Add paginate" in said, len(shop.tables["lines"])) == (True, 11)


def test_a_list_that_ignores_its_parameter_costs_no_other_parent_its_children(bench, shop):
    flat = calls_of("lines", find=None, list={"get": "/lines?order_id={{ order_id }}", "records_path": "data"})
    upload(bench, shop, KEYED | {"parent": "order_id"}, flat)
    shop.on("GET /api/lines", lambda _: Reply(200, {"data": list(shop.tables["lines"].values())}))
    orders(bench, A=[line("x")], B=[line("y")])
    bench.run()
    orders(bench, A=[], B=[line("y")])
    assert bench.did() == {"modified": 1, "neutral": 1}
    assert list(shop.lines()) == [("B", "y")]


@pytest.mark.parametrize(
    ("child", "lines", "said"),
    [
        ({"parent": "order_id"}, calls_of("lines"), "has to see one parent's items"),
        ({"parent": "order_id"}, RESOURCE | {"update": None}, 'give it "update"'),
        ({"key": "code"}, RESOURCE, "children.lines.key"),
    ],
)
def test_what_the_channel_cannot_do_fails_the_run_before_a_write(bench, shop, child, lines, said):
    upload(bench, shop, KEYED | child, lines)
    orders(bench, A=[line("x")])
    assert (said in bench.run().error.message, shop.writes) == (True, {})


@pytest.mark.parametrize(
    ("into", "action", "child", "said"),
    [
        ("postgres", "upsert", {}, '"parent" is missing'),
        ("mongodb", "upsert", {"parent": "id"}, 'Remove "parent"'),
        ("rest", "create", {"parent": "order_id"}, 'Use the action "upsert"'),
    ],
)
def test_saving_says_where_a_list_can_go(into, action, child, said):
    ends = {"source": {"channel": "a", "object": "a"}, "destination": {"channel": "b", "object": "b", "action": action}}
    spec = Transfer.model_validate(ends | {"id": "t", "key": "id", "children": {"lines": KEYED | child}})
    assert said in registry.unsupported(spec, "sqlite", into)["children", "lines"]
