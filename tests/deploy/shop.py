"""A price list that goes into a SQLite shop, through the API of whatever runs Syncline."""

import sqlite3
from contextlib import closing

from tests.aging import write_aged


class Shop:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self._query("CREATE TABLE products (id INTEGER PRIMARY KEY, sku TEXT UNIQUE, price TEXT)")

    def project(self, **task):
        """The body for POST /v1/apply."""
        ends = {
            "source": {"channel": "supplier", "object": "prices.csv"},
            "destination": {"channel": "shop", "object": "products"},
        }
        return {
            "channels": [
                {"id": "supplier", "type": "files", "url": str(self.folder)},
                {"id": "shop", "type": "sqlite", "url": str(self.folder / "shop.db")},
            ],
            "tasks": [{"id": "prices", "key": "sku", **ends, **task}],
        }

    def offer(self, prices):
        write_aged(self.folder / "prices.csv", "sku,price\n" + "".join(f"{k},{v}\n" for k, v in prices.items()))

    def prices(self):
        return dict(self._query("SELECT sku, price FROM products"))

    def _query(self, sql):
        with closing(sqlite3.connect(self.folder / "shop.db")) as database:
            return database.execute(sql).fetchall()


def price_list(count, price):
    return {f"SKU-{number}": str(price) for number in range(count)}
