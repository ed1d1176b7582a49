"""A destination that others use too: locked rows, and a failover."""

import pytest

from tests.connectors.users import limited_user


@pytest.fixture(params=["pg_bench", "my_bench", "maria_bench"], ids=["postgres", "mysql", "mariadb"])
def shop(request):
    bench = request.getfixturevalue(request.param)
    bench.shop.run("create table products (sku text primary key, price integer)")
    bench.task()
    return bench


class Waits(list):
    """Lets something happen while the run waits to try again."""

    def __init__(self, then):
        super().__init__()
        self.then = then

    def append(self, seconds):
        super().append(seconds)
        self.then()


def test_a_server_that_is_read_only_for_a_while_is_connected_to_anew(shop):
    def read_only(on):
        if shop.shop.type == "postgres":
            # It holds for new connections, so the first one stays read-only, like that to a former primary.
            alter = f"alter database {shop.shop.name} set default_transaction_read_only = {on}"
            shop.shop.run(f"begin read write; {alter}; commit")
        else:
            shop.shop.run(f"set global read_only = {on}")

    shop.prices(A=1)
    with limited_user(shop.shop, "select, insert, update on products") as url:
        shop.channel("shop", shop.shop.type, url=url)
        shop.waits = Waits(lambda: read_only("off"))
        read_only("on")
        try:
            assert (shop.did(), len(shop.waits)) == ({"created": 1}, 1)
        finally:
            read_only("off")
