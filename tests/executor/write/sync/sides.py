"""A database and the REST shop as the two sides of the task `import`, and faults for a run between them."""

from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

from syncline_connectors.kit.records.writer import StoreWriter
from syncline_connectors.sql.writer import SqlWriter
from syncline_executor.host.ledger_store import LedgerStore
from syncline_executor.write.sync.plan import Plan
from tests.executor.faults import WRITES, Crash
from tests.servers.rest_shop import MisbehavingShop

RENAMES = {"sku": "sku", "title": "name", "price": "price"}


class TidyShop(MisbehavingShop):
    """It trims titles, and keeps prices as text with two places."""

    def save(self, name, fields, number=None, *, replace=False):
        tidy = {"title": str.strip, "price": lambda price: f"{float(price):.2f}"}
        fields = {n: tidy[n](value) if n in tidy and value is not None else value for n, value in fields.items()}
        return super().save(name, fields, number, replace=replace)


class Sides:
    """Both sides' products are addressed by SKU, and by the database's names for their fields."""

    def __init__(self, bench, shop, columns=""):
        self.bench, self.shop, self.db = bench, shop, bench.shop
        self.db.run(
            f"create table products (id {self.db.serial}, sku text, name text, price numeric(10, 2), "
            f"active boolean default true{columns})"
        )
        bench.channel("storefront", "rest", **shop.channel())
        self.task()

    def task(self, source=None, destination=None, **spec):
        self.bench.task(
            source={"channel": "shop", "object": "products"} | (source or {}),
            destination={"channel": "storefront", "action": "sync", "match": "sku"} | (destination or {}),
            **{"key": "id", "mapping": RENAMES} | spec,
        )

    def add(self, side, sku, name="Tea", price=1, **more):
        if side == "source":
            values = {"sku": sku, "name": name, "price": price} | more
            self.db.run(f"insert into products ({', '.join(values)}) values ({', '.join(map(repr, values.values()))})")
        else:
            self.shop.save("products", {"sku": sku, "title": name, "price": price} | more)

    def edit(self, side, which, **values):
        if side == "source":
            changes = ", ".join(f"{name} = {value!r}" for name, value in values.items())
            self.db.run(f"update products set {changes} where sku = '{which}'")
        else:
            fields = {"title" if name == "name" else name: value for name, value in values.items()}
            self.shop.save("products", fields, self.listed(which)["id"])

    def remove(self, side, sku):
        if side == "source":
            self.db.run(f"delete from products where sku = '{sku}'")
        else:
            del self.shop.tables["products"][self.listed(sku)["id"]]

    def renumber(self, side, shuffle):
        """The records trade ids, as in a reload. `shuffle` reorders a list in place."""
        table = self.shop.tables["products"]
        ids = [number for (number,) in self.db.rows("select id from products")] if side == "source" else list(table)
        traded = ids[:]
        shuffle(traded)
        if side == "source":
            for old, new in [*zip(ids, (-n for n in traded), strict=True), *((-n, n) for n in ids)]:
                self.db.run(f"update products set id = {new}, changed = changed where id = {old}")
        else:
            table |= {new: table[old] | {"id": new} for old, new in zip(ids, traded, strict=True)}

    def listed(self, sku):
        return next(record for record in self.shop.tables["products"].values() if record["sku"] == sku)

    def held(self, side):
        rows = [(r["sku"], r["title"], r["price"]) for r in self.shop.tables["products"].values()]
        rows = self.db.rows("select sku, name, price from products") if side == "source" else rows
        assert len({row[0] for row in rows}) == len(rows), f"the {side} has a record twice: {rows}"
        return {sku: (name and name.strip(), float(price)) for sku, name, price in rows}

    def both(self):
        assert self.held("source") == self.held("destination")
        return self.held("source")

    def in_step(self, *skus):
        for sku in skus:
            self.add("source", sku)
        assert self.bench.did() == {"created": len(skus)}

    def is_quiet(self):
        """Whether a run finds nothing to look at."""
        run = self.bench.run()
        assert run.error is None
        assert run.idle, (run.counts, run.phases[-3].counts)
        return True


@contextmanager
def around_writes(hook, methods=WRITES):
    """Calls `hook(side, method, "before" | "after", arguments)`. The ledger's commits have the side None."""

    def around(side, method, function):
        def wrapped(*arguments, **options):
            hook(side, method, "before", arguments[1:])
            result = function(*arguments, **options)
            hook(side, method, "after", arguments[1:])
            return result

        return wrapped

    places = [
        (side, of, name) for side, of in (("source", SqlWriter), ("destination", StoreWriter)) for name in methods
    ]
    with ExitStack() as stack:
        for side, owner, name in [*places, (None, LedgerStore, "commit")]:
            stack.enter_context(patch.object(owner, name, around(side, name, getattr(owner, name))))
        yield


def crash_when(bench, condition, **options):
    """Runs until `condition(side, method, moment)` holds. Returns whether it did."""

    def hook(side, method, moment, _):
        if condition(side, method, moment):
            raise Crash

    with around_writes(hook), suppress(Crash):
        bench.run(**options)
        return False
    return True


def after_the_read(action):
    """Does something once both sides are read, and before anything is written."""
    make = Plan.make

    def acting(*arguments, **options):
        make(*arguments, **options)
        action()

    return patch.object(Plan, "make", acting)
