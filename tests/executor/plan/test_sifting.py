"""Sifting is only a cache: a task that sifts sends what its twin sends, which maps every row in every run."""

import random

import duckdb
import pytest
from duckdb.sqltypes import VARCHAR

from syncline_common.stores.run_models import Given
from syncline_executor.plan.sifting import Sieve, should_store
from syncline_executor.values.digests import digest_of

pytestmark = pytest.mark.usefixtures("sifting_few_rows")

TWINS = {"sifting": {}, "mapping_all": {"full": True}}
TABLE = """
    create table {0} (id integer primary key, sku text, price text, brand_id integer, label text);
    create table {0}_log (what text);
    create trigger {0}_1 after insert on {0} begin insert into {0}_log values ('+' || new.sku); end;
    create trigger {0}_2 after update on {0} begin insert into {0}_log values ('~' || new.sku); end;
    create trigger {0}_3 after delete on {0} begin insert into {0}_log values ('-' || old.sku); end
"""


@pytest.fixture
def sifted(monkeypatch):
    """How many records each run that sifted has set aside."""
    counts, original = [], Sieve.sifted

    def counting(sieve):
        found = original(sieve)
        counts.append(found.unchanged + found.excluded)
        return found

    monkeypatch.setattr(Sieve, "sifted", counting)
    return counts


class Twins:
    def __init__(self, bench, chance):
        self.bench, self.chance = bench, chance
        self.rows = [[sku, "3", brand, "a"] for sku, brand in zip("ABCDEFGH", "xyxyxyxy", strict=True)]
        self.rows[0][1], self.rows[1][1], self.rows[2][1] = "0.5", "1.200", "1.200"
        self.source, self.label, self.where, self.factor = {}, "note", "note <> 'hide'", 1
        bench.shop.run(";".join(TABLE.format(name) for name in TWINS))
        bench.shop.run("create table brands (id integer primary key autoincrement, code text)")
        bench.task("brands", {"object": "brands.csv"}, {"object": "brands"}, key="code", record="brand")
        bench.file("code", "x", "y", name="brands.csv")
        bench.run("brands")

    def edit_a_value(self):
        self.chance.choice(self.rows)[1] = self.chance.choice(["2", "2.0", "1.200", "none"])

    def hide_or_show(self):
        row = self.chance.choice(self.rows)
        row[3] = "a" if row[3] == "hide" else "hide"

    def add_a_rival(self):
        self.rows.insert(self.chance.randrange(6), [self.chance.choice(self.rows)[0], "7", "x", "a"])

    def repeat_a_row(self):
        self.rows.append(list(self.chance.choice(self.rows)))

    def drop_a_row(self):
        self.rows.pop(self.chance.randrange(len(self.rows)))

    def change_what_the_column_proves(self):
        """Other rows' 1.200 is then another number, or ambiguous."""
        proof = next((row for row in self.rows if row[1] in ("0.5", "0,5")), self.rows[0])
        proof[1] = "0,5" if proof[1] == "0.5" else "0.5"

    def state_the_notation(self):
        self.source = {} if self.source else {"decimal": self.chance.choice(".,")}

    def edit_the_mapping(self):
        self.label = "upper(note)" if self.label == "note" else "note"

    def edit_the_selection(self):
        self.where = "brand = 'x'" if "note" in self.where else "note <> 'hide'"

    def change_a_parameter(self):
        self.factor += 1

    def renumber_a_brand(self):
        self.bench.shop.run("delete from brands where code = 'x'")
        self.bench.request("restart", "brands", keys=["x"])
        self.bench.run("brands")

    def restart_a_record(self):
        keys = [self.chance.choice(self.rows)[0]]
        for name in TWINS:
            self.bench.request("restart", name, keys=keys)

    def run(self):
        self.bench.file("sku;price;brand;note", *map(";".join, self.rows))
        sifting, mapping_all = map(self._result, TWINS)
        assert sifting == mapping_all

    def _result(self, name):
        bench = self.bench
        bench.task(
            name,
            self.source | {"types": {"price": "decimal"}},
            {"object": name},
            mapping={
                "sku": "sku",
                "price": "price * {{ factor }}",
                "brand_id": "ref('brand', brand)",
                "label": self.label,
            },
            where=self.where,
            params={"factor": 1},
            on_missing="delete",
            on_mapping_change="changed_only",
        )
        run = bench.run(name, given=Given(assigned={"factor": self.factor}), allow_removals=True, **TWINS[name])
        assert run.error is None
        traces = {key: (trace.state, trace.link, len(trace.history)) for key, trace in bench.traces(name).items()}
        held = bench.shop.rows(f"select * from {name} order by id"), bench.shop.rows(f"select * from {name}_log")
        return run.counts, [(each["key"], each["message"]) for each in bench.listed(run)], traces, held


OF_THE_ROWS = (Twins.edit_a_value, Twins.hide_or_show, Twins.add_a_rival, Twins.repeat_a_row, Twins.drop_a_row)
OF_THEIR_MEANING = (
    Twins.change_what_the_column_proves,
    Twins.state_the_notation,
    Twins.edit_the_mapping,
    Twins.edit_the_selection,
    Twins.change_a_parameter,
    Twins.renumber_a_brand,
    Twins.restart_a_record,
)


@pytest.mark.parametrize("seed", [17])
def test_sifting_never_changes_what_a_run_sends(bench, sifted, seed):
    chance = random.Random(seed)
    twins = Twins(bench, chance)
    twins.run()
    for edit in chance.sample(OF_THEIR_MEANING, len(OF_THEIR_MEANING)):
        edit(twins)
        twins.run()
        # The second run under a new meaning stores the digests, and the third sifts by them.
        for _ in range(2):
            chance.choice(OF_THE_ROWS)(twins)
            twins.run()
    assert sum(map(bool, sifted)) >= len(OF_THEIR_MEANING)


def test_only_changed_rows_are_mapped_and_a_rival_brings_its_sifted_row_back(bench, sifted):
    bench.products()
    bench.task(where="price <> '0'")
    bench.prices(A=1, B=1, C=1, D=0)
    bench.run()
    bench.file("sku,price", "A,1", "B,2", "C,1", "D,0", "C,1")
    assert (bench.did(), sifted) == ({"modified": 1, "neutral": 3, "skipped": 1}, [3])
    bench.file("sku,price", "A,1", "B,2", "C,1", "D,0", "A,5")
    assert (bench.did(), bench.failures()["A"].code) == ({"failed": 1, "neutral": 3, "skipped": 1}, "duplicate_key")


def test_a_mapping_that_reads_the_clock_is_never_sifted(bench, sifted):
    bench.products()
    bench.task(mapping={"sku": "sku", "name": "CAST(now() AS TEXT)"})
    bench.prices(A=1)
    assert (bench.did(), bench.did(), sifted) == ({"created": 1}, {"modified": 1}, [])


def test_unchanged_records_get_new_digests_once_an_edit_has_lasted(bench, sifted):
    bench.products()
    bench.task()
    for run, where in enumerate([None, "true", "true", "true"]):
        bench.task(where=where)
        bench.prices(A=1, B=1, C=run + 1)
        bench.run()
    assert sifted == [0, 2]


@pytest.mark.parametrize(("salts", "stores"), [([], True), ([2, 1], True), ([1, 2], False), ([2], False)])
def test_a_salt_that_the_last_run_lacked_is_not_worth_storing(salts, stores):
    assert should_store(1, salts) == stores


@pytest.mark.parametrize("first", range(9))
def test_digests_tell_texts_apart_that_differ_eight_bytes_apart(first):
    text = f"repeat('x', {first}) || chr(a::integer) || 'abcdefg' || chr(b::integer) || 'the rest'"
    texts = f"SELECT {text} AS it FROM range(32, 127) one (a), range(32, 127) other (b)"
    assert duckdb.sql(f"SELECT count(DISTINCT {digest_of({'it': VARCHAR}, 0)}) FROM ({texts})").fetchall()[0] == (
        95 * 95,
    )
