"""`write_back`, from a database `erp` of each kind into an API, and from an API."""

from datetime import timedelta
from itertools import count
from unittest.mock import patch

import pytest
from pydantic import ValidationError

from syncline_common.specs.transfer import Transfer
from syncline_connectors import registry
from syncline_executor.write.back import echo
from syncline_executor.write.back.writing import WriteBack
from tests.executor.faults import Crash, crash_at, watching
from tests.executor.verify.steps import found, verify
from tests.servers.rest_shop import Reply, running_shop

ERP, API = {"channel": "shop", "object": "items"}, {"channel": "storefront", "object": "products"}
OUTCOME = {"shop_id": "link", "sync_state": "state", "sync_error": "error"}
PLAIN = {"sku": "sku", "price": "price"}
ITEMS = """
    create table items (id {serial}, sku varchar(20) unique, price integer, note text, shop_id integer,
                        sync_state text, sync_error varchar(40), synced {time}, updated_at {time});
    insert into items (sku, price, updated_at) values ('A', 1, '2020-01-01'), ('B', -2, '2020-01-01')
"""
STAMPING = """
    create function stamp() returns trigger language plpgsql
        as 'begin new.updated_at = clock_timestamp(); return new; end';
    create trigger stamp before update on items for each row execute function stamp()
"""


@pytest.fixture
def shop():
    with running_shop() as running:
        yield running


def items(bench):
    time = {"postgres": "timestamp", "mysql": "datetime"}.get(bench.shop.type, "text")
    bench.shop.run(ITEMS.format(serial=bench.shop.serial, time=time))


def upload(bench, shop, source=None, **task):
    bench.channel("storefront", "rest", **shop.channel(task.pop("products", None)))
    bench.task(source=ERP | (source or {}), destination=API, **{"write_back": OUTCOME, "mapping": PLAIN} | task)


def stored(bench, columns="shop_id, sync_state"):
    return bench.shop.rows(f"select {columns} from items order by sku")


def test_the_source_follows_a_records_whole_life(sql_bench, shop):
    bench = sql_bench
    items(bench)
    more = {"synced": "synced_at", "note": "sku || ' at ' || price"}
    upload(bench, shop, write_back=OUTCOME | more, where="price <> 0", on_missing="delete")
    bench.run(dry_run=True)
    assert stored(bench) == [(None, None)] * 2
    assert bench.did() == {"created": 1, "failed": 1}
    error = bench.failures()["B"].message[: None if bench.shop.type == "sqlite" else 40]
    assert stored(bench, "shop_id, sync_state, sync_error, note") == [
        (1, "created", None, "A at 1"),
        (None, "failed", error, "B at -2"),
    ]
    assert str(stored(bench, "synced")[0][0]).replace("T", " ").startswith("2026-06-01 12:00:02")

    bench.shop.run("update items set price = price + 5")
    assert bench.did() == {"created": 1, "modified": 1}
    assert stored(bench, "shop_id, sync_state, sync_error") == [(1, "modified", None), (2, "created", None)]
    shop.calls.clear()
    assert (bench.did(), shop.calls) == ({"neutral": 2}, [])

    bench.shop.run("update items set price = 0 where sku = 'A'")
    assert bench.did()["removed"] == 1
    assert stored(bench) == [(None, "removed"), (2, "created")]


def test_a_crash_at_any_step_loses_no_outcome_and_makes_nothing_twice(bench):
    """The failed record comes from the ledger, since the cursor has passed it."""
    bench.products()
    for step in count():
        name = f"items{step}"
        bench.shop.run(f"""
            create table {name} (sku text primary key, price integer, shop_id integer, serial integer);
            insert into {name} values ('A{step}', 1, null, 1), ('B{step}', 1, null, 2)
        """)
        source = {"channel": "shop", "object": name, "cursor": {"field": "serial", "lookback": 0}}
        bench.task(name, source, mapping=PLAIN, write_back={"shop_id": "link"})
        bench.refuse("new.sku like 'A%'")
        bench.run(name)
        bench.accept()
        crashed = crash_at(bench, step * 2 + 1, task=name)
        bench.run(name)
        made = bench.shop.rows(f"select sku, id from products where substr(sku, 2) = '{step}' order by sku")
        assert bench.shop.rows(f"select sku, shop_id from {name} order by sku") == made
        if not crashed:
            break
    assert step >= 5


@pytest.mark.parametrize("source", [{"cursor": {"field": "updated_at"}}, {}], ids=["cursor", "all"])
def test_a_trigger_that_stamps_a_mapped_field_causes_no_further_send(pg_bench, shop, source):
    bench = pg_bench
    items(bench)
    bench.shop.run(STAMPING)
    upload(bench, shop, source, mapping=None, write_back=OUTCOME | {"synced": "synced_at"}, exclude_fields=["id"])
    assert bench.did() == {"created": 1, "failed": 1}
    assert set(shop.received("POST")[0].json) == {"sku", "price", "note", "updated_at"}
    stamps = stored(bench, "updated_at")
    assert [bench.did(), stored(bench, "updated_at")] == [{"neutral": 1, "failed": 1}, stamps]
    assert found(verify(bench)) == {"matching": 1, "excused": 1}
    bench.shop.run("update items set price = 7 where sku = 'A'")
    assert [bench.did().get("modified"), bench.did().get("modified")] == [1, None]


@pytest.mark.parametrize("moment", [("create", "after"), ("update", "before"), ("update", "after")])
def test_an_edit_at_any_moment_stays_and_is_sent(bench, moment):
    items(bench)
    bench.products(
        "create trigger stamp after update on items begin "
        "update items set updated_at = datetime(old.updated_at, '+1 day') where id = new.id; end"
    )
    bench.task(source=ERP, mapping=PLAIN | {"name": "updated_at"}, write_back=OUTCOME)
    edits = ["update items set price = 9 where sku = 'A'"]
    with watching(lambda *now: now == moment and edits and bench.shop.run(edits.pop())):
        assert bench.did() == {"created": 2}
    assert stored(bench, "price, shop_id") == [(9, 1), (-2, 2)]
    assert [bench.did(), bench.did()] == [{"modified": 1, "neutral": 1}, {"neutral": 2}]
    assert bench.shop_prices() == [("A", 9), ("B", -2)]


def test_a_row_that_is_edited_meanwhile_is_not_marked_as_done(bench):
    items(bench)
    bench.products()
    bench.task(source=ERP, mapping=PLAIN, where="note is null", write_back={"note": {"value": "exported"}})
    with watching(
        lambda *now: now == ("create", "after") and bench.shop.run("update items set price = 9 where id = 1")
    ):
        bench.run()
    assert stored(bench, "note") == [(None,), ("exported",)]
    assert bench.did()["modified"] == 1
    assert (stored(bench, "note"), bench.shop_prices()[0]) == ([("exported",)] * 2, ("A", 9))


def test_an_owed_value_finds_its_looked_up_row_though_the_run_reads_other_records(pg_bench, shop):
    items(pg_bench)
    run = pg_bench.shop.run
    run("create table rates (sku text primary key, factor integer); insert into rates values ('A', 10)")
    run("insert into rates values ('C', 30), ('D', 40); delete from items where sku = 'B'")
    upload(
        pg_bench,
        shop,
        {"cursor": {"field": "updated_at", "lookback": "0s"}},
        lookups={"rate": {"channel": "shop", "object": "rates", "on": "sku"}},
        mapping={"sku": "sku", "price": "price * rate.factor"},
        write_back={"note": "price"},
    )
    pg_bench.run()
    run("update items set price = 2, updated_at = '2021-01-01'")
    run("insert into items (sku, price, updated_at) values ('C', 1, '2022-01-01')")
    with patch.object(WriteBack, "write", side_effect=Crash), pytest.raises(Crash):
        pg_bench.run()
    run("insert into items (sku, price, updated_at) values ('D', 1, '2023-01-01')")
    pg_bench.run()
    assert (stored(pg_bench, "note"), shop.writes) == ([("20",), ("30",), ("40",)], {"created": 3, "updated": 1})


def test_a_row_that_is_deleted_meanwhile_is_not_made_again(bench):
    items(bench)
    bench.products()
    bench.task(source=ERP, mapping=PLAIN, write_back=OUTCOME)
    with watching(lambda *now: now == ("update", "before") and bench.shop.run("delete from items where id = 1")):
        run = bench.run()
    assert (stored(bench), run.warnings) == (
        [(2, "created")],
        ["Records that write_back no longer found in the source: 1."],
    )


def test_old_records_and_a_reloaded_table_get_their_outcomes_without_a_send(bench, shop):
    items(bench)
    upload(bench, shop, write_back={})
    bench.run()
    upload(bench, shop)
    for _ in range(2):
        assert bench.did() == {"neutral": 1, "failed": 1}
        assert stored(bench) == [(1, "created"), (None, "failed")]
        bench.shop.run("update items set shop_id = null, sync_state = null")
    assert shop.writes == {"created": 1}
    bench.request("resolve", keys=["B"])
    bench.run()
    assert stored(bench, "sync_error") == [(None,), (None,)]


def test_a_refusal_is_listed_without_masked_values_and_tried_again_alone(pg_bench, shop):
    bench = pg_bench
    items(bench)
    bench.shop.run("""
        update items set price = 1, note = 'top secret';
        create function no() returns trigger language plpgsql as 'begin raise exception ''no: %'', old; end';
        create trigger no before update on items for each row when (old.sku = 'A') execute function no()
    """)
    upload(bench, shop, {"cursor": {"field": "id"}}, mask=["note"])
    run = bench.run()
    (failure,) = bench.listed(run)
    assert (run.status, failure["key"], failure["code"]) == ("partial_success", "A", "write_back_failed")
    assert "secret" not in failure["message"]
    assert [state for _, state in stored(bench)] == [None, "created"]
    bench.shop.run("drop trigger no on items")
    assert bench.run().status == "success"
    assert ([state for _, state in stored(bench)], shop.writes) == (["created"] * 2, {"created": 2})


def test_an_error_holds_no_masked_value(bench, shop):
    items(bench)
    upload(bench, shop, mask=["price"], checks=["price > 0"])
    bench.run()
    assert 'price is "masked:' in stored(bench, "sync_error")[1][0]


def test_a_run_that_loses_its_destination_writes_back_what_it_has_sent(bench, shop):
    items(bench)
    bench.shop.run("insert into items (sku, price) values ('C', 1), ('D', 1), ('E', 1)")
    upload(bench, shop, chunk_size=1, retries=0)
    shop.on("POST", lambda call: None if call.json["sku"] == "A" else Reply(503))
    assert bench.run().error.code == "destination_lost"
    assert [state for _, state in stored(bench)] == ["created", "failed", "failed", "failed", None]


def test_documents_are_found_by_keys_of_any_type(mongo_bench, shop):
    bench = mongo_bench
    bench.shop.db.items.insert_many([{"sku": 7, "price": 1}, {"sku": "B", "price": 2, "tags": ["x"]}])
    upload(bench, shop, write_back={"shop.id": "link"})
    assert ('"shop.id" as a path' in bench.run().error.message, shop.writes) == (True, {})
    upload(bench, shop, write_back={"shop_id": "link::int", "synced": "synced_at"}, chunk_size=1)
    assert [bench.did(), bench.did()] == [{"created": 2}, {"neutral": 2}]
    at = bench.now - timedelta(seconds=1)
    assert bench.shop.documents("items") == [
        {"sku": 7, "price": 1, "shop_id": 1, "synced": at},
        {"sku": "B", "price": 2, "tags": ["x"], "shop_id": 2, "synced": at},
    ]


def test_an_api_gets_one_call_with_just_those_fields_and_its_stamp_is_no_change(bench, shop):
    bench.products()
    shop.save("products", {"sku": "A", "price": 1})
    bench.channel("storefront", "rest", **shop.channel())
    task = {
        "source": API,
        "mapping": PLAIN | {"name": "updated_at"},
        "write_back": {"erp_id": "link", "at": "synced_at"},
    }
    bench.task(**task)
    assert [bench.did(), bench.did()] == [{"created": 1}, {"neutral": 1}]
    assert [call.json for call in shop.received("PATCH")] == [{"erp_id": "1", "at": "2026-06-01T12:00:01+00:00"}]

    bench.channel("storefront", "rest", **shop.channel({"update": {"put": "/products/{{ id }}"}}))
    assert "needs the whole record" in bench.run().error.message


def test_a_written_part_of_a_nested_field_is_no_change_but_its_other_parts_are(bench, shop):
    bench.products()
    shop.save("products", {"sku": "A", "meta": {"color": "red"}})
    bench.channel("storefront", "rest", **shop.channel())
    bench.task(source=API, mapping={"sku": "sku", "name": "meta"}, write_back={"meta.erp.at": "synced_at"})
    assert [bench.did(), bench.did()] == [{"created": 1}, {"neutral": 1}]
    meta = shop.tables["products"][1]["meta"]
    assert meta == {"color": "red", "erp": {"at": "2026-06-01T12:00:01+00:00"}}

    def edited_right_after(call):
        reply = shop.properly(call)
        shop.tables["products"][1]["meta"]["color"] = "blue"
        return reply

    meta["color"] = "green"
    shop.on("PATCH", edited_right_after, times=1)
    assert [bench.did(), bench.did(), bench.did()] == [{"modified": 1}, {"modified": 1}, {"neutral": 1}]
    assert "blue" in bench.shop.rows("select name from products")[0][0]


@pytest.mark.parametrize(
    ("task", "said"),
    [
        ({"write_back": {"shop_idd": "link"}}, "shop_idd"),
        ({"write_back": {"id": "link"}}, "which is the id of items"),
        ({"write_back": {"note": "error * 2"}}, "write_back.note"),
        ({"source": {"filter": [{"field": "id", "op": ">", "value": 0}]}, "key": "price"}, "not unique in items"),
        ({"mode": "development"}, 'without "development" settings, and shop has none'),
    ],
)
def test_what_the_source_cannot_take_fails_the_run_before_a_write(bench, shop, task, said):
    items(bench)
    task = dict(task)
    mode = task.pop("mode", "production")
    upload(bench, shop, **task)
    bench.channel("storefront", "rest", **shop.channel(), development={"url": f"{shop.origin}/api"})
    assert (said in bench.run(mode=mode).error.message, shop.writes) == (True, {})


def spec(source=None, destination=None, **task):
    ends = {"source": ERP | (source or {}), "destination": API | (destination or {})}
    return Transfer.model_validate({"id": "t", "key": "sku", "mapping": PLAIN, "write_back": OUTCOME} | ends | task)


@pytest.mark.parametrize(
    ("task", "said"),
    [
        ({"mapping": PLAIN | {"id": "shop_id"}}, "which mapping.id uses"),
        ({"lookups": {"a": ERP | {"on": "shop_id"}}, "mapping": {"sku": "a.sku"}}, "which lookups.a.on"),
        ({"write_back": {"sku": "link"}}, "would change its own record"),
        ({"source": {"cursor": {"field": "shop_id"}}}, "which the cursor uses"),
        ({"where": "shop_id is null", "on_missing": "delete"}, "would be removed again"),
        ({"write_back": {"meta.id": "link"}, "where": "meta.id is null", "on_missing": "delete"}, "removed again"),
        ({"write_back": {"at": "now()"}}, "Use synced_at"),
        ({"write_back": {"at": "note"}}, "neither a mapped field"),
        ({"write_back": {"at": "ref('a', sku)"}}, "takes no ref"),
        ({"source": {"object": None, "query": "select 1"}}, "takes no query"),
        ({"source": {"types": {"sku": "integer"}}}, "cannot change the type"),
        ({"destination": {"action": "append"}}, "keeps no links"),
        ({"destination": {"action": "sync"}}, "a sync writes to its source already"),
    ],
)
def test_saving_refuses_what_could_not_come_to_rest(task, said):
    with pytest.raises(ValidationError, match=said):
        spec(**task)


@pytest.mark.parametrize("source", ["files", "webhook", "kafka", "singer"])
def test_saving_refuses_a_source_that_cannot_be_updated(source):
    assert "cannot be updated" in registry.unsupported(spec(), source, "rest")["write_back",]


@pytest.mark.parametrize(
    ("old", "new", "ticked"),
    [(1, 2, True), (None, 1, True), (2, 1, False), (None, "2026-01-01 10:00:00", True), ("new", "listed", False)],
)
def test_only_a_clock_or_a_counter_is_an_echo(old, new, ticked):
    assert echo.ticked(old, new) is ticked
