from tests.servers.eloqua import Site
from tests.servers.rest_shop import running_shop

CONTACTS = {"channel": "eloqua", "object": "contacts"}


def test_contacts_go_to_eloqua_join_a_group_and_come_back_by_a_bookmark(bench):
    with running_shop(Site()) as site:
        bench.channel("eloqua", "eloqua", **site.channel())
        address = {"C_EmailAddress": "sku || '@shop.example'"}
        mapping = {"code": "sku", "quantity": "price"} | address
        bench.task(destination=CONTACTS, mapping=mapping, on_missing="delete")
        bench.prices(A=1, B=2, C=-3)
        assert bench.did() == {"created": 2, "failed": 1}
        assert "ELQ-00032" in bench.traces()["C"].error.message
        bench.prices(B=5, C=3)
        assert bench.did() == {"created": 1, "modified": 1, "removed": 1}

        group = CONTACTS | {"object": "email_groups/12", "action": "append"}
        bench.task("group", destination=group, mapping=address | {"subscribed": "sku = 'B'"})
        assert (bench.did("group"), site.subscribed) == ({"created": 2}, {"2": "subscribed", "3": "unsubscribed"})

        bench.products()
        site.add(code="D", quantity="4", UpdatedAt="2020-01-01 00:00:00.000")
        source = CONTACTS | {"bookmark": True}
        mapping = {"sku": "code", "price": "quantity"}
        bench.task("back", source=source, key="code", mapping=mapping, write_back={"a_text": "state"})
        assert (bench.did("back"), bench.did("back")) == ({"created": 3}, {"neutral": 2})
        assert bench.shop_prices() == [("B", 5), ("C", 3), ("D", 4)]
        assert site.column("a_text", "contacts") == ["created"] * 3
