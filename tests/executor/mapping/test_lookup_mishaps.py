"""Lookups whose rows are not quite as the task's author expects."""

from tests.executor.mapping.test_lookups import priced

IN_A_FILE = {"channel": "supplier", "object": "rates.csv", "types": {"factor": "decimal"}}


def test_emptied_lookup_stops_the_run_if_its_few_rows_served_many_records(bench):
    rows = [f"P{n},10,USD" for n in range(6)]
    priced(bench, *rows, rate={"optional": True}, mapping={"sku": "sku", "price": "net * coalesce(rate.factor, 1)"})
    bench.did()
    bench.shop.run("delete from rates")
    assert bench.run().error.code == "change_guard"
    assert {price for _, price in bench.shop_prices()} == {5}
    assert bench.did(allow_changes=True) == {"modified": 6}
    assert bench.did() == {"neutral": 6}

    bench.shop.run("insert into rates values ('CHF', 2, '')")
    assert bench.did() == {"neutral": 6}
    bench.shop.run("delete from rates")
    assert bench.did() == {"neutral": 6}


def test_emptied_table_of_a_transform_stops_the_run(bench):
    joined = "select sku, net * coalesce(factor, 1) as price from source left join rate on code = currency"
    priced(bench, "A,10,USD", rate={"on": {}}, transform=joined, mapping=None)
    bench.did()
    bench.shop.run("delete from rates")
    assert bench.run().error.code == "change_guard"
    assert bench.shop_prices() == [("A", 5)]


def test_file_that_is_cut_in_its_last_value_stops_the_run(bench):
    priced(bench, "A,10,USD", rate=IN_A_FILE)
    bench.file("code,factor", "USD,0.95", name="rates.csv")
    assert bench.did() == {"created": 1}
    (bench.folder / "rates.csv").write_text("code,factor\nUSD,0.")
    for _ in range(2):
        assert "rates.csv:2: This row is possibly cut short" in bench.run().error.message
    assert bench.shop_prices() == [("A", 9.5)]
    (bench.folder / "rates.csv").write_text("code,factor\nUSD,0.8000")
    assert bench.did() == {"modified": 1}
    assert {end.name for end in bench.head().file_ends} == {"list.csv", "lookups.rate:rates.csv"}


def test_advice_names_the_lookups_own_options(bench):
    priced(bench, "A,10,USD", rate=IN_A_FILE)
    bench.file("code;factor", "USD;1,234", name="rates.csv")
    bench.run()
    assert bench.failures()["A"].message.endswith("Set lookups.rate.decimal.")
    bench.file("code,rate", "USD,1", name="rates.csv")
    assert bench.run().error.message.startswith('lookups.rate.types uses "factor"')
    (bench.folder / "rates.csv").write_bytes(bytes(range(256)))
    assert "Set lookups.rate.encoding" in bench.run().error.message


def test_date_matches_its_midnight_and_a_flag_its_number(bench):
    bench.products()
    bench.file("sku,at,flag", "A,2026-01-02 00:00,1", "B,2026-01-02 10:00,1", "C,2026-01-02 00:00,2")
    bench.file("day,open,name", "2026-01-02,true,found", name="days.csv")
    types = {"day": "date", "open": "boolean"}
    days = {"channel": "supplier", "object": "days.csv", "on": {"day": '"at"', "open": "flag"}, "types": types}
    bench.task(
        source={"types": {"at": "timestamp", "flag": "integer"}},
        lookups={"days": days | {"optional": True}},
        mapping={"sku": "sku", "name": "days.name"},
    )
    assert bench.did() == {"created": 3}
    assert bench.shop.rows("select sku, name from products order by 1") == [("A", "found"), ("B", None), ("C", None)]
