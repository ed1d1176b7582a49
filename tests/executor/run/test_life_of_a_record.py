"""Random edits, removals, refusals, restarts, crashes and lost or repeated messages, against a simple model."""

import sys
import tempfile
from itertools import groupby
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from syncline_executor.ledger.ledger import Ledger
from tests.connectors.databases import Sqlite
from tests.executor.bench import Bench
from tests.executor.faults import crash_at

pytestmark = pytest.mark.usefixtures("sifting_few_rows")

KEYS = "ABCD"
# No constraint keeps a SKU from being there twice, and `births` shows every insert.
SHOP = """
    create table products (id integer primary key autoincrement, sku text, price integer);
    create table births (sku text, alive integer);
    create trigger born before insert on products
    begin insert into births select new.sku, count(*) from products where sku = new.sku; end
"""
keys = st.sets(st.sampled_from(KEYS))
edits = st.dictionaries(st.sampled_from(KEYS), st.sampled_from([1, 2, 3, None]), min_size=1)
"""None takes the record out of the source."""


class Sync(RuleBasedStateMachine):
    def __init__(self, stores):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        folder = Path(self.folder.name)
        self.bench = Bench(stores, folder, Sqlite(folder))
        self.source, self.refused, self.delivered = {}, set(), []
        self.offered = {key: [] for key in KEYS}
        self.crashed_ever = self.crashed_last = False

    @initialize(chunk_size=st.sampled_from([1, 2, 100]), first=edits)
    def start(self, chunk_size, first):
        self.bench.shop.run(SHOP)
        self.bench.task(on_missing="delete", chunk_size=chunk_size)
        self.run(first)

    @rule(changes=edits | st.just({}))
    def run(self, changes):
        self._offer(changes)
        before = self._shop()
        assert self.bench.run(allow_removals=True, fold=False).error is None
        self._check(before)
        self.crashed_last = False

    @rule(changes=edits, step=st.integers(0, 11), undone=st.booleans())
    def crash(self, changes, step, undone):
        before = {key: self.source.get(key) for key in changes}
        self._offer(changes)
        crash_at(self.bench, step, allow_removals=True)
        self.crashed_ever = self.crashed_last = True
        if undone:
            self.run(before)

    @rule(refused=keys)
    def refuse(self, refused):
        self.refused = refused
        self.bench.refuse(f"instr('{''.join(refused)}', new.sku)")

    @rule(restarted=st.none() | keys.map(list))
    def restart(self, restarted):
        self.bench.request("restart", keys=restarted)

    @rule(random=st.randoms(use_true_random=False))
    def lose_repeat_and_shuffle_messages(self, random):
        events = self.delivered[-5:] + self.bench.in_flight
        self.bench.in_flight.clear()
        for event in random.choices(events, k=len(events)):
            self.bench.deliver(event)

    def teardown(self):
        try:
            if sys.exception() is None and self.bench.tasks:
                self.refuse(set())
                self.run({})
                assert self._shop() == self.source
        finally:
            self.folder.cleanup()

    def _offer(self, changes):
        self.source = {key: price for key, price in (self.source | changes).items() if price is not None}
        self.bench.prices(**self.source)
        for key, price in self.source.items():
            self.offered[key].append(price)

    def _shop(self):
        assert self.bench.shop.rows("select sku from births where alive > 0") == [], "created twice"
        return dict(self.bench.shop.rows("select sku, price from products"))

    def _check(self, before):
        shop = self._shop()
        assert shop.keys() <= self.source.keys()
        assert all(shop.get(key) == self.source[key] for key in self.source.keys() - self.refused)
        # What is in flight is left there, for a later step to lose or to deliver late.
        self.delivered += self.bench.in_flight
        self.bench.sweep()
        traces = self.bench.traces()
        links = {sku: str(id) for id, sku in self.bench.shop.rows("select id, sku from products")}
        for key in before.keys() - shop.keys():
            assert traces[key].state == "removed"
        for key, price in self.source.items():
            trace = traces[key]
            history = [int(content.read["price"]) for content in trace.history]
            assert (history[0], trace.link, trace.executed_at) == (price, links.get(key), self.bench.now)
            assert (trace.state == "failed") == (shop.get(key) != price)
            if not self.crashed_ever:
                assert history == [price for price, _ in groupby(reversed(self.offered[key]))][:5]
            if trace.state != "failed" and not self.crashed_last:
                assert trace.state == (
                    "created" if key not in before else "neutral" if before[key] == price else "modified"
                )


def explore(machine, **options):
    options |= {"stateful_step_count": 8, "suppress_health_check": list(HealthCheck)}
    run_state_machine_as_test(machine, settings=settings(**options))


def test_destination_converges_nothing_is_created_twice_and_traces_match_the_model(stores):
    explore(lambda: Sync(stores), max_examples=settings().max_examples // 2)


def test_it_would_not_without_the_in_doubt_step(stores, monkeypatch):
    monkeypatch.setattr(Ledger, "mark_in_doubt", lambda *_: None)
    # This seed comes to a telling crash within a few examples. Others need dozens.
    machine = seed(8)(lambda: Sync(stores))
    with pytest.raises(AssertionError):
        explore(machine, max_examples=100, phases=[Phase.generate], report_multiple_bugs=False)
