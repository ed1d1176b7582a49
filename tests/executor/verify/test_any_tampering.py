"""Whatever others do to the destination, a repair puts the task's records right, and touches no other row."""

import json
from decimal import Decimal
from itertools import count

import pytest
from bson import Decimal128
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.executor.verify.steps import repair, verify

SKUS, NUMBERS = "ABCDEF", count()
FIELDS = ("sku", "name", "price")
NAMES = st.sampled_from([None, "", "tea", "Tea", "tea ", "7", "007"])
ROW = st.tuples(NAMES, st.sampled_from([None, Decimal("1.5"), Decimal(2)]))
TAMPERING = st.one_of(
    st.tuples(st.just("edit"), st.sampled_from(SKUS), ROW),
    st.tuples(st.sampled_from(["delete", "rename", "renumber", "revive"]), st.sampled_from(SKUS), ROW),
    st.tuples(st.sampled_from(["stranger", "empty"]), st.none(), ROW),
)


class Table:
    """The same few steps for an SQL table and for a collection."""

    def __init__(self, shop):
        self.shop, self.documents = shop, shop.db.products if shop.type == "mongodb" else None
        if self.documents is None:
            serial = "serial primary key" if shop.type == "postgres" else shop.serial
            shop.run(f"create table products (id {serial}, sku text unique, name text, price numeric(10, 2))")

    def rows(self):
        """By sku: the id, the name and the price."""
        if self.documents is None:
            rows = self.shop.rows("select sku, id, name, price from products")
        else:
            rows = [(it["sku"], it["_id"], it.get("name"), it.get("price")) for it in self.documents.find()]
        return {sku: (id, name, price and Decimal(str(price))) for sku, id, name, price in rows}

    def put(self, sku, name, price, id=None):
        if self.documents is not None:
            given = {"sku": sku, "name": name, "price": price and Decimal128(price)}
            self.documents.insert_one(given | ({"_id": id} if id else {}))
            return
        values = ", ".join("null" if it is None else f"'{it}'" for it in (sku, name, price))
        self.shop.run(
            f"insert into products ({'id, ' * bool(id)}sku, name, price) values ({f'{id}, ' * bool(id)}{values})"
        )

    def delete(self, sku):
        if self.documents is not None:
            self.documents.delete_one({"sku": sku})
        else:
            self.shop.run(f"delete from products where sku = '{sku}'")


def tamper(table, what, sku, row, dump, number):
    rows = table.rows()
    if what in ("stranger", "empty"):
        for each in rows if what == "empty" else ():
            table.delete(each)
        table.put(f"own{number}", *row)
    elif what == "revive":
        if sku in dump and sku not in rows and dump[sku][0] not in [id for id, *_ in rows.values()]:
            table.put(sku, *dump[sku][1:], id=dump[sku][0])
    elif sku in rows:
        id, *values = rows[sku]
        table.delete(sku)
        if what != "delete":
            sku = f"own{number}" if what == "rename" else sku
            table.put(sku, *(row if what == "edit" else values), id=None if what == "renumber" else id)


@pytest.fixture
def table(any_bench):
    any_bench.task(source={"object": "list.jsonl", "types": {"price": "decimal"}}, on_missing="delete")
    return Table(any_bench.shop)


@settings(max_examples=settings().max_examples // 12, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(st.dictionaries(st.sampled_from(SKUS), ROW, min_size=3), st.lists(TAMPERING, min_size=3, max_size=8))
def test_after_a_repair_a_verification_finds_nothing(any_bench, table, wanted, tamperings):
    """Each example goes on from where the last has left the table and the ledger."""
    bench, dump = any_bench, table.rows()
    lines = (json.dumps(dict(zip(FIELDS, (sku, *row), strict=True)), default=str) for sku, row in wanted.items())
    bench.file(*lines, name="list.jsonl")
    assert "failed" not in bench.did(allow_removals=True, allow_changes=True)
    for tampering in tamperings:
        tamper(table, *tampering, dump, next(NUMBERS))
    before = table.rows()
    wrong = {sku for sku, row in wanted.items() if sku not in before or before[sku][1:] != row}

    run = repair(bench, allow_removals=True, allow_changes=True)
    assert {each["key"] for each in bench.listed(run, "differences") if each["kind"] != "extra"} == wrong
    after, counts = table.rows(), verify(bench).counts
    strangers = {sku: row for sku, row in before.items() if sku.startswith("own")}
    assert (counts.differing, counts.excused, counts.matching) == (0, 0, len(wanted))
    assert {sku: row[1:] for sku, row in after.items() if sku in wanted} == wanted
    assert {sku: after.get(sku) for sku in strangers} == strangers
    assert counts.unowned == len(after) - len(wanted)
