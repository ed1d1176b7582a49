from tests.servers.rest_shop import running_shop
from tests.servers.woocommerce import Store


def test_products_and_stock_go_to_woocommerce_and_orders_come_back_by_a_cursor(bench):
    with running_shop(Store()) as store:
        bench.channel("store", "woocommerce", **store.channel())
        mapping = {"sku": "sku", "regular_price": "price"}
        bench.task(destination={"channel": "store"}, mapping=mapping, on_missing="delete")
        store.add(sku="A", regular_price="1")
        bench.prices(A=1, B=2, C=3)
        assert bench.did() == {"created": 2, "neutral": 1}
        bench.prices(A="1.50", B=2)
        assert bench.did() == {"modified": 1, "neutral": 1, "removed": 1}
        assert store.column("regular_price") == ["1.50", "2"]

        stock = {"channel": "store", "object": "stock", "action": "update"}
        bench.task("stock", destination=stock, mapping={"sku": "sku", "stock_quantity": "price"})
        bench.prices(A=7, B=0)
        assert (bench.did("stock"), store.column("stock_quantity")) == ({"modified": 2}, [0, 7])

        bench.products()
        store.add("orders", transaction_id="old", date_modified_gmt="2026-05-01T00:00:00")
        store.add("orders", transaction_id="new")
        orders = {"channel": "store", "object": "orders", "cursor": {"field": "date_modified_gmt"}}
        task = {"mapping": {"sku": "transaction_id"}, "destination": {"match": "sku"}}
        bench.task("orders", source=orders, key="id", **task)
        assert (bench.did("orders"), bench.did("orders")) == ({"created": 2}, {"neutral": 1})
        bench.task("orders", source=orders, key="id", write_back={"status": {"value": "completed"}}, **task)
        assert bench.did("orders").keys() == {"neutral"}
        assert store.column("status", "orders") == ["completed"] * 2
