"""Verifying a task of many tables, through the API."""

from tests.scheduler.shop import get

TABLES = """
    create table customers (id integer primary key, name text);
    create table orders (id integer primary key, customer integer references customers (id));
    create table notes (note text);
    insert into customers values (1, 'Ada'), (2, '=Bo'); insert into orders values (10, 1), (20, 2);
    insert into notes values ('a'), ('a'), ('b')
"""


async def verified(copy, **body):
    reply = await copy.client.post("/v1/tasks/copy/verify", json=body)
    assert reply.status_code == 202, reply.text
    run = await copy.finish(reply.json()["id"])
    assert run["status"] == "success", run["error"]
    return run, {name: count for name, count in run["counts"].items() if count and name not in ("read", "neutral")}


async def test_all_tables_are_verified_and_repaired_in_the_order_of_their_foreign_keys(copying):
    copy = copying("postgres")
    copy.shop.run(TABLES)
    await copy.task()
    first = await copy.run()
    copy.warehouse.run("""
        delete from orders where id = 10; delete from customers where id = 1; update customers set name = '@x';
        update notes set note = 'c' where note = 'b'""")
    run, counts = await verified(copy)
    assert counts == {"matching": 3, "missing": 3, "different": 1, "extra": 1}
    assert (await get(copy.client, "/v1/tasks/copy"))["last_run"] == first["id"]
    page = await get(copy.client, f"/v1/runs/{run['id']}/differences", limit=4)
    rest = await get(copy.client, f"/v1/runs/{run['id']}/differences", cursor=page["next"])
    tables = sorted(each["table"] for each in page["items"] + rest["items"])
    assert tables == ["customers", "customers", "notes", "notes", "orders"]
    lines = (await copy.client.get(f"/v1/runs/{run['id']}/differences.csv")).text.splitlines()
    assert len(lines) == 6 and "customers,2,2,different,name,'=Bo,'@x," in lines

    assert (await verified(copy, repair=True))[1].items() >= counts.items()
    copy.assert_equal("customers", "orders", "notes")
