"""The demo's supplier and shop: the starter project, with a long price list and a table that can refuse a row."""

import csv
import random
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

from syncline.project.starter import DATABASE, PRICE_LIST, write_starter

PRODUCTS = 12_000
CHANGED = 300
LOCKED = 40

_MATERIALS = ("Oak", "Linen", "Steel", "Wool", "Clay", "Glass", "Cork", "Brass", "Bamboo", "Slate")
_THINGS = ("stool", "lamp", "kettle", "blanket", "vase", "tray", "shelf", "bowl", "mirror", "basket", "clock")
_LOCKS = """
CREATE TABLE stocktaking (sku TEXT PRIMARY KEY);
CREATE TRIGGER locked_for_stocktaking BEFORE UPDATE ON products
WHEN old.sku IN (SELECT sku FROM stocktaking)
BEGIN SELECT RAISE(ABORT, 'locked for stocktaking'); END;
"""


class Shop:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._chance = random.Random(1)
        skus = [f"SKU-{number:05}" for number in range(1, PRODUCTS + 1)]
        self._names = {sku: f"{self._chance.choice(_MATERIALS)} {self._chance.choice(_THINGS)}" for sku in skus}
        self._cents = {sku: self._chance.randrange(300, 20_000, 10) for sku in skus}
        self._changed = self._chance.sample(skus, CHANGED)

    def open(self) -> None:
        write_starter(self.folder)
        with self._database() as database:
            database.executescript(_LOCKS)
        self._deliver()

    def change_prices(self) -> None:
        for sku in self._changed:
            self._cents[sku] += self._chance.randrange(20, 500, 10)
        self._deliver()

    def begin_stocktaking(self) -> None:
        with self._database() as database, database:
            database.executemany("INSERT INTO stocktaking VALUES (?)", [(sku,) for sku in self._changed[:LOCKED]])

    def end_stocktaking(self) -> None:
        with self._database() as database, database:
            database.execute("DELETE FROM stocktaking")

    def status_of(self, order: str) -> str | None:
        with self._database() as database:
            found = database.execute("SELECT status FROM orders WHERE number = ?", [order]).fetchone()
        return str(found[0]) if found else None

    def _deliver(self) -> None:
        rows = [(sku, name, Decimal(self._cents[sku]).scaleb(-2)) for sku, name in self._names.items()]
        with (self.folder / PRICE_LIST).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows([("sku", "name", "net"), *rows])

    def _database(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.folder / DATABASE))
