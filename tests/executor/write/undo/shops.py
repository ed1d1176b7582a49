"""A shop whose products have more than the task knows of, and all of its content for comparing."""

import json

import bson

from syncline_common.stores.run_models import Status

STOCK = [("K1", "one", 10, 5), ("K2", "two", 20, 6), ("K3", "three", 30, 7), ("K4", "four", 40, 8)]


def stock(bench):
    """Its rows are there before the task. A removal takes a product's reviews along, and empties what names it."""
    shop = bench.shop
    if shop.type == "mongodb":
        shop.db.products.create_index("code", unique=True)
        shop.db.products.insert_many(
            {"sku": sku, "code": code, "price": price, "stock": bson.Int64(left), "tags": {"a": [1, None]}}
            for sku, code, price, left in STOCK
        )
        return
    rows = ", ".join(map(str, STOCK))
    shop.run(f"""
        create table products (
            id {shop.serial}, sku varchar(20), code varchar(20) unique, price integer check (price >= 0),
            stock integer, active boolean default true);
        create table reviews (
            id {shop.serial}, product integer, stars integer,
            foreign key (product) references products (id) on delete cascade);
        create table banners (
            id {shop.serial}, product integer, foreign key (product) references products (id) on delete set null);
        insert into products (sku, code, price, stock) values {rows};
        insert into reviews (product, stars) values (1, 5), (1, 4), (3, 1);
        insert into banners (product) values (2), (3)
    """)


def content(bench, *tables):
    shop = bench.shop
    if shop.type == "mongodb":
        return sorted(bson.encode(each) for each in shop.db.products.find())
    return {
        name: sorted(shop.rows(f"select * from {name}"), key=repr)
        for name in tables or ("products", "reviews", "banners")
    }


def offer(bench, records, name="list.jsonl"):
    bench.file(*map(json.dumps, records), name=name)


def undo(bench, run, task="import", **options):
    return bench.run(task, purpose="undo", undoes=run.id, **options)


def undid(bench, run, task="import", **options):
    """The counts that are not zero, and why each record was left alone."""
    done = undo(bench, run, task, **options)
    assert done.status in (Status.SUCCESS, Status.PARTIAL_SUCCESS), done.error
    left = {each["key"]: each["code"] for each in bench.listed(done)}
    assert len(left) == done.counts.failed
    return done.counts.model_dump(exclude_defaults=True, exclude={"read", "failed"}) | left
