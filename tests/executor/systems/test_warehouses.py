"""Whole runs with the stand-ins for warehouses."""

import pytest

from syncline_connectors import registry
from syncline_connectors.fields import Field
from tests.servers.warehouses import WAREHOUSES


@pytest.mark.parametrize("kind", WAREHOUSES)
def test_table_is_made_kept_in_step_and_read_by_its_cursor(bench, kind):
    with WAREHOUSES[kind]() as warehouse:
        bench.channel("warehouse", kind, **warehouse.channel())
        table = {"channel": "warehouse", "object": "prices"}
        mapping = {"sku": "sku", "price": "price::decimal(9, 2)", "seen": "seen::timestamp", "tags": "[sku]", "n": "1"}
        bench.task(destination=table | {"create_table": True}, mapping=mapping, on_missing="delete")
        bench.products()
        back = {"mapping": {"sku": "sku", "price": "price"}, "write_back": {"n": {"value": 7}}}
        bench.task("back", source=table | {"cursor": {"field": "seen"}}, **back)

        bench.file("sku,price,seen", "A,1.5,2020-01-01", "B,2,2020-01-02", "C,3,2020-01-03")
        assert [bench.did(), bench.did("back")] == [{"created": 3}] * 2
        bench.file("sku,price,seen", "B,2,2020-01-02", "C,4,2020-02-01", "D,5,2020-02-01")
        assert bench.did() == {"created": 1, "modified": 1, "removed": 1, "neutral": 1}
        assert bench.did("back") == {"created": 1, "modified": 1}
        assert bench.shop_prices() == [("A", 1.5), ("B", 2), ("C", 4), ("D", 5)]
        connector = registry.connector_for(kind)
        with connector.connect(connector.settings(**warehouse.channel())) as there:
            assert [*there.first_row("SELECT min(n), max(n) FROM prices").values()] == [7, 7]


@pytest.mark.parametrize("role", ["source", "destination"])
@pytest.mark.parametrize("kind", WAREHOUSES)
def test_table_can_be_either_side_of_a_two_way_task(bench, kind, role):
    connector = registry.connector_for(kind)
    with WAREHOUSES[kind]() as warehouse, connector.connect(connector.settings(**warehouse.channel())) as there:
        bench.channel("warehouse", kind, **warehouse.channel())
        there.build("products", [Field(name="sku"), Field(name="name")], ["sku"])
        there.execute("INSERT INTO products VALUES ('B', 'Mate')")
        bench.shop.run(
            "create table products (sku text primary key, name text); insert into products values ('A', 'Tea')"
        )
        ends = [{"channel": "shop"}, {"channel": "warehouse"}]
        source, destination = (end | {"object": "products"} for end in ends[:: 1 if role == "destination" else -1])
        bench.task(source=source, destination=destination | {"action": "sync"}, mapping={"sku": "sku", "name": "name"})
        assert bench.did() == {"created": 2}

        bench.shop.run("update products set name = 'Yerba' where sku = 'B'")
        there.execute("UPDATE products SET name = 'Chai' WHERE sku = 'A'")
        assert bench.did() == {"modified": 2}
        assert bench.shop.rows("select name from products order by sku") == [("Chai",), ("Yerba",)]
        assert [*there.first_row("SELECT name FROM products WHERE sku = 'B'").values()] == ["Yerba"]
