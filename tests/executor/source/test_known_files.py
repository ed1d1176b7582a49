"""Of a glob's files only those that have changed are parsed, and the run does what it would after parsing all."""

import random
from datetime import timedelta

import pytest

from tests.connectors.databases import Sqlite
from tests.executor.bench import Bench

pytestmark = pytest.mark.usefixtures("sifting_few_rows")

HEADER = "sku,price,since,note"
TABLE = "create table products (id integer primary key, sku text, price numeric(10, 3), since date, note text)"


@pytest.fixture(autouse=True)
def few_files_are_enough(monkeypatch):
    monkeypatch.setattr("syncline_executor.write.one_way.FEWEST_FILES", 2)


def with_task(bench, **spec):
    bench.shop.run(TABLE)
    bench.task(source={"object": "*.csv"}, **spec)
    return bench


def put(bench, name, *rows):
    bench.file(HEADER, *rows, name=f"{name}.csv")


def not_parsed(run):
    assert run.error is None, run.error
    return next(phase.counts.get("not_parsed", 0) for phase in run.phases if phase.name == "stage")


def test_only_new_and_changed_files_are_parsed(bench):
    with_task(bench, on_missing="delete", assertions=[{"min_rows": 4}])
    for name in "abcd":
        put(bench, name, f"{name},1.5,2026-01-02,")
    bench.run()
    put(bench, "e", "e,2.5,2026-01-02,")
    run = bench.run()
    assert (not_parsed(run), run.counts.read, run.counts.neutral, run.counts.created) == (4, 5, 4, 1)
    put(bench, "b", "b,7.5,2026-01-02,")
    (bench.folder / "c.csv").rename(bench.folder / "f.csv")
    run = bench.run()
    assert (not_parsed(run), run.counts.neutral, run.counts.modified, run.counts.removed) == (3, 4, 1, 0)
    (bench.folder / "d.csv").unlink()
    assert bench.did() == {"neutral": 4, "removed": 1}


def test_a_new_file_is_read_in_the_notation_that_the_others_settle(bench):
    with_task(bench)
    put(bench, "a", "a,1,01/02/2026,")
    put(bench, "b", "b,1,25/02/2026,")
    bench.run()
    put(bench, "c", "c,1,03/04/2026,")
    assert bench.did() == {"neutral": 2, "created": 1}
    assert bench.shop.rows("select since from products where sku = 'c'") == [("2026-04-03",)]


def test_a_number_is_in_doubt_again_once_the_file_that_settled_it_has_changed(bench):
    with_task(bench)
    put(bench, "a", 'a,1,2026-01-02,"0,5"')
    put(bench, "b", "b,1.5,2026-01-02,")
    bench.run()
    put(bench, "b", "b,1.234,2026-01-02,")
    assert bench.did() == {"neutral": 1, "failed": 1}


@pytest.mark.parametrize("price", ["replace(note, 'EUR ', '')", "string_split(note, ' ')[2]"])
def test_the_other_files_settle_a_number_that_only_an_expression_brings_out(bench, price):
    with_task(bench, mapping={"sku": "sku", "price": price})
    put(bench, "a", "a,1,2026-01-02,EUR 1.5")
    put(bench, "b", 'b,1,2026-01-02,"EUR 0,5"')
    bench.run()
    put(bench, "b", 'b,1,2026-01-02,"EUR 1,234"')
    assert bench.did() == {"neutral": 1, "modified": 1}
    assert bench.shop_prices() == [("a", 1.5), ("b", 1234)]


class Supplier:
    def __init__(self, seed):
        self.chance, self.count = random.Random(seed), 0
        self.files = {f"{number}.csv": [HEADER, self.row(), self.row()] for number in range(10, 50, 10)}

    def row(self, sku=None, price=None, since="2026-01-02"):
        self.count += 1
        return f"{sku or f'S{self.count}'},{price or f'{self.count}.5'},{since},{self.chance.choice('xxy')}"

    def change(self):
        chance, files = self.chance, self.files
        name, other = chance.sample(sorted(files), 2)
        lines, fresh = files[name], f"{chance.randrange(60):02}{self.count}.csv"
        old = chance.choice(lines[1:] or [self.row()])
        sku, rest = old.split(",")[0], [line for line in lines if line != old]
        usual = [
            {fresh: [HEADER, self.row()]},
            {name: [*rest, self.row(sku)]},
            {name: rest, other: [*files[other], old]},
            {name: None, fresh: lines},
        ]
        odd = [
            {name: rest},
            {name: None, fresh: [HEADER]},
            {fresh: [HEADER, old]},
            {fresh: [HEADER, self.row(sku)]},
            {fresh: [HEADER, self.row(), "too,few"]},
            {fresh: [HEADER, self.row(" ")]},
            {fresh: [f"{HEADER},more", f"{self.row()},1"]},
            {fresh: [HEADER.upper(), self.row()]},
            {fresh: [HEADER, self.row(price="2"), self.row(price="3"), "Total,5,,"]},
            {fresh: [HEADER, self.row(price=chance.choice(["free", "1.234", '"1,234"', '"0,5"']))]},
            {fresh: [HEADER, self.row(since=chance.choice(["01/02/2026", "25/02/2026", "02/25/2026"]))]},
        ]
        changed = files | chance.choice(usual if chance.random() < 0.6 else odd)
        self.files = {name: lines for name, lines in changed.items() if lines}

    def deliver(self, bench):
        for path in bench.folder.glob("*.csv"):
            path.unlink()
        for name, lines in self.files.items():
            bench.file(*lines, name=name)


def outcome(bench, run):
    failures = [(each["origin"], each["key"], each["message"]) for each in bench.listed(run)]
    traces = {key: (trace.state, trace.link) for key, trace in bench.traces().items()}
    return run.status, run.error, run.counts, run.warnings, failures, traces, bench.shop.rows("select * from products")


TASKS = [
    {"on_missing": "delete", "duplicates": "last"},
    {"where": "note = 'x'", "renew": "3d"},
    {"mapping": {"sku": "sku", "price": "price", "since": "since", "note": "upper(note)"}, "duplicates": "first"},
]


@pytest.mark.parametrize("seed", range(3))
def test_leaving_files_unparsed_never_changes_what_a_run_does(stores, tmp_path_factory, seed):
    folders = [tmp_path_factory.mktemp("files") for _ in range(2)]
    sparing, thorough = (with_task(Bench(stores, it, Sqlite(it)), **TASKS[seed % len(TASKS)]) for it in folders)
    supplier, spared = Supplier(seed), 0
    for _ in range(7):
        supplier.deliver(sparing)
        supplier.deliver(thorough)
        when = {"trigger": "scheduled", "after": timedelta(days=1)}
        run, reference = sparing.run(**when), thorough.run(**when, full=True)
        assert outcome(sparing, run) == outcome(thorough, reference)
        spared += not run.error and 0 < not_parsed(run) < run.counts.read
        supplier.change()
    assert spared


def test_a_row_that_new_settings_make_bad_fails_although_its_file_is_as_it_was(bench):
    with_task(bench)
    put(bench, "a", "a,1,2026-01-02,")
    put(bench, "b", 'b,1,2026-01-02,"x,y"', "c,1,2026-01-02,")
    bench.run()
    bench.task(source={"object": "*.csv", "quote": "'"})
    assert bench.did() == {"neutral": 2, "failed": 1}
