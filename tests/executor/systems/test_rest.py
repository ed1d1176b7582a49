"""Whole runs from and to an HTTP API that misbehaves."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from syncline_common.stores.channel_states import StoredState
from syncline_common.stores.run_models import Given
from syncline_connectors.shared import Rate
from syncline_executor.host.rates import limiters
from tests.executor.bench import VAULT
from tests.servers.oauth import Issuer
from tests.servers.rest_shop import HANG_UP, Reply, calls_of, running_shop
from tests.servers.settings import settings_on

API = {"channel": "storefront", "object": "products"}
BLIND = {"find": None, "list": None, "get": None}


@pytest.fixture
def shop():
    with running_shop() as running:
        yield running


def upload(bench, shop, products=None, task=None, **settings):
    bench.channel("storefront", "rest", **shop.channel(products, **settings))
    bench.task(destination=API, **task or {})


def download(bench, shop, products=None, source=None, **task):
    bench.products()
    bench.channel("storefront", "rest", **shop.channel(products))
    bench.task(source=API | (source or {}), **{"mapping": {"sku": "sku", "price": "price"}} | task)


def test_a_records_whole_life_with_the_apis_message_in_its_trace(bench, shop):
    shop.save("products", {"sku": "A", "price": "1"})
    upload(bench, shop, task={"on_missing": "delete"})
    bench.prices(A=1, B=2, C=-3)
    assert bench.did(dry_run=True) == {"created": 2, "neutral": 1}
    assert bench.did() == {"created": 1, "neutral": 1, "failed": 1}
    assert "422: price must not be negative" in bench.traces()["C"].error.message
    bench.prices(B=5, C=3)
    assert bench.did() == {"created": 1, "modified": 1, "removed": 1}
    shop.calls.clear()
    assert (bench.did(), shop.calls, shop.column("price")) == ({"neutral": 2}, [], ["3", "5"])


def test_a_batch_reply_counts_for_each_record_alone_and_an_empty_one_for_none(bench, shop):
    upload(bench, shop, {"batch": {"post": "/products/batch"}}, {"retries": 1})
    bench.prices(A=1, B=2, C=3)
    shop.on("POST", Reply(200, []))
    assert bench.did() == {"failed": 3}
    shop.on("POST", Reply(200, [{"id": 1}, {"error": "bad ean"}, {"id": 3}]))
    assert bench.did() == {"created": 2, "failed": 1}
    assert "bad ean" in bench.failures()["B"].message


def test_a_record_that_always_breaks_its_call_holds_up_no_other(bench, shop):
    upload(bench, shop, task={"chunk_size": 2})
    bench.prices(A=1, C=1, E=1)
    bench.did()
    shop.on("PATCH", Reply(500, {"message": "it broke"}))
    bench.prices(A=2, B=1, C=2, D=1, E=2, F=1)
    assert bench.did() == {"created": 3, "failed": 3}


def test_in_an_outage_only_the_executor_waits_and_as_long_as_the_api_asks(bench, shop):
    upload(bench, shop)
    bench.prices(A=1)
    shop.on("POST", lambda _: shop.on("GET", Reply(503)) or Reply(503, None, {"Retry-After": "7"}))
    assert (bench.did(), bench.waits) == ({"failed": 1}, [7, 2, 4])


def lose_the_answer(shop):
    return lambda call: shop.properly(call) and HANG_UP


def test_a_lost_answer_is_made_good_by_the_idempotency_key(bench, shop):
    upload(bench, shop, BLIND | {"create": {"post": "/products", "idempotency_key": "Idempotency-Key"}})
    bench.prices(A=1)
    shop.on("POST", HANG_UP, times=1)
    assert bench.did() == {"created": 1}
    first, second = (call.headers["Idempotency-Key"] for call in shop.calls)
    assert first == second != ""


def test_a_replayed_creation_does_not_leave_the_older_content(bench, shop):
    create = {"post": "/products", "idempotency_key": "Idempotency-Key"}
    upload(bench, shop, BLIND | {"create": create}, {"retries": 0})
    bench.prices(A=1)
    shop.on("POST", lose_the_answer(shop))
    assert bench.did() == {"failed": 1}
    bench.prices(A=2)
    shop.on("POST", Reply(201, {"id": 1}))
    assert (bench.did(), shop.column("price")) == ({"created": 1}, ["2"])


def test_json_inside_a_mapped_list_or_struct_is_not_encoded_twice(bench, shop):
    shop.save("orders", {"sku": "A", "lines": [{"name": "x", "count": 2}]})
    items = "[{'title': line.name, 'n': line.count, 'unit': '1'} for line in json_extract(lines, '$[*]')]"
    task = {"source": API | {"object": "orders"}, "mapping": {"sku": "sku", "items": items}}
    upload(bench, shop, task=task, objects={"orders": calls_of("orders"), "products": calls_of()})
    assert bench.did() == {"created": 1}
    assert shop.column("items") == [[{"title": "x", "n": 2, "unit": "1"}]]


def test_without_find_or_key_only_a_creation_that_may_have_landed_waits_for_a_person(bench, shop):
    upload(bench, shop, BLIND, concurrency=1)
    bench.prices(A=1, B=2)
    shop.on("POST", Reply(401), times=1)
    shop.on("POST", lose_the_answer(shop), times=1)
    assert bench.did() == {"created": 1, "failed": 1}
    bench.did()
    assert (bench.traces()["A"].error.code, shop.column("sku")) == ("outcome_unknown", ["A", "B"])


def test_a_run_that_cannot_connect_fails_and_marks_no_record(bench):
    with running_shop() as shop:
        upload(bench, shop)
    bench.prices(A=1)
    run = bench.run()
    assert (run.error.code, run.counts.failed) == ("connection_failed", 0)


def test_an_api_key_appears_nowhere_in_what_is_stored(bench, shop):
    upload(bench, shop, auth={"api_key": {"query": "key", "value": "canary/p@ss"}})
    shop.on("", lambda call: Reply(400, {"message": f"No such key: {call.query['key']} (canary%2Fp%40ss)"}))
    bench.prices(A=1)
    assert bench.did() == {"failed": 1}
    assert "No such key: *** (***)" in bench.traces()["A"].error.message
    mine = {"workspace": bench.workspace}
    assert "canary" not in repr([list(bench.db[name].find(mine)) for name in bench.db.list_collection_names()])


def test_json_from_one_api_reaches_another_with_every_digit_and_is_not_encoded_twice(bench, shop):
    with running_shop() as other:
        body = b'[{"sku": "007", "net": 12345678901234567.89, "size": {"w": 1.5}, "note": "{}", "on": true}, 3]'
        other.on("GET", Reply(200, body))
        bench.channel("other", "rest", **other.channel({"list": {"get": "/products"}}))
        upload(bench, shop, task={"source": API | {"channel": "other"}})
        assert bench.did() == {"created": 1, "failed": 1}
    sent = b'{"sku":"007","net":12345678901234567.89,"size":{"w":1.5},"note":"{}","on":true}'
    assert shop.received("POST")[0].body == sent


def in_pages(size):
    return {
        "list": {
            "get": "/products",
            "records_path": "data",
            "paginate": {"offset": "offset", "limit": "limit", "size": size},
        }
    }


def test_a_field_may_appear_or_widen_on_a_later_page(bench, shop):
    for record in ({"sku": "A", "price": 1, "off": None}, {"sku": "B", "price": 2.5, "extra": 1}):
        shop.save("products", record)
    download(bench, shop, in_pages(1), mapping={"sku": "sku", "price": "price - coalesce(off, 0) + coalesce(extra, 0)"})
    bench.did()
    assert bench.shop_prices() == [("A", 1), ("B", 3.5)]


def test_a_record_that_slips_between_two_pages_is_not_removed(bench, shop):
    for sku in "ABCDE":
        shop.save("products", {"sku": sku, "price": 1})
    download(bench, shop, in_pages(2), on_missing="delete")
    bench.did()

    def lose_a_after_page_one(call):
        reply = shop.properly(call)
        del shop.tables["products"][1]
        return reply

    shop.on("GET", lose_a_after_page_one, times=1)
    assert bench.did() == {"neutral": 5}
    assert bench.did() == {"neutral": 4, "removed": 1}
    assert [sku for sku, _ in bench.shop_prices()] == list("BCDE")


@pytest.mark.parametrize(
    ("second_page", "why"),
    [
        (lambda first: Reply(500, {"message": "database is locked"}), "answered 500: database is locked"),
        (lambda first: first, "repeats an earlier page"),
        (lambda first: Reply(200, {"error": "quota"}), "no list of records"),
    ],
)
def test_a_read_that_breaks_on_page_two_removes_nothing_and_says_why(bench, shop, second_page, why):
    for number in range(20):
        shop.save("products", {"sku": f"S{number}", "price": 1})
    download(bench, shop, in_pages(19), on_missing="delete")
    bench.did()
    first = shop.properly(shop.calls[0])
    shop.on("GET", lambda call: second_page(first) if call.query["offset"] == "19" else None)
    assert why in bench.run().error.message
    assert len(bench.shop_prices()) == 20


def test_a_cursor_compares_times_across_offsets_and_an_empty_read_is_no_fault(bench, shop):
    listing = {"get": "/products", "records_path": "data", "params": {"updated_since": "{{ cursor }}"}}
    source = {"cursor": {"field": "updated_at", "lookback": "0s"}}
    download(
        bench,
        shop,
        {"list": listing},
        source,
        mapping={"sku": "upper(sku)", "price": "price * 2"},
        destination={"match": "sku"},
    )
    for sku, changed in (("A", "2026-06-01T12:00:00+02:00"), ("B", "2026-06-01T10:30:00Z")):
        shop.save("products", {"sku": sku, "price": 1})["updated_at"] = changed
        assert bench.did()["created"] == 1
    assert shop.calls[-1].query == {"updated_since": "2026-06-01T10:00:00+00:00"}
    shop.tables["products"].clear()
    assert bench.did() == {}
    assert shop.calls[-1].query == {"updated_since": "2026-06-01T10:30:00+00:00"}


def test_a_token_that_expires_during_a_wait_is_refreshed_and_the_rotated_one_kept_sealed(bench, shop):
    issuer = Issuer(shop)
    upload(bench, shop, auth=issuer.auth())
    shop.on("POST /api", lambda _: issuer.valid.clear() or Reply(429, None, {"Retry-After": "2"}), times=1)
    for price in (1, 2):
        bench.prices(A=price)
        assert "failed" not in bench.did()
        upload(bench, shop, auth=issuer.auth())
    assert ([grant["refresh_token"] for grant in issuer.grants], bench.waits) == (["refresh-0", "refresh-1"], [2])
    assert "refresh-" not in repr(bench.db.channel_states.find_one({"workspace": bench.workspace}))


def test_a_refused_refresh_token_fails_the_run_until_a_new_one_is_applied(bench, shop):
    issuer = Issuer(shop)
    upload(bench, shop, auth=issuer.auth(refresh_token="canary-old"))
    bench.prices(A=1)
    assert bench.run().error.message.endswith("answered 400: *** is spent: invalid_grant")
    upload(bench, shop, auth=issuer.auth())
    assert bench.did() == {"created": 1}


def test_client_credentials_are_exchanged_anew_before_a_token_expires(bench, shop):
    issuer = Issuer(shop, expires_in=0)
    upload(bench, shop, auth=issuer.auth(refresh_token=None, scope="write", client_auth="body"))
    bench.prices(A=1)
    assert bench.did() == {"created": 1}
    client = {"client_id": "syncline", "client_secret": "canary/p@ss"}
    assert issuer.grants == [{"grant_type": "client_credentials", "scope": "write"} | client] * 3


def test_the_channels_lock_excludes_others_and_outlives_no_dead_holder(bench):
    def count(_):
        state = StoredState(bench.db, VAULT, bench.workspace, uid, "production")
        with state.lock():
            state.write(str(int(state.read() or 0) + 1))
            return state.read()

    uid = bench.channels["shop"]
    bench.db.channel_states.insert_one(
        {"_id": uid, "workspace": bench.workspace, "holder": "dead", "locked_until": datetime(2020, 1, 1)}
    )
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(count, range(8))) == list("12345678")


def test_limiters_share_turns_and_hold_offs_by_workspace_and_channel(redis_url):
    settings, rate = settings_on("mongodb://unused", redis_url), Rate.parse("2/h")
    one, two, other = (limiters(settings, workspace)("channel") for workspace in ("a", "a", "b"))
    assert [limiter.reserve(rate) > 3000 for limiter in (one, two, one, other)] == [False, False, True, False]
    other.hold_off(1000)
    assert 500 < other.reserve(rate) <= 1000


def test_a_list_that_a_parameter_shapes_is_not_a_complete_read(bench, shop):
    shop.on("GET", lambda call: Reply(200, [{"sku": call.query.get("region"), "price": 1}]))
    listing = {"list": {"get": "/products", "params": {"region": "{{ region }}"}}}
    download(bench, shop, listing, params={"region": ""}, on_missing="delete")
    for region in ("eu", "us"):
        assert bench.did(allow_removals=True, given=Given(assigned={"region": region})) == {"created": 1}
