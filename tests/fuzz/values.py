"""The text in a field, read as a number, a time or a list. A bad value fails its record, and never the query."""

from functools import cache, partial

import duckdb
import pyarrow as pa

from syncline_connectors.kit.formats.workbook import looks
from syncline_executor.values import Notation, to_type
from tests.fuzz.texts import of_text

_SEEDS = {
    "decimal": ["-1.200,50", "1 200 EUR", "(3,5)", "1.5e3", "12'000.5%"],
    "timestamptz": ["31.01.2026 8:00 PM +01:00", "Sat, 31 January 2026 08:00:00.5 GMT", "2026-01-31T08:00Z"],
    "list": ['[1, "a\\u00e4", null]', "[0:1]=[[1], [2]]", "a, b"],
}


@cache
def _engine():
    config = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    return duckdb.connect(config=config)


def converted(kind, text):
    (db := _engine()).register("staged", pa.table({"a": [text]}))
    conversion = to_type(db, "staged", "a", kind, Notation(), "text" if kind == "list" else None)
    [(value, fault)] = db.execute(f"SELECT ({conversion.value})::VARCHAR, {conversion.fault} FROM staged").fetchall()
    assert value is None or fault is None


def number_format(look):
    for number in (0.0, 7.0, 45_000.5):
        looks.number_in(look, number)


TARGETS = {f"{kind}_value": of_text(partial(converted, kind), seeds) for kind, seeds in _SEEDS.items()} | {
    "number_format": of_text(number_format, ['"D-"00000', "[<=9999]0000;000\\-000", "[$-407]dd.mm.yyyy;@", "[h]:mm"]),
}
