"""A run that carries out a dry run removes and empties nothing that the dry run did not show."""

import pytest

from syncline_common.stores.run_models import Parent

SKUS = [f"S{number:02}" for number in range(12)]
FILE = {"channel": "supplier", "object": "out.csv", "action": "replace"}
BOTH_WAYS = {"source": {"channel": "shop", "object": "feed"}, "destination": {"action": "sync"}}


class Stock:
    """Twelve records that are in step, by one of the three kinds of task."""

    def __init__(self, bench, kind, **spec):
        self.bench, self.kind = bench, kind
        bench.products("create table feed (sku text primary key, price numeric(10, 2))")
        kinds = {"upsert": {"on_missing": "delete"}, "replace": {"destination": FILE}}
        kinds["sync"] = BOTH_WAYS | {"on_missing": "delete", "mapping": {"sku": "sku", "price": "price"}}
        bench.task(**{"source": BOTH_WAYS["source"]} | kinds[kind] | spec)
        self.source(SKUS)
        assert bench.did() == {"created": 12}

    def source(self, skus, blank=()):
        rows = ", ".join(f"('{sku}', {'null' if sku in blank else 1})" for sku in skus)
        self.bench.shop.run(f"delete from feed; insert into feed values {rows}")

    def held(self):
        if self.kind == "replace":
            return [line.split(",")[0] for line in (self.bench.folder / "out.csv").read_text().split()[1:]]
        return [sku for (sku,) in self.bench.shop.rows("select sku from products order by sku")]


@pytest.fixture(params=["upsert", "replace", "sync"])
def stock(request, pg_bench):
    return Stock(pg_bench, request.param)


def test_it_removes_only_records_that_were_shown(stock):
    bench = stock.bench
    stock.source(SKUS[:5])
    dry = bench.run(dry_run=True, allow_removals=True)
    assert dry.counts.removed == 7
    for left, unshown in ((SKUS[:1], 4), (SKUS[1:6], 1)):
        stock.source(left)
        error = bench.run(allow_removals=True, previewed=dry.id).error
        assert (error.code, f"did not show: {unshown}." in error.message) == ("removal_guard", True)
        assert stock.held() == SKUS
    stock.source(SKUS[:6])
    assert bench.did(allow_removals=True, previewed=dry.id)["removed"] == 6
    assert stock.held() == SKUS[:6]


def test_a_removal_that_the_guard_would_let_pass_needs_showing_too(stock):
    dry = stock.bench.run(dry_run=True)
    stock.source(SKUS[1:])
    assert stock.bench.run(previewed=dry.id).error.code == "removal_guard"
    assert stock.held() == SKUS


def test_so_does_one_that_the_source_asks_for(bench):
    stock = Stock(bench, "upsert", on_missing="keep", delete_when="price is null")
    stock.source(SKUS, blank=SKUS[:1])
    dry = bench.run(dry_run=True)
    stock.source(SKUS, blank=SKUS[:2])
    assert bench.run(previewed=dry.id).error.code == "removal_guard"
    stock.source(SKUS, blank=SKUS[:1])
    assert bench.did(previewed=dry.id)["removed"] == 1


def test_it_empties_only_fields_that_were_shown(stock):
    bench = stock.bench
    stock.source(SKUS, blank=SKUS[:7])
    dry = bench.run(dry_run=True, allow_changes=True)
    stock.source(SKUS, blank=SKUS)
    error = bench.run(allow_changes=True, previewed=dry.id).error
    assert (error.code, "did not show: 5." in error.message) == ("change_guard", True)
    stock.source(SKUS, blank=SKUS[:7])
    assert bench.did(allow_changes=True, previewed=dry.id)["modified"] == 7


def test_a_subtask_may_do_what_its_part_of_the_jobs_dry_run_showed(bench):
    stock = Stock(bench, "upsert")
    stock.source(SKUS[:5])
    parent = Parent(run_id="inner", slice=0, place="1", runs=["outer", "inner"], tasks=[])
    bench.run(dry_run=True, allow_removals=True, parent=parent)
    assert bench.run(allow_removals=True, previewed="another").error.code == "removal_guard"
    assert bench.did(allow_removals=True, previewed="outer")["removed"] == 7
