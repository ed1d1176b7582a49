"""Whole runs with stand-ins for Google Sheets and Google Analytics."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.servers.google import Analytics, Sheets
from tests.servers.rest_shop import Reply, running_shop

SHEET = {"channel": "book", "object": "Shop's prices"}


@pytest.fixture
def google(bench):
    with running_shop(Sheets()) as running:
        running.fill("Sheet1", ["notes"])
        bench.channel("book", "google_sheets", **running.channel())
        yield running


@pytest.fixture
def analytics(bench):
    with running_shop(Analytics()) as running:
        bench.channel("ga", "google_analytics", **running.channel())
        yield running


def test_rows_are_kept_in_step_although_people_rearrange_the_sheet(bench, google):
    mapping = {"sku": "sku", "price": "price::decimal(9, 2)"}
    bench.task(destination=SHEET | {"create_table": True}, mapping=mapping, on_missing="delete")
    bench.prices(A=1.5, B=2, C=3)
    assert bench.did() == {"created": 3}
    assert google.values("Shop's prices") == [["sku", "price"], ["A", 1.5], ["B", 2], ["C", 3]]
    google.fill("Shop's prices", ["price", "note", "sku"], [3, "ask", "C"], [2, None, "B"], [1.5, None, "A"])
    bench.prices(B=2, C=4, D=5)
    assert bench.did() == {"created": 1, "modified": 1, "removed": 1, "neutral": 1}
    assert google.values("Shop's prices")[1:] == [[4, "ask", "C"], [2, None, "B"], [5, None, "D"]]


def test_append_gives_each_new_or_changed_record_a_row_of_its_own(bench, google):
    bench.task(destination=SHEET | {"create_table": True, "action": "append"}, mapping={"sku": "sku", "price": "price"})
    bench.prices(A=1, B=2)
    assert bench.did() == {"created": 2}
    bench.prices(A=1, B=3)
    assert bench.did() == {"modified": 1, "neutral": 1}
    assert google.values("Shop's prices") == [["sku", "price"], ["A", "1"], ["B", "2"], ["B", "3"]]


def test_sheet_is_read_below_its_title_and_a_broken_formula_fails_alone(bench, google):
    broken = ({"errorValue": {"type": "DIVIDE_BY_ZERO"}}, None)
    google.fill("Shop's prices", ["Spring"], ["sku", "price"], ["007", 0.1 + 0.2], ["B", broken], height=20)
    bench.products()
    bench.task(source=SHEET, mapping={"sku": "sku", "price": "price"})
    assert bench.did() == {"created": 1, "failed": 1}
    assert bench.shop_prices() == [("007", 0.3)]


def test_event_that_analytics_would_drop_fails_and_the_others_are_sent_once(bench, analytics):
    now = datetime.now(UTC).replace(microsecond=0)
    old = now - timedelta(hours=73)
    bench.file("sku,client,seen,coupon", f"A,1.2,{now},x", f"B,1.3,{old},x", f"C,1.4,{now},{'x' * 101}", f"D,,{now},x")
    mapping = {"client_id": "client", "timestamp": "seen", "coupon": "coupon", "items": "[{'item_id': sku}]"}
    bench.task(destination={"channel": "ga", "object": "purchase", "action": "append"}, mapping=mapping)
    assert [bench.did(), bench.did()] == [{"created": 1, "failed": 3}, {"neutral": 1, "failed": 3}]
    event = {"name": "purchase", "params": {"coupon": "x", "items": [{"item_id": "A"}]}}
    assert analytics.collected == [{"client_id": "1.2", "timestamp_micros": now.timestamp() * 1e6, "events": [event]}]
    assert "72 hours" in bench.failures()["B"].message
    assert "coupon is invalid" in bench.failures()["C"].message
    assert bench.traces()["A"].history[0].written["client_id"].startswith("masked:")


def test_event_without_a_verdict_is_not_sent(bench, analytics):
    analytics.on("POST /debug", Reply(200, {}))
    bench.prices(A=1)
    bench.task(destination={"channel": "ga", "object": "sale", "action": "append"}, mapping={"client_id": "price"})
    assert (bench.run().counts.created, analytics.collected) == (0, [])
    assert "no verdict" in bench.failures()["A"].message
