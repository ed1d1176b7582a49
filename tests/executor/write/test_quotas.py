"""A daily quota ends a run, and a later one goes on."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from syncline_executor.host.rates import limiters
from tests.servers.documented import documented
from tests.servers.rest_shop import HANG_UP, Reply, running_shop
from tests.servers.settings import settings_on

API = {"channel": "storefront", "object": "products"}
BLIND = {"find": None, "list": None, "get": None}
USED_UP, REPORTED = Reply(429, {"message": "Too many calls per day"}), {"used_up": {"contains": "per day"}}
PAGES = {"get": "/products", "records_path": "data", "paginate": {"offset": "offset", "limit": "limit", "size": 1}}


@pytest.fixture
def shop():
    with running_shop() as running:
        yield running


@pytest.fixture(autouse=True)
def days(bench, redis_url, monkeypatch):
    """The count is in Redis, and the day is the bench's."""
    shared, claim = limiters(settings_on("mongodb://unused", redis_url), bench.workspace), bench.claim
    monkeypatch.setattr(bench, "claim", lambda *args, **options: replace(claim(*args, **options), limiters=shared))
    monkeypatch.setattr("syncline_connectors.kit.http.quota.clock", SimpleNamespace(now=lambda: bench.now))


def upload(bench, shop, quota, products=None, **task):
    bench.channel("storefront", "rest", **shop.channel(products, quota=quota, concurrency=1))
    bench.task(**{"destination": API, "retries": 0, "max_attempts": 1} | task)


def download(bench, shop, quota, skus, listing=PAGES, source=None):
    bench.products()
    for sku in skus:
        shop.save("products", {"sku": sku})
    bench.channel("storefront", "rest", **shop.channel({"list": listing}, quota=quota))
    bench.task(source=API | (source or {}), mapping={"sku": "sku"}, on_missing="keep" if source else "delete")


def allow(shop, start, calls):
    shop.behave()
    shop.on(start, USED_UP)
    shop.on(start, shop.properly, times=calls)


def tomorrow(bench, **options):
    return bench.run(after=timedelta(days=1), **options)


def code_of(run):
    return run.error and run.error.code


@pytest.mark.parametrize("products", [None, BLIND], ids=["looked up", "blind"])
def test_what_was_confirmed_is_not_sent_again_and_the_rest_is_not_blamed(bench, shop, products):
    upload(bench, shop, REPORTED, products)
    bench.prices(A=1, B=2, C=3, D=4)
    allow(shop, "POST", 2)
    run = bench.run()
    assert (code_of(run), run.counts.created, run.counts.failed) == ("quota_exhausted", 2, 0)
    assert (len(shop.received("POST")), bench.waits, bench.failures()) == (3, [], {})
    shop.behave()
    assert bench.did() == {"created": 2, "neutral": 2}
    shop.calls.clear()
    assert (bench.did(), shop.calls, shop.writes) == ({"neutral": 4}, [], {"created": 4})


def test_updates_creations_and_removals_each_go_on_where_they_stopped(bench, shop):
    upload(bench, shop, REPORTED, {"stable_ids": True}, on_missing="delete")
    bench.prices(A=1, B=1, C=1, D=1)
    bench.did()
    bench.prices(A=2, B=2, E=2)
    for method, writes in [("PATCH", {"updated": 1}), ("DELETE", {"updated": 1, "created": 1, "deleted": 1})]:
        shop.writes.clear()
        allow(shop, method, 1)
        assert (code_of(bench.run(allow_removals=True)), shop.writes, bench.failures()) == (
            "quota_exhausted",
            writes,
            {},
        )
    shop.behave()
    assert (bench.did(), shop.column("sku")) == ({"neutral": 3, "removed": 1}, ["A", "B", "E"])


def test_a_creation_whose_answer_was_lost_just_before_is_not_made_twice(bench, shop):
    upload(bench, shop, REPORTED, retries=3)
    bench.prices(A=1, B=2)
    shop.on("POST", USED_UP)
    shop.on("POST", lambda call: shop.properly(call) and HANG_UP, times=1)
    assert (code_of(bench.run()), bench.failures()) == ("quota_exhausted", {})
    shop.behave()
    assert (bench.did(), shop.column("sku")) == ({"created": 2}, ["A", "B"])


def test_an_upload_of_several_days_never_spends_a_day_on_look_ups_alone(bench, shop):
    upload(bench, shop, {"calls": 40}, {"stable_ids": True})
    bench.prices(**{f"S{number}": 1 for number in range(45)})
    codes = []
    for _ in range(3):
        shop.calls.clear()
        codes.append(code_of(tomorrow(bench)))
        assert len(shop.calls) <= 40
    assert (codes, shop.writes, bench.failures()) == (["quota_exhausted"] * 2 + [None], {"created": 45}, {})


def test_a_sync_goes_on_too(bench, shop):
    bench.products("insert into products (sku, name) values ('A', 'a'), ('B', 'b'), ('C', 'c')")
    source, mapping = {"channel": "shop", "object": "products"}, {"sku": "sku", "name": "name"}
    upload(bench, shop, REPORTED, source=source, destination=API | {"action": "sync"}, mapping=mapping)
    allow(shop, "POST", 2)
    assert (code_of(bench.run()), bench.waits, bench.failures()) == ("quota_exhausted", [], {})
    shop.behave()
    assert (bench.run().status, shop.writes, shop.column("name")) == ("success", {"created": 3}, ["a", "b", "c"])


def test_tasks_share_the_count_until_midnight_in_the_quotas_zone(bench, shop):
    settings = documented("crm", shop)
    settings["quota"]["calls"] = 2
    shop.on("GET", Reply(200, {"data": []}))
    bench.products()
    bench.channel("crm", "rest", **settings)
    for name in "ab":
        bench.task(name, source={"channel": "crm", "object": "contacts"}, mapping={"sku": "sku"})
    bench.now = datetime(2026, 6, 1, 23, tzinfo=UTC)
    assert [code_of(bench.run(name)) for name in "aba"] == [None, None, "quota_exhausted"]
    assert "2026-06-02 at 00:00 America/Los_Angeles" in bench.run("b", after=timedelta(hours=7)).error.message
    assert (code_of(bench.run("b", after=timedelta(hours=1))), len(shop.calls)) == (None, 3)


def test_a_partial_read_removes_nothing_and_one_on_two_days_says_that_it_never_ends(bench, shop):
    download(bench, shop, REPORTED, "ABC")
    codes = []
    for days, calls in [(1, 9), (1, 2), (0, 2), (1, 9), (1, 2), (1, 2)]:
        allow(shop, "GET", calls)
        run = bench.run(after=timedelta(days=days), allow_removals=True)
        codes.append(code_of(run))
        assert len(bench.shop.rows("select 1 from products")) == 3
    assert codes == [None, "quota_exhausted", "quota_exhausted", None, "quota_exhausted", "unreadable_source"]
    assert "every run would start over" in run.error.message


def test_a_source_that_takes_a_whole_days_calls_says_so_at_once(bench, shop):
    download(bench, shop, {"calls": 2}, "ABC")
    error = bench.run().error
    assert (error.code, "source.bookmark" in error.message) == ("unreadable_source", True)


def test_with_a_bookmark_a_large_source_is_read_over_several_days(bench, shop):
    download(bench, shop, {"calls": 2}, "ABC", source={"bookmark": True})
    runs = [tomorrow(bench, full=day == 3) for day in range(4)]
    assert [(run.status, run.counts.created) for run in runs] == [("success", created) for created in (2, 1, 0, 0)]
    assert [call.query["offset"] for call in shop.calls] == list("01230101")
    assert any("up to page 2" in warning for warning in runs[0].warnings)
    assert code_of(bench.run()) == "quota_exhausted"


def test_a_run_without_calls_left_keeps_the_bookmark_and_says_so(bench, shop):
    download(bench, shop, {"calls": 2}, "ABC", source={"bookmark": True})
    bench.run()
    assert bench.run().error.message.endswith("the next one starts at the bookmark.")
    assert (tomorrow(bench).counts.created, shop.calls[2].query["offset"]) == (1, "2")


def test_a_bookmark_holds_no_key(bench, shop):
    def page(call):
        number = int(call.query.get("p", 0))
        return Reply(200, {"data": [{"sku": number}], "next": f"/api/products?p={number + 1}&key={call.query['key']}"})

    shop.on("GET", page)
    download(bench, shop, None, "", source={"bookmark": True})
    listing, url = PAGES | {"paginate": {"next_url": "next"}}, f"{shop.origin}/api?key=canary-key"
    bench.channel("storefront", "rest", **shop.channel({"list": listing}, url=url, quota={"calls": 1}))
    assert [tomorrow(bench).counts.created for _ in range(2)] == [1, 1]
    assert ("canary" in bench.head().cursor, shop.calls[-1].query) == (False, {"p": "1", "key": "canary-key"})


def test_a_loop_goes_on_where_the_quota_cut_it_and_removes_only_at_its_end(bench, shop):
    days = {1: "AB", 2: "C", 3: "D", 4: "E", 5: "F"}
    shop.on("GET", lambda call: Reply(200, [{"sku": sku} for sku in days[int(call.query["day"][-1])]]))
    download(bench, shop, {"calls": 2}, "", {"get": "/products?day={{ start_date }}"})
    period = {"start_date": "2026-05-01", "end_date": "2026-05-05"}
    bench.task(source=API, mapping={"sku": "sku"}, loop_by="day", params=period, on_missing="delete")
    error = bench.run().error
    assert (error.code, "as far as 2026-05-03, and the next run goes on" in error.message) == ("quota_exhausted", True)
    assert [tomorrow(bench).counts.created for _ in range(2)] == [2, 1]
    days |= {1: "", 5: "FB"}
    assert [tomorrow(bench).counts.removed for _ in range(3)] == [0, 0, 1]
    assert [call.query["day"][-1] for call in shop.calls] == [*"1234512345"]
    assert (bench.shop.rows("select sku from products"), bench.head().cut_loop) == ([(sku,) for sku in "BCDEF"], None)
