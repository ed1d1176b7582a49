"""With TEST_APPLE_OPENAPI set to the path of Apple's OpenAPI description, every call and reply is held to it."""

import gzip
import json
import os
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cache
from pathlib import Path

import pytest

from syncline_connectors.errors import ConnectionFailed, InvalidTask, UnreadableSource
from syncline_connectors.kit.reports.days import Days
from syncline_connectors.systems.app_store_connect.analytics import Instance, vouches_for
from syncline_connectors.systems.app_store_connect.finance import fiscal_months
from tests.connectors.page_examples import install
from tests.connectors.ready_reports import ReadyReportConformance
from tests.servers.app_store_connect import PRIVATE_KEY, AppStoreConnect, error, file_of
from tests.servers.contracts import OpenApi, held_to
from tests.servers.rest_shop import Reply, running_shop

EXAMPLES = [
    ("app_store_connect", {"url": "http://SERVER", "issuer_id": "a", "key_id": "b", "private_key": PRIVATE_KEY})
]
A, B, C = DAYS = ReadyReportConformance.days
DAY = timedelta(1)


@cache
def apples_description(path):
    document = json.loads(Path(path).read_bytes())
    for route in ("/v1/salesReports", "/v1/financeReports"):
        # Apple answers so for a period without a report, although its description does not list that.
        answers = document["paths"][route]["get"]["responses"]
        answers.setdefault("404", answers["400"])
    for item in document["paths"].values():
        # Only the links to next pages have it, and Apple makes those itself.
        item.get("get", {}).setdefault("parameters", []).append({"name": "cursor", "in": "query"})
    return OpenApi(document)


@pytest.fixture
def system():
    apple, path = AppStoreConnect(DAYS), os.environ.get("TEST_APPLE_OPENAPI")
    with running_shop(held_to(apple, apples_description(path), unless=["/files"]) if path else apple) as running:
        running.publish("", {(A, 1): 1, (B, 2): 2, (C, 3): 3})
        yield running


class TestConformance(ReadyReportConformance):
    types = ["app_store_connect"]
    figures = {
        "sales": "units",
        "subscriptions": "active_standard_price_subscriptions",
        "subscription_events": "quantity",
        "finance": "quantity",
        "analytics_downloads": "counts",
        "analytics_engagement": "counts",
        "analytics_installs": "counts",
        "analytics_sessions": "sessions",
        "analytics_crashes": "crashes",
    }


def test_example_on_its_page_runs(bench, system):
    install(bench, "app-store-connect.md", system)
    assert bench.did("app-store-sales") == {"created": 2}
    assert bench.shop.rows("select distinct title from app_store_sales") == [('12" Single',)]


def test_key_is_a_credential_and_a_wrong_one_says_so(connect, connection):
    assert "PRIVATE" not in f"{connection.api.channel.shown()}{connection.api.channel!r}"
    assert PRIVATE_KEY in connection.api.channel.secrets()
    with pytest.raises(ConnectionFailed, match=r"private_key .*\.p8"):
        connect(private_key="AuthKey.p8")
    with pytest.raises(ConnectionFailed, match="credentials"):
        connect(key_id="another").test()


def test_rows_that_differ_in_nothing_both_arrive(system, report_of):
    system.rows = [(A, 1, 5), (A, 1, 5)]
    one, other = report_of("sales")[0]
    assert (other["row_id"], one["developer_proceeds"], one["promo_code"]) == (
        f"{one['row_id']}-2",
        Decimal("0.7"),
        None,
    )


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("sales", error(404, "Report is not available yet.")),
        ("sales", error(410, "Report is no longer available.")),
        ("subscriptions", error(400, "Invalid vendor number specified.")),
    ],
)
def test_day_without_a_report_is_no_day_without_sales(system, report_of, name, reply):
    system.on("GET /v1/salesReports", reply, times=1)
    rows, reading = report_of(name)
    assert ([row["day"] for row in rows], reading.complete) == ([B, C], False)
    assert "2026-05-30" in reading.warnings[0]


def test_day_that_has_not_ended_is_not_asked_for(system, report_of):
    today = datetime.now(UTC).date()
    assert (report_of("sales", today, today + DAY)[1].complete, system.calls) == (False, [])


def test_vendor_number_must_be_given_and_right(report_of):
    with pytest.raises(InvalidTask, match="vendor_number"):
        report_of("sales", vendor_number=None)
    with pytest.raises(UnreadableSource, match="Invalid vendor number"):
        report_of("subscriptions", vendor_number=1)


def edited(old, new):
    return Reply(200, gzip.compress(gzip.decompress(file_of("FINANCIAL", [(A, 1, 1)]).body).replace(old, new)))


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (file_of("FINANCIAL", [(A, 1, 1)], "Total_Rows\t2"), "Total_Rows"),
        (file_of("FINANCIAL", [(A, 1, 1)], "NL\tEUR"), "Row 2 .* 2 cells"),
        (file_of("FINANCIAL", [(date(2026, 8, 29), 1, 1)]), "another's"),
        (Reply(200, file_of("FINANCIAL", [(A, 1, 1)]).body[:-9]), "cut short"),
        (edited(b"Quantity", b"Amount"), 'no column "quantity"'),
        (edited(b"Single", b"Sing\tle"), "20 cells"),
        (edited(b"Single", b"\xff"), "UTF-8"),
        (Reply(200, b""), "no column"),
    ],
)
def test_file_that_is_not_as_expected_fails_the_read(system, report_of, reply, message):
    system.on("GET /v1/financeReports", reply)
    with pytest.raises(UnreadableSource, match=message):
        report_of("finance")


def test_financial_report_without_its_count_of_rows_is_not_taken_for_whole(system, report_of):
    assert report_of("finance")[1].complete
    system.on("GET /v1/financeReports", file_of("FINANCIAL", [(A, 1, 1)]))
    assert not report_of("finance")[1].complete


@pytest.mark.parametrize(
    ("first", "last", "months"),
    [
        ("2024-02-15", "2024-03-15", ["2024-05"]),
        ("2025-09-27", "2025-11-01", ["2025-12", "2026-01"]),
        ("2025-12-27", "2025-12-27", ["2026-03"]),
        ("2026-01-14", "2026-01-16", []),
    ],
)
def test_fiscal_year_starts_in_october(first, last, months):
    assert [month for month, _ in fiscal_months(Days(*map(date.fromisoformat, (first, last))))] == months


def test_analytics_of_a_day_come_only_from_the_newest_instance_that_has_it(system, report_of):
    system.instances = {
        str(A + DAY): [(A, 1, 10)],
        str(B + DAY): [(A, 1, 11), (A, 9, 12), (B, 2, 20), (B, 8, 21)],
        str(C + DAY): [(B, 2, 22), (C, 3, 30)],
    }
    rows, reading = report_of("analytics_downloads")
    assert (sorted(row["counts"] for row in rows), reading.complete) == ([11, 12, 22, 30], True)
    assert not report_of("analytics_downloads", A - DAY)[1].complete


@pytest.mark.parametrize(
    ("daily", "snapshots", "vouched"),
    [([1, 3], [], True), ([0, 2], [], True), ([2, 3], [], False), ([0], [], False), ([], [9], True), ([], [0], False)],
)
def test_day_without_analytics_is_empty_only_if_its_instances_are_still_there(daily, snapshots, vouched):
    instances = [Instance(A + after * DAY, kind is snapshots, "") for kind in (daily, snapshots) for after in kind]
    assert vouches_for(A, instances) == vouched


def test_analytics_are_requested_only_if_the_channel_allows_it_and_only_once(system, report_of):
    system.requests = []
    with pytest.raises(InvalidTask, match="request_analytics"):
        report_of("analytics_downloads")
    assert system.requests == []
    for _ in range(2):
        assert not report_of("analytics_downloads", request_analytics=True)[1].complete
    assert system.requests == [{"accessType": "ONGOING"}]


def test_reviews_are_by_utcs_days_with_their_answers_and_older_pages_are_not_read(system, report_of):
    system.publish("", {(C - item * DAY, item): 1 for item in range(9)})
    rows, _ = report_of("reviews", B, C)
    assert [(row["day"], row["response"]) for row in rows] == [(C, "Thanks, r0"), (B, None)]
    assert len(system.received("GET /v1/apps/")) == 2
    assert (len(report_of("reviews", None)[0]), report_of("apps")[0][0]["name"]) == (9, "Notes")
