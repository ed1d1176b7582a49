"""The company's own database, erp.db.

python erp.py create      makes it afresh, with two exchange rates
python erp.py "SQL"       runs a statement, and prints its rows
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

FILE = Path(__file__).with_name("erp.db")
TABLES = """
    create table rates (code text primary key, factor decimal);
    create table items (sku text primary key, name text, gtin text, cost decimal, shop_id integer, sync_error text);
    create table kits (id integer primary key, sku text unique, name text);
    create table kit_parts (id integer primary key, kit_id integer references kits, sku text, quantity integer);
    create table orders (id integer primary key, number text unique, phone text);
    create table order_lines (
        id integer primary key autoincrement, order_id integer references orders, sku text, quantity integer
    );
    insert into rates values ('EUR', 1), ('USD', 0.9);
"""

if __name__ == "__main__":
    statement = " ".join(sys.argv[1:]) or sys.exit(__doc__)
    if statement == "create":
        FILE.unlink(missing_ok=True)
    with closing(sqlite3.connect(FILE)) as database, database:
        for row in database.executescript(TABLES) if statement == "create" else database.execute(statement):
            print(*("-" if value is None else value for value in row), sep=" | ")
