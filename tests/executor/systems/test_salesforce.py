from tests.servers.rest_shop import running_shop
from tests.servers.salesforce import Org

THINGS = {"channel": "crm", "object": "things"}


def test_records_go_to_salesforce_each_with_its_result_and_come_back_by_a_cursor(bench):
    with running_shop(Org()) as org:
        bench.channel("crm", "salesforce", **org.channel())
        bench.task(destination=THINGS, mapping={"code": "sku", "quantity": "price"}, on_missing="delete")
        org.add(code="A", quantity=1)
        bench.prices(A=1, B=2, C=-3)
        assert bench.did() == {"created": 1, "neutral": 1, "failed": 1}
        assert "It must not be negative" in bench.traces()["C"].error.message
        org.now = "2026-06-01T11:00:00.000+0000"
        bench.prices(B=5, C=3)
        assert bench.did() == {"created": 1, "modified": 1, "removed": 1}

        bench.products()
        org.add(code="D", quantity=4, SystemModstamp="2026-05-01T00:00:00.000+0000")
        source = THINGS | {"cursor": {"field": "SystemModstamp"}}
        mapping = {"sku": "code", "price": "quantity"}
        bench.task("back", source=source, key="code", mapping=mapping)
        assert (bench.did("back"), bench.did("back")) == ({"created": 3}, {"neutral": 2})
        assert bench.shop_prices() == [("B", 5), ("C", 3), ("D", 4)]
        bench.task("back", source=source, key="code", mapping=mapping, write_back={"a_text": "state"})
        assert bench.did("back").keys() == {"neutral"}
        bench.task("check", source=THINGS, key="code", mapping={"sku": "code", "name": "a_text"})
        bench.run("check")
        assert bench.shop.rows("select name from products") == [("created",)] * 3
