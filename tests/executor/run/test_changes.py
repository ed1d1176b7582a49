"""Only changes travel, and every record's fate is traced."""

from datetime import timedelta

import pytest

from syncline_executor.ledger import compaction, merging


def test_first_run_sends_everything_and_later_runs_only_changes(each_bench):
    bench = each_bench
    bench.products()
    bench.task()
    bench.prices(A=1, B=2, C=3)
    assert bench.did() == {"created": 3}
    assert bench.did() == {"neutral": 3}
    bench.prices(A=1, B="2.50", C=3, D=4)
    assert bench.did() == {"created": 1, "modified": 1, "neutral": 2}
    assert bench.shop_prices() == [("A", 1), ("B", 2.5), ("C", 3), ("D", 4)]
    history = bench.traces()["B"].history
    assert [(content.read["price"], content.origin) for content in history] == [
        ("2.50", "list.csv:3"),
        ("2", "list.csv:3"),
    ]


def test_unchanged_record_costs_no_event_and_still_shows_when_it_was_checked(bench):
    bench.products()
    bench.task()
    bench.prices(A=1)
    bench.run()
    created_at, segments = bench.now, bench.head().segments
    run = bench.run(after=timedelta(hours=1), fold=False)
    assert (bench.in_flight, bench.head().segments, run.idle) == ([], segments, True)
    trace = bench.traces()["A"]
    assert (trace.state, trace.executed_at, trace.changed_at) == ("neutral", bench.now, created_at)


def test_record_that_leaves_pins_its_time_and_is_sent_again_when_it_comes_back(bench):
    bench.products()
    bench.task()
    bench.prices(A=1, B=2)
    bench.run()
    bench.run()
    last_seen = bench.now
    bench.prices(A=1)
    bench.run()
    bench.run()
    trace = bench.traces()["B"]
    assert (trace.present, trace.state, trace.executed_at) == (False, "neutral", last_seen)
    bench.shop.run("update products set price = 9 where sku = 'B'")
    bench.prices(A=1, B=2)
    assert bench.did() == {"modified": 1, "neutral": 1}


def test_history_keeps_five_contents_and_ignores_unmapped_changes(bench):
    bench.products()
    bench.task(mapping={"sku": "sku", "price": "price"})
    for price in range(1, 8):
        bench.file("sku,price,note", f"A,{price},x")
        bench.run()
    bench.file("sku,price,note", "A,7,y")
    assert bench.did() == {"neutral": 1}
    assert [content.read["price"] for content in bench.traces()["A"].history] == list("76543")


def test_mapping_computes_constants_and_expressions(each_bench):
    bench = each_bench
    bench.products()
    mapping = {"sku": '"Item No"', "price": "round(net * 1.19, 2)", "name": {"value": "it's"}, "active": "net > 5"}
    bench.task(key="item no", source={"types": {"net": "decimal"}}, mapping=mapping)
    bench.file(" ITEM NO ;Net", "007;21,00")
    assert bench.did() == {"created": 1}
    assert bench.traces()["007"].history[0].written == {"sku": "007", "price": "24.99", "name": "it's", "active": True}


@pytest.mark.parametrize(("setting", "sent"), [("resend", 2), ("changed_only", 1)])
def test_edited_mapping_sends_again(bench, setting, sent):
    bench.products()
    bench.task(mapping={"sku": "sku", "name": "name"}, on_mapping_change=setting)
    bench.file("sku,name", "A,LOUD", "B,quiet")
    bench.run()
    bench.shop.run("update products set name = 'by hand'")
    bench.task(mapping={"sku": "sku", "name": "upper(name)"}, on_mapping_change=setting)
    assert bench.did()["modified"] == sent
    assert bench.did() == {"neutral": 2}


def test_null_empty_and_the_word_null_are_three_values(pg_bench):
    bench = pg_bench
    bench.products()
    bench.task()
    bench.file("sku,name", 'A,""', "B,", "C,NULL")
    bench.run()
    bench.file("sku,name", "A,", 'B,""', "C,NULL")
    assert bench.did() == {"modified": 2, "neutral": 1}
    assert bench.shop.rows("select name from products order by sku") == [(None,), ("",), ("NULL",)]


def test_every_digit_arrives_and_one_cent_is_a_change(pg_bench):
    bench = pg_bench
    bench.shop.run("""
        create table src (sku text, amount numeric, seen timestamptz, tags text[], doc jsonb);
        create table products (like src, primary key (sku));
        insert into src values ('A', 0.000000012345, '2026-06-01T12:00+02', '{"x,y",NULL,"NULL"}', 'null'),
                               ('B', 12345678901234567.89, null, '{}', '{"w": 1}')""")
    bench.task(source={"channel": "shop", "object": "src"})
    assert bench.did() == {"created": 2}
    bench.shop.run("update src set amount = amount - 0.01 where sku = 'B'")
    assert bench.did() == {"modified": 1, "neutral": 1}
    assert bench.shop.rows("select * from src except select * from products") == []


@pytest.mark.parametrize(
    ("spec", "code", "message"),
    [
        (
            {"mapping": {"sku": "sku", "price": "net"}},
            "invalid_task",
            'mapping.price uses "net", but list.csv has "net_price"',
        ),
        (
            {"mapping": {"sku": "sku", "cost": "net_price"}},
            "invalid_task",
            'uses "cost", but products has no such field',
        ),
        (
            {"mapping": {"sku": "sku", "price": "net_price * 2"}},
            "invalid_task",
            "source.types, such as {net_price: decimal}",
        ),
        ({"mapping": {"sku": "sku", "price": "rund(net_price)"}}, "invalid_task", "mapping.price cannot be computed"),
        ({"checks": ["prize > 0"]}, "invalid_task", 'uses "prize"'),
        ({"mask": "nett"}, "invalid_task", 'mask uses "nett"'),
        ({"source": {"object": "lost.csv"}}, "object_not_found", "lost.csv"),
        ({"destination": {"object": "product"}}, "object_not_found", "products"),
        ({"assertions": [{"min_rows": 2}]}, "assertion_failed", "gave 1 rows, and min_rows is 2"),
    ],
)
def test_faulty_task_fails_with_one_message_before_any_write(bench, spec, code, message):
    bench.products()
    bench.task(**spec)
    bench.file("sku,net_price", "A,1")
    run = bench.run()
    assert (run.status, run.error.code, run.phases[-1].status) == ("failed", code, "failed")
    assert message in run.error.message
    assert bench.shop.rows("select * from products") == []
    assert (head := bench.head()) is None or not head.written


def test_refused_password_is_reported_and_not_shown(pg_bench):
    bench = pg_bench
    user, server = bench.shop.url.split("@")
    bench.channel("shop", "postgres", url=f"{user.rpartition(':')[0]}:canary%2Fp%40ss@{server}")
    bench.task()
    bench.prices(A=1)
    run = bench.run()
    assert run.error.code == "connection_failed"
    assert "password" in run.error.message
    assert "canary" not in run.model_dump_json()


def test_source_field_without_a_place_draws_a_warning(bench):
    bench.products()
    bench.task()
    bench.file("sku,prise", "A,1")
    assert "products has no field for prise" in bench.run().warnings[0]


def test_target_edited_during_the_first_write_stops_the_next_run(bench):
    bench.products()
    bench.task()
    bench.prices(A=1)
    bench.run()
    bench.task(key="price", destination={"match": "sku"})
    assert "create a new task" in bench.run().error.message


def test_query_assertion_fails_the_run_after_the_writes(bench):
    bench.products()
    bench.task(assertions=[{"query": "select min(price) > 1 from products"}])
    bench.prices(A=1)
    assert bench.run().error.code == "assertion_failed"
    bench.prices(A=2)
    assert bench.did() == {"modified": 1}


def test_run_records_its_phases_chunks_and_samples(bench):
    bench.products()
    bench.task(chunk_size=2, debug=True)
    bench.prices(A=1, B=2, C=3)
    run = bench.run()
    names = ["start", "connect_source", "connect_destination", "stage", "plan", "apply", "finish"]
    assert [(phase.name, phase.status) for phase in run.phases] == [(name, "success") for name in names]
    assert (run.chunks.total, run.chunks.completed, run.counts.read) == (2, 2, 3)
    assert [(sample["key"], sample["read"]["price"]) for sample in bench.listed(run, "samples")] == list(
        zip("ABC", "123", strict=True)
    )


def test_huge_content_is_cut_in_the_trace_and_whole_in_the_destination(bench):
    bench.products()
    bench.task()
    bench.file("sku,name", "A," + "x" * 70_000)
    bench.run()
    assert bench.traces()["A"].history[0].read["$cut"]["bytes"] > 70_000
    assert bench.shop.rows("select length(name) from products") == [(70_000,)]


def test_compaction_keeps_every_entry(bench, monkeypatch):
    monkeypatch.setattr(merging, "ENTRIES_PER_PAGE", 40)
    monkeypatch.setattr(compaction, "DEALT_AT_ONCE", 16)
    monkeypatch.setattr(merging, "MERGED_AT_ONCE", 3)
    bench.products()
    bench.task(chunk_size=50)
    prices = {f"K{number}": 1 for number in range(100)}
    bench.prices(**prices)
    bench.run()
    assert [segment.page for segment in bench.head().segments] == [0, 1, 2]
    for key in ("K1", "K2", "K1"):
        prices[key] += 1
        bench.prices(**prices)
        assert bench.did() == {"modified": 1, "neutral": 99}
    assert [(segment.page, segment.entries) for segment in bench.head().segments[3:]] == [(None, 2)]
    bench.prices(**prices | {f"K{number}": 9 for number in range(40)})
    assert bench.did() == {"modified": 40, "neutral": 60}
    assert [segment.page for segment in bench.head().segments] == [0, 1, 2]
    assert sum(segment.entries for segment in bench.head().segments) == 100
    bench.prices(**prices | {f"K{number}": 9 for number in range(41)})
    assert bench.did() == {"modified": 1, "neutral": 99}
    kept = bench.db.ledger_segments.distinct("_id", {"task_uid": bench.tasks["import"].uid, "replaced_at": None})
    assert set(kept) == {segment.id for segment in bench.head().segments}


def test_many_small_chunks_leave_few_segments_and_every_entry(bench):
    bench.products()
    bench.task(chunk_size=1)
    bench.prices(**{f"K{number}": 1 for number in range(20)})
    assert bench.did() == {"created": 20}
    assert [segment.entries for segment in bench.head().segments] == [16, 1, 1, 1, 1]
    assert bench.did() == {"neutral": 20}


def test_file_that_lacks_a_column_of_the_others_blanks_nothing(bench):
    bench.products()
    bench.task(source={"object": "list-*.csv"})
    bench.file("sku,price", "A,1", name="list-1.csv")
    bench.file("sku", "B", name="list-2.csv")
    assert 'uses "price", but list-2.csv lacks it' in bench.run().error.message


def test_new_spelling_of_the_same_value_is_neutral(each_bench):
    each_bench.products()
    each_bench.task()
    each_bench.prices(A="1")
    each_bench.run()
    each_bench.prices(A="1.00")
    assert each_bench.did() == {"neutral": 1}
