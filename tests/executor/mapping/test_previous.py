"""`previous.FIELD` in a check is what the counterpart holds now."""

import pytest

from syncline_common.specs import previous

SANE = "previous.price is null or price between previous.price / 2 and previous.price * 2"


@pytest.mark.parametrize(
    ("check", "fields"),
    [
        ("price > 0", ()),
        ("previous is null or previous['a'] = 1", ()),
        ('Previous.price < previous."net price"', ("price", "net price")),
        ("previous.size.width = 1", ("size",)),
        ("previous.name.lower() = 'previous.text'", ("name",)),
    ],
)
def test_the_fields_that_a_check_asks_the_counterpart_for(check, fields):
    assert previous.comparison(check).fields == fields


def test_it_is_the_present_value_also_of_a_row_that_is_not_linked_yet(sql_bench):
    bench = sql_bench
    bench.products("insert into products (sku, price) values ('A', 10), ('B', 10)")
    bench.task(checks=[SANE])
    bench.prices(A=12, B=1000, C=1000)
    dry = bench.run(dry_run=True)
    assert [each["key"] for each in bench.listed(dry)] == ["B"]
    assert bench.did() == {"created": 1, "modified": 1, "failed": 1}
    (failure,) = bench.listed(dry)
    assert (failure["code"], failure["field"]) == ("check_failed", "price")
    assert 'previous.price is "10' in failure["message"]

    bench.shop.run("update products set price = 900 where sku in ('A', 'B')")
    bench.prices(A=13, B=1000, C=1000)
    assert bench.did(trigger="scheduled") == {"modified": 1, "neutral": 1, "failed": 1}
    assert bench.shop_prices() == [("A", 900), ("B", 1000), ("C", 1000)]
    assert [key for key, trace in bench.traces().items() if trace.state == "failed"] == ["A"]


def test_it_is_not_that_of_a_stranger_who_has_the_counterparts_id(bench):
    bench.products()
    bench.task(checks=[SANE])
    bench.prices(**dict.fromkeys("CDEFGH", 1), A=10, B=1000)
    bench.did()
    bench.shop.run("update products set id = -id where sku < 'C'; update products set id = 15 + id where id < 0")
    bench.prices(**dict.fromkeys("CDEFGH", 1), A=11, B=11)
    assert bench.did(dry_run=True)["failed"] == bench.did()["failed"] == 1
    assert bench.shop_prices()[:2] == [("A", 11), ("B", 1000)]


def test_a_record_that_its_counterpart_equals_is_not_checked(bench):
    bench.products()
    bench.task(checks=["coalesce(price > previous.price, true) and previous.active is not false"])
    bench.prices(A=10, B=10)
    bench.did()
    bench.request("restart")
    bench.shop.run("update products set active = false where sku = 'B'")
    bench.prices(A=10, B=11)
    assert bench.did() == {"neutral": 1, "failed": 1}


def test_a_masked_field_stays_masked(bench):
    bench.products("insert into products (sku, price) values ('A', 4711)")
    bench.task(mapping={"sku": "sku", "price": "net"}, mask=["net"], checks=[SANE])
    bench.file("sku,net", "A,31337")
    (failure,) = bench.listed(bench.run())
    assert failure["message"].count("masked:") == 2
    assert "4711" not in str(failure) and "31337" not in str(failure)


def test_in_mongodb_one_odd_value_fails_alone(mongo_bench, mongo):
    bench, products = mongo_bench, mongo.db.products
    bench.task(source={"types": {"price": "decimal"}}, checks=[SANE, "coalesce(previous.stock + 1 > 0, true)"])
    products.insert_many(
        [
            {"sku": "A", "price": 10, "stock": 1},
            {"sku": "B", "price": "n/a"},
            {"sku": "C", "price": 1.5},
            {"sku": "E", "stock": "x"},
        ]
    )
    bench.prices(A=12, B=12, C=12, D=12, E=12)
    failures = {each["key"]: each["code"] for each in bench.listed(bench.run())}
    assert failures == {"B": "invalid_value", "C": "check_failed", "E": "expression_failed"}


def test_a_sync_checks_what_goes_to_the_destination(bench):
    bench.products(
        "create table feed (sku text primary key, price numeric); insert into feed values ('A', 10), ('B', 10)"
    )
    both = {"source": {"channel": "shop", "object": "feed"}, "destination": {"action": "sync"}}
    bench.task(**both, mapping={"sku": "sku", "price": "price"}, checks=[SANE])
    assert bench.did() == {"created": 2}
    bench.shop.run("update feed set price = iif(sku = 'A', 11, 1000)")
    assert bench.did(dry_run=True) == bench.did() == {"modified": 1, "failed": 1}
    bench.shop.run("update products set price = 1000 where sku = 'B'")
    assert bench.did() == {"neutral": 2}


@pytest.mark.parametrize(
    ("spec", "told"),
    [
        ({"checks": ["previous.prize > 0"]}, 'has "price"'),
        ({"checks": ["previous.name / 2 > 0"]}, "Use a CAST"),
        ({"checks": [SANE], "destination": {"action": "create"}}, "overwrites no counterpart"),
        ({"checks": ["previous.name = ref('products', sku)"]}, "cannot call ref"),
    ],
)
def test_a_check_that_cannot_work_fails_the_run_before_it_writes(bench, spec, told):
    bench.products()
    bench.task(**spec)
    bench.prices(A=1)
    error = bench.run().error
    assert (error.code, told in error.message, bench.shop_prices()) == ("invalid_task", True, []), error


def test_a_nested_field_of_the_record_that_is_named_previous_comes_first(bench):
    bench.products()
    bench.task(source={"object": "list.jsonl"}, checks=["previous.state::text = '1'"])
    bench.file('{"sku": "A", "previous": {"state": 1}}', '{"sku": "B", "previous": {"state": 2}}', name="list.jsonl")
    assert bench.did() == {"created": 1, "failed": 1}
