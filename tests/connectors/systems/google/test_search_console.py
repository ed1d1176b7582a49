from datetime import timedelta

import pytest

from syncline_common.time import clock
from syncline_connectors.errors import ConnectionFailed
from syncline_connectors.systems import search_console
from tests.connectors.examples import GOOGLE
from tests.connectors.page_examples import install
from tests.connectors.ready_reports import ReadyReportConformance
from tests.servers.google_marketing import SearchConsole
from tests.servers.rest_shop import running_shop

EXAMPLES = [("search_console", {"url": "http://SERVER", "site": "sc-domain:shop.example", **GOOGLE})]
DAY = clock.now().date() - timedelta(days=5)


@pytest.fixture
def system():
    with running_shop(SearchConsole()) as running:
        yield running


class TestConformance(ReadyReportConformance):
    types, days = ["search_console"], [DAY + timedelta(days=number) for number in range(3)]
    figures = {report.name: "clicks" for report in search_console.REPORTS[1:]}


def test_example_of_the_manual_loads_its_days_and_removes_a_row_that_has_vanished(bench, system, recent):
    install(bench, "search-console.md", system)
    system.publish("", {(recent, 1): 3, (recent, 2): 4})
    assert bench.did("search-queries") == {"created": 2}
    system.publish("", {(recent, 1): 5})
    assert bench.did("search-queries") == {"modified": 1, "removed": 1}
    assert bench.shop.rows("select query, clicks from search_queries") == [("QUERY 1", 5)]


def test_day_without_dimensions_is_one_row(system, report_of):
    system.publish("", {(DAY, 1): 3})
    (row,), _ = report_of("daily_report", DAY)
    assert (row["date"], row["site"], row["clicks"], row["position"]) == (DAY, "https://shop.example/", 3, 1.5)


@pytest.mark.parametrize(("count", "complete"), [(5, True), (6, False)])
def test_day_is_read_in_pages_and_is_incomplete_at_googles_limit(system, report_of, monkeypatch, count, complete):
    monkeypatch.setattr(search_console, "PAGE_ROWS", 2)
    monkeypatch.setattr(search_console, "MOST_ROWS", 6)
    system.publish("", {(DAY, item): item for item in range(count)})
    rows, reading = report_of("query_report", DAY)
    assert ([row["clicks"] for row in rows], reading.complete) == (list(range(count)), complete)


def test_day_that_google_has_forgotten_removes_nothing(report_of):
    _, reading = report_of("query_report", DAY - timedelta(days=500))
    assert not reading.complete and "16 months" in reading.warnings[0]


def test_site_without_access_fails_the_channels_test(connect):
    with pytest.raises(ConnectionFailed, match=r"sufficient permission.*has access"):
        connect(site="sc-domain:other.example").test()
