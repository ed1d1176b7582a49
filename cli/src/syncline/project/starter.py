"""The project that `init` writes: a supplier's price list that goes into a SQLite shop."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from syncline.errors import CommandError
from syncline.project.schemas import modeline, write_schemas

TASK = "products-import"
FIRST_KEY = "SKU-1"
PRICE_LIST = "inbox/pricelist.csv"
DATABASE = "shop.db"

_FILES = {
    "syncline.yaml": """\
version: 1
timezone: UTC
maintenance_window: {start: "00:55", end: "02:00"}  # no scheduled run starts in it
""",
    "channels/supplier.yaml": """\
# A channel is a connection to one system. A relative path starts at the project's folder.
type: files
url: ./inbox
""",
    "channels/shop.yaml": f"""\
# For PostgreSQL, write `type: postgres` and `url: ${{SHOP_DATABASE_URL}}`, and set that in .env.
type: sqlite
url: ./{DATABASE}
""",
    f"tasks/{TASK}.yaml": """\
source:
  channel: supplier
  object: pricelist.csv
  types: {net: decimal}
destination:
  channel: shop
  object: products
record: product
key: sku
mapping:                 # destination field: SQL expression
  sku: sku
  name: name
  price: round(net * 1.19, 2)
checks:
  - price > 0
schedule: manual         # or nightly, {every: 10m}, {daily: "08:00"}, {cron: "0 8 * * 1"}
""",
    f"tests/{TASK}.yaml": f"""\
# `syncline test` checks the task's mapping with these records. It needs no server and no channel.
task: {TASK}
given:
  - {{sku: A, name: Stool, net: "10.00"}}
  - {{sku: B, name: Lamp, net: "-1"}}
expect:
  - {{sku: A, name: Stool, price: "11.90"}}
  - {{failed: check_failed}}
""",
    PRICE_LIST: f"""\
sku,name,net
{FIRST_KEY},Oak stool,21.00
SKU-2,Linen lamp,34.50
SKU-3,Steel kettle,18.90
SKU-4,Wool blanket,52.00
SKU-5,Clay vase,12.40
""",
}
_IGNORED = ".env\n.syncline/\n"
_TABLE = "CREATE TABLE products (id INTEGER PRIMARY KEY, sku TEXT NOT NULL UNIQUE, name TEXT, price DECIMAL(10, 2))"


def write_starter(folder: Path) -> list[str]:
    """Gives the names of the files. It writes nothing if any of them exists."""
    names = [*_FILES, DATABASE]
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise CommandError(f"{folder / taken[0]} exists, so nothing is written. Name another folder.")
    for name, text in _FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        first_line = f"{modeline(name)}\n" if name.endswith(".yaml") else ""
        (folder / name).write_text(first_line + text, encoding="utf-8")
    write_schemas(folder)
    with closing(sqlite3.connect(folder / DATABASE)) as shop:
        shop.execute(_TABLE)
    if not os.path.lexists(folder / ".gitignore"):
        (folder / ".gitignore").write_text(_IGNORED)
    return names
