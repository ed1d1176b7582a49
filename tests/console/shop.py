"""A supplier's price list that goes through an ERP into a shop. One price is wrong, and one product is hostile."""

import csv
import json
import sqlite3
from contextlib import closing

from tests.aging import age

SCRIPT = "<script>alert(1)</script>"
MARKUP = '"><img src=x onerror=alert(2)>'
WRONG = "SKU-3"
_PRODUCTS = [
    ("SKU-1", "Oak stool", "21.00"),
    ("SKU-2", "Linen lamp", "34.50"),
    (WRONG, "Steel kettle", "1890.00"),
    (SCRIPT, SCRIPT, "5.00"),
    (MARKUP, MARKUP, SCRIPT),
]
_TABLES = {
    "erp": ["items (id INTEGER PRIMARY KEY, sku TEXT NOT NULL UNIQUE, name TEXT, net DECIMAL(10, 2))"],
    "shop": [
        "products (sku TEXT PRIMARY KEY, name TEXT, price DECIMAL(10, 2), currency TEXT)",
        f'"{SCRIPT}" ("{SCRIPT}" TEXT PRIMARY KEY)',
    ],
}
IMPORT = {
    "name": f"Import {SCRIPT}",
    "source": {"channel": "supplier", "object": "pricelist.csv", "types": {"cost": "decimal"}},
    "destination": {"channel": "erp", "object": "items"},
    "record": "product",
    "key": "sku",
    "mapping": {"sku": "sku", "name": "name", "net": "cost"},
    "params": {"remark": SCRIPT},
    "debug": True,
}
PUBLISH = {
    "source": {"channel": "erp", "object": "items"},
    "destination": {"channel": "shop", "object": "products"},
    "record": "product",
    "key": "sku",
    "mapping": {"sku": "sku", "name": "name", "price": "round(net * 1.19, 2)", "currency": {"value": SCRIPT}},
}


def write_project(folder):
    """JSON is YAML too."""
    files = {
        "channels/supplier": {"type": "files", "url": "./inbox", "name": MARKUP},
        "channels/erp": {"type": "sqlite", "url": "./erp.db"},
        "channels/shop": {"type": "sqlite", "url": "./shop.db"},
        "tasks/import": IMPORT,
        "tasks/evening": {"steps": [{"name": SCRIPT, "invoke": "import"}, {"assign": {"remark": SCRIPT}}]},
    }
    for name, spec in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.yaml").write_text(json.dumps(spec))
    for name, tables in _TABLES.items():
        with closing(sqlite3.connect(folder / f"{name}.db")) as database:
            database.executescript("".join(f"CREATE TABLE {table};" for table in tables))
    deliver(folder, {})


def deliver(folder, changes):
    """`changes` has a name and a cost by SKU."""
    (folder / "inbox").mkdir(exist_ok=True)
    with (folder / "inbox/pricelist.csv").open("w", newline="") as file:
        rows = [(sku, *changes.get(sku, (name, cost))) for sku, name, cost in _PRODUCTS]
        csv.writer(file).writerows([("sku", "name", "cost"), *rows])
    age(folder / "inbox")


def rows(folder, query, system="shop"):
    with closing(sqlite3.connect(folder / f"{system}.db", isolation_level=None)) as database:
        return database.execute(query).fetchall()
