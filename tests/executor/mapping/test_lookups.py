"""`lookups`, through whole runs. What the scheduler refuses is in tests/scheduler."""

import pytest
from pymongo import MongoClient

from syncline_tracer.records import read_record
from syncline_tracer.scopes import Selection
from tests.executor.verify.steps import found, listed, repair, verify, wrote
from tests.servers.rest_shop import running_shop

RATES = "create table rates (code text, factor numeric(10, 4), note text)"
FILLED = "insert into rates values ('EUR', 1, 'home'), ('USD', 0.5, 'far')"
RATE = {"channel": "shop", "object": "rates", "on": {"code": "currency"}}
PRICED = {"sku": "sku", "price": "round(net * rate.factor, 2)"}


def priced(bench, *rows, rate=None, **task):
    bench.products(RATES, FILLED)
    bench.file("sku,net,currency", *rows)
    bench.task(
        **{"source": {"types": {"net": "decimal"}}, "lookups": {"rate": RATE | (rate or {})}, "mapping": PRICED} | task
    )


def looked_up(run):
    return next(phase.counts["looked_up"] for phase in run.phases if "looked_up" in phase.counts)


def test_change_in_a_lookup_sends_just_its_records_though_the_file_is_unchanged(each_bench, sifting_few_rows):
    bench = each_bench
    priced(bench, "A,10,EUR", "B,10.50,USD", "C,3,USD")
    assert bench.did() == {"created": 3}
    assert bench.shop_prices() == [("A", 10), ("B", 5.25), ("C", 1.5)]
    bench.shop.run("update rates set note = 'other'")
    assert bench.did() == {"neutral": 3}
    bench.shop.run("update rates set factor = 2.5 where code = 'USD'")
    assert bench.did() == {"modified": 2, "neutral": 1}
    assert bench.shop_prices() == [("A", 10), ("B", 26.25), ("C", 7.5)]
    assert len(bench.head().salts) == 1
    read = bench.traces()["B"].history[0].read
    assert read.keys() == {"sku", "net", "currency", "rate.code", "rate.factor"}
    assert float(read["rate.factor"]) == 2.5


def test_record_without_exactly_one_match_fails_alone_until_it_has_one(bench):
    priced(bench, "A,10,EUR", "B,10,CHF", "C,10,USD", "D,10,", "E,0,XXX", where="net > 0")
    bench.shop.run("insert into rates values ('USD', 3, 'twice')")
    assert bench.did() == {"created": 1, "failed": 3, "neutral": 1, "skipped": 1}
    assert {key: (it.code, it.value, it.message) for key, it in bench.failures().items()} == {
        "B": (
            "missing_reference",
            "CHF",
            'The lookup rate has no row whose code is "CHF". This record goes through once it has.',
        ),
        "C": (
            "ambiguous_reference",
            "USD",
            'The lookup rate has 2 rows whose code is "USD". Match on more fields, '
            "or set many: true to get them as a list.",
        ),
        "D": (
            "missing_reference",
            None,
            "The lookup rate has no row whose code is empty. This record goes through once it has.",
        ),
    }
    bench.shop.run("delete from rates where note = 'far'; insert into rates values ('CHF', 2, '')")
    assert bench.did(trigger="scheduled")["created"] == 2
    assert bench.shop_prices() == [("A", 10), ("B", 20), ("C", 30)]


def test_optional_lookup_gives_null(bench):
    mapping = {
        "sku": "sku",
        "price": "net * coalesce(rate.factor, 7)",
        "name": "rate.note.upper()",
        "active": "rate is null",
    }
    priced(bench, "A,10,USD", "B,10,CHF", rate={"optional": True}, mapping=mapping)
    assert bench.did() == {"created": 2}
    assert bench.shop.rows("select price, name, active from products order by sku") == [(5, "FAR", 0), (70, None, 1)]


def test_many_gives_an_orders_lines_from_a_second_file(bench):
    bench.shop.run(
        "create table orders (id integer primary key, no text, total numeric, skus text);"
        "create table lines (order_id integer, sku text, qty integer)"
    )
    bench.file("no", "1", "2", "3", "4")
    bench.file("order_no;sku;qty", "1;B;2", "2;C;1", "1;A;3", "4;A;some", name="lines.csv")
    lines = {"channel": "supplier", "object": "lines.csv", "on": {"order_no": "no"}, "types": {"qty": "integer"}}
    bench.task(
        destination={"object": "orders"},
        key="no",
        lookups={"lines": lines | {"many": True, "optional": True}},
        mapping={
            "no": "no",
            "total": "list_sum(lines.qty)",
            "skus": "array_to_string(list_transform(lines, lambda l: l.sku), '+')",
        },
        children={"lines": {"items": "lines", "parent": "order_id"}},
    )
    assert bench.did() == {"created": 3, "failed": 1}
    assert bench.shop.rows("select no, total, skus from orders order by no") == [
        ("1", 5, "B+A"),
        ("2", 1, "C"),
        ("3", None, ""),
    ]
    assert bench.shop.rows("select sku, qty from lines order by sku") == [("A", 3), ("B", 2), ("C", 1)]
    assert bench.failures()["4"].message.startswith('In the lookup lines, qty is "some"')
    assert [line["sku"] for line in bench.traces()["1"].history[0].read["lines"]] == ["B", "A"]
    bench.file("order_no;sku;qty", "1;B;2", "2;C;9", "1;A;3", "4;A;1", name="lines.csv")
    assert bench.did() == {"created": 1, "modified": 1, "neutral": 2}


def test_list_from_a_table_does_not_depend_on_the_order_of_its_rows(bench):
    priced(bench, "A,1,USD", rate={"many": True}, mapping={"sku": "sku", "name": "array_to_string(rate.note, ' ')"})
    bench.shop.run("insert into rates values ('USD', 0.1, 'near')")
    bench.did()
    bench.shop.run("delete from rates where note = 'far'; insert into rates values ('USD', 0.5, 'far')")
    assert bench.did() == {"neutral": 1}
    by_factor = {"rate": RATE | {"many": True, "order_by": "factor"}}
    bench.task(lookups=by_factor, mapping={"sku": "sku", "name": "array_to_string(rate.note, ' ')"})
    assert bench.did() == {"modified": 1}
    assert bench.shop.rows("select name from products") == [("near far",)]


def test_values_are_exact_and_an_edit_of_them_sends_only_what_it_changes(bench):
    def task(factor):
        rows = [{"code": "EUR", "factor": 1}, {"code": "USD", "factor": factor}, {"code": "CHF", "factor": "1.10"}]
        lookups = {"currency": {"values": rows, True: {"code": "upper(currency)"}}}
        mapping = {"sku": "sku", "name": "(net * currency.factor) || ' ' || currency"}
        bench.task(source={"types": {"net": "decimal"}}, lookups=lookups, mapping=mapping)

    bench.products()
    bench.file("sku,net,currency", "A,3,eur", "B,3,usd", "C,3,chf")
    task(0.1)
    bench.did()
    assert bench.shop.rows("select name from products order by sku") == [("3 eur",), ("0.3 usd",), ("3.30 chf",)]
    task(0.2)
    assert bench.did() == {"modified": 1, "neutral": 2}


def test_text_is_read_as_the_number_or_date_that_it_is_matched_with(each_bench):
    bench = each_bench
    bench.products(
        "create table sizes (id integer, day date, brand integer)",
        "insert into sizes values (7, '2026-01-31', 1), (8, '2026-01-31', 2)",
    )
    bench.file("id;label;price", "01;one;1,5", "2;two;1.234,5", name="brands.csv")
    bench.file("sku,size,day", "A,7,31.01.2026", "B,008,31.01.2026", "C,seven,31.01.2026", "D,99999999999,31.01.2026")
    lookups = {
        "brand": {"channel": "supplier", "object": "brands.csv", "decimal": ",", "on": {"id": "fit.brand"}},
        "fit": {"channel": "shop", "object": "sizes", "on": {"id": "size", "day": "day"}},
    }
    mapping = {"sku": "sku", "name": "brand.label", "price": "brand.price"}
    bench.task(source={"date_format": "%d.%m.%Y"}, lookups=lookups, mapping=mapping)
    assert bench.did() == {"created": 2, "failed": 2}
    assert bench.shop_prices() == [("A", 1.5), ("B", 1234.5)]
    assert {it.field for it in bench.failures().values()} == {"fit"}


@pytest.mark.parametrize(
    ("rate", "code", "told"),
    [
        ({"object": "nothing"}, "object_not_found", "The lookup rate cannot be read, so nothing was written."),
        ({"channel": "supplier", "object": "torn.csv"}, "unreadable_source", "torn.csv:3"),
        ({"channel": "supplier", "object": "rates.csv"}, "invalid_task", "under lookups.rate.types, such as {factor"),
        ({"on": {"kode": "currency"}}, "invalid_task", 'lookups.rate.on uses "kode", but rates has "code"'),
    ],
)
def test_lookup_that_cannot_be_read_fails_the_run_before_any_write(bench, rate, code, told):
    priced(bench, "A,10,EUR", rate=rate)
    bench.file("code,factor", "EUR,1", "USD,1,2,3", "CHF,1", name="torn.csv")
    bench.file("code,factor", "EUR,1", name="rates.csv")
    error = bench.run().error
    assert (error.code, told in error.message) == (code, True), error.message
    assert bench.shop_prices() == []


def test_emptied_lookup_stops_the_run(each_bench):
    bench = each_bench
    rows = [f"P{n},10,C{n}" for n in range(6)]
    priced(bench, *rows, rate={"optional": True}, mapping={"sku": "sku", "price": "net * coalesce(rate.factor, 1)"})
    bench.shop.run("insert into rates values " + ", ".join(f"('C{n}', 2, '')" for n in range(6)))
    bench.did()
    bench.shop.run("delete from rates")
    assert bench.run().error.code == "change_guard"
    assert {price for _, price in bench.shop_prices()} == {20}
    assert bench.did(allow_changes=True) == {"modified": 6}
    assert bench.did() == {"neutral": 6}


def by_cursor(bench, **rate):
    bench.products(
        RATES,
        FILLED,
        "insert into rates values ('CHF', 2, '')",
        "create table items (sku text, net integer, currency text, n integer)",
        "insert into items values ('A', 10, 'EUR', 1), ('B', 10, 'USD', 2), ('C', 10, 'EUR', 3)",
    )
    source = {"channel": "shop", "object": "items", "cursor": {"field": "n", "lookback": 0, "recheck": "0s"}}
    bench.task(source=source, lookups={"rate": RATE | rate}, mapping=PRICED)
    assert bench.did() == {"created": 3}


def test_cursor_reads_all_once_a_used_field_of_a_lookup_has_changed(sql_bench):
    bench = sql_bench
    by_cursor(bench)
    bench.shop.run("update rates set note = 'unused'")
    assert bench.run().counts.read == 1
    bench.shop.run("update rates set factor = 3 where code = 'USD'")
    assert bench.did() == {"modified": 1, "neutral": 2}
    assert bench.shop_prices() == [("A", 10), ("B", 30), ("C", 10)]
    run = bench.run()
    assert (run.counts.read, looked_up(run)) == (1, 3 if bench.shop.type == "sqlite" else 1)


def test_lookup_that_changes_back_after_a_partial_run_leaves_no_record_behind(pg_bench):
    bench = pg_bench
    by_cursor(bench)
    bench.shop.run("update rates set factor = 9 where code = 'EUR'")
    assert bench.did(limit=1, full=True) == {"modified": 1}
    bench.shop.run("update rates set factor = 1 where code = 'EUR'")
    assert bench.did() == {"modified": 1, "neutral": 2}
    assert bench.shop_prices() == [("A", 10), ("B", 5), ("C", 10)]


def test_verification_takes_a_changed_lookup_for_a_change_on_its_way_and_leaves_it_to_the_next_run(pg_bench):
    bench = pg_bench
    by_cursor(bench)
    bench.shop.run("update items set currency = 'CHF' where sku = 'A'")  # the cursor misses it
    assert listed(bench, verify(bench)) == {"A": ("different", ("price", "20.00", "10.00"))}
    assert wrote(repair(bench)) == {"modified": 1}
    bench.shop.run("update rates set factor = 3 where code = 'USD'; update products set price = 1 where sku = 'C'")
    run = verify(bench)
    assert (found(run), list(listed(bench, run))) == ({"matching": 1, "different": 1, "excused": 1}, ["C"])
    assert bench.did() == {"modified": 1, "neutral": 2}
    assert wrote(repair(bench)) == {"modified": 1}
    assert bench.shop_prices() == [("A", 20), ("B", 30), ("C", 10)]


def test_rows_of_an_api_are_looked_up_into_a_new_table(pg_bench):
    bench = pg_bench
    with running_shop() as shop:
        bench.channel("storefront", "rest", **shop.channel(None))
        bench.prices(A=1, B=2)
        bench.task("upload", destination={"channel": "storefront"}, mapping={"sku": "sku", "price": "price"})
        bench.did("upload")
        # The two are sent at once, so either may get the first id.
        link = int(bench.traces("upload")["B"].link)
        bench.file("sku", "B", "C", name="wanted.csv")
        bench.task(
            source={"object": "wanted.csv"},
            destination={"object": "ids", "create_table": True},
            lookups={"listed": {"channel": "storefront", "object": "products", "on": "sku"}},
            mapping={"sku": "sku", "shop_id": "listed.id"},
        )
        assert bench.did() == {"created": 1, "failed": 1}
    assert bench.shop.rows("select sku, shop_id from ids") == [("B", link)]


def test_write_back_beside_lookups_that_are_named_like_its_words(pg_bench):
    bench = pg_bench
    bench.products(
        RATES,
        FILLED,
        "create table items (sku text primary key, net integer, currency text, n integer, rate text, told text)",
        "insert into items values ('A', 10, 'EUR', 1), ('B', 10, 'USD', 2), ('C', 10, 'CHF', 3)",
    )
    bench.task(
        source={"channel": "shop", "object": "items", "cursor": {"field": "n", "lookback": 0, "recheck": "0s"}},
        lookups={"rate": RATE, "state": {"values": [{"net": 10, "label": "ten"}], "on": "net"}},
        mapping=PRICED | {"name": "state.label"},
        write_back={"rate": "price", "told": "state"},
    )
    stored = "select rate::numeric, told from items order by sku"
    assert bench.did() == {"created": 2, "failed": 1}
    assert bench.shop.rows(stored) == [(10, "created"), (5, "created"), (None, "failed")]
    bench.shop.run("update rates set factor = 3 where code = 'USD'; insert into rates values ('CHF', 2, '')")
    assert bench.did() == {"created": 1, "modified": 1, "neutral": 1}
    assert bench.shop.rows(stored) == [(10, "created"), (30, "modified"), (20, "created")]
    assert bench.did().keys() <= {"neutral"}


def test_python_function_can_give_the_key_and_take_a_looked_up_field(bench):
    (file := bench.folder / "functions/own.py").parent.mkdir()
    file.write_text("import syncline\n@syncline.function\ndef turned(text: str) -> str: return text[::-1]")
    mapping = PRICED | {"name": "turned(rate.note)"}
    priced(bench, "A,10,RUE", "B,10,DSU", rate={"on": {"code": "turned(currency)"}}, mapping=mapping)
    assert bench.did() == {"created": 2}
    bench.shop.run("update rates set note = 'near' where code = 'USD'")
    assert bench.did() == {"modified": 1, "neutral": 1}
    assert bench.shop.rows("select name, price from products order by sku") == [("emoh", 10), ("raen", 5)]


def test_searchable_source_field_is_kept_current_beside_a_looked_up_one_of_its_name(bench):
    priced(bench, mapping={"sku": "sku", "name": "rate.note"}, searchable=["note"])
    for note in ("first", "second"):
        bench.file("sku,net,currency,note", f"A,1,EUR,{note}")
        bench.did()
    assert bench.traces()["A"].searchable == {"note": "second"}


def test_small_run_fetches_only_its_keys_of_an_object_or_a_query(pg_bench):
    bench = pg_bench
    query = {"object": None, "query": "select code, factor * {{ times }}::integer as factor from rates"}
    priced(bench, "A,10,USD", "B,1,USD", rate=query, params={"times": 2})
    assert looked_up(bench.run()) == 1
    assert bench.shop_prices() == [("A", 10), ("B", 1)]


def test_transform_joins_a_lookup_as_a_table(bench):
    select = "select 'all' as sku, sum(net * factor) as price from source join rate on code = currency"
    priced(bench, "A,10,EUR", "B,10,USD", rate={"on": {}}, transform=select, mapping=None)
    bench.did()
    assert bench.shop_prices() == [("all", 15)]
    bench.shop.run("update rates set factor = 2")
    assert bench.did() == {"modified": 1}


@pytest.mark.parametrize("mask", ["rate.note", "note", "rate", "name"])
def test_masked_looked_up_value_reaches_no_trace_or_error(bench, mask):
    mapping = {"sku": "sku", "name": "rate.note", "price": "net"}
    priced(bench, "A,10,EUR", "B,10,USD", mapping=mapping, mask=[mask], checks=["rate.note like 'h%'"])
    assert bench.did() == {"created": 1, "failed": 1}
    assert bench.shop.rows("select name from products") == [("home",)]
    told = str([bench.traces(), bench.failures()])
    assert "home" not in told
    assert "far" not in told
    assert bench.traces()["A"].history[0].read["rate.note"].startswith("masked:")


@pytest.mark.parametrize("mask", ["currency", "rate.code"])
def test_field_that_is_matched_with_a_masked_one_is_masked_too(bench, mask):
    priced(bench, "A,10,EUR", "B,10,CHF", mapping={"sku": "sku", "name": "rate.code"}, mask=[mask])
    assert bench.did() == {"created": 1, "failed": 1}
    told = str([bench.traces(), bench.failures()])
    assert "EUR" not in told
    assert "CHF" not in told


def test_document_keeps_the_type_of_a_looked_up_id(mongo_bench, mongo_url):
    bench = mongo_bench
    with MongoClient(mongo_url) as client:
        db = client.get_default_database()
        made = db.brands.insert_one({"code": 7, "label": "Acme"}).inserted_id
        bench.file("sku,brand", "A,7")
        lookups = {"maker": {"channel": "shop", "object": "brands", "on": {"code": "brand"}}}
        bench.task(lookups=lookups, mapping={"sku": "sku", "brand_id": "maker._id"})
        assert bench.did() == {"created": 1}
        assert db.products.find_one()["brand_id"] == made


def way(bench, key="A"):
    selection = Selection(bench.workspace, record="products")
    return bench.stores.wait(read_record(bench.stores.motor, selection, key, ("import", "price"))).way


def test_wrong_value_is_followed_into_the_lookup_and_to_the_task_that_wrote_it(bench):
    priced(bench, "A,10,usd", rate={"on": {"code": "upper(currency)"}})
    bench.did()
    [step] = way(bench)
    assert {read.field: read.provenance for read in step.inputs} == dict.fromkeys(
        ["net", "currency", "rate.factor"], "source"
    )
    assert step.inputs[-1].lookup.model_dump() == {
        "name": "rate",
        "channel": "shop",
        "object": "rates",
        "row": {"code": "USD"},
    }

    bench.file("iso,cents", "EUR,100", "USD,5000", name="rates.csv")
    bench.task(
        "rates",
        source={"object": "rates.csv", "types": {"cents": "decimal"}},
        destination={"object": "rates"},
        key="iso",
        mapping={"code": "iso", "factor": "cents * 0.01"},
    )
    bench.did("rates")
    bench.did()
    first, second = way(bench)
    assert (first.story.cause, first.inputs[-1].provenance) == ("source", "task")
    assert (second.task, second.record, second.key, second.origin) == ("rates", "rates", "USD", "rates.csv:3")
    assert [(read.field, read.value, read.provenance) for read in second.inputs] == [("cents", "5000", "source")]

    bench.shop.run("update rates set factor = 7")
    bench.did()
    assert way(bench)[0].inputs[-1].provenance == "edited"
