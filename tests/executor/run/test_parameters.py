import pytest

from syncline_common.security.policy.policy import OWN_MACHINE
from syncline_common.stores.run_models import Given
from syncline_connectors.errors import InvalidTask
from syncline_executor.host.stored import load_channel
from tests.executor.bench import VAULT

ORDERS = """
    create table orders (sku text, region text, price integer, day date);
    insert into orders values ('A', 'eu', 1, '2026-05-31'), ('B', 'us', 2, '2026-05-31'), ('C', 'eu', 3, '2026-06-01')
"""


def from_orders(bench, source, **spec):
    bench.products(ORDERS)
    bench.task(source={"channel": "shop", "object": None} | source, mapping={"sku": "sku", "price": "price"}, **spec)


def test_a_query_binds_its_parameters(each_bench):
    query = (
        "select sku, price * {{ factor }} as price from orders where region = {{ region }} and ({{ all }} or false) "
        "and day >= {{ start_date }} and day < '{{ end_date }}' and coalesce({{ other }}, region) = region"
    )
    values = {"region": "eu", "factor": 1.5, "all": True, "other": None}
    from_orders(each_bench, {"query": query}, params=values, start_date="today -7 days", end_date="yesterday")
    assert each_bench.did(given=Given(assigned={"region": "x' or 1=1 --"})) == {}
    assert each_bench.did() == {"created": 1}
    assert each_bench.shop_prices() == [("A", 1.5)]


def test_a_script_runs_in_one_transaction_with_bound_values(each_bench):
    bench = each_bench
    bench.products()
    channel = load_channel(bench.db, VAULT, OWN_MACHINE, bench.workspace, bench.channels["shop"], "production")
    script = "insert into products (sku, price) values ({{ sku }}, {{ price }}); update products set price = price + 1;"
    with channel.connect() as shop:
        assert shop.execute(script, {"sku": "it's; 5%", "price": 2}) == 2
        with pytest.raises(Exception, match="nowhere"):
            shop.execute(f"{script} delete from nowhere", {"sku": "B", "price": 2})
        assert shop.first_row("select count(*) as n from products where price > {{ n }}", {"n": 2}) == {"n": 1}
    assert bench.shop_prices() == [("it's; 5%", 3)]


def test_parameters_reach_paths_filters_expressions_and_constants(bench):
    bench.products()
    bench.file("sku,price", "A,1", "B,2", name="list-20260531.csv")
    bench.task(
        source={"object": "list-{{ start_date:%Y%m%d }}.csv", "types": {"price": "integer"}},
        params={"least": 2, "start_date": "yesterday"},
        where="price >= {{ least }}",
        mapping={"sku": "sku || '-' || {{ start_date:%m }}", "name": {"value": "by {{ task_id }}"}},
        destination={"match": "sku"},
    )
    assert bench.did() == {"created": 1, "neutral": 1, "skipped": 1}
    assert bench.shop.rows("select sku, name from products") == [("B-05", "by import")]


def test_a_value_that_leaves_the_folder_fails_the_run(bench):
    bench.products()
    bench.task(source={"object": "{{ name }}.csv"}, params={"name": "list"})
    error = bench.run(given=Given(assigned={"name": "../list"})).error
    assert (error.code, "lead out of the channel's folder" in error.message) == (InvalidTask.code, True)


def test_a_read_shaped_by_parameters_is_not_complete_and_keeps_its_failures(bench):
    source = {"object": "orders", "filter": [{"field": "region", "value": "{{ region }}"}]}
    from_orders(bench, source, params={"region": "eu"})
    bench.refuse("new.sku = 'A'")
    assert bench.did() == {"created": 1, "failed": 1}
    bench.accept()
    assert bench.did(given=Given(assigned={"region": "us"})) == {"created": 2}
    assert bench.head().complete_runs == []


def test_a_cursor_starts_afresh_when_the_parameters_select_other_rows(bench):
    source = {"query": "select * from orders where region = {{ region }}", "cursor": {"field": "price", "lookback": 0}}
    from_orders(bench, source, params={"region": "eu"})
    assert bench.did() == {"created": 2}
    assert bench.did(given=Given(assigned={"region": "us"})) == {"created": 1}
