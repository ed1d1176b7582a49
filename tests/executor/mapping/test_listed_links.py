import json

import pytest

from syncline_common.specs import expressions

LINES = "lines::json[]"


def orders(bench, **lists):
    quoted = {number: json.dumps(items).replace('"', '""') for number, items in lists.items()}
    bench.file("number,lines", *(f'{number},"{text}"' for number, text in quoted.items()), name="orders.csv")


def sent(bench, column="body"):
    return {
        number: json.loads(text or "null") for number, text in bench.shop.rows(f"select number, {column} from orders")
    }


def task(bench, **mapping):
    bench.products("create table orders (id integer primary key, number text, body text, more text)")
    bench.prices(tea=1, milk=2)
    bench.task("products")
    bench.run("products")
    source = {"object": "orders.csv", "types": {"lines": "json"}}
    bench.task(source=source, destination={"object": "orders"}, key="number", mapping={"number": "number"} | mapping)


def test_each_line_names_its_product_and_an_order_waits_for_the_one_that_is_missing(bench, sifting_few_rows):
    task(bench, body=f"list_transform({LINES}, lambda l, n: {{'n': n, 'id': ref('products', l.sku)::int}})")
    orders(bench, A=[{"sku": "milk"}, {"sku": "tea"}, {}], B=[{"sku": "tea"}, {"sku": "rum"}], C=[], D=None)
    assert bench.did() == {"created": 3, "failed": 1}
    assert sent(bench)["A"] == [{"n": 1, "id": 2}, {"n": 2, "id": 1}, {"n": 3, "id": None}]
    failure = bench.failures()["B"]
    assert (failure.code, failure.field) == ("missing_reference", "body")
    assert '"rum" has not arrived' in failure.message

    bench.prices(tea=1, milk=2, rum=3)
    bench.run("products")
    assert bench.did() == {"created": 1, "neutral": 3}
    bench.shop.run("update products set id = id + 10 where sku = 'milk'")
    bench.request("restart", "products", keys=["milk"])
    bench.run("products")
    assert bench.did() == {"modified": 1, "neutral": 3}
    assert sent(bench)["A"][0]["id"] == 12


def test_lambdas_nest_and_a_link_that_is_not_used_is_not_missed(bench):
    task(
        bench,
        body=f"[[key_of('products', ref('products', s)) for s in l.skus::text[] if s <> 'fee'] for l in {LINES}]",
        more="(lines->>'$[*].skus[0]').list_transform(lambda s: if(s = 'fee', '-', ref('products', s, 'products')))",
    )
    orders(bench, A=[{"skus": ["fee", "tea"]}, {"skus": ["milk", "tea"]}])
    assert bench.did() == {"created": 1}
    assert (sent(bench), sent(bench, "more")) == ({"A": [["tea"], ["milk", "tea"]]}, {"A": ["-", "2"]})


def test_a_reduction_cannot_ask_for_links():
    with pytest.raises(ValueError, match="cannot be used in list_reduce"):
        expressions.parse("list_reduce(skus, lambda all_of, sku: all_of || ref('products', sku))")
